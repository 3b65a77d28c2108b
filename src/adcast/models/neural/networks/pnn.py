"""logit = MLP(e, products) (Qu et al., 2016)."""

from typing import Literal

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.embedding import Embedding
from adcast.models.neural.layers import Deep
from adcast.models.neural.model import network
from adcast.models.neural.options import NetworkOptions


class PNNOptions(NetworkOptions):
    product: Literal["inner", "outer"] = "inner"
    """Every <E_i, E_j>, or (sum E_i)(sum E_i)^T."""


@network("pnn", PNNOptions)
class PNN(nn.Module):
    def __init__(self, space: Space, options: PNNOptions) -> None:
        super().__init__()
        self.embedding = Embedding(space, options)
        self.inner = options.product == "inner"
        fields = self.embedding.fields
        products = fields * (fields - 1) // 2 if self.inner else options.dim**2
        self.deep = Deep(self.embedding.width + products, options)

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embedding(batch)
        products = inner_products(vectors) if self.inner else outer_product(vectors)
        return self.deep(torch.cat((vectors.flatten(1), products), dim=1))


def inner_products(vectors: Tensor) -> Tensor:
    fields = vectors.shape[1]
    first, second = torch.triu_indices(fields, fields, 1, device=vectors.device)
    return (vectors @ vectors.mT).flatten(1).index_select(1, first * fields + second)


def outer_product(vectors: Tensor) -> Tensor:
    total = vectors.sum(dim=1)
    return (total[:, :, None] * total[:, None, :]).flatten(1)
