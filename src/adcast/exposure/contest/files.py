"""The contest's test files as plans, and its submission."""

import os
import re
from collections import Counter
from pathlib import Path

import polars as pl

from adcast.core.io.files import replacing
from adcast.data.readers.text import check_encoding, head_lines, read_lines
from adcast.data.source import Data, Source
from adcast.exposure.history import History
from adcast.exposure.sources import tencent2019

# The test files of the preliminary round and of the final, by their number of columns.
_CONTEST_COLUMNS = {
    11: "sample_id ad_id created creative_size industry_id product_type product_id account_id periods targeting bid",
    5: "sample_id ad_id objective bid_type bid",
}
CONTEST_EXTRAS = ("created", "objective", "bid_type")


def contest_source(data: Data, encoding: str | None) -> Source | None:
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


def with_requests(given: pl.DataFrame, folder: Path, history: History, encoding: str | None) -> pl.DataFrame:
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


def write_submission(plans: pl.DataFrame, forecasts: pl.Series, path: Path) -> None:
    """`sample_id,exposure`, with no header."""
    ids = plans["sample_id"] if "sample_id" in plans.columns else pl.int_range(1, len(plans) + 1, eager=True)
    with replacing(path) as draft:
        pl.DataFrame([ids, forecasts]).write_csv(draft, include_header=False, float_precision=4)
