"""Categories whose values come and go, as the ids of sessions or the names of days do. New ones there are no drift."""

import numpy as np

from adcast.core.arrays import Keys
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.core.schema import Schema

_LATER = 0.25  # the share of the rows that stands for later ones
_FEWEST_REPEATS = 50
_SELDOM = 0.1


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
