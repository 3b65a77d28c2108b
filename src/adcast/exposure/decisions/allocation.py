"""`allocate`: the split of a total across campaigns and platforms that is expected to bring the most."""

from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note, warn
from adcast.core.options import Options
from adcast.data.source import Data
from adcast.exposure.decisions.frontier import Aim, Curves, Frontier, SplitPath, factors_for, in_proportion, spend_for
from adcast.exposure.decisions.portfolio import MOST_PLAN_DAYS, Forecasts, Portfolio
from adcast.exposure.decisions.returns import SALES, Returns
from adcast.exposure.decisions.scopes import AdFinder, read_scopes
from adcast.exposure.decisions.wording import about, amount, counted, date_of, price, with_range
from adcast.exposure.forecasting.distribution import COVERAGE
from adcast.exposure.history import LONGEST_HORIZON, RANGES
from adcast.exposure.planning.totals import mixes_currencies

DEFAULT_DAYS = 7
_OUTCOMES = (*SALES, "clicks")
_BOUNDS = {
    "min": ("min", "min_budget", "min_daily_budget", "minimum", "low"),
    "max": ("max", "max_budget", "max_daily_budget", "maximum", "high"),
}
# By default a campaign's spend moves by this share, or as far as one of its last weeks went, within these factors.
_USUAL_CHANGE, _WEEKS_SEEN, _FURTHEST_SEEN = 0.3, 8, (0.5, 1.5)
_DAYS_KNOWN = 28  # an ad with no figure of spend in these has none in its report
_LEAST_FACTOR = 1 / 64  # a budget is never cut to nothing, which platforms read as no budget
_MET = 0.005  # a total within this share of the one asked for is that total
_LEAST_GAIN = 0.01  # of the outcome; a smaller one is not worth unsettling the platforms' bidding for
_DRAWS = 1000
_CURVE_POINTS = 25


class AllocationRequest(Options):
    total: float | None = Field(None, gt=0)
    days: int | None = Field(None, ge=1, le=LONGEST_HORIZON)
    month: str | None = None
    maximize: Literal["conversions", "revenue", "clicks"] | None = None
    cpa: float | None = Field(None, gt=0)
    roas: float | None = Field(None, gt=0)
    max_change: float | None = Field(None, ge=0, le=10)
    platform: str | None = None
    account: str | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if sum(value is not None for value in (self.total, self.cpa, self.roas)) > 1:
            raise ValueError("give only one of a total, a target CPA and a target ROAS")
        if self.maximize and self.implied not in (None, self.maximize):
            raise ValueError(f"that target is of {self.implied}, so it cannot maximize {self.maximize}")
        return self

    @property
    def implied(self) -> str | None:
        return "conversions" if self.cpa else "revenue" if self.roas else None

    @property
    def unit_cost(self) -> float | None:
        """The most that a unit of the outcome may cost on average."""
        return 1 / self.roas if self.roas else self.cpa


def allocate(model: Forecasts, asked: AllocationRequest, bounds: Data, encoding: str | None) -> dict[str, Any]:
    portfolio = _portfolio(model, asked)
    outcome = _outcome(portfolio, asked)
    least, most = _read_bounds(bounds, portfolio, encoding)
    curves, returns, low, high = _bounded(portfolio, outcome, asked.max_change, least, most)
    today = curves.today

    # A campaign whose outcome is unknown cannot be weighed against the others, so it keeps its share.
    kept = spend_for(asked.total or today.sum(), in_proportion(today, low, high), curves, "spend")
    low, high = (np.where(returns.is_known, bound, kept) for bound in (low, high))
    values = np.where(returns.is_known[:, None], returns.values, 0)
    rule, frontier = in_proportion(today, low, high), Frontier(curves, values, low, high)
    total, is_met = _total(asked, frontier, today.sum(), kept[~returns.is_known].sum())

    even, best = (spend_for(total, path, curves, "spend") for path in (rule, frontier))
    standing = _totals(model, portfolio.planned.with_columns(portfolio.now), outcome, curves.at(values, today).sum())
    best = np.where(np.isclose(best, even, rtol=1e-9), even, best)  # rounding is no gain
    gain = _gain(portfolio, returns, curves.at(values, best) - curves.at(values, even), standing, outcome)
    gains = gain["gain_low"] > 0 and gain["gain"] >= _LEAST_GAIN * standing[outcome]
    if not gains and not asked.unit_cost:
        gain = dict.fromkeys(gain, 0.0)
    if not gain["gain"] and np.allclose(even, today, rtol=_MET):
        factors = np.ones(portfolio.count)
    else:
        aim = Aim(np.arange(portfolio.count), frontier if gain["gain"] else rule, total * (1 - _MET / 10))
        factors = factors_for([aim], curves, "spend", portfolio.totals)
    portfolio = _within(factors, portfolio, least, most)

    spend = portfolio.totals(factors)["cost"]
    before, after = (np.where(returns.is_known, curves.at(values, own), np.nan) for own in (today, spend))
    totals = _totals(model, portfolio.rows(factors), outcome, float(np.nansum(after)))
    slope = frontier.slope_at(total)
    notes = portfolio.reasons(factors, returns.is_unproven)
    notes = notes.set(pl.Series(~returns.is_known), f"its {outcome} are not in the report, so it keeps its share")
    days = portfolio.planned["day"]
    result = {
        "maximize": outcome,
        "from": str(date_of(model.history, days.to_numpy().min())),
        "to": str(date_of(model.history, days.to_numpy().max())),
        "days": days.n_unique(),
        "reached": is_met,
        **gain,
        "marginal_cost": 1 / slope if slope > 0 else None,
        "least": float(frontier.totals[0]),
        "most": float(frontier.totals[-1]),
        "totals": totals,
        "today": standing,
        "rule": {"spend": totals["spend"], outcome: totals[outcome] - gain["gain"]},
        "plans": portfolio.plans(factors),
        "campaigns": portfolio.table(factors, {f"{outcome}_now": before, outcome: after, "note": notes}),
        "curve": _curve(frontier, rule, curves, values),
    }
    return {"verdict": _verdict(result, asked, portfolio, gains, (factors != 1).any())} | result


