"""Several rows for one ad and day: segments to add up, or the same figures written again, which count once."""

import math
import re
from collections import Counter

import numpy as np
import polars as pl

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note
from adcast.data.cells.numbers import numbers_of
from adcast.data.cells.per_cell import BadCell
from adcast.exposure.history import MEASURES, VOLUMES
from adcast.exposure.sources.names import bare, is_segment
from adcast.exposure.sources.reports.categorical import first_rows, places_among
from adcast.exposure.sources.reports.dates import SECONDS_A_DAY
from adcast.exposure.sources.reports.report import Report
from adcast.exposure.sources.reports.rows import OTHER

_ONE_LOAD = 60  # seconds, within which a loader that stamps each row apart writes those of one ad and day
_ROWS_IN_A_BATCH = 3  # at least, where a loader gives a whole batch one stamp
_SECONDS_AN_HOUR = 3600
_LARGEST_REVISION = 0.25  # the median figure changes by less than this share between two exports
_NEARLY_ALL = 0.9
_SIZEABLE = 30  # rows as large are not alike by chance
_CLOSE = 0.1  # rows this close in size may be one figure and its revision
_DOUBLED = 1.5
_FEWEST_TO_SHOW_A_SPLIT = 5  # days of an ad with rows that differ
_FEWEST_ADS = 3  # to show that whole days were written again
_KINDS_OF_CONVERSION = re.compile("conversion|action|goal|event")
_CHOICES = "add them up with --repeats add, or keep the last with --repeats latest"


def counted_once(rows: pl.DataFrame, report: Report, repeats: str | None, cleaning: Counter[str]) -> pl.DataFrame:
    """Rows that can all be added up. `repeats` is what the user says of those that no column tells apart."""
    shared = [OTHER + name for name in report.others_of_every_file]
    keys = ["ad", "day", *["second"] * ("second" in rows.columns), *filter(_is_segment, shared)]
    is_crowded = _shares_keys(rows, keys)
    if not is_crowded.any():
        return rows
    alone, crowded = rows.filter(~is_crowded), rows.filter(is_crowded)
    dividers = _dividers(crowded, keys)
    if "exported" not in rows.columns and (stamp := _stamp_among(dividers, crowded)):
        note(f"{report.title}: {quoted(stamp.removeprefix(OTHER))} is taken for the time at which each row was loaded")
        crowded = crowded.with_columns(exported=_seconds(crowded[stamp]))
        dividers = _dividers(crowded.drop(stamp), keys)
    if repeats != "add" or "exported" in crowded.columns:
        latest = _of_latest_exports(crowded, keys + [name for name in dividers if name in shared], report, repeats)
        cleaning["rows dropped that a later export revises"] += len(crowded) - len(latest)
        crowded = latest
    if repeats != "add":
        once = _without_repeats(crowded, alone, keys + dividers, report, repeats)
        cleaning["repeated rows dropped"] += len(crowded) - len(once)
        crowded = once
    return pl.concat([alone, _without_repeated_measures(crowded, keys, dividers, report).select(alone.columns)])


def _is_segment(column: str) -> bool:
    return is_segment(column.removeprefix(OTHER))


def _shares_keys(rows: pl.DataFrame, keys: list[str]) -> Array:
    """Whether another row has the same keys. Counting in an array is much quicker than hashing, where it fits."""
    places = []
    for cells in rows.select(keys):
        is_text = cells.dtype == pl.Categorical
        numbers = places_among(cells, first_rows(cells)) if is_text else cells.fill_null(0).to_numpy()
        places.append(numbers - least if (least := numbers.min()) else numbers)
    sizes = [int(own.max()) + 1 for own in places]
    if math.prod(sizes) > 8 * len(rows):
        return rows.select(keys).is_duplicated().to_numpy()
    cells_of_rows = places[0].astype(np.int64)
    for own, size in zip(places[1:], sizes[1:], strict=True):
        cells_of_rows *= size
        cells_of_rows += own
    is_taken = np.zeros(math.prod(sizes), bool)
    is_taken[cells_of_rows] = True
    if np.count_nonzero(is_taken) == len(rows):
        return np.zeros(len(rows), bool)
    return np.bincount(cells_of_rows)[cells_of_rows] > 1


