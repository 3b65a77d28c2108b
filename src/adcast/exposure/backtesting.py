"""`adcast.exposure.backtest`"""

import math
import warnings
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from adcast.core.arrays import Array
from adcast.core.compute import threads
from adcast.core.errors import AdcastError
from adcast.core.io.config import Config, merged
from adcast.core.io.locations import Location, located
from adcast.core.options import Options
from adcast.data.source import Data
from adcast.exposure.fitting import fit_history
from adcast.exposure.forecaster import Forecaster
from adcast.exposure.history import History, same_weekday_lag
from adcast.exposure.learning.calibrating import SIZEABLE
from adcast.exposure.metrics import contest_score, monotonicity, smape
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources import FEWEST_DAYS, read_history

_OTHER_BIDS = np.geomspace(0.4, 2.5, 10)  # as factors of the real one; the winner too tested ten
_NAIVE = ("last day", "same weekday", "7-day median")
_MOST_FOR_MONOTONICITY = 3000  # plans of one cut-off that are also forecast at the other bids
_CURVES = 6  # the bid curves that a report draws


class _Spans(Options):
    days: int = Field(ge=1, le=366)
    cutoffs: int = Field(ge=1, le=100)


class _Outcome(NamedTuple):
    """Of one cut-off."""

    rows: pl.DataFrame  # forecasts, beside the truth and the naive rules
    curves: pl.DataFrame | None  # a few plans at other bids, if the history has bids


def backtest(
    source: Data,
    days: int = 1,
    cutoffs: int = 4,
    *,
    report: Location | None = None,
    config: Config = None,
    **options: Any,
) -> dict[str, Any]:
    """At each of the last `cutoffs` spans of `days`, fit on the days before it, and forecast the ads that ran in it."""
    asked = ExposureOptions.parse(merged(config, options), "exposure")
    spans = _Spans.parse({"days": days, "cutoffs": cutoffs}, "backtest")
    outcomes = []
    with threads.limit(asked.threads):
        history = read_history(source, asked)
        cuts = range(history.days - spans.cutoffs * spans.days, history.days, spans.days)
        for cut in (cut for cut in cuts if cut >= FEWEST_DAYS):
            ads, ahead = np.nonzero(history.labelled(slice(cut, cut + spans.days)))
            if len(ads):
                forecaster = fit_history(history.span(0, cut), asked)
                outcomes.append(_outcome(forecaster, history, ads, cut, ahead))
    if not outcomes:
        raise AdcastError(
            f"the history's {history.days} days are too few to forecast {spans.days} and fit on {FEWEST_DAYS}"
        )
    rows = pl.concat(outcome.rows for outcome in outcomes)
    groups = {"all": rows, "old": rows.filter(~pl.col("new")), "new": rows.filter("new")}
    result = {
        "days": spans.days,
        "cleaning": history.cleaning,
        "ads": {name: _measured(part) for name, part in groups.items() if len(part)},
        "cutoffs": {
            str(date(1970, 1, 1) + timedelta(history.first_day + cut)): _measured(part)
            for (cut,), part in rows.partition_by("cut", as_dict=True).items()
        },
    }
    if report is not None:
        from adcast.report.exposure import write_backtest

        write_backtest(result, rows, outcomes[-1].curves, located(report))
    return result


def _outcome(forecaster: Forecaster, history: History, ads: Array, cut: int, ahead: Array) -> _Outcome:
    """Forecast each of `ads` for the day that lies `ahead` of the cut."""
    plans = history.plans(ads, cut + ahead).with_columns(day=forecaster.history.days + ahead, live=True)
    actual = history.daily["exposure"][ads, cut + ahead]
    found = forecaster.answers(plans).with_columns(**_naive(history, ads, cut, ahead), actual=actual, cut=cut)
    if not history.has_bids:
        return _Outcome(found, None)
    sampled = np.arange(0, len(ads), math.ceil(len(ads) / _MOST_FOR_MONOTONICITY))
    places = np.repeat(sampled, len(_OTHER_BIDS))
    bids = found["bid"].to_numpy()[sampled, None] * _OTHER_BIDS
    curves = forecaster.answers(plans[places].with_columns(bid=bids.ravel()))
    curves = curves.with_columns(ad_id=history.ads.frame["ad_id"][ads[places]], plan=places)
    by_size = sampled[np.argsort(found["expected"].to_numpy()[sampled])]
    drawn = by_size[np.linspace(len(sampled) // 2, len(sampled) - 1, _CURVES).astype(int)]  # from the larger half
    found = found.with_columns(monotone=_monotone(found, curves))
    return _Outcome(found, curves.filter(pl.col("plan").is_in(drawn.tolist())))


def _naive(history: History, ads: Array, cut: int, ahead: Array) -> dict[str, Array]:
    """The naive rules, and which ads are `new`. Those get what a typical ad got on the last day."""
    past = history.window("exposure", ads, cut, max(cut, 7))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        week_median = np.nanmedian(past[:, :7], axis=1)
    same_weekday = past[np.arange(len(ads)), same_weekday_lag(ahead)]
    rules = past[:, 0], same_weekday, week_median
    last_day = np.nan_to_num(history.daily["exposure"][history.labelled(cut - 1), cut - 1])
    typical = float(np.median(last_day)) if len(last_day) else 0.0
    columns = {name: np.nan_to_num(values, nan=typical) for name, values in zip(_NAIVE, rules, strict=True)}
    return columns | {"new": np.isfinite(past).sum(axis=1) == 0}


def _monotone(found: pl.DataFrame, curves: pl.DataFrame) -> pl.Series:
    """The contest's measure for each plan that has a curve."""
    forecasts = found["rising"].to_numpy()
    bids = found["bid"].to_numpy()
    measured = np.full(len(found), np.nan)
    for (plan,), curve in curves.partition_by("plan", as_dict=True).items():
        other_forecasts = curve["rising"].to_numpy()[None]
        other_bids = curve["bid"].to_numpy()[None]
        measured[plan] = monotonicity(forecasts[[plan]], bids[[plan]], other_forecasts, other_bids)
    return pl.Series(measured, nan_to_null=True)


def _measured(rows: pl.DataFrame) -> dict[str, Any]:
    actual = rows["actual"].to_numpy().astype(np.float64)
    covered = pl.col("actual").is_between("low", "high")
    measured: dict[str, Any] = {"rows": len(rows), "smape": smape(rows["exposure"].to_numpy(), actual)}
    if "monotone" in rows.columns and rows["monotone"].count():
        measured["monotonicity"] = rows["monotone"].mean()
        measured["contest_score"] = contest_score(smape(rows["rising"].to_numpy(), actual), measured["monotonicity"])
    measured["bias"] = float(rows["expected"].to_numpy().sum() / actual.sum() - 1) if actual.any() else None
    measured["coverage"] = rows.select(covered.mean()).item()
    measured["coverage_from_10"] = rows.select(covered.filter(pl.col("expected") >= SIZEABLE).mean()).item()
    return measured | {"naive_smape": {name: smape(rows[name].to_numpy(), actual) for name in _NAIVE}}