def _portfolio(model: Forecasts, asked: AllocationRequest) -> Portfolio:
    history = model.history
    if "spend" not in history.daily:
        raise AdcastError("the history has no spend, so there is no budget to split")
    days = asked.days or (None if asked.month else DEFAULT_DAYS)
    planned = model.planned(None, days, month=asked.month, most=MOST_PLAN_DAYS)
    if named := {level: name for level in ("platform", "account") if (name := getattr(asked, level))}:
        planned = planned.filter(AdFinder(history).ads(named)[planned["ad"].to_numpy()])
    planned = planned.filter(
        np.isfinite(history.daily["spend"][planned["ad"].to_numpy(), -_DAYS_KNOWN:]).sum(axis=1) > 0
    )
    if planned.is_empty():
        raise AdcastError("none of these ads is live and has a known spend, so there is no budget to split")
    if mixes_currencies(planned):
        raise AdcastError(
            "these ads are in several currencies; choose those of one with --platform or --account, or fit with --rate"
        )
    return Portfolio(model, planned, by_campaign=True)


def _outcome(portfolio: Portfolio, asked: AllocationRequest) -> str:
    known = [name for name in _OUTCOMES if name in portfolio.now.columns and portfolio.now[name].sum() > 0]
    outcome = asked.maximize or asked.implied or next(iter(known), _OUTCOMES[0])
    if outcome not in known:
        advice = f"; maximize {' or '.join(known)}" if known else ""
        raise AdcastError(f"the history has no {outcome} for these ads, so it cannot say what buys the most{advice}")
    if not (asked.maximize or asked.implied) and outcome != _OUTCOMES[0]:
        note(f"the history has no conversions for these ads, so the split is for {outcome}")
    return outcome


def _read_bounds(data: Data, portfolio: Portfolio, encoding: str | None) -> tuple[Doubles, Doubles]:
    """The least and the most that each daily budget may be; NaN where the user does not say."""
    least, most = np.full((2, portfolio.count), np.nan)
    if data is None:
        return least, most
    if isinstance(data, dict) and all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in data.values()):
        data = [{"campaign": name, "min": pair[0], "max": pair[1]} for name, pair in data.items()]
    ads = portfolio.planned["ad"].to_numpy()
    for scope in read_scopes(data, portfolio.history, _BOUNDS, encoding):
        if not scope.names:
            raise AdcastError("each row of bounds needs the campaign that it is for")
        low, high = (np.nan if scope.values[side] is None else scope.values[side] for side in _BOUNDS)
        owners = np.unique(portfolio.owners[scope.ads[ads]])
        if not len(owners):
            warn(f"{quoted(scope.title)} is not among the live ads that are split, so its bounds change nothing")
            continue
        if high == 0:
            raise AdcastError(
                f"{quoted(scope.title)} has a max of 0, which platforms read as no limit; pause it instead"
            )
        # Several budgets under one bound divide it as they spend.
        parts = (portfolio.daily_spend[owners] + 1e-9) / (portfolio.daily_spend[owners] + 1e-9).sum()
        least[owners], most[owners] = np.fmax(least[owners], low * parts), np.fmin(most[owners], high * parts)
        if (least[owners] > most[owners]).any():
            raise AdcastError(f"{quoted(scope.title)} has a min above its max")
    return least, most


