"""Plans: the ads to forecast, as they stand or with other settings."""

import difflib
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import fastexcel
import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note, warn
from adcast.core.schema import Conventions, find_name
from adcast.data.cells.per_cell import BadCell
from adcast.data.chunk import Chunk
from adcast.data.source import Data, Source
from adcast.exposure.contest.files import CONTEST_EXTRAS, contest_source, with_requests
from adcast.exposure.forecasting.origins import PlansAsOf
from adcast.exposure.history import LIMITED, MEASURES, SCHEDULE, History
from adcast.exposure.hours import periods_of
from adcast.exposure.planning.ad_lookup import with_ads
from adcast.exposure.planning.dates import DATED
from adcast.exposure.sources.columns import RoleColumns, as_texts
from adcast.exposure.sources.reports.dates import local_times
from adcast.exposure.sources.reports.totals import is_total
from adcast.exposure.sources.statuses import is_live
from adcast.exposure.targeting import clauses_of

_SCHEDULE = dict(zip(("starts", "ends"), SCHEDULE, strict=True))  # by the role of its column
_SETTINGS = ("bid", "budget", "status")
_LIKE_A_TYPO = 0.66  # as "new_budget" and "budgt" are like "budget"
_LISTED = ("off", "currency", "impressions", *MEASURES)  # beside the settings, in the model's list of ads


class PlanSet(NamedTuple):
    whole: pl.DataFrame  # a row for each plan, with every setting
    dated: pl.DataFrame | None  # changes to those from one day to another


def read_plans(data: Data, history: History, encoding: str | None = None, with_other_bids: bool = False) -> PlanSet:
    """With no data, a plan for each live ad. An ad that has only dated plans is as it stands on its other days."""
    given = with_ads(_live_ads(history) if data is None else _read(data, history, encoding), history)
    given = given.with_columns(pl.lit(None, pl.Date).alias(name) for name in DATED if name not in given.columns)
    is_dated = pl.any_horizontal(pl.col(DATED).is_not_null())
    dated = given.filter(is_dated)
    if dated.is_empty():
        return PlanSet(_completed(given.drop(DATED), history, with_other_bids), None)
    settings = [name for name in ("bid", "budget", "live", "targeting", "periods") if name in given.columns]
    is_kept = ~is_dated | (is_dated.all().over("ad_id") & pl.col("ad_id").is_first_distinct())
    undated = given.with_columns(pl.when(~is_dated).then(name) for name in settings).filter(is_kept)
    turned_on = _completed(dated.drop(DATED), history, False)["woken"].replace(False, None)
    dated = dated.with_columns(pl.col("live").fill_null(turned_on)).select("ad_id", *DATED, *settings)
    return PlanSet(_completed(undated.drop(DATED), history, with_other_bids), dated)


def _completed(given: pl.DataFrame, history: History, with_other_bids: bool) -> pl.DataFrame:
    """`was_live` is the ad's state in the history, and `woken` says that a new setting, not a status, turned it on."""
    known = history.ads.frame.with_columns(ad=pl.int_range(pl.len())).drop("ad_id")
    present = given.select("ad").join(known, on="ad", how="left", maintain_order="left")
    amounts = [name for name in ("bid", "budget") if name in known.columns]
    present = present.with_columns(pl.col(amounts).fill_nan(None))
    was_live = present["live"].fill_null(True)
    woken = given["live"].is_null() & ~was_live & (_changes(given, present, history) | with_other_bids)
    overrides = [
        _merged(cells, present[cells.name], history) if cells.name in present.columns else cells
        for cells in given.drop("live")
    ]
    plans = present.with_columns(
        *overrides, live=given["live"].fill_null(was_live | woken), was_live=was_live, woken=woken
    )
    plans = plans if "requests" in plans.columns else plans.with_columns(requests=None)
    plans = plans.with_columns(
        pl.col("ad").fill_null(-1), pl.col("bid", "budget", "requests").cast(pl.Float64).fill_null(np.nan)
    )
    if history.has_currencies:  # a new ad has that of the ads that it is forecast from
        alike = PlansAsOf(history, history.days, plans).alike
        plans = plans.with_columns(pl.col("currency").fill_null(known["currency"][alike]))
    return plans


