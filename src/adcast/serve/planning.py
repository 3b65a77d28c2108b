"""What the routes of exposure models take, and how they are answered."""

from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from pydantic import Field

from adcast.core.errors import AdcastError
from adcast.core.findings import collected
from adcast.data.formula_injection import guarded
from adcast.serve.answers import MOST_ROWS, Question, Row
from adcast.serve.served import Served

_PAST_DAYS = 28
_MOST_LINES = 100  # of a plan's table; any other is found by its name
_MOST_REPORT_ROWS = 100_000


class _Planning(Question):
    kind = "exposure"

    def answer(self, served: Served) -> dict[str, Any]:
        with collected(silently=True) as findings:
            answer = self.found(served.model)
        return answer | {"warnings": [finding.message for finding in findings if finding.level == "warning"]}

    def found(self, model: Any) -> dict[str, Any]:
        raise NotImplementedError


class _OfPlans(_Planning):
    plans: list[Row] | None = Field(
        None,
        min_length=1,
        max_length=MOST_ROWS,
        description="An ad_id, and any settings to change. By default, all live ads.",
    )
    days: int | None = Field(None, ge=1, description="From the one after the history ends. By default 14.")
    month: str | None = Field(None, description="Such as 2026-11, in place of days.")


class Forecast(_OfPlans):
    bids: list[float] = Field([], description="Forecast each plan at each of these.")
    by: list[str] = Field(
        [], max_length=8, description="Also give totals, by platform, campaign, ad, day, week or month."
    )
    csv: bool = Field(False, description="Also give the forecasts as the text of a CSV file.")
    summary: bool = Field(False, description="Also give the grand total, that of each day, and that of each currency.")

    def found(self, model: Any) -> dict[str, Any]:
        if (self.days or 0) > MOST_ROWS:
            raise AdcastError(f"plans x days x bids passes the limit of {MOST_ROWS:,} forecasts")
        rows = model.forecast_rows(self.plans, self.days, self.bids, self.month, most=MOST_ROWS)
        forecasts = model.shown(rows)
        answer: dict[str, Any] = {"forecasts": forecasts.to_dicts()}
        if self.by:
            answer["totals"] = model.added_up(rows, self.by).to_dicts()
        if self.summary:
            answer["summary"] = model.summary(rows)
        if self.csv:
            amounts = pl.selectors.float().exclude("bid")
            answer["csv"] = _csv(
                forecasts.with_columns(amounts.round(2), pl.selectors.matches("^bid$").round_sig_figs(6))
            )
        return answer


class _Decision(_Planning):
    bulk: list[Literal["google", "meta"]] = Field(
        [], max_length=2, description="Also give the changes as the text of these platforms' bulk files."
    )

    def found(self, model: Any) -> dict[str, Any]:
        decision = self.decided(model)
        files = {layout: _csv(model.bulk_table(decision["plans"], layout)) for layout in self.bulk}
        return decision | ({"bulk": files} if files else {})

    def decided(self, model: Any) -> dict[str, Any]:
        raise NotImplementedError


class TargetSearch(_Decision, _OfPlans):
    route: ClassVar[str] = "Target"

    goal: float = Field(description="The total to reach over those days.")
    of: str | None = Field(None, description="impressions, the default; or clicks, spend, conversions or revenue.")
    change: str | None = Field(None, description="bid or budget. By default, whichever each ad needs, or both.")

    def decided(self, model: Any) -> dict[str, Any]:
        return model.target(self.goal, self.plans, self.days, self.of, self.change, month=self.month)


class Allocate(_Decision):
    total: float | None = Field(None, description="To spend over all the days. By default, today's.")
    days: int | None = Field(None, ge=1, description="From the one after the history ends. By default 7.")
    month: str | None = Field(None, description="Such as 2026-11, in place of days.")
    maximize: str | None = Field(None, description="conversions, revenue or clicks. By default, the first known.")
    cpa: float | None = Field(None, description="A target cost of a conversion, in place of a total.")
    roas: float | None = Field(None, description="A target for revenue over spend, in place of a total.")
    bounds: list[Row] | None = Field(
        None, min_length=1, max_length=MOST_ROWS, description="A campaign, and the min and max of its daily budget."
    )
    max_change: float | None = Field(None, description="The share by which a campaign's spend may move, such as 0.2.")
    platform: str | None = Field(None, description="Split among this platform's campaigns alone.")
    account: str | None = Field(None, description="Split among this account's campaigns alone.")

    def decided(self, model: Any) -> dict[str, Any]:
        return model.allocate(**self.model_dump(exclude={"bulk"}))


class Pacing(_Decision):
    route: ClassVar[str] = "Pace"

    budget: float | list[Row] = Field(
        description="An amount, or rows with a budget and perhaps a campaign, platform, account, month, from and to."
    )
    start: str | None = Field(None, description="Its first day. By default, that of the history's last month.")
    end: str | None = Field(None, description="Its last day.")
    month: str | None = Field(None, description="Such as 2026-11, in place of those.")
    campaign: str | None = Field(None, description="The campaign that the one amount is for.")
    platform: str | None = Field(None, description="The platform that it is for.")
    account: str | None = Field(None, description="The account that it is for.")

    def decided(self, model: Any) -> dict[str, Any]:
        return model.pace(**self.model_dump(exclude={"bulk"}))


