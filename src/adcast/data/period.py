"""A range of time, and the date-partitioned folders that lie outside it."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError, quoted
from adcast.core.schema import Schema
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.times import instant_of

# 2026-01-31, dt=20260131, 2026/01/31 and year=2026/month=1/day=31
_DAY = re.compile(
    r"/(?:(?:dt|ds|\w*date|\w*day)=)?(20\d\d)-?(\d\d)-?(\d\d)/|/(?:year=)?(20\d\d)/(?:month=)?(\d\d?)/(?:day=)?(\d\d?)/",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Period:
    """From `since` up to, and without, `until`."""

    since: float = -math.inf
    until: float = math.inf

    @classmethod
    def of(cls, since: Any, until: Any, unit: str | None, day_first: bool | None, zone: str) -> "Period":
        def instant(value: Any, default: float) -> float:
            try:
                return default if value is None else instant_of(value, unit, day_first, zone)
            except BadCell as error:
                raise AdcastError(f"since and until take a date or a time: {error}") from None

        period = cls(instant(since, -math.inf), instant(until, math.inf))
        if not period.since < period.until:
            raise AdcastError(f"since ({quoted(since)}) must be before until ({quoted(until)}), which is left out")
        return period

    @classmethod
    def under(cls, schema: Schema, since: Any, until: Any) -> "Period":
        if not schema.time and (since, until) != (None, None):
            raise AdcastError("since and until need a time column; name it with --time")
        unit = schema[schema.time].unit if schema.time else None
        return cls.of(since, until, unit, schema.conventions.day_first, schema.conventions.timezone)

    def __bool__(self) -> bool:
        return self != Period()

    def holds(self, times: Doubles) -> Array:
        return (times >= self.since) & (times < self.until)

    def may_reach(self, path: Path, root: Path, zone: str) -> bool:
        """False if a folder below `root` names a day, in `zone`, that is wholly outside."""
        found = _DAY.search("/" + path.relative_to(root).as_posix())
        try:
            year, month, day = map(int, filter(None, found.groups() if found else ()))
            start = datetime(year, month, day, tzinfo=ZoneInfo(zone))
        except ValueError:
            return True
        return start.timestamp() < self.until and (start + timedelta(days=1)).timestamp() > self.since
