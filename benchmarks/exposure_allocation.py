"""`allocate` on simulated accounts whose responses are known, beside the true best split; and its time at size.

No real data can check a split: no public report says what other budgets would have brought.
Demand wanders, moves both spend and conversions, and draws budgets after it. Each split is of today's total, and may
move each campaign by 30%. The rule moves budgets toward the campaigns with the lowest CPA of the last four weeks.

python benchmarks/exposure_allocation.py [FIRST_SEED] [ACCOUNTS]
"""

import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
import polars as pl
from harness import report
from scipy.optimize import brentq

import adcast

DAYS, CHANGE = 120, 0.3
warnings.simplefilter("ignore", adcast.AdcastWarning)


class Kind(NamedTuple):
    power: float = 0.7  # of conversions in spend
    own_power: float = 0.08  # how far campaigns differ in that
    own_rate: float = 0.5  # and in conversions for their money, in logs
    edits: float = 0.02  # of a campaign's budget, a day
    binding: float = 1.0  # the share of budgets that are spent
    cpa: float = 20.0
    campaigns: int = 16
    states_budgets: bool = True


KINDS = {
    "usual": Kind(),
    "concave, often edited": Kind(power=0.5, edits=0.04),
    "nearly linear": Kind(power=0.85),
    "never edited": Kind(edits=0),
    "few conversions": Kind(cpa=100),
    "half of the budgets idle": Kind(binding=0.5),
    "no budgets in the report": Kind(states_budgets=False),
}
ALIKE = {
    "alike": Kind(own_power=0, own_rate=0, edits=0),
    "alike, few conversions": Kind(own_power=0, own_rate=0, edits=0, cpa=100),
}


class Account:
    """A day's conversions are rate x size^(1 - power) x spend^power, where `size` is what its demand could take."""

    def __init__(self, kind: Kind, seed: int) -> None:
        random, shape = np.random.default_rng(seed), (kind.campaigns, DAYS)
        own_demand = random.normal(0, 0.02, shape) * bool(kind.own_rate)
        demand = np.exp((own_demand + random.normal(0, 0.015, DAYS)).cumsum(axis=1))
        steps = (random.normal(0, 0.3, shape) + 0.3 * np.log(demand)) * (random.random(shape) < kind.edits)
        first = random.lognormal(5, 0.7, (kind.campaigns, 1))
        binds = random.random((kind.campaigns, 1)) < kind.binding
        budget = (first * np.where(binds, np.exp(steps.cumsum(axis=1)), 3)).round(2)
        size = first * demand
        mean_spend = np.where(binds, budget, np.minimum(size, budget))
        busy = random.lognormal(0, 0.08, shape)  # a busy day both spends and converts more
        self.power = (kind.power + random.normal(0, kind.own_power, (kind.campaigns, 1))).clip(0.2, 0.95)
        rate = random.lognormal(0, kind.own_rate, (kind.campaigns, 1)) / kind.cpa
        means = rate * size ** (1 - self.power) * mean_spend**self.power * busy
        impressions = random.poisson(100 * size**0.2 * mean_spend**0.8 * busy * random.lognormal(0, 0.1, shape))
        measures = {"impressions": impressions, "spend": mean_spend * busy}
        measures["conversions"] = random.poisson(means * random.lognormal(0, 0.1, shape))
        measures |= {"budget": budget} if kind.states_budgets else {}
        campaign, day = np.indices(shape).reshape(2, -1)
        keys = {"date": np.datetime64("2026-01-01") + day, "campaign": [f"c{number:04}" for number in campaign]}
        self.report = pl.DataFrame(keys | {name: values.ravel() for name, values in measures.items()})
        self.scale, self.power = (rate * size ** (1 - self.power))[:, -1], self.power[:, 0]
        self.today, self.most = mean_spend[:, -1], np.where(binds[:, 0], np.inf, mean_spend[:, -1])
        self.low, self.high = self.today * (1 - CHANGE), np.minimum(self.today * (1 + CHANGE), self.most)

    def gain(self, spend: np.ndarray) -> float:
        """A week's true conversions, less those of today's split of the same money."""
        spend = np.minimum(spend, self.most)
        even = self.today * spend.sum() / self.today.sum()
        return 7 * float(self.scale @ (spend**self.power - even**self.power))

    def of_todays_total(self, wanted) -> np.ndarray:
        def split(level: float) -> np.ndarray:
            return wanted(np.exp(level)).clip(self.low, self.high)

        return split(brentq(lambda level: split(level).sum() - self.today.sum(), -20, 20))

    def best(self) -> np.ndarray:
        return self.of_todays_total(lambda cost: (cost * self.scale * self.power) ** (1 / (1 - self.power)))

    def by_rule(self) -> np.ndarray:
        last = self.report.group_by("campaign").tail(28).drop("date").group_by("campaign").sum().sort("campaign")
        rates = ((last["conversions"] + 0.1) / last["spend"]).to_numpy()
        return self.of_todays_total(lambda level: level * self.today * rates)


def fitted(account: Account) -> adcast.exposure.Forecaster:
    return adcast.exposure.fit(account.report)


def judged(kind: Kind, seed: int) -> dict:
    account = Account(kind, seed)
    found = fitted(account).allocate(7 * account.today.sum(), days=7, max_change=CHANGE)
    budgets = pl.DataFrame(found["plans"]).sort("campaign")["budget"].cast(pl.Float64).to_numpy()
    real = account.gain(np.where(np.isnan(budgets), account.today, budgets))
    gains = {"real": real, "best": account.gain(account.best()), "rule": account.gain(account.by_rule())}
    return gains | {"promised": found["gain"], "covered": found["gain_low"] <= real <= found["gain_high"]}


def main(first: int = 100, accounts: int = 4) -> None:
    table = []
    for name, kind in KINDS.items():
        runs = pl.DataFrame([judged(kind, seed) for seed in range(first, first + accounts)])
        real, best, rule, promised = (pl.col(name) for name in ("real", "best", "rule", "promised"))
        figures = {
            "share of the best gain": real.sum() / best.sum(),
            "worst account's": (real / best).min(),
            "the rule's": rule.sum() / best.sum(),
            "promised / real": promised.sum() / real.sum(),
            "accounts within a quarter": ((promised / real - 1).abs() <= 0.25).mean(),
            "range holds the real": pl.mean("covered"),
        }
        table.append({"accounts": name} | runs.select(**figures).row(0, named=True))
    report(f"The split of today's total, on {accounts} simulated accounts of each kind", table)

    table = []
    for name, kind in ALIKE.items():
        promises = [judged(kind, seed)["promised"] > 0 for seed in range(first, first + accounts)]
        table.append({"accounts": name, "tried": accounts, "promised a gain": sum(promises)})
    report("Accounts whose campaigns are alike", table)

    account = Account(Kind(campaigns=1000), first)
    model, times = fitted(account), []
    for _ in range(3):
        model.__dict__.pop("evidence", None)  # as in a model that was just opened
        started = time.perf_counter(), time.process_time()
        model.allocate(7 * account.today.sum(), days=7)
        times.append((time.perf_counter() - started[0], time.process_time() - started[1]))
    seconds, processor = np.array(times).T
    figures = {"mean seconds": seconds.mean(), "worst": seconds.max(), "processor seconds": processor.mean()}
    report("A thousand campaigns, for a week", [figures])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
