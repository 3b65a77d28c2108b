"""From daily reports to one History.

1. `files`       each file becomes one flat table
2. `report`      its columns are found (`layout`), parsed (`rows`) and checked (`checks`), and sorted by platform
3. `_ad_days`    each report's ads are told apart, counted once (`overlaps`), and spread over `days`
4. `_joined`     the reports become one table of ads, and one matrix of ads by days for each measure
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note, warn
from adcast.data.source import Data
from adcast.exposure.history import (
    FEWEST_DAYS,
    IDLE_DAYS,
    LEVELS,
    MEASURES,
    MONEY,
    MOST_ATTRIBUTES,
    MOST_DAYS,
    VOLUMES,
    History,
    SavedFrame,
    counts_per_unit,
    matrix,
)
from adcast.exposure.options import ExposureOptions
from adcast.exposure.platforms import letters
from adcast.exposure.sources.names import UNITS, is_loaders
from adcast.exposure.sources.reports import settings
from adcast.exposure.sources.reports.ads import ByAd, attributes_of, numbered, segments_of, switched_off
from adcast.exposure.sources.reports.currencies import in_currencies
from adcast.exposure.sources.reports.dates import SECONDS_A_DAY
from adcast.exposure.sources.reports.days import spread_over_days
from adcast.exposure.sources.reports.overlaps import counted_once
from adcast.exposure.sources.reports.partial_day import leave_out_partial_day
from adcast.exposure.sources.reports.report import Report, reports_in
from adcast.exposure.sources.reports.rows import STATUS


@dataclass
class _AdDays:
    """Of one report."""

    ads: pl.DataFrame
    attributes: list[str]
    segments: list[str]
    daily: dict[str, Array]  # from the History's first day to the report's last
    last_week: pl.DataFrame


def read_reports(data: Data, options: ExposureOptions) -> History:
    cleaning = Counter[str]()
    reports = reports_in(data, options, cleaning)
    for report in reports:
        _refuse_unless_daily(report)
    _refuse_idle_statuses(reports, options)
    first_day, last_day = _span(reports, cleaning)
    parts = [_ad_days(report, first_day, last_day, options, cleaning) for report in reports]
    return _joined(reports, parts, first_day, options, cleaning)


def _refuse_unless_daily(report: Report) -> None:
    rows = report.rows
    first = min(first for first, _ in report.spans.values())
    gaps = np.diff(np.flatnonzero(np.bincount(rows["day"].to_numpy() - first)))
    usual = int(np.median(gaps)) if len(gaps) else 0
    if len(gaps) > 1 and usual >= 7:
        raise AdcastError(f"the dates of {report.title} are {usual} days apart; export the report by day")
    span = rows.select((pl.col("date_end") - pl.col("day")).median()).item() if "date_end" in rows.columns else 0
    if span and not span == usual == 1:  # a day may end at the next one's midnight
        raise AdcastError(
            f"each row of {report.title} covers {span + 1:.0f} days; export the report with a breakdown by day"
        )


def _refuse_idle_statuses(reports: list[Report], options: ExposureOptions) -> None:
    if options.status:
        columns = [cells for report in reports for cells in report.rows if cells.name.startswith(STATUS)]
        words = {letters(word) for cells in columns for word in cells.drop_nulls().unique()}
        if idle := [word for word in options.status if letters(word) not in words]:
            raise AdcastError(f"no ad has the status {listing(idle)}")


def _span(reports: list[Report], cleaning: Counter[str]) -> tuple[int, int]:
    """The first and the last day that are kept. One mistyped year must not push every other row out."""
    latest = max(reports, key=lambda report: max(report.last_days.values()))
    last_day = max(latest.last_days.values())
    first_day = min(first for report in reports for first, _ in report.spans.values())
    if last_day - first_day < MOST_DAYS:
        return first_day, last_day
    recent = [report.rows["day"].filter(report.rows["day"] > last_day - MOST_DAYS) for report in reports]
    days = pl.concat(recent).unique().sort()
    if len(days) < FEWEST_DAYS:
        row = latest.rows.filter(day=last_day).row(0, named=True)
        raise AdcastError(
            f"{latest.files[row['file']].origin.name} has a row for {np.datetime64(last_day, 'D')}, over {MOST_DAYS} "
            f"days after nearly all others; check row {row['row']}, column {quoted(latest.names['date'])}"
        )
    for report in (report for report, own in zip(reports, recent, strict=True) if own.is_empty()):
        raise AdcastError(f"{report.title} ends over {MOST_DAYS} days before {latest.title}; leave it out")
    cleaning[f"rows over {MOST_DAYS} days old dropped"] = sum(len(own.rows) for own in reports) - sum(map(len, recent))
    return days[0], last_day


def _ad_days(
    report: Report, first_day: int, last_day: int, options: ExposureOptions, cleaning: Counter[str]
) -> _AdDays:
    every_row, ids = numbered(report, cleaning)
    by_ad = ByAd(counted_once(every_row, report, options.repeats, cleaning), len(ids))
    daily = spread_over_days(by_ad, report, first_day, cleaning)
    if report.volume not in daily:
        raise AdcastError(f"{report.title} has no figures in {quoted(report.names[report.volume])}")
    daily["exposure"] = daily[report.volume] * np.float32(counts_per_unit(report.volume))
    if report.volume != "impressions":
        daily.pop("impressions", None)  # if there is such a column, it is all zeros
    own_last_day = int(by_ad.last_days.max())

    attributes = attributes_of(by_ad, report)
    described = [name for name in (*report.levels, "currency") if name in by_ad.rows.columns]
    ads = pl.DataFrame(
        [ids, by_ad.latest("ad_id").alias("own_id"), *map(by_ad.latest, described), *attributes.values()]
    )
    ads = ads.with_columns(
        platform=pl.lit(report.platform, pl.String),
        volume=pl.lit(report.volume),
        last_shown=_last_shown(daily["exposure"], by_ad, report, first_day),
        off=switched_off(by_ad, report, options.status),
    )
    last_week = _last_week(daily, ads, report.title, own_last_day)
    cleaning["ads whose latest status is off"] += ads["off"].count()
    ads = settings.with_schedules(ads, by_ad, report, cleaning)
    if not _was_exported_later(by_ad, own_last_day):
        leave_out_partial_day(daily, ads["off"].is_not_null().to_numpy(), report.title, own_last_day)
    ads = settings.with_lifetime_budgets(ads, daily, by_ad, report, cleaning)
    settings.date_edits(daily, every_row, report, first_day)
    ads = settings.with_automated_bids(ads, daily, by_ad, cleaning)
    ads = settings.with_shared_budgets(ads, daily, by_ad, report)

    ending = f"{report.title} ends on {np.datetime64(own_last_day, 'D')}, before the others"
    if last_day - own_last_day >= IDLE_DAYS:
        warn(f"{ending}, and so long before that its ads are taken to have ended")
        ads = ads.with_columns(pl.col("off").fill_null(f"its report ends on {np.datetime64(own_last_day, 'D')}"))
    elif last_day > own_last_day:
        note(f"{ending}; its later days are unknown, not zero")
    return _AdDays(ads, list(attributes), segments_of(by_ad), daily, last_week)


def _was_exported_later(by_ad: ByAd, last_day: int) -> bool:
    """Whether stamps show that the last day was over, in any time zone, and that its figures had time to come in."""
    if "exported" not in by_ad.rows.columns:
        return False
    stamps = by_ad.on_last_days.filter(day=last_day)["exported"]
    return (stamps >= (last_day + 2) * SECONDS_A_DAY).fill_null(False).all()


def _last_week(daily: dict[str, Array], ads: pl.DataFrame, title: str, last_day: int) -> pl.DataFrame:
    """Each ad's daily means over the report's last seven days, as it has them. They add up to the report's own."""
    means, totals = {}, []
    for name in (name for name in ("impressions", *MEASURES) if name in daily):
        is_known = ~np.isnan(week := daily[name][:, -7:])
        sums = np.asarray(np.nansum(week, axis=1, dtype=np.float64))
        means[name] = np.where(is_known.any(axis=1), sums / max(is_known.any(axis=0).sum(), 1), np.nan)
        totals.append(f"{name} {_in_money(sums, ads) if name in MONEY else format(sums.sum(), ',.0f')}")
    note(f"{title}: the {week.shape[1]} days to {np.datetime64(last_day, 'D')} had {', '.join(totals)}")
    return pl.DataFrame(means, nan_to_null=True)


