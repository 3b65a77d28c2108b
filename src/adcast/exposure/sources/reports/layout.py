"""Which column of a report is which: as the user says, as its platform or usage names it, or as its cells show."""

import re
from dataclasses import dataclass, replace

import polars as pl

from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note, warn
from adcast.core.schema import Conventions, find_name
from adcast.data.cells.numbers import numbers_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.chunk import Chunk
from adcast.exposure.history import LEVELS, MEASURES, VOLUMES
from adcast.exposure.options import ExposureOptions
from adcast.exposure.platforms import PLATFORMS, UNKNOWN, AdPlatform, letters, named_by, recognised
from adcast.exposure.sources import names as headers
from adcast.exposure.sources.columns import RoleColumns, as_texts
from adcast.exposure.sources.names import AD_ROLES, bare, spelled_like, usual_headers
from adcast.exposure.sources.reports.dates import DATE, day_first_of
from adcast.exposure.sources.reports.files import title
from adcast.exposure.sources.statuses import is_live

# In the order in which they claim columns.
_ROLES = (
    *("date", "impressions", *MEASURES, "bid", "budget", "ad_id", *LEVELS, "id", "results", "result_kind", "currency"),
    *("campaign_budget", "campaign_budget_type", "budget_type", "budget_name", "lifetime_budget", "bid_strategy"),
    *("exported", "starts", "ends"),
)
_MUST_CHOOSE = ("date", "impressions", *MEASURES, "bid", "budget", "ad_id", "campaign")  # each has a flag
# A word in the name of a column of numbers that suggests a measure. Revenue comes first, for "conversion value".
_SUGGESTING = {
    "revenue": r"revenue|sales|(?:conv|purchase|order).*value",
    "impressions": r"impr|imps",
    "clicks": r"[ck]lic",
    "spend": r"spen[dt]|cost",
    "conversions": r"conv|purchase|orders|signups|installs",
}
_PART_OF_A_MEASURE = re.compile(r"unique|invalid|viewable|viewthrough|postview|postclick|assist|lost|top|video|social")
_ROW_NUMBERS = ("id", "column1", "unnamed0", "index", "row", "rowid", "uuid", "")
_NAMING_PLATFORMS = ("source", "channel", "network", "adnetwork", "datasource", "publisher", "media", "utmsource")
_ROUNDED_ID = r"^\d[.,]\d{1,5}E\+\d\d$"  # as a spreadsheet saves a long number
_RECORDS = r"^\[\s*(?:\{|\]$)"  # a list of them, as JSON
_SHOWING_DECIMALS = 2000  # rows, from all over a file
_SAMPLED = 5000  # rows of a file


@dataclass(frozen=True)
class ReportLayout:
    """Of files with the same headers."""

    platform: AdPlatform
    columns: RoleColumns  # `ad_id` is whatever stands for an ad, which can be the column of a level too
    ad_role: str | None  # which of AD_ROLES that is; None for a column of the user's choice, or for no column
    statuses: tuple[str, ...]
    others: tuple[str, ...]  # may describe an ad, or divide its day
    unused: tuple[str, ...]  # are not even parsed

    @classmethod
    def find(cls, files: list[Chunk], options: ExposureOptions) -> "ReportLayout":
        present = files[0].frame.columns
        platform = PLATFORMS[options.platform] if options.platform else recognised(present)
        sample = pl.concat([_sample(file) for file in files], how="vertical_relaxed")
        given = {role: [find_name(name, present) for name in named] for role, named in options.columns.items()}
        names = {role: name for role, found in given.items() if (name := next(filter(None, found), None))}
        unusable = {*present} - {*sample.columns} | _row_numbers(files) | _rounded_ids(files, sample, names)
        free = [name for name in present if name not in unusable and not headers.is_loaders(name)]
        finder = _Finder(title(files), platform, sample, names, free)
        finder.by_names()
        finder.by_cells()
        ad_role = finder.choose_ad()
        statuses = [name for name in finder.free if headers.is_status(name) or _holds_statuses(sample[name])]
        others = [name for name in finder.free if name not in statuses and not headers.is_ratio(name)]
        others = [name for name in others if not headers.is_stamp(name)]
        unused = [name for name in present if name not in (*names.values(), *statuses, *others)]
        columns = RoleColumns(names, Conventions(options.decimal, options.day_first, options.timezone or "UTC"))
        columns.conventions = _as_shown(files, columns)
        return cls(platform, columns, ad_role, tuple(statuses), tuple(others), tuple(unused))

    @property
    def names(self) -> dict[str, str]:
        return self.columns.names

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(role for role in LEVELS if role in self.columns)

    @property
    def volume(self) -> str:
        """The first measure that says how much an ad ran."""
        return next(role for role in VOLUMES if role in self.columns)


