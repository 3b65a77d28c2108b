"""Rows of a pivot table that add up its other rows, which Meta's reports mark with `All`."""

from collections import Counter

import polars as pl

from adcast.exposure.sources.names import is_segment
from adcast.exposure.sources.reports.layout import Layout

ALL = r"(?i)^(?:all|alle|tous|toutes|tout|tod[oa]s?|tutt[eio])$"
_AGREEING = 0.9  # the share of such rows that must equal a sum, since an ad set may really be called All


def without_subtotals(rows: pl.DataFrame, layout: Layout, cleaning: Counter[str]) -> pl.DataFrame:
    names = ["ad_id", *layout.levels, *(layout.place(name) for name in layout.others if is_segment(name))]
    marks = rows.select(pl.col(names).str.contains(ALL).fill_null(False))
    is_marked = marks.select(pl.any_horizontal(names)).to_series()
    is_subtotal = pl.repeat(False, len(rows), eager=True)
    for kind in marks.filter(is_marked).unique().iter_rows(named=True):
        is_of_kind = marks.select(pl.all_horizontal(pl.col(name) == kind[name] for name in names)).to_series()
        keys = ["file", "moment", *(name for name in names if not kind[name])]
        sums = rows.filter(~is_marked).group_by(keys).agg(pl.sum("impressions"))
        shown = rows.filter(is_of_kind, pl.col("impressions") > 0)
        if len(shown.join(sums, on=sums.columns, how="semi", nulls_equal=True)) > _AGREEING * len(shown):
            is_subtotal |= is_of_kind
    cleaning["subtotals dropped"] = int(is_subtotal.sum())
    return rows.filter(~is_subtotal)
