"""What training data looked like, kept to measure drift from it and to explain scores."""

from dataclasses import dataclass, field

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset

REFERENCE_ROWS = 3000  # enough for ten quantiles and the frequent values of each column


@saved("reference")
@dataclass(frozen=True)
class Reference:
    rows: Rows  # each column is shuffled on its own, so that no real row is kept
    scores: Doubles
    common_values: dict[str, list[str]] = field(default_factory=dict)  # for the server's page to offer

    @classmethod
    def of(cls, data: Dataset, scores: Array, seed: int) -> "Reference":
        random = np.random.default_rng(seed)
        sample = sample_of(data.rows, len(data), REFERENCE_ROWS)
        lists = sample.lists.pick(random.permuted(sample.lists.grid(), axis=0)) if sample.lists.width else sample.lists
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
        )
