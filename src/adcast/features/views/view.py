"""The views that one model reads, as one Batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Ids
from adcast.core.options import DenseEncoding, IdEncoding
from adcast.core.ragged import Ragged
from adcast.core.rows import Batch, Layout, Rows, Space
from adcast.core.saved import saved
from adcast.core.stream import Stream, sample_of
from adcast.features.derived import Derived, histories_among
from adcast.features.views.blanking import Blanking
from adcast.features.views.dense import DenseView
from adcast.features.views.ids import IdView
from adcast.features.views.vocabulary import Vocabulary

_NOTHING = Ragged.none(np.int32)


@saved("view")
@dataclass
class View:
    ids: IdView | None
    dense: DenseView | None

    @classmethod
    def fit(
        cls,
        rows: Stream[Rows],
        count: int,
        raw: Layout,
        derived: Sequence[Derived],
        ids: tuple[Layout, IdEncoding] | None,
        dense: tuple[Layout, DenseEncoding] | None,
    ) -> tuple["View", Batch]:
        """A view of the given columns, and the rows encoded for training. Only `raw` columns can be missing later."""
        read = sum((part[0] for part in (ids, dense) if part), Layout())
        rows = rows.map(lambda chunk: chunk.select(chunk.layout & read))  # so that no other column is worked out
        sample = sample_of(rows, count)
        view = cls(
            IdView.fit(rows, sample, count, *ids, histories_among(ids[0], derived)) if ids else None,
            DenseView.fit(rows, sample, *dense) if dense else None,
        )
        blanking = Blanking.fit(sample, count, raw & read, derived, view.vocabulary)
        return view, rows.encoded(lambda chunk: view.encode(blanking(chunk)))

    def grow(self, rows: Stream[Rows]) -> Ids:
        """Give ids to new values. Return, for each, the slot that stood for it until now. Trees' codes stay fixed."""
        return self.ids.grow(rows) if self.ids else np.empty(0, np.int32)

    @property
    def vocabulary(self) -> Vocabulary:
        return (self.ids or self.dense).vocabulary  # type: ignore[union-attr]

    @property
    def space(self) -> Space:
        space = self.ids.space if self.ids else Space()
        if not self.dense:
            return space
        return replace(
            self.dense.space,
            size=space.size,
            id_fields=space.id_fields,
            bag_fields=space.bag_fields,
            list_count=space.list_count,
        )

    def encode(self, rows: Rows) -> Batch:
        count = len(rows.keys)
        ids, bags = self.ids.encode(rows) if self.ids else (np.empty((count, 0), np.int32), _NOTHING)
        values, tokens = self.dense.encode(rows) if self.dense else (np.empty((count, 0), np.float32), _NOTHING)
        return Batch(ids, bags, values, tokens, rows.label, rows.weight)