def _in_money(amounts: Array, ads: pl.DataFrame) -> str:
    """The sum in each currency."""
    if "currency" not in ads.columns:
        return f"{amounts.sum():,.2f}"
    sums = ads.select(pl.col("currency").fill_null(""), amount=amounts).group_by("currency").sum().sort("currency")
    return " and ".join(f"{code} {amount:,.2f}".strip() for code, amount in sums.rows())


def _last_shown(exposure: Array, by_ad: ByAd, report: Report, first_day: int) -> pl.Series:
    shown = exposure[:, ::-1] > 0
    last = first_day + exposure.shape[1] - 1 - shown.argmax(axis=1)
    days = pl.Series(np.where(shown.any(axis=1), last, np.nan), nan_to_null=True).cast(pl.Int64)
    if days.has_nulls() and by_ad.days.min() < first_day:
        older = ByAd(by_ad.rows.filter(pl.col(report.volume) > 0), by_ad.count)
        days = days.fill_null(older.latest("day"))
    return days.cast(pl.Date)


def _joined(
    reports: list[Report], parts: list[_AdDays], first_day: int, options: ExposureOptions, cleaning: Counter[str]
) -> History:
    ads = _as_one_table([part.ads for part in parts], cleaning)
    daily = _stacked([part.daily for part in parts])
    last_week = pl.concat([part.last_week for part in parts], how="diagonal")
    currencies, rates = in_currencies(ads, daily, options)
    if options.rate:
        daily |= {name: daily[name] * rates[:, None].astype(np.float32) for name in MONEY if name in daily}
        last_week = last_week.with_columns(pl.col(name) * rates for name in MONEY if name in last_week.columns)
    daily.pop("impressions", None)
    volume = next(name for name in VOLUMES if name in ads["volume"])
    if lacking := [report.title for report in reports if report.volume != volume]:
        note(f"{', '.join(lacking)} has no {volume}, so totals of {volume} leave its ads out")
    elif volume != "impressions":
        note(f"there are no impressions, so `exposure`, `expected`, `low` and `high` are of {volume}")

    standing = {name: daily[name][:, -1].astype(np.float64) if name in daily else np.nan for name in ("bid", "budget")}
    ads = ads.with_columns(currencies, **standing, live=pl.col("off").is_null())
    ads = ads.drop(name for name in ("platform", "currency", "budget_group") if name in ads and not ads[name].count())
    levels = tuple(level for level in LEVELS if level in ads.columns)
    attributes = _attributes(ads, levels, parts)
    described = {name for part in parts for name in part.attributes}
    names = {"platform": "platform"} if "platform" in levels else {}
    names |= {role: name for report in reversed(reports) for role, name in report.names.items()}
    if len({report.layouts[0].ad_role for report in reports}) > 1:
        names["ad_id"] = "ad_id"
    elif (own := reports[0].layouts[0].ad_role) in names:
        names["ad_id"] = names[str(own)]
    return History(
        first_day=first_day,
        ads=SavedFrame.of(ads.drop(described - {*attributes})),
        attributes=attributes,
        daily=daily,
        cleaning=dict(+cleaning),
        names=names,
        levels=levels,
        budget_level="budget_group" if "budget_group" in ads.columns else None,
        left_out=_left_out(reports, parts, attributes),
        decimal=reports[0].layouts[0].columns.conventions.decimal,
        volume=volume,
        units={name: UNITS[unit] for report in reports for name, unit in report.units.items()},
        last_week=SavedFrame.of(last_week),
    )


