"""Files sorted into reports. A report is all the rows of one platform at one level, in however many files."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

import polars as pl

from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note
from adcast.data.chunk import Chunk
from adcast.exposure.history import LEVELS, MONEY, VOLUMES
from adcast.exposure.options import ExposureOptions
from adcast.exposure.platforms import UNKNOWN, letters, named_by
from adcast.exposure.sources.names import bare, is_segment
from adcast.exposure.sources.reports.checks import checked, with_results_as_conversions
from adcast.exposure.sources.reports.dates import lacks_years, with_whole_dates
from adcast.exposure.sources.reports.files import title
from adcast.exposure.sources.reports.layout import Layout, depth
from adcast.exposure.sources.reports.rows import OTHER, parse_rows
from adcast.exposure.sources.reports.totals import without_subtotals

_OTHER_PLATFORM = "other"


@dataclass
class Report:
    platform: str | None  # None if nothing says, and there is no other
    layouts: list[Layout] = field(default_factory=list)
    files: dict[int, Chunk] = field(default_factory=dict)  # by the number that each has in the rows' `file`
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


def reports_in(files: list[Chunk], options: ExposureOptions, cleaning: Counter[str]) -> list[Report]:
    """Files with the same headers are read in the same way."""
    alike: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for number, file in enumerate(files):
        alike[tuple(sorted(file.frame.columns))].append(number)
    if options.year and not any(map(lacks_years, files)):
        raise AdcastError(f"the dates of {title(files)} have years, so year would change nothing")
    layouts = {}
    files = list(files)
    for numbers in alike.values():
        own = with_whole_dates([files[number] for number in numbers], options.year)
        layout = Layout.find(own, options)
        _note_layout(own, layout)
        for number, file in zip(numbers, own, strict=True):
            files[number], layouts[number] = file, layout
    platforms = _platforms(files, [layouts[number] for number in range(len(files))])

    reports: dict[tuple[str | None, str | None], Report] = {}
    for numbers in alike.values():
        layout = layouts[numbers[0]]
        by_platform: dict[str | None, list[pl.DataFrame]] = defaultdict(list)
        for number in numbers:
            rows = parse_rows(files[number], layout, options, cleaning).with_columns(file=pl.lit(number, pl.Int32))
            for platform, part in _by_platform(rows, platforms[number], layout, cleaning).items():
                by_platform[platform].append(part)
        for platform, parts in by_platform.items():
            report = reports.setdefault((platform, layout.ad_role), Report(platform))
            own_files = {part["file"][0]: files[part["file"][0]] for part in parts}
            _add(report, pl.concat(parts, how="diagonal_relaxed"), layout, own_files, options, cleaning)
    if not reports:
        raise AdcastError(f"{title(files)} has no rows")
    _refuse_idle_units(list(reports.values()), options)
    _refuse_two_levels(list(reports.values()))
    return list(reports.values())


def _note_layout(files: list[Chunk], layout: Layout) -> None:
    source = "" if layout.platform is UNKNOWN else f" is from {layout.platform.name}"
    roles = [f"{role} from {quoted(name)}" for role, name in layout.names.items()]
    roles += [f"status from {listing(layout.statuses)}"] * bool(layout.statuses)
    note(f"{title(files)}{source}: {', '.join(roles)}")


def _platforms(files: list[Chunk], layouts: list[Layout]) -> list[str | None]:
    """Each file's: by its headers; or else by its name or folder; or else that of files with the same main columns."""
    paths = [PurePath(file.origin.name) for file in files]
    in_one_folder = len({path.parent for path in paths}) == 1
    hints = [
        named_by(path.name.split(".")[0]) or (None if in_one_folder else named_by(path.parent.name)) for path in paths
    ]
    kinds = [tuple(bare(layout.names.get(role, "")) for role in ("date", "ad_id", layout.volume)) for layout in layouts]
    hinted: dict[str, set[str]] = defaultdict(set)  # consoles copy each other's headers, so names may know better
    for layout, hint in zip(layouts, hints, strict=True):
        hinted[layout.platform.key] |= {hint.key} if hint else set()
    keys = [
        hint.key if hint and len(files) > 1 and (not own or len(hinted[own]) > 1) else own
        for own, hint in zip((layout.platform.key for layout in layouts), hints, strict=True)
    ]
    if len(set(kinds)) == 1 and not any(keys):
        return [None] * len(files)
    of_kind = {kind: key for kind, key in zip(kinds, keys, strict=True) if key}
    for kind, path in zip(kinds, paths, strict=True):
        stem = path.name.split(".")[0]
        name = stem if stem.startswith("table ") else re.sub(r"[\W\d_]+$", "", stem)
        of_kind.setdefault(kind, name or _OTHER_PLATFORM)
    return [key or of_kind[kind] for key, kind in zip(keys, kinds, strict=True)]


