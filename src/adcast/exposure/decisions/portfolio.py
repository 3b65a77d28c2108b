"""The budgets that a decision may move, and what the forecaster expects of each at other settings.

Ads that share a budget move together. One factor says how far: it is on the budget, or on the ads' bids.
"""

import copy
from collections.abc import Sequence
from typing import Any, Literal, Protocol

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.errors import listing
from adcast.core.findings import warn
from adcast.data.source import Data
from adcast.exposure.decisions.frontier import Curves
from adcast.exposure.decisions.wording import campaign_levels, name_of
from adcast.exposure.forecasting.dependence import Dependence
from adcast.exposure.forecasting.evidence import Evidence
from adcast.exposure.history import DAYS_OF_SPEND, LIMITED, History
from adcast.exposure.planning.delivery import WhatIf

Lever = Literal["bid", "budget", "both"]

MOST_PLAN_DAYS = 1_000_000  # plans times days in a decision, all of which are held in memory
# The factors at which responses are worked out. They are closest near today's setting, where most answers lie.
_FACTORS = 2 ** np.concatenate(
    [np.arange(*span) for span in ((-16, -6, 2), (-6, -2, 0.5), (-2, 1, 0.125), (1, 2, 0.25), (2, 6.5, 0.5))]
)
BID_RANGE = (1 / 32, 16)  # times the present; further out, nothing is known of a bid
_HEADROOM = 1.5  # a budget this many times the spend holds next to nothing back
_ROOM_FOR_A_BID = 1.25  # a budget that is raised to make room for a higher bid, over its busiest day
_PAST_A_BUDGET = 1.1  # times a budget; a forecast above that takes it to be raised
_STILL_SPENT = 0.7  # of a budget that was spent last week; with a lower forecast, demand has fallen below it
_HELD_BACK = 0.05  # of demand; a budget that turns away more is worth raising


class Forecasts(Protocol):
    """What a decision asks of a `Forecaster`."""

    history: History
    dependence: Dependence
    record: dict[str, Any]

    @property
    def evidence(self) -> Evidence: ...
    def planned(self, plans: Data, days: int | None, *, month: str | None = None, most: int = ...) -> pl.DataFrame: ...
    def forecast_rows(
        self, plans: Data, days: int | None, *, month: str | None = None, most: int = ...
    ) -> pl.DataFrame: ...
    def predict(self, plans: pl.DataFrame) -> pl.DataFrame: ...
    def what_if(self, planned: pl.DataFrame) -> WhatIf: ...
    def rows(self, planned: pl.DataFrame) -> pl.DataFrame: ...
    def added_up(self, rows: pl.DataFrame, by: str | Sequence[str]) -> pl.DataFrame: ...


