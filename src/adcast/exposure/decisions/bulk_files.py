"""Plans as the CSV files that Google Ads Editor and Meta's Ads Manager import. They hold only what changes."""

from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, listing
from adcast.core.findings import note, warn
from adcast.data.formula_injection import guarded
from adcast.data.source import Data
from adcast.exposure.decisions.portfolio import Forecasts, takes_bids
from adcast.exposure.decisions.wording import campaign_levels
from adcast.exposure.history import History
from adcast.exposure.planning.plans import read_plans
from adcast.exposure.platforms import PLATFORMS, letters

BulkLayout = Literal["google", "meta"]

_WITHOUT_CENTS = ("CLP", "COP", "CRC", "HUF", "IDR", "ISK", "JPY", "KRW", "PYG", "TWD", "VND")
_MATCH_TYPES = ("matchtype", "keywordmatchtype", "searchkeywordmatchtype", "criteriontype")
# For each layout: the header of each name, and of each setting at each level that can have it.
_NAMES = {
    "google": {
        "account_id": "Account",
        "campaign": "Campaign",
        "ad_group": "Ad Group",
        "keyword": "Keyword",
        "match_type": "Criterion Type",
    },
    "meta": {
        "campaign_id": "Campaign ID",
        "campaign": "Campaign Name",
        "ad_group_id": "Ad Set ID",
        "ad_group": "Ad Set Name",
        "own_id": "Ad ID",
        "ad_name": "Ad Name",
    },
}
_SETTINGS = {
    "google": {
        ("campaign", "budget"): "Budget",
        ("campaign", "status"): "Campaign Status",
        ("ad_group", "bid"): "Max CPC",
        ("ad_group", "status"): "Ad Group Status",
        ("keyword", "bid"): "Max CPC",
        ("keyword", "status"): "Status",
    },
    "meta": {
        ("campaign", "budget"): "Campaign Daily Budget",
        ("campaign", "status"): "Campaign Status",
        ("ad_group", "budget"): "Ad Set Daily Budget",
        ("ad_group", "bid"): "Bid Amount",
        ("ad_group", "status"): "Ad Set Run Status",
        ("ad", "status"): "Ad Status",
    },
}
_STATUSES = {"google": ("Paused", "Enabled"), "meta": ("PAUSED", "ACTIVE")}
_ID_PREFIXES = {"campaign_id": "cg:", "ad_group_id": "c:", "own_id": "a:"}  # as Meta's own exports have them
_NAMES_OF_LEVELS = {
    "campaign": ("account_id", "campaign_id", "campaign"),
    "ad_group": ("account_id", "campaign_id", "campaign", "ad_group_id", "ad_group"),
    "keyword": ("account_id", "campaign", "ad_group", "keyword", "match_type"),
    "ad": ("campaign_id", "campaign", "ad_group_id", "ad_group", "own_id", "ad_name"),
}


class _Edit(NamedTuple):
    level: str
    ad: dict[str, Any]  # one of those that it is for
    setting: str
    value: Any


def bulk_table(model: Forecasts, plans: Data, layout: BulkLayout, encoding: str | None = None) -> pl.DataFrame:
    """Cells of text, under the platform's own headers. What its file cannot express is left out, with a warning."""
    history, platform = model.history, PLATFORMS[layout].name
    if not history.is_report:
        raise AdcastError("a bulk file names campaigns as a platform's report does, and this model is of a log")
    if model.record.get("reading", {}).get("rate"):
        raise AdcastError(
            f"this model's amounts were converted with --rate, and {platform} would take them for its account's own "
            "currency; fit that account's reports alone"
        )
    edits = []
    if not isinstance(plans, list) or plans:  # a period that is over has no plans
        ads = _with_plans(history, plans, layout, encoding)
        edits = [*_budget_edits(ads, history, layout), *_other_edits(ads, history)]
    rows: dict[tuple[Any, ...], dict[str, str]] = {}
    left_out = []
    for edit in edits:
        names = _names(edit, layout)
        if names is None or (edit.level, edit.setting) not in _SETTINGS[layout]:
            left_out.append(edit)
            continue
        row = rows.setdefault((edit.level, *names.values()), names)
        row[_SETTINGS[layout][edit.level, edit.setting]] = _cell(edit, layout)
    if left_out:
        what = listing(dict.fromkeys(f"{edit.setting} of {edit.ad['ad_id']}" for edit in left_out), 3)
        why = (
            "they are of shared budgets or of only a part of a campaign, or the report lacks a name that the platform "
            "needs, such as the campaign's or a keyword's match type"
        )
        if not rows:
            raise AdcastError(f"a file for {platform} cannot hold any of these changes ({what}): {why}")
        warn(f"{len(left_out):,} changes are not in the file for {platform}, so make them by hand ({what}): {why}")
    headers = dict.fromkeys([*_NAMES[layout].values(), *_SETTINGS[layout].values()])
    used = [name for name in headers if any(name in row for row in rows.values())]
    used = used or [_NAMES[layout]["campaign"], _SETTINGS[layout]["campaign", "budget"]]
    table = pl.DataFrame(list(rows.values()), dict.fromkeys(used, pl.String))
    _tell_of(table, layout)
    return table


