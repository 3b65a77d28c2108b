"""Files sorted into reports. A report is all the rows of one platform at one level, in however many files."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note
from adcast.data.chunk import Chunk
from adcast.data.source import Data
from adcast.exposure.history import LEVELS, MONEY, VOLUMES
from adcast.exposure.options import ExposureOptions
from adcast.exposure.platforms import UNKNOWN, letters
from adcast.exposure.sources.names import is_segment
from adcast.exposure.sources.reports.accounts import OTHER_PLATFORM, platforms_of
from adcast.exposure.sources.reports.checks import checked, with_results_as_conversions
from adcast.exposure.sources.reports.dates import lacks_years, with_whole_dates
from adcast.exposure.sources.reports.files import read_files, title
from adcast.exposure.sources.reports.layout import ReportLayout, depth
from adcast.exposure.sources.reports.rows import OTHER, parse_rows, with_categoricals
from adcast.exposure.sources.reports.totals import without_subtotals

_ID_OF: dict[str | None, str] = {"campaign": "campaign_id", "ad_group": "ad_group_id", "ad_name": "ad_id"}


@dataclass
class Report:
    platform: str | None  # None if nothing says, and there is no other
    layouts: list[ReportLayout] = field(default_factory=list)
    files: dict[int, Chunk] = field(default_factory=dict)  # without their cells, by their number in the rows' `file`
    parts: list[pl.DataFrame] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)  # in which each column of money is written

    @cached_property
    def rows(self) -> pl.DataFrame:
        rows = pl.concat(self.parts, how="diagonal_relaxed")
        return rows.with_columns(pl.col("second").fill_null(0)) if "second" in rows.columns else rows

    @property
    def title(self) -> str:
        name = title(list(self.files.values()))
        return f"{self.platform} in {name}" if "platform" in self.layouts[0].names else name

    @cached_property
    def names(self) -> dict[str, str]:
        return {role: name for layout in reversed(self.layouts) for role, name in layout.names.items()}

    @cached_property
    def volume(self) -> str:
        """The first measure that says how much an ad ran, and that has figures."""
        present = [role for role in VOLUMES if role in self.rows.columns]
        return next((role for role in present if self.rows[role].sum() > 0), present[0])

    @property
    def levels(self) -> list[str]:
        return [role for role in LEVELS if role in self.names and role != "platform"]

    @property
    def parents(self) -> list[str]:
        """The levels above an ad, coarsest first. Each is by its id, if every file has one, since names change."""
        filled = [role for role in self.levels if all(role in part and part[role].count() for part in self.parts)]
        above = [role for role in filled if depth(role) < depth(self.layouts[0].ad_role)]
        return [role for role in above if f"{role}_id" not in filled]

    @property
    def others_of_every_file(self) -> list[str]:
        return [name for name in self.layouts[0].others if all(name in layout.others for layout in self.layouts)]

    def files_without(self, role: str) -> list[int]:
        return [file for part in self.parts if role not in part.columns for file in part["file"].unique()]

    @cached_property
    def spans(self) -> dict[int, tuple[int, int]]:
        """Each file's first and last day."""
        if len(self.files) == 1:
            return {next(iter(self.files)): self.rows.select(first=pl.min("day"), last=pl.max("day")).row(0)}
        spans = self.rows.group_by("file").agg(first=pl.min("day"), last=pl.max("day"))
        return {file: (first, last) for file, first, last in spans.rows()}

    @property
    def last_days(self) -> dict[int, int]:
        return {file: last for file, (_, last) in self.spans.items()}

    @property
    def order_of_files(self) -> dict[int, int]:
        """By the last day that each reaches, and then by name."""
        return {file: place for place, file in enumerate(sorted(self.spans, key=lambda n: (self.spans[n][1], n)))}


def reports_in(data: Data, options: ExposureOptions, cleaning: Counter[str]) -> list[Report]:
    # Cells as text take several times the memory of what is made of them, so each step lets go of those before it.
    files, layouts = _with_layouts(read_files(data, options), options)
    files = [with_categoricals(file, layout) for file, layout in zip(files, layouts, strict=True)]
    tables = [_rows(file, layout, options, cleaning) for file, layout in zip(files, layouts, strict=True)]
    files = [Chunk(file.frame.clear(), file.origin, np.empty(0, np.int64)) for file in files]

    # Rows are checked together if they are of one platform and layout, and the user gives them the same units.
    batches: dict[tuple[object, ...], _Batch] = {}
    used_units: set[str] = set()
    for number, named in enumerate(platforms_of(files, layouts, tables)):
        file, layout = files[number], layouts[number]
        for platform, part in _by_platform(tables[number].with_columns(file=pl.lit(number, pl.Int32)), named).items():
            roles = _roles_of_units(options, platform, file, layout)
            used_units |= roles.keys()
            batch = _Batch(platform, layout, {role: options.unit[key] for key, role in roles.items()})
            batch = batches.setdefault((platform, id(layout), *roles), batch)
            batch.files[number] = file
            batch.parts.append(part)
    if not batches:
        raise AdcastError(f"{title(files)} has no rows")
    for key in options.unit.keys() - used_units:
        money = dict.fromkeys(layout.names[role] for layout in layouts for role in MONEY if role in layout.names)
        raise AdcastError(f"unit {quoted(key)} names no column of money; there are {listing(money) or 'none'}")

    reports: dict[tuple[str | None, str | None], Report] = {}
    for batch in sorted(batches.values(), key=lambda batch: batch.layout.ad_role in _ID_OF):  # those with ids first
        role = batch.layout.ad_role
        by_ids = reports.get((batch.platform, _ID_OF[role])) if role in _ID_OF else None
        if by_ids and (parts := _with_ids(batch.parts, str(role), by_ids)):
            _add(by_ids, replace(batch, parts=parts), options, cleaning)
        else:
            _add(reports.setdefault((batch.platform, role), Report(batch.platform)), batch, options, cleaning)
    _refuse_two_levels(list(reports.values()))
    return list(reports.values())


