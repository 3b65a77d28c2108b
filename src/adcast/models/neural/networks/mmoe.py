"""MMoE, for multi-task learning: all labels share some expert MLPs, and each has a gate that mixes them.

    logit_k = tower_k(sum_i softmax(G_k e)_i expert_i(e)),  for each label k

A label that only follows another, as a purchase follows a click, is learned over all rows as
p_k = p_leader x sigmoid(logit_k). That is ESMM.

Shapes: the experts give (rows, experts, hidden[-1]), a gate (rows, experts), and the network (rows, labels).
Source: Jiaqi Ma et al., 2018, "Modeling Task Relationships in Multi-task Learning with Multi-gate Mixture-of-Experts".
Xiao Ma et al., 2018, "Entire Space Multi-Task Model: An Effective Approach for Estimating Post-Click Conversion Rate".
"""

from pydantic import Field

from adcast.core.options import Sizes
from adcast.core.rows import Batch, Head, Space
from adcast.models.neural.deferred import Module, Tensor, layers, nn, torch
from adcast.models.neural.model import saved_network
from adcast.models.neural.options import AttentionOptions


class MMoEOptions(AttentionOptions):
    hidden: Sizes = Field((128,), min_length=1, max_length=32)
    """The layers of each expert."""
    experts: int = Field(4, ge=1, le=64)
    """The MLPs that all labels share."""
    tower: Sizes = Field((64,), min_length=1, max_length=32)
    """The layers of each label's own MLP."""
    funnel: bool = True
    """Where one outcome only follows another, learn it as p(first) x p(second | first)."""


@saved_network("mmoe", MMoEOptions, multi_task=True)
class MMoE(Module):
    """Its scores are (rows, labels), or (rows,) where the space names no heads, as inside DeepGBM."""

    def __init__(self, space: Space, options: MMoEOptions) -> None:
        super().__init__()
        self.has_heads = bool(space.heads)
        self.heads = space.heads or (Head(""),)
        self.leaders = [head.follows if options.funnel else None for head in self.heads]
        self.starts = [_start(place, self.heads, options.funnel) for place in range(len(self.heads))]
        self.embedding = layers.attending_embedding(space, options)
        self.experts = nn.ModuleList(layers.MLP(self.embedding.width, options) for _ in range(options.experts))
        self.gates = nn.ModuleList(nn.Linear(self.embedding.width, options.experts) for _ in self.heads)
        self.towers = nn.ModuleList(
            layers.Deep(options.hidden[-1], options.but(hidden=options.tower)) for _ in self.heads
        )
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

        return torch.stack([logit(place) for place in range(len(own))], dim=1) if self.has_heads else own[0]


def _logit_of_product(a: Tensor, b: Tensor) -> Tensor:
    """That of sigmoid(a) x sigmoid(b), with no probability on the way that could round to 0 or 1."""
    return -torch.stack((-a, -b, -a - b), dim=1).logsumexp(dim=1)


def _start(place: int, heads: tuple[Head, ...], funnel: bool) -> float:
    """A head's start is given the label that it follows, so with no funnel the two are multiplied out."""
    head = heads[place]
    if funnel or head.follows is None:
        return head.start
    return float(_logit_of_product(torch.tensor([_start(head.follows, heads, funnel)]), torch.tensor([head.start])))
