"""`auto`: features and candidates for the data's size and shape. Held-out rows then choose among them."""

from dataclasses import replace
from typing import Any

import numpy as np

from adcast.core.rows import Layout
from adcast.data.dataset import Dataset
from adcast.features.derived import TALLIES
from adcast.scoring.plan import Candidate, Plan
from adcast.training.budget import sampled_rows
from adcast.training.options.settings import Settings
from adcast.training.planning.columns import Columns, choose_columns
from adcast.training.planning.limits import within_limits
from adcast.training.planning.survey import Survey

_MOST_VALUES_FOR_CODES = 32  # trees can tell this many values apart by themselves
_MOST_TALLIED_COLUMNS = 40  # those with the most values, which bounds the time on wide tables
_FEWEST_ROWS_FOR_A_NETWORK = 2000
_MOST_FIELDS = 200  # ffm's time and weights grow with the square of this, and a network's first layer with it

# Past twenty negatives for each positive, more of them teach little. Small logs keep all their rows.
_NEGATIVES_PER_POSITIVE = 20
_FEWEST_NEGATIVES_KEPT = 150_000
_LARGEST_SHARE_WORTH_SAMPLING = 0.5

_MANY_ROWS = 300_000  # past this, trees are larger, and the network takes numbers in bins, to share ffm's encoded rows
_TREES = {
    "max_bin": 127,
    "learning_rate": 0.1,
    "patience": 40,
}  # in a blend, twice the trees at half the rate add nothing
_LARGER_TREES = _TREES | {"leaves": 96, "min_leaf": 100, "patience": 60}
_NETWORK = {"patience": 1, "update_rate": 0.1}  # faster updates would bring back the noise that its last epochs shed
_COSTS = {"ffm": 2, "lightgbm": 3, "finalmlp": 4}  # each model's claim on a time limit

_COLUMNS_FOR_A_TREE, _SHARES_OF_COLUMNS = 40, (0.15, 0.4)
_SHARE_OF_A_LEAF, _SIZES_OF_A_LEAF = 1 / 800, (20, 200)  # at the least, of the rows
_INIT_SCALE = 0.01  # attention multiplies vectors, so they may not start near zero


def auto_plan(survey: Survey) -> Plan:
    dataset, settings = survey.dataset, survey.settings
    tallied = _tallied(survey)
    columns = choose_columns(survey, settings.but(counts=tallied + settings.counts, rates=tallied + settings.rates))

    # Models of ids learn each value's effect themselves. Trees get its count and rate instead, unless values are few.
    for_ids = columns.for_ids.without(columns.features.named(*TALLIES))
    few_values = (name for name, size in survey.sizes.items() if size <= _MOST_VALUES_FOR_CODES or not tallied)
    coded = tuple(name for name in few_values if name in columns.for_trees.categories)
    for_trees = replace(columns.for_trees.without(columns.features.named("cross")), categories=coded)

    negatives = settings.negatives or share_of_negatives(dataset)
    choices = []
    if len(for_ids.names) > _MOST_FIELDS:
        choices.append(f"only trees were tried, since there are more than {_MOST_FIELDS} columns")
    choices += sampling_in_words(negatives)
    rows = sampled_rows(dataset, negatives or 1)[0]
    candidates = _candidates(settings, for_ids, for_trees, rows)
    if survey.histories:
        candidates = [suited_to_histories(candidate, survey, columns, rows) for candidate in candidates]
    candidates = [within_limits(candidate, survey, columns, rows) for candidate in candidates]
    return columns.plan(candidates, negatives, tuple(choices))


