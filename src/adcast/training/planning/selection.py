"""Which added numbers to drop: those with no LightGBM gain, then the weaker of each correlated pair."""

import copy

import numpy as np

from adcast.core.arrays import Array
from adcast.core.rows import Layout
from adcast.core.stream import Stream
from adcast.features.base import Features
from adcast.models.trees.lightgbm import LightGBM, LightGBMOptions
from adcast.scoring.plan import Candidate
from adcast.training.fitting import fit
from adcast.training.folds import Fold
from adcast.training.planning.survey import Survey

_SAMPLE_ROWS = 300_000
_SMALLEST_SHARE = 1e-3  # of all gain; noise earns less
_HIGHEST_CORRELATION = 0.98
_PROBE = LightGBMOptions(trees=60, learning_rate=0.1, max_bin=63)  # quick, since only its gains are read


def useless_numbers(survey: Survey, features: Features, columns: Layout, added: list[str]) -> list[str]:
    sample = survey.sample_with(list(copy.deepcopy(features.steps)), _SAMPLE_ROWS)
    fold = Fold(survey.dataset.schema, Stream(sample.chunks), derived=features.derived)
    probe = fit(Candidate("probe", "lightgbm", _PROBE, columns, columns), fold, survey.settings.seed)
    assert isinstance(probe.model, LightGBM)
    all_gains = probe.model.gains()
    gains = dict(zip(probe.view.space.value_names, all_gains, strict=False))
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
