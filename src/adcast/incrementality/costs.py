"""What each treatment costs, and what an outcome is worth."""

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.findings import warn
from adcast.incrementality.arms import Arms
from adcast.incrementality.options import Costs, LiftOptions, for_each_arm
from adcast.incrementality.outcomes import OutcomeColumn

_LIKE_A_TOTAL = 100  # for each user: more than nearly any ad costs, unless users bring in as much


def for_each_treatment(given: Costs, treatments: list[str], option: str = "cost") -> Doubles | None:
    if given is None:
        return None
    each = for_each_arm(given, treatments, option) if isinstance(given, dict) else [given] * len(treatments)
    return np.array(each, np.float64)


def costs_of(asked: LiftOptions, arms: Arms, outcomes: list[OutcomeColumn]) -> Doubles | None:
    """For each treatment, that of one user. One total for several is shared among all their users."""
    if isinstance(asked.total_cost, float):
        return np.full(len(arms.treatments), asked.total_cost / arms.sizes[1:].sum())
    if (totals := for_each_treatment(asked.total_cost, arms.treatments, "total_cost")) is not None:
        return totals / arms.sizes[1:]
    costs = for_each_treatment(asked.cost, arms.treatments)
    if costs is not None and costs.max() >= max(_LIKE_A_TOTAL, *(np.nanmean(one.values) for one in outcomes)):
        total = costs @ arms.sizes[1:]
        warn(f"cost is for each user, so the test cost {total:,.0f} in all; for a whole cost, use --total-cost")
    return costs


def value_of(outcomes: list[OutcomeColumn]) -> float | None:
    """Of one unit of the first outcome, as far as the test shows: money itself, or the money that came with each."""
    first = outcomes[0]
    if first.kind == "money":
        return 1.0
    money = next((one for one in outcomes if one.kind == "money" and one.direction > 0), None)
    if money is None or first.direction < 0:
        return None
    value = float(np.nanmean(money.values) / np.nanmean(first.values))
    return value if value > 0 else None
