"""DCN: each cross layer multiplies by the input once more, so k of them give interactions of order k + 1.

    x_0 = e,  x_{k+1} = x_k + x_0 (w_k . x_k) + b_k
    logit = a linear map of (the last x, MLP(e))

Shapes: each x is (rows, fields x dim); w and b are (fields x dim,).
Source: Wang, Fu, Fu and Wang, 2017, "Deep & Cross Network for Ad Click Predictions".
"""

from pydantic import Field

from adcast.core.rows import Batch, Space
from adcast.models.neural.deferred import Module, Tensor, layers, nn, torch
from adcast.models.neural.model import saved_network
from adcast.models.neural.options import NetworkOptions


class DCNOptions(NetworkOptions):
    cross_layers: int = Field(3, ge=1, le=32)
    """Each raises the order of the interactions by one."""


class Cross(Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.map = nn.Linear(width, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, first: Tensor) -> Tensor:
        return x + first * self.map(x) + self.bias


@saved_network("dcn", DCNOptions)
class DCN(Module):
    layer: type[Module] = Cross

    def __init__(self, space: Space, options: DCNOptions) -> None:
        super().__init__()
        self.embedding = layers.Embedding(space, options)
        width = self.embedding.width
        self.crosses = nn.ModuleList(self.layer(width) for _ in range(options.cross_layers))
        self.mlp = layers.MLP(width, options)
        self.logit = layers.Logit(width + self.mlp.width)

    def forward(self, batch: Batch) -> Tensor:
        x = first = self.embedding(batch).flatten(1)
        for cross in self.crosses:
            x = cross(x, first)
        return self.logit(torch.cat((x, self.mlp(first)), dim=1))
