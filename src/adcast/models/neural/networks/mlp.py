"""logit = MLP(e)"""

from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.embedding import Embedding
from adcast.models.neural.layers import Deep
from adcast.models.neural.options import NetworkOptions


class PlainMLP(nn.Module):
    def __init__(self, space: Space, options: NetworkOptions) -> None:
        super().__init__()
        self.embedding = Embedding(space, options)
        self.deep = Deep(self.embedding.width, options)

    def forward(self, batch: Batch) -> Tensor:
        return self.deep(self.embedding(batch))
