"""Attention from the candidate over each history, whose items share the candidate's vectors (Zhou et al., 2018).

A history's field is h = sum over its items i of w_i a(q, e_i) e_i, where q is the candidate's vector. As in the paper,
attention does not sum to one, so that h also says how much of the history is like the candidate.
"""

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.embedding import Embedding, TracedBatch
from adcast.models.neural.options import AttentionOptions


def attending_embedding(space: Space, options: AttentionOptions) -> Embedding:
    """Or a plain one, where there is no history."""
    return AttendingEmbedding(space, options) if space.histories else Embedding(space, options)


class AttendingEmbedding(Embedding):
    """The fields, and then q * h for each history. a(q, e) = 2 sigmoid(MLP(q, e, q * e)), with an output for each."""

    candidate_of: Tensor  # for each history, the field that attends over it
    history_of: Tensor  # for each bag, its number among the histories, or -1

    def __init__(self, space: Space, options: AttentionOptions) -> None:
        super().__init__(space, options)
        names = [history for history, _ in space.histories]
        self.histories = [space.fields.index(name) for name in names]
        self.candidates = [space.fields.index(item) for _, item in space.histories]
        self.fields += len(names)
        self.width = self.fields * self.dim
        history_of = [names.index(name) if name in names else -1 for name in space.bag_fields]
        self.register_buffer("candidate_of", torch.tensor(self.candidates), persistent=False)
        self.register_buffer("history_of", torch.tensor(history_of), persistent=False)
        hidden = options.attention
        self.unit = nn.Sequential(nn.Linear(3 * self.dim, hidden), nn.ReLU(), nn.Linear(hidden, len(names)))

    @property
    def attends(self) -> bool:
        return True

    def forward(self, batch: Batch | TracedBatch) -> Tensor:
        fields = super().forward(batch)
        return torch.cat((fields, fields[:, self.candidates] * fields[:, self.histories]), dim=1)

    def with_bags(self, fields: Tensor, vectors: Tensor, cells: Tensor, weights: Tensor) -> Tensor:
        history = self.history_of[cells % len(self.bag_places)]
        held = (history >= 0).nonzero()[:, 0]
        history, rows = history[held], cells[held] // len(self.bag_places)
        query = fields.flatten(0, 1).index_select(0, rows * len(self.id_places) + self.candidate_of[history])
        items = vectors.index_select(0, held)
        scores = self.unit(torch.cat((query, items, query * items), dim=1)).gather(1, history[:, None])[:, 0]
        attended = weights.scatter(0, held, weights[held] * 2 * scores.float().sigmoid())
        return super().with_bags(fields, vectors, cells, attended)
