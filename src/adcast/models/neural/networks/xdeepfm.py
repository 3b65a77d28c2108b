"""xDeepFM: a compressed interaction network (CIN) multiplies whole field vectors, one order higher in each layer.

    X_0 = E,  X_k[h] = sum_ij W_k[h, i, j] (E[i] * X_{k-1}[j])
    logit = linear + a linear map of every X_k, summed over dim + MLP(e)

Shapes: X_k is (rows, maps[k], dim), and W_k is (maps[k], fields, maps[k - 1]).
Source: Lian et al., 2018, "xDeepFM: Combining Explicit and Implicit Feature Interactions for Recommender Systems".
"""

from pydantic import Field

from adcast.core.options import Sizes
from adcast.core.rows import Batch, Space
from adcast.models.neural.deferred import Module, Tensor, layers, nn, torch
from adcast.models.neural.model import saved_network
from adcast.models.neural.options import NetworkOptions


class XDeepFMOptions(NetworkOptions):
    maps: Sizes = Field((16, 16), min_length=1, max_length=32)
    """The feature maps in each layer of the CIN."""


class CIN(Module):
    """X'[h] = sum over i, j of W[h, i, j] (E[i] * X[j]). It returns every layer's maps, summed over dim.

    When `halved`, maps go through ReLU, and a layer passes half of them on and puts out the rest.
    """

    def __init__(self, fields: int, maps: tuple[int, ...], halved: bool = False) -> None:
        super().__init__()
        passed = [count // 2 if halved else count for count in maps[:-1]]
        self.halved = halved
        self.width = sum(maps) - sum(passed) if halved else sum(maps)
        sizes = zip((fields, *passed), maps, strict=True)
        self.layers = nn.ModuleList(nn.Linear(fields * inputs, outputs, bias=False) for inputs, outputs in sizes)

    def forward(self, vectors: Tensor) -> Tensor:
        x = first = vectors.transpose(1, 2).contiguous()  # (rows, dim, fields)
        pooled = []
        for layer in self.layers:
            x = out = layer((first[..., None] * x[..., None, :]).flatten(2))
            if self.halved and layer is self.layers[-1]:
                out = x.relu()
            elif self.halved:
                x, out = x.relu().chunk(2, dim=2)
            pooled.append(out.sum(dim=1))
        return torch.cat(pooled, dim=1)


@saved_network("xdeepfm", XDeepFMOptions)
class XDeepFM(Module):
    def __init__(self, space: Space, options: XDeepFMOptions) -> None:
        super().__init__()
        self.linear = layers.Linear(space, options)
        self.embedding = layers.Embedding(space, options)
        self.cin = CIN(self.embedding.fields, options.maps)
        self.logit = layers.Logit(sum(options.maps))
        self.deep = layers.Deep(self.embedding.width, options)

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embedding(batch)
        return self.linear(batch) + self.logit(self.cin(vectors)) + self.deep(vectors)
