"""Two MLPs, each behind a gate of its own, joined by bilinear heads (Mao et al., 2023).

logit = b + w1 . o1 + w2 . o2 + sum over heads j of o1j^T Wj o2j, where os = MLPs(gate_s * e).
"""

import numpy as np
import torch
from torch import Tensor, nn

from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.rows import Batch, Space
from adcast.core.schema import find_name
from adcast.models.neural.catalogue import FinalMLPOptions
from adcast.models.neural.embedding import Embedding, TracedBatch
from adcast.models.neural.layers import MLP, Logit

_MOST_DEFAULT_HEADS = 16
_HEAD_INIT_SCALE = 0.01
_LEAST_BLOCK_ROWS = 48  # heads are joined until their matrix has this many rows


class Gate(nn.Module):
    """2 sigmoid(MLP(context)). With no context, it is one learned vector."""

    def __init__(self, space: Space, options: FinalMLPOptions, names: list[str], width: int) -> None:
        super().__init__()
        self.context = Embedding(space, options, names=names) if names else None
        if self.context:
            hidden = options.gate_width
            self.mlp = nn.Sequential(nn.Linear(self.context.width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        else:
            self.constant = nn.Parameter(torch.zeros(width))

    def forward(self, batch: Batch) -> Tensor:
        if not self.context:
            return 2 * self.constant.sigmoid()
        if self.context.fields > 1 or len(self.context.bag_places) or isinstance(batch, TracedBatch):
            return 2 * self.mlp(self.context(batch).flatten(1)).sigmoid()
        # One column has few values in a batch, so the gate is computed once for each.
        ids = batch.ids[:, self.context.id_places[0]]
        _, firsts, places = np.unique(ids, return_index=True, return_inverse=True)
        gates = 2 * self.mlp(self.context(batch.take(firsts)).flatten(1)).float().sigmoid()
        return gates.index_select(0, torch.from_numpy(places).to(gates.device))


class Fusion(nn.Module):
    """From the two streams' outputs to a logit: a linear map of each, and the bilinear heads."""

    diagonal: Tensor

    def __init__(self, first: int, second: int, heads: int) -> None:
        super().__init__()
        self.first = Logit(first)
        self.second = Logit(second)
        self.heads = nn.Parameter(torch.randn(heads, first // heads, second // heads) * _HEAD_INIT_SCALE)
        fewest = min(heads, _LEAST_BLOCK_ROWS / (first // heads))
        self.together = min(size for size in range(1, heads + 1) if heads % size == 0 and size >= fewest)
        self.block_count = heads // self.together
        self.register_buffer("diagonal", torch.eye(self.together)[:, None, :, None], persistent=False)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        blocks = self._blocks()
        firsts, seconds = (side.view(side.shape[0], self.block_count, -1).transpose(0, 1) for side in (first, second))
        bilinear = ((seconds @ blocks.transpose(1, 2)) * firsts).sum(dim=(0, 2), dtype=torch.float32)
        return self.first(first) + self.second(second) + bilinear

    def _blocks(self) -> Tensor:
        """The heads on the diagonals of a few matrices: large products are faster than many small ones."""
        _, rows, columns = self.heads.shape
        return (self.heads.view(-1, self.together, rows, 1, columns) * self.diagonal).flatten(3).flatten(1, 2)


class FinalMLP(nn.Module):
    def __init__(self, space: Space, options: FinalMLPOptions) -> None:
        super().__init__()
        self.embedding = Embedding(space, options)
        width = self.embedding.width
        contexts = (
            _context_fields(options.context, space, space.user_side),
            _context_fields(options.context2, space, space.ad_side),
        )
        read = " and ".join(f"({', '.join(names) or 'nothing'})" for names in contexts)
        self.choices = [f"finalmlp's gates read {read}"] if any(contexts) else []
        self.gates = nn.ModuleList(Gate(space, options, names, width) for names in contexts)
        second = options.but(hidden=options.hidden2, dropout=options.dropout2)
        self.streams = nn.ModuleList((MLP(width, options), MLP(width, second)))
        widths = options.hidden[-1], options.hidden2[-1]
        divisors = [count for count in range(1, _MOST_DEFAULT_HEADS + 1) if np.gcd(*widths) % count == 0]
        heads = options.heads or max(divisors)
        self.fusion = Fusion(*widths, heads)

    def forward(self, batch: Batch) -> Tensor:
        flat = self.embedding(batch).flatten(1)
        outputs = [stream(gate(batch) * flat) for gate, stream in zip(self.gates, self.streams, strict=True)]
        return self.fusion(*outputs)


def _context_fields(given: tuple[str, ...] | None, space: Space, default: tuple[str, ...]) -> list[str]:
    """The fields that a gate reads: those given, which must exist, or else those of the default that do."""
    fields = dict.fromkeys(space.fields)
    for name in given or ():
        if find_name(name, fields) is None:
            raise AdcastError(f"a gate cannot read {quoted(name)}; {suggestion(name, fields)}")
    return [found for name in (default if given is None else given) if (found := find_name(name, fields))]
