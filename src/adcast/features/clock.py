"""Hour and weekday."""

import functools
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from adcast.core.keys import MISSING, key_of
from adcast.core.rows import Layout, Rows, places
from adcast.core.saved import saved
from adcast.features.base import Added, Feature
from adcast.features.derived import Derived, Kind, names_of

CYCLES: dict[Kind, int] = {"hour": 24, "weekday": 7}
_HOUR, _DAY = 3600, 86_400
_FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday
_LAST_SECOND = 2**35  # about the year 3000, well inside what datetime takes
_KEYS = np.array([*map(key_of, range(24)), MISSING], np.uint64)
_QUARTER_HOUR = 900  # zones change their offset only on these


@saved("clock")
@dataclass
class Clock(Feature):
    """Both as categories, and the hour as a number too. Monday is 0."""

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
        local = rows.numbers[:, places(self.columns, rows.layout.numbers)]
        if self.timezone != "UTC":
            quarters, back = np.unique(np.nan_to_num(local) // _QUARTER_HOUR, return_inverse=True)
            local = local + np.array([_offset(self.timezone, quarter) for quarter in quarters.tolist()])[back]
        hours = local % _DAY / _HOUR
        weekdays = (local // _DAY + _FIRST_WEEKDAY) % 7
        both = np.concatenate((hours, weekdays), axis=1)
        return Added(_KEYS[np.where(np.isnan(both), -1, both).astype(np.int64)], hours)


def lacks_values(column: Derived, rows: Rows) -> bool:
    """Whether the column is an hour or a weekday, of which the rows do not hold all."""
    return column.kind in CYCLES and not np.isin(_KEYS[: CYCLES[column.kind]], rows.key_column(column.name)).all()


@functools.lru_cache(maxsize=100_000)
def _offset(zone: str, quarter: float) -> float:
    seconds = min(max(quarter * _QUARTER_HOUR, 0), _LAST_SECOND)
    offset = datetime.fromtimestamp(seconds, ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0
