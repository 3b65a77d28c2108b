"""A multilayer perceptron on the fields' embeddings. It is left to find their interactions by itself.

    logit = MLP(e)

Shapes: e is (rows, fields x dim). It passes through the widths in `hidden`, and then to one number.
Source: Covington, Adams and Sargin, 2016, "Deep Neural Networks for YouTube Recommendations".
"""

from adcast.core.rows import Batch, Space
from adcast.models.neural.deferred import Module, Tensor, layers
from adcast.models.neural.model import saved_network
from adcast.models.neural.options import NetworkOptions


@saved_network("mlp")
class PlainMLP(Module):
    def __init__(self, space: Space, options: NetworkOptions) -> None:
        super().__init__()
        self.embedding = layers.Embedding(space, options)
        self.deep = layers.Deep(self.embedding.width, options)

    def forward(self, batch: Batch) -> Tensor:
        return self.deep(self.embedding(batch))
