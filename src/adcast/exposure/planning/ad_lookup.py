"""Which of the history's ads each plan is for."""

import difflib
from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import warn
from adcast.exposure.history import History

_MOST_NAMED = 5  # unknown ids in a warning
_MOST_COMPARED = 20_000  # names, among which the nearest are looked for


def with_ads(given: pl.DataFrame, history: History) -> pl.DataFrame:
    """With `ad`, the place in the history, or null for a new ad. A plan for a campaign becomes one for each live ad."""
    known = history.ads.frame.select("ad_id", ad=pl.int_range(pl.len()))
    plans = given.join(known, on="ad_id", how="left", maintain_order="left")
    if history.is_report and plans["ad"].has_nulls():
        plans = _Directory(history).completed(plans)
    _warn_of_unknown(plans, history)
    _warn_of_other_groups(plans, history)
    return plans


class _Directory:
    """A report's ads, by their names and those of their campaigns."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.ads = history.ads.frame
        self.own_level = history.name_level or "own_id"

    def completed(self, plans: pl.DataFrame) -> pl.DataFrame:
        levels = [level for level in self.history.levels if level in plans.columns]
        rows = plans.select("ad", "ad_id", *levels).iter_rows(named=True)
        found = [[row["ad"]] if row["ad"] is not None else self._ads_of(row, levels) or [None] for row in rows]
        plans = plans.with_row_index("row").with_columns(ad=pl.Series(found, dtype=pl.List(pl.Int64))).explode("ad")
        ids = self.ads["ad_id"].gather(plans["ad"])
        plans = plans.with_columns(ad_id=pl.coalesce(ids, "ad_id", *reversed(levels)))
        if "budget" in plans.columns:
            plans = plans.with_columns(pl.col("budget") * self._shares_of_spend(plans))
        return plans.drop("row")

    def _ads_of(self, row: dict[str, Any], levels: list[str]) -> list[Any]:
        named = {level: row[level] for level in levels if row[level] is not None}
        matches = [self._index[level.removesuffix("_id")].get(name, set()) for level, name in named.items()]
        name = named.get(self.own_level)
        if (given := row["ad_id"]) is not None:  # it may also be the ad's name, or else a campaign's
            kinds = ["own_id", self.own_level, *(level.removesuffix("_id") for level in reversed(self.history.levels))]
            kind = next((kind for kind in kinds if given in self._index[kind]), "own_id")
            matches.append(self._index[kind].get(given, set()))
            name = given if kind in ("own_id", self.own_level) else None
        ads = sorted(set.intersection(*matches))
        if "platform" in self.history.levels and len(platforms := self.ads["platform"][ads].unique().sort()) > 1:
            raise AdcastError(
                f"{listing(platforms)} each have {quoted(given or list(named.values())[-1])}; "
                "say which with --platform, or with a column platform in the plans"
            )
        if name and len(ads) > 1:
            telling = [
                self.history.names[level] for level in self.history.levels if self.ads[level][ads].n_unique() > 1
            ]
            advice = f"add the column {quoted(telling[0])} to the plans, or " if telling else ""
            ids = listing(self.ads["ad_id"][ads], 3)
            raise AdcastError(f"{len(ads):,} ads are called {quoted(name)}; {advice}give one of the ids {ids}")
        return [ad for ad in ads if self.ads["live"][ad]] or ads

    @cached_property
    def _index(self) -> dict[str, dict[str, set[int]]]:
        """For each level, the ads under each of its names and ids."""
        index: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for column in ("own_id", *self.history.levels):
            level = column if column == "own_id" else column.removesuffix("_id")
            for ad, name in enumerate(self.ads[column]):
                index[level][name].add(ad)
        return index

    def _shares_of_spend(self, plans: pl.DataFrame) -> pl.Series:
        """A plan's amount is divided among its ads' budgets as those have lately spent. A shared one counts once."""
        ads = plans["ad"].fill_null(-1).to_numpy()
        week = self.history.window("spend", ads, self.history.days, 7)
        weighed = plans.select(
            "row", group=self.history.budget_groups[ads], spend=np.nansum(week, axis=1, dtype=np.float64)
        )
        if self.history.has_currencies:
            currencies = weighed.with_columns(self.ads["currency"][ads], plans["budget"]).drop_nulls("budget")
            if currencies.select((pl.n_unique("currency").over("row") > 1).any()).item():
                raise AdcastError(
                    "one budget cannot be for ads in several currencies; fit with --rate, or give each its own"
                )
        spend = pl.col("spend") + 1e-6
        return weighed.select(spend.sum().over("row", "group") / spend.sum().over("row")).to_series()


def _warn_of_unknown(plans: pl.DataFrame, history: History) -> None:
    unknown = plans.filter(pl.col("ad").is_null())["ad_id"].unique(maintain_order=True)
    if unknown.is_empty():
        return
    ads = history.ads.frame.sort("live", descending=True).head(_MOST_COMPARED)
    columns = ["ad_id", *(level for level in history.levels if not level.endswith("_id"))]
    names = {name.casefold(): name for column in columns for name in ads[column].drop_nulls()}

    def with_nearest(name: str) -> str:
        nearest = [names[close] for close in difflib.get_close_matches(name.casefold(), names) if names[close] != name]
        return quoted(name) + (f" (nearest: {listing(nearest)})" if nearest else "")

    more = f" and {len(unknown) - _MOST_NAMED:,} more" if len(unknown) > _MOST_NAMED else ""
    warn(
        f"the history does not have {', '.join(map(with_nearest, unknown.head(_MOST_NAMED)))}{more}; "
        "an unknown id is forecast as a new ad, from the ads that are like it"
    )


def _warn_of_other_groups(plans: pl.DataFrame, history: History) -> None:
    for level in (level for level in history.levels if level in plans.columns):
        twins = [name for name in history.levels if name.removesuffix("_id") == level.removesuffix("_id")]
        differs = pl.all_horizontal(pl.col(level) != history.ads.frame[name].gather(plans["ad"]) for name in twins)
        if len(strays := plans.filter(differs)):
            name = quoted(history.names[level])
            warn(
                f"the history has another {name} for {listing(strays['ad_id'].unique(), 3)}, and the id is what counts"
            )
