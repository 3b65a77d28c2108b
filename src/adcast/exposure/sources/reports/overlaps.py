"""Exports that overlap: each day counts once, with its latest figures."""

from collections import Counter

import polars as pl

from adcast.core.findings import warn
from adcast.data.cells.leftovers import BadCell
from adcast.data.cells.numbers import numbers_of
from adcast.exposure.sources.names import bare, is_segment
from adcast.exposure.sources.reports.layout import Layout

_MANY_ROWS_A_DAY = 1.5
_LARGEST_REVISION = 0.25  # the median figure changes by less than this share between two exports


def latest_figures(rows: pl.DataFrame, layout: Layout, cleaning: Counter[str]) -> pl.DataFrame:
    """The later export is the one that says so, or else reaches the later day, or else comes later by name."""
    stated = [pl.col("exported").dt.date()] if "exported" in rows.columns else []
    order = pl.struct(*stated, pl.col("day").max().over("file"), "file")
    given = rows.with_columns(export=order.rank("dense")).sort("day", "export", maintain_order=True)
    figures = [name for name in given.columns if name not in ("file", "exported", "export")]
    rows = given.unique(figures, keep="last", maintain_order=True)
    cleaning["repeated rows dropped"] = len(given) - len(rows)
    if rows["export"].n_unique() == 1:
        _warn_of_unexplained_rows(rows, layout)
        return rows
    figure = ["ad_id", "moment", *_segments(rows, layout)]
    latest = rows.filter(pl.col("export") == pl.col("export").max().over(figure))
    if len(latest) < len(rows):
        cleaning["rows dropped that a later export revises"] = len(rows) - len(latest)
        _warn_of_large_revisions(rows, figure)
    return latest


def _segments(rows: pl.DataFrame, layout: Layout) -> list[str]:
    """The columns that divide an ad's day: by their name, or since their words differ within one export's."""
    day = ["export", "ad_id", "moment"]
    divided = rows.filter(pl.len().over(day) > 1)

    def divides(place: str) -> bool:
        return bool(divided.select((pl.col(place).n_unique().over(day) > 1).any()).item()) and _has_words(rows[place])

    places = {name: layout.place(name) for name in layout.others if name not in layout.statuses}
    return [place for name, place in places.items() if is_segment(name) or divides(place)]


def _has_words(texts: pl.Series) -> bool:
    try:
        numbers_of(texts.unique())
    except BadCell:
        return True
    return False


def _warn_of_unexplained_rows(rows: pl.DataFrame, layout: Layout) -> None:
    days = len(rows.select("ad_id", "moment").unique())
    has_ids = any(bare(name).endswith("id") for name in layout.others)
    if len(rows) > _MANY_ROWS_A_DAY * days and not (has_ids or _segments(rows, layout)):
        warn(
            "many ads have several rows for one day, and no column tells them apart, so they are added up; if they "
            "are from exports that overlap, give those as separate files, or add a column export_date"
        )


def _warn_of_large_revisions(rows: pl.DataFrame, figure: list[str]) -> None:
    """An export's last day may have been under way, so it is not judged."""
    settled = rows.filter(pl.col("day") < pl.col("day").max().over("export"))
    sums = settled.group_by("export", *figure).agg(pl.col("impressions").sum())
    spread = 1 - pl.col("impressions").min() / pl.col("impressions").max()
    changes = sums.group_by(figure).agg(pl.len(), change=spread).filter(pl.col("len") > 1, pl.col("change").is_finite())
    if (changes.select(pl.col("change").median()).item() or 0) > _LARGEST_REVISION:
        warn(
            "files give very different impressions for the same ads and days, and only the latest counts; "
            "if they are of different accounts or devices, add a column that says so"
        )
