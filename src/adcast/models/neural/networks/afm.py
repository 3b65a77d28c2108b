"""logit = linear + p . sum over pairs of a_ij (E_i * E_j), with a from attention (Xiao et al., 2017)."""

import torch
from pydantic import Field
from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.embedding import Embedding, Linear
from adcast.models.neural.model import network
from adcast.models.neural.options import NetworkOptions

_L2_DIVISOR = 30  # no batch norm undoes the penalty's shrinking here, so it has to be lighter


class AFMOptions(NetworkOptions):
    attention: int = Field(16, ge=1, le=1024)
    """The width of the attention layer."""
    init_scale: float = Field(0.05, gt=0)
    learning_rate: float = Field(0.005, gt=0)

    def suited_to(self, rows: int) -> NetworkOptions:
        suited = super().suited_to(rows)
        return suited if self.l2 is not None else suited.but(l2=(suited.l2 or 0) / _L2_DIVISOR)


@network("afm", AFMOptions)
class AFM(nn.Module):
    def __init__(self, space: Space, options: AFMOptions) -> None:
        super().__init__()
        self.linear = Linear(space, options)
        self.embedding = Embedding(space, options)
        width = options.attention
        self.attention = nn.Sequential(nn.Linear(options.dim, width), nn.ReLU(), nn.Linear(width, 1, bias=False))
        self.projection = nn.Parameter(torch.ones(options.dim))

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embedding(batch).transpose(0, 1).contiguous()  # fields first, so that pairs gather in blocks
        first, second = torch.triu_indices(len(vectors), len(vectors), 1, device=vectors.device)
        products = vectors.index_select(0, first) * vectors.index_select(0, second)
        shares = self.attention(products)[..., 0].float().softmax(dim=0)
        # p is scaled by the number of pairs, so that even attention starts as an FM and not as a faint copy of one.
        return self.linear(batch) + len(products) * (shares * (products @ self.projection)).sum(dim=0)
