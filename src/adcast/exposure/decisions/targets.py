"""`target`: the bids and budgets that reach a total, at the least cost."""

from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import Field

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError
from adcast.core.options import Options
from adcast.exposure.decisions.frontier import Aim, Curves, Frontier, SplitPath, factors_for, in_proportion, spend_for
from adcast.exposure.decisions.portfolio import Forecasts, Lever, Portfolio, takes_bids
from adcast.exposure.decisions.returns import SALES, Returns, sales_measure
from adcast.exposure.decisions.wording import about, amount, counted, with_range
from adcast.exposure.history import LIMITED, MONEY, History
from adcast.exposure.planning.plans import refuse_bids
from adcast.exposure.planning.totals import mixes_currencies, summable

# Factors on the present settings. The wide range takes longer, so it is tried only for a goal near the other's ends.
_NEAR, _WIDE = (1 / 4, 4), (2**-16, 64)
_MOST_TILT = 2.0  # the factor by which one budget's spend may move more, or less, than under the simple rule
_NOTICEABLE = 0.005  # of a total


class Goal(Options):
    goal: float = Field(gt=0)
    of: Literal["impressions", "clicks", "spend", "conversions", "revenue"]
    change: Literal["bid", "budget"] | None

    @property
    def column(self) -> str:
        return "expected" if self.of == "impressions" else self.of

    @property
    def measure(self) -> str:
        return "exposure" if self.of == "impressions" else self.of

    def lever(self, history: History, planned: pl.DataFrame) -> Lever:
        """The settings that may move."""
        if self.of not in (history.volume, *history.daily):
            raise AdcastError(f"the history has no {self.of}, so they cannot be a target")
        if (self.of in MONEY or history.volume in MONEY) and mixes_currencies(planned):
            raise AdcastError("these ads are in several currencies; choose those of one, or fit with --rate")
        if self.change == "bid":
            refuse_bids(history)
        by_bid = self.change != "budget" and takes_bids(planned, history).any()
        by_budget = self.change != "bid" and "spend" in history.daily
        if self.change == "bid" and not by_bid:
            raise AdcastError(f"no bid moves these ads (the first since {planned['fixed_bid'][0]}); change the budget")
        if not (by_bid or by_budget):
            lacking = "spend" if self.change or history.has_bids else "bids and no spend"
            raise AdcastError(f"the history has no {lacking}, so it cannot say which setting reaches a target")
        return "both" if by_bid and by_budget else "bid" if by_bid else "budget"


def reach(model: Forecasts, target: Goal, planned: pl.DataFrame) -> dict[str, Any]:
    """An ad that spends its budget gets a higher one. Any other gets a higher bid, and the budget that this needs."""
    lever = target.lever(model.history, planned)
    if planned.select(pl.struct("bid", "budget", "live").n_unique().over("plan_number").max()).item() > 1:
        raise AdcastError("a target sets one bid or budget for all of its days, so its plans cannot have from and to")
    if planned.select(pl.struct("ad_id", "day").is_duplicated().any()).item():
        raise AdcastError("a target sets one bid or budget for each ad, so give each ad one plan")
    portfolio = Portfolio(model, planned, lever)
    if not portfolio.now[target.column].count():
        raise AdcastError(f"the {target.of} of these ads are unknown, so they cannot be a target")
    now = float(portfolio.now[target.column].sum())
    curves = portfolio.curves(*_NEAR)
    ends = np.nansum(curves.measures[target.measure], axis=0)[[0, -1]]
    if not ends[0] * _MOST_TILT <= target.goal <= max(now, (now + ends[1]) / 2):
        curves = portfolio.curves(*_WIDE)

    rule, best, returns = _paths(portfolio, curves, target)
    everything = np.arange(portfolio.count)
    by_rule, factors = (
        factors_for([Aim(everything, path, target.goal)], curves, target.measure, portfolio.totals)
        for path in (rule, best)
    )
    totals = model.added_up(summable(portfolio.rows(factors)), ()).row(0, named=True)
    before, after = portfolio.today[target.measure], portfolio.totals(factors)[target.measure]
    figures = {f"{target.of}_now": before, target.of: after} if target.of != "spend" else {}
    unproven = np.zeros(portfolio.count, bool) if returns is None else returns.is_unproven
    of_rule = portfolio.totals(by_rule)
    result = dict(target) | {
        "days": planned["day"].n_unique(),
        "change": _moved(portfolio, factors),
        "reached": totals[target.column] >= target.goal,
        "now": now,
        "total": totals[target.column],
        "totals": totals,
        "rule": {name: float(np.nansum(of_rule[name])) for name in ("spend", *SALES) if totals.get(name) is not None},
        "plans": portfolio.plans(factors),
        "campaigns": portfolio.table(factors, figures | {"note": portfolio.reasons(factors, unproven)}),
    }
    return {"verdict": _verdict(result, target, portfolio, factors)} | result


