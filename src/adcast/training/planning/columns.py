"""Which columns each kind of model reads, once the features are chosen, and feature selection among added numbers."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array
from adcast.core.rows import Layout
from adcast.core.stream import Stream
from adcast.features.base import Features
from adcast.features.derived import TALLIES, name_of
from adcast.models.trees.lightgbm import LightGBM, LightGBMOptions
from adcast.scoring.plan import Candidate, Plan
from adcast.training.cross_validation import fit
from adcast.training.folds import Fold
from adcast.training.options.features import FeatureOptions
from adcast.training.planning.cycles import idle_cycles
from adcast.training.planning.features import build_features, lists_named, narrowed, timing_of
from adcast.training.planning.histories import in_words, lists_to_leave_out
from adcast.training.planning.survey import Survey

_SAMPLE_ROWS = 300_000
_SMALLEST_SHARE = 1e-3  # of all gain; noise earns less
_HIGHEST_CORRELATION = 0.98
_PROBE = LightGBMOptions(trees=60, learning_rate=0.1, max_bin=63)  # quick, since only its gains are read


@dataclass(frozen=True)
class Columns:
    features: Features  # unfitted
    for_ids: Layout  # for sparse models and networks
    for_trees: Layout
    choices: list[str]  # what was decided for the user, in words

    def read_by(self, model: str, for_ids: Layout) -> Layout:
        """Only networks with attention read the items of histories one by one."""
        return for_ids + Layout(lists=tuple(self.features.named("history"))) if model in ("din", "mmoe") else for_ids

    def plan(self, candidates: list[Candidate], negatives: float | None, choices: tuple[str, ...] = ()) -> Plan:
        """A plan for these candidates, with only the features that they read."""
        used = {name for candidate in candidates for name in candidate.columns}
        return Plan(narrowed(self.features, used), candidates, [*self.choices, *choices], negatives)


def choose_columns(survey: Survey, wanted: FeatureOptions) -> Columns:
    features = build_features(survey, wanted)
    unread = features.named("bin", "history") + lists_to_leave_out(survey)
    columns = (survey.dataset.schema.inputs + features.adds).without(unread)
    choices = [in_words(step) for step in survey.histories]
    if wanted.search and "found" in (*wanted.crosses, *wanted.counts, *wanted.rates, *wanted.recency):
        choices.append(f"crosses found: {', '.join(map(name_of, survey.found)) or 'none'}")
    if features.named(*TALLIES) and (timing := timing_of(survey, wanted)):
        choices.append(f"counts and rates are trained {_span(timing.delay)} stale")

    if idle := idle_cycles(survey):
        choices.append(f"left out {' and '.join(idle)}: the label shows no such cycle")
        columns = columns.without(idle)

    added = [name for name in columns.numbers if name not in survey.columns.numbers]
    if wanted.select and added:
        useless = useless_numbers(survey, features, columns, added)
        choices.append(f"selection kept {len(added) - len(useless)} of {len(added)} added numbers")
        columns = columns.without(useless)

    asked_lengths = lists_named(survey, wanted.lengths)
    trees_only = [c.name for c in features.derived if c.kind == "length" and c.sources[0] not in asked_lengths]
    trees_only += features.named("match", "summary")
    for_ids = _without_time(columns.without(trees_only), features, survey.dataset.schema.time)
    return Columns(features, for_ids, columns, choices)


def _without_time(columns: Layout, features: Features, time: str | None) -> Layout:
    """All later rows would fall in the last bin of the time, whose noise would then shift every score."""
    if time is None or len(columns.names) == 1:
        return columns
    hours = [column.name for column in features.derived if column.kind == "hour" and column.sources == (time,)]
    return replace(columns, numbers=tuple(name for name in columns.numbers if name not in (time, *hours)))


def _span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} seconds"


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
