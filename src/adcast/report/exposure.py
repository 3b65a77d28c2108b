"""The page of `exposure backtest`."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from adcast.report.page import COLOURS, GUIDE, Page

_MOST_POINTS = 800  # in the scatter chart; each is an element of the page


def backtest_table(groups: dict[str, dict[str, Any]], title: str) -> list[dict[str, Any]]:
    """A row for each group, named in a column `title`, with the naive rules' SMAPE last."""
    names = list(dict.fromkeys(name for found in groups.values() for name in found if name != "naive_smape"))
    return [
        {title: group} | {name: found.get(name) for name in names} | found["naive_smape"]
        for group, found in groups.items()
    ]


def write_backtest(result: dict[str, Any], rows: pl.DataFrame, curves: pl.DataFrame | None, path: Path) -> None:
    overall, cutoffs = result["ads"]["all"], result["cutoffs"]
    figures = {name: value for name, value in overall.items() if name != "naive_smape"}
    page = Page("Exposure backtest", f"{len(cutoffs)} cut-offs, each forecast {result['days']} days ahead", figures)
    with page.chart("SMAPE, beside naive rules", "cut-off", "SMAPE") as axes:
        dates = [cutoff[len("YYYY-") :] for cutoff in cutoffs]
        axes.plot(dates, [found["smape"] for found in cutoffs.values()], "o-", label="adcast")
        for name in overall["naive_smape"]:
            axes.plot(dates, [found["naive_smape"][name] for found in cutoffs.values()], ".--", label=name)
    with page.chart("Forecast and outcome", "1 + expected", "1 + actual") as axes:
        some = rows.gather_every(math.ceil(len(rows) / _MOST_POINTS))
        axes.loglog(some["expected"] + 1, some["actual"] + 1, ".", markersize=3, alpha=0.4)
        diagonal = [1, np.max(some["actual"].to_numpy()) + 1]
        axes.plot(diagonal, diagonal, **GUIDE)
    if curves is not None:
        with page.chart("Bid curves, with 80% intervals", "bid", "expected impressions") as axes:
            for curve, colour in zip(curves.partition_by("plan"), COLOURS, strict=False):
                axes.plot(curve["bid"], curve["expected"], color=colour, label=f"ad {curve['ad_id'][0]}")
                axes.fill_between(curve["bid"], curve["low"], curve["high"], color=colour, alpha=0.12, linewidth=0)
            axes.set_yscale("symlog")
    page.table("Old and new ads; the last three columns are naive rules' SMAPE", backtest_table(result["ads"], "ads"))
    page.table("Cleaning", [{"what": what, "count": count} for what, count in result["cleaning"].items()])
    page.write(path)
