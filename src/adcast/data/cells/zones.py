"""The zone at the end of a written time: an offset, an abbreviation such as PST, or a name such as Asia/Tokyo."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from adcast.core.errors import quoted
from adcast.data.cells.per_cell import BadCell

_ZONED = re.compile(
    r"(?P<time>.*\d:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?) ?"
    r"(?:(?:GMT|UTC)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: ?[A-Z]{3,5}| ?[(\[].*[)\]])?"
    r"|[(\[]?(?P<name>Z|(?![AP]M)[A-Z]{2,5}|[A-Z]\w+/[\w/+-]+)[)\]]?)"
)
# Hours east of Greenwich, for the abbreviations that have one usual meaning.
_HOURS: dict[str, float] = {"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2}
_HOURS |= {"EET": 2, "EEST": 3, "MSK": 3, "SAST": 2, "WAT": 1, "EAT": 3, "PKT": 5, "WIB": 7, "SGT": 8, "HKT": 8}
_HOURS |= {"JST": 9, "KST": 9, "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_HOURS |= {"HST": -10, "AKST": -9, "AKDT": -8, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5}
_HOURS |= {"EDT": -4, "BRT": -3}
_REGIONS = {"PT": "America/Los_Angeles", "MT": "America/Denver", "CT": "America/Chicago", "ET": "America/New_York"}


class UnknownZone(BadCell):
    """The cell is a time, but of no one instant."""


def split_zone(text: str) -> tuple[str, re.Match[str] | None]:
    """The text without its zone, and what `zone_of` takes."""
    found = _ZONED.fullmatch(text)
    return (found["time"] if found else text), found


def zone_of(found: re.Match[str], moment: datetime, usual: str) -> tzinfo:
    """`usual` settles an abbreviation with several meanings, such as CST or IST."""
    if not (name := found["name"]):
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        if offset >= timedelta(days=1):
            raise BadCell("its offset from UTC is a day or more")
        return timezone(offset if found["sign"] == "+" else -offset)
    for season in (moment, moment.replace(month=1, day=1), moment.replace(month=7, day=1)):
        if ZoneInfo(usual).tzname(season) == name:
            return timezone(ZoneInfo(usual).utcoffset(season) or timedelta())
    if name in _HOURS:
        return timezone(timedelta(hours=_HOURS[name]))
    try:
        return ZoneInfo(_REGIONS.get(name, name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        advice = "set timezone to a place that uses it, such as America/Chicago"
        raise UnknownZone(f"{quoted(name)} does not name one time zone; {advice}") from None
