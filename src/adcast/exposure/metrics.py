"""How good forecasts are, and the simple rules that they should beat."""

from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Indices
from adcast.exposure.averages import known_mean, known_median
from adcast.exposure.history import History, same_weekday_lag, windows

SIMPLE_RULES = ("last day", "same weekday", "7-day median", "7-day mean")


def smape(forecast: Array, actual: Array) -> float:
    """From 0 to 2. Zero for zero is no error."""
    total = forecast + actual
    return float(np.mean(2 * np.abs(forecast - actual) / np.where(total > 0, total, 1)))


def wape(forecast: Array, actual: Array) -> float | None:
    """The sum of absolute errors over the sum of actuals, if that is above zero."""
    return float(np.abs(forecast - actual).sum() / actual.sum()) if actual.any() else None


def simple_rules(
    history: History, ads: Indices, origins: Indices, days: Indices, measure: str = "exposure"
) -> dict[str, Doubles]:
    """Each of SIMPLE_RULES for each ad's day, from the week before its origin. NaN if nothing of that is known."""
    week = windows(history.daily[measure], ads, origins, 7)
    rows = np.arange(len(week))
    mean = known_mean(week, axis=1)
    same_weekday = week[rows, same_weekday_lag(days - origins)]
    last_day = week[rows, np.isnan(week).argmin(axis=1)]
    rules = last_day, np.where(np.isnan(same_weekday), mean, same_weekday), known_median(week), mean
    return dict(zip(SIMPLE_RULES, rules, strict=True))


def accuracy(rows: pl.DataFrame) -> dict[str, Any]:
    """Of forecasts that stand beside their `actual` and the SIMPLE_RULES."""
    actual = rows["actual"].to_numpy().astype(np.float64)
    simple = {name: np.nan_to_num(rows[name].to_numpy()) for name in SIMPLE_RULES}
    return {
        "wape": wape(rows["expected"].to_numpy(), actual),
        "smape": smape(rows["exposure"].to_numpy(), actual),
        "coverage": rows.select(pl.col("actual").is_between("low", "high").mean()).item(),
        "naive_wape": {name: wape(values, actual) for name, values in simple.items()},
        "naive_smape": {name: smape(values, actual) for name, values in simple.items()},
    }
