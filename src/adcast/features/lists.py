"""Features of list columns: their lengths, TF-IDF weights, and a truncated SVD of those."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from pydantic import Field

from adcast.core.arrays import Floats, Indices, Keys
from adcast.core.compute.kernel import kernel
from adcast.core.key_table import KeyTable
from adcast.core.options import Names, Options
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows, places
from adcast.core.saved import saved
from adcast.core.stream import Stream, sample_of
from adcast.features.base import Added, Feature
from adcast.features.context import FeatureContext
from adcast.features.derived import Derived, names_of
from adcast.features.views.census import Counted, Summary, census_of, most_counted

_CANDIDATES = 4  # values that are counted for each term, at the least


class LengthOptions(Options):
    lengths: Names = Field((), examples=["tags"])
    """Lists whose lengths all models see. Trees see every list's."""


@saved("lengths")
@dataclass
class Lengths(Feature):
    """How long a list is. Pooling its values' vectors hides that, and it often shows how active a user is.

        length = the number of values in the list

    Shapes: it adds (rows, columns) numbers.
    Source: common practice.
    """

    options_type = LengthOptions

    columns: tuple[str, ...]

    @classmethod
    def requested(cls, options: LengthOptions, context: FeatureContext) -> Sequence[Self]:
        """For every list, since trees read them all. Histories give their own."""
        lists = tuple(name for name in context.input_lists if name not in context.history_lists)
        return [cls(lists)] if lists else []

    def narrowed(self, used: set[str]) -> Self | None:
        return None if used.isdisjoint(self.adds.names) else self

    @property
    def derived(self) -> tuple[Derived, ...]:
        return tuple(Derived.of("length", name) for name in self.columns)

    @property
    def adds(self) -> Layout:
        return Layout(numbers=names_of(self.derived))

    def transform(self, rows: Rows) -> Added:
        return Added(numbers=rows.lists.lengths[:, places(self.columns, rows.layout.lists)])


class TfIdfOptions(Options):
    tfidf: Names = Field((), examples=["tags"])
    """Lists to weight by TF-IDF."""
    svd: Names = Field((), examples=["tags"])
    """Lists whose TF-IDF weights are reduced to a few numbers."""
    terms: int = Field(10_000, ge=1)
    """The size of TF-IDF's vocabulary."""
    components: int = Field(8, ge=1, le=512)
    """How many numbers `svd` gives for each list."""


@saved("tfidf")
@dataclass
class TfIdf(Feature):
    """TF-IDF: a list's frequent values, in which those that few rows hold weigh most.

        weight = the value's own x (1 + ln((1 + rows) / (1 + rows with the value))),  scaled to unit length

    With `components` it adds the list's place along the leading singular vectors of those weights instead,
    which is latent semantic analysis.

    Shapes: it adds one list of up to `terms` different values, or (rows, components) numbers.
    Source: Spärck Jones, 1972, "A Statistical Interpretation of Term Specificity and Its Application in Retrieval".
    Deerwester et al., 1990, "Indexing by Latent Semantic Analysis".
    """

    options_type = TfIdfOptions

    column: str
    terms: int = 10_000
    components: int = 0
    seed: int = 0
    table: KeyTable = field(default_factory=KeyTable)
    idf: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    axes: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))  # (terms, components)

    @classmethod
    def requested(cls, options: TfIdfOptions, context: FeatureContext) -> Sequence[Self]:
        weighted = [cls(name, options.terms) for name in context.lists(options.tfidf)]
        reduced = [cls(name, options.terms, options.components, context.seed) for name in context.lists(options.svd)]
        return weighted + reduced

    def narrowed(self, used: set[str]) -> Self | None:
        return None if used.isdisjoint(self.adds.names) else self

    @property
    def derived(self) -> tuple[Derived, ...]:
        axes = (Derived(f"svd{axis + 1}({self.column})", "svd", (self.column,)) for axis in range(self.components))
        return tuple(axes) or (Derived.of("tfidf", self.column),)

    @property
    def adds(self) -> Layout:
        names = names_of(self.derived)
        return Layout(numbers=names) if self.components else Layout(lists=names)

    def fit(self, rows: Stream[Rows]) -> Stream[Rows]:
        column = Layout(lists=(self.column,))
        own = rows.map(lambda chunk: chunk.select(column))
        terms, count = self.terms, own.count()

        def commonest(census: Summary) -> tuple[Keys, Indices]:
            (keys, _, holders), _ = census
            kept = np.argsort(-holders, kind="stable")[:terms]
            return keys[kept], holders[kept]

        keys, holders = census_of(own, _holders, 1, max(most_counted(), _CANDIDATES * terms), commonest)
        self.table = KeyTable.of(keys)
        self.idf = (1 + np.log((1 + count) / (1 + holders))).astype(np.float32)
        if self.components:
            self.axes = self._axes(self._weighted(sample_of(own, count).lists)[1])
        return self.update(rows)

    def transform(self, rows: Rows) -> Added:
        keys, terms = self._weighted(rows.list_column(self.column))
        if self.components:
            return Added(numbers=_project(terms.values, terms.weights, terms.offsets, self.axes))
        return Added(lists=Ragged(keys, terms.weights, terms.offsets, 1))

    def _weighted(self, lists: Ragged) -> tuple[np.ndarray, Ragged]:
        """The keys of the values that are terms, and those terms with their weights."""
        found = self.table.find(lists.values)
        terms = Ragged(found, lists.weights, lists.offsets, 1).keep(found >= 0)
        terms.weights = _unit_length(terms.values, terms.weights * self.idf[terms.values], terms.offsets, len(self.idf))
        return lists.values[found >= 0], terms

    def _axes(self, terms: Ragged) -> Floats:
        from scipy.sparse import csr_matrix
        from sklearn.utils.extmath import randomized_svd

        matrix = csr_matrix((terms.weights, terms.values, terms.offsets), (len(terms.offsets) - 1, len(self.idf)))
        axes = np.zeros((len(self.idf), self.components), np.float32)
        if rank := min(self.components, *matrix.shape):
            axes[:, :rank] = randomized_svd(matrix, rank, random_state=self.seed)[2].T
        return axes


def _holders(rows: Rows) -> Counted:
    """For each value of the rows' one list, the rows that hold it."""
    values = KeyTable()
    once_a_row = np.unique(values.add(rows.lists.values) * len(rows) + rows.lists.cells) // max(len(rows), 1)
    return values.keys(), np.zeros(values.size, np.int32), np.bincount(once_a_row, minlength=values.size)


@kernel
def _unit_length(terms: Indices, weights: Floats, offsets: Indices, size: int) -> Floats:
    """A term that is repeated counts as one with the sum of its weights."""
    sums = np.zeros(size, np.float32)
    for row in range(len(offsets) - 1):
        squares = 0.0
        for place in range(offsets[row], offsets[row + 1]):
            sums[terms[place]] += weights[place]
        for place in range(offsets[row], offsets[row + 1]):
            squares += sums[terms[place]] ** 2
            sums[terms[place]] = 0
        weights[offsets[row] : offsets[row + 1]] /= np.sqrt(squares) or 1.0
    return weights


@kernel
def _project(terms: Indices, weights: Floats, offsets: Indices, axes: Floats) -> Floats:
    projected = np.zeros((len(offsets) - 1, axes.shape[1]), np.float32)
    for row in range(len(projected)):
        for place in range(offsets[row], offsets[row + 1]):
            for axis in range(axes.shape[1]):
                projected[row, axis] += weights[place] * axes[terms[place], axis]
    return projected
