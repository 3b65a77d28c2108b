"""A model's history with the days of a newer report added, and as it stood on an earlier day."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, listing
from adcast.core.findings import collected, note, tell
from adcast.data.source import Data
from adcast.exposure.ad_states import with_final_states
from adcast.exposure.decisions.wording import date_of
from adcast.exposure.history import SCHEDULE, History, SavedFrame, carried_forward, matrix
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources.names import UNITS
from adcast.exposure.sources.reports.reading import read_reports

_SETTINGS = ("bid", "budget")


def with_newer_report(history: History, report: Data, reading: dict[str, Any]) -> History:
    """To the report's last day, with its new ads after the model's own. Where both have a day, the newer counts.

    `reading` has the options with which the model's own reports were read.
    """
    newer = _read_alike(history, report, ExposureOptions.parse(reading, "check"))
    offset = newer.first_day - history.first_day
    days = offset + newer.days
    if days <= history.days:
        raise AdcastError(
            f"the report ends on {date_of(newer, newer.days - 1)}, and the model already has the days up to "
            f"{date_of(history, history.days - 1)}; with no report, `check` judges the last week of those"
        )
    places = _places(history, newer)
    is_there = places >= 0
    if not is_there.any():
        raise AdcastError(
            f"the report has none of the model's ads, such as {listing(history.ads.frame['ad_id'], 2)}; its own are "
            f"{listing(newer.ads.frame['ad_id'], 2)}. Export it as the model's reports were"
        )
    known, added = len(places), np.setdiff1d(np.arange(len(newer.pools)), places)
    history = _with_more_ads(history, newer.ads.frame[added])
    places = np.append(places, added)
    is_there = places >= 0
    # An ad with no row got nothing, if the report is of its account. Otherwise nothing is known of it.
    is_covered = (np.bincount(history.pools, is_there) > 0)[history.pools]
    if (left_out := ~is_covered & history.ads.frame["live"].to_numpy()).any():
        note(f"{left_out.sum():,} live ads are of accounts that the report does not have, and are not judged")

    daily, start = {}, max(offset, 0)
    for name, old in history.daily.items():
        daily[name] = own = matrix(len(places), days)
        own[:known, : history.days] = old
        if name in newer.daily:
            if (header := newer.names.get(name, "")) in history.units.keys() & newer.units.keys():
                own[is_covered] *= history.units[header] / newer.units[header]  # the newer may have shown cents
            theirs = newer.daily[name][:, start - offset :]
            fresh = np.where(is_there[:, None], theirs[places], np.nan)
            if name not in _SETTINGS:
                is_reported = np.zeros((history.pools.max() + 1, days - start), bool)
                np.logical_or.at(is_reported, history.pools, np.isfinite(fresh))
                is_reported[:, : history.days - start if start < history.days else 0] = False
                has_begun = np.logical_or.accumulate(np.isfinite(fresh), axis=1)
                has_begun[known:] = True  # a new ad's days before its first are no zeros
                fresh[~has_begun & is_reported[history.pools]] = 0
            own[:, start:] = np.where(np.isnan(fresh), own[:, start:], fresh)
        if name in _SETTINGS:
            own[:, history.days - 1 :] = carried_forward(own[:, history.days - 1 :])
    offs = newer.ads.frame["off"].gather(pl.Series(places).set(pl.Series(~is_there), None))
    ads = history.ads.frame.with_columns(off=pl.when(pl.Series(is_there)).then(offs).otherwise("off"))
    return replace(history, daily=daily, ads=SavedFrame.of(ads))


def _read_alike(history: History, report: Data, options: ExposureOptions) -> History:
    """A column's unit is worked out from its amounts, so the two reports may disagree. Then the smaller unit counts.

    Whole units are only what is assumed when amounts do not look like cents, as in a week of peak spend.
    """
    with collected(silently=True) as findings:
        try:
            newer = read_reports(report, options)
        except AdcastError as error:
            if not str(error).startswith("no ad has the status"):  # one of the user's own need not be in every report
                raise
            return _read_alike(history, report, options.but(status={}))
    unit_of = {size: unit for unit, size in UNITS.items()}
    units = {name: unit_of[own] for name, own in history.units.items() if newer.units.get(name, own) < own}
    if units.keys() - options.unit.keys():
        return _read_alike(history, report, options.but(unit=units | options.unit))
    for finding in findings:
        if finding.level == "warning" or "partial day" in finding.message:
            tell(finding)
    return newer


def _with_more_ads(history: History, ads: pl.DataFrame) -> History:
    """Only its table of ads grows."""
    ours = history.ads.frame
    both = pl.concat([ours, ads.select(name for name in ours.columns if name in ads.columns)], how="diagonal_relaxed")
    return replace(history, ads=SavedFrame.of(both), last_week=None)


def _places(history: History, newer: History) -> np.ndarray:
    """Each ad's place in the newer report, or -1. An id gains its campaign only where a report has it in several."""
    ours, theirs = history.ads.frame, newer.ads.frame.with_row_index("place")
    found = pl.repeat(None, len(ours), dtype=pl.UInt32, eager=True)
    levels = [level for level in history.levels if level in newer.levels and level != "platform"]
    for keys in (["ad_id"], ["own_id", *levels]):
        distinct = theirs.select(*keys, "place").unique(keys, keep="none")
        places = ours.select(keys).join(distinct, on=keys, how="left", nulls_equal=True, maintain_order="left")["place"]
        found = found.fill_null(places.set(places.is_in(found.drop_nulls().implode()).fill_null(False), None))
    return found.cast(pl.Int64).fill_null(-1).to_numpy()


def as_it_stood(history: History, day: int) -> History:
    """With only the days before `day`, and each ad's settings and state as those show them."""
    earlier = history.span(0, day)
    settings = {name: earlier.daily[name][:, -1].astype(np.float64) for name in _SETTINGS if name in earlier.daily}
    has_run = np.asarray((earlier.daily["exposure"] > 0).any(axis=1))
    ads = history.ads.frame.drop(SCHEDULE, strict=False).with_columns(
        **settings, live=has_run, off=pl.lit(None, pl.String)
    )
    return with_final_states(replace(earlier, ads=SavedFrame.of(ads), last_week=None))
