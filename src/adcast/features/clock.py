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

_KEYS = np.array([*map(key_of, range(24)), MISSING], np.uint64)
_QUARTER_HOUR = 900  # zones change their offset only on these


@saved("clock")
@dataclass
class Clock(Feature):
    """Both as categories, and the hour as a number too. Monday is 0."""

    columns: tuple[str, ...]
    timezone: str = "UTC"

    @property
    def adds(self) -> Layout:
        hours, weekdays = (tuple(f"{part}({name})" for name in self.columns) for part in ("hour", "weekday"))
        return Layout(hours + weekdays, hours)

    def transform(self, rows: Rows) -> Added:
        local = rows.numbers[:, places(self.columns, rows.layout.numbers)]
        if self.timezone != "UTC":
            quarters, back = np.unique(np.nan_to_num(local) // _QUARTER_HOUR, return_inverse=True)
            local = local + np.array([_offset(self.timezone, quarter) for quarter in quarters.tolist()])[back]
        hours, weekdays = local % 86_400 / 3600, (local // 86_400 + 3) % 7
        both = np.concatenate((hours, weekdays), axis=1)
        return Added(_KEYS[np.where(np.isnan(both), -1, both).astype(np.int64)], hours)


def lacks_values(name: str, rows: Rows) -> bool:
    """Whether `name` is an hour or a weekday, of which the rows do not hold all."""
    cycle = {"hour": 24, "weekday": 7}.get(name.partition("(")[0]) if name.endswith(")") else None
    return cycle is not None and not np.isin(_KEYS[:cycle], rows.key_column(name)).all()


@functools.lru_cache(maxsize=100_000)
def _offset(zone: str, quarter: float) -> float:
    seconds = min(max(quarter * _QUARTER_HOUR, 0), 2**35)
    offset = datetime.fromtimestamp(seconds, ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0
