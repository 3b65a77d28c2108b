"""logit = linear + CIN(E) + MLP(e) (Lian et al., 2018)."""

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.catalogue import XDeepFMOptions
from adcast.models.neural.embedding import Embedding, Linear
from adcast.models.neural.layers import Deep, Logit


class CIN(nn.Module):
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


class XDeepFM(nn.Module):
    def __init__(self, space: Space, options: XDeepFMOptions) -> None:
        super().__init__()
        self.linear = Linear(space, options)
        self.embedding = Embedding(space, options)
        self.cin = CIN(self.embedding.fields, options.maps)
        self.logit = Logit(sum(options.maps))
        self.deep = Deep(self.embedding.width, options)

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embedding(batch)
        return self.linear(batch) + self.logit(self.cin(vectors)) + self.deep(vectors)
