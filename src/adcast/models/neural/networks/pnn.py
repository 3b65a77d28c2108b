"""PNN: an MLP only adds its inputs up, so it is also handed the products of the fields' vectors.

    logit = MLP(e, products)
    inner products:  <E_i, E_j> for each pair i < j
    outer product:   s s^T,  where s = sum_i E_i

Shapes: the products are (rows, pairs of fields), or (rows, dim x dim).
Source: Qu et al., 2016, "Product-based Neural Networks for User Response Prediction".
"""

from typing import Literal

from adcast.core.rows import Batch, Space
from adcast.models.neural.deferred import Module, Tensor, layers, torch
from adcast.models.neural.model import saved_network
from adcast.models.neural.options import NetworkOptions


class PNNOptions(NetworkOptions):
    product: Literal["inner", "outer"] = "inner"
    """Every <E_i, E_j>, or (sum E_i)(sum E_i)^T."""


@saved_network("pnn", PNNOptions)
class PNN(Module):
    pairs: Tensor  # the places above the diagonal of a flattened (fields, fields)

    def __init__(self, space: Space, options: PNNOptions) -> None:
        super().__init__()
        self.embedding = layers.Embedding(space, options)
        self.inner = options.product == "inner"
        fields = self.embedding.fields
        first, second = torch.triu_indices(fields, fields, 1)
        self.register_buffer("pairs", first * fields + second, persistent=False)
        products = fields * (fields - 1) // 2 if self.inner else options.dim**2
        self.deep = layers.Deep(self.embedding.width + products, options)

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embedding(batch)
        products = inner_products(vectors, self.pairs) if self.inner else outer_product(vectors)
        return self.deep(torch.cat((vectors.flatten(1), products), dim=1))


def inner_products(vectors: Tensor, pairs: Tensor) -> Tensor:
    return (vectors @ vectors.transpose(1, 2)).flatten(1).index_select(1, pairs)


def outer_product(vectors: Tensor) -> Tensor:
    total = vectors.sum(dim=1)
    return (total[:, :, None] * total[:, None, :]).flatten(1)