def _by_platform(
    rows: pl.DataFrame, platform: str | None, layout: Layout, cleaning: Counter[str]
) -> dict[str | None, pl.DataFrame]:
    """A file's rows without their subtotals. A column of platforms divides them."""
    levels = [role for role in layout.levels if layout.names[role] != layout.names.get("ad_id")]
    segments = [OTHER + name for name in layout.others if is_segment(name)]
    rows = without_subtotals(rows, [*levels, "ad_id"], segments, layout.volume, cleaning)
    if rows.is_empty():
        return {}
    if "platform" not in rows.columns:
        return {platform: rows}
    parts = rows.with_columns(pl.col("platform").fill_null(_OTHER_PLATFORM)).partition_by("platform")
    return {part["platform"][0]: part.drop("platform") for part in parts}


def _add(
    report: Report,
    rows: pl.DataFrame,
    layout: Layout,
    files: dict[int, Chunk],
    options: ExposureOptions,
    cleaning: Counter[str],
) -> None:
    report.layouts.append(layout)
    report.files |= files
    given: dict[str, str] = {
        role: options.unit[key] for key, role in _unit_keys(report, layout, files, options).items()
    }
    named = {role for role, name in options.columns.items() if letters(name) == letters(layout.names.get(role, ""))}
    rows, units = checked(rows, layout, report.title, given, named, options.currency)
    report.parts.append(with_results_as_conversions(rows, layout, cleaning))
    report.units |= {layout.names[role]: unit for role, unit in units.items()}


def _unit_keys(report: Report, layout: Layout, files: dict[int, Chunk], options: ExposureOptions) -> dict[str, str]:
    """The role that each of the user's units is for. It names a role or a column, perhaps after a platform or file."""
    scopes = {"", letters(report.platform or "")}
    scopes |= {letters(PurePath(file.origin.name).name) for file in files.values()}
    found = {}
    for key in sorted(options.unit, key=lambda key: ":" in key):
        scope, _, name = key.rpartition(":")
        for role in (role for role in MONEY if role in layout.names and letters(scope) in scopes):
            if letters(name) in (role, letters(layout.names[role])):
                found[key] = role
    return found


def _refuse_idle_units(reports: list[Report], options: ExposureOptions) -> None:
    used = {key for own in reports for layout in own.layouts for key in _unit_keys(own, layout, own.files, options)}
    for key in options.unit.keys() - used:
        columns = listing(dict.fromkeys(name for report in reports for name in report.units))
        raise AdcastError(f"unit {quoted(key)} names no column of money; there are {columns or 'none'}")


def _refuse_two_levels(reports: list[Report]) -> None:
    """A report by campaign and one by ad group, of the same campaigns, would count everything twice."""
    for place, one in enumerate(reports):
        for other in (other for other in reports[:place] if other.platform == one.platform):
            for level in (
                level for level in ("campaign_id", "campaign") if level in one.names and level in other.names
            ):
                shared = set(one.rows[level].drop_nulls().unique()) & set(other.rows[level].drop_nulls().unique())
                if shared:
                    raise AdcastError(
                        f"{other.title} is by {quoted(other.names['ad_id'])} and {one.title} by "
                        f"{quoted(one.names['ad_id'])}, and both have {listing(sorted(shared), 3)}; give one of them, "
                        f"or read both by campaign with --ad-id {quoted(one.names[level])}"
                    )
