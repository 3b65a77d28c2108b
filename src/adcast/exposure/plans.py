"""Plans: the ads to forecast, as they stand or with other settings."""

import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, listing, note, warn
from adcast.core.schema import Conventions, find_name
from adcast.data.cells.leftovers import BadCell
from adcast.data.chunk import TOTAL, Chunk
from adcast.data.readers.text import check_encoding, head_lines, read_lines
from adcast.data.source import Data, Source
from adcast.exposure.history import History
from adcast.exposure.sources import tencent2019
from adcast.exposure.sources.columns import Columns, as_texts, is_live
from adcast.exposure.targeting import clauses_of, periods_of

# The test files of the preliminary round and of the final, by their number of columns.
_CONTEST_COLUMNS = {
    11: "sample_id ad_id created creative_size industry_id product_type product_id account_id periods targeting bid",
    5: "sample_id ad_id objective bid_type bid",
}
_CONTEST_EXTRAS = ("created", "objective", "bid_type")


def read_plans(
    data: Data, history: History, encoding: str | None = None, with_other_bids: bool = False
) -> pl.DataFrame:
    """A row for each plan, with every setting."""
    source = _contest_source(data, encoding) or Source.of([data] if isinstance(data, dict) else data, encoding=encoding)
    given = pl.concat([_given(chunk, history) for chunk in source], how="diagonal_relaxed")
    if given.is_empty():
        raise AdcastError(f"{source.name} has no plans")
    if source.reader:
        given = _with_requests(given, Path(data).parent, history, encoding)
    known = history.ads.frame.with_columns(ad=pl.int_range(pl.len()))
    standing = given.select("ad_id").join(known, on="ad_id", how="left", maintain_order="left")
    amounts = [name for name in ("bid", "budget") if name in known.columns]
    standing = standing.with_columns(pl.col(amounts).fill_nan(None))
    changed = pl.any_horizontal(pl.lit(with_other_bids), pl.exclude("ad_id", "sample_id", "live").is_not_null())
    plans = standing.with_columns(
        *(
            cells.fill_null(standing[cells.name]) if cells.name in standing.columns else cells
            for cells in given.drop("live")
        ),
        live=given.select(pl.col("live").fill_null(changed | standing["live"].fill_null(True))).to_series(),
    )
    plans = plans if "requests" in plans.columns else plans.with_columns(requests=None)
    return plans.with_columns(
        pl.col("ad").fill_null(-1), pl.col("bid", "budget", "requests").cast(pl.Float64).fill_null(np.nan)
    )


def refuse_bids(history: History) -> None:
    if not history.has_bids:
        raise AdcastError("the history has no bids, so it cannot say how exposure changes with one; leave the bid out")


def _given(chunk: Chunk, history: History) -> pl.DataFrame:
    """What the plans say themselves. An empty cell changes nothing."""
    columns = _columns(chunk, history)
    ids = columns.texts(chunk, "ad_id")
    is_an_ad = ids.is_in(history.ads.frame["ad_id"].implode())
    totals = (ids.str.contains(TOTAL) & ~is_an_ad).fill_null(False)
    if totals.any():
        note(f"{chunk.origin.name}: rows of totals are no plans, and get no forecast")
        chunk = chunk.where(~totals.to_numpy())
    given = {"ad_id": columns.texts(chunk, "ad_id"), "live": pl.repeat(None, len(chunk), dtype=pl.Boolean, eager=True)}
    if len(blanks := given["ad_id"].is_null().arg_true()):
        raise chunk.error(columns.names["ad_id"], blanks[0], "a plan needs an id; a new ad's can be any")
    for role in ("bid", "budget", "requests"):
        if role in columns:
            given[role] = pl.Series(columns.numbers(chunk, role), nan_to_null=True)
    if "bid" in given and given["bid"].count():
        refuse_bids(history)
        if len(zeros := (given["bid"] == 0).arg_true()):
            raise chunk.error(columns.names["bid"], zeros[0], "a bid must be above zero")
    for role, parse in (("targeting", clauses_of), ("periods", periods_of), ("status", _check_status)):
        if role in columns:
            given[role] = _checked(chunk, columns.names[role], columns.texts(chunk, role), parse)
    if "status" in given:
        given["live"] = is_live(given.pop("status"))
    _warn_of_idle_settings(given, history)
    return pl.DataFrame(given | _attributes(chunk, columns, history))


