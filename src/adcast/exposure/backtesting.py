"""`adcast.exposure.backtest`"""

import warnings
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from adcast.core.arrays import Array
from adcast.core.compute import threads
from adcast.core.errors import AdcastError
from adcast.core.io.config import merged
from adcast.core.io.locations import Location, located
from adcast.core.options import Options
from adcast.data.source import Data
from adcast.exposure.calibrating import SIZEABLE
from adcast.exposure.fitting import ExposureFitting
from adcast.exposure.forecaster import Forecaster
from adcast.exposure.history import History
from adcast.exposure.options import ExposureOptions
from adcast.exposure.scoring import contest_score, monotonicity, smape
from adcast.exposure.sources import FEWEST_DAYS, read_history

_OTHER_BIDS = np.geomspace(0.4, 2.5, 10)
_NAIVE = ("last day", "same weekday", "7-day median")
_MOST_FOR_MONOTONICITY, _CURVES = 3000, 6


class _Protocol(Options):
    days: int = Field(ge=1, le=366)
    cutoffs: int = Field(ge=1, le=100)


def backtest(
    source: Data,
    days: int = 1,
    cutoffs: int = 4,
    *,
    report: Location | None = None,
    config: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """At each of the last `cutoffs` spans of `days`, fit on the days before it, and forecast the ads that ran in it."""
    asked = ExposureOptions.parse(merged(config, options), "exposure")
    protocol = _Protocol.parse({"days": days, "cutoffs": cutoffs}, "backtest")
    with threads.limit(asked.threads):
        history, parts = read_history(source, asked), []
        cuts = range(history.days - protocol.cutoffs * protocol.days, history.days, protocol.days)
        for cut in (cut for cut in cuts if cut >= FEWEST_DAYS):
            ads, ahead = np.nonzero(history.labelled(slice(cut, cut + protocol.days)))
            if len(ads):
                forecaster = ExposureFitting(history.span(0, cut), asked).run()
                parts.append(_forecasts(forecaster, history, ads, cut, ahead))
    if not parts:
        raise AdcastError(
            f"the history's {history.days} days are too few to forecast {protocol.days} and fit on {FEWEST_DAYS}"
        )
    rows = pl.concat(frame for frame, _ in parts)
    groups = {"all": rows, "old": rows.filter(~pl.col("new")), "new": rows.filter("new")}
    result = {
        "days": protocol.days,
        "cleaning": history.cleaning,
        "ads": {name: _measured(part) for name, part in groups.items() if len(part)},
        "cutoffs": {
            str(date(1970, 1, 1) + timedelta(history.first_day + cut)): _measured(part)
            for (cut,), part in rows.partition_by("cut", as_dict=True).items()
        },
    }
    if report is not None:
        from adcast.report.exposure import write_backtest

        write_backtest(result, rows, parts[-1][1], located(report))
    return result


def _forecasts(
    forecaster: Forecaster, history: History, ads: Array, cut: int, ahead: Array
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Forecasts beside the truth and the naive rules, and a few ads' bid curves."""
    plans = history.plans(ads, cut + ahead).with_columns(day=forecaster.history.days + ahead, live=True)
    actual = history.daily["exposure"][ads, cut + ahead]
    found = forecaster.answers(plans).with_columns(**_naive(history, ads, cut, ahead), actual=actual, cut=cut)
    if not history.has_bids:
        return found, None
    some = np.arange(0, len(ads), -(-len(ads) // _MOST_FOR_MONOTONICITY))
    places, bids = np.repeat(some, len(_OTHER_BIDS)), found["bid"].to_numpy()[some, None] * _OTHER_BIDS
    curves = forecaster.answers(plans[places].with_columns(bid=bids.ravel()))
    curves = curves.with_columns(ad_id=history.ads.frame["ad_id"][ads[places]], plan=places)
    by_size = some[np.argsort(found["expected"].to_numpy()[some])]
    drawn = by_size[np.linspace(len(some) // 2, len(some) - 1, _CURVES).astype(int)]
    return found.with_columns(monotone=_monotone(found, curves)), curves.filter(pl.col("plan").is_in(drawn.tolist()))


def _naive(history: History, ads: Array, cut: int, ahead: Array) -> dict[str, Array]:
    """The naive rules, and which ads are `new`. Those get what a typical ad got on the last day."""
    past = history.window("exposure", ads, cut, max(cut, 7))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        rules = past[:, 0], past[np.arange(len(ads)), 6 - ahead % 7], np.nanmedian(past[:, :7], axis=1)
    last_day = np.nan_to_num(history.daily["exposure"][history.labelled(cut - 1), cut - 1])
    typical = float(np.median(last_day)) if len(last_day) else 0.0
    columns = {name: np.nan_to_num(values, nan=typical) for name, values in zip(_NAIVE, rules, strict=True)}
    return columns | {"new": np.isfinite(past).sum(axis=1) == 0}


def _monotone(found: pl.DataFrame, curves: pl.DataFrame) -> pl.Series:
    """The contest's measure for each plan that has a curve."""
    own, measured = [found[name].to_numpy() for name in ("rising", "bid")], np.full(len(found), np.nan)
    for (plan,), curve in curves.partition_by("plan", as_dict=True).items():
        others = (curve[name].to_numpy()[None] for name in ("rising", "bid"))
        measured[plan] = monotonicity(*(column[[plan]] for column in own), *others)
    return pl.Series(measured, nan_to_null=True)


def _measured(rows: pl.DataFrame) -> dict[str, Any]:
    actual, covered = rows["actual"].to_numpy().astype(np.float64), pl.col("actual").is_between("low", "high")
    measured: dict[str, Any] = {"rows": len(rows), "smape": smape(rows["exposure"].to_numpy(), actual)}
    if "monotone" in rows.columns and rows["monotone"].count():
        measured["monotonicity"] = rows["monotone"].mean()
        measured["contest_score"] = contest_score(smape(rows["rising"].to_numpy(), actual), measured["monotonicity"])
    measured["bias"] = float(rows["expected"].to_numpy().sum() / actual.sum() - 1) if actual.any() else None
    measured |= rows.select(
        coverage=covered.mean(), coverage_from_10=covered.filter(pl.col("expected") >= SIZEABLE).mean()
    ).row(0, named=True)
    return measured | {"naive_smape": {name: smape(rows[name].to_numpy(), actual) for name in _NAIVE}}
