"""The one embedding layer: a vector for each field, whether it holds an id, a list or a number."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.options import NetworkOptions
from adcast.models.neural.table import EmbeddingTable

_ATTENTION_WIDTH = 16
_LARGEST_ATTENTION = 30  # a score is clamped to this size, so that its exponential stays finite and above zero
_LEAST_TOTAL = 1e-30  # so that a list's total attention can be divided by


@dataclass(frozen=True)
class TracedBatch:
    """Stands for a Batch while a network is traced. It has no ids, so none can end up in the graph as a constant."""

    values: Tensor
    looked_up: "dict[Embedding, list[Tensor]]"  # what each one's Lookup gives


def is_tracing() -> bool:
    return torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]


def values_of(batch: Batch | TracedBatch, device: torch.device) -> Tensor:
    return batch.values if isinstance(batch, TracedBatch) else torch.from_numpy(batch.values).to(device)


class Embedding(nn.Module):
    """A Batch to (rows, fields, dim), for all fields or for those named."""

    def __init__(
        self, space: Space, options: NetworkOptions, dim: int | None = None, names: Sequence[str] | None = None
    ) -> None:
        super().__init__()
        self.whole = names is None
        self.dim = dim or options.dim
        self.id_places = np.flatnonzero([names is None or name in names for name in space.id_fields])
        self.bag_places = np.flatnonzero([names is None or name in names for name in space.bag_fields])
        self.fields = len(self.id_places) + len(self.bag_places)
        self.width = self.fields * self.dim  # the length of a row's vectors, end to end
        self.table = EmbeddingTable(space.size, self.dim)
        self.list_count = int((self.bag_places < space.list_count).sum())
        attends = options.pooling == "attention" and self.list_count and self.dim > 1
        self.attention = _attention(self.dim, self.list_count) if attends else None

    @property
    def attends(self) -> bool:
        """Whether it weighs the contents of bags by their vectors, so that a graph has to pool them."""
        return self.attention is not None

    def forward(self, batch: Batch | TracedBatch) -> Tensor:
        if isinstance(batch, TracedBatch):
            vectors, *contents = batch.looked_up[self]
            return self.with_bags(vectors, *contents) if contents else vectors
        ids = batch.ids if self.whole else batch.ids[:, self.id_places]
        bags = batch.bags if self.whole else batch.bags.select(self.bag_places)
        rows, places = self.table(np.concatenate((ids.ravel(), bags.values)))
        vectors = rows.index_select(0, places[: ids.size]).view(*ids.shape, self.dim)
        if not bags.width:
            return vectors
        cells, weights = (torch.from_numpy(part).to(vectors.device) for part in (bags.cells, bags.weights))
        return self.with_bags(vectors, rows.index_select(0, places[ids.size :]), cells, weights)

    def with_bags(self, fields: Tensor, vectors: Tensor, cells: Tensor, weights: Tensor) -> Tensor:
        """After these fields, each bag's weighted sum of its ids' vectors. Attention learns a list's weights."""
        rows, width = fields.shape[0], len(self.bag_places)

        def summed(values: Tensor) -> Tensor:
            zeros = values.new_zeros(rows * width, values.shape[1])
            if is_tracing():  # index_add is quicker, but its export mishandles repeated cells
                return zeros.scatter_add(0, cells[:, None].expand_as(values), values)
            return zeros.index_add(0, cells, values)

        if self.attention:
            field = cells % width
            scores = self.attention(vectors).gather(1, field.clamp(max=self.list_count - 1)[:, None])[:, 0]
            attended = weights * scores.float().clamp(-_LARGEST_ATTENTION, _LARGEST_ATTENTION).exp()
            attended = attended / summed(attended.abs()[:, None])[:, 0][cells].clamp(min=_LEAST_TOTAL)
            weights = torch.where(field < self.list_count, attended, weights)
        pooled = summed(vectors * weights[:, None])
        return torch.cat((fields, pooled.view(rows, width, self.dim)), dim=1)


def _attention(dim: int, lists: int) -> nn.Sequential:
    """From an id's vector to a score for each list field, of which its own field's is used."""
    return nn.Sequential(nn.Linear(dim, _ATTENTION_WIDTH), nn.Tanh(), nn.Linear(_ATTENTION_WIDTH, lists))


class Linear(Embedding):
    """The sum of one weight for each id."""

    def __init__(self, space: Space, options: NetworkOptions) -> None:
        super().__init__(space, options, dim=1)

    def forward(self, batch: Batch | TracedBatch) -> Tensor:
        return super().forward(batch).sum(dim=(1, 2))