class Portfolio:
    """Of `planned`, which has a row for each plan and day. Arrays have a value for each budget, unless they say.

    With `by_campaign`, the ads of a campaign that have no budget are given one together. If their whole report states
    none, each campaign is taken to spend what it is given.
    """

    def __init__(self, model: Forecasts, planned: pl.DataFrame, lever: Lever = "budget", by_campaign: bool = False):
        history = self.history = model.history
        self.model, self.lever, self.by_campaign = model, lever, by_campaign
        ads = planned["ad"].to_numpy()
        stated = np.isfinite(history.window("budget", ads, history.days, 1)[:, 0])
        has_budgets = _pools_with_budgets(history)[history.pools[ads]]
        self.planned = planned.with_columns(pl.Series(LIMITED, ~has_budgets)) if by_campaign else planned
        self.owners = _owners(planned, history, ~stated & by_campaign)  # each row's budget
        self.count = int(self.owners.max()) + 1
        self.now = model.predict(self.planned)
        self._budgets = planned["budget"].to_numpy()
        self.budgets = self._most(np.where(self._budgets > 0, self._budgets, np.nan))

        def of_rows(name: str, missing: float = np.nan) -> Doubles:
            cells = self.now[name] if name in self.now.columns else pl.repeat(missing, len(ads), eager=True)
            return cells.cast(pl.Float64).fill_null(missing).to_numpy()

        def spent_of_budgets() -> tuple[Doubles, Doubles]:
            """On the mean day on which each runs, and on its busiest."""
            shares = np.where(stated, self._sums(of_rows("budget_share", 1))[self.owners] / self.days[self.owners], 1)
            spent = self._by_day(of_rows("spend", 0) / shares.clip(None, 1))
            return spent.sum(axis=1) / np.maximum((spent > 0).sum(axis=1), 1), spent.max(axis=1)

        self.days = (self._by_day(np.ones(len(ads))) > 0).sum(axis=1)
        # A forecast may take a budget to be raised, as it was before. A decision sets budgets, so there they hold.
        self.is_kept_to = (spent_of_budgets()[0] > _PAST_A_BUDGET * self.budgets) & by_campaign
        if self.is_kept_to.any():
            self.planned = self.planned.with_columns(pl.col(LIMITED) | pl.Series(self.is_kept_to[self.owners]))
            self.now = model.predict(self.planned)
        self._what_if = model.what_if(self.planned)
        self.daily_spend, self._busiest = spent_of_budgets()

        self._pinned = np.full(self.count, np.nan)
        self._bids = of_rows("bid")
        self._takes_bids = takes_bids(planned, history) & (lever != "budget")
        self._parts = _parts_of_budgets(planned, history, self.owners, ~stated & by_campaign)
        self.lacks_budgets = self._any(~has_budgets)  # its whole report states none
        self.is_assumed = self.lacks_budgets & by_campaign
        still_spends = ~(self.daily_spend < _STILL_SPENT * self.budgets)
        self.is_limited = (self._any(of_rows("binds", 0) > 0) & still_spends) | self._any(
            of_rows("held", 0) > _HELD_BACK
        )
        self.is_outspent = self._any(stated & np.isnan(self._budgets))
        self.is_a_flight = self._any(~stated & _may_have_lifetime_budget(planned, history))
        self.takes_bids = self._any(self._takes_bids)
        self.by_bid = self.takes_bids & ((lever == "bid") | ~self.is_limited)
        # Some accounts show that even a budget which is not spent moves spend.
        self._always_matters = bool(model.evidence.budgets.idle_powers) & np.isfinite(self.budgets)

        own = np.where(np.isnan(self.budgets), self.daily_spend, self.budgets)
        # One that is far above its spend is cut from near that, or a small cut would do nothing.
        idle = np.fmin(self.budgets, _HEADROOM * self.daily_spend)
        self.starts = np.where(self.is_limited | self._always_matters, own, idle)
        by_budget = ~self.by_bid & (lever != "bid") & (self.daily_spend > 0) & ~self.is_outspent & ~self.is_a_flight
        self.can_fall = self.by_bid | by_budget
        self.can_rise = (self.by_bid & ~self.is_a_flight) | (by_budget & (self.is_limited | self._always_matters))
        self.today = self.totals(np.ones(self.count))

    def ads(self) -> tuple[Indices, Indices]:
        """The history's ads among the plans, and the budget of each."""
        ads, rows = np.unique(self.planned["ad"].to_numpy(), return_index=True)
        return ads[ads >= 0], self.owners[rows][ads >= 0]

    def pinned(self, amounts: Doubles) -> "Portfolio":
        """With these budgets at these amounts, whatever their factors. NaN leaves one free."""
        other = copy.copy(self)
        other._pinned = amounts
        return other

    def stopped(self, budgets: Array) -> "Portfolio":
        """With the ads of the marked budgets paused."""
        if not budgets.any():
            return self
        planned = self.planned.with_columns(pl.col("live") & ~pl.lit(pl.Series(budgets[self.owners])))
        other = copy.copy(self)
        other.planned, other._what_if = planned, self.model.what_if(planned)
        return other

    def curves(self, lowest: float, highest: float) -> Curves:
        """Each budget's totals at factors that reach at least this far."""
        first, last = np.searchsorted(_FACTORS, lowest, side="right") - 1, np.searchsorted(_FACTORS, highest)
        factors = _FACTORS[max(first, 0) : last + 1]
        found = [self.totals(np.full(self.count, factor)) for factor in factors]
        totals = {name: np.column_stack([own[name] for own in found]) for name in found[0]}
        return Curves(factors, np.maximum.accumulate(totals.pop("cost"), axis=1), totals)

    def totals(self, factors: Doubles) -> dict[str, Doubles]:
        """By measure; NaN where it is unknown. `cost` is spend, or where that is unknown, impressions times bids."""
        bids, budgets = self._settings(factors)
        means = self._what_if.at(bids, budgets)
        totals = {
            name: np.where(self._any(own > 0) | ~self._any(np.isnan(own)), self._sums(own), np.nan)
            for name, own in means.items()
        }
        stand_in = self._sums(means["exposure"] * bids)
        return totals | {"cost": np.where(np.isfinite(totals.get("spend", np.nan)), totals.get("spend", 0), stand_in)}

    def rows(self, factors: Doubles) -> pl.DataFrame:
        """The whole forecast at these factors, with its warnings."""
        bids, budgets = self._settings(factors)
        if (assumed := self.is_assumed & (factors > 1) & self.can_rise).any():
            warn(
                f"the report has no budgets for {listing(self.names()['name'].filter(assumed), 3)}, so each is assumed "
                "to spend what it is given; one that is held back by its bids or its audience will not"
            )
        return self.model.rows(self.planned.with_columns(bid=bids, budget=budgets))

    def new_budgets(self, factors: Doubles) -> Doubles:
        """NaN where a budget stays as it is."""
        factors = self._allowed(factors)
        amounts = np.where(self.by_bid | (factors == 1), np.nan, self.starts * factors)
        if self.lever == "both" and (is_raised := self.by_bid & (factors > 1) & np.isfinite(self.budgets)).any():
            free = np.where(is_raised[self.owners], np.inf, self._budgets)
            wanted = self._by_day(self._what_if.at(self._new_bids(factors), free)["spend"]).max(axis=1)
            needed = np.minimum(_ROOM_FOR_A_BID * wanted, self.budgets * wanted / np.maximum(self._busiest, 1e-12))
            amounts = np.where(is_raised & (needed > self.budgets), needed, amounts)
        amounts = np.where(np.isnan(self._pinned), amounts, self._pinned)
        amounts = np.where(amounts >= 1, amounts.round(2), _significant(amounts, 3))
        return np.where(amounts == self.budgets, np.nan, amounts)

    def names(self) -> pl.DataFrame:
        """A row for each budget: its `name`, and its platform and campaign where those say more."""
        history, ads = self.history, self.planned.with_columns(owner=self.owners).unique(["owner", "ad_id"])
        above = [level for level in ("platform", "account", "campaign") if level in history.levels]
        shared = (pl.when(pl.n_unique(level) == 1).then(pl.first(level)).alias(level) for level in above)
        named = ads.sort("ad_id").group_by("owner").agg(*shared, name=name_of(history, ads)).sort("owner")
        telling = [level for level in above if named[level].n_unique() > 1 and (named[level] != named["name"]).any()]
        return named.select("name", *telling)

    def reasons(self, factors: Doubles, unproven: Array) -> pl.Series:
        """Why each budget was not moved, or not raised. `unproven` marks those with no outcome to show."""
        stays = self.can_fall & ~self.can_rise & (factors >= 1)
        reasons = {
            "it spends far more than its stated budget, so that is left alone": self.is_outspent & ~self.by_bid,
            "it has an end and no daily budget, as under a lifetime budget": self.is_a_flight,
            "it is expected to spend nothing": ~self.can_fall & (self.daily_spend == 0),
            "it has had no conversions lately, so it is not raised": unproven,
            "the report has no budgets, so it does not show that more would be spent": stays & self.lacks_budgets,
            "no budget holds it back, so more would buy nothing": stays,
            "its budget is not in the report, and is assumed to be spent": self.is_assumed & (factors > 1),
        }
        return pl.Series("note", np.select(list(reasons.values()), list(reasons), ""), pl.String).replace("", None)

    def table(self, factors: Doubles, figures: dict[str, Any]) -> list[dict[str, Any]]:
        """A row for each budget, the largest change first. Budgets and spend are for a day."""
        before, after = self.today, self.totals(factors)
        amounts = self.new_budgets(factors)
        columns = {"budget_now": self.budgets, "budget": np.where(np.isnan(amounts), self.budgets, amounts)}
        if self.by_bid.any():  # ads that share a budget may each have another
            is_one = self._most(self._bids) == -self._most(-self._bids)
            for name, bids in (("bid_now", self._bids), ("bid", self._new_bids(self._allowed(factors)))):
                columns[name] = np.where(is_one & self.takes_bids, _significant(self._most(bids), 6), np.nan)
        if "spend" in before:
            columns |= {"daily_spend_now": before["spend"] / self.days, "daily_spend": after["spend"] / self.days}
        table = self.names().hstack(pl.DataFrame(columns | figures, nan_to_null=True))
        table = table.with_columns(pl.col("budget_now", "budget").round_sig_figs(7))
        return table[np.lexsort((-before["cost"], -np.abs(after["cost"] - before["cost"])))].to_dicts()

    def plans(self, factors: Doubles) -> list[dict[str, Any]]:
        """As `forecast` takes them. A plan that does not move stays among them, since it counts toward the total."""
        bids, budgets = self._settings(factors)
        amounts = self.new_budgets(factors)[self.owners]
        rows = self.planned.with_columns(
            bid=np.where(takes_bids(self.planned, self.history), bids, np.nan),
            budget=budgets,
            owner=self.owners,
            whole=np.where(np.isnan(amounts), self.budgets[self.owners], amounts),
            status=pl.when(pl.col("live") != pl.col("was_live")).then(
                pl.when("live").then(pl.lit("on")).otherwise(pl.lit("off"))
            ),
        )
        rows = rows.with_columns(pl.col("bid", "budget", "whole").fill_nan(None).round_sig_figs(7))
        rows = rows.unique("plan_number", maintain_order=True).filter(pl.col("live") | pl.col("was_live"))
        present = self.history.ads.frame.select(pl.col("bid", "budget").fill_nan(None))[rows["ad"].to_numpy()]
        is_moved = {
            name: not rows[name].is_close(present[name], rel_tol=1e-6).fill_null(rows[name].is_null()).all()
            for name in present.columns
        }
        settings = [name for name, moved in is_moved.items() if moved or name == self.lever]
        settings += ["status"] * bool(rows["status"].count()) + [LIMITED] * (
            LIMITED in rows.columns and bool(rows[LIMITED].any())
        )
        if not self.by_campaign:
            return rows.select("ad_id", *settings).to_dicts()
        return _by_campaign(rows, self.history, settings).to_dicts()

    def _allowed(self, factors: Doubles) -> Doubles:
        factors = np.where(self.by_bid, factors.clip(*BID_RANGE), factors)
        return factors.clip(np.where(self.can_fall, 0, 1), np.where(self.can_rise, np.inf, 1))

    def _new_bids(self, factors: Doubles) -> Doubles:
        is_moved = self._takes_bids & (self.by_bid & (factors != 1))[self.owners]
        return np.where(is_moved, _significant(self._bids * factors[self.owners], 4), self._bids)

    def _settings(self, factors: Doubles) -> tuple[Doubles, Doubles]:
        """Each row's bid and budget."""
        amounts = self.new_budgets(factors)[self.owners] * self._parts
        return self._new_bids(self._allowed(factors)), np.where(np.isnan(amounts), self._budgets, amounts)

    def _sums(self, values: Array) -> Doubles:
        return np.bincount(self.owners, np.nan_to_num(values), self.count).astype(np.float64)

    def _any(self, marks: Array) -> Array:
        return np.bincount(self.owners[marks], minlength=self.count) > 0

    def _most(self, values: Array) -> Doubles:
        most = np.full(self.count, np.nan)
        np.fmax.at(most, self.owners, values)
        return most

    def _by_day(self, values: Doubles) -> Doubles:
        """(budgets, days)"""
        days = self.planned["day"].to_numpy() - self.history.days
        width = days.max() + 1
        return (
            np.bincount(self.owners * width + days, np.nan_to_num(values), self.count * width)
            .reshape(-1, width)
            .astype(np.float64)
        )


