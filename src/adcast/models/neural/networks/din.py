"""Attention from the candidate over each history, which shares its ids' vectors (Zhou et al., 2018).

logit = MLP(e, q * h), where h = sum over a history's items i of w_i a(q, e_i) e_i, and q is the candidate's vector.
As in the paper, attention does not sum to one, so that h also says how much of the history is like the candidate.
"""

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.catalogue import DINOptions
from adcast.models.neural.embedding import Embedding
from adcast.models.neural.layers import Deep


class AttendingEmbedding(Embedding):
    """a(q, e) = 2 sigmoid(MLP(q, e, q * e)), with an output for each history."""

    candidate_of: Tensor  # for each bag, the field that attends over it
    history_of: Tensor  # for each bag, its number among the histories, or -1

    def __init__(self, space: Space, options: DINOptions) -> None:
        super().__init__(space, options)
        self.histories = [space.fields.index(history) for history, _ in space.histories]
        self.candidates = [space.fields.index(item) for _, item in space.histories]
        bags = [field - len(space.id_fields) for field in self.histories]
        candidate_of, history_of = torch.zeros(2, len(space.bag_fields), dtype=torch.int64)
        history_of -= 1
        candidate_of[bags], history_of[bags] = torch.tensor(self.candidates), torch.arange(len(bags))
        self.register_buffer("candidate_of", candidate_of.clone(), persistent=False)
        self.register_buffer("history_of", history_of.clone(), persistent=False)
        width = options.attention
        self.unit = nn.Sequential(nn.Linear(3 * self.dim, width), nn.ReLU(), nn.Linear(width, len(bags)))

    @property
    def attends(self) -> bool:
        return True

    def with_bags(self, fields: Tensor, vectors: Tensor, cells: Tensor, weights: Tensor) -> Tensor:
        row, bag = cells // len(self.bag_places), cells % len(self.bag_places)
        query = fields.flatten(0, 1).index_select(0, row * len(self.id_places) + self.candidate_of[bag])
        history = self.history_of[bag]
        scores = self.unit(torch.cat((query, vectors, query * vectors), dim=1))
        attention = 2 * scores.gather(1, history.clamp(min=0)[:, None])[:, 0].float().sigmoid()
        return super().with_bags(fields, vectors, cells, torch.where(history >= 0, weights * attention, weights))


class DIN(nn.Module):
    def __init__(self, space: Space, options: DINOptions) -> None:
        super().__init__()
        self.embedding = AttendingEmbedding(space, options) if space.histories else Embedding(space, options)
        self.deep = Deep(self.embedding.width + len(space.histories) * options.dim, options)
        self.choices = [] if space.histories else ["din found no history to attend over, so it is a plain MLP"]

    def forward(self, batch: Batch) -> Tensor:
        fields = self.embedding(batch)
        if not isinstance(self.embedding, AttendingEmbedding):
            return self.deep(fields)
        products = fields[:, self.embedding.candidates] * fields[:, self.embedding.histories]
        return self.deep(torch.cat((fields, products), dim=1))
