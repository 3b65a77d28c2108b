"""DCN with full matrices: x' = x + x0 * (W x + b) (Wang et al., 2021)."""

from torch import Tensor, nn

from adcast.models.neural.networks.dcn import DCN


class MatrixCross(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.map = nn.Linear(width, width)

    def forward(self, x: Tensor, first: Tensor) -> Tensor:
        return x + first * self.map(x)


class DCNv2(DCN):
    layer = MatrixCross
