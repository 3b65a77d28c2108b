"""A report's rows as matrices of ads by days. A figure that is not known is NaN, never zero."""

from collections import Counter

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Indices
from adcast.core.compute import threads
from adcast.core.findings import warn
from adcast.exposure.history import MEASURES, carried_forward, matrix
from adcast.exposure.sources.reports.ads import ByAd
from adcast.exposure.sources.reports.report import Report

_LONGEST_LOST_RUN = 28  # days; a longer run with no row is a time without ads
_FEWEST_TO_SHOW_A_LOSS = 3  # ads that ran on both sides of days with no row
_SIZEABLE = 10  # impressions; a smaller ad may have a day with none by chance


def spread_over_days(by_ad: ByAd, report: Report, first_day: int, cleaning: Counter[str]) -> dict[str, Array]:
    """The measures and settings from `first_day` on. From an ad's first row, a day with no row is a zero."""
    rows, ads, days = by_ad.rows, by_ad.ads, by_ad.days - first_day
    shape = by_ad.count, int(days.max()) + 1
    has_begun = np.zeros(by_ad.count, bool)
    if days.min() < 0:
        has_begun[ads[days < 0]] = True
        rows, ads, days = rows.filter(days >= 0), ads[days >= 0], days[days >= 0]
    has_row = matrix(*shape, False, bool)
    cells = ads * shape[1]
    cells += days
    has_row.ravel()[cells] = True

    def summed(role: str) -> tuple[Array, Array]:
        """The sums, and whether any cell behind each is filled."""
        sums, is_written = matrix(*shape, 0), has_row
        np.add.at(sums.ravel(), cells, rows[role].cast(pl.Float32).fill_null(0).to_numpy())
        if rows[role].has_nulls():
            is_written = matrix(*shape, False, bool)
            is_written.ravel()[cells[rows[role].is_not_null().to_numpy()]] = True
        return sums.clip(0, out=sums), is_written

    measures = [role for role in ("impressions", *MEASURES) if role in rows.columns and rows[role].count()]
    daily, written = {}, {}
    for role, found in zip(measures, threads.each(summed, measures), strict=True):
        daily[role], written[role] = found

    known = np.logical_or.accumulate(has_row, axis=1) | has_begun[:, None]
    lost = _lost_days(daily.get(report.volume, has_row), np.asarray(has_row.any(axis=0)), report, first_day)
    known[:, lost] = False
    if (ends := _ends_of_own_files(by_ad, report)) is not None:
        known &= np.arange(shape[1]) <= (ends - first_day)[:, None]
    is_blank = has_row & ~written.get(report.volume, ~has_row)
    cleaning["days with no row for any ad, taken as unknown"] += len(lost)
    cleaning["rows of one ad and day added together"] += len(rows) - int(np.count_nonzero(has_row))
    cleaning["days with no row counted as zeros"] += int(np.count_nonzero(known & ~has_row))
    cleaning[f"blank {report.volume} taken as unknown"] += int(np.count_nonzero(is_blank))
    unknown = ~known | is_blank
    for role, sums in daily.items():
        np.copyto(sums, np.nan, where=unknown)
        if lacking := report.files_without(role):
            sums.ravel()[cells[rows["file"].is_in(lacking).to_numpy()]] = np.nan
        if role != report.volume and written[role] is not has_row:
            # Meta leaves a cell blank for no clicks or results, so blanks are zeros unless nothing else is there.
            sums[:, np.flatnonzero(written[role].any(axis=0))[-1] + 1 :] = np.nan
            if role == "spend" and report.volume in daily:  # but what ran was not free
                sums[has_row & ~written[role] & (daily[report.volume] > 0)] = np.nan
            never = ~written[role].any(axis=1) & has_row.any(axis=1)
            sums[never] = np.nan
            cleaning[f"ads whose {role} cells are all blank, so that totals of {role} leave them out"] += int(
                never.sum()
            )

    for role in (role for role in ("bid", "budget") if role in rows.columns and rows[role].count()):
        most = matrix(*shape, 0)
        np.maximum.at(most.ravel(), cells, rows[role].cast(pl.Float32).fill_null(0).to_numpy())
        daily[role] = most if most.all() else carried_forward(np.where(most > 0, most, np.float32(np.nan)))
    return daily


def _lost_days(volumes: Array, has_rows: Array, report: Report, first_day: int) -> list[int]:
    """Days that the exports missed: no file covers them, or several ads ran on both sides. Days off are not lost."""
    days = np.flatnonzero(has_rows)
    is_day_off = np.array([has_rows[weekday::7].mean() < 0.5 for weekday in range(min(7, len(has_rows)))])
    gaps = np.diff(days) - 1
    lost = []
    for before, after in zip(days[:-1][gaps > 0], days[1:][gaps > 0], strict=True):
        running = np.count_nonzero((volumes[:, before] >= _SIZEABLE) & (volumes[:, after] >= _SIZEABLE))
        is_covered = any(first - first_day <= before < last - first_day for first, last in report.spans.values())
        is_short = after - before <= _LONGEST_LOST_RUN
        if (not is_covered and running) or (is_short and running >= _FEWEST_TO_SHOW_A_LOSS):
            lost += [day for day in range(before + 1, after) if not is_day_off[day % 7]]
        elif not is_short:
            warn(f"{report.title} has no row for {after - before - 1:,} days in a run, which count as zeros")
    return lost


def _ends_of_own_files(by_ad: ByAd, report: Report) -> Indices | None:
    """Where each ad is in one file alone, as those of several accounts are, its days are known as far as that goes."""
    firsts, lasts = zip(*report.spans.values(), strict=True)
    if len(set(lasts)) == 1 or max(firsts) > min(lasts):
        return None
    files = by_ad.rows.select("ad", "file").unique().sort("ad")
    return files["file"].replace_strict(report.last_days).to_numpy() if len(files) == by_ad.count else None
