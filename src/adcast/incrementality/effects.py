"""The table of effects, with a row for each treatment and outcome, and the verdict on it."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.errors import quoted
from adcast.core.io.text import brief
from adcast.core.personal import rounded
from adcast.incrementality.adjustment import Adjusted
from adcast.incrementality.arms import Arms
from adcast.metrics.effects import Interval

Effect = dict[str, Any]

_PLAIN_NAMES = {"1", "true", "yes", "y", "t", "treated", "treatment", "test"}  # which make no subject of a sentence


def effects_of(
    arms: Arms, outcomes: list[Adjusted], plain: bool, costs: Doubles | None, value: float | None
) -> list[Effect]:
    """`value` is that of one unit of the first outcome, if the user gave it."""
    of_all = NormalDist().inv_cdf(1 - 0.025 / (len(outcomes) * len(arms.treatments)))  # Bonferroni's correction
    rows = []
    for adjusted in outcomes:
        for place, treatment in enumerate(arms.treatments, 1):
            difference, unadjusted = adjusted.difference(place, plain), adjusted.difference(place, plain=True)
            effect, strict = difference.interval(), difference.interval(of_all)
            row: Effect = {"treatment": treatment, "outcome": adjusted.outcome.name}
            row |= {"effect": effect.estimate, "low": effect.low, "high": effect.high}
            row |= _columns("lift", difference.relative())
            row |= {"significant": effect.low > 0 or effect.high < 0, "among_all": strict.low > 0 or strict.high < 0}
            row |= {"detectable": difference.detectable(), "extra": effect.estimate * difference.treated.users}
            row |= {"users": difference.treated.users, "control_users": difference.control.users}
            row |= {"mean": unadjusted.treated.mean, "control_mean": unadjusted.control.mean}
            row |= {"plain_effect": unadjusted.effect, "plain_error": unadjusted.textbook_error}
            row |= {"kind": adjusted.outcome.kind, "direction": adjusted.outcome.direction}
            if costs is not None:
                worth = value if adjusted is outcomes[0] else None
                row |= _returns(effect.times(row["direction"]), row["kind"], float(costs[place - 1]), worth)
            rows.append(row)
    return rows


def _columns(name: str, interval: Interval | None) -> Effect:
    return dict(zip((name, f"{name}_low", f"{name}_high"), interval or (None, None, None), strict=True))


def _returns(effect: Interval, kind: str, cost: float, value: float | None) -> Effect:
    """`effect` is above zero where it is welcome. If it may be nothing, the cost of a conversion has no limit."""
    each = Interval(*(cost / part if part > 0 else np.inf for part in (effect.estimate, effect.high, effect.low)))
    worth = 1.0 if kind == "money" else value
    returns = {"cost": cost} | _columns("cost_per_conversion", None if kind == "money" else each)
    return returns | _columns("iroas", effect.times(worth / cost) if worth and cost else None)


def welcome_effect(row: Effect) -> float:
    """Larger is better, even where fewer of the outcome are."""
    return float(row["effect"] * row["direction"])


def verdict_on(effects: list[Effect], is_fair: bool) -> str:
    """A line for each treatment, on the first outcome."""
    first = [row for row in effects if row["outcome"] == effects[0]["outcome"]]
    sentences = [_sentence(row, effects) for row in sorted(first, key=welcome_effect, reverse=True)]
    doubt = [] if is_fair else ["The arms were not alike, so these differences may not be the treatment's doing."]
    return "\n".join(doubt + sentences)


def _sentence(row: Effect, effects: list[Effect]) -> str:
    is_plain = len({one["treatment"] for one in effects}) == 1 and row["treatment"].lower() in _PLAIN_NAMES
    who, outcome = "The treatment" if is_plain else quoted(row["treatment"]), quoted(row["outcome"])
    sign = -1 if row["significant"] and row["effect"] < 0 else 1
    low, high = sorted(sign * row[end] for end in ("low", "high"))
    span = f"95% interval {_in_units(low, row, bare=True)} to {_in_units(high, row, bare=True)}"
    if not row["significant"]:
        base = row["control_mean"]
        missed = _in_units(row["detectable"], row) + (
            f", a lift of {_percent(row['detectable'] / base)}" if base > 0 else ""
        )
        return (
            f"{who} had no clear effect on {outcome} ({_in_units(row['effect'], row)}; {span}): "
            f"a test of this size could have missed an effect of up to {missed}."
        )
    words = f"{who} {'raised' if sign > 0 else 'lowered'} {outcome} by {_in_units(sign * row['effect'], row)} ({span})"
    if row["lift"] is not None:
        words += f", a {'lift' if sign > 0 else 'fall'} of {_percent(sign * row['lift'])}"
    if sign == row["direction"] and row.get("cost"):
        words += f"; at {rounded(row['cost']):,g} a user, {_returns_in_words(row, effects)}"
    if not row["among_all"]:
        words += f", though among {len(effects)} comparisons chance could give that"
    return f"{words}."


def _returns_in_words(row: Effect, effects: list[Effect]) -> str:
    each = "each extra one" if row["direction"] > 0 else "each one prevented"
    parts = [] if row["kind"] == "money" else [f"{each} cost {_ranged(row, 'cost_per_conversion')}"]
    own = (one for one in effects if one["treatment"] == row["treatment"] and one["iroas"] is not None)
    if returned := next(own, None):
        parts.append(f"the incremental ROAS was {_ranged(returned, 'iroas')}")
    return ", and ".join(parts)


def _in_units(effect: float, row: Effect, bare: bool = False) -> str:
    """That of a yes/no outcome is in percentage points."""
    if row["kind"] == "binary":
        return brief(100 * effect) + ("" if bare else " points")
    return brief(effect) + ("" if bare else " a user")


def _percent(share: float) -> str:
    return f"{share:,.0%}" if abs(share) >= 0.1 else f"{share:.1%}"


def _ranged(row: Effect, name: str, write: Callable[[float], str] = brief) -> str | None:
    if row.get(name) is None:
        return None
    return f"{write(row[name])} ({write(row[f'{name}_low'])} to {write(row[f'{name}_high'])})"


def for_people(effects: list[Effect]) -> list[dict[str, Any]]:
    """The table as the terminal and the report show it, without empty columns."""
    lines = list(map(_line, effects))
    filled = [name for name in lines[0] if any(line[name] for line in lines)]
    return [{name: line[name] for name in filled} for line in lines]


def _line(row: Effect) -> dict[str, Any]:
    def level(mean: float) -> str:
        return f"{brief(100 * mean)}%" if row["kind"] == "binary" else brief(mean)

    low, high = (_in_units(row[end], row, bare=True) for end in ("low", "high"))
    cost = _ranged(row, "cost_per_conversion")
    return {
        "outcome": row["outcome"],
        "treatment": row["treatment"],
        "control": level(row["control_mean"]),
        "treated": level(row["mean"]),
        "effect": f"{_in_units(row['effect'], row)} ({low} to {high})",
        "lift": _ranged(row, "lift", _percent),
        "cost of an extra one": cost if row["direction"] > 0 else None,
        "cost of one fewer": cost if row["direction"] < 0 else None,
        "iROAS": _ranged(row, "iroas"),
    }
