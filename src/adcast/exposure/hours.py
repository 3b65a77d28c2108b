"""The hours in which an ad runs: in words, or as the bit masks of Tencent's logs."""

import functools
import itertools
import re

from adcast.core.errors import quoted
from adcast.data.cells.per_cell import BadCell

HALF_HOURS = 48
ALL_DAY = 2**HALF_HOURS - 1
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_TO = r"\s*(?:-|\u2013|to)\s*"
_CLOCK = r"([0-9]{1,2})(?::([03])0)?"
_EXPECTED = "hours such as `Mon-Fri 09:00-18:00; Sat 10:00-12:30`, nor seven numbers with a bit for each half hour"


@functools.lru_cache(maxsize=200_000)
def periods_of(periods: str | None) -> tuple[int, ...]:
    """A mask for each day from Monday on. Bit i is the half hour that starts at i x 30 minutes."""
    text = (periods or "").strip().lower() or "all"
    if text in ("all", "never"):
        return (ALL_DAY * (text == "all"),) * 7
    masks = [part.strip() for part in text.split(",")]
    if len(masks) in (1, 7) and all(re.fullmatch("[0-9]{1,15}", mask) and int(mask) <= ALL_DAY for mask in masks):
        return tuple(map(int, masks * (7 // len(masks))))
    try:
        return _from_words(text)
    except ValueError:
        raise BadCell(f"{quoted(periods)} is not {_EXPECTED}") from None


def in_words(periods: str | None) -> str:
    """As `periods_of` reads them again."""
    masks = periods_of(periods)
    if set(masks) in ({ALL_DAY}, {0}):
        return "all" if masks[0] else "never"
    rules = []
    for mask, run in itertools.groupby(range(7), masks.__getitem__):
        days = [_DAYS[day][:3] for day in run]
        if mask:
            rules.append("-".join(dict.fromkeys((days[0], days[-1]))) + " " + ", ".join(_spans_in_words(mask)))
    return "; ".join(rules)


def _spans_in_words(mask: int) -> list[str]:
    changes = [half for half in range(HALF_HOURS + 1) if (mask ^ mask << 1) >> half & 1]
    clocks = [f"{half // 2:02}:{30 * (half % 2):02}" for half in changes]
    return [f"{start}-{stop}" for start, stop in zip(clocks[::2], clocks[1::2], strict=True)]


def _from_words(text: str) -> tuple[int, ...]:
    """A rule with no days is for all of them, and one with no hours is for the whole day."""
    masks = [0] * 7
    for rule in filter(str.strip, text.split(";")):
        days, *hours = re.split("(?=[0-9])", rule, maxsplit=1)
        for day in _days(days) or range(7):
            for span in hours[0].split(",") if hours else ["0-24"]:
                masks[day] |= _mask(span)
    if not any(masks):
        raise ValueError(text)
    return tuple(masks)


def _days(text: str) -> list[int]:
    days = []
    for span in filter(str.strip, text.split(",")):
        ends = [_day(name) for name in re.split(_TO, span.strip(), maxsplit=1)]
        days += [(ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1)]
    return days


def _day(name: str) -> int:
    (day,) = (number for number, whole in enumerate(_DAYS) if len(name) > 1 and whole.lower().startswith(name))
    return day


def _mask(span: str) -> int:
    if not (found := re.fullmatch(_CLOCK + _TO + _CLOCK, span.strip())):
        raise ValueError(span)
    start, stop = (2 * int(hour) + (half == "3") for hour, half in (found.group(1, 2), found.group(3, 4)))
    if not start < stop <= HALF_HOURS:  # a span past midnight belongs to two days
        raise ValueError(span)
    return (1 << stop) - (1 << start)
