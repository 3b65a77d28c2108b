"""Rows, which readers make and features extend, and Batch, which models read."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from adcast.core.arrays import Array, Doubles, Floats, Ids, Indices, Keys, contiguous
from adcast.core.coded_array import coded_if_smaller
from adcast.core.ragged import Ragged
from adcast.core.saved import saved

Owner = TypeVar("Owner")
Answer = TypeVar("Answer")

CHUNK_ROWS = 65_536
UNLABELLED: Any = None  # typed loosely, since only training reads labels, and there they are present


@saved("layout")
@dataclass(frozen=True)
class Layout:
    """Names of columns, by how they are held. One name may be both a category and a number."""

    categories: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()

    def __add__(self, other: "Layout") -> "Layout":
        return Layout(self.categories + other.categories, self.numbers + other.numbers, self.lists + other.lists)

    def __and__(self, other: "Layout") -> "Layout":
        pairs = (self.categories, other.categories), (self.numbers, other.numbers), (self.lists, other.lists)
        return Layout(*(tuple(name for name in ours if name in theirs) for ours, theirs in pairs))

    def without(self, names: Collection[str]) -> "Layout":
        parts = self.categories, self.numbers, self.lists
        return Layout(*(tuple(name for name in part if name not in names) for part in parts))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.categories + self.numbers + self.lists))


@functools.lru_cache(maxsize=4096)
def places(names: tuple[str, ...], among: tuple[str, ...]) -> Indices:
    place = {name: index for index, name in enumerate(among)}
    return np.array([place[name] for name in names], np.int64)


def for_latest_layout(method: Callable[[Owner, Layout], Answer]) -> Callable[[Owner, Layout], Answer]:
    """Keep a method's answer for as long as it is given the very same layout, as it is from request to request."""
    name = f"_latest{method.__name__}"

    @functools.wraps(method)
    def remembering(owner: Owner, layout: Layout) -> Answer:
        latest = owner.__dict__.get(name)
        if latest is None or latest[0] is not layout:
            latest = owner.__dict__[name] = layout, method(owner, layout)
        return latest[1]

    return remembering


