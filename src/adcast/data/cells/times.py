"""Times to Unix seconds."""

import functools
import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import quoted_cell
from adcast.data.cells.numbers import MISSING_WORDS
from adcast.data.cells.per_cell import BadCell, each_distinct, mend
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.values import plain_value, text_of
from adcast.data.cells.zones import split_zone, zone_of

# A time written as a number has a unit: a packed date, one of these, or one of the two below.
_PER_SECOND = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_SPREADSHEET_DAYS = "spreadsheet days"
STEPS = "steps"  # any other numbers: they order the rows, but have no hour or weekday
_PACKED = {"%Y%m%d": 8, "%y%m%d%H": 8, "%Y%m%d%H": 10, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}
_PACKED |= {"%Y%m%d%H%M%S%3f": 17, "%Y%m%d%H%M%S%6f": 20, "%Y%m%d%H%M%S%9f": 23, "%y%m%d%H%M%S": 12, "%y%m%d": 6}
_DOUBTFUL = ("%y%m%d%H%M%S", "%y%m%d")
_WITH_SECONDS = 14  # digits, which a fraction of a second may follow
_NEVER = re.compile(r"0+|-1|0000-00-00.*")  # as logs and databases write it
_EARLIEST, _LATEST = -2_208_900_000, 32_503_680_000  # after 1 January 1900, and the year 3000
PLAUSIBLE_SECONDS = (631_152_000, 2_524_608_000)  # 1990 to 2050
_POSSIBLE_SECONDS = (315_532_800, 7_258_118_400)  # 1980 to 2200; other numbers are in some other unit

_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_DAY_AND_MONTH = r"^\s*(\d{1,2})[/-](\d{1,2})[/-]\d{2}"
_CLEAR_DATES: tuple[str, ...] = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d %B %Y")
_CLEAR_DATES += ("%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%Y%m%d")
_DAY_FIRST_DATES = ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y")
_MONTH_FIRST_DATES = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")
_CLOCKS: tuple[str, ...] = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")
_CLOCKS += (" %I:%M:%S.%f %p", " %I %p", " %H")
# Rewritings that bring other ways to write a time to one of those patterns.
_TIDYING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\s+", " "),
        (r"^\[(.*)\]$", r"\1"),  # a web server's log
        (r"^(\d\d)/(\w{3})/(\d{4}):", r"\1 \2 \3 "),
        (r"^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? ", ""),
        (r"^(\w{3} \d\d?) (\d\d:.*) (\d{4})$", r"\1 \3 \2"),  # C's ctime
        (r"^(\d{4})[年년] ?(\d+)[月월] ?(\d+)[日일] ?", r"\1-\2-\3 "),
        (r"(\d+)[時时](\d+)分(?:(\d+)秒)?", lambda found: ":".join(filter(None, found.groups()))),
        (r"(?<=\d)(?:T|_|, | at )(?=\d\d?:\d\d)", " "),
        (r"(?<=:\d\d)[.,:](\d{3,6})\d*", r".\1"),
        (r"(?<=\d)(?=[AaPp][Mm]\b)", " "),
    )
]
TIME_OF_DAY = re.compile(r"(?i)([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?([AP]M)?")
_ISO_SHORTCUTS: tuple[str, ...] = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d")
_ISO_SHORTCUTS += ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z")


def instant_of(value: Any, unit: str | None, day_first: bool | None, zone: str, strict: bool = False) -> float:
    """NaN if missing. A time with no offset of its own is in `zone`.

    A Unix time is read in whichever unit makes it plausible. With `strict`, so is any number that is no time in
    `unit`, and what is no time in any unit is refused.
    """
    value = plain_value(value)
    text = "a date" if isinstance(value, date) else text_of(value)
    if text.lower() in MISSING_WORDS:
        return math.nan
    is_number = _NUMBER.fullmatch(text)
    if unit == STEPS and not is_number and (strict or not isinstance(value, date)):
        raise BadCell(f"{quoted_cell(value)} is not a number, as this time column's values were in training")
    if isinstance(value, date):
        return _timestamp(value if isinstance(value, datetime) else datetime.combine(value, time()), zone)
    if (
        strict
        and unit != STEPS
        and _NEVER.fullmatch(text)
        and not (is_number and unit in (*_PER_SECOND, _SPREADSHEET_DAYS))
    ):
        return 0.0
    if not is_number:
        return _timestamp(_written_moment(text, day_first, zone), zone)
    text = text.replace(",", ".")
    if unit == STEPS:
        return float(text)
    if not strict:
        return _numbered_instant(text, unit, zone)
    low, high = _POSSIBLE_SECONDS
    # Small numbers could be times in too many ways, so only the column's own unit reads those.
    for tried in (unit, *(packed for packed in _PACKED if packed.startswith("%Y")), "seconds"):
        with suppress(BadCell):
            seconds = _numbered_instant(text, tried, zone)
            is_plausible = PLAUSIBLE_SECONDS[0] < seconds < PLAUSIBLE_SECONDS[1]
            if is_plausible or (tried == unit and (float(text) <= 0 or low < seconds < high)):
                return float(_to_microseconds(seconds))
    raise _unlike_training(text, unit)