def _with_plans(history: History, plans: Data, layout: BulkLayout, encoding: str | None) -> pl.DataFrame:
    """The platform's ads, with `new_bid`, `new_budget` and `new_status` where a plan changes that setting."""
    given, dated = read_plans(plans, history, encoding)
    if dated is not None:
        raise AdcastError("a bulk file changes settings at once, so its plans cannot have from and to")
    if given["ad"].is_duplicated().any() or (given["ad"] < 0).any():
        raise AdcastError("a bulk file changes ads that the history has, so each needs one plan, under its own id")
    given = given.select(
        "ad",
        new_bid=pl.when(pl.Series(takes_bids(given, history))).then("bid"),
        new_budget=pl.col("budget").replace(0, None),
        new_status="live",
    )
    ads = (
        history.ads.frame.with_columns(ad=pl.int_range(pl.len()), group=history.budget_groups)
        .join(given, on="ad", how="left", maintain_order="left")
        .fill_nan(None)
    )
    ads = ads.with_columns(
        *(
            pl.when(~pl.col(f"new_{name}").is_close(pl.col(name), rel_tol=1e-6).fill_null(False)).then(f"new_{name}")
            for name in ("bid", "budget")
        ),
        pl.when(pl.col("new_status") != pl.col("live")).then("new_status"),
        runs=pl.coalesce("new_status", "live"),
    )
    if "platform" in ads.columns:
        if not (own := ads["platform"].fill_null(layout) == layout).any():
            theirs = listing(ads["platform"].unique().sort())
            raise AdcastError(f"none of the ads is of {PLATFORMS[layout].name}; the reports are of {theirs}")
        ads = ads.filter(own)
    # A report with one level may call it only by the name of its rows.
    if "campaign" not in ads.columns and _own_level(history) == "campaign" and "campaign_id" not in ads.columns:
        ads = ads.with_columns(campaign="own_id")
    if match_type := next((name for name in ads.columns if letters(name) in _MATCH_TYPES), None):
        ads = ads.with_columns(
            keyword=pl.coalesce(*["ad_name"] * ("ad_name" in ads.columns), "own_id"),
            match_type=pl.col(match_type).str.replace(r"(?i) match$", "").str.to_titlecase(),
        )
    return ads


def _own_level(history: History) -> str:
    """That of the report's rows."""
    if "keyword" in letters(history.names.get("ad_id", "") + history.names.get("ad_name", "")):
        return "keyword"
    own = next((level for level in history.levels if history.names[level] == history.names.get("ad_id")), "ad")
    return own.removesuffix("_id") if own.removesuffix("_id") in ("campaign", "ad_group") else "ad"


def _keys(ads: pl.DataFrame, history: History, level: str) -> list[str]:
    """The columns in which the ads of one campaign or ad group agree; none if the report does not have that level."""
    own = [name for name in history.levels if name.removesuffix("_id") == level and ads[name].count()]
    return list(dict.fromkeys([*campaign_levels(history), *own])) if own else []


