"""A report's ads: telling them apart, and what is known of each."""

from collections import Counter

import numpy as np
import polars as pl

from adcast.core.schema import plain_name
from adcast.exposure.history import LEVELS, MOST_ATTRIBUTES, RESERVED, History
from adcast.exposure.planning.budgets import OVERSPENT
from adcast.exposure.sources.names import bare
from adcast.exposure.sources.reports.layout import Layout
from adcast.exposure.sources.statuses import is_live

# A column is an attribute if it keeps one value in this share of the ads that have enough rows to show a change.
_STEADY_SHARE = 0.9
_ROWS_TO_SHOW_A_CHANGE = 3
_BUDGET_WORDS = {"campaign": "campaign", "adset": "ad_group"}  # in the name of a budget's column


def with_distinct_ids(rows: pl.DataFrame, layout: Layout, cleaning: Counter[str]) -> pl.DataFrame:
    """An id that is in two campaigns or ad groups on one day becomes `campaign / id`. `own_id` is as it was written.

    An id that moves between them stays one ad, since that is how renaming looks. A name that does so is two ads.
    """
    rows = rows.with_columns(own_id="ad_id")
    is_id = bare(layout.columns.names.get("ad_id", "")).endswith("id")
    for parent in reversed(layout.parents):
        at_once = ["ad_id", "day", "file"] if is_id else ["ad_id"]
        repeats = (pl.col(parent).drop_nulls().n_unique().over(at_once) > 1).any().over("ad_id")
        within = pl.concat_str(parent, "ad_id", separator=" / ", ignore_nulls=True)
        rows = rows.with_columns(ad_id=pl.when(repeats).then(within).otherwise("ad_id"))
    renamed = rows.filter(pl.col("ad_id") != pl.col("own_id"))["ad_id"].n_unique()
    cleaning["ads that share a name, and are told apart by their campaign or ad group"] = renamed
    return rows


def describe_ads(rows: pl.DataFrame, layout: Layout) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """A row for each ad, in order of id; and the names of those of its columns that are attributes."""
    steady = _steady_columns(rows, layout)
    shown = pl.col("impressions") > 0
    ads = rows.group_by("ad_id").agg(
        pl.col("own_id", *layout.levels).drop_nulls().last(),
        first_day=pl.col("day").min(),
        last_shown=pl.col("day").filter(shown).max().cast(pl.Date),
        **{name: pl.col(layout.place(name)).drop_nulls().first() for name in steady},
    )
    groups = [role for role in layout.levels if f"{role}_id" not in layout.levels]
    attributes = [role for role in groups if 1 < ads[role].n_unique() < len(ads)] + steady
    ads = ads.join(_switched_off(rows, layout), on="ad_id", how="left")
    return ads.sort("ad_id"), tuple(attributes)


def _steady_columns(rows: pl.DataFrame, layout: Layout) -> list[str]:
    """A column that changes from day to day is a result, such as a click rate, and is not known in advance."""
    taken = {*RESERVED, *LEVELS}
    names = [name for name in layout.others if name not in layout.statuses and not {name, plain_name(name)} & taken]
    places = {name: layout.place(name) for name in sorted(names, key=plain_name)}
    telling = {name: place for name, place in places.items() if rows[place].n_unique() > 1}
    steady = rows.group_by("ad_id").agg(pl.len(), pl.col(list(telling.values())).drop_nulls().n_unique() <= 1)
    steady = steady.filter(pl.col("len") >= min(_ROWS_TO_SHOW_A_CHANGE, steady["len"].max() or 0))
    return [name for name in telling if steady[telling[name]].sum() >= _STEADY_SHARE * len(steady)][:MOST_ATTRIBUTES]


def _switched_off(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """`off` says which status keeps each ad from running, if one does in every row of its last day."""
    last = rows.filter(pl.col("day") == pl.col("day").max().over("ad_id"))
    reasons = [
        pl.when(~is_live(last[layout.place(name)])).then(pl.lit(f"its {name} is ") + pl.col(layout.place(name)))
        for name in layout.statuses
    ]
    last = last.with_columns(off=pl.coalesce(*reasons, pl.lit(None, pl.String)))
    return last.group_by("ad_id").agg(pl.col("off").sort(nulls_last=False).first())


def budget_level(history: History, layout: Layout) -> str | None:
    """The level whose ads share one budget, as those of a campaign do in a report by ad group.

    Its ads must all state the same one. Then the column's name says so, or budgets differ from group to group and
    each group keeps within its own.
    """
    if not {"budget", "spend"} <= history.daily.keys():
        return None
    ads = history.ads.frame.with_columns(spend=np.nan_to_num(history.daily["spend"][:, -7:]).mean(axis=1))
    ads = ads.filter(pl.col("budget").is_finite(), pl.col("spend") > 0)
    named = [level for word, level in _BUDGET_WORDS.items() if word in bare(layout.columns.names["budget"])]
    for level in (level for level in layout.parents if not level.startswith("account")):
        groups = ads.group_by(level).agg(pl.first("budget"), pl.sum("spend"), budgets=pl.col("budget").n_unique())
        if len(groups) == len(ads) or (groups["budgets"] > 1).any():
            continue
        keep_within = (groups["spend"] <= OVERSPENT * groups["budget"]).mean() == 1
        if level.removesuffix("_id") in named or (not named and groups["budget"].n_unique() > 1 and keep_within):
            return level
    return None
