"""The models of a lookalike run. They are held back hard, since seeds are few."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from adcast.core.errors import AdcastError
from adcast.features.crosses import Crosses
from adcast.pipeline.planning import added_by, plan_for, trimmed, with_features
from adcast.pipeline.recipe import Recipe
from adcast.scoring.plan import Candidate, Plan, options_for

_SEEDS_TO_STOP_EARLY = 500  # with fewer, a fold's loss is too noisy to stop on
_SEEDS_FOR_PLAIN_TREES = 80
MANY_SEEDS = 2000  # labels then need less smoothing, and trees take most of the time
_TREES = {"max_tokens": 100, "max_categories": 24, "l2": 30, "patience": 30, "learning_rate": 0.08}
_TREES_FOR_FEW = {"trees": 150, "learning_rate": 0.04, "l2": 5, "max_bin": 63}
_TREES_FOR_MANY = {"learning_rate": 0.16, "patience": 20}
_EXTRA_TREES_FOR_FEW = {"leaves": 8, "feature_fraction": 0.2, "l2": 30, "min_leaf": 100}
_LINEAR, _LINEAR_FOR_FEW = {"bins": 16, "min_count": 5, "numbers": "memory"}, {"bins": 6, "epochs": 3}


def plan_members(recipe: Recipe, given: Mapping[str, Any], campaign: str | None) -> Plan:
    asked = recipe.settings
    if asked.rates or "deepgbm" in (asked.model, *asked.members) or asked.negatives:
        raise AdcastError(
            "rates, negatives and deepgbm do not go with seeds: users would be scored by their own labels"
        )
    if asked.model != "auto":
        return plan_for(recipe, asked.members or (asked.model,), given)
    seeds = int(np.count_nonzero(recipe.data.labels))
    few = seeds < _SEEDS_TO_STOP_EARLY
    partners = recipe.base.without([campaign, *recipe.base.lists]).names if campaign else ()
    by_campaign = tuple(f"{campaign}*{name}" for name in partners)
    recipe.settings = asked.but(crosses=asked.crosses + by_campaign, early_stopping=asked.early_stopping and not few)
    plan, crossed, dense = with_features(recipe)
    ids, dense = (columns.without(added_by(Crosses, plan.features)) for columns in (crossed, dense))
    # Whole numbers are codes to the linear model, and only amounts to trees, which would otherwise memorise them.
    dense = replace(dense, categories=tuple(name for name in dense.categories if name not in dense.numbers))
    options = options_for(("lr", "ffm", "lightgbm"), given, "binary")
    trees = _TREES | {"leaves": int(np.clip(seeds**0.5 / 4, 4, 24))} | (_TREES_FOR_FEW if few else {"min_leaf": 50})
    if many := seeds >= MANY_SEEDS:
        trees |= _TREES_FOR_MANY
    smooth, linear = (_EXTRA_TREES_FOR_FEW, _LINEAR | _LINEAR_FOR_FEW) if few else ({}, _LINEAR)
    members: list[tuple[str, str, Any, dict[str, Any]]] = [("lr", "lr", crossed, linear)]
    if campaign or not many:
        members.append(("extra-trees", "lightgbm", dense, trees | smooth | {"extra_trees": True}))
    if campaign:
        members.append(("ffm", "ffm", ids, linear))
    elif seeds >= _SEEDS_FOR_PLAIN_TREES:
        members.append(("lightgbm", "lightgbm", dense, trees))
    for name, model, columns, defaults in members:
        plan.candidates.append(Candidate(name, model, options[model].with_defaults(defaults), columns, columns))
    return trimmed(plan)
