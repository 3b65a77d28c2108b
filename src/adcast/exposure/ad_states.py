"""The state of each ad when its history ends: which have ended, and which budgets hold."""

from dataclasses import replace

import numpy as np
import polars as pl

from adcast.core.arrays import Array
from adcast.exposure.averages import known_mean
from adcast.exposure.forecasting.budget_response import spent_of_budgets
from adcast.exposure.history import DAYS_OF_SPEND, IDLE_DAYS, MEASURES, OVERSPENT, SCHEDULE, History, SavedFrame
from adcast.exposure.planning.notes import off_reason

_DIGITS = 7  # that a history's 32-bit numbers hold; more would list a bid of 1.32 as 1.3200000524


def with_final_states(history: History) -> History:
    """A report, with the ads that have ended switched off, and without the budgets that their own spend contradicts."""
    ads = history.ads.frame
    ended = ads["off"].is_null() & pl.Series(history.idle_days() >= IDLE_DAYS)
    if "start_date" in ads.columns:
        ended &= ads["start_date"].is_null()
    since = pl.format("it has had no {} since {}", "volume", "last_shown").fill_null(
        pl.format("it has had no {}", "volume")
    )
    ads = ads.with_columns(off=pl.when(ended).then(since).otherwise("off"), live=pl.col("live") & ~ended)
    counts = {f"ads with no {history.volume} for {IDLE_DAYS} days, taken as ended": int(ended.sum())}
    if "budget" in history.daily:
        contradicted = _overspent(history)
        ads = ads.with_columns(budget=np.where(contradicted, np.nan, history.daily["budget"][:, -1].astype(np.float64)))
        counts["budgets not applied, since the last week spent far more"] = int(contradicted.sum())
    cleaning = history.cleaning | {what: count for what, count in counts.items() if count}
    return replace(history, ads=SavedFrame.of(ads), cleaning=cleaning)


def listed(history: History) -> pl.DataFrame:
    """The ads for people to read, largest first."""
    ads = history.ads.frame
    week = _last_week(history)
    amounts = week.hstack(ads.select(pl.col("bid", "budget").cast(pl.Float64))).fill_nan(None)
    terms = [name for name in ("currency", *SCHEDULE) if name in ads.columns]
    states = ads.select(
        "ad_id", *history.levels, "live", pl.when(~pl.col("live")).then(off_reason(ads)).alias("off"), *terms
    )
    table = states.hstack(amounts.select(pl.col("bid", "budget", *week.columns).round_sig_figs(_DIGITS)))
    return table.sort("live", history.volume, descending=True, nulls_last=True, maintain_order=True)


def _last_week(history: History) -> pl.DataFrame:
    if history.last_week:
        return history.last_week.frame
    measures = {"impressions": "exposure"} | {name: name for name in MEASURES if name in history.daily}
    return pl.DataFrame(
        {name: known_mean(history.daily[own][:, -7:].astype(np.float64), axis=1) for name, own in measures.items()}
    )


def _overspent(history: History) -> Array:
    """Exports often write the budget of the day they were made on every row."""
    if "spend" not in history.daily:
        return np.zeros(len(history.ads.frame), bool)
    week = history.span(max(history.days - DAYS_OF_SPEND, 0), history.days)
    return known_mean(spent_of_budgets(week) / week.daily["budget"], axis=1) > OVERSPENT
