"""FinalMLP: two MLPs see all fields, each through a gate that other columns steer. Bilinear heads join them.

    o_s   = MLP_s(2 sigmoid(MLP(context_s)) * e),  for streams s = 1, 2
    logit = b + w_1 . o_1 + w_2 . o_2 + sum_j o_1j^T W_j o_2j

Shapes: a gate is (rows, fields x dim), like e. o_1 is (rows, hidden[-1]) and o_2 is (rows, hidden2[-1]). Each is cut
into `heads` equal parts o_sj.
Source: Mao et al., 2023, "FinalMLP: An Enhanced Two-Stream MLP Model for CTR Prediction".
"""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.options import Names, Sizes
from adcast.core.rows import Batch, Space
from adcast.core.schema import find_name
from adcast.models.neural.deferred import Module, Tensor, layers, nn, torch
from adcast.models.neural.model import saved_network
from adcast.models.neural.options import NetworkOptions

_MOST_DEFAULT_HEADS = 16
_HEAD_INIT_SCALE = 0.01
_LEAST_BLOCK_ROWS = 48  # heads are joined until their matrix has this many rows


class FinalMLPOptions(NetworkOptions):
    hidden2: Sizes = Field((256,), min_length=1, max_length=32)
    """The second MLP's layers. `hidden` is the first's."""
    dropout2: float = Field(0.2, ge=0, lt=1)
    """The second MLP's dropout."""
    context: Names | None = None
    """The columns that steer the first gate. By default, those of the user."""
    context2: Names | None = None
    """The columns that steer the second gate. By default, those of the ad."""
    gate_width: int = Field(64, ge=1, le=65_536)
    """The hidden layer of each gate."""
    heads: int | None = Field(None, ge=1)
    """It must divide both MLPs' last widths. By default, the largest number up to 16 that does."""

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.hidden[-1] % (self.heads or 1) or self.hidden2[-1] % (self.heads or 1):
            raise ValueError(f"heads ({self.heads}) must divide both {self.hidden[-1]} and {self.hidden2[-1]}")
        return self


class Gate(Module):
    """2 sigmoid(MLP(context)). With no context, it is one learned vector."""

    def __init__(self, space: Space, options: FinalMLPOptions, names: list[str], width: int) -> None:
        super().__init__()
        self.context = layers.Embedding(space, options, names=names) if names else None
        if self.context:
            hidden = options.gate_width
            self.mlp = nn.Sequential(nn.Linear(self.context.width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        else:
            self.constant = nn.Parameter(torch.zeros(width))

    def forward(self, batch: Batch) -> Tensor:
        if not self.context:
            return 2 * self.constant.sigmoid()
        if self.context.fields > 1 or len(self.context.bag_places) or isinstance(batch, layers.TracedBatch):
            return 2 * self.mlp(self.context(batch).flatten(1)).sigmoid()
        # One column has few values in a batch, so the gate is computed once for each.
        ids = batch.ids[:, self.context.id_places[0]]
        _, firsts, places = np.unique(ids, return_index=True, return_inverse=True)
        gates = 2 * self.mlp(self.context(batch.take(firsts)).flatten(1)).float().sigmoid()
        return gates.index_select(0, torch.from_numpy(places).to(gates.device))


class Fusion(Module):
    """From the two streams' outputs to a logit: a linear map of each, and the bilinear heads."""

    diagonal: Tensor

    def __init__(self, first: int, second: int, heads: int) -> None:
        super().__init__()
        self.first = layers.Logit(first)
        self.second = layers.Logit(second)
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


@saved_network("finalmlp", FinalMLPOptions)
class FinalMLP(Module):
    def __init__(self, space: Space, options: FinalMLPOptions) -> None:
        super().__init__()
        self.embedding = layers.Embedding(space, options)
        width = self.embedding.width
        contexts = (
            _context_fields(options.context, space, space.user_side),
            _context_fields(options.context2, space, space.ad_side),
        )
        read = " and ".join(f"({', '.join(names) or 'nothing'})" for names in contexts)
        self.choices = [f"finalmlp's gates read {read}"] if any(contexts) else []
        self.gates = nn.ModuleList(Gate(space, options, names, width) for names in contexts)
        second = options.but(hidden=options.hidden2, dropout=options.dropout2)
        self.streams = nn.ModuleList((layers.MLP(width, options), layers.MLP(width, second)))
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
