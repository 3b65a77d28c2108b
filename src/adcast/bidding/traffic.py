"""The daily shape of traffic, so that a budget is spread over auctions and not over the clock."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.saved import saved

_HOUR, _HOURS_OF_A_DAY = 3600, 24
_NEARLY_A_DAY = 23 * _HOUR
_PRIOR_AUCTIONS = 3  # are added to each hour, since one that the log lacks may yet have some
_LONGEST_GAP = 24 * _HOUR  # a longer one is a pause in the log, and no quiet time of day


@saved("bidding.traffic")
@dataclass(frozen=True)
class Traffic:
    by_hour: list[float] = field(default_factory=lambda: [1.0] * _HOURS_OF_A_DAY)  # of UTC; they average one
    per_second: float = 0.0  # auctions, on average; zero if it is not known

    @classmethod
    def of(cls, times: Doubles) -> "Traffic":
        """From Unix seconds. A log of less than a day shows no shape."""
        times = np.sort(times[~np.isnan(times)])
        runs = np.split(times, np.flatnonzero(np.diff(times) > _LONGEST_GAP) + 1) if len(times) else []
        watched = sum((_seconds_by_hour(run[0], run[-1]) for run in runs), np.zeros(_HOURS_OF_A_DAY))
        if watched.sum() < _NEARLY_A_DAY:
            return cls(per_second=len(times) / watched.sum() if watched.any() else 0.0)
        counts = np.bincount((times // _HOUR % _HOURS_OF_A_DAY).astype(np.int64), minlength=_HOURS_OF_A_DAY)
        rates = (counts + _PRIOR_AUCTIONS) / np.maximum(watched, _HOUR)
        return cls((rates / rates.mean()).tolist(), len(times) / watched.sum())

    @property
    def has_shape(self) -> bool:
        return len(set(self.by_hour)) > 1

    def elapsed(self, time: float) -> float:
        """Seconds on a clock that runs faster in busy hours, so that auctions come evenly by it."""
        days, seconds = divmod(time, _HOURS_OF_A_DAY * _HOUR)
        hour = int(seconds // _HOUR)
        return days * _HOURS_OF_A_DAY * _HOUR + self._before[hour] + (seconds - hour * _HOUR) * self.by_hour[hour]

    @cached_property
    def _before(self) -> list[float]:
        return (_HOUR * (np.cumsum(self.by_hour) - self.by_hour)).tolist()


def _seconds_by_hour(start: float, stop: float) -> Doubles:
    """How much of the span lies in each hour of the day."""

    def until(time: float) -> Doubles:
        days, seconds = divmod(time, _HOURS_OF_A_DAY * _HOUR)
        return days * _HOUR + np.clip(seconds - _HOUR * np.arange(_HOURS_OF_A_DAY), 0, _HOUR)

    return until(stop) - until(start)
