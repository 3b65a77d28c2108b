"""Crosses of categories, and the bins that let numbers take part in them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from adcast.core.arrays import Indices, Keys
from adcast.core.compact.matrix import CodedMatrix
from adcast.core.key_table import KeyTable
from adcast.core.keys import combine, key_of, salts_for
from adcast.core.options import Options
from adcast.core.replay.tracing import entries
from adcast.core.rows import Layout, Rows, for_latest_layout, places
from adcast.core.saved import saved
from adcast.core.stream import Stream, sample_of
from adcast.features.base import Added, Feature
from adcast.features.context import FeatureContext, Groups
from adcast.features.derived import Derived, Group, name_of, names_of
from adcast.features.views.census import Counted
from adcast.features.views.numbers import Bins


@dataclass
class GroupKeys:
    """A key for each of several columns or crosses."""

    groups: tuple[Group, ...]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for group in self.groups for name in group))

    def keys(self, rows: Rows) -> Keys:
        """(rows, groups). Keys of different groups never coincide."""
        return combine(rows.keys, self._members(rows.layout), self._salts)

    def find(self, table: KeyTable, rows: Rows) -> Indices:
        return table.find(self.keys(rows))

    def count_values(self, rows: Rows) -> Counted:
        return CodedMatrix.of(self.keys(rows)).counted()

    @for_latest_layout
    def _members(self, layout: Layout) -> Indices:
        """(groups, the most columns in one): their places, padded with -1."""
        members = np.full((len(self.groups), max(map(len, self.groups))), -1)
        for padded, group in zip(members, self.groups, strict=True):
            padded[: len(group)] = places(group, layout.categories)
        return members

    @cached_property
    def _salts(self) -> Keys:
        return salts_for([name_of(group) for group in self.groups])


@dataclass
class Grouped(GroupKeys, Feature):
    """A feature that adds something for each of several columns or crosses."""

    def narrowed(self, used: set[str]) -> Self | None:
        read = {column.sources for column in self.derived if column.name in used}
        return replace(self, groups=tuple(group for group in self.groups if group in read)) if read else None


class CrossOptions(Options):
    crosses: Groups = Field((), examples=["user*ad"])
    """Crosses to use as ids, such as `user*ad`. `found` stands for those that the search finds."""


@saved("crosses")
@dataclass
class Crosses(Grouped):
    """Feature crosses: one id for the values of several columns together, so that a linear model can weigh the pair.

        key(a*b) = hash(the cross's name, key(a), key(b))

    Shapes: it adds (rows, crosses) categories.
    Source: Chapelle, Manavoglu and Rosales, 2014, "Simple and Scalable Response Prediction for Display Advertising".
    """

    options_type = CrossOptions

    @classmethod
    def requested(cls, options: CrossOptions, context: FeatureContext) -> Sequence[Self]:
        crosses = tuple(group for group in context.groups(options.crosses) if len(group) > 1)
        return [cls(crosses)] if crosses else []

    @property
    def derived(self) -> tuple[Derived, ...]:
        return tuple(Derived.of("cross", *group) for group in self.groups)

    @property
    def adds(self) -> Layout:
        return Layout(categories=names_of(self.derived))

    def transform(self, rows: Rows) -> Added:
        return Added(self.keys(rows))


@saved("binned")
@dataclass
class Binned(Feature):
    """Quantile binning: a number as a category, so that it can be crossed, counted and target-encoded.

        bin(x) = how many of the column's edges are at most x

    The edges part a sample into `count` bins of about equal rows, and a missing value has a bin of its own.
    Planning adds this for the numbers that other features name.

    Shapes: it adds (rows, columns) categories.
    Source: Dougherty, Kohavi and Sahami, 1995, "Supervised and Unsupervised Discretization of Continuous Features".
    """

    columns: tuple[str, ...]
    count: int = 12
    bins: Bins = field(default_factory=lambda: Bins(np.empty((0, 0))))

    @property
    def derived(self) -> tuple[Derived, ...]:
        return tuple(Derived.of("bin", name) for name in self.columns)

    @property
    def adds(self) -> Layout:
        return Layout(categories=names_of(self.derived))

    def fit(self, rows: Stream[Rows]) -> Stream[Rows]:
        own = Layout(numbers=self.columns)
        sample = sample_of(rows.map(lambda chunk: chunk.select(own)))
        self.bins = Bins.fit(sample.numbers, self.count)
        return self.update(rows)

    def transform(self, rows: Rows) -> Added:
        return Added(entries(self._keys, self.bins.ids(rows.numbers, self._places(rows.layout))))

    @for_latest_layout
    def _places(self, layout: Layout) -> Indices:
        return places(self.columns, layout.numbers)

    @cached_property
    def _keys(self) -> Keys:
        return np.array([key_of(slot) for size in np.diff(self.bins.starts) for slot in range(size)], np.uint64)
