"""The files of Tencent's 2018 contest. In `userFeature.data` a line is `uid 7|age 4|interest1 75 29|...`."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from adcast.core.errors import AdcastError, quoted_cell
from adcast.data.chunk import Origin
from adcast.data.readers.text import read_lines

SINGLES = ("uid", "age", "gender", "education", "consumptionAbility", "LBS", "carrier", "house")
LISTS = ("marriageStatus", "ct", "os", "appIdInstall", "appIdAction", *(f"interest{n}" for n in range(1, 6)))
LISTS += tuple(f"{name}{n}" for name in ("kw", "topic") for n in (1, 2, 3))
AD_COLUMNS = (
    "aid",
    "advertiserId",
    "campaignId",
    "creativeId",
    "creativeSize",
    "adCategoryId",
    "productId",
    "productType",
)
TYPES = dict.fromkeys(SINGLES[1:] + AD_COLUMNS, "category") | dict.fromkeys(LISTS, "list")

_GROUP = rf"(?:(?:{'|'.join(SINGLES)}) +[0-9]+|(?:{'|'.join(LISTS)})(?: +[0-9]+)*) *"
_LINE = rf"^(?:uid +[0-9]+ *(?:\|{_GROUP})*\|?)?$"


def read_users(path: Path, origin: Origin, encoding: str | None) -> Iterator[pl.DataFrame]:
    names = (*SINGLES, *LISTS)
    yield pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    for start, lines in read_lines(path, encoding):
        lines = lines.str.strip_chars()
        if len(malformed := (~lines.str.contains(_LINE)).arg_true()):
            line = quoted_cell(lines[malformed[0]])
            raise AdcastError(f"{path}, line {start + malformed[0]}: {line} is not like `uid 7|age 4|kw1 5 9`")
        barred = ("|" + lines.filter(lines != "")).to_frame("line")
        frame = barred.select(**{name: pl.col("line").str.extract(rf"\|{name} +([0-9][0-9 ]*)") for name in names})
        groups = barred["line"].str.count_matches(r"\|\w+ +[0-9]")
        if len(repeats := (groups != frame.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()).arg_true()):
            raise AdcastError(f"{path}: user {frame['uid'][repeats[0]]} has the same group twice")
        yield frame