@np.errstate(invalid="ignore", divide="ignore")
def _bounded(
    portfolio: Portfolio, outcome: str, max_change: float | None, least: Doubles, most: Doubles
) -> tuple[Curves, Returns, Doubles, Doubles]:
    """The curves as far as they are needed, their returns, and the least and most that each budget may spend."""
    down, up = _changes(portfolio, max_change)
    starts = np.where(portfolio.starts > 0, portfolio.starts, np.nan)
    floor, ceiling = least / starts, most / starts
    if max_change is None:  # the user's own bound takes the place of the default on its side
        down, up = np.where(least >= 0, _LEAST_FACTOR, down), np.where(most > 0, np.inf, up)
    # Days vary, so a cap must lie somewhat under the mean day that it is to leave.
    lowest = np.fmin(np.fmax(0.9 * down * portfolio.daily_spend / starts, floor), ceiling)
    highest = np.fmax(np.fmin(up, ceiling), floor)[portfolio.can_rise]
    curves = portfolio.curves(np.fmin.reduce(lowest, initial=1), highest.max(initial=1))
    returns, today = Returns.of(portfolio, curves, outcome), curves.today

    # A budget that is being spent changes by no more than its spend may.
    low = np.maximum(today * down, curves.spend_at(np.where(portfolio.is_limited, down, 0)))
    high = np.minimum(np.nan_to_num(today * up), curves.spend_at(np.minimum(up, curves.factors[-1])))
    high = np.where(returns.is_unproven, today, high)
    floors = curves.spend_at(np.nan_to_num(floor, nan=0))
    ceilings = curves.spend_at(np.nan_to_num(ceiling, nan=curves.factors[-1]))
    return curves, returns, low.clip(floors, ceilings), high.clip(floors, ceilings)


@np.errstate(invalid="ignore", divide="ignore")
def _changes(portfolio: Portfolio, max_change: float | None) -> tuple[Doubles, Doubles]:
    """The least and the greatest factor on each budget's spend."""
    if max_change is not None:
        return np.full(portfolio.count, max(1 - max_change, _LEAST_FACTOR)), np.full(portfolio.count, 1 + max_change)
    history, (ads, owners) = portfolio.history, portfolio.ads()
    days = np.zeros((portfolio.count, 7 * _WEEKS_SEEN))
    np.add.at(days, owners, np.nan_to_num(history.window("spend", ads, history.days, 7 * _WEEKS_SEEN)))
    weeks = days.reshape(portfolio.count, _WEEKS_SEEN, 7)
    seen = np.where((weeks > 0).all(axis=2), weeks.mean(axis=2), np.nan) / portfolio.daily_spend[:, None]
    down, up = (
        np.fmin.reduce(seen, axis=1, initial=1 - _USUAL_CHANGE),
        np.fmax.reduce(seen, axis=1, initial=1 + _USUAL_CHANGE),
    )
    return down.clip(*_FURTHEST_SEEN), up.clip(*_FURTHEST_SEEN)


@np.errstate(invalid="ignore", divide="ignore")
def _within(factors: Doubles, portfolio: Portfolio, least: Doubles, most: Doubles) -> Portfolio:
    """With every budget inside the user's bounds, even where that does not change its spend."""
    amounts = portfolio.new_budgets(factors)
    present = np.where(portfolio.is_assumed, portfolio.starts, np.nan_to_num(portfolio.budgets, nan=np.inf))
    amounts = np.where(np.isnan(amounts), present, amounts)
    bounded = np.fmin(np.fmax(amounts, least), most)
    is_outside: Array = ~np.isclose(bounded, amounts, rtol=1e-6)
    if (stuck := is_outside & ~portfolio.can_fall).any():
        warn(f"the bounds of {listing(portfolio.names()['name'].filter(stuck), 3)} cannot be kept; their notes say why")
    return portfolio.pinned(np.where(is_outside & ~stuck, bounded, np.nan))


def _total(asked: AllocationRequest, frontier: Frontier, today: float, unmeasured: float) -> tuple[float, bool]:
    """The total to split, as near as the bounds allow, and whether it meets the request."""
    if asked.unit_cost is None:
        wanted = asked.total or today
        total = float(np.clip(wanted, frontier.totals[0], frontier.totals[-1]))
        return total, abs(total - wanted) <= _MET * wanted
    if (most := frontier.most_within(asked.unit_cost, unmeasured)) is not None:
        return most, True
    return float(frontier.totals[(frontier.values / (frontier.totals - unmeasured)).argmax()]), False


