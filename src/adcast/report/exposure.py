"""The pages of `exposure backtest` and `exposure forecast`."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import EngFormatter

from adcast.core.findings import Finding
from adcast.core.io.text import shown
from adcast.report.page import COLOURS, GUIDE, Page

_MOST_POINTS = 800  # in the scatter chart; each is an element of the page
PAST_COLOUR = "#475569"
_ERRORS = {
    "wape": "The errors as a share of all impressions, so large ads count most. Lower is better.",
    "smape": "Each day's error against its size, from 0 to 2, so all ads count alike. Lower is better.",
}

Tables = dict[str, list[dict[str, Any]]]  # by their titles


class Line(NamedTuple):
    """Of one ad, or of a total."""

    title: str
    past: pl.DataFrame  # date and actual
    coming: pl.DataFrame  # date, expected, low and high


def write_forecast(
    verdict: str,
    figures: dict[str, Any],
    volume: str,
    totals: list[Line],
    ads: list[Line],
    tables: Tables,
    findings: list[Finding],
    path: Path,
) -> None:
    """`volume` is what the lines count, such as impressions."""
    page = Page("Exposure forecast", verdict, figures, findings=warnings_of(findings))
    reading = "Grey is the past, blue is expected, and eight days in ten should fall in the band."
    for total in totals:
        with page.chart(total.title, "", f"{volume} a day", reading, wide=True) as axes:
            _draw(axes, total)
    for title, table in tables.items():
        page.table(title, table)
    for ad in ads:
        with page.chart(
            shown(ad.title), "", f"{volume} a day", "One of the largest ads, drawn as the total is."
        ) as axes:
            _draw(axes, ad)
    list_notes(page, findings)
    page.write(path)


def warnings_of(findings: list[Finding]) -> list[Finding]:
    """These stand at the head of a page. The notes are many, so they come last."""
    return [finding for finding in findings if finding.level == "warning"]


def list_notes(page: Page, findings: list[Finding]) -> None:
    page.table("How the data was read", [{"note": finding.message} for finding in findings if finding.level == "note"])


def _draw(axes: Axes, line: Line) -> None:
    coming = line.coming
    axes.plot(line.past["date"], line.past["actual"], color=PAST_COLOUR, linewidth=1)
    axes.plot(coming["date"], coming["expected"], ".-", color=COLOURS[0], markersize=3)
    axes.fill_between(coming["date"], coming["low"], coming["high"], color=COLOURS[0], alpha=0.15)
    axes.set_ylim(bottom=0)
    as_dates(axes)
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))


def as_dates(axes: Axes) -> None:
    axes.xaxis.set_major_locator(dates := AutoDateLocator(minticks=2, maxticks=7))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(dates, show_offset=False))  # type: ignore[no-untyped-call]


def write_backtest(
    result: dict[str, Any],
    tables: Tables,
    rows: pl.DataFrame,
    curves: pl.DataFrame | None,
    findings: list[Finding],
    path: Path,
) -> None:
    overall, cutoffs = result["ads"][result["judged"]], result["cutoffs"]
    figures = {name: result["asked"][name] for name in ("wape", "bias", "coverage")}
    figures |= {name: overall[name] for name in ("smape", "monotonicity", "contest_score") if name in overall}
    page = Page("Exposure backtest", result["verdict"], figures, findings=warnings_of(findings))
    volume = result["volume"]
    dates = [cutoff[len("YYYY-") :] for cutoff in cutoffs]
    for metric, meaning in _ERRORS.items():
        with page.chart(f"{metric.upper()} beside simple rules", "cut-off", metric.upper(), meaning) as axes:
            axes.plot(dates, [found[metric] for found in cutoffs.values()], "o-", label="adcast")
            for name in overall["naive_smape"]:
                axes.plot(dates, [found[f"naive_{metric}"][name] for found in cutoffs.values()], ".--", label=name)
    reading = "Each point is one ad's day. One on the dashed line was forecast exactly, and one above it got more."
    with page.chart("Forecast and outcome", f"1 + expected {volume}", f"1 + actual {volume}", reading) as axes:
        some = rows.gather_every(math.ceil(len(rows) / _MOST_POINTS))
        axes.loglog(some["expected"] + 1, some["actual"] + 1, ".", markersize=3, alpha=0.4)
        diagonal = [1, np.max(some["actual"].to_numpy()) + 1]
        axes.plot(diagonal, diagonal, **GUIDE)
    if curves is not None:
        reading = "How the forecasts of a few ads rise with the bid. Eight days in ten should fall in the band."
        with page.chart("Bid curves", "bid", f"expected {volume}", reading) as axes:
            for curve, colour in zip(curves.partition_by("plan"), COLOURS, strict=False):
                axes.plot(curve["bid"], curve["expected"], color=colour, label=f"ad {curve['ad_id'][0]}")
                axes.fill_between(curve["bid"], curve["low"], curve["high"], color=colour, alpha=0.12, linewidth=0)
            axes.set_yscale("symlog")
    for title, table in tables.items():
        page.table(title, table)
    list_notes(page, findings)
    page.write(path)
