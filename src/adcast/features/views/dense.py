"""The view of trees: a matrix of codes and numbers, then a sparse column for each frequent token."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcast.core.arrays import Doubles, Floats, Ids, Indices
from adcast.core.compute.kernel import exact_kernel
from adcast.core.options import DenseEncoding
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows, Space, for_latest_layout, places
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.features.views.vocabulary import Vocabulary

_NO_TOKENS = Ragged.none(np.int32)
_FEWEST_TO_CODE = 5  # a rarer value could not fill a leaf
_NO_CAP = 2**30  # on ids: max_categories and max_tokens apply afterwards
_EXACT_IN_FLOAT32 = 2**24
_LARGEST = float(np.finfo(np.float32).max)


@saved("dense_view")
@dataclass
class DenseView:
    options: DenseEncoding
    vocabulary: Vocabulary
    numbers: tuple[str, ...]
    origins: Doubles  # taken off each number, so that Unix times keep their seconds in float32

    @classmethod
    def fit(cls, rows: Stream[Rows], sample: Rows, columns: Layout, options: DenseEncoding) -> "DenseView":
        vocabulary = Vocabulary.fit(rows, columns.categories, columns.lists, _FEWEST_TO_CODE, _NO_CAP)
        lowest = np.fmin.reduce(sample.numbers[:, places(columns.numbers, sample.layout.numbers)], initial=np.inf)
        origins = np.where((lowest > _EXACT_IN_FLOAT32) & np.isfinite(lowest), lowest, 0)
        return cls(options, vocabulary, columns.numbers, origins)

    @property
    def space(self) -> Space:
        categories = self.vocabulary.categories
        return Space(
            value_names=categories + self.numbers,
            category_count=len(categories),
            token_count=int(self._token_columns.max(initial=-1)) + 1,
        )

    def encode(self, rows: Rows) -> tuple[Floats, Ragged]:
        ids = self.vocabulary.category_ids(rows)
        values = _values(ids, self._codes, rows.numbers, self._number_places(rows.layout), self.origins)
        tokens = _NO_TOKENS
        if self.vocabulary.lists:
            lists = self.vocabulary.list_ids(rows)
            tokens = Ragged(*_tokens(lists.values, lists.weights, lists.offsets, lists.width, self._token_columns), 1)
        return values, tokens

    @for_latest_layout
    def _number_places(self, layout: Layout) -> Indices:
        return places(self.numbers, layout.numbers)

    @cached_property
    def _ranks(self) -> Indices:
        """Each known value's place in its field, by frequency."""
        fields = self.vocabulary.fields
        order, ranks = np.argsort(fields, kind="stable"), np.empty(len(fields), np.int64)
        ranks[order] = np.arange(len(fields)) - np.searchsorted(fields[order], fields[order])
        return ranks

    @cached_property
    def _codes(self) -> Floats:
        """For each id: NaN if missing, 0 if rare or unseen, and from 1 on by frequency."""
        known = np.where(self._ranks < self.options.max_categories, self._ranks + 1, 0)
        return np.concatenate((np.tile([np.nan, 0], self.vocabulary.reserved // 2), known), dtype=np.float32)

    @cached_property
    def _token_columns(self) -> Ids:
        """For each id: its sparse column, or -1."""
        in_list = self.vocabulary.fields >= len(self.vocabulary.categories)
        kept = in_list & (self._ranks < self.options.max_tokens)
        known = np.where(kept, np.cumsum(kept) - 1, -1)
        return np.concatenate((np.full(self.vocabulary.reserved, -1), known), dtype=np.int32)


@exact_kernel
def _values(ids: Ids, codes: Floats, numbers: Doubles, columns: Indices, origins: Doubles) -> Floats:
    """Each id's code, and then each number less its origin, within the range of a float32."""
    rows, categories = ids.shape
    values = np.empty((rows, categories + len(columns)), np.float32)
    for row in range(rows):
        for place in range(categories):
            values[row, place] = codes[ids[row, place]]
        for place, column in enumerate(columns):
            value = numbers[row, column] - origins[place]
            values[row, categories + place] = math.copysign(_LARGEST, value) if abs(value) > _LARGEST else value
    return values


@exact_kernel
def _tokens(ids: Ids, weights: Floats, offsets: Indices, width: int, columns: Ids) -> tuple[Ids, Floats, Indices]:
    """One list for each row: the columns of those of its ids that have one."""
    kept, kept_weights = np.empty(len(ids), np.int32), np.empty(len(ids), np.float32)
    ends, count = np.zeros((len(offsets) - 1) // width + 1, np.int64), 0
    for row in range(len(ends) - 1):
        for place in range(offsets[row * width], offsets[(row + 1) * width]):
            kept[count], kept_weights[count] = columns[ids[place]], weights[place]
            count += columns[ids[place]] >= 0
        ends[row + 1] = count
    return kept[:count], kept_weights[:count], ends