def _totals(model: Forecasts, rows: pl.DataFrame, outcome: str, shrunk: float) -> dict[str, Any]:
    """The forecast's totals, with the `outcome` moved to what it comes to at the shrunk rates."""
    if rows[outcome].sum() > 0:
        rows = rows.with_columns(pl.col(outcome, *RANGES[outcome]) * shrunk / rows[outcome].sum())
    return model.added_up(rows, ()).row(0, named=True)


def _gain(
    portfolio: Portfolio, returns: Returns, changes: Doubles, standing: dict[str, Any], outcome: str
) -> dict[str, float]:
    """The sum of each budget's change in the outcome, with its range.

    That allows for the doubt in each one's rate and elasticity, in the account's elasticity, and in the forecast.
    """
    random = np.random.default_rng(0)
    response = portfolio.model.evidence.budgets
    # A small change is in proportion to the elasticity, so it is off by the same share as that is.
    elasticity = response.power(outcome, np.array([-1, -1]), np.array([False, True])).mean()
    shared, of_each = np.array(response.doubt_parts) / elasticity
    own = np.sqrt(changes**2 @ (returns.doubt**2 + of_each**2))
    totals = pl.DataFrame([standing])
    level = portfolio.model.dependence.draws(totals, _DRAWS)[outcome][0] / standing[outcome]
    draws = random.normal(changes.sum(), own, _DRAWS) * random.lognormal(-(shared**2) / 2, shared, _DRAWS)
    low, high = np.quantile(draws * random.permutation(level), [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    return {"gain": max(float(changes.sum()), 0.0), "gain_low": float(low), "gain_high": float(high)}


def _curve(frontier: Frontier, rule: SplitPath, curves: Curves, values: Doubles) -> list[dict[str, float]]:
    """The outcome at each total that the bounds allow: of the best split, and of today's."""
    totals = np.unique(np.linspace(frontier.totals[0], frontier.totals[-1], _CURVE_POINTS))
    splits = [rule(position) for position in np.linspace(0, 1, 4 * _CURVE_POINTS)]
    even = np.interp(totals, [own.sum() for own in splits], [curves.at(values, own).sum() for own in splits])
    return pl.DataFrame(
        {"total": totals, "best": np.interp(totals, frontier.totals, frontier.values), "rule": even}
    ).to_dicts()


def _verdict(result: dict[str, Any], asked: AllocationRequest, portfolio: Portfolio, gains: bool, moves: bool) -> str:
    outcome, cost = result["maximize"], result["marginal_cost"]
    expected = with_range(result["totals"], outcome, "in revenue" if outcome == "revenue" else outcome)
    gain = "; no other split is surely better than today's"
    if portfolio.count == 1:
        gain = "; there is only one budget, so nothing to split"
    elif gains:
        gain = f", {with_range(result, 'gain')} more than today's split of that money"
    elif asked.unit_cost:
        gain = ", about what today's split of that money would bring"
    margin = ""
    if cost and outcome == "revenue":
        margin = f"; further spend would have a ROAS of {1 / cost:.2f}"
    elif cost:
        margin = f"; one more {outcome.removesuffix('s')} would cost {price(cost)}"
    advice = _advice(result, asked, portfolio, "as listed" if moves else "as today")
    return f"{advice}, and expect {expected}{gain}{margin}."


def _advice(result: dict[str, Any], asked: AllocationRequest, portfolio: Portfolio, how: str) -> str:
    """What to spend. If the request cannot be met, it says what can."""
    totals, outcome, span = result["totals"], result["maximize"], f"in {counted(result['days'], 'day')}"
    spend = about(asked.total if asked.total and result["reached"] else totals["spend"])
    if asked.unit_cost:
        name, wanted = ("CPA", amount(asked.cpa)) if asked.cpa else ("ROAS", amount(asked.roas or 0))
        measured = result["days"] * sum(row["daily_spend"] for row in result["campaigns"] if row[outcome] is not None)
        ratio = price(measured / totals[outcome] if asked.cpa else totals[outcome] / measured)
        opening = f"For a {name} of {wanted},"
        if not result["reached"]:
            opening = f"No split within the bounds has a {name} of {wanted}, and the best is {ratio}:"
        elif totals["spend"] >= (1 - _MET) * result["most"]:
            opening = f"Even the most that the bounds allow has a {name} of {ratio}, better than {wanted}:"
        return f"{opening} spend {spend} {span} {how}"
    if result["reached"]:
        return f"Spend {spend} {span} {how}"
    is_over = (asked.total or result["today"]["spend"]) > totals["spend"]
    why = "within the bounds, which --max-change widens"
    if not (portfolio.can_rise if is_over else portfolio.can_fall).any():
        why = "since no budget holds these campaigns back" if is_over else "since no budget here can be cut"
    return f"No {'more' if is_over else 'less'} than {spend} can be spent {span} {why}: spend that {how}"
