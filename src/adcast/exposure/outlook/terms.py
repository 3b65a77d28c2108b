"""What the chance of a day with no impression, and the spread of other days, are weighted sums of.

Each term comes with its usual weight, which a history's own is drawn toward. Those are round figures near what several
real reports gave.
"""

from typing import NamedTuple

import numpy as np

from adcast.core.arrays import Doubles
from adcast.exposure.outlook.rules import Described

_RARE_ZEROS = 0.1  # the share of an ad's days; with more, a silence is part of its habits
_LARGE = 50  # impressions a day, at which chance no longer explains a silence
_SURELY_STOPPED = 4  # days of silence, past which more say little


class Terms(NamedTuple):
    values: Doubles  # (days, terms)
    usual: Doubles

    @classmethod
    def of(cls, *pairs: tuple[float, Doubles]) -> "Terms":
        return cls(np.column_stack([values for _, values in pairs]), np.array([weight for weight, _ in pairs]))


def zero_terms(described: Described) -> Terms:
    """For log odds. A large ad that has fallen silent has terms of its own, since running ads say nothing about it."""
    traits = described.traits
    smallness = np.exp(-described.log_rule / 2)
    distance = np.log1p(described.ahead)
    idleness = np.log1p(traits["days idle"])
    is_unusual = (traits["days idle"] > 0) & (traits["zeros before"] < _RARE_ZEROS)
    silent = is_unusual / (1 + _LARGE * smallness**2)
    of_running = [
        (-5.0, np.ones(len(distance))),
        (4.0, smallness),
        (3.2, traits["zeros of 1"] * (1 - smallness)),
        (1.0, traits["zeros of 4"]),
        (1.5, traits["zeros of 20"]),
        (1.8, np.nan_to_num(traits["weekday zeros"] - traits["zeros of 20"])),
        (1.3, idleness),
        (0.1, idleness * distance),
        (0.5, distance),
        (-0.3, traits["last day gap"].clip(-3, 0)),
        (0.4, traits["days shown"] ** -0.5),
        (0.4, traits["roughness"] + 1),
    ]
    return Terms.of(
        *((weight, values * (1 - silent)) for weight, values in of_running),
        (0.8, silent),
        (1.0, silent * np.log(traits["days idle"].clip(1, _SURELY_STOPPED))),
    )


def spread_terms(described: Described) -> Terms:
    """For the log of the standard deviation of a day's log."""
    traits = described.traits
    distance = np.log1p(described.ahead)
    smallness = np.exp(-described.log_rule / 2)
    return Terms.of(
        (-0.35, np.ones(len(distance))),
        (0.3, traits["roughness"]),
        (0.1, traits["drift"]),
        (0.2, traits["unrest"]),
        (0.27, distance),
        (0.3, traits["days shown"] ** -0.5),
        (0.2, np.abs(traits["last day gap"]).clip(0, 2)),
        (0.1, smallness),
        (0.0, smallness * distance),
    )
