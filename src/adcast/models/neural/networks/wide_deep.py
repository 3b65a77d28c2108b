"""Wide & Deep: a linear part memorises ids and declared crosses, and an MLP generalises from embeddings.

    logit = linear + MLP(e)

Shapes: e is (rows, fields x dim), without the crosses, which only the linear part reads.
Source: Cheng et al., 2016, "Wide & Deep Learning for Recommender Systems".
"""

from adcast.core.rows import Batch, Space
from adcast.models.neural.deferred import Module, Tensor, layers
from adcast.models.neural.model import saved_network
from adcast.models.neural.options import NetworkOptions


@saved_network("wide-deep")
class WideDeep(Module):
    def __init__(self, space: Space, options: NetworkOptions) -> None:
        super().__init__()
        self.linear = layers.Linear(space, options)
        self.embedding = layers.Embedding(
            space, options, names=[name for name in space.fields if name not in space.crosses]
        )
        self.deep = layers.Deep(self.embedding.width, options)

    def forward(self, batch: Batch) -> Tensor:
        return self.linear(batch) + self.deep(self.embedding(batch))