def _as_one_table(tables: list[pl.DataFrame], cleaning: Counter[str]) -> pl.DataFrame:
    """An id that two platforms have becomes `platform / id`. A level that has only ids is named by them."""
    ads = pl.concat([own.with_columns(report=place) for place, own in enumerate(tables)], how="diagonal_relaxed")
    if len(tables) > 1:
        cleaning["ads that share a name, and are told apart by their platform"] = int(
            ads["ad_id"].is_duplicated().sum()
        )
        for telling in ("platform", "report"):
            longer = pl.concat_str(telling, "ad_id", separator=" / ", ignore_nulls=True)
            ads = ads.with_columns(ad_id=pl.when(pl.col("ad_id").is_duplicated()).then(longer).otherwise("ad_id"))
        both = [level for level in LEVELS if level in ads.columns and f"{level}_id" in ads.columns]
        ads = ads.with_columns(pl.coalesce(level, f"{level}_id") for level in both)
        if "budget_group" in ads.columns:
            ads = ads.with_columns(budget_group=pl.concat_str("report", "budget_group", separator=" / "))
    return ads.drop("report")


def _stacked(parts: list[dict[str, Array]]) -> dict[str, Array]:
    """A measure is unknown where a report lacks it or has ended. A setting stays as it last was."""
    if len(parts) == 1:
        return parts[0]
    counts, days = zip(*(part["exposure"].shape for part in parts), strict=True)
    daily = {name: matrix(sum(counts), max(days)) for part in parts for name in part}
    for part, end, count, own_days in zip(parts, np.cumsum(counts), counts, days, strict=True):
        for name, values in part.items():
            daily[name][end - count : end, :own_days] = values
            if name in ("bid", "budget"):
                daily[name][end - count : end, own_days:] = values[:, -1:]
    return daily


def _attributes(ads: pl.DataFrame, levels: tuple[str, ...], parts: list[_AdDays]) -> tuple[str, ...]:
    """The levels that group some ads, and the steady columns that tell any apart."""
    groups = [level for level in levels if f"{level}_id" not in levels and 1 < ads[level].n_unique() < len(ads)]
    groups += ["currency"] * ("currency" in ads.columns and ads["currency"].n_unique() > 1)
    steady = dict.fromkeys(name for part in parts for name in part.attributes if ads[name].drop_nulls().n_unique() > 1)
    return (*groups, *list(steady)[:MOST_ATTRIBUTES])


def _left_out(reports: list[Report], parts: list[_AdDays], attributes: tuple[str, ...]) -> tuple[str, ...]:
    """The columns that are not used. The findings name them, so that none is passed over in silence."""
    if attributes:
        note(f"attributes: {listing(attributes, most=30)}")
    left_out: list[str] = []
    for report, part in zip(reports, parts, strict=True):
        if part.segments:
            note(f"{report.title}: rows are added up over {listing(part.segments)}")
        names = dict.fromkeys(name for layout in report.layouts for name in (*layout.others, *layout.unused))
        if unused := [name for name in names if name not in (*attributes, *part.segments) and not is_loaders(name)]:
            note(f"{report.title}: not used: {listing(unused, most=len(unused))}")
            left_out += unused
    return tuple(dict.fromkeys(left_out))
