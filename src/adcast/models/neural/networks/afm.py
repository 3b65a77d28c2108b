"""AFM: a factorisation machine in which attention decides, row by row, how much each pair of fields counts.

    logit = linear + pairs x p . sum_{i<j} a_ij (E_i * E_j)
    a     = softmax over the pairs of h . ReLU(W (E_i * E_j) + b)

Shapes: the products are (pairs, rows, dim), W is (attention, dim), h is (attention,) and p is (dim,).
Source: Xiao et al., 2017, "Attentional Factorization Machines: Learning the Weight of Feature Interactions via
Attention Networks".
"""

from pydantic import Field

from adcast.core.rows import Batch, Space
from adcast.models.neural.deferred import Module, Tensor, layers, nn, torch
from adcast.models.neural.model import saved_network
from adcast.models.neural.options import MLP_OPTIONS, NetworkOptions

_L2_DIVISOR = 30  # no batch norm undoes the penalty's shrinking here, so it has to be lighter


class AFMOptions(NetworkOptions):
    attention: int = Field(16, ge=1, le=1024)
    """The width of the attention layer."""
    init_scale: float = Field(0.05, gt=0)
    learning_rate: float = Field(0.005, gt=0)

    def unused(self) -> dict[str, str]:
        return super().unused() | dict.fromkeys(MLP_OPTIONS, "afm has no MLP")

    def suited_to(self, rows: int) -> NetworkOptions:
        suited = super().suited_to(rows)
        return suited if self.l2 is not None else suited.but(l2=(suited.l2 or 0) / _L2_DIVISOR)


@saved_network("afm", AFMOptions)
class AFM(Module):
    pairs: Tensor  # (2, pairs of fields)

    def __init__(self, space: Space, options: AFMOptions) -> None:
        super().__init__()
        self.linear = layers.Linear(space, options)
        self.embedding = layers.Embedding(space, options)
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