def takes_bids(plans: pl.DataFrame, history: History) -> Array:
    """Whether a bid moves each plan's ad."""
    if not history.has_bids or "fixed_bid" not in plans.columns:
        return np.full(len(plans), history.has_bids)
    return plans["fixed_bid"].is_null().to_numpy()


def _pools_with_budgets(history: History) -> Array:
    ads = np.arange(len(history.pools))
    stated = np.isfinite(history.window("budget", ads, history.days, 1)[:, 0])
    return np.bincount(history.pools, stated) > 0


def _may_have_lifetime_budget(plans: pl.DataFrame, history: History) -> Array:
    """The history keeps only the day on which such a budget runs out. More spend would bring that day forward."""
    if plans.schema.get("end_date") != pl.Date or not any("budget" in role for role in history.names):
        return np.zeros(len(plans), bool)
    return plans["end_date"].is_not_null().to_numpy()


def _owners(planned: pl.DataFrame, history: History, is_pooled: Array) -> Indices:
    """A number from zero on for each row, the same for those that draw on one budget."""
    ads = planned["ad"].to_numpy()
    own = pl.Series(np.where(ads >= 0, history.budget_groups[ads], -1 - planned["plan_number"].to_numpy()))
    key = pl.struct(pl.lit(own).alias("own"))
    if levels := campaign_levels(history):
        pooled = pl.lit(pl.Series(is_pooled)) & pl.col(levels[-1]).is_not_null()
        key = pl.struct(pl.when(~pooled).then(own).alias("own"), *(pl.when(pooled).then(level) for level in levels))
    return planned.select(key.rank("dense") - 1).to_series().to_numpy().astype(np.int64)