def _numbered_instant(text: str, unit: str | None, zone: str) -> float:
    if unit in _PER_SECOND:
        return float(text) / _PER_SECOND[_unix_unit(float(text)) or unit]
    return _timestamp(_numbered_moment(text, unit), zone)


def instants_of(cells: pl.Series, unit: str | None, day_first: bool | None, zone: str, strict: bool = False) -> Doubles:
    if cells.dtype in (pl.Date, pl.Datetime) and not (strict and unit == STEPS):
        read = _seconds(cells if cells.dtype == pl.Datetime else cells.cast(pl.Datetime), zone)
    else:
        cells = canonical_texts(cells)
        read = _shortcut(cells, unit, day_first, zone)
    unread = read.is_null() & cells.is_not_null()
    seconds = mend(read, cells, unread, lambda cell: instant_of(cell, unit, day_first, zone, strict)).to_numpy()
    return _to_microseconds(seconds) if strict and unit != STEPS else seconds


def is_never(seconds: Any) -> Any:
    """Whether instants, or one, stand for no time: 0 and -1, and the first and last dates that databases hold."""
    return ((seconds >= -1) & (seconds <= 0)) | (seconds < _EARLIEST) | (seconds > _LATEST)


def time_of_day(value: Any) -> float:
    """In seconds since midnight. NaN if missing."""
    text = text_of(plain_value(value))
    if text.lower() in MISSING_WORDS:
        return math.nan
    if not (parts := TIME_OF_DAY.fullmatch(text)):
        raise BadCell(f"{quoted_cell(value)} is not a time of day, such as 13:05:00")
    hour = int(parts[1]) % 12 + 12 * (parts[4].upper() == "PM") if parts[4] else int(parts[1])
    return 3600 * hour + 60 * int(parts[2]) + float(parts[3] or 0)


def times_of_day(cells: pl.Series) -> Doubles:
    return each_distinct(cells, time_of_day, pl.Float64).to_numpy()


def at_times_of_day(dates: Doubles, clocks: Doubles, zone: str) -> Doubles:
    """The instants at which the clocks of `zone` show these times on these days. With no clock, the date stays."""
    place = ZoneInfo(zone)
    known = np.isfinite(dates + clocks)
    hours, seconds = np.divmod(clocks[known], 3600)  # a day on which the clocks change has no 24 hours
    pairs, back = np.unique(dates[known] + 1j * hours, return_inverse=True)
    starts = [
        datetime.combine(datetime.fromtimestamp(pair.real, place).date(), time(int(pair.imag)), place).timestamp()
        for pair in pairs.tolist()
    ]
    instants = dates.copy()
    instants[known] = _to_microseconds(np.array(starts)[back] + seconds)
    return instants


def day_first_shown(cells: pl.Series) -> bool | None:
    """Whether 01/02/2024 is in February, if some date in the column shows it."""
    if cells.dtype != pl.String:
        return None
    first, second = ((cells.str.extract(_DAY_AND_MONTH, part).cast(pl.Int8) > 12).any() for part in (1, 2))
    return True if first else False if second else None


def unit_of(cells: pl.Series) -> str | None:
    """The unit that makes these numbers plausible times. None if they are not numbers."""
    texts = canonical_texts(cells).drop_nulls().unique()
    texts = texts.filter(~texts.str.to_lowercase().is_in(MISSING_WORDS))
    if not len(texts) or not texts.str.contains(f"^{_NUMBER.pattern}$").all():
        return None
    texts = texts.filter(~texts.str.contains(f"^(?:{_NEVER.pattern})$")).str.replace(",", ".")
    if not len(texts):
        return STEPS
    ordered = texts.gather(texts.cast(pl.Float64).arg_sort())
    probes = ordered.gather_every(max(1, len(ordered) // 50)).append(ordered.tail(1)).to_list()
    unix_units = [_unix_unit(float(text)) for text in probes]
    # With a year of two digits, a Unix time in milliseconds or a count of steps could pass for a packed date.
    packed = (unit for unit in _PACKED if unit not in _DOUBTFUL or (len(probes) > 2 and not all(unix_units)))
    if unit := next((unit for unit in packed if _are_plausible(probes, unit)), None):
        return unit
    if all(unix_units):
        return unix_units[0]
    return _SPREADSHEET_DAYS if _are_plausible(probes, _SPREADSHEET_DAYS) else STEPS


def is_packed_to_the_minute(unit: str | None) -> bool:
    """So many digits do not all make a date by chance."""
    return unit in _PACKED and unit not in _DOUBTFUL and _PACKED[unit] >= _PACKED["%Y%m%d%H%M"]


def _are_plausible(texts: list[str], unit: str) -> bool:
    low, high = PLAUSIBLE_SECONDS
    try:
        return all(low < instant_of(text, unit, None, "UTC") < high for text in texts)
    except BadCell:
        return False


def _unix_unit(number: float) -> str | None:
    """Units are a thousand times apart, so at most one makes a number a plausible time."""
    low, high = PLAUSIBLE_SECONDS
    for unit, per_second in _PER_SECOND.items():
        if low < number / per_second < high:
            return unit
    return None


def _timestamp(moment: datetime, zone: str) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))).timestamp()


