"""From plans that have a day and every setting to their forecasts."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles
from adcast.exposure.forecasting.origins import PlansAsOf
from adcast.exposure.history import MEASURES, MONEY, counts_per_unit
from adcast.exposure.hours import periods_of
from adcast.exposure.learning.examples import at_usual_bids
from adcast.exposure.learning.learners import is_new
from adcast.exposure.planning.delivery import Spending, deliver, with_sharing
from adcast.exposure.planning.notes import unscheduled

if TYPE_CHECKING:
    from adcast.exposure.forecaster import Forecaster

_AT_ONCE = 20_000  # plans that are described together, which bounds memory
_COUNTS = ("exposure", "low", "high")
_SETTINGS = (
    "usual_budget",
    "binds",
    "budget_share",
    "outspent",
)  # among the answers; they hold also for an ad that does not run
# Of models of the first release. An ad's own rate counts as much as all ads' once it has had this many impressions.
_COST_PRIOR_IMPRESSIONS = 20
_CLICK_PRIOR_IMPRESSIONS = 200
_PRICE_ELASTICITY = 0.5


def answers(model: "Forecaster", plans: pl.DataFrame) -> pl.DataFrame:
    """Beside the forecasts come `rising`, which is the contest's, and what notes are made from. Null is unknown."""
    plans = with_sharing(plans, model.history)
    order = np.argsort(plans["sharing"].to_numpy(), kind="stable")
    sharing = plans["sharing"].to_numpy()[order]
    cuts = np.unique(np.searchsorted(sharing, sharing[::_AT_ONCE]))[1:]  # none divides the plans of one budget
    found = pl.concat(pl.DataFrame(_answer(model, plans[part])) for part in np.split(order, cuts))[np.argsort(order)]
    found = found.with_columns(
        pl.col(name).fill_nan(None) for name in (*_COUNTS, "expected", *MEASURES, "bid") if name in found
    )
    return found if model.history.volume in MONEY else found.with_columns(pl.col(_COUNTS).cast(pl.Int64))


def _answer(model: "Forecaster", plans: pl.DataFrame) -> dict[str, Array]:
    history = model.history
    known = PlansAsOf(history, history.days, plans, model.replays)
    runs = _runs(known)
    found = _as_first_released(model, known) if model.budgets is None else _within_budgets(model, known, runs)
    per_unit = np.where(history.has_volume[known.alike], counts_per_unit(history.volume), np.nan)
    found |= {name: found[name] / per_unit for name in (*_COUNTS, "expected")}
    found = {name: values if name in _SETTINGS else np.where(runs, values, 0) for name, values in found.items()}
    bids = np.where(known.has_fixed_bid & history.has_bids, known.latest("bid"), known.bids)
    planned = plans["bid"].to_numpy()
    is_ignored = known.has_fixed_bid & ~np.isnan(planned) & ~np.isclose(planned, bids, rtol=1e-5)
    return found | {"bid": bids, "usual_bid": known.usual_bids, "bid_ignored": is_ignored}


def _within_budgets(model: "Forecaster", known: PlansAsOf, runs: Array) -> dict[str, Array]:
    assert model.budgets
    if model.outlook:
        response = model.response
        shift = response(*known.planned_terms(known.bids)) - response(*known.planned_terms(known.usual_bids))
        counts = model.outlook.counts(model.past, known, shift)
    else:  # the learners are asked about the ad's own budget, since `deliver` accounts for a change
        counts, shift = _learned(model, replace(known, plans=known.plans.with_columns(budget=known.latest("budget"))))
    if "spend" not in model.history.daily:
        return deliver(counts, np.exp(shift), runs, known, model.budgets, None)
    spending = Spending.of(known, model.past.spent)
    found = deliver(counts, np.exp(shift), runs, known, model.budgets, spending)
    return found | {"usual_budget": spending.budget, "binds": spending.binds, "budget_share": spending.share}


def _learned(model: "Forecaster", known: PlansAsOf) -> tuple[dict[str, Doubles], Doubles]:
    """Each forecast of impressions, were the ad on and its budget unlimited; and the log of what the bid did."""
    learners = model.learners
    rows, shift = at_usual_bids(known, model.response)
    found = learners.distribution(rows, learners.levels(rows, known.plans, model.history), shift)
    new = is_new(rows)
    mean = found.mean * np.array(learners.mean_scales)[new]
    return found.counts(learners.threshold, np.array(learners.widths)[new], mean), found.shift


def _as_first_released(model: "Forecaster", known: PlansAsOf) -> dict[str, Array]:
    """Those models keep their forecasts: a budget is a hard cap, at the recent cost whatever the bid."""
    cost = known.ratio("spend", "exposure", _COST_PRIOR_IMPRESSIONS)
    budget = np.where(known.plans["budget"].to_numpy() > 0, known.plans["budget"].to_numpy(), np.inf)
    cap = np.divide(budget, cost, out=np.full(len(budget), np.inf), where=cost > 0)
    found = {name: np.minimum(counts, cap) for name, counts in _learned(model, known)[0].items()}
    if "clicks" in model.history.daily:
        found["clicks"] = found["expected"] * known.ratio("clicks", "exposure", _CLICK_PRIOR_IMPRESSIONS)
    if "spend" in model.history.daily:
        price = cost * (known.bids / known.usual_bids) ** _PRICE_ELASTICITY
        found["spend"] = np.minimum(found["expected"] * price, budget)
        found["budget_share"] = np.ones(len(budget))
    return found


def _runs(known: PlansAsOf) -> Array:
    """Whether each plan is live, and its schedule and its periods include its day."""
    plans = known.plans
    if not known.history.versions:
        return plans.select(pl.col("live") & unscheduled(plans, known.history).is_null()).to_series().to_numpy()
    days = zip(plans["periods"], known.history.weekday(plans["day"]), strict=True)
    return plans["live"].to_numpy() & np.array([bool(periods_of(periods)[weekday]) for periods, weekday in days])