def _live_ads(history: History) -> pl.DataFrame:
    ads = history.ads.frame
    if not ads["live"].any():
        raise AdcastError("no ad of the history is live; give plans with a status, a bid or a budget to turn some on")
    if off := len(ads) - int(ads["live"].sum()):
        note(f"{off:,} of {len(ads):,} ads are off or have ended, and are left out; `adcast exposure ads` says why")
    return ads.filter("live").select("ad_id", "live")


def _own_sheet(data: Data) -> Data:
    """A decision's workbook has larger sheets beside its plans, which would be taken for the table."""
    if isinstance(data, str | Path) and Path(data).suffix.lower() == ".xlsx" and Path(data).is_file():
        with suppress(fastexcel.FastExcelError):  # the usual reader says what is wrong
            if {"Plans", "Summary"} <= {*(book := fastexcel.read_excel(data)).sheet_names}:
                return book.load_sheet("Plans", schema_sample_rows=None).to_polars()
    return data


def _read(data: Data, history: History, encoding: str | None) -> pl.DataFrame:
    data = _own_sheet(data)
    source = contest_source(data, encoding) or Source.of([data] if isinstance(data, dict) else data, encoding=encoding)
    given = pl.concat([_given(chunk, history) for chunk in source], how="diagonal_relaxed")
    if given.is_empty():
        raise AdcastError(f"{source.name} has no plans")
    return with_requests(given, Path(data).parent, history, encoding) if source.reader else given


def _merged(given: pl.Series, present: pl.Series, history: History) -> pl.Series:
    """A plan's own value wins, but a known ad stays in its campaign, and keeps an amount that only rounding changed."""
    if given.name in history.levels:
        return present.fill_null(given)
    if history.is_report and given.dtype.is_float():
        return present.zip_with(~_differs(given, present), given)
    return given.fill_null(present)


def _differs(given: pl.Series, present: pl.Series) -> pl.Series:
    return given.is_not_null() & ~given.is_close(present, rel_tol=1e-6).fill_null(False)


def _changes(given: pl.DataFrame, present: pl.DataFrame, history: History) -> pl.Series:
    """Whether each plan asks for another ad than the one that stands. A copy of a report's row does not."""
    if history.is_report:
        amounts = [given[name].replace(0, None) for name in ("bid", "budget") if name in given.columns]
        changed = [_differs(cells, present[cells.name]) for cells in amounts]
    else:
        changed = [cells.is_not_null() for cells in given.drop("ad", "ad_id", "sample_id", "live", strict=False)]
    return reduce(operator.or_, changed, pl.repeat(False, len(given), eager=True))


def refuse_bids(history: History) -> None:
    if not history.has_bids:
        raise AdcastError("the history has no bids, so it cannot say how exposure changes with one; leave the bid out")


def _given(chunk: Chunk, history: History) -> pl.DataFrame:
    """What the plans say themselves. An empty cell changes nothing."""
    columns = _columns(chunk, history)
    naming = [role for role in ("ad_id", *history.levels) if role in columns]
    first = columns.texts(chunk, naming[0])
    totals = is_total(first) & ~first.is_in(history.ads.frame[naming[0]].implode()).fill_null(False)
    if totals.any():
        note(f"{chunk.origin.name}: rows of totals are no plans, and get no forecast")
        chunk = chunk.where(~totals.to_numpy())
    given = {"ad_id": first.clear(len(chunk)), "live": pl.repeat(None, len(chunk), dtype=pl.Boolean, eager=True)}
    given |= {role: columns.texts(chunk, role) for role in naming}
    if len(blanks := reduce(operator.and_, (given[role].is_null() for role in naming)).arg_true()):
        raise chunk.error(columns.names[naming[0]], blanks[0], "a plan needs an id; a new ad's can be any")
    for role in ("bid", "budget", "requests"):
        if role in columns:
            given[role] = _amounts(chunk, columns, role, history)
    if "bid" in given and given["bid"].count():
        refuse_bids(history)
        if len(zeros := (given["bid"] == 0).arg_true()):
            raise chunk.error(columns.names["bid"], zeros[0], "a bid must be above zero")
    for role, name in (_SCHEDULE | {name: name for name in DATED}).items():
        if role in columns:
            given[name] = local_times(chunk, columns, role, converts=False)["day"].cast(pl.Date)
    if {*DATED} <= given.keys() and len(backwards := (given["to"] < given["from"]).arg_true()):
        raise chunk.error(columns.names["to"], backwards[0], "a plan cannot end before it starts")
    for role, parse in (("targeting", clauses_of), ("periods", periods_of), ("status", _check_status)):
        if role in columns:
            given[role] = _checked(chunk, columns.names[role], columns.texts(chunk, role), parse)
    if "status" in given:
        given["live"] = is_live(given.pop("status"))
    if LIMITED in columns:
        given[LIMITED] = is_live(_checked(chunk, columns.names[LIMITED], columns.texts(chunk, LIMITED), _check_status))
    _check_idle_settings(given, history)
    return pl.DataFrame(given | _attributes(chunk, columns, history))


