"""The view of sparse models and networks: fields of ids."""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Floats, Ids, Indices
from adcast.core.compute.kernel import kernel
from adcast.core.options import IdEncoding
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows, Space, for_latest_layout, places
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.features.views.numbers import Bins, Memory, Scaler
from adcast.features.views.vocabulary import Vocabulary

_NO_BAGS = Ragged.none(np.int32)
_ANY_LENGTH = 2**62


@saved("id_view")
@dataclass
class IdView:
    """Numbers take the first ids, and the vocabulary the rest, so that it can grow at the end."""

    options: IdEncoding
    vocabulary: Vocabulary
    numbers: tuple[str, ...]
    encoder: Bins | Scaler | Memory

    @classmethod
    def fit(
        cls,
        rows: Stream[Rows],
        sample: Rows,
        count: int,
        columns: Layout,
        options: IdEncoding,
        histories: dict[str, str],
    ) -> "IdView":
        min_count = options.min_count or _min_count_for(count)
        vocabulary = Vocabulary.fit(
            rows, columns.categories, columns.lists, min_count, options.max_ids, options.hash_bits, histories
        )
        # Whole numbers with few values say no more in bins than they do as a category.
        numbers = tuple(
            name
            for name in columns.numbers
            if name not in columns.categories or len(np.unique(sample.number_column(name))) > options.bins
        )
        values = sample.numbers[:, places(numbers, sample.layout.numbers)]
        encoder: Bins | Scaler | Memory
        if numbers and options.numbers == "scaled":
            encoder = Scaler.fit(values)
        elif numbers and options.numbers == "memory":
            encoder = Memory.fit(values, options.bins, options.temperature)
        else:
            encoder = Bins.fit(values, options.bins, options.numbers if numbers else "quantile")
        return cls(options.but(min_count=min_count), vocabulary, numbers, encoder)

    @property
    def space(self) -> Space:
        binned, spread = (self.numbers, ()) if isinstance(self.encoder, Bins) else ((), self.numbers)
        categories, lists = self.vocabulary.categories, self.vocabulary.lists
        size, histories = self.encoder.size + self.vocabulary.size, tuple(self.vocabulary.histories.items())
        return Space(size, categories + binned, lists + spread, len(lists), histories=histories)

    def grow(self, rows: Stream[Rows]) -> Ids:
        fields = self.vocabulary.learn(rows, self.options.min_count or 2, self.options.max_ids)
        return self.encoder.size + 2 * fields + 1

    def encode(self, rows: Rows) -> tuple[Ids, Ragged]:
        first = self.encoder.size
        columns = self._number_places(rows.layout)
        ids = self.vocabulary.category_ids(rows, first)
        bags = self._list_bags(rows, first) if self.vocabulary.lists else _NO_BAGS
        if isinstance(self.encoder, Bins):
            return np.concatenate((ids, self.encoder.ids(rows.numbers, columns)), axis=1), bags
        return ids, Ragged.beside([bags, self.encoder.bags(rows.numbers.take(columns, axis=1))])

    @for_latest_layout
    def _number_places(self, layout: Layout) -> Indices:
        return places(self.numbers, layout.numbers)

    def _list_bags(self, rows: Rows, first: int) -> Ragged:
        lists, vocabulary = self.vocabulary.list_ids(rows), self.vocabulary
        missing = 2 * (len(vocabulary.categories) + np.arange(lists.width))
        longest = self.options.max_length or _ANY_LENGTH
        pooling = self.options.pooling
        ids, weights, offsets = _bags(lists.values, lists.weights, lists.offsets, missing, longest, first)
        _normalise(weights, offsets, pooling == "unit", pooling == "mean")
        return Ragged(ids, weights, offsets, lists.width)


def _min_count_for(rows: int) -> int:
    """From 2, up to 400,000 rows, to 10 from six million on: large logs have rare values to spare."""
    return int(np.clip(round(rows**0.5 / 250), 2, 10))


@kernel
def _bags(
    ids: Ids, weights: Floats, offsets: Indices, missing: Indices, longest: int, first: int
) -> tuple[Ids, Floats, Indices]:
    """Lists cut to a length, with the field's missing slot in place of an empty one. Ids count from `first`."""
    kept = np.zeros_like(offsets)
    for cell in range(len(offsets) - 1):
        kept[cell + 1] = kept[cell] + max(1, min(offsets[cell + 1] - offsets[cell], longest))
    kept_ids, kept_weights = np.empty(kept[-1], np.int32), np.ones(kept[-1], np.float32)
    for cell in range(len(offsets) - 1):
        kept_ids[kept[cell]] = first + missing[cell % len(missing)]
        for step in range(min(offsets[cell + 1] - offsets[cell], longest)):
            kept_ids[kept[cell] + step] = first + ids[offsets[cell] + step]
            kept_weights[kept[cell] + step] = weights[offsets[cell] + step]
    return kept_ids, kept_weights, kept


@kernel
def _normalise(weights: Floats, offsets: Indices, unit: bool, equal: bool) -> None:
    for cell in range(len(offsets) - 1):
        start, stop = offsets[cell], offsets[cell + 1]
        total, plain = 0.0, True
        for place in range(start, stop):
            total, plain = total + abs(weights[place]), plain and weights[place] == 1
        for place in range(start, stop):
            if equal:
                weights[place] = 1 / (stop - start)
            elif not unit:
                weights[place] /= max(total, 1e-30)
            elif plain:
                weights[place] = 1 / np.sqrt(stop - start)
