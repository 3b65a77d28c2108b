"""logit = linear + FM(E) + MLP(e) (Guo et al., 2017)."""

from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.embedding import Embedding, Linear
from adcast.models.neural.layers import Deep
from adcast.models.neural.options import NetworkOptions


class DeepFM(nn.Module):
    def __init__(self, space: Space, options: NetworkOptions) -> None:
        super().__init__()
        self.linear = Linear(space, options)
        self.embedding = Embedding(space, options)
        self.deep = Deep(self.embedding.width, options)

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embedding(batch)
        pairs = (vectors.sum(dim=1).square().sum(dim=1) - vectors.square().sum(dim=(1, 2))) / 2
        return self.linear(batch) + pairs + self.deep(vectors)
