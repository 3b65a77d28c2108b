"""The pages of `exposure allocate`, `exposure pace` and `exposure check`."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from adcast.core.findings import Finding
from adcast.core.io.text import shown
from adcast.report.exposure import PAST_COLOUR, as_dates, list_notes, warnings_of
from adcast.report.page import COLOURS, GUIDE, Page

Listed = tuple[list[dict[str, Any]], str]  # a table's rows, and what to say if there are more

_CHANGES = "Daily budgets, the largest change first"


def write_allocation(
    decision: dict[str, Any], figures: dict[str, str], campaigns: Listed, findings: list[Finding], path: Path
) -> None:
    page = Page("Budget split", decision["verdict"], figures, findings=warnings_of(findings))
    outcome, curve, span = (
        decision["maximize"],
        pl.DataFrame(decision["curve"]),
        f"{decision['from']} to {decision['to']}",
    )
    reading = "What each total that the bounds allow would bring. Where the line flattens, more money buys less."
    with page.chart(f"{outcome.title()} against the total", f"spend from {span}", outcome, reading, wide=True) as axes:
        axes.plot(curve["total"], curve["best"], color=COLOURS[0], label="the best split")
        axes.plot(curve["total"], curve["rule"], **GUIDE, label="today's split")
        for name, label, colour in (("today", "today", PAST_COLOUR), ("totals", "this plan", COLOURS[1])):
            axes.plot(decision[name]["spend"], decision[name][outcome], "o", color=colour, label=label)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:,.10g}")
    page.table(
        _CHANGES, campaigns[0], note=f"Budgets and spend are for a day, and {outcome} for all the days.{campaigns[1]}"
    )
    list_notes(page, findings)
    page.write(path)


def write_pace(
    decision: dict[str, Any],
    figures: dict[str, str],
    budgets: Listed,
    campaigns: Listed,
    findings: list[Finding],
    path: Path,
) -> None:
    page = Page("Budget pacing", decision["verdict"], figures, findings=warnings_of(findings))
    if decision["days"]:
        days, totals = pl.DataFrame(decision["days"], infer_schema_length=None), decision["totals"]
        dates = days["date"].str.to_date()
        reading = "Blue is where spend is heading as things stand. Eight times in ten, it should end within the bar."
        with page.chart("Spend so far, and to come", "", "spend to date", reading, wide=True) as axes:
            axes.plot(dates, days["even_pace"], **GUIDE, label="an even pace")
            axes.axhline(totals["budget"], color=COLOURS[1], linewidth=1, label="budget")
            axes.plot(dates, days["spent"].cast(pl.Float64), color=PAST_COLOUR, label="spent")
            if "projected" in days.columns:
                last_spent = pl.when(pl.col("projected").shift(-1).is_not_null()).then("spent")
                line = days.select(pl.coalesce("projected", last_spent)).to_series()
                axes.plot(dates, line, color=COLOURS[0], label="projected")
                axes.plot(
                    [dates[-1]] * 2,
                    [totals["projected_low"], totals["projected_high"]],
                    "_-",
                    color=COLOURS[0],
                    markersize=9,
                )
            _by_date(axes)
    page.table("Each budget", budgets[0], note="Planned is where the daily budgets below would land it." + budgets[1])
    page.table(_CHANGES, campaigns[0], note=f"Budgets and spend are for a day.{campaigns[1]}")
    list_notes(page, findings)
    page.write(path)


def write_check(
    verdict: str,
    figures: dict[str, str],
    faults: Listed,
    whole: tuple[str, pl.DataFrame | None],
    drawn: list[tuple[dict[str, Any], pl.DataFrame]],
    findings: list[Finding],
    path: Path,
) -> None:
    """`whole` has the account's measure and days, and `drawn` each fault with its own."""
    page = Page("What broke", verdict, figures, findings=warnings_of(findings))
    meaning = "Money is the spend that was lost, unmeasured or overpaid, and share is its part of the account's."
    page.table("Faults, the most money first", faults[0], note=meaning + faults[1])
    for fault, days in drawn:
        with page.chart(
            shown(fault["name"]), "", f"{fault['measure']} by day", f"{fault['fault'].capitalize()}.", len(drawn) == 1
        ) as axes:
            first = np.datetime64(fault["since"], "h")
            axes.axvspan(first - 12, first + 24 * fault["days"] - 12, color=COLOURS[1], alpha=0.1, linewidth=0)  # type: ignore[arg-type]
            _beside_foretold(axes, days)
    measure, every_day = whole
    if every_day is not None:
        with page.chart(
            "All ads", "", f"{measure} by day", "What came, beside what the earlier days foretold.", wide=True
        ) as axes:
            _beside_foretold(axes, every_day)
    list_notes(page, findings)
    page.write(path)


def _beside_foretold(axes: Axes, days: pl.DataFrame) -> None:
    axes.plot(days["date"], days["actual"], ".-", color=PAST_COLOUR, linewidth=1, markersize=3, label="actual")
    axes.plot(days["date"], days["expected"], ".--", color=COLOURS[0], markersize=3, label="foretold")
    _by_date(axes)


def _by_date(axes: Axes) -> None:
    axes.set_ylim(bottom=0)
    as_dates(axes)
    axes.yaxis.set_major_formatter("{x:,.10g}")
