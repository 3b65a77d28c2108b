"""DCN V2: DCN with a matrix in each cross layer, so that its output is no longer a multiple of the input.

    x_0 = e,  x_{k+1} = x_k + x_0 * (W_k x_k + b_k)
    logit = a linear map of (the last x, MLP(e))

Shapes: each x is (rows, fields x dim), and W is square.
Source: Wang et al., 2021, "DCN V2: Improved Deep & Cross Network and Practical Lessons for Web-scale Learning to Rank
Systems".
"""

from adcast.models.neural.deferred import Module, Tensor, nn
from adcast.models.neural.model import saved_network
from adcast.models.neural.networks.dcn import DCN, DCNOptions


class MatrixCross(Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.map = nn.Linear(width, width)

    def forward(self, x: Tensor, first: Tensor) -> Tensor:
        return x + first * self.map(x)


@saved_network("dcnv2", DCNOptions)
class DCNv2(DCN):
    layer = MatrixCross
