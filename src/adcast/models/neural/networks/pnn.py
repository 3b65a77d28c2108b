"""logit = MLP(e, products) (Qu et al., 2016)."""

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.catalogue import PNNOptions
from adcast.models.neural.embedding import Embedding
from adcast.models.neural.layers import Deep


class PNN(nn.Module):
    pairs: Tensor  # the places above the diagonal of a flattened (fields, fields)

    def __init__(self, space: Space, options: PNNOptions) -> None:
        super().__init__()
        self.embedding = Embedding(space, options)
        self.inner = options.product == "inner"
        fields = self.embedding.fields
        first, second = torch.triu_indices(fields, fields, 1)
        self.register_buffer("pairs", first * fields + second, persistent=False)
        products = fields * (fields - 1) // 2 if self.inner else options.dim**2
        self.deep = Deep(self.embedding.width + products, options)

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embedding(batch)
        products = inner_products(vectors, self.pairs) if self.inner else outer_product(vectors)
        return self.deep(torch.cat((vectors.flatten(1), products), dim=1))


def inner_products(vectors: Tensor, pairs: Tensor) -> Tensor:
    return (vectors @ vectors.transpose(1, 2)).flatten(1).index_select(1, pairs)


def outer_product(vectors: Tensor) -> Tensor:
    total = vectors.sum(dim=1)
    return (total[:, :, None] * total[:, None, :]).flatten(1)