def depth(role: str | None) -> int:
    """A level's id and its name are equally deep. An ad that is no level is the deepest."""
    level = (role or "").removesuffix("_id")
    return LEVELS.index(level if level in LEVELS else LEVELS[-1])


@dataclass
class _Finder:
    title: str
    platform: AdPlatform
    sample: pl.DataFrame  # as text
    names: dict[str, str]  # the column of each role so far
    free: list[str]  # those that have none

    def by_names(self) -> None:
        self.free = [name for name in self.free if name not in self.names.values() or name == self.names.get("ad_id")]
        chosen = self.names.get("ad_id")
        for role, own in self.platform.columns.items():
            self._take(role, spelled_like(own, self.free)[:1])
        barred = {letters(name) for name in self.platform.never}
        self.free = [name for name in self.free if bare(name) not in barred]
        for role in _ROLES:
            if role == "campaign_budget_type" and "campaign_budget" not in self.names:
                continue  # the campaign's is the only budget
            if role in ("conversions", "revenue"):  # platforms keep columns that they no longer fill
                fitting = [name for name in self.free if spelled_like(usual_headers(role), [name])]
                self._take(role, spelled_like(usual_headers(role), filter(self._has_figures, fitting)))
            self._take(role, spelled_like(usual_headers(role), self.free))
            if role == "date" and headers.is_start(self.names.get("date", "")):
                ends = usual_headers("date_end") + ["end date", "end time"] * bare(self.names[role]).startswith("start")
                self._take("date_end", spelled_like(ends, self.free))
        self._take("exported", [name for name in self.sample.columns if _is_loaders_stamp(name)])
        self._take("exported", [name for name in self.free if headers.is_stamp(name) and self._has_dates(name)])
        self.free = [name for name in self.free if name != chosen]
        if "conversions" in self.names or "results" not in self.names:
            self._give_back("results", "result_kind")

    def by_cells(self) -> None:
        """Take what no name settled, where only one column can be it."""
        if (stamp := self.names.get("exported")) and not (self._has_dates(stamp) or _holds_numbers(self.sample[stamp])):
            self._give_back("exported")
        if (name := self.names.get("platform")) and (self._is_placement(name) or not self.sample[name].count()):
            self._give_back("platform")
        self._take("platform", [name for name in self.free if self._names_platforms(name)])
        self._take("date", [name for name in self.free if self._has_dates(name) and self.sample[name].n_unique() > 1])
        if "date" not in self.names:
            raise self._lacking("date column", "--date")
        numbers = [name for name in self.free if not headers.is_ratio(name) and _holds_numbers(self.sample[name])]
        numbers = [name for name in numbers if not _PART_OF_A_MEASURE.search(letters(name))]
        for role, pattern in _SUGGESTING.items():
            alike = [name for name in numbers if re.search(pattern, letters(name))]
            numbers = [name for name in numbers if name not in alike]
            if not (role == "conversions" and "results" in self.names):
                self._take(role, [name for name in alike if not re.search("(?:id|type)$", letters(name))])
        if not self.names.keys() & {*VOLUMES}:
            raise self._lacking("column of impressions, clicks or spend", "--impressions, --clicks or --spend")

    def choose_ad(self) -> str | None:
        """Let the finest level stand for an ad, unless the user chose a column. Finer levels then divide its day."""
        names = self.names
        if "ad_id" in names:
            role = next((role for role in LEVELS if names.get(role) == names["ad_id"]), None)
        else:
            role = next((role for role in (*AD_ROLES, "platform") if role in names), None)
            if column := names[role] if role else self._telling_rows_apart():
                names["ad_id"] = column
        self._give_back("id", *(level for level in LEVELS if depth(level) > depth(role)))
        self.free = [name for name in self.free if name != names.get("ad_id")]
        return role

    def _telling_rows_apart(self) -> str | None:
        """The one column of words that divides each day, or None for a report of the whole account."""
        day = self.names["date"]
        rows = self.sample.drop_nulls(day)
        if rows.select(day, *filter(headers.is_segment, self.free)).is_unique().all():
            return None
        words = [name for name in self.free if not _holds_numbers(rows[name]) or letters(name).endswith("id")]
        telling = [name for name in words if rows.select(day, name).is_unique().all()]
        if len(telling) != 1:
            raise self._lacking("column that names an ad", "--ad-id")
        return telling[0]

    def _take(self, role: str, alike: list[str]) -> None:
        if role in self.names or not alike:
            return
        if len(alike) > 1 and role in _MUST_CHOOSE:
            tie = f"{self.title}: the {role} could be any of {listing(alike)}"
            choosing = f"choose with --{role.replace('_', '-')}"
            if role not in ("conversions", "revenue"):
                raise AdcastError(f"{tie}; {choosing}")
            warn(f"{tie}, so none is forecast; {choosing}")
            return
        self.names[role] = alike[0]
        self.free = [name for name in self.free if name != alike[0]]

    def _give_back(self, *roles: str) -> None:
        self.free += [self.names.pop(role) for role in roles if role in self.names]

    def _lacking(self, what: str, flag: str) -> AdcastError:
        return AdcastError(f"{self.title} has no {what} among {listing(self.sample.columns)}; name it with {flag}")

    def _has_dates(self, name: str) -> bool:
        cells = self.sample[name].drop_nulls()
        return 2 * cells.str.contains(DATE).sum() > len(cells)

    def _has_figures(self, name: str) -> bool:
        return self.sample[name].str.contains("[1-9]").any()

    def _is_placement(self, name: str) -> bool:
        """Whether a column "Platform" is one platform's breakdown, such as Meta's into Facebook and Instagram."""
        values = self.sample[name].drop_nulls().unique()
        sellers = {platform.key for value in values if (platform := named_by(value))}
        is_one_sellers = len(sellers | {self.platform.key} - {""}) <= 1
        has_placements = values.str.contains(f"^{headers.any_of('placement')}$").any()
        return is_one_sellers and (has_placements or self.platform.key in ("meta", "x"))

    def _names_platforms(self, name: str) -> bool:
        if letters(name) not in _NAMING_PLATFORMS or self.platform is not UNKNOWN:
            return False
        return (
            len({platform.key for value in self.sample[name].drop_nulls().unique() if (platform := named_by(value))})
            > 1
        )


