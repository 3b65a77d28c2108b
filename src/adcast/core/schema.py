"""The schema: what each column holds, and what it is for."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from adcast.core.errors import AdcastError, listing
from adcast.core.rows import Layout
from adcast.core.saved import saved

Kind = Literal["category", "number", "both", "list", "time"]
Objective = Literal["binary", "regression", "quantile"]
DecimalMark = Literal[".", ","]
Bits = Literal[16, 32, 64]


@saved("component")
@dataclass(frozen=True)
class Component:
    """One of the numbers of a vector, such as an embedding, that the data has in a single cell."""

    vector: str  # the data's column
    place: int
    width: int


@saved("padding")
@dataclass(frozen=True)
class Padding:
    """A value that fills lists up at one end or both, and is a real item elsewhere."""

    key: int
    left: bool
    right: bool


@saved("column")
@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind  # "both" is for whole numbers that may be ids or amounts
    dropped: str | None = None  # why models do not see it
    side: str | None = None  # the side table that supplies it
    optional: bool = False  # a source may leave it out, as sparse formats do
    separators: str = ""  # of a list written as text: any one of these characters
    weights: str | None = None  # of a list: the column with a weight for each value
    unit: str | None = None  # of a time written as a number
    decimal: DecimalMark | None = None  # as in training, where that differed from the conventions
    day_first: bool | None = None  # as training showed it
    bits: Bits = 64  # numbers that a float of this width cannot tell apart are one value
    name_in_table: str | None = None  # where two side tables have a column of one name
    placeholders: tuple[int, ...] = ()  # the keys of values that stand for nothing, and so are missing
    padding: Padding | None = None  # of a list
    component: Component | None = None  # of a number that is part of a vector
    clock: str | None = None  # of a date: the column with its time of day
    has_words: bool = False  # of "both": a value that is no number, such as 65+, is a category with no amount
    has_nevers: bool = False  # of a time: 0, -1 and dates such as 9999-12-31 stand for never, and so are missing
    own_rules: Any = None  # `CellRules` to read it by in place of the usual ones, which a migration may hand it


@saved("target")
@dataclass(frozen=True)
class Target:
    column: str = ""  # none when data is only inspected
    objective: Objective = "binary"
    positive: str | None = None  # None accepts the usual spellings of yes and no
    above_zero: bool = False  # any number above zero is positive, as in libffm files
    quantile: float = 0.5
    trials: str | None = None  # the column of impressions, when the label is a count of clicks
    click_keys: tuple[tuple[str, ...], tuple[str, ...]] | None = None  # in this log and in a separate log of clicks
    window: float | None = None  # seconds after an impression in which its click counts
    uplift_in: str | None = None  # an outcome. `column` then names a treatment, and the score is its effect on that


@saved("conventions")
@dataclass(frozen=True)
class Conventions:
    """How to read text that could mean two things: as the user said, or else as the training data showed."""

    decimal: DecimalMark | None = None
    day_first: bool | None = None
    timezone: str = "UTC"


@saved("schema")
@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]  # all but the label, the weight and lists' weights
    targets: tuple[Target, ...] = (Target(),)  # one for each label
    weight: str | None = None
    time: str | None = None  # orders the rows
    group: str | None = None  # AUC is also averaged within its values
    join_keys: tuple[str, ...] = ()
    conventions: Conventions = Conventions()
    position: str | None = None  # learned with, and then held fixed
    user: str | None = None  # whose rows make a history
    item: str | None = None  # what that history holds
    pasts: tuple[str, ...] = ()  # lists in which a row may bring its own: the items seen, then those of each label
    negatives_kept: float = 1.0  # the share of rows with a first label of no that the log holds; each stands for more
    calibrate_by: str | None = None  # each of its values has a level of its own

    @property
    def target(self) -> Target:
        """The first label, which `score` is for."""
        return self.targets[0]

    @property
    def is_multi_task(self) -> bool:
        return len(self.targets) > 1

    @property
    def labelled(self) -> bool:
        return bool(self.target.column)

    def __getitem__(self, name: str) -> Column:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def vectors(self) -> dict[str, list[Column]]:
        """For each column of vectors in the data, its components that are parsed."""
        found = defaultdict(list)
        for column in map(self.__getitem__, self.layout.numbers):
            if column.component:
                found[column.component.vector].append(column)
        return dict(found)

    @cached_property
    def inputs(self) -> Layout:
        """What models may see."""
        return _layout([column for column in self.columns if not column.dropped and column.name not in self.pasts])

    @cached_property
    def layout(self) -> Layout:
        """What is parsed: the inputs, and columns that only order, group or join the rows, or make their histories."""
        clocks = (column.clock for column in self.columns if column.clock and column.clock in self)
        roles = self.group, self.user, self.item, self.calibrate_by
        as_keys = dict.fromkeys(name for name in (*roles, *self.join_keys, *clocks) if name)
        extra_keys = tuple(name for name in as_keys if name not in self.inputs.categories)
        extra_time = (self.time,) if self.time and self.time not in self.inputs.numbers else ()
        return self.inputs + Layout(extra_keys, extra_time, self.pasts)


def _layout(columns: list[Column]) -> Layout:
    def named(*kinds: Kind) -> tuple[str, ...]:
        # Sorted, so that the order of a file's columns has no effect on the model.
        return tuple(sorted((column.name for column in columns if column.kind in kinds), key=plain_name))

    return Layout(named("category", "both"), named("number", "both", "time"), named("list"))


@lru_cache(maxsize=32_768)  # a few spellings of each column of the widest table
def plain_name(name: str) -> str:
    """A column's name without case, spaces or joining marks: "Ad ID" and "ad_id" agree."""
    return re.sub(r"[\s_\-\"]+", "", name).casefold()


class NameIndex:
    """The names of a source's columns, for finding many among them."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        self._spellings[plain_name(name)].append(name)

    def find(self, wanted: str) -> str | None:
        """How the source spells a column's name, if it has that column."""
        alike = self._spellings.get(plain_name(wanted), [])
        if wanted in alike:
            return wanted
        if len(alike) > 1:
            raise AdcastError(f"column {wanted!r} could be any of {listing(alike)}; rename all but one")
        return alike[0] if alike else None


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """How a source spells a column's name, if it has that column."""
    if isinstance(names, Collection) and wanted in names:
        return wanted
    plain = plain_name(wanted)
    return NameIndex(name for name in names if plain_name(name) == plain).find(wanted)