def _amounts(chunk: Chunk, columns: RoleColumns, role: str, history: History) -> pl.Series:
    """Under a report's own header they are in that column's unit. A change, such as +20%, would be read as 0.2."""
    name, cells = columns.names[role], columns.cells(chunk, role)
    is_reports = name != role and name in history.units
    numbers = columns.written(chunk, role) / history.units[name] if is_reports else columns.numbers(chunk, role)
    amounts = pl.Series(numbers, nan_to_null=True)
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return amounts
    texts = cells.cast(pl.String).str.strip_chars()
    if len(changes := texts.str.contains(r"^\+|%$").arg_true()):
        raise chunk.error(name, changes[0], f"{quoted(texts[changes[0]])} is a change; give the new amount itself")
    thousands = (texts.str.contains(r"^\d{1,3}\.\d{3}$") & (amounts >= 1000)).arg_true()
    if len(thousands) and not chunk.origin.marks and chunk.origin.separator != ";":
        text = texts[thousands[0]]
        either = f"{text.replace('.', '')} or {text.replace('.', ',')}"
        raise chunk.error(name, thousands[0], f"the report has decimal commas, so {text} is unclear; write {either}")
    return amounts


def _columns(chunk: Chunk, history: History) -> RoleColumns:
    """Plans may name them as the history did."""
    own = {role: name for role, name in history.names.items() if role in ("ad_id", "bid", "budget", *history.levels)}
    present = {role: name for role, name in own.items() if chunk.find(name) is not None}
    if history.is_report and chunk.find("ad_id") is not None:  # as in the model's own list of ads
        present.pop("ad_id", None)
    for level in history.levels:  # a report that has only ids of campaigns takes them under `campaign` too
        name = level.removesuffix("_id")
        if level not in present and name not in history.levels and chunk.find(name) is not None:
            present[level] = name
    optional = [*history.levels, "bid", "budget", "status"]
    if history.versions:
        optional += ["targeting", "periods"]
    if "requests" in history.daily:
        optional.append("requests")
    if history.is_report and not {*SCHEDULE} & {*history.attributes}:
        optional += _SCHEDULE
    # A file divided by commas, as the model's own list of ads is, has decimal points whatever the report had.
    conventions = Conventions(None if chunk.origin.separator == "," else history.decimal)

    def found(needed: list[str], optional: list[str]) -> RoleColumns:
        exact = {name: name for name in (*DATED, LIMITED) if chunk.find(name) is not None}
        how = "a header that says {role}"
        return RoleColumns.find(chunk, needed, [*exact, *optional], present | exact, conventions, how)

    columns = found([], [*optional, "ad_id"])
    return columns if {"ad_id", *history.levels} & columns.names.keys() else found(["ad_id"], optional)


def _attributes(chunk: Chunk, columns: RoleColumns, history: History) -> dict[str, pl.Series]:
    others = {name: find_name(name, (*history.attributes, "sample_id")) for name in columns.others(chunk)}
    if unused := [name for name, known in others.items() if not known and name not in (*CONTEST_EXTRAS, *_LISTED)]:
        for name in unused:
            for meant in difflib.get_close_matches(
                name.casefold(), sorted({*_SETTINGS} - {*columns.names}), 1, _LIKE_A_TYPO
            ):
                raise AdcastError(
                    f"{chunk.origin.name}: there is no setting {quoted(name)}; did you mean {quoted(meant)}?"
                )
        warn(f"{chunk.origin.name}: the history has no setting {listing(unused)}, so that changes nothing")
    return {known: as_texts(chunk.frame[name]) for name, known in others.items() if known}


def _check_idle_settings(given: dict[str, pl.Series], history: History) -> None:
    if "budget" in given and given["budget"].count() and "spend" not in history.daily:
        raise AdcastError("the history has no spend, so it cannot say what a budget buys; leave the budget out")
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