def _dividers(rows: pl.DataFrame, keys: list[str]) -> list[str]:
    """The columns of words or ids that differ between the rows of an ad's day in one export."""
    others = [name for name in rows.columns if name.startswith(OTHER) and name not in keys]
    if not others:
        return []
    export = [pl.col("file"), *[pl.col("exported") // _SECONDS_AN_HOUR] * ("exported" in rows.columns)]
    varies = rows.group_by(*keys, *export).agg(pl.col(others).n_unique() > 1).select(pl.col(others).any())
    return [
        name
        for name in others
        if varies[name][0] and (_is_segment(name) or bare(name).endswith("id") or _has_words(rows[name]))
    ]


def _stamp_among(dividers: list[str], rows: pl.DataFrame) -> str | None:
    """A column of times, whatever its name, if rows are mostly from after their own day. An hour of that day is not."""
    ends = (rows["day"].cast(pl.Int64) + 1) * SECONDS_A_DAY
    return next((name for name in dividers if 2 * (_seconds(rows[name]) >= ends).sum() > len(rows)), None)


def _seconds(cells: pl.Series) -> pl.Series:
    """Since 1970. It is null for a text that is no date or time as ISO 8601 and databases write them."""
    firsts = first_rows(cells)
    texts = cells.gather(firsts).cast(pl.String).str.replace(r"^(\d{4}-\d\d-\d\d)$", "$1 00:00:00")
    times = texts.str.slice(0, 19).str.replace("T", " ").str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False)
    return times.dt.epoch("s").gather(places_among(cells, firsts))


def _has_words(texts: pl.Series) -> bool:
    try:
        numbers_of(texts.unique().cast(pl.String))
    except BadCell:
        return True
    return False


def _of_latest_exports(rows: pl.DataFrame, figure: list[str], report: Report, repeats: str | None) -> pl.DataFrame:
    """The later export is the one that says so, or else reaches the later day, or else comes later by name."""
    if "exported" in rows.columns:
        stamp = pl.col("exported").fill_null(0)
        stamps_each_row = rows["exported"].n_unique() > len(rows) / _ROWS_IN_A_BATCH
        rows = rows.filter(stamp >= stamp.max().over(figure) - _ONE_LOAD * stamps_each_row)
    if repeats == "add" or rows["file"].n_unique() == 1:
        return rows
    if repeats is None:
        _refuse_files_that_disagree(rows, figure, report)
    order = pl.col("file").replace_strict(report.order_of_files)
    return rows.filter(order == order.max().over(figure))


def _refuse_files_that_disagree(rows: pl.DataFrame, figure: list[str], report: Report) -> None:
    """They may be of two accounts. An export's last day may have been under way, so it is not judged."""
    settled = rows.filter(pl.col("day") < pl.col("file").replace_strict(report.last_days))
    sums = settled.group_by("file", *figure).agg(volume=pl.sum(report.volume))
    changes = sums.group_by(figure).agg(
        pl.len(), change=1 - pl.min("volume") / pl.max("volume"), one=pl.min("file"), other=pl.max("file")
    )
    changes = changes.filter(pl.col("len") > 1, pl.col("change").is_finite())
    for one, other, median, revised in (
        changes.group_by("one", "other")
        .agg(pl.median("change"), revised=(pl.col("change") > 0).mean())
        .sort("one")
        .rows()
    ):
        spans = report.spans[one], report.spans[other]
        if median > _LARGEST_REVISION or (revised > _NEARLY_ALL and spans[0] == spans[1] and median > _CLOSE / 5):
            raise AdcastError(
                f"{report.files[one].origin.name} and {report.files[other].origin.name} give different "
                f"{report.volume} for the same ads and days; if they are of different accounts or devices, add a "
                f"column that says so; or {_CHOICES}"
            )


def _without_repeats(
    rows: pl.DataFrame, alone: pl.DataFrame, figure: list[str], report: Report, repeats: str | None
) -> pl.DataFrame:
    """Rows of one export that no column tells apart are either written again, or segments whose column is lost."""
    rows = rows.with_columns(count=pl.len().over(figure))
    told_apart, rows = rows.filter(count=1).drop("count"), rows.filter(pl.col("count") > 1).drop("count")
    if rows.is_empty():
        return told_apart
    measures = [name for name in ("impressions", *MEASURES) if name in rows.columns]
    volume = pl.col(report.volume)
    groups = rows.group_by(figure).agg(
        most=volume.max(), least=volume.min(), summed=volume.sum(), differ=pl.struct(measures).n_unique() > 1
    )
    if repeats == "latest":
        rows = rows.sort("file", "row").unique(figure, keep="last")
    elif _are_revisions(groups, pl.concat([alone, told_apart]), report):
        rows = rows.sort(*measures, "row").unique(figure, keep="last")  # figures grow as late events arrive
    elif groups["differ"].sum() < max(_FEWEST_TO_SHOW_A_SPLIT, len(groups) / 4):
        rows = rows.unique([*figure, *measures])
    else:
        note(f"{report.title}: ads have several rows a day that no column tells apart, which are added up as segments")
        rows = _without_repeated_days(rows, [*figure, *measures])
    return pl.concat([told_apart, rows])


def _are_revisions(groups: pl.DataFrame, single: pl.DataFrame, report: Report) -> bool:
    """They are if large rows are alike, or if they come on some days only, for all ads, and double those days."""
    large = groups.filter(pl.col("most") >= _SIZEABLE)
    if large.is_empty():
        return False
    if 2 * (large["most"] == large["least"]).sum() > len(large):
        return True
    single = single.filter(pl.col(report.volume) >= _SIZEABLE)
    usual = single.group_by("ad").agg(usual=pl.median(report.volume))
    both = large.join(usual, on="ad")
    if (
        both["ad"].n_unique() < _FEWEST_ADS
        or both.select((pl.col("summed") / pl.col("usual")).median()).item() < _DOUBLED
    ):
        return False
    if single["day"].is_in(large["day"].unique().implode()).sum() > (1 - _NEARLY_ALL) * len(large):
        return False
    if large.select((1 - pl.col("least") / pl.col("most")).median()).item() < _CLOSE:
        return True
    day = np.datetime64(large["day"].sort()[0], "D")
    raise AdcastError(
        f"{report.title} has several rows for each ad on some days only, such as {day}, and no column tells them "
        f"apart; {_CHOICES}"
    )


def _without_repeated_days(rows: pl.DataFrame, alike: list[str]) -> pl.DataFrame:
    """Small segments are alike by chance, but not all those of a day."""
    rows = rows.with_columns(copies=pl.len().over(alike), copy=pl.int_range(pl.len()).over(alike))
    has_enough = (pl.col("copy") == 0).sum() >= _FEWEST_TO_SHOW_A_SPLIT
    times = pl.when(has_enough & (pl.col("copies") % pl.min("copies") == 0).all()).then(pl.min("copies")).otherwise(1)
    return rows.filter(pl.col("copy") < pl.col("copies") // times.over("day")).drop("copies", "copy")


def _without_repeated_measures(
    rows: pl.DataFrame, keys: list[str], dividers: list[str], report: Report
) -> pl.DataFrame:
    """A row for each kind of conversion, or for each label, may repeat the day's impressions, clicks and spend."""
    of_conversions = [name for name in dividers if _KINDS_OF_CONVERSION.search(bare(name))]
    repeating = of_conversions or [name for name in dividers if not _is_segment(name)]
    if not repeating:
        return rows
    figure = [name for name in (*keys, *dividers) if name not in repeating]
    measures = [name for name in (VOLUMES if of_conversions else ("impressions", *MEASURES)) if name in rows.columns]
    repeated = []
    for name in measures:
        groups = rows.filter(pl.col(name) > 0).group_by(figure).agg(pl.len(), is_same=pl.n_unique(name) == 1)
        if (groups.filter(pl.col("len") > 1).select(pl.mean("is_same")).item() or 0) >= _NEARLY_ALL:
            repeated.append(name)
    if report.volume not in repeated:
        return rows
    columns = listing(name.removeprefix(OTHER) for name in repeating)
    note(f"{report.title}: rows that differ in {columns} repeat the same {', '.join(repeated)}, which count once")
    return rows.with_columns(pl.when(pl.col(name).is_first_distinct().over(figure)).then(name) for name in repeated)