@dataclass
class _Batch:
    platform: str | None
    layout: ReportLayout
    units: dict[str, str]  # the user's, by role
    files: dict[int, Chunk] = field(default_factory=dict)
    parts: list[pl.DataFrame] = field(default_factory=list)


def _with_layouts(files: list[Chunk], options: ExposureOptions) -> tuple[list[Chunk], list[ReportLayout]]:
    """The files, with whole dates; and the layout of each. Those with the same headers share one."""
    if options.year and not any(map(lacks_years, files)):
        raise AdcastError(f"the dates of {title(files)} have years, so year would change nothing")
    alike: dict[frozenset[str], list[int]] = defaultdict(list)
    for number, file in enumerate(files):
        alike[frozenset(file.frame.columns)].append(number)
    dated: dict[int, Chunk] = {}
    layouts: dict[int, ReportLayout] = {}
    for numbers in alike.values():
        own = with_whole_dates([files[number] for number in numbers], options.year)
        layout = ReportLayout.find(own, options)
        _note_layout(own, layout)
        dated |= dict(zip(numbers, own, strict=True))
        layouts |= dict.fromkeys(numbers, layout)
    return [dated[number] for number in sorted(dated)], [layouts[number] for number in sorted(layouts)]


def _note_layout(files: list[Chunk], layout: ReportLayout) -> None:
    source = "" if layout.platform is UNKNOWN else f" is from {layout.platform.name}"
    roles = [f"{role} from {quoted(name)}" for role, name in layout.names.items()]
    roles += [f"status from {listing(layout.statuses)}"] * bool(layout.statuses)
    note(f"{title(files)}{source}: {', '.join(roles)}")


def _rows(file: Chunk, layout: ReportLayout, options: ExposureOptions, cleaning: Counter[str]) -> pl.DataFrame:
    """A file's rows, without their subtotals."""
    levels = [role for role in layout.levels if layout.names[role] != layout.names.get("ad_id")]
    segments = [OTHER + name for name in layout.others if is_segment(name)]
    rows = parse_rows(file, layout, options, cleaning)
    return without_subtotals(rows, [*levels, "ad_id"], segments, layout.volume, cleaning)


def _by_platform(rows: pl.DataFrame, platform: str | None) -> dict[str | None, pl.DataFrame]:
    """A column of platforms divides a file's rows."""
    if rows.is_empty():
        return {}
    if "platform" not in rows.columns:
        return {platform: rows}
    parts = rows.with_columns(pl.col("platform").fill_null(OTHER_PLATFORM)).partition_by("platform")
    return {part["platform"][0]: part.drop("platform") for part in parts}


def _with_ids(parts: list[pl.DataFrame], naming: str, report: Report) -> list[pl.DataFrame] | None:
    """Rows that only name their ads take the ids that `report` has for those names. None if names do not tell."""
    known = pl.concat(report.parts, how="diagonal_relaxed")
    keys = [level for level in LEVELS if level in known.columns and all(level in part.columns for part in parts)]
    if naming not in keys:
        return None
    ids = known.select(*keys, id="ad_id").unique()
    if ids.select(keys).is_duplicated().any():
        return None
    joined = [part.join(ids, on=keys, how="left", nulls_equal=True, maintain_order="left") for part in parts]
    return [part.with_columns(ad_id=pl.coalesce("id", "ad_id")).drop("id") for part in joined]


def _add(report: Report, batch: _Batch, options: ExposureOptions, cleaning: Counter[str]) -> None:
    layout = batch.layout
    report.layouts.append(layout)
    report.files |= batch.files
    named = {
        role for role, names in options.columns.items() if letters(layout.names.get(role, "")) in map(letters, names)
    }
    rows = pl.concat(batch.parts, how="diagonal_relaxed")
    rows, units = checked(rows, layout, report.title, batch.units, named, options.currency)
    report.parts.append(with_results_as_conversions(rows, layout, cleaning))
    report.units |= {layout.names[role]: unit for role, unit in units.items()}


def _roles_of_units(
    options: ExposureOptions, platform: str | None, file: Chunk, layout: ReportLayout
) -> dict[str, str]:
    """The role that each of the user's units is for. It names a role or a column, perhaps after a platform or file."""
    scopes = {"", letters(platform or ""), letters(PurePath(file.origin.name).name)}
    found = {}
    for key in sorted(options.unit, key=lambda key: ":" in key):
        scope, _, name = key.rpartition(":")
        for role in (role for role in MONEY if role in layout.names and letters(scope) in scopes):
            if letters(name) in (role, letters(layout.names[role])):
                found[key] = role
    return found


def _refuse_two_levels(reports: list[Report]) -> None:
    """A report by campaign and one by ad group, of the same campaigns, would count everything twice."""
    for place, one in enumerate(reports):
        for other in (other for other in reports[:place] if other.platform == one.platform):
            levels = [level for level in ("campaign_id", "campaign") if level in one.names and level in other.names]
            for level in levels or {"ad_id"} & one.names.keys() & other.names.keys():
                shared = set(one.rows[level].drop_nulls().unique()) & set(other.rows[level].drop_nulls().unique())
                if shared:
                    raise AdcastError(
                        f"{other.title} is by {quoted(other.names['ad_id'])} and {one.title} by "
                        f"{quoted(one.names['ad_id'])}, and both have {listing(sorted(shared), 3)}; give one of them, "
                        f"or read both at one level with --ad-id {quoted(one.names[level])}"
                    )
