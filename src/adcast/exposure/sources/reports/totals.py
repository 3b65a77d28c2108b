"""Rows that add up other rows: a report's totals, and a pivot table's subtotals."""

from collections import Counter

import polars as pl

from adcast.core.compute import threads
from adcast.core.errors import listing
from adcast.core.findings import note
from adcast.exposure.sources.names import any_of
from adcast.exposure.sources.reports.categorical import containing

_TOTAL = rf"^\s*{any_of('total')}\s*"
_PART_OF_AN_ACCOUNT = r"(?i:all\b|account$|filtered|search$|display|other)"
LABELLED_TOTAL = rf"{_TOTAL}(?:[:\uff1a]|-\s*{_PART_OF_AN_ACCOUNT})"  # "Total - Gym" is a campaign of the brand Total
ANY_TOTAL = rf"{_TOTAL}(?:[:\uff1a-]|$)"
SUMMING = rf"{_TOTAL}$|^{any_of('all')}$"  # could also be a name
NO_NAME = "(no name)"
_ROUNDING = 0.02  # a total may be that of figures with more digits than are shown
_FEWEST_SUMMED = 8  # rows, for an equal sum to be no accident


def is_total(names: pl.Series) -> pl.Series:
    return names.str.contains(rf"{LABELLED_TOTAL}|{_TOTAL}$").fill_null(False)


def grand_total(volumes: pl.Series) -> int | None:
    """The first or the last row, if it is the sum of all the others, whatever it is called."""
    if len(volumes) <= _FEWEST_SUMMED:
        return None
    half = float(volumes.sum()) / 2
    row = next((row for row in (0, len(volumes) - 1) if abs((volumes[row] or 0) - half) <= 1e-6 * half), None)
    return row if row is not None and (volumes > 0).sum() > _FEWEST_SUMMED else None


def without_subtotals(
    rows: pl.DataFrame, naming: list[str], segments: list[str], volume: str, cleaning: Counter[str]
) -> pl.DataFrame:
    """`naming` are the levels and then the ad. A row that has "All", "Total" or nothing in one may be a subtotal.

    It is one if it equals the rows under it. If not, it is real: an ad set may be called All, and a Performance Max
    campaign has no ad groups. Such a campaign becomes one ad.
    """
    has_no_ad = rows["ad_id"].is_null()
    columns = [*naming, *(name for name in segments if rows[name].count())]

    def mark(name: str) -> pl.Series:
        is_blank = rows[name].is_null()
        return containing(rows[name], SUMMING) | (is_blank & has_no_ad if name in naming else is_blank)

    marks = dict(zip(columns, threads.each(mark, columns), strict=True))
    if not any(own.any() for own in marks.values()):
        return rows
    marked = pl.DataFrame(marks)
    rows = rows.with_columns(is_subtotal=False, place=pl.int_range(pl.len()))
    for kind in sorted(marked.unique().rows(named=True), key=lambda kind: sum(kind.values())):
        if any(kind.values()):
            named = [name for name in marks if not kind[name]]
            is_of_kind = marked.select(pl.all_horizontal(pl.col(name) == kind[name] for name in marks)).to_series()
            is_under = marked.select(~pl.any_horizontal(False, *named)).to_series() & ~is_of_kind & ~rows["is_subtotal"]
            found = _subtotals(rows.filter(is_of_kind), rows.filter(is_under), named, volume)
            rows = rows.with_columns(rows["is_subtotal"].clone().scatter(found, True))
    cleaning["subtotals dropped"] += int(rows["is_subtotal"].sum())
    return _with_every_ad_named(rows.filter(~pl.col("is_subtotal")).drop("is_subtotal", "place"), naming)


def _subtotals(candidates: pl.DataFrame, under: pl.DataFrame, named: list[str], volume: str) -> pl.Series:
    """The places of those that equal the rows under them on most days. A filter may hide some of an account's rows."""
    keys = [name for name in ("file", "exported", "day", "second") if name in under.columns] + named
    sums = under.group_by(keys).agg(summed=pl.sum(volume))
    own, summed = pl.col(volume).fill_null(0), pl.col("summed")
    agrees = (own >= (1 - _ROUNDING) * summed) & (own <= (1 + _ROUNDING) * summed if named else True)
    judged = candidates.join(sums, on=keys, how="left", nulls_equal=True)
    telling = agrees.fill_null(False).filter(own > 0).mean().fill_null(summed.is_not_null().any() | (not named))
    return judged.filter((telling.over(named) if named else telling) > 0.5)["place"]


def _with_every_ad_named(rows: pl.DataFrame, naming: list[str]) -> pl.DataFrame:
    """Rows with no ad take the name of their finest level, and are marked `has_no_ad`."""
    has_no_ad = rows["ad_id"].is_null()
    if not has_no_ad.any():
        return rows
    rows = rows.with_columns(ad_id=pl.coalesce(*reversed(naming), pl.lit(NO_NAME, pl.Categorical)), has_no_ad=has_no_ad)
    names = rows["ad_id"].filter(has_no_ad).unique().cast(pl.String).sort()
    note(f"rows that name no ad, as those of Performance Max do, are one ad for each of {listing(names, 5)}")
    return rows
