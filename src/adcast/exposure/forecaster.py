"""The saved exposure model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError
from adcast.core.findings import Finding, warn
from adcast.core.io import storage
from adcast.core.io.locations import Location, located
from adcast.core.options import Names, Options, several
from adcast.core.saved import saved
from adcast.data.source import Data
from adcast.exposure.ad_states import listed
from adcast.exposure.contest import files as contest
from adcast.exposure.decisions import allocation, bulk_files, checking, pacing, plan_files
from adcast.exposure.decisions.account_plan import AccountPlan, Edit
from adcast.exposure.decisions.portfolio import MOST_PLAN_DAYS
from adcast.exposure.decisions.targets import Goal, reach
from adcast.exposure.forecasting.account import AccountForecast
from adcast.exposure.forecasting.ad_model import AdModel
from adcast.exposure.forecasting.bid_response import BidResponse
from adcast.exposure.forecasting.budget_response import BudgetResponse
from adcast.exposure.forecasting.dependence import Dependence
from adcast.exposure.forecasting.evidence import Evidence
from adcast.exposure.history import DEFAULT_HORIZON, LONGEST_HORIZON, RANGES, History, SavedFrame
from adcast.exposure.planning.dates import days_of_month, on_their_days
from adcast.exposure.planning.delivery import WhatIf, delivered
from adcast.exposure.planning.notes import notes, warn_of_states
from adcast.exposure.planning.plans import read_plans, refuse_bids
from adcast.exposure.planning.totals import future_rows, summable, totals_of

MOST_FORECASTS = 20_000_000


class _Question(Options):
    days: int | None = Field(None, ge=1, le=LONGEST_HORIZON)
    month: str | None = None
    bids: Annotated[tuple[Annotated[float, Field(gt=0)], ...], BeforeValidator(several)] = Field((), max_length=1000)
    by: Names = ()


@saved("exposure.forecaster")
@dataclass(repr=False)
class Forecaster:
    """What `fit` and `load` return."""

    history: History
    bid_response: BidResponse
    budget_response: BudgetResponse
    replays: bool
    country: str | None
    calendar: SavedFrame | None
    ad_model: AdModel
    account: AccountForecast
    dependence: Dependence
    record: dict[str, Any]

    def __repr__(self) -> str:
        return f"<adcast exposure model of {self.record['ads']:,} ads and {self.record['days']:,} days>"

    @property
    def findings(self) -> list[Finding]:
        """What `fit` found in its files and decided, in order. Each has a `level`, note or warning, and a `message`."""
        return [Finding(**fields) for fields in self.record["findings"]]

    def ads(self) -> pl.DataFrame:
        """A row for each ad as it stands, largest first.

        It has the `ad_id`, the names of its platform, campaign and ad group, whether it is `live`, why it is `off` if
        not, its `bid` and `budget`, and its daily `impressions` and other measures over its report's last week.
        """
        return listed(self.history)

    def forecast(
        self,
        plans: Data = None,
        days: int | None = None,
        bids: str | Sequence[float] = (),
        *,
        month: str | None = None,
        encoding: str | None = None,
    ) -> pl.DataFrame:
        """A row for each plan, each of `bids`, and each day from the one after the history ends, in that order.

        `days` is 14 by default, and one for a contest's test file; a `month` such as 2026-11 takes its place. With no
        plans, every live ad as it stands, and then the ads that are yet to be created. `exposure` minimises SMAPE,
        `expected` is the mean, and `low` and `high` bound an 80% interval, as `spend_low` and the like do for the other
        measures. `note` says why a forecast is zero, or what it assumes.
        """
        return self.shown(self.forecast_rows(plans, days, bids, month, encoding))

    def totals(
        self,
        plans: Data = None,
        days: int | None = None,
        by: str | Sequence[str] = "total",
        bids: str | Sequence[float] = (),
        *,
        month: str | None = None,
        encoding: str | None = None,
    ) -> pl.DataFrame:
        """Forecasts added up, with 80% intervals that allow for ads and days moving together, and CPC, CPA and ROAS.

        `by` is any of total, platform, account, campaign, ad_group, ad, an attribute, day, week and month. Each
        currency has totals of its own. With no plans, `spend_new` and the like are the part of ads yet to be created.
        """
        return self.added_up(self.forecast_rows(plans, days, bids, month, encoding), by)

    def target(
        self,
        goal: float,
        plans: Data = None,
        days: int | None = None,
        of: str | None = None,
        change: str | None = None,
        *,
        month: str | None = None,
        encoding: str | None = None,
    ) -> dict[str, Any]:
        """The least bids or budgets at which the plans are expected to total `goal`.

        `of` is impressions, clicks, spend, conversions or revenue; by default, the first that is known. `change` is bid
        or budget; by default, each ad gets whichever it needs, or both. The result has a `verdict`, whether the goal is
        `reached`, the `plans` to forecast, their `totals`, and `campaigns`: each budget before and after.
        """
        target = Goal.parse({"goal": goal, "of": of or self.history.volume, "change": change}, "target")
        return reach(self, target, self.planned(plans, days, (), month, encoding, MOST_PLAN_DAYS))

    def allocate(
        self,
        total: float | None = None,
        days: int | None = None,
        maximize: str | None = None,
        *,
        month: str | None = None,
        cpa: float | None = None,
        roas: float | None = None,
        bounds: Data = None,
        max_change: float | None = None,
        platform: str | None = None,
        account: str | None = None,
        encoding: str | None = None,
    ) -> dict[str, Any]:
        """The daily budgets that split `total` across campaigns and platforms so that it brings the most.

        The total is for all the `days`, 7 by default, or for those of a `month`. With none it is today's, or the most
        that keeps to a target `cpa` or `roas`. `maximize` is conversions, revenue or clicks; by default, the first that
        is known. `bounds` is a table of campaign, min and max, or a dict of such pairs, for daily budgets. `max_change`
        is the share by which a campaign's spend may move; by default 0.3, or as far as its last weeks went.

        The result has a `verdict`, `plans`, their `totals`, the `gain` over today's split with `gain_low` and
        `gain_high`, the `marginal_cost` of one more, whether the request is `reached`, and `campaigns`.
        """
        given = {"total": total, "days": days, "maximize": maximize, "month": month, "cpa": cpa, "roas": roas}
        limits = {"max_change": max_change, "platform": platform, "account": account}
        asked = allocation.AllocationRequest.parse(given | limits, "allocate")
        return allocation.allocate(self, asked, bounds, encoding)

    def pace(
        self,
        budget: float | Data,
        start: date | str | None = None,
        end: date | str | None = None,
        *,
        month: str | None = None,
        campaign: str | None = None,
        platform: str | None = None,
        account: str | None = None,
        encoding: str | None = None,
    ) -> dict[str, Any]:
        """Where spend is heading against a budget, and the daily budgets that land on it.

        It is for the month in which the history ends, another `month`, or the days from `start` to `end`. `budget` is
        an amount, or a table with a budget in each row and perhaps campaign, platform, account, month, from and to.

        The result has a `verdict`, `plans`, `campaigns`, and `totals`: `spent`, `projected`, `projected_low`,
        `projected_high`, `chance_of_overspending` and `straight_line`. `budgets` has the same for each row.
        """
        is_amount = isinstance(budget, Real) or budget is None
        whose = {"campaign": campaign, "platform": platform, "account": account}
        given = {"start": start, "end": end, "month": month} | whose
        asked = pacing.PaceRequest.parse(given | {"budget": budget or 0 if is_amount else None}, "pace")
        return pacing.pace(self, asked, None if is_amount else budget, encoding)

    def check(self, report: Data = None, days: int | None = None, **reading: Any) -> pl.DataFrame:
        """A row for each fault of the history's last week, the most money first; none for a quiet account.

        Given a newer `report`, it judges the days that the model has not seen, up to the last 28. That is read as the
        model's own reports were, unless options of `fit` say otherwise. A row has the `fault`, the `name` of what it is
        in, `since`, the `money` at stake and its `share` of the account's, and the likely `cause`.
        """
        return self.checked(report, days, reading).faults

    def write_plans(
        self, decision: dict[str, Any] | Data, output: Location, layout: Literal["google", "meta"] | None = None
    ) -> None:
        """The result of `allocate`, `pace` or `target`, or any plans, as a file whose type follows its extension.

        A name that ends in .xlsx gives a workbook. With a `layout`, it is the CSV file of changes that Google Ads
        Editor or Meta imports.
        """
        plan_files.write_plans(self, decision, located(output), layout)

    def write_submission(self, plans: Data, output: Location, *, encoding: str | None = None) -> None:
        """The contest's file: `sample_id,exposure`, with no header. Its forecast rises strictly with the bid."""
        read = read_plans(plans, self.history, encoding).whole.with_columns(day=self.history.days)
        contest.write_submission(read, self.predict(read)["rising"], located(output))

    def save(self, path: Location) -> None:
        """As one file, atomically."""
        storage.write(self, located(path))

    # The steps of those calls, for the commands and the server, which ask several things of one forecast.

    def planned(
        self,
        plans: Data,
        days: int | None,
        bids: str | Sequence[float] = (),
        month: str | None = None,
        encoding: str | None = None,
        most: int = MOST_FORECASTS,
    ) -> pl.DataFrame:
        """A row for each plan, bid and day, with every setting."""
        history = self.history
        asked = _Question.parse({"days": days, "month": month, "bids": bids}, "forecast")
        if asked.days and asked.month:
            raise AdcastError("give either days or a month")
        count = asked.days or (1 if contest.contest_source(plans, encoding) else DEFAULT_HORIZON)
        span = days_of_month(asked.month, history) if asked.month else history.days + np.arange(count)
        read, dated = read_plans(plans, history, encoding, with_other_bids=bool(asked.bids))
        if (count := len(read) * len(span) * max(len(asked.bids), 1)) > most:
            raise AdcastError(f"that asks for {count:,} forecasts, and the limit is {most:,}")
        if span[-1] - history.days >= max(self.ad_model.horizon, DEFAULT_HORIZON):
            warn(f"intervals were checked only as far as day {self.ad_model.horizon}; later ones are extrapolated")
        warn_of_states(read if dated is None else read.filter(~pl.col("ad_id").is_in(dated["ad_id"].implode())))
        rows = read.with_columns(plan_number=pl.int_range(pl.len()), future=False)
        if asked.bids:
            refuse_bids(history)
            rows = _for_each(rows, asked_bid=asked.bids).with_columns(bid="asked_bid")
        rows = _for_each(rows, day=span)
        return rows if dated is None else on_their_days(rows, dated, history)

    def predict(self, plans: pl.DataFrame) -> pl.DataFrame:
        """Forecasts for plans that have a day and every setting."""
        return delivered(plans, self.evidence, self.ad_model, self.account)

    def what_if(self, planned: pl.DataFrame) -> WhatIf:
        """Their means at any other bids and budgets, for a search."""
        return WhatIf(planned, self.evidence, self.ad_model, self.account)

    def bulk_table(self, plans: Data, layout: bulk_files.BulkLayout) -> pl.DataFrame:
        """The cells of a platform's bulk file."""
        return bulk_files.bulk_table(self, plans, layout)

    def on(self, history: History) -> "Forecaster":
        """What it has learned, on other days of its ads and of any after them. The account's forecast is left out."""
        added = len(history.pools) - len(self.history.pools)  # each gets the account's elasticities, which come last
        powers = {name: np.pad(own, ((0, added), (0, 0)), "edge") for name, own in self.budget_response.powers.items()}
        budgets = replace(self.budget_response, powers=powers)
        return replace(self, history=history, budget_response=budgets, account=AccountForecast())

    def checked(self, report: Data, days: int | None, reading: dict[str, Any]) -> checking.Checked:
        """The table of `check`, with its verdict and what its page draws."""
        return checking.check(self, checking.CheckRequest.parse({"days": days}, "check"), report, reading)

    def rows(self, planned: pl.DataFrame) -> pl.DataFrame:
        """The plans beside their dates, forecasts and notes."""
        rows = planned.with_columns(self.predict(planned), date=(pl.col("day") + self.history.first_day).cast(pl.Date))
        return rows.with_columns(notes(rows, self.evidence))

    def forecast_rows(
        self,
        plans: Data,
        days: int | None,
        bids: str | Sequence[float] = (),
        month: str | None = None,
        encoding: str | None = None,
        most: int = MOST_FORECASTS,
    ) -> pl.DataFrame:
        """The `rows` of the plans. With none they are the account's, so ads yet to be created have rows too."""
        rows = self.rows(self.planned(plans, days, bids, month, encoding, most))
        if plans is not None or "asked_bid" in rows.columns:
            return rows
        future = future_rows(self.account, self.history, rows["day"].unique().sort().to_numpy())
        return rows if future is None else pl.concat([rows, future], how="diagonal_relaxed")

    def account_plan(self, edits: Sequence[Edit], days: int | None, month: str | None) -> AccountPlan:
        return AccountPlan.of(self, edits, days, month)

    def shown(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The columns of `rows` that a forecast has."""
        history = self.history
        amounts = [column for name in ("expected", *history.measures) for column in (name, *RANGES[name])]
        settings = ["currency"] * history.has_currencies + ["bid"] * history.has_bids
        return rows.select("ad_id", "date", "exposure", *amounts, *settings, "note")

    def added_up(self, rows: pl.DataFrame, by: str | Sequence[str]) -> pl.DataFrame:
        return totals_of(rows, _Question.parse({"by": by}, "totals").by, self.history, self.dependence)

    def summary(self, rows: pl.DataFrame) -> dict[str, Any]:
        """The grand `total`, that of each of the `days`, and that of each of the `currencies`.

        There is no grand total where the volume is unknown, or is spend in several currencies.
        """
        known = summable(rows.drop_nulls("expected"))
        totals = self.added_up(known, ()).to_dicts()
        total, days = (totals[0], self.added_up(known, "day").to_dicts()) if len(totals) == 1 else (None, [])
        return {"total": total, "days": days, "currencies": self.added_up(rows, ()).to_dicts()}

    @cached_property
    def evidence(self) -> Evidence:
        calendar = self.calendar.frame if self.calendar else None
        return Evidence(self.history, self.bid_response, self.budget_response, self.replays, self.country, calendar)


def _for_each(plans: pl.DataFrame, **values: Sequence[float] | Array) -> pl.DataFrame:
    """Repeat each plan for each of the values, as a new column."""
    return plans.join(pl.DataFrame(values), how="cross", maintain_order="left_right")


def load(path: Location) -> Forecaster:
    """Open a saved exposure model."""
    forecaster = storage.read(located(path))[0]
    if not isinstance(forecaster, Forecaster):
        raise AdcastError(f"{path} is a click model, not an exposure model")
    return forecaster
