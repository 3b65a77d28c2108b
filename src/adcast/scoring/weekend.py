"""A level of its own for weekends, which calibration fits where the members have not learned one."""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.features.clock import local_times

_HOUR, _WEEKEND, _WEEK = 3600, 2 * 86_400, 7 * 86_400
_FIRST_SATURDAY = 2 * 86_400  # 3 January 1970


@saved("weekend")
@dataclass(frozen=True)
class Weekend:
    """Adds `shift` to the raw score of each row whose time falls on a Saturday or a Sunday."""

    column: str
    timezone: str
    hours_late: int = 0  # how long after midnight it begins, in a log that is not kept in its users' time zone
    shift: float = 0.0

    def __call__(self, rows: Rows) -> Doubles:
        return self.shift * self.holds(rows.number_column(self.column))

    def holds(self, times: Doubles) -> Array:
        since_a_start = local_times(times, self.timezone) - _FIRST_SATURDAY - self.hours_late * _HOUR
        return np.mod(since_a_start, _WEEK) < _WEEKEND
