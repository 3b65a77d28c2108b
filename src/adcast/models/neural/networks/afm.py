"""logit = linear + p . sum over pairs of a_ij (E_i * E_j), with a from attention (Xiao et al., 2017)."""

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.catalogue import AFMOptions
from adcast.models.neural.embedding import Embedding, Linear


class AFM(nn.Module):
    pairs: Tensor  # (2, pairs of fields)

    def __init__(self, space: Space, options: AFMOptions) -> None:
        super().__init__()
        self.linear = Linear(space, options)
        self.embedding = Embedding(space, options)
        width = options.attention
        self.attention = nn.Sequential(nn.Linear(options.dim, width), nn.ReLU(), nn.Linear(width, 1, bias=False))
        self.projection = nn.Parameter(torch.ones(options.dim))
        fields = self.embedding.fields
        self.register_buffer("pairs", torch.triu_indices(fields, fields, 1), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embedding(batch).transpose(0, 1).contiguous()  # fields first, so that pairs gather in blocks
        products = vectors.index_select(0, self.pairs[0]) * vectors.index_select(0, self.pairs[1])
        shares = self.attention(products)[..., 0].float().softmax(dim=0)
        # p is scaled by the number of pairs, so that even attention starts as an FM and not as a faint copy of one.
        return self.linear(batch) + products.shape[0] * (shares * (products @ self.projection)).sum(dim=0)
