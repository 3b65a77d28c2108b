"""logit = linear + MLP(e) (Cheng et al., 2016). Declared crosses feed the linear part alone."""

from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.embedding import Embedding, Linear
from adcast.models.neural.layers import Deep
from adcast.models.neural.options import NetworkOptions


class WideDeep(nn.Module):
    def __init__(self, space: Space, options: NetworkOptions) -> None:
        super().__init__()
        self.linear = Linear(space, options)
        self.embedding = Embedding(space, options, names=[name for name in space.fields if name not in space.crosses])
        self.deep = Deep(self.embedding.width, options)

    def forward(self, batch: Batch) -> Tensor:
        return self.linear(batch) + self.deep(self.embedding(batch))
