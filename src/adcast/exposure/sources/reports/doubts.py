"""Warnings of reports that can be read, but may not mean what they seem to."""

import numpy as np
import polars as pl

from adcast.core.errors import listing, quoted
from adcast.core.findings import warn
from adcast.data.chunk import TOTAL, Chunk
from adcast.exposure.describing.averages import known_mean
from adcast.exposure.history import History
from adcast.exposure.planning.budgets import spent_of_budgets
from adcast.exposure.sources.names import bare, usual_for
from adcast.exposure.sources.reports.layout import Layout
from adcast.exposure.sources.reports.rows import named
from adcast.exposure.sources.reports.subtotals import ALL

_ROUNDED_ID = r"^\d[.,]\d{1,5}E\+\d\d$"  # as a spreadsheet saves a long number
_SPENT_OF_CENTS = (0.005, 0.015)  # the share of a budget in cents that seems spent when all of it is


def warn_of_rows(chunks: list[Chunk], rows: pl.DataFrame, layout: Layout) -> None:
    """`rows` are what was kept of the chunks."""
    _warn_of_rounded_ids(chunks, layout)
    _warn_of_campaigns_with_no_ads(chunks, rows, layout)
    _warn_of_currencies(rows, layout)


def _warn_of_rounded_ids(chunks: list[Chunk], layout: Layout) -> None:
    if "ad_id" not in layout.columns:
        return
    for chunk in chunks:
        ids = layout.columns.cells(chunk, "ad_id")
        if ids.dtype == pl.String and len(rounded := ids.filter(ids.str.contains(_ROUNDED_ID))):
            warn(
                f"{chunk.origin.name}: a spreadsheet has rounded ids, as in {quoted(rounded[0])}, so several ads may "
                "be taken for one; export the report again, or choose a column of names with --ad-id"
            )
            return


def _warn_of_campaigns_with_no_ads(chunks: list[Chunk], rows: pl.DataFrame, layout: Layout) -> None:
    """Rows with no ad are dropped as totals, but a Performance Max campaign has no ad groups, and so no other rows."""
    for level in (level for level in ("campaign", "campaign_id") if level in layout.parents):
        names = pl.concat(named(layout.columns.texts(chunk, level)) for chunk in chunks).drop_nulls().unique().sort()
        lost = names.filter(~names.is_in(rows[level].implode()) & ~names.str.contains(TOTAL) & ~names.str.contains(ALL))
        if len(lost):
            warn(
                f"the rows of {listing(lost, 3)} have no {quoted(layout.columns.names['ad_id'])}, so they are in no "
                f"forecast; to forecast whole campaigns, give --ad-id {quoted(layout.columns.names[level])}"
            )


def _warn_of_currencies(rows: pl.DataFrame, layout: Layout) -> None:
    for name in usual_for("currency", list(layout.others)):
        currencies = rows[layout.place(name)].drop_nulls().unique().sort()
        if len(currencies) > 1:
            warn(
                f"the report has amounts in {listing(currencies)}, which are not converted, so totals of spend and "
                f"revenue mix them; add up by {quoted(name)}, or fit a model for each"
            )


def warn_of_cents(history: History) -> None:
    """Meta's interface gives `daily_budget` in cents, beside spend in whole units."""
    if not {"budget", "spend"} <= history.daily.keys() or bare(name := history.names["budget"]) != "dailybudget":
        return
    used = known_mean((spent_of_budgets(history) / history.daily["budget"])[:, -7:], axis=1)
    least, most = _SPENT_OF_CENTS
    if (used > 0).any() and least < np.median(used[used > 0]) < most:
        warn(
            f"{quoted(name)} is about 100 times what ads spend, so no budget is taken to hold them back; if it is in "
            "cents, as Meta's interface gives it, divide it by 100 before asking what another budget would do"
        )
