"""logit = MLP(e, q * h), where h is a history as the candidate q attends over it (Zhou et al., 2018)."""

from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.attention import attending_embedding
from adcast.models.neural.catalogue import DINOptions
from adcast.models.neural.layers import Deep


class DIN(nn.Module):
    def __init__(self, space: Space, options: DINOptions) -> None:
        super().__init__()
        self.embedding = attending_embedding(space, options)
        self.deep = Deep(self.embedding.width, options)
        self.choices = [] if space.histories else ["din found no history to attend over, so it is a plain MLP"]

    def forward(self, batch: Batch) -> Tensor:
        return self.deep(self.embedding(batch))