def _budget_edits(ads: pl.DataFrame, history: History, layout: BulkLayout) -> list[_Edit]:
    """Google's budgets are campaigns'. Meta's are ad sets', unless the report has none, or shows otherwise."""
    ads = ads.with_columns(pl.min("new_budget").over("group")).filter("runs")
    campaign, ad_group = _keys(ads, history, "campaign"), _keys(ads, history, "ad_group")
    is_campaigns = pl.lit(True)
    if layout == "meta" and ad_group:
        is_named = "campaign" in letters(history.names.get("budget", "campaign"))
        is_campaigns = pl.lit(bool(campaign)) & (is_named | (pl.struct(ad_group).n_unique().over("group") > 1))
    edits = []
    for level, keys, own in (("campaign", campaign, is_campaigns), ("ad_group", ad_group, ~is_campaigns)):
        keys = keys or ["ad_id"]
        spans = ads.filter(own).with_columns(is_shared=pl.struct(keys).n_unique().over("group") > 1)
        spans = spans.filter(pl.col("new_budget").is_not_null().any().over(keys))
        for part in spans.partition_by(keys):
            amounts = part.unique("group").select(pl.coalesce("new_budget", "budget")).to_series()
            is_whole = not amounts.has_nulls() and not part["is_shared"].any()
            edits.append(_Edit(level if is_whole else "other", part.row(0, named=True), "budget", amounts.sum()))
    return edits


def _other_edits(ads: pl.DataFrame, history: History) -> list[_Edit]:
    """Bids and statuses. A campaign whose live ads are all paused is paused itself."""
    level, edits = _own_level(history), []
    if campaign := _keys(ads, history, "campaign"):
        is_paused = pl.col("live").any().over(campaign) & ~pl.col("runs").any().over(campaign)
        paused = ads.filter(is_paused).unique(campaign, maintain_order=True)
        edits += [_Edit("campaign", ad, "status", False) for ad in paused.iter_rows(named=True)]
        ads = ads.filter(~is_paused)
    for setting in ("bid", "status"):
        edited = ads.drop_nulls(f"new_{setting}").iter_rows(named=True)
        edits += [_Edit(level, ad, setting, ad[f"new_{setting}"]) for ad in edited]
    return edits


def _names(edit: _Edit, layout: BulkLayout) -> dict[str, str] | None:
    """The cells that say what an edit is of; None if the platform could not tell from them."""
    wanted = [name for name in _NAMES_OF_LEVELS.get(edit.level, ()) if name in _NAMES[layout]]
    known = {name: edit.ad[name] for name in wanted if edit.ad.get(name)}
    if layout == "google":  # Editor goes by names, and makes anew what it does not find
        if {*wanted} - {"account_id"} - {*known} or known.get("campaign") == edit.ad.get("campaign_id"):
            return None
        return {_NAMES[layout][name]: text for name, text in known.items()}
    if not {edit.level, f"{edit.level}_id", *["own_id"] * (edit.level == "ad")} & {*known}:
        return None
    own_id = "own_id" if edit.level == "ad" else f"{edit.level}_id"
    cells = {_NAMES[layout][own_id]: ""}
    for name, text in known.items():
        if name not in _ID_PREFIXES or text.isdigit():
            cells[_NAMES[layout][name]] = _ID_PREFIXES.get(name, "") + text
    return cells


def _cell(edit: _Edit, layout: BulkLayout) -> str:
    if edit.setting == "status":
        return _STATUSES[layout][bool(edit.value)]
    digits = 0 if edit.ad.get("currency") in _WITHOUT_CENTS else 2
    return f"{np.maximum(edit.value, 10.0**-digits):.{digits}f}"


def _tell_of(table: pl.DataFrame, layout: BulkLayout) -> None:
    platform = PLATFORMS[layout].name
    if table.is_empty():
        note(f"the plans change nothing at {platform}, so its file has no rows")
    if marked := [text for cells in table for text in cells.filter(guarded(cells) != cells)]:
        warn(
            f"a spreadsheet would run {listing(marked, 3)} as a formula, so the file has a ' before each; take that "
            f"off in {platform}'s preview, or the name will not match"
        )
    if layout == "meta" and any((cells == "").any() for cells in table):
        warn(
            "the report has no ids, and Meta makes a new campaign or ad set of a row that has none; fill them in "
            "before you import the file, or export the report with its ids"
        )