def _sample(file: Chunk) -> pl.DataFrame:
    """The first and the last rows as text, without the columns of nested values."""
    frame = file.frame
    if len(frame) > _SAMPLED:
        frame = pl.concat([frame.head(_SAMPLED // 2), frame.tail(_SAMPLED // 2)])
    columns = []
    for cells in frame:
        try:
            columns.append(cells if cells.dtype == pl.String else as_texts(cells))
        except (AdcastError, BadCell):
            continue
    return pl.DataFrame([texts for texts in columns if not texts.str.contains(_RECORDS).any()])


def _is_loaders_stamp(name: str) -> bool:
    return headers.is_loaders(name) and (headers.is_stamp(name) or letters(name).endswith("synced"))


def _holds_numbers(texts: pl.Series) -> bool:
    try:
        numbers_of(texts.unique())
    except BadCell:
        return False
    return texts.count() > 0


def _holds_statuses(texts: pl.Series) -> bool:
    """Whether a column of some other name, such as "State", says which ads are paused."""
    values = texts.drop_nulls().unique()
    says_paused = values.str.contains("(?i)^(?:paused|removed|archived)$").any()
    return says_paused and not is_live(values).has_nulls() and not headers.is_of_other_things(texts.name)


def _row_numbers(files: list[Chunk]) -> set[str]:
    """The columns that only number the rows, as a database's key or a saved index does."""

    def is_unique(name: str) -> bool:
        parts = [file.frame[name] for file in files]
        if letters(name) != "id":  # an index starts again in each file
            return all(as_texts(cells.head(_SAMPLED)).is_unique().all() for cells in parts)
        return pl.concat(map(as_texts, parts)).is_unique().all()

    return {name for name in files[0].frame.columns if letters(name) in _ROW_NUMBERS and is_unique(name)}


def _rounded_ids(files: list[Chunk], sample: pl.DataFrame, given: dict[str, str]) -> set[str]:
    """Ids that a spreadsheet has rounded no longer tell ads apart, so the names beside them must."""
    rounded = set()
    for role, naming in (("ad_id", "ad_name"), *((level, level[:-3]) for level in LEVELS if level.endswith("_id"))):
        for name in spelled_like(usual_headers(role), sample.columns):
            if not len(rows := sample[name].str.contains(_ROUNDED_ID).arg_true()):
                continue
            problem = (
                f"{title(files)}: a spreadsheet has rounded the ids in {quoted(name)}, as in {sample[name][rows[0]]}"
            )
            if not spelled_like(usual_headers(naming), sample.columns) and given.get("ad_id", name) == name:
                raise AdcastError(f"{problem}; export the report again, or choose a column of names with --ad-id")
            note(f"{problem}, so names are used in their place")
            rounded.add(name)
    return rounded


def _as_shown(files: list[Chunk], columns: RoleColumns) -> Conventions:
    """What the files agree on settles those that could be read both ways."""
    for file in files:
        step = len(file) // _SHOWING_DECIMALS + 1
        columns.learn_decimals(Chunk(file.frame.gather_every(step), file.origin, file.row_numbers[::step]))
    marks = set().union(*(file.origin.marks for file in files))
    shown = columns.conventions
    if shown.decimal is None and len(marks) == 1:
        shown = replace(shown, decimal=marks.pop())
    if shown.day_first is None and all(file.frame[columns.names["date"]].dtype == pl.String for file in files):
        shown = replace(shown, day_first=day_first_of(files, columns.names["date"]))
    return shown
