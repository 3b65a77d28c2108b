"""Calendar features of a time: the hour of the day and the day of the week."""

import functools
import math
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from adcast.core.arrays import Doubles, Keys
from adcast.core.compute.kernel import exact_kernel
from adcast.core.keys import MISSING, key_of
from adcast.core.replay.tracing import in_python
from adcast.core.rows import Layout, Rows, places
from adcast.core.saved import saved
from adcast.features.base import Added, Feature
from adcast.features.derived import Derived, Kind, names_of

CYCLES: dict[Kind, int] = {"hour": 24, "weekday": 7}
_HOUR, _DAY = 3600, 86_400
_FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday
_LAST_SECOND = 2**35  # about the year 3000, well inside what datetime takes
_KEYS = np.array([*map(key_of, range(24))], np.uint64)
_QUARTER_HOUR = 900  # zones change their offset only on these


@saved("clock")
@dataclass
class Clock(Feature):
    """Clicks vary by hour and by weekday, which a raw time hides. Planning adds this for every time column.

        hour    = (t mod 86,400) / 3,600,  for t in Unix seconds on the zone's clocks
        weekday = (floor(t / 86,400) + 3) mod 7,  so that Monday is 0

    Shapes: it adds (rows, 2 x columns) categories, and the hours with their fraction as (rows, columns) numbers.
    Source: common practice.
    """

    columns: tuple[str, ...]
    timezone: str = "UTC"

    @property
    def derived(self) -> tuple[Derived, ...]:
        return tuple(Derived.of(kind, name) for kind in CYCLES for name in self.columns)

    @property
    def adds(self) -> Layout:
        hours = tuple(column.name for column in self.derived if column.kind == "hour")
        return Layout(names_of(self.derived), hours)

    def transform(self, rows: Rows) -> Added:
        times = rows.numbers.take(places(self.columns, rows.layout.numbers), axis=1)
        return Added(*_hours_and_weekdays(local_times(times, self.timezone), _KEYS))


def local_times(times: Doubles, zone: str) -> Doubles:
    """Unix seconds, moved to what the zone's clocks show."""
    return times if zone == "UTC" else times + _offsets(zone, times)


def lacks_values(column: Derived, rows: Rows) -> bool:
    """Whether the column is an hour or a weekday, of which the rows do not hold all."""
    return column.kind in CYCLES and not np.isin(_KEYS[: CYCLES[column.kind]], rows.key_column(column.name)).all()


@exact_kernel
def _hours_and_weekdays(local: Doubles, keys_by_number: Keys) -> tuple[Keys, Doubles]:
    """The keys of each column's hour and then of each one's weekday, and the hours as numbers."""
    rows, columns = local.shape
    keys = np.full((rows, 2 * columns), MISSING, np.uint64)
    hours = np.full((rows, columns), np.nan)
    for row in range(rows):
        for column in range(columns):
            if np.isfinite(local[row, column]):
                days, seconds = divmod(local[row, column], _DAY)
                hours[row, column] = seconds / _HOUR
                keys[row, column] = keys_by_number[min(int(seconds) // _HOUR, 23)]
                keys[row, columns + column] = keys_by_number[int((days + _FIRST_WEEKDAY) % 7)]
    return keys, hours


@in_python
def _offsets(zone: str, times: Doubles) -> Doubles:
    if times.size == 1:  # one request, for which finding the distinct ones would take longer
        quarter = 0 if math.isnan(times.item()) else times.item() // _QUARTER_HOUR
        return np.full(times.shape, _offset(zone, quarter))
    quarters, back = np.unique(np.nan_to_num(times) // _QUARTER_HOUR, return_inverse=True)
    return np.array([_offset(zone, quarter) for quarter in quarters.tolist()])[back]


@functools.lru_cache(maxsize=100_000)
def _offset(zone: str, quarter: float) -> float:
    seconds = min(max(quarter * _QUARTER_HOUR, 0), _LAST_SECOND)
    offset = datetime.fromtimestamp(seconds, ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0
