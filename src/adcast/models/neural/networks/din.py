"""DIN: the candidate attends over each history, so that the past items that bear on it count for most.

    h     = sum_i w_i a(q, e_i) e_i,  over a history's items e_i, for the candidate's vector q
    logit = MLP(e, q * h),  where h stands for the history in e

Shapes: q and h are (rows, dim), so each history adds one field. `neural/attention.py` has a.
Source: Zhou et al., 2018, "Deep Interest Network for Click-Through Rate Prediction".
"""

from pydantic import Field

from adcast.core.rows import Batch, Space
from adcast.models.neural.deferred import Module, Tensor, layers
from adcast.models.neural.model import saved_network
from adcast.models.neural.options import AttentionOptions


class DINOptions(AttentionOptions):
    init_scale: float = Field(0.01, gt=0)


@saved_network("din", DINOptions)
class DIN(Module):
    def __init__(self, space: Space, options: DINOptions) -> None:
        super().__init__()
        self.embedding = layers.attending_embedding(space, options)
        self.deep = layers.Deep(self.embedding.width, options)
        self.choices = [] if space.histories else ["din found no history to attend over, so it is a plain MLP"]

    def forward(self, batch: Batch) -> Tensor:
        return self.deep(self.embedding(batch))
