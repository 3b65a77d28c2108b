"""The models of a lookalike run. They are held back hard, since seeds are few."""

from dataclasses import replace
from typing import Any

import numpy as np

from adcast.core.errors import AdcastError
from adcast.core.rows import Layout
from adcast.data.dataset import Dataset
from adcast.models.additive.grouped import GROUPED
from adcast.models.additive.model import ADDITIVE, AdditiveOptions
from adcast.scoring.plan import Candidate, Plan
from adcast.training.options.settings import Settings, TrainingOptions
from adcast.training.planning.columns import choose_columns
from adcast.training.planning.plans import plan_for
from adcast.training.planning.survey import Survey

SEEDS_TO_STOP_EARLY = 500  # with fewer, a fold's loss is too noisy to stop on
_SEEDS_FOR_PLAIN_TREES = 80  # with fewer, only extra trees, which are smoother
_MANY_SEEDS = 2000  # labels then need less smoothing, and trees take most of the time
_SPREAD_WITH_LISTS = 0.6  # trees see only the commonest items, so they may be far behind the additive model
_MOST_CAMPAIGNS_APART = 32  # for each to get an additive model, which holds a weight for every value
_FEWEST_LEAVES, _MOST_LEAVES = 4, 24

_TREES = {"max_tokens": 100, "max_categories": 24, "l2": 30, "patience": 30, "learning_rate": 0.08}
_TREES_FOR_FEW = {"trees": 150, "learning_rate": 0.04, "l2": 5, "max_bin": 63}
_TREES_FOR_MORE = {"l2": 15}
_TREES_FOR_MANY = {"learning_rate": 0.16, "patience": 20, "l2": 30, "min_leaf": 50}
_EXTRA_TREES_FOR_FEW = {"leaves": 8, "feature_fraction": 0.2, "l2": 30, "min_leaf": 100}
_EXTRA_TREES_FOR_MORE = {"leaves": 12, "feature_fraction": 0.7}
_OF_THE_VOCABULARY = ("min_count", "max_ids", "hash_bits", "max_length")
_LINEAR = {"bins": 16, "min_count": 5, "numbers": "memory"}
_LINEAR_FOR_FEW = {"bins": 6, "epochs": 3}


def models_for_seeds(options: TrainingOptions) -> tuple[str, ...]:
    """For `read_settings`. It also refuses the options that make no sense with seeds."""
    if options.label or options.clicks or options.since or options.until or options.objective != "binary":
        raise AdcastError("lookalike makes its label from the seeds, and reads every user")
    if options.user:
        raise AdcastError("lookalike knows users by --id, and makes their histories from tables of events")
    if options.weight:
        raise AdcastError("lookalike weighs seeds and not rows; name the seeds' column of weights with --value")
    if options.valid is not None or options.folds == 1:
        raise AdcastError("lookalike validates on held-out seeds, in two folds or more")
    if options.rates or options.negatives or "deepgbm" in (options.model, *options.members):
        raise AdcastError(
            "rates, negatives and deepgbm do not go with seeds: users would be scored by their own labels"
        )
    if options.model == "auto":
        return "lr", "ffm", "lightgbm"
    return options.members or options.members_of(options.model)


def settings_for_seeds(dataset: Dataset, settings: Settings) -> Settings:
    """Each fold keeps its own models, and with few seeds, auto trains for a fixed length."""
    fixed_length = settings.model == "auto" and _seeds_in(dataset) < SEEDS_TO_STOP_EARLY
    if dataset.schema.inputs.lists:
        settings = settings.but(blend_spread=_SPREAD_WITH_LISTS)
    return settings.but(refit=False, early_stopping=settings.early_stopping and not fixed_length)


def plan_members(survey: Survey, campaign: str | None) -> Plan:
    """`campaign` is the column that tells campaigns apart, if there are several."""
    settings = survey.settings
    if settings.model != "auto":
        return plan_for(list(settings.model_options), survey)
    partners = survey.columns.without([campaign, *survey.columns.lists]).names if campaign else ()
    by_campaign = tuple(f"{campaign}*{name}" for name in partners)
    columns = choose_columns(survey, settings.but(crosses=settings.crosses + by_campaign))
    crosses = columns.features.named("cross")
    for_trees = columns.for_trees.without(crosses)
    # Whole numbers are codes to the linear model, and only amounts to trees, which would otherwise memorise them.
    for_trees = replace(for_trees, categories=tuple(n for n in for_trees.categories if n not in for_trees.numbers))

    def candidate(name: str, model: str, layout: Layout, defaults: dict[str, Any]) -> Candidate:
        return Candidate(name, model, settings.model_options[model].with_defaults(defaults), layout, layout)

    seeds = _seeds_in(survey.dataset)
    few = seeds < SEEDS_TO_STOP_EARLY
    linear = _LINEAR | _LINEAR_FOR_FEW if few else _LINEAR
    trees = _trees_for(seeds)
    candidates = [candidate("lr", "lr", columns.for_ids, linear)] if campaign else []
    if not campaign or len(np.unique(survey.dataset.keys(campaign))) <= _MOST_CAMPAIGNS_APART:
        candidates.append(_additive(columns.for_ids.without(crosses if campaign else ()), campaign, settings))
    if campaign or seeds < _MANY_SEEDS:
        own = _EXTRA_TREES_FOR_FEW if few else _EXTRA_TREES_FOR_MORE if seeds < _MANY_SEEDS else {}
        extra_trees = trees | own | {"extra_trees": True}
        candidates.append(candidate("extra-trees", "lightgbm", for_trees, extra_trees))
    if campaign:
        candidates.append(candidate("ffm", "ffm", columns.for_ids.without(crosses), linear))
    elif seeds >= _SEEDS_FOR_PLAIN_TREES:
        candidates.append(candidate("lightgbm", "lightgbm", for_trees, trees))
    return columns.plan(candidates, negatives=None)


def _additive(columns: Layout, campaign: str | None, settings: Settings) -> Candidate:
    """It keeps to what the user said of the vocabulary."""
    linear = settings.model_options["lr"]
    options = AdditiveOptions(**{name: getattr(linear, name) for name in _OF_THE_VOCABULARY})
    categories = tuple(sorted(columns.categories, key=lambda name: name != campaign))
    for_ids, numbers = Layout(categories, (), columns.lists), Layout(numbers=columns.numbers)
    return Candidate(ADDITIVE, GROUPED if campaign else ADDITIVE, options, for_ids, numbers)


def _trees_for(seeds: int) -> dict[str, Any]:
    leaves = int(np.clip(seeds**0.5 / 4, _FEWEST_LEAVES, _MOST_LEAVES))
    trees = _TREES | {"leaves": leaves} | (_TREES_FOR_FEW if seeds < SEEDS_TO_STOP_EARLY else _TREES_FOR_MORE)
    return trees | _TREES_FOR_MANY if seeds >= _MANY_SEEDS else trees


def _seeds_in(dataset: Dataset) -> int:
    return int(np.count_nonzero(dataset.labels))
