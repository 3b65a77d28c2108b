"""What a bidder is asked to keep to, and the checks on the amounts that it is given."""

import math
import numbers
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from adcast.core.errors import AdcastError, quoted, quoted_cell
from adcast.core.options import Duration
from adcast.core.saved import saved
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.times import instant_of

LARGEST_AMOUNT = 1e30  # so that no sum or product of amounts is infinite
_LATEST_END = 1e12  # as seconds it is the year 33658, and as milliseconds 2001
_USUAL_TYPES = frozenset({float, np.float64, np.float32, np.int64})  # the check for any number costs half of a bid


@saved("bidding.terms")
@dataclass(frozen=True)
class BiddingTerms:
    max_bid: float
    auctions: int | None = None
    until: float | None = None  # Unix seconds
    cost_cap: float | None = None
    shade: bool = False
    notice_timeout: float | None = None

    @classmethod
    def of(
        cls, max_bid: Any, auctions: Any, until: Any, cost_cap: Any, shade: bool, notice_timeout: Any, zone: str
    ) -> "BiddingTerms":
        if (auctions is None) == (until is None):
            raise AdcastError("say what to spread the budget over: give either `auctions` or an end time in `until`")
        if auctions is not None and (positive(auctions, "number of auctions") % 1):
            raise AdcastError(f"the number of auctions must be a whole number, not {quoted(auctions)}")
        end = None if until is None else instant(until, "until", zone)
        if end is not None and end > _LATEST_END:
            raise AdcastError(f"`until` takes Unix seconds, and {end:.0f} looks like milliseconds or finer")
        return cls(
            positive(max_bid, "highest bid"),
            None if auctions is None else int(auctions),
            end,
            None if cost_cap is None else positive(cost_cap, "cost cap"),
            shade,
            None if notice_timeout is None else _seconds(notice_timeout),
        )


def amount(given: Any, what: str) -> float:
    """As a float, if it is a finite number that is zero or more."""
    if type(given) in _USUAL_TYPES and 0 <= (usual := float(given)) <= LARGEST_AMOUNT:
        return usual
    if type(given) is int and 0 <= given <= LARGEST_AMOUNT:
        return float(given)
    if isinstance(given, np.ndarray) and given.size == 1:
        given = given.item()
    if isinstance(given, bool) or not isinstance(given, numbers.Real | Decimal | None):
        raise AdcastError(f"the {what} must be a number, not {quoted_cell(given)}")
    if given is None or given != given:
        raise AdcastError(f"the {what} is missing")
    number: Any = given
    if not 0 <= number <= LARGEST_AMOUNT:
        problem = "negative" if number < 0 else "infinite" if number == math.inf else f"above {LARGEST_AMOUNT:g}"
        raise AdcastError(f"the {what} is {problem}; it must be a finite number, zero or more")
    return float(given)


def positive(given: Any, what: str) -> float:
    if not (checked := amount(given, what)):
        raise AdcastError(f"the {what} must be above zero")
    return checked


def instant(given: Any, what: str, zone: str) -> float:
    """Unix seconds, from those, a date or a time, or a `timedelta` from now."""
    if isinstance(given, timedelta):
        return time.time() + given.total_seconds()
    if isinstance(given, numbers.Real):
        return amount(given, f"time in `{what}`")
    if isinstance(given, datetime):
        return given.timestamp()  # with no zone it is this machine's time, as `datetime.now()` gives
    try:
        seconds = instant_of(given, None, None, zone)
    except BadCell as error:
        raise AdcastError(f"`{what}` takes a date, a time or Unix seconds: {error}") from None
    return amount(seconds, f"time in `{what}`")


def _seconds(given: Any) -> float:
    try:
        return positive(TypeAdapter(Duration).validate_python(given), "notice timeout")
    except ValidationError:
        raise AdcastError(f"notice_timeout takes seconds, or a span such as 30m, not {quoted(given)}") from None
