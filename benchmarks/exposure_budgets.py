"""The week after a change of budget, on simulated accounts, beside the square-root rule.

That rule is the last week's sum times the root of the new budget over the old. No public report that we know of has
edits of its budgets, so the accounts are made up, with elasticities on both sides of the rule's and of adcast's priors.

python benchmarks/exposure_budgets.py [FIRST_SEED]
"""

import sys
import warnings
from datetime import date, timedelta

import numpy as np
import polars as pl
from harness import report

import adcast
from adcast.exposure.metrics import wape

CAMPAIGNS, DAYS, ACCOUNTS = 16, 127, 4
CUTOFF = date(2026, 1, 1) + timedelta(DAYS - 7)
MEASURES = {"impressions": "expected", "spend": "spend", "conversions": "conversions"}
# The elasticity of impressions in spend, the share of budgets that bind, and a campaign's edits a day.
KINDS = {
    "concave, often edited": (0.5, 1.0, 0.04),
    "concave, seldom edited": (0.5, 1.0, 0.004),
    "nearly linear": (0.9, 1.0, 0.02),
    "half of the budgets idle": (0.7, 0.5, 0.02),
}
warnings.simplefilter("ignore", adcast.AdcastWarning)


def simulated(power: float, binding: float, edits: float, seed: int) -> pl.DataFrame:
    """Demand wanders, and budgets are raised more often when it is high. All are edited at the cut-off."""
    random = np.random.default_rng(seed)
    shape = CAMPAIGNS, DAYS
    demand = np.exp((random.normal(0, 0.025, shape) + random.normal(0, 0.02, DAYS)).cumsum(axis=1))
    is_edited = (random.random(shape) < edits) & (np.arange(DAYS) < DAYS - 7) | (np.arange(DAYS) == DAYS - 7)
    steps = (random.normal(0, 0.4, shape) + 0.3 * np.log(demand)) * is_edited
    size = random.lognormal(5, 0.7, (CAMPAIGNS, 1))
    binds = random.random((CAMPAIGNS, 1)) < binding
    budget = (size * np.exp(steps.cumsum(axis=1)) * np.where(binds, 1, 2)).round(2)
    spend = np.minimum(size * demand * np.where(binds, 30, 1), budget) * random.lognormal(0, 0.1, shape)
    own_power = power + random.normal(0, 0.08, (CAMPAIGNS, 1))
    reach = size * demand ** (1 - own_power) * (spend / size) ** own_power
    impressions = random.poisson(100 * reach * random.lognormal(0, 0.15, shape))
    conversions = random.poisson(0.1 * reach * (spend / size) ** -0.1)
    campaign, day = np.indices(shape).reshape(2, -1)
    measures = {"impressions": impressions, "spend": spend, "conversions": conversions, "budget": budget}
    keys = {"date": np.datetime64("2026-01-01") + day, "campaign": [f"c{number:02}" for number in campaign]}
    return pl.DataFrame(keys | {name: values.ravel() for name, values in measures.items()})


def week_after(rows: pl.DataFrame) -> dict[str, np.ndarray]:
    """By measure, (campaigns, 3): what came, adcast's forecast, and the rule's."""

    def week(start: date) -> pl.DataFrame:
        own = rows.filter(pl.col("date").is_between(start, start + timedelta(6)))
        return own.group_by("campaign").agg(pl.sum(*MEASURES), pl.last("budget")).sort("campaign")

    before, after = week(CUTOFF - timedelta(7)), week(CUTOFF)
    model = adcast.exposure.fit(rows.filter(pl.col("date") < CUTOFF))
    found = model.totals(after.select("campaign", "budget"), 7, "ad")
    root = (after["budget"] / before["budget"]).sqrt()
    return {name: np.column_stack((after[name], found[own], before[name] * root)) for name, own in MEASURES.items()}


first = int(sys.argv[1]) if sys.argv[1:] else 100
table = []
for kind, world in KINDS.items():
    weeks = [week_after(simulated(*world, seed)) for seed in range(first, first + ACCOUNTS)]
    for name in MEASURES:
        actual, ours, rule = np.vstack([week[name] for week in weeks]).T
        errors = {"adcast": wape(ours, actual), "square root": wape(rule, actual)}
        table.append({"accounts": kind, "measure": name} | errors | {"ratio": errors["adcast"] / errors["square root"]})
report("WAPE of each campaign's week", table)
