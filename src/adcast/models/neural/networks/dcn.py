"""Cross layers x' = x + x0 (w . x) + b beside MLP(e), and one linear map over both (Wang et al., 2017)."""

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.catalogue import DCNOptions
from adcast.models.neural.embedding import Embedding
from adcast.models.neural.layers import MLP, Logit


class Cross(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.map = nn.Linear(width, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, first: Tensor) -> Tensor:
        return x + first * self.map(x) + self.bias


class DCN(nn.Module):
    layer: type[nn.Module] = Cross

    def __init__(self, space: Space, options: DCNOptions) -> None:
        super().__init__()
        self.embedding = Embedding(space, options)
        width = self.embedding.width
        self.crosses = nn.ModuleList(self.layer(width) for _ in range(options.cross_layers))
        self.mlp = MLP(width, options)
        self.logit = Logit(width + self.mlp.width)

    def forward(self, batch: Batch) -> Tensor:
        x = first = self.embedding(batch).flatten(1)
        for cross in self.crosses:
            x = cross(x, first)
        return self.logit(torch.cat((x, self.mlp(first)), dim=1))
