"""Amounts, ranges and names, as verdicts and tables give them."""

from datetime import date, timedelta
from typing import Any

import polars as pl

from adcast.exposure.history import History

_WHOLE_FROM = 100
_FIRST_DAY = date(1970, 1, 1)


def amount(value: float) -> str:
    """Of money or of a count: 1,204, 12.50, 7 or 0.05136."""
    if abs(value) >= _WHOLE_FROM or value == round(value):
        return f"{value:,.0f}"
    return f"{value:.2f}" if abs(value) >= 1 else f"{value:.4g}" if round(value, 2) != value else f"{value:.2f}"


def price(value: float) -> str:
    """An estimate of what one thing costs: 1,204, 23.91 or 0.0412."""
    return f"{value:,.0f}" if value >= 10 * _WHOLE_FROM else f"{value:.2f}" if value >= 0.1 else f"{value:.3g}"


def about(value: float) -> str:
    """A forecast, whose last digits mean nothing: 1,204, 12 or 1.4."""
    return f"{value:,.0f}" if abs(value) >= 10 or value == 0 else f"{value:.1f}" if abs(value) >= 1 else f"{value:.2g}"


def with_range(figures: dict[str, Any], name: str, unit: str = "") -> str:
    """Such as `412 clicks (380 to 450)`. The range of `expected` is in `low` and `high`."""
    low, high = (figures[side if name == "expected" else f"{name}_{side}"] for side in ("low", "high"))
    return " ".join(filter(None, [about(figures[name]), unit, f"({about(low)} to {about(high)})"]))


def chance(share: float) -> str:
    """No forecast is certain."""
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def date_of(history: History, day: int) -> date:
    return _FIRST_DAY + timedelta(history.first_day + int(day))


def day_of(history: History, day: date) -> int:
    return (day - _FIRST_DAY).days - history.first_day


def campaign_levels(history: History) -> list[str]:
    """The columns that together name a campaign; none if the history has no campaigns."""
    levels = [level for level in history.levels if level.removesuffix("_id") in ("platform", "account", "campaign")]
    return levels if {"campaign", "campaign_id"} & {*levels} else []


def name_of(history: History, ads: pl.DataFrame) -> pl.Expr:
    """For each group of `ads`: the name of its one ad, or else of the narrowest level that all of them share."""
    levels = [level for level in history.levels if f"{level.removesuffix('_id')}" not in ("platform", "account")]
    shared = [pl.when(pl.n_unique(level) == 1).then(pl.first(level)) for level in reversed(levels)]
    own = [pl.first(history.name_level)] if history.name_level in ads.columns else []
    is_one = pl.n_unique("ad_id") == 1
    others = pl.format("{} and {} more", pl.first("ad_id"), pl.n_unique("ad_id") - 1)
    return pl.coalesce(pl.when(is_one).then(pl.coalesce(*own, pl.first("ad_id"))), *shared, others)