def _parts_of_budgets(planned: pl.DataFrame, history: History, owners: Indices, is_pooled: Array) -> Doubles:
    """The part of its budget that each row's plan states: all of a shared one, and of a campaign's, as it has spent."""
    week = history.window("spend", planned["ad"].to_numpy(), history.days, DAYS_OF_SPEND)
    spend = pl.lit(pl.Series(np.asarray(np.nansum(week, axis=1, dtype=np.float64)) + 1e-6))
    parts = planned.with_columns(owner=owners, part=spend).select(pl.col("part") / pl.sum("part").over("owner", "day"))
    return np.where(is_pooled, parts.to_series().to_numpy(), 1)


def _by_campaign(plans: pl.DataFrame, history: History, settings: list[str]) -> pl.DataFrame:
    """One plan in place of those of all a campaign's live ads, if they have one budget."""
    levels = campaign_levels(history)
    names = [level for level in levels if level != "platform" or history.ads.frame[level].n_unique() > 1]
    if not levels:
        return plans.select("ad_id", *settings)
    live = history.ads.frame.filter("live").group_by(levels).len("ads")
    plans = plans.join(live, on=levels, how="left", nulls_equal=True, maintain_order="left")
    is_whole = (pl.len().over("owner", *levels) == pl.col("ads")) & (pl.col("ads") > 1)
    is_whole &= (pl.len().over("owner") == pl.col("ads")) & pl.col(levels[-1]).is_not_null()
    plans = plans.with_columns(
        ad_id=pl.when(~is_whole).then("ad_id"), budget=pl.when(is_whole).then("whole").otherwise("budget")
    )
    plans = plans.filter(pl.col("ad_id").is_not_null() | pl.col("owner").is_first_distinct())
    plans = plans.sort(names, maintain_order=True)
    return plans.select(*["ad_id"] * bool(plans["ad_id"].count()), *names, *settings)


@np.errstate(invalid="ignore", divide="ignore")
def _significant(values: Doubles, digits: int) -> Doubles:
    scale = 10.0 ** (digits - 1 - np.floor(np.log10(values)))
    return np.where(values > 0, np.round(values * scale) / scale, values)
