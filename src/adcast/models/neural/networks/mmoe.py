"""logit_k = tower_k(sum_i gate_k(e)_i expert_i(e)), for each label k (Ma et al., 2018).

A label that only follows another has p_k = p_leader x sigmoid(logit_k), learned over all rows (ESMM; Ma et al., 2018).
"""

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch, Head, Space
from adcast.models.neural.attention import attending_embedding
from adcast.models.neural.catalogue import MMoEOptions
from adcast.models.neural.layers import MLP, Deep


class MMoE(nn.Module):
    """Its scores are (rows, labels), or (rows,) where there is one label."""

    def __init__(self, space: Space, options: MMoEOptions) -> None:
        super().__init__()
        self.heads = space.heads or (Head(""),)
        self.leaders = [head.follows if options.funnel else None for head in self.heads]
        self.starts = [_start(place, self.heads, options.funnel) for place in range(len(self.heads))]
        self.embedding = attending_embedding(space, options)
        self.experts = nn.ModuleList(MLP(self.embedding.width, options) for _ in range(options.experts))
        self.gates = nn.ModuleList(nn.Linear(self.embedding.width, options.experts) for _ in self.heads)
        self.towers = nn.ModuleList(Deep(options.hidden[-1], options.but(hidden=options.tower)) for _ in self.heads)
        self.choices = [
            f"mmoe learns p({head.name}) as p({self.heads[leader].name}) x p({head.name} | {self.heads[leader].name})"
            for head, leader in zip(self.heads, self.leaders, strict=True)
            if leader is not None
        ]

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.embedding(batch).flatten(1)
        experts = torch.stack([expert(vectors) for expert in self.experts], dim=1)  # (rows, experts, width)
        own = [
            tower((gate(vectors).softmax(dim=1)[:, :, None] * experts).sum(dim=1)) + start
            for gate, tower, start in zip(self.gates, self.towers, self.starts, strict=True)
        ]

        def logit(place: int) -> Tensor:
            leader = self.leaders[place]
            return own[place] if leader is None else _logit_of_product(logit(leader), own[place])

        return torch.stack([logit(place) for place in range(len(own))], dim=1) if len(own) > 1 else own[0]


def _logit_of_product(a: Tensor, b: Tensor) -> Tensor:
    """That of sigmoid(a) x sigmoid(b), with no probability on the way that could round to 0 or 1."""
    return -torch.stack((-a, -b, -a - b), dim=1).logsumexp(dim=1)


def _start(place: int, heads: tuple[Head, ...], funnel: bool) -> float:
    """A head's start is given the label that it follows, so with no funnel the two are multiplied out."""
    head = heads[place]
    if funnel or head.follows is None:
        return head.start
    return float(_logit_of_product(torch.tensor([_start(head.follows, heads, funnel)]), torch.tensor([head.start])))
