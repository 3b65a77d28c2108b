"""`auto`: features and candidates for the data's size and shape. Validation then decides their weights."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from adcast.core.compute import memory
from adcast.core.rows import Layout
from adcast.core.schema import Objective
from adcast.data.dataset import Dataset
from adcast.features.crosses import Crosses
from adcast.features.tally import Tally
from adcast.pipeline.planning import added_by, trimmed, with_features
from adcast.pipeline.recipe import Recipe
from adcast.scoring.plan import Candidate, Plan, options_for

_MOST_ROWS_FOR_FOLDS = 200_000
_MOST_VALUES_FOR_CODES = 32  # trees can tell this many values apart by themselves
_MOST_TALLIED_COLUMNS = 40
_TALLY_CELL_BYTES = 48  # for each cell of a category: its count and rate, and those of crosses, in each view
_ROWS_FOR_LARGER_TREES = 300_000
_FEWEST_ROWS_FOR_A_NETWORK = 2000
_NEGATIVES_PER_POSITIVE, _FEWEST_ROWS_KEPT = 20, 150_000


def models_for(objective: Objective) -> tuple[str, ...]:
    return ("lightgbm", "finalmlp") if objective == "quantile" else ("lightgbm", "ffm", "finalmlp")


def folds_for(data: Dataset) -> int:
    return 5 if len(data) <= _MOST_ROWS_FOR_FOLDS else 1


def plan(recipe: Recipe, given: Mapping[str, Any]) -> Plan:
    asked, data = recipe.settings, recipe.data
    large = len(data) * len(data.schema.inputs.categories) * _TALLY_CELL_BYTES > memory.budget()
    tallied = () if large else _tallied(recipe)
    recipe.settings = asked.but(counts=tallied + asked.counts, rates=tallied + asked.rates)
    chosen, id_columns, dense = with_features(recipe)
    chosen.negatives = asked.negatives or _negatives(data)
    if large:
        chosen.choices.append("counts and rates were left out, to keep the memory budget")
    if chosen.negatives:
        chosen.choices.append(f"trained on {chosen.negatives:.1%} of the negative rows; scores are corrected for it")
    rows = len(data) * (chosen.negatives or 1)
    ids = id_columns.without(added_by(Tally, chosen.features))
    dense = dense.without(added_by(Crosses, chosen.features))
    coded = [name for name, size in recipe.sizes.items() if size <= _MOST_VALUES_FOR_CODES or not tallied]
    dense = replace(dense, categories=tuple(coded))
    trees = {"max_bin": 127} | (
        {"leaves": 96, "learning_rate": 0.1, "min_leaf": 100} if rows > _ROWS_FOR_LARGER_TREES else {}
    )

    def candidate(name: str, model: str, columns: Layout, cost: float, **defaults: Any) -> Candidate:
        options = options_for(models_for(asked.objective), given, asked.objective)[model]
        return Candidate(name, model, options.with_defaults(defaults), columns, columns, cost)

    if "ffm" in models_for(asked.objective):
        chosen.candidates.append(candidate("ffm", "ffm", ids, 2))
    chosen.candidates.append(candidate("lightgbm", "lightgbm", dense, 3, **{"leaves": 16} | trees))
    if not large:
        chosen.candidates.append(candidate("extra-trees", "lightgbm", dense, 3, extra_trees=True, **trees))
    if rows >= _FEWEST_ROWS_FOR_A_NETWORK:
        # With bins it shares ffm's encoded rows.
        network = candidate("finalmlp", "finalmlp", ids, 4, numbers="quantile" if large else "memory", patience=1)
        chosen.candidates.append(replace(network, on_trial=True))
    return trimmed(chosen)


def _tallied(recipe: Recipe) -> tuple[str, ...]:
    """An ad's past click rate carries the bias of the positions that it got, so with a position there is none."""
    if recipe.data.schema.position:
        return ()
    many = [name for name, size in recipe.sizes.items() if size > _MOST_VALUES_FOR_CODES]
    return (*sorted(many, key=recipe.sizes.__getitem__)[-_MOST_TALLIED_COLUMNS:], "found")


def _negatives(data: Dataset) -> float | None:
    if data.schema.target.objective != "binary":
        return None
    positives = int(np.count_nonzero(data.labels))
    share = max(_NEGATIVES_PER_POSITIVE * positives, _FEWEST_ROWS_KEPT) / max(len(data) - positives, 1)
    return round(share, 3) + 0.001 if share < 0.5 else None
