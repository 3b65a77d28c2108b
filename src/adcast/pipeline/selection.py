"""Which added numbers to drop: those with no LightGBM gain, then the weaker of each correlated pair."""

import numpy as np

from adcast.core.arrays import Array
from adcast.core.rows import Layout, Rows
from adcast.core.schema import Schema
from adcast.core.stream import Stream
from adcast.models.trees.lightgbm import LightGBM, LightGBMOptions
from adcast.pipeline.scaling import Scaling
from adcast.pipeline.workbench import Workbench
from adcast.scoring.plan import Candidate

_SMALLEST_SHARE, _HIGHEST_CORRELATION = 1e-3, 0.98
_PROBE = LightGBMOptions(trees=60, learning_rate=0.1, max_bin=63)


def useless_numbers(sample: Rows, schema: Schema, columns: Layout, added: list[str], seed: int) -> list[str]:
    workbench = Workbench(schema, Stream(sample.chunks), None, Scaling(0, 1, 1, 1))
    fitted = workbench.fit(Candidate("probe", "lightgbm", _PROBE, columns, columns), seed)
    assert isinstance(fitted.model, LightGBM)
    all_gains = fitted.model.gains()
    gains = dict(zip(fitted.view.space.value_names, all_gains, strict=False))
    useful = sorted((name for name in added if gains[name] > _SMALLEST_SHARE * all_gains.sum()), key=gains.__getitem__)
    kept: dict[str, Array] = {}
    for name in reversed(useful):
        values = _standardised(sample.number_column(name))
        if all(abs(values @ other) < _HIGHEST_CORRELATION for other in kept.values()):
            kept[name] = values
    return [name for name in added if name not in kept]


def _standardised(values: Array) -> Array:
    centred = np.nan_to_num(values - np.nanmean(values))
    return centred / (np.linalg.norm(centred) or 1)