def _candidates(settings: Settings, for_ids: Layout, for_trees: Layout, rows: float) -> list[Candidate]:
    on_trial = not settings.max_latency  # to keep that limit, every set of members has to be measured

    def candidate(name: str, model: str, columns: Layout, defaults: dict[str, Any]) -> Candidate:
        options = settings.model_options[model].with_defaults(defaults)
        return Candidate(name, model, options, columns, columns, _COSTS[model], on_trial)

    trees = _LARGER_TREES if rows > _MANY_ROWS else _TREES
    candidates = []
    wide = len(for_ids.names) > _MOST_FIELDS
    if "ffm" in settings.members_of("auto") and not wide:
        candidates.append(candidate("ffm", "ffm", for_ids, {}))
    candidates.append(candidate("lightgbm", "lightgbm", for_trees, {"leaves": 16} | trees))
    candidates.append(candidate("extra-trees", "lightgbm", for_trees, {"extra_trees": True} | trees))
    if rows >= _FEWEST_ROWS_FOR_A_NETWORK and not wide:
        numbers = "quantile" if rows > _MANY_ROWS else "memory"
        candidates.append(candidate("finalmlp", "finalmlp", for_ids, _NETWORK | {"numbers": numbers}))
    return candidates


def _tallied(survey: Survey) -> tuple[str, ...]:
    """The columns and crosses that get a count and a rate."""
    if survey.dataset.schema.position:
        return ()  # an ad's past click rate carries the bias of the positions that it got
    many = [name for name, size in survey.sizes.items() if size > _MOST_VALUES_FOR_CODES]
    return (*sorted(many, key=survey.sizes.__getitem__)[-_MOST_TALLIED_COLUMNS:], "found")


def sampling_in_words(negatives: float | None) -> list[str]:
    return [f"trained on {negatives:.1%} of the negative rows; scores are corrected for it"] if negatives else []


def share_of_negatives(dataset: Dataset) -> float | None:
    if dataset.schema.target.objective != "binary":
        return None
    positives = round(np.count_nonzero(dataset.labels) * dataset.total / len(dataset))
    wanted = max(_NEGATIVES_PER_POSITIVE * positives, _FEWEST_NEGATIVES_KEPT)
    share = wanted / max(dataset.total - positives, 1)
    return round(share, 3) + 0.001 if share < _LARGEST_SHARE_WORTH_SAMPLING else None  # round, and never zero


def suited_to_histories(candidate: Candidate, survey: Survey, columns: Columns, rows: float) -> Candidate:
    if candidate.model == "lightgbm":
        return _trees(candidate, survey, rows)
    return _attending(candidate, survey, columns) if candidate.model == "finalmlp" else candidate


def _trees(candidate: Candidate, survey: Survey, rows: float) -> Candidate:
    """Histories give many columns that say much the same, so each tree needs few of them, and larger leaves."""
    share = float(np.clip(_COLUMNS_FOR_A_TREE / len(candidate.dense_columns.names), *_SHARES_OF_COLUMNS))
    smallest_leaf = int(np.clip(rows * _SHARE_OF_A_LEAF, *_SIZES_OF_A_LEAF))
    suited = {"feature_fraction": share, "max_bin": 63, "min_leaf": max(smallest_leaf, candidate.options.min_leaf)}  # type: ignore[attr-defined]
    given = survey.settings.model_options[candidate.model].model_fields_set
    return replace(candidate, options=candidate.options.but(**{name: suited[name] for name in suited.keys() - given}))


def _attending(candidate: Candidate, survey: Survey, columns: Columns) -> Candidate:
    """In place of the usual network: `din`, or for several labels one `mmoe`, which attends in the same way."""
    model = "mmoe" if survey.dataset.schema.is_multi_task else "din"
    network = as_network(candidate, model, survey.settings, init_scale=_INIT_SCALE)
    read = columns.read_by(model, candidate.id_columns)
    return replace(network, id_columns=read, dense_columns=read)


def as_network(candidate: Candidate, model: str, settings: Settings, **defaults: Any) -> Candidate:
    """Another network in this one's place, trained as `auto` would have trained it."""
    chosen = {name: getattr(candidate.options, name) for name in (*_NETWORK, "numbers", "epochs", "decay_after")}
    options = settings.model_options[model].with_defaults(chosen | defaults)
    return replace(candidate, name=model, model=model, options=options)
