"""The terms of the regressions for the chance of a day with no impression, and for the spread of other days.

Each term comes with its prior weight, which a history's own is drawn toward. Those are round figures near what several
real reports gave.
"""

from typing import NamedTuple

import numpy as np

from adcast.core.arrays import Doubles
from adcast.exposure.forecasting.rules import PlannedDays

_RARE_ZEROS = 0.1  # the share of an ad's days; with more, a silence is part of its habits
_LARGE = 50  # impressions a day, at which chance no longer explains a silence
_SURELY_STOPPED = 4  # days of silence, past which more say little
_LEARNED_IN_REPORTS = 0.5  # the prior share of what trees say. In a log they alone know of reach, so theirs is all


class Regressors(NamedTuple):
    values: Doubles  # (days, terms)
    priors: Doubles

    @classmethod
    def of(cls, days: PlannedDays, pairs: list[tuple[float, Doubles]], learned: str = "") -> "Regressors":
        """The trait that is `learned` by trees, if the days have it, takes a share of the others' weight."""
        if learned in days.traits:
            share = _LEARNED_IN_REPORTS if days.plans is None else 1
            pairs = [*((weight * (1 - share), values) for weight, values in pairs), (share, days.traits[learned])]
        values = np.nan_to_num(np.column_stack([values for _, values in pairs]))
        return cls(values, np.array([weight for weight, _ in pairs]))


def zero_terms(days: PlannedDays) -> Regressors:
    """For log odds. A large ad that has fallen silent has terms of its own, since running ads say nothing about it."""
    traits = days.traits
    smallness = np.exp(-days.log_rule / 2)
    distance = np.log1p(days.horizon)
    idleness = np.log1p(traits["days idle"])
    is_unusual = (traits["days idle"] > 0) & (traits["zeros before"] < _RARE_ZEROS)
    silent = is_unusual / (1 + _LARGE * smallness**2)
    of_running = [
        (-5.0, np.ones(len(distance))),
        (4.0, smallness),
        (3.2, traits["zeros of 1"] * (1 - smallness)),
        (1.0, traits["zeros of 4"]),
        (1.5, traits["zeros of 20"]),
        (1.8, traits["weekday zeros"] - traits["zeros of 20"]),
        (1.3, idleness),
        (0.1, idleness * distance),
        (0.5, distance),
        (-0.3, traits["last day gap"].clip(-3, 0)),
        (0.4, traits["days shown"].clip(1) ** -0.5),
        (0.4, traits["roughness"] + 1),
    ]
    pairs = [
        *((weight, values * (1 - silent)) for weight, values in of_running),
        (0.8, silent),
        (1.0, silent * np.log(traits["days idle"].clip(1, _SURELY_STOPPED))),
    ]
    return Regressors.of(days, pairs, "learned zero")


def spread_terms(days: PlannedDays) -> Regressors:
    """For the log of the standard deviation of the log of a day's impressions."""
    traits = days.traits
    distance = np.log1p(days.horizon)
    smallness = np.exp(-days.log_rule / 2)
    pairs = [
        (-0.35, np.ones(len(distance))),
        (0.3, traits["roughness"]),
        (0.1, traits["drift"]),
        (0.2, traits["unrest"]),
        (0.27, distance),
        (0.3, traits["days shown"].clip(1) ** -0.5),
        (0.2, np.abs(traits["last day gap"]).clip(0, 2)),
        (0.1, smallness),
        (0.0, smallness * distance),
        (0.15, traits.get("season change", 0 * distance).clip(0, 2)),
    ]
    return Regressors.of(days, pairs, "learned spread")


def amount_terms(days: PlannedDays) -> Regressors:
    """For the log of the coefficient of variation of another measure, which follows that of impressions in part."""
    traits = days.traits
    pairs = [
        (-0.15, np.ones(len(days.horizon))),
        (0.5, traits["roughness"]),
        (0.4, traits["volume spread"]),
        (0.1, np.log1p(days.horizon)),
        (0.5, 1 / (1 + np.exp(days.log_rule) / traits["event size"])),
        (0.1, traits["season change"].clip(0, 2)),
    ]
    return Regressors.of(days, pairs)