@dataclass(slots=True)
class Block:
    """Arrays that share their first axis, in memory or mapped from disk."""

    def __len__(self) -> int:
        raise NotImplementedError

    def parts(self) -> dict[str, Any]:
        values = ((field.name, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {name: value for name, value in values if isinstance(value, np.ndarray | Ragged)}

    def but(self, **changes: Any) -> Self:
        """A copy with these fields changed. Unlike `dataclasses.replace`, it leaves coded rows coded."""
        return dataclasses.replace(self, **changes)

    def take(self, rows: slice | Indices) -> Self:
        parts = self.parts().items()
        taken = {name: part.take(rows) if isinstance(part, Ragged) else part[rows] for name, part in parts}
        return dataclasses.replace(self, **taken)

    @classmethod
    def chain(cls, blocks: Sequence[Self]) -> Self:
        """One block's rows after another's, in memory."""
        joined: dict[str, Any] = {}
        for name, first in blocks[0].parts().items():
            parts = [getattr(block, name) for block in blocks]
            joined[name] = Ragged.chain(parts) if isinstance(first, Ragged) else np.concatenate(parts)
        return dataclasses.replace(blocks[0], **joined)

    def chunks(self, size: int = CHUNK_ROWS) -> Iterator[Self]:
        for start in range(0, max(len(self), 1), size):
            yield self.take(slice(start, start + size))


@saved("rows")
@dataclass(slots=True)
class Rows(Block):
    """Parsed rows. The fields from `label` on are there when the rows were read with their labels."""

    layout: Layout
    keys: Keys  # (rows, categories); MISSING for an empty cell
    numbers: Doubles  # (rows, numbers); NaN for an empty cell; times are Unix seconds
    lists: Ragged  # of keys
    label: Floats = UNLABELLED
    weight: Floats = UNLABELLED
    index: Indices = UNLABELLED  # among all labelled rows, so that folds do not depend on chunks
    origin: Indices | None = None  # where rows are copies of a row of counts: the number of that row
    outcomes: Floats = UNLABELLED  # (rows, labels) as read, with NaN for none; `label` is the one being learned

    def __len__(self) -> int:
        return len(self.keys)

    def packed(self) -> "Rows":
        """As they are saved."""
        values, weights = map(coded_if_smaller, (self.lists.values, self.lists.weights))
        lists = dataclasses.replace(self.lists, values=values, weights=weights)
        return self.but(keys=coded_if_smaller(self.keys), numbers=coded_if_smaller(self.numbers), lists=lists)

    @classmethod
    def missing(cls, layout: Layout, count: int) -> "Rows":
        keys = np.zeros((count, len(layout.categories)), np.uint64)
        lengths = np.zeros((count, len(layout.lists)), np.int64)
        lists = Ragged.of(np.empty(0, np.uint64), np.empty(0, np.float32), lengths)
        return cls(layout, keys, np.full((count, len(layout.numbers)), np.nan), lists)

    def labelled(self, outcomes: Array, weights: Array) -> "Rows":
        """With these (rows, labels), of which the first is to be learned."""
        outcomes = outcomes.astype(np.float32, copy=False)
        label = np.nan_to_num(outcomes[:, 0])
        return self.but(label=label, weight=weights.astype(np.float32, copy=False), outcomes=outcomes)

    @property
    def have_a_label(self) -> Array:
        return np.asarray(np.isfinite(self.outcomes).any(axis=1))

    def key_column(self, name: str) -> Keys:
        """Each row's 64-bit hash of its value, or 0 for an empty cell."""
        return contiguous(self.keys[:, self.layout.categories.index(name)])

    def number_column(self, name: str) -> Doubles:
        """Each row's number, or NaN for an empty cell."""
        return contiguous(self.numbers[:, self.layout.numbers.index(name)])

    def list_column(self, name: str) -> Ragged:
        """Row i holds the keys `values[offsets[i] : offsets[i + 1]]`, with `weights` beside them."""
        return self.lists.select(places((name,), self.layout.lists))

    @property
    def units(self) -> Indices:
        """The number of the row that each was read from. Copies of a row of counts share one, and lie together."""
        return self.index if self.origin is None else self.origin

    def select(self, layout: Layout) -> "Rows":
        if layout == self.layout:
            return self
        return dataclasses.replace(
            self,
            layout=layout,
            keys=self.keys.take(places(layout.categories, self.layout.categories), axis=1),
            numbers=self.numbers.take(places(layout.numbers, self.layout.numbers), axis=1),
            lists=self.lists.select(places(layout.lists, self.layout.lists)),
        )


@dataclass(slots=True)
class Batch(Block):
    """Encoded rows: fields of ids, a matrix, or both, as the model's options ask.

    A field is a column of `ids` or of `bags`, and all fields share one range of ids.
    """

    ids: Ids  # (rows, fields that hold one id)
    bags: Ragged  # of ids: lists, and numbers spread over one or more ids. A field is their weighted sum
    values: Floats  # (rows, dense columns); NaN for an empty cell
    tokens: Ragged  # the sparse columns that follow the dense ones, by number from zero
    label: Floats = UNLABELLED
    weight: Floats = UNLABELLED

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(slots=True)
class Scored(Block):
    """Scores, beside their rows' labels."""

    scores: Array
    labels: Array
    weights: Array
    groups: Keys | None = None

    def __len__(self) -> int:
        return len(self.scores)


@saved("head")
@dataclass(frozen=True)
class Head:
    """One of the labels of a model that learns several at once."""

    name: str
    objective: Any = "binary"
    quantile: float = 0.5
    start: float = 0.0  # the raw score that does best with no knowledge of the row, given the label that it follows
    follows: int | None = None  # the place of a label without which this one is not seen


@saved("space")
@dataclass(frozen=True)
class Space:
    """What a model needs to know of the batches that it will get."""

    size: int = 0  # every id is below this
    id_fields: tuple[str, ...] = ()
    bag_fields: tuple[str, ...] = ()
    list_count: int = 0  # the first bags are lists, and the rest are numbers
    value_names: tuple[str, ...] = ()
    category_count: int = 0  # the first values are small category codes, and the rest are amounts
    token_count: int = 0
    crosses: tuple[str, ...] = ()  # these three name fields
    user_side: tuple[str, ...] = ()
    ad_side: tuple[str, ...] = ()
    histories: tuple[tuple[str, str], ...] = ()  # bags of past items, each with the field whose ids it shares
    heads: tuple[Head, ...] = ()  # with these, labels, weights and scores have a column for each

    @property
    def fields(self) -> tuple[str, ...]:
        return self.id_fields + self.bag_fields
