"""What training data looked like, kept to measure drift from it and to explain scores."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array, Doubles, Keys
from adcast.core.keys import MISSING, draws
from adcast.core.personal import are_identifiers
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.core.schema import Schema
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset

REFERENCE_ROWS = 3000  # enough for ten quantiles and the frequent values of each column
_WEIGHTED_SALT = -21  # keeps these draws apart from others of the same rows

_LATER = 0.25  # the share of the rows that stands for later ones
_FEWEST_REPEATS = 50
_SELDOM = 0.1


@saved("reference")
@dataclass(frozen=True)
class Reference:
    rows: Rows  # each column is shuffled on its own, so that no real row is kept
    scores: Doubles
    common_values: dict[str, list[str]] = field(default_factory=dict)  # for the server's page to offer
    weighted: bool = False  # whether rows were drawn by their weights, so that a thinned log stands for the whole
    passing: list[str] = field(default_factory=list)  # categories whose values come and go, as sessions do

    @cached_property
    def amounts(self) -> frozenset[str]:
        """The columns whose numbers may be shown. A model may have read phone numbers or ids as numbers."""
        names = self.rows.layout.numbers
        return frozenset(name for name in names if not are_identifiers(name, self.rows.number_column(name)))

    @classmethod
    def of(cls, data: Dataset, scores: Array, seed: int) -> "Reference":
        random = np.random.default_rng(seed)
        weighted = bool(data.schema.weight or data.schema.target.trials or data.schema.negatives_kept < 1)
        sample = _drawn_by_weight(data) if weighted else sample_of(data.rows, len(data), REFERENCE_ROWS)
        # Lists move together, since those of one history must agree with each other.
        lists = sample.lists.take(random.permutation(len(sample))) if sample.lists.width else sample.lists
        keys, numbers = sample.keys.copy(), sample.numbers.copy()
        for name in sample.layout.names:  # a column that is both a category and a number stays one column
            order = random.permutation(len(sample))
            for matrix, names in ((keys, sample.layout.categories), (numbers, sample.layout.numbers)):
                if name in names:
                    matrix[:, names.index(name)] = matrix[order, names.index(name)]
        return cls(
            Rows(sample.layout, keys, numbers, lists),
            random.choice(scores, min(REFERENCE_ROWS, len(scores)), replace=False),
            data.common_values,
            weighted,
            passing_columns(sample, data.schema),
        )


def _drawn_by_weight(data: Dataset) -> Rows:
    """A row that is at least `heavy` is sure to be drawn, and a lighter one has a chance in proportion."""
    weights = data.weights
    heavy = max(weights.sum(dtype=np.float64) / REFERENCE_ROWS, np.quantile(weights[weights > 0], 0.99))
    return data.rows.where(lambda rows: draws(rows.index, _WEIGHTED_SALT) < rows.weight / heavy).spool()


def passing_columns(sample: Rows, schema: Schema) -> list[str]:
    """Those whose values repeat, but seldom between training's earlier rows and its later ones.

    Without a time, the rows' own order has to do. A gap between the two parts lets the values of its days run out.
    """
    order = np.argsort(sample.number_column(schema.time), kind="stable") if schema.time else np.arange(len(sample))
    shuffled = np.random.default_rng(0).permutation(len(sample))

    def repeats(keys: Keys) -> int:
        earlier, later = keys[: len(keys) // 2], keys[round((1 - _LATER) * len(keys)) :]
        return int(np.isin(later[later != MISSING], earlier).sum())

    def is_passing(keys: Keys) -> bool:
        by_chance = repeats(keys[shuffled])
        return by_chance >= _FEWEST_REPEATS and repeats(keys[order]) < _SELDOM * by_chance

    return [name for name in schema.inputs.categories if is_passing(sample.key_column(name))]
