"""Which files are of one platform's account, so that the days which they share count once.

Headers and file names tell, where they name a platform. Where they do not, the ads and their figures do.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

import polars as pl

from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note
from adcast.data.chunk import Chunk
from adcast.exposure.history import VOLUMES
from adcast.exposure.platforms import named_by
from adcast.exposure.sources.names import bare
from adcast.exposure.sources.reports.files import title
from adcast.exposure.sources.reports.layout import ReportLayout

OTHER_PLATFORM = "other"
_NAMING = ("campaign_id", "campaign", "ad_group_id", "ad_group", "ad_id")
_REVISED = 0.02  # two exports of a settled day differ by less than this share
_SIZEABLE = 30  # figures as large are not alike by chance
_FEWEST_DAYS = 3  # for equal totals to be no accident


@dataclass
class _Exports:
    """Files with the same headers, and the same name for their platform or none."""

    layout: ReportLayout
    platform: str
    files: list[Chunk] = field(default_factory=list)
    parts: list[pl.DataFrame] = field(default_factory=list)

    @cached_property
    def rows(self) -> pl.DataFrame:
        return pl.concat(self.parts, how="diagonal_relaxed")


def platforms_of(files: list[Chunk], layouts: list[ReportLayout], rows: list[pl.DataFrame]) -> list[str | None]:
    """Each file's, or None for all if nothing names or divides them. `rows` are each file's, parsed."""
    named = _named_platforms(files, layouts)
    if not any(named) and all(_are_alike(layouts[0], layout) for layout in layouts):
        return [None] * len(files)
    groups: dict[tuple[int, str], _Exports] = {}
    for file, layout, platform, own_rows in zip(files, layouts, named, rows, strict=True):
        group = groups.setdefault((id(layout), platform), _Exports(layout, platform))
        group.files.append(file)
        group.parts.append(own_rows)
    for group in groups.values():
        group.platform = group.platform or _platform_among(group, [own for own in groups.values() if own.platform])
    if not any(named) and len({group.platform for group in groups.values()}) == 1:
        return [None] * len(files)
    return [groups[id(layout), platform].platform for layout, platform in zip(layouts, named, strict=True)]


def _platform_among(unnamed: _Exports, others: list[_Exports]) -> str:
    """That of the files with the same ads, or else of those whose headers are alike, or else one of its own."""
    same = [other for other in others if _are_one_account(unnamed, other)]
    if len({other.platform for other in same}) == 1:
        note(f"{title(unnamed.files)} has the same ads as {title(same[0].files)}, so both are taken for one account's")
        return same[0].platform
    alike = {other.platform for other in others if _are_alike(unnamed.layout, other.layout)}
    return alike.pop() if len(alike) == 1 else _stem(unnamed.files[0])


def _stem(file: Chunk) -> str:
    """A file's name, less a date or a number."""
    stem = PurePath(file.origin.name).name.split(".")[0]
    return stem if stem.startswith("table ") else re.sub(r"[\W\d_]+$", "", stem) or OTHER_PLATFORM


def _named_platforms(files: list[Chunk], layouts: list[ReportLayout]) -> list[str]:
    """By each file's headers, or else by its name or folder. Names also part files whose headers are alike."""
    keys = [layout.platform.key for layout in layouts]
    if len(files) == 1:
        return keys
    paths = [PurePath(file.origin.name) for file in files]
    in_one_folder = len({path.parent for path in paths}) == 1
    hints = [
        named_by(path.name.split(".")[0]) or (None if in_one_folder else named_by(path.parent.name)) for path in paths
    ]
    hinted = {key: {hint.key for own, hint in zip(keys, hints, strict=True) if hint and own == key} for key in {*keys}}
    return [
        hint.key if hint and (not key or len(hinted[key]) > 1) else key for key, hint in zip(keys, hints, strict=True)
    ]


def _are_alike(one: ReportLayout, other: ReportLayout) -> bool:
    """Whether they have the same header for each role that both have."""
    return one is other or all(
        bare(one.names[role]) == bare(other.names[role]) for role in one.names.keys() & other.names
    )


def _are_one_account(first: _Exports, second: _Exports) -> bool:
    """Whether they have mostly the same ads or campaigns, with the same figures on any days that both cover.

    Names alone do not show it, since advertisers give their campaigns on each platform the same ones.
    """
    one, other = first.rows, second.rows
    volume = next((name for name in VOLUMES if name in one.columns and name in other.columns), None)
    if volume is None or one.is_empty() or other.is_empty() or "platform" in (*one.columns, *other.columns):
        return False
    for level in (name for name in _NAMING if name in one.columns and name in other.columns):
        names = [{*rows[level].drop_nulls().unique()} for rows in (one, other)]
        if 2 * len(names[0] & names[1]) > min(map(len, names)):
            changes = _changes(one, other, [level, "day"], volume)
            return changes.is_empty() or 2 * (changes < _REVISED).sum() > len(changes)
    changes = _changes(one, other, ["day"], volume)
    if len(changes) >= _FEWEST_DAYS and 2 * (changes == 0).sum() > len(changes):
        raise AdcastError(
            f"{title(first.files)} and {title(second.files)} have the same {quoted(volume)} each day under different "
            "names, so all would count twice; give one of them, or choose a column that both have with --ad-id"
        )
    return False


def _changes(one: pl.DataFrame, other: pl.DataFrame, keys: list[str], volume: str) -> pl.Series:
    """The shares by which the larger figures that both have differ. A last day may have been under way in either."""
    first, second = (
        rows.filter(pl.col("day") < pl.max("day")).group_by(keys).agg(pl.sum(volume)) for rows in (one, other)
    )
    both = first.join(second, on=keys).drop(keys)
    sizes = both.select(least=pl.min_horizontal(pl.all()), most=pl.max_horizontal(pl.all())).filter(pl.col("most") > 0)
    larger = sizes.filter(pl.col("most") >= pl.median("most").clip(upper_bound=_SIZEABLE))
    return 1 - larger["least"] / larger["most"]
