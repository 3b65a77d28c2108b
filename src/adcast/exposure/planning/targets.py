"""The bid or budget that reaches a target."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Protocol

import numpy as np
import polars as pl
from pydantic import Field

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError
from adcast.core.options import Options
from adcast.exposure.history import MONEY, History
from adcast.exposure.planning.plans import refuse_bids
from adcast.exposure.planning.totals import mixes_currencies, summable

# On the present settings. A budget can be far above what is spent, so it may have to fall a long way to matter.
_FACTORS = {"bid": 2.0 ** np.arange(-5, 4.5, 0.5), "budget": 2.0 ** np.arange(-16, 7)}
_HALVINGS = 12  # of the step in which the target lies
_HEADROOM = 1.5  # a budget this many times an ad's spend holds next to nothing back
_MOST_TILT = 2.0  # the factor by which a budget may move more, or less, than the rest
_AS_GOOD = 0.995  # of the most that can be reached; a higher setting is not worth the rest


class Forecasts(Protocol):
    """What the search asks of a `Forecaster`."""

    history: History

    def predict(self, plans: pl.DataFrame) -> pl.DataFrame: ...
    def rows(self, planned: pl.DataFrame) -> pl.DataFrame: ...
    def added_up(self, rows: pl.DataFrame, by: tuple[str, ...]) -> pl.DataFrame: ...


class Goal(Options):
    goal: float = Field(gt=0)
    of: Literal["impressions", "clicks", "spend", "conversions", "revenue"]
    change: Literal["bid", "budget"] | None

    @property
    def column(self) -> str:
        return "expected" if self.of == "impressions" else self.of

    def levers(self, history: History, planned: pl.DataFrame) -> list[str]:
        """The settings to try, in order."""
        if self.of not in (history.volume, *history.daily):
            raise AdcastError(f"the history has no {self.of}, so they cannot be a target")
        if (self.of in MONEY or history.volume in MONEY) and mixes_currencies(planned):
            raise AdcastError("these ads are in several currencies; choose those of one, or fit with --rate")
        if self.change == "bid":
            refuse_bids(history)
        takes_bids = history.has_bids and _takes_bids(planned).any()
        if self.change == "bid" and not takes_bids:
            raise AdcastError(f"no bid moves these ads (the first since {planned['fixed_bid'][0]}); change the budget")
        possible = ["bid"] * takes_bids + ["budget"] * ("spend" in history.daily)
        if not (levers := [name for name in possible if self.change in (None, name)]):
            lacking = "spend" if self.change or history.has_bids else "bids and no spend"
            raise AdcastError(f"the history has no {lacking}, so it cannot say which setting reaches a target")
        return levers


def _takes_bids(plans: pl.DataFrame) -> pl.Series:
    return plans["fixed_bid"].is_null() if "fixed_bid" in plans.columns else plans["ad"].is_not_null()


def reach(model: Forecasts, target: Goal, planned: pl.DataFrame) -> dict[str, Any]:
    """Try each setting in turn, until one reaches the goal. If none does, keep the one that comes nearest."""
    levers = target.levers(model.history, planned)
    if planned.select(pl.struct("bid", "budget", "live").n_unique().over("plan_number").max()).item() > 1:
        raise AdcastError("a target sets one bid or budget for all of its days, so its plans cannot have from and to")
    now = model.predict(planned)
    if not now[target.column].count():
        raise AdcastError(f"the {target.of} of these ads are unknown, so they cannot be a target")
    present = planned.with_columns(bid=now["bid"].fill_null(np.nan))
    budget = pl.col("budget")
    if "budget" in levers:  # an ad with no budget starts from what it spends
        present = present.with_columns(now["spend"] / now["budget_share"])
        base = pl.col("spend").filter(pl.col("spend") > 0).mean().over("plan_number").fill_null(np.nan)
        budget = budget.replace(0, np.nan)
        # One that is far above its spend would be cut last, and so the cuts would all fall on the others.
        start = pl.when(now["binds"]).then(budget).otherwise(pl.min_horizontal(budget.fill_nan(None), _HEADROOM * base))
        present = present.with_columns(start=start, tilt=_tilts(planned, now, target.of), binds=now["binds"])

    def changed(lever: str, factor: float) -> pl.DataFrame:
        if lever == "budget":
            moved = pl.col("start") * factor * pl.col("tilt")
            is_idle = ~pl.col("binds") & (moved >= pl.col("start"))
            return present.with_columns(budget=pl.when(is_idle).then(budget).otherwise(moved))
        return present.with_columns(bid=pl.when(_takes_bids(present)).then(pl.col("bid") * factor).otherwise("bid"))

    def total_at(lever: str, factor: float) -> float:
        return float(model.predict(changed(lever, factor))[target.column].sum())

    tried = []
    for lever in levers:
        factor = _least_factor(partial(total_at, lever), _FACTORS[lever], target.goal)
        tried.append((total_at(lever, factor), lever, factor))
        if tried[-1][0] >= target.goal:
            break
    total, lever, factor = max(tried)
    rows = model.rows(changed(lever, factor))
    settings = rows.unique("plan_number", maintain_order=True).filter("live")
    # An ad that the setting cannot move stays among the plans, since it counts toward the goal.
    is_moved = _takes_bids(settings) if lever == "bid" else pl.col("budget").is_not_nan()
    settings = settings.select("ad_id", pl.when(is_moved).then(lever))
    result = dict(target) | {
        "days": planned["day"].n_unique(),
        "change": lever,
        "reached": total >= target.goal,
        "factor": factor,
        "now": float(now[target.column].sum()),
        "total": total,
        "totals": model.added_up(summable(rows), ()).row(0, named=True),
        "plans": settings.to_dicts(),
    }
    daily = rows.filter("live").select(pl.col("spend").sum() / pl.n_unique("day")).item() if lever == "budget" else None
    return {"verdict": _verdict(result, daily)} | result


def _tilts(planned: pl.DataFrame, now: pl.DataFrame, of: str) -> pl.Series:
    """A factor on each budget: above one where money buys more of the outcome than it does on average."""
    outcome = of if of != "spend" else next((name for name in ("conversions", "revenue") if name in now.columns), None)
    if outcome not in ("conversions", "revenue"):
        return pl.repeat(1.0, len(now), eager=True)
    # The ads of one budget have the same amount, and must keep it.
    shared = pl.when(pl.col("budget_share") < 1).then(pl.col("base_budget")).otherwise(-1 - pl.col("plan_number"))
    rows = now.with_columns(planned["plan_number"].cast(pl.Float64)).with_columns(group=shared)
    spend = pl.col("spend") + 0 * pl.col(outcome)
    worth = (pl.sum(outcome).over("group") / spend.sum().over("group")) / (pl.sum(outcome) / spend.sum())
    return rows.select((worth**2).fill_nan(1).clip(1 / _MOST_TILT, _MOST_TILT)).to_series()


def _least_factor(total_at: Callable[[float], float], factors: Doubles, goal: float) -> float:
    """The least factor whose total reaches the goal, or else the least that does about as well as any.

    Under a budget the total can fall again as the bid rises, so the whole range is looked at first.
    """
    totals = np.array([total_at(factor) for factor in factors])
    if totals.max() < goal:
        good = factors[totals >= _AS_GOOD * totals.max()]
        return float(good[np.abs(np.log(good)).argmin()])
    first = int((totals >= goal).argmax())
    low, high = float(factors[max(first - 1, 0)]), float(factors[first])
    for _ in range(_HALVINGS if first else 0):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if total_at(middle) >= goal else (middle, high)
    return high


def _verdict(result: dict[str, Any], daily_spend: float | None) -> str:
    lever = result["change"] + "s" * (len(result["plans"]) > 1)
    goal = f"{result['goal']:,.0f} {result['of']} in {result['days']} day{'s' * (result['days'] > 1)}"
    now = f"the present settings bring {result['now']:,.0f}"
    setting = f"{result['factor']:.3g} times the present"
    least, *_, most = _FACTORS[result["change"]]
    if result["reached"] and result["factor"] == least:
        return f"Even with the {lever} at {setting}, expect {result['total']:,.0f}, which is more than {goal}; {now}."
    if result["reached"] and daily_spend is not None:
        return f"To expect {goal}, set the {lever} as listed, which will spend {daily_spend:,.2f} a day; {now}."
    if result["reached"]:
        return f"To expect {goal}, set the {lever} to {setting}; {now}."
    if result["total"] * _AS_GOOD <= result["now"]:
        why = ", since the history shows no budget that holds these ads back" * (result["change"] == "budget")
        return f"No {result['change']} reaches {goal}: {now}, and no other is expected to bring more{why}."
    tried = f" up to {setting}" * bool(result["factor"] == most)
    return f"No {result['change']}{tried} reaches {goal}: the most is {result['total']:,.0f}, at {setting}; {now}."
