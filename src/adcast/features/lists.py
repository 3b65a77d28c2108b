"""Features of list columns: their lengths, TF-IDF weights, and a truncated SVD of those."""

from dataclasses import dataclass, field

import numpy as np

from adcast.core.arrays import Floats, Indices
from adcast.core.compute.kernel import kernel
from adcast.core.key_table import KeyTable
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows, places
from adcast.core.saved import saved
from adcast.core.stream import Stream, sample_of
from adcast.features.base import Added, Feature
from adcast.features.derived import Derived, names_of


@saved("lengths")
@dataclass
class Lengths(Feature):
    columns: tuple[str, ...]

    @property
    def derived(self) -> tuple[Derived, ...]:
        return tuple(Derived.of("length", name) for name in self.columns)

    @property
    def adds(self) -> Layout:
        return Layout(numbers=names_of(self.derived))

    def transform(self, rows: Rows) -> Added:
        return Added(numbers=rows.lists.lengths[:, places(self.columns, rows.layout.lists)])


@saved("tfidf")
@dataclass
class TfIdf(Feature):
    """A list's most frequent values, weighted by 1 + ln((1 + rows) / (1 + rows with the value)), at unit length.

    With `components`, it adds that many numbers instead: the list's place along the leading singular vectors.
    """

    column: str
    terms: int = 10_000
    components: int = 0
    seed: int = 0
    table: KeyTable = field(default_factory=KeyTable)
    idf: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    axes: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))  # (terms, components)

    @property
    def derived(self) -> tuple[Derived, ...]:
        axes = (Derived(f"svd{axis + 1}({self.column})", "svd", (self.column,)) for axis in range(self.components))
        return tuple(axes) or (Derived.of("tfidf", self.column),)

    @property
    def adds(self) -> Layout:
        names = names_of(self.derived)
        return Layout(numbers=names) if self.components else Layout(lists=names)

    def fit(self, rows: Stream[Rows]) -> Stream[Rows]:
        own = rows.map(lambda chunk: chunk.select(Layout(lists=(self.column,))))
        values = KeyTable()
        holders = np.zeros(0, np.int64)  # for each value, the rows that hold it
        count = 0
        for chunk in own:
            ids = values.add(chunk.lists.values)
            holders = values.padded(holders)
            count += len(chunk)
            np.add.at(holders, np.unique(ids * len(chunk) + chunk.lists.cells) // max(len(chunk), 1), 1)
        kept = np.argsort(-holders[: values.size], kind="stable")[: self.terms]
        self.table = KeyTable.of(values.keys()[kept])
        self.idf = (1 + np.log((1 + count) / (1 + holders[kept]))).astype(np.float32)
        if self.components:
            self.axes = self._axes(self._weighted(sample_of(own).lists)[1])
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
