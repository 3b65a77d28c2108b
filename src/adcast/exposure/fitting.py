"""`adcast.exposure.fit`"""

import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl

from adcast.core.compute import threads
from adcast.core.errors import AdcastError, listing
from adcast.core.findings import collected, note
from adcast.core.io.config import Config, merged
from adcast.data.source import Data
from adcast.exposure.ad_states import with_final_states
from adcast.exposure.forecaster import Forecaster
from adcast.exposure.forecasting.account import AccountForecast
from adcast.exposure.forecasting.ad_model import Validated, fit_ad_model
from adcast.exposure.forecasting.bid_response import BidResponse
from adcast.exposure.forecasting.budget_response import BudgetResponse
from adcast.exposure.forecasting.dependence import Dependence
from adcast.exposure.forecasting.evidence import Evidence
from adcast.exposure.forecasting.winner.features import LONG_DAYS
from adcast.exposure.history import History, SavedFrame
from adcast.exposure.metrics import accuracy, simple_rules
from adcast.exposure.options import FOR_LOGS, FOR_READING, ExposureOptions
from adcast.exposure.planning.notes import warn_of_tracking
from adcast.exposure.planning.totals import family_of
from adcast.exposure.sources import read_history
from adcast.exposure.sources.calendars import read_calendar

_NOTICEABLY_LATE = 0.03  # the share of a week's conversions


def fit(source: Data, *, config: Config = None, **options: Any) -> Forecaster:
    """Learn from daily reports, a folder of Tencent's 2019 files, or a TOML file that maps a log.

    Reports are a file, a folder, a frame, or a list of these, and may be of several platforms.
    """
    started = time.monotonic()
    asked = ExposureOptions.parse(merged(config, options), "exposure")
    with threads.limit(asked.threads), collected() as findings:
        history, calendar = read(source, asked)
        forecaster = fit_history(history, asked, calendar)
    kept = {"findings": list(map(asdict, findings)), "seconds": time.monotonic() - started}
    kept["reading"] = asked.model_dump(mode="json", include={*FOR_READING}, exclude_defaults=True)
    return replace(forecaster, record=forecaster.record | kept)


def read(source: Data, options: ExposureOptions) -> tuple[History, pl.DataFrame | None]:
    """The history, and the user's calendar if there is one."""
    calendar = None if options.calendar is None else read_calendar(options.calendar, options)
    history = read_history(source, options)
    if history.is_report and (unused := [name for name in FOR_LOGS if name in options.model_fields_set]):
        raise AdcastError(f"{unused[0]} is an option of the network, which only a log of impressions has")
    if not history.is_report and calendar is not None:
        raise AdcastError("calendar is an option of daily reports, and this is a log of impressions")
    _note_counts(history.cleaning)
    return history, calendar


def fit_history(history: History, options: ExposureOptions, calendar: pl.DataFrame | None = None) -> Forecaster:
    if history.is_report:
        as_read, history = history.cleaning, with_final_states(history)
        _note_counts({what: count for what, count in history.cleaning.items() if what not in as_read})
    if not (history.daily["exposure"][:, 1:] > 0)[history.labelled(slice(1, None))].any():
        raise AdcastError(f"no ad has a whole day with {history.volume} after the first, so there is nothing to learn")
    replays = "replay" in options.parts
    bids = BidResponse.fit(history, replays)
    bids = bids if "response" in options.parts else BidResponse(0 * bids.weights)
    evidence = Evidence(history, bids, BudgetResponse.fit(history), replays, options.country, calendar)
    _tell_of(evidence)

    validated = fit_ad_model(evidence, options)
    tuned_on = validated.tuned_on
    return Forecaster(
        history.for_forecasts(LONG_DAYS),
        bids,
        evidence.budgets,
        replays,
        options.country,
        None if calendar is None else SavedFrame.of(calendar),
        validated.model,
        AccountForecast.fit(evidence, validated.model, options.seed),
        # A log's trials are of scattered days, so they make no totals to learn from.
        Dependence.fit(tuned_on.with_columns(family_of(history.ads.frame)[tuned_on["ad"]]))
        if history.is_report
        else Dependence(),
        _record(evidence, validated),
    )


def _note_counts(cleaning: dict[str, int]) -> None:
    for what, count in cleaning.items():
        note(f"{what}: {count:,}")


def _tell_of(evidence: Evidence) -> None:
    warn_of_tracking(evidence, np.flatnonzero(evidence.history.ads.frame["live"].to_numpy()))
    if (missing := evidence.settled.missing) >= _NOTICEABLY_LATE:
        note(f"about {missing:.0%} of the last week's conversions have yet to arrive, which is allowed for")
    if evidence.calendar is not None and (sales := evidence.seasons.unlearned_sales):
        note(f"the calendar has no past sale to show what {listing(sales, 3)} will do; give it a lift, such as 1.5")


def _record(evidence: Evidence, validated: Validated) -> dict[str, Any]:
    history, judged, volume = evidence.history, validated.judged_on, validated.model.volume
    validation = {"examples": len(judged), "smape": None, "wape": None}
    if len(judged):
        ads, origins, days = (judged[name].to_numpy() for name in ("ad", "origin", "day"))
        simple = simple_rules(history, ads, origins, days)
        validation |= accuracy(judged.with_columns(**simple))
    return {
        "ads": len(history.ads.frame),
        "live_ads": int(history.ads.frame["live"].sum()),
        "days": history.days,
        "last_day": str(np.datetime64(history.first_day + history.days - 1, "D")),
        "volume": history.volume,
        "columns": history.names,
        "attributes": list(history.attributes),
        "left_out": list(history.left_out),
        "cleaning": history.cleaning,
        "bid_edits": evidence.bids.edits,
        "budget_raises": evidence.budgets.raises,
        "budget_level": history.budget_level,
        "validation_days": validated.judging_days,
        "validation": validation,
        "weights": dict(zip(volume.members, volume.median_weights[0].tolist(), strict=True)),
    }