class Check(_Planning):
    report: list[Row] | None = Field(
        None,
        min_length=1,
        max_length=_MOST_REPORT_ROWS,
        description="The rows of a newer report. By default, the history's last week is judged.",
    )
    days: int | None = Field(None, ge=1, description="How many of the last days to judge.")

    def found(self, model: Any) -> dict[str, Any]:
        return model.checked(self.report, self.days, {}).as_json()


class Ad(_Planning):
    ad_id: str | None = Field(None, description="By default, the past is that of all live ads.")

    def found(self, model: Any) -> dict[str, Any]:
        """How the ad stands, or None for an unknown one, and its latest days."""
        history = model.history
        if self.ad_id is None:
            return {"ad": None, "past": _past(history, np.flatnonzero(history.ads.frame["live"].to_numpy()))}
        plan = model.planned([{"ad_id": self.ad_id}], 1).row(0, named=True)
        if plan["ad"] < 0:
            return {"ad": None, "past": []}
        own = history.ads.frame.row(plan["ad"], named=True)
        ad = model.ads().filter(ad_id=own["ad_id"]).row(0, named=True) | {
            name: own[name] for name in history.attributes
        }
        if history.versions:
            from adcast.exposure.hours import in_words  # only a server with an exposure model imports that package

            ad |= {"targeting": own["targeting"] or "all", "periods": in_words(own["periods"])}
        return {"ad": ad, "past": _past(history, np.array([plan["ad"]]))}


def _csv(table: pl.DataFrame) -> str:
    return pl.DataFrame([guarded(cells) for cells in table]).write_csv(float_scientific=False)


def _past(history: Any, ads: np.ndarray) -> list[Row]:
    """Sums for each day. Money in several currencies has none, and nor has a day that one report lacks."""
    days = np.arange(history.days)[-_PAST_DAYS:]
    is_mixed = history.has_currencies and history.ads.frame["currency"][ads].n_unique() > 1
    measures = ["clicks", "conversions"] if is_mixed else ["clicks", "spend", "conversions", "revenue"]
    known = {name: history.daily[name][ads] for name in measures if name in history.daily}
    if history.volume == "impressions":
        known = {"impressions": history.daily["exposure"][ads[history.has_volume[ads]]]} | known
    sums = {name: np.nansum(values[:, days], axis=0, dtype=np.float64) for name, values in known.items()}
    volumes = history.daily["exposure"][ads][:, days]
    is_partial = (np.isnan(volumes) & np.maximum.accumulate(np.isfinite(volumes), axis=1)).any(axis=0)
    is_partial = np.minimum.accumulate(is_partial[::-1])[::-1]  # the last days, after that report has ended
    sums = {name: np.where(is_partial, np.nan, values) for name, values in sums.items()}
    dates = {"date": pl.Series(days + history.first_day).cast(pl.Date)}
    return pl.DataFrame(dates | sums, nan_to_null=True).to_dicts()


class WholePlan(_Planning):
    route: ClassVar[str] = "Plan"

    edits: list[Row] = Field(
        [], max_length=MOST_ROWS, description="A line's key, and settings to change. A later one wins."
    )
    days: int | None = Field(None, ge=1, description="From the one after the history ends. By default 14.")
    month: str | None = Field(None, description="Such as 2026-11, in place of days.")
    level: Literal["campaign", "ad"] = Field("campaign", description="What each line is.")
    find: str = Field("", max_length=1000, description="Only lines with this in a name or an id.")
    goal: float | None = Field(None, description="Also give the edits that bring the account to this total.")
    of: str | None = Field(None, description="The goal's measure.")
    csv: bool = Field(False, description="Also give the plan as the text of a CSV file.")

    def found(self, model: Any) -> dict[str, Any]:
        """The whole account with these edits, beside the account as it stands."""
        plan = model.account_plan(self.edits, self.days, self.month)
        lines = plan.lines(self.level, self.find)
        answer = {"plan": model.summary(plan.rows), "lines": _listed(lines.head(_MOST_LINES))}
        answer |= {"today": model.summary(plan.today) if self.edits else answer["plan"], "line_count": len(lines)}
        answer["past"] = _past(model.history, np.arange(len(model.history.ads.frame)))
        if self.goal is not None:
            answer["target"] = plan.reaching(self.goal, self.of, self.days, self.month)
        if self.csv:
            answer["csv"] = _csv(plan.as_a_file())
        return answer


def _listed(lines: pl.DataFrame) -> list[Row]:
    """A key has only the names that tell its line, and hours are in words."""
    from adcast.exposure.hours import in_words

    rows = lines.to_dicts()
    for row in rows:
        named = {name: value for name, value in row["key"].items() if value is not None}
        row["key"] = {"ad_id": named["ad_id"]} if "ad_id" in named else named
        terms = row["terms"] = row.get("terms") or {}
        if "periods" in terms:
            terms |= {"periods": in_words(terms["periods"]), "targeting": terms["targeting"] or "all"}
    return rows
