"""Features for rows that a model has learned, made as they were in training: without each row's own label.

A saved target encoding holds the labels of all training rows. That suits new rows, but given back to those rows it is
leakage. So they are taken out of a copy of the totals, and entered again out of fold, or in the order of time.
"""

import copy
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Indices, Keys
from adcast.core.errors import AdcastError, listing
from adcast.core.findings import collected, note
from adcast.core.keys import composite
from adcast.core.rows import Rows
from adcast.core.stream import Stream
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import parse_chunk
from adcast.data.dataset import Dataset
from adcast.data.declarations import Reading
from adcast.data.source import Source
from adcast.features.base import Feature
from adcast.features.histories.logged import LoggedHistories
from adcast.features.tally import Sums, Tally
from adcast.features.target_encoding import TargetEncoding
from adcast.scoring.model import TrainedModel
from adcast.scoring.row_hashes import RowHashes, canonical_order, hashes_of_values, reordered
from adcast.scoring.row_weights import tempered

_NEW = -1
_TELLING_CONTRADICTIONS = 20  # where chance would give so many, it hardly ever gives none


@dataclass(frozen=True)
class OutOfFold:
    extended: Rows  # the learned rows of a source, with their features
    places: Indices  # for each row of the source, its place among those, or _NEW

    @classmethod
    def of(cls, model: TrainedModel, source: Source, reading: Reading) -> "OutOfFold | None":
        """None if the model has learned none of the rows, or if its features keep nothing of single rows."""
        steps = model.scorer.features.steps
        if not any(isinstance(step, Tally | LoggedHistories) for step in steps):
            return None
        with collected(silently=True):  # the pass that writes the rows says what there is to say of them
            try:
                dataset = Dataset.read(source, model.schema, model.sides, reading)
            except AdcastError as error:
                if any(isinstance(step, TargetEncoding | LoggedHistories) for step in steps):
                    _refuse_learned_rows(model, source, error)
                return None
            learned = _learned_rows(model, dataset)
            if not learned.any():
                return None
            hashes, own = RowHashes.of(dataset), np.flatnonzero(learned[dataset.first_copies])
            order = canonical_order(hashes.take(own))  # the folds follow from it
            rows = tempered(reordered(dataset.subset(learned), order)).rows.map(model.standardised)
            for step in steps:
                rows = _as_in_training(step, rows)
            extended = rows.map(model.scorer.with_fixed_keys).spool()

            places = np.full(len(hashes), _NEW)
            places[own[order]] = np.flatnonzero(np.diff(extended.units, prepend=-1))
            places = _for_each_row_of(source, model, hashes.values, places)
        note(f"the model learned from {len(order):,} of these rows, so their features leave their own labels out")
        return cls(extended, places)

    def laid_over(self, extended: Rows, start: int) -> Rows:
        """A chunk of the source, which begins at row `start`, with its learned rows' features replaced."""
        places = self.places[start : start + len(extended)]
        learned = places != _NEW
        both = Rows.chain([extended, self.extended.take(places[learned])])
        return both.take(np.where(learned, len(extended) + np.cumsum(learned) - 1, np.arange(len(extended))))


def _as_in_training(step: Feature, rows: Stream[Rows]) -> Stream[Rows]:
    if isinstance(step, Sums):
        return step.without(rows).update(rows)
    if isinstance(step, Tally | LoggedHistories):  # these cannot forget, so they start again from these rows
        return copy.deepcopy(step).fit(rows)
    return rows.map(step.extend)


def _learned_rows(model: TrainedModel, dataset: Dataset) -> Array:
    learned = model.overlap(dataset).rows
    return learned if learned.any() else np.full(len(dataset), _rates_hold(model, dataset))


def _rates_hold(model: TrainedModel, dataset: Dataset) -> bool:
    """Where rows repeat, their values prove nothing. But the totals hold their labels, and would not hold others."""
    hashes = model.learned.singles
    if len(hashes.values) and not hashes.holds(RowHashes.of(dataset).singles(hashes.ceiling)).all():
        return False
    dataset = tempered(dataset)
    rows = dataset.rows.map(model.standardised).map(model.scorer.features.extend)
    shuffled = np.random.default_rng(0).permutation(len(dataset))

    def with_other_labels(chunk: Rows) -> Rows:
        others, cache = shuffled[chunk.index], dataset.cache
        return model.standardised(chunk.labelled(cache.outcomes[others], cache.weight[others]))

    return any(
        not step.contradictions(rows) and step.contradictions(rows.map(with_other_labels)) >= _TELLING_CONTRADICTIONS
        for step in model.scorer.features.steps
        if isinstance(step, TargetEncoding)
    )


def _for_each_row_of(source: Source, model: TrainedModel, values: Keys, places: Indices) -> Indices:
    """From places for the rows of a dataset, which have these `values`, to places for the source, which has more."""
    parts = [(_values_of(chunk, model), _have_labels(chunk, model)) for chunk in source]
    written, labelled = (np.concatenate(part) for part in zip(*parts, strict=True))
    _, ours, theirs = np.intersect1d(_numbered(written[labelled]), _numbered(values), return_indices=True)
    found = np.full(len(written), _NEW)
    found[np.flatnonzero(labelled)[ours]] = places[theirs]
    return found


def _numbered(values: Keys) -> Keys:
    """Hashes that tell the first copy of a value from the second, and so on."""
    order = np.argsort(values, kind="stable")
    copies = np.empty(len(values), np.uint64)
    copies[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return composite(np.column_stack((values, copies)))


def _values_of(chunk: Chunk, model: TrainedModel) -> Keys:
    return hashes_of_values(parse_chunk(chunk, model.schema), model.schema)


def _have_labels(chunk: Chunk, model: TrainedModel) -> Array:
    if not model.schema.labelled or model.schema.target.click_keys:
        return np.ones(len(chunk), bool)
    return parse_chunk(chunk, model.schema, labelled=True).have_a_label


def _refuse_learned_rows(model: TrainedModel, source: Source, error: AdcastError) -> None:
    """Their labels cannot be read, and so cannot be left out. Empty label columns say that the rows are new."""
    target = model.schema.target
    labels = (chunk.find(target.column) for chunk in source)
    if not target.click_keys and all(cells is not None and not cells.count() for cells in labels):
        return
    if model.learned.share_with_values(np.concatenate([_values_of(chunk, model) for chunk in source])):
        wanted = "pass --clicks" if target.click_keys else f"give them {listing(model.labels)}, left empty in new rows"
        raise AdcastError(
            f"the model learned from rows of {source.name}, and their target encodings would hold their own labels "
            f"unless those can be read ({error}); {wanted}"
        ) from error
