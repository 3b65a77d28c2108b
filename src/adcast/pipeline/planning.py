"""From settings to a plan."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from adcast.core.rows import Layout
from adcast.core.stream import Stream, sample_of
from adcast.features.base import Feature, Features
from adcast.features.crosses import Binned, name_of
from adcast.features.lists import Lengths
from adcast.features.tally import Tally
from adcast.pipeline.recipe import Recipe, narrowed
from adcast.pipeline.scaling import Scaling
from adcast.pipeline.selection import useless_numbers
from adcast.scoring.plan import Candidate, Plan, options_for


def plan_for(recipe: Recipe, names: tuple[str, ...], given: Mapping[str, Any]) -> Plan:
    """The named models, each with every feature that was asked for."""
    asked = recipe.settings
    if "deepgbm" in names and not (asked.counts or asked.rates):
        recipe.settings = asked.but(counts=("all", "found"), rates=("all", "found"))
    plan, id_columns, dense_columns = with_features(recipe)
    if recipe.settings is not asked:
        id_columns = id_columns.without(added_by(Tally, plan.features))
    options = options_for(names, given, asked.objective)
    plan.candidates = [Candidate(name, name, options[name], id_columns, dense_columns) for name in options]
    return trimmed(plan)


def with_features(recipe: Recipe) -> tuple[Plan, Layout, Layout]:
    """A plan with no candidates yet, the columns for models of ids, and those for trees."""
    settings, features = recipe.settings, recipe.features()
    plan = Plan(features, [], negatives=settings.negatives)
    columns = (recipe.data.schema.inputs + Features(features).adds).without(added_by(Binned, features))
    if "found" in (*settings.crosses, *settings.counts, *settings.rates, *settings.recency) and settings.search:
        plan.choices.append(f"crosses found: {', '.join(map(name_of, recipe.found)) or 'none'}")
    if recipe.timing and added_by(Tally, features):
        plan.choices.append(f"counts and rates are trained {_span(recipe.timing.delay)} stale")
    if settings.select and (added := [name for name in columns.numbers if name not in recipe.base.numbers]):
        rows = recipe.data.rows.where(recipe.holdout.teaches).map(Scaling.of(recipe.data).scaled)
        sample = Features(copy.deepcopy(features)).fit(Stream(sample_of(rows, size=300_000).chunks)).spool()
        useless = useless_numbers(sample, recipe.data.schema, columns, added, settings.seed)
        plan.choices.append(f"selection kept {len(added) - len(useless)} of {len(added)} added numbers")
        columns = columns.without(useless)
    unasked = set(added_by(Lengths, features)) - {f"length({name})" for name in recipe.lists(settings.lengths)}
    return plan, _timeless(columns.without(unasked), recipe.data.schema.time), columns


def _timeless(columns: Layout, time: str | None) -> Layout:
    """All later rows would fall in the last bin of the time, whose noise would then shift every score."""
    if time is None or len(columns.names) == 1:
        return columns
    return replace(columns, numbers=tuple(name for name in columns.numbers if name not in (time, f"hour({time})")))


def trimmed(plan: Plan) -> Plan:
    plan.features = narrowed(plan.features, {name for candidate in plan.candidates for name in candidate.columns})
    return plan


def added_by(kind: type[Any], features: list[Feature]) -> list[str]:
    return [name for step in features if isinstance(step, kind) for name in step.adds.names]


def _span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} seconds"