def _paths(portfolio: Portfolio, curves: Curves, target: Goal) -> tuple[SplitPath, SplitPath, Returns | None]:
    """That of the simple rule, and that of the best splits near it."""
    today, measure = curves.today, target.measure
    outcome = measure if measure != "spend" else sales_measure(portfolio)
    compares = "spend" in curves.measures and bool(np.isfinite(curves.measures["spend"]).all())
    compares = compares and not mixes_currencies(portfolio.planned)
    returns = Returns.of(portfolio, curves, outcome) if outcome and compares else None

    high = curves.most_useful(measure)
    if returns is not None:
        high = np.where(returns.is_unproven, np.minimum(high, today), high)
    counts = np.nan_to_num(curves.measures[measure]).any(axis=1)
    low, high = np.where(counts, curves.spend[:, 0], today), np.where(counts, high, today)
    rule = in_proportion(today, low, high)
    if returns is None:
        return rule, rule, None
    even = spend_for(target.goal, rule, curves, measure)
    least, most = even / _MOST_TILT, even * _MOST_TILT
    if outcome not in SALES:  # cheap impressions are no reason to take from an ad that may sell
        least, most = one_way(today, even)
    return rule, Frontier(curves, returns.values, least.clip(low, high), most.clip(low, high)), returns


@np.errstate(invalid="ignore", divide="ignore")
def one_way(today: Doubles, even: Doubles) -> tuple[Doubles, Doubles]:
    """Bounds between today's spend and twice the move that the simple rule makes, which gives each its `even` spend."""
    furthest = even * np.nan_to_num(even / today, nan=1).clip(1 / _MOST_TILT, _MOST_TILT)
    return np.minimum(today, furthest), np.maximum(today, furthest)


def _moved(portfolio: Portfolio, factors: Doubles) -> Lever:
    bids, budgets = (portfolio.by_bid & (factors != 1)).any(), np.isfinite(portfolio.new_budgets(factors)).any()
    if bids == budgets:
        return "both" if bids else "bid" if portfolio.by_bid.any() else "budget"
    return "bid" if bids else "budget"


def _verdict(result: dict[str, Any], target: Goal, portfolio: Portfolio, factors: Doubles) -> str:
    goal = f"{amount(target.goal)} {target.of} in {counted(result['days'], 'day')}"
    now = f"the present settings bring {about(result['now'])}"
    totals, settings = result["totals"], _settings(result, portfolio, factors)
    outcome = with_range(totals, target.column)
    if result["reached"] and result["total"] > (1 + 10 * _NOTICEABLE) * target.goal:
        return f"Even with {settings}, expect {outcome}, which is more than {goal}; {now}."
    if result["reached"]:
        cost = f", at a cost of {about(totals['spend'])}" if totals.get("spend") and target.of != "spend" else ""
        if cost and result["rule"]["spend"] > (1 + _NOTICEABLE) * totals["spend"]:
            cost += f" where moving all alike would cost {about(result['rule']['spend'])}"
        return f"To expect {goal} {outcome[outcome.index('(') :]}, set {settings}{cost}; {now}."
    lever = "bid or budget" if portfolio.lever == "both" else portfolio.lever
    if result["total"] > (1 + _NOTICEABLE) * result["now"]:
        return f"No {lever} that was tried reaches {goal}: the most is {outcome}, with {settings}; {now}."
    why = ""
    if not portfolio.can_rise.any() and lever == "budget":
        why = ", since the history shows no budget that holds these ads back"
        if portfolio.lacks_budgets.all():
            why += f"; if they do spend their budgets, export those too, or set {LIMITED} to true in their plans"
    elif lever == "bid" and portfolio.is_limited.any():
        why = ", since a budget holds these ads back"
    return f"No {lever} reaches {goal}: {now}, and no other is expected to bring more{why}."


def _settings(result: dict[str, Any], portfolio: Portfolio, factors: Doubles) -> str:
    """The amounts themselves, if there is only one of each."""
    names = ["bid", "budget"] if result["change"] == "both" else [result["change"]]
    own = result["campaigns"][0]
    if portfolio.count > 1 or any(own[name] is None for name in names):
        moved = np.count_nonzero(factors != 1)
        return f"the {' and '.join(f'{name}s' for name in names)} as listed ({moved:,} of {portfolio.count:,} change)"
    parts = []
    for name in names:
        present = f"now {_setting(own[f'{name}_now'], name)}" if own[f"{name}_now"] else "there is none now"
        parts.append(f"the {'daily ' * (name == 'budget')}{name} at {_setting(own[name], name)} ({present})")
    return " and ".join(parts)


def _setting(value: float, name: str) -> str:
    return f"{value:,.6g}" if name == "bid" else f"{value:,.2f}" if value >= 1 else f"{value:g}"