def _to_microseconds(seconds: Any) -> Any:
    """Division leaves a last bit that depends on the unit, and could move a time across a bin's edge."""
    return np.rint(seconds * 1e6) / 1e6


def _unlike_training(text: str, unit: str | None) -> BadCell:
    return BadCell(f"{quoted_cell(text)} is not a time like those in training ({unit or 'written dates'})")


def _numbered_moment(text: str, unit: str | None) -> datetime:
    try:
        if unit == _SPREADSHEET_DAYS:
            seconds: float = round((float(text) - 25_569) * 86_400)
            return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
        digits, _, fraction = text.partition(".")
        if unit and len(digits) == _PACKED[unit] and len(digits) >= _WITH_SECONDS:
            # The seconds may be 60, where a float has rounded the last digits.
            seconds = float(f"{digits[12:14]}.{digits[14:]}{fraction}")
            if seconds < 61:
                return datetime.strptime(digits[:12], "%Y%m%d%H%M") + timedelta(seconds=seconds)
        elif unit and len(text) == _PACKED[unit]:
            return datetime.strptime(text, unit)
    except (ValueError, OverflowError, OSError):
        pass
    raise _unlike_training(text, unit)


def _written_moment(text: str, day_first: bool | None, usual_zone: str) -> datetime:
    try:  # the usual way, at which `suppress` would take as long as the reading
        return datetime.fromisoformat(text.replace(" UTC", "Z"))
    except ValueError:
        pass
    for pattern, replacement in _TIDYING:
        text = pattern.sub(replacement, text)
    text, zone = split_zone(text.strip())
    moment = datetime.strptime(text, _pattern_of(text, day_first))
    return moment.replace(tzinfo=zone_of(zone, moment, usual_zone)) if zone else moment


def _pattern_of(text: str, day_first: bool | None) -> str:
    if day_first is None and (parts := re.match(_DAY_AND_MONTH, text)):
        first, second = int(parts[1]), int(parts[2])
        if first != second and max(first, second) <= 12:
            raise BadCell(f"{quoted_cell(text)} could be day-first or month-first; set day_first to true or false")
        day_first = first > 12
    patterns = _patterns(bool(day_first))
    for pattern in tuple(patterns):
        try:
            datetime.strptime(text, pattern)
        except ValueError:
            continue
        # A column keeps to one pattern, so the next value should try this one first.
        patterns[:] = dict.fromkeys([pattern, *patterns])
        return pattern
    if re.match(_DAY_AND_MONTH, text):
        raise BadCell(f"{quoted_cell(text)} is not a date with the {'day' if day_first else 'month'} first")
    raise BadCell(f"{quoted_cell(text)} is not a date or a time")


@functools.cache
def _patterns(day_first: bool) -> list[str]:
    dates = _CLEAR_DATES + (_DAY_FIRST_DATES if day_first else _MONTH_FIRST_DATES)
    return [day + clock for day in dates for clock in _CLOCKS]


def _shortcut(texts: pl.Series, unit: str | None, day_first: bool | None, zone: str) -> pl.Series:
    if unit == STEPS:
        return texts.cast(pl.Float64, strict=False).fill_nan(None)
    if unit in _PER_SECOND:
        return _unix_seconds(texts.cast(pl.Float64, strict=False), unit)
    if unit in _PACKED and _PACKED[unit] >= _WITH_SECONDS:
        moments = texts.str.to_datetime(unit, time_unit="us", strict=False)
        seconds = _seconds(moments, zone)
        fits = (texts.str.len_bytes() == _PACKED[unit]) & seconds.is_between(*PLAUSIBLE_SECONDS)
        return seconds.set(~fits.fill_null(False), None)
    first = texts.drop_nulls().head(1)
    for pattern in _ISO_SHORTCUTS:
        if first.str.contains(r"^\d{4}-").any() and first.str.to_datetime(pattern, strict=False).count():
            return _seconds(texts.str.to_datetime(pattern, strict=False), zone)
    return pl.repeat(None, len(texts), dtype=pl.Float64, eager=True)


def _unix_seconds(numbers: pl.Series, unit: str) -> pl.Series:
    """Null where a number is no plausible time in the unit of the first."""
    first = numbers.drop_nulls().first()
    seconds = numbers / _PER_SECOND[(isinstance(first, float) and _unix_unit(first)) or unit]
    return seconds.set(~seconds.is_between(*PLAUSIBLE_SECONDS, closed="none").fill_null(False), None)


def _seconds(moments: pl.Series, zone: str) -> pl.Series:
    if getattr(moments.dtype, "time_zone", None) is None:
        moments = moments.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return moments.dt.epoch("us") / 1e6
