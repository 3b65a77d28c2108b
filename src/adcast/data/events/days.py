"""The moments at which users are described, which are midnights."""

import time

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles

DAY = 86_400
_NEARLY_ALL = 0.99
_LEAST_GAP_DAYS = 60
_DAYS_AHEAD = 366


def midnight_before(seconds: Doubles, zone: str) -> Doubles:
    """The start of the day that each time is in. NaN stays."""
    moments = (pl.Series(seconds, nan_to_null=True) * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
    return (moments.dt.convert_time_zone(zone).dt.truncate("1d").dt.epoch("us") / 1e6).to_numpy()


def midnight_after(seconds: Doubles, zone: str) -> Doubles:
    return midnight_before(midnight_before(seconds, zone) + 1.5 * DAY, zone)  # days have 23 to 25 hours


def day_of(seconds: float, zone: str) -> str:
    moment = pl.Series([int(seconds * 1e6)]).cast(pl.Datetime("us", "UTC"))
    return moment.dt.convert_time_zone(zone).dt.strftime("%Y-%m-%d")[0]


def latest_possible(end: float) -> float:
    """For the events of a few users, who cannot show what is usual. `end` is that of training's."""
    return max(end, time.time()) + _DAYS_AHEAD * DAY


def latest_plausible(firsts: Doubles, lasts: Doubles) -> float:
    """From the times of each user's first event and last. A slip such as 2062 must not make everyone look lapsed."""
    usual_end = np.quantile(lasts, _NEARLY_ALL, method="lower")
    span = usual_end - np.quantile(firsts, 1 - _NEARLY_ALL, method="higher")
    return float(usual_end + max(span, _LEAST_GAP_DAYS * DAY))
