"""DeepFM: a factorisation machine for pairs and an MLP for higher orders, which share one embedding table.

    logit = linear + sum_{i<j} <E_i, E_j> + MLP(e)

Shapes: E is (rows, fields, dim). The pairs cost one pass over it, as (|sum_i E_i|^2 - sum_i |E_i|^2) / 2.
Source: Guo et al., 2017, "DeepFM: A Factorization-Machine based Neural Network for CTR Prediction".
"""

from adcast.core.rows import Batch, Space
from adcast.models.neural.deferred import Module, Tensor, layers
from adcast.models.neural.model import saved_network
from adcast.models.neural.options import NetworkOptions


@saved_network("deepfm")
class DeepFM(Module):
    def __init__(self, space: Space, options: NetworkOptions) -> None:
        super().__init__()
        self.linear = layers.Linear(space, options)
        self.embedding = layers.Embedding(space, options)
        self.deep = layers.Deep(self.embedding.width, options)

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embedding(batch)
        pairs = (vectors.sum(dim=1).square().sum(dim=1) - vectors.square().sum(dim=(1, 2))) / 2
        return self.linear(batch) + pairs + self.deep(vectors)