def _columns(chunk: Chunk, history: History) -> Columns:
    """Plans may name them as the history did."""
    own = {role: name for role, name in history.names.items() if role in ("ad_id", "bid", "budget")}
    present = {role: name for role, name in own.items() if chunk.find(name) is not None}
    optional = ["bid", "budget", "status"]
    if history.versions:
        optional += ["targeting", "periods"]
    if "requests" in history.daily:
        optional.append("requests")
    return Columns.find(chunk, ["ad_id"], optional, present, Conventions(), "a header that says {role}")


def _attributes(chunk: Chunk, columns: Columns, history: History) -> dict[str, pl.Series]:
    others = {name: find_name(name, (*history.attributes, "sample_id")) for name in columns.others(chunk)}
    if unused := [name for name, known in others.items() if not known and name not in _CONTEST_EXTRAS]:
        warn(f"{chunk.origin.name}: the history has no setting {listing(unused)}, so that changes nothing")
    return {known: as_texts(chunk.frame[name]) for name, known in others.items() if known}


def _warn_of_idle_settings(given: dict[str, pl.Series], history: History) -> None:
    if "budget" in given and given["budget"].count() and "spend" not in history.daily:
        warn("the history has no spend, so budgets cannot cap the forecast")
    if history.market and history.market.traits and "targeting" in given:
        asked = {name for text in given["targeting"].unique() for name, _ in clauses_of(text)}
        if unknown := sorted(asked - history.market.traits.keys()):
            warn(f"users have no attribute {listing(unknown)}, so targeting on it restricts nothing")


def _check_status(text: str) -> None:
    if is_live(pl.Series([text])).has_nulls():
        raise BadCell("a status is on or off")


def _checked(chunk: Chunk, name: str, texts: pl.Series, parse: Callable[[str], object]) -> pl.Series:
    """Return `texts`, or refuse the first that `parse` cannot read."""
    for text in texts.drop_nulls().unique(maintain_order=True):
        try:
            parse(text)
        except BadCell as error:
            raise chunk.error(name, (texts == text).arg_true()[0], str(error)) from None
    return texts


def _contest_source(data: Data, encoding: str | None) -> Source | None:
    """The contest's test files have tabs and no header."""
    if not (isinstance(data, str | os.PathLike) and Path(data).is_file()):
        return None
    check_encoding(encoding)
    try:
        first = next(iter(head_lines(Path(data), encoding)), "")
    except (UnicodeDecodeError, OSError):
        return None  # the reader will say what is wrong
    names = _CONTEST_COLUMNS.get(first.count("\t") + 1)
    if not (names and re.match(r"\d+\t\d+\t", first)):
        return None
    return Source.headerless([Path(data)], names.split(), encoding)


def _with_requests(given: pl.DataFrame, folder: Path, history: History, encoding: str | None) -> pl.DataFrame:
    """The final round lists the requests that each ad will be a candidate for."""
    if set(tencent2019.STATIC.split()[2:]) <= set(given.columns):
        return tencent2019.single_ids(given, Counter())
    paths = tencent2019.files(folder, "requests")
    if not paths or "requests" not in history.daily:
        return given
    lines = pl.concat(lines for _, lines in read_lines(paths[-1], encoding))
    counts = pl.DataFrame(
        {"ad_id": lines.str.extract(r"^(\d+)"), "requests": lines.str.count_matches(",", literal=True)}
    )
    joined = given.join(counts.group_by("ad_id").sum(), on="ad_id", how="left", maintain_order="left")
    return joined.with_columns(pl.col("requests").fill_null(0))
