"""What a history says of each measure, from any forecast origin.

Past days are made alike first: weekdays, seasons and edits of bid and budget are taken out. Each measure's rules then
rest on its own days. Where its events are too few for that, they lean on the measure before it in the funnel.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Indices
from adcast.exposure.averages import fading_mean, known_mean, known_median
from adcast.exposure.forecasting.bid_response import BidResponse
from adcast.exposure.forecasting.budget_response import BudgetResponse, spent_of_budgets
from adcast.exposure.forecasting.late_conversions import Settled, settled
from adcast.exposure.forecasting.origins import PlansAsOf, bid_terms
from adcast.exposure.forecasting.rules import (
    BY_WEEKDAY,
    FEW_DAYS,
    RULES,
    PlannedDays,
    chained,
    known_first,
    levels,
    noise,
    prior_weights,
    rules_and_traits,
)
from adcast.exposure.forecasting.seasons import Seasons
from adcast.exposure.forecasting.weekdays import Weekdays
from adcast.exposure.history import History, same_weekday_lag, windows

_DAYS = 56
_AT_ONCE = 20_000  # pairs of ad and origin, which bounds memory
_RATE_HALF_LIFE = 14
_PRIOR_EVENTS = 4  # a pool's rate counts as this many of an ad's own clicks or conversions
# With this many events behind it, a rule rests half on the measure's own days.
_EVENTS_FOR_HALF = {"clicks": 3, "spend": 2, "conversions": 15, "revenue": 25}
# The events that make up an amount, by the first measure that is known, and the share of it that they are.
_EVENTS = {
    "spend": (("clicks", 1), ("exposure", 1)),
    "revenue": (("conversions", 1), ("clicks", 0.03), ("exposure", 0.001)),
}
_FUNNEL = ("exposure", "clicks", "spend")
_LEAST_AMOUNT = 1e-12  # so that nothing has a logarithm


@dataclass
class Evidence:
    history: History
    bids: BidResponse
    budgets: BudgetResponse
    replays: bool  # whether a log's auctions are replayed
    country: str | None = None
    calendar: pl.DataFrame | None = None

    @cached_property
    def settled(self) -> Settled:
        return settled(self.history)

    @property
    def daily(self) -> dict[str, Array]:
        return self.settled.daily

    @cached_property
    def seasons(self) -> Seasons:
        return Seasons(self.history, self.daily, self.calendar)

    @cached_property
    def spent(self) -> Array:
        return spent_of_budgets(self.history)

    @np.errstate(invalid="ignore", divide="ignore")
    def describe(
        self, ads: Indices, origins: Indices, days: Indices, only_volume: bool = False
    ) -> dict[str, PlannedDays]:
        """By measure, each ad's day from the days before its origin. It must have been shown in their last 56."""
        measures = ["exposure", *([] if only_volume else self.history.measures)]
        pairs, places = np.unique(ads * (self.history.days + 1) + origins, return_inverse=True)
        batches = np.split(pairs, range(_AT_ONCE, len(pairs), _AT_ONCE))
        parts = [self._at_origins(measures, *np.divmod(batch, self.history.days + 1)) for batch in batches]
        horizon = days - origins
        weights = prior_weights(horizon)
        found = {}
        for measure in measures:
            known = chained([part[measure] for part in parts])
            lift = known.pop("lifts")[places, self._weekdays.kinds(days)]
            season = self._change_of_season(measure, ads, origins - 1, days)
            traits = {name: known.pop(name)[places, same_weekday_lag(horizon)] for name in BY_WEEKDAY if name in known}
            least = 1 if measure == "exposure" else _LEAST_AMOUNT
            members = {name: np.maximum(known.pop(name)[places] * np.exp(lift + season), least) for name in RULES}
            traits |= {name: values[places] for name, values in known.items()} | {
                "horizon": horizon,
                "lift": lift,
                "weekday": self.history.weekday(days),
                "season change": np.abs(season),
                "unseen": self.seasons.unseen[self.history.pools[ads], days],
            }
            log_rule = sum(np.log(level) * weight for level, weight in zip(members.values(), weights.T, strict=True))
            found[measure] = PlannedDays(members, traits, np.asarray(log_rule), np.zeros(len(ads), bool))
        return found

    def log_gain(self, measure: str, ads: Indices, start: Indices, end: Indices) -> Doubles:
        """What an ad would have gained on the day `start` with its bid and budget of the day `end`."""
        daily = self.history.daily
        gain = np.zeros(np.broadcast(ads, start, end).shape)
        if "bid" in daily:
            price = np.log(daily["bid"][ads, end] / daily["bid"][ads, start])
            more = self._bid_worth[ads, end] - self._bid_worth[ads, start]
            gain += np.nan_to_num(self.bid_gain(measure, more, price))
        if "budget" in daily and "spend" in daily:
            old, new = daily["budget"][ads, start], daily["budget"][ads, end]
            gain += self.budgets.log_gain(measure, ads, old, new, self.spent[ads, start])
        return gain

    def bid_gain(self, measure: str, more: Doubles, price: Doubles) -> Doubles:
        """From the logs of the changes in impressions and in the bid, that of the change in a measure."""
        return more + self.budgets.price_power * price if measure == "spend" else more

    @np.errstate(invalid="ignore", divide="ignore")
    def rate(self, measure: str, per: str, ads: Indices, pools: Indices, origins: Indices) -> Doubles:
        """Of a measure for each unit of another: an ad's own, drawn toward its pool's. NaN where it is not reported."""

        def faded(amounts: Doubles, units: Doubles, rows: Indices) -> tuple[Doubles, Doubles]:
            weights = np.isfinite(amounts + units) * 0.5 ** (np.arange(_DAYS) / _RATE_HALF_LIFE) * (rows >= 0)[:, None]
            return np.nansum(amounts * weights, axis=1), np.nansum(units * weights, axis=1)

        def at_last_settings(name: str) -> Doubles:
            days = (origins[:, None] - 1 - np.arange(_DAYS)).clip(0)
            gains = self.log_gain(name, ads[:, None], days, days[:, :1])
            return windows(self.daily[name], ads, origins, _DAYS) * np.exp(gains)

        amounts, units = (windows(self._of_pools[name], pools, origins, _DAYS) for name in (measure, per))
        of_pool = np.divide(*faded(amounts, units, pools))
        amounts, units = faded(at_last_settings(measure), at_last_settings(per), ads)
        prior = _PRIOR_EVENTS * self.event_sizes[measure][pools, origins - 1]
        rate = np.nan_to_num((amounts + prior) / (units + prior / of_pool), posinf=0)
        has_days = (ads >= 0) & self._reported["exposure"][ads]
        return np.where(np.where(has_days, self._reported[measure][ads], np.isfinite(of_pool)), rate, np.nan)

    @cached_property
    @np.errstate(invalid="ignore", divide="ignore")
    def event_sizes(self) -> dict[str, Doubles]:
        """By measure, (pools, days): the mean amount of one event so far, as a click's price or an order's value."""
        sums = {name: np.nancumsum(values, axis=1) for name, values in self._of_pools.items()}
        sizes = {}
        for measure in self.history.measures:
            size = np.full(sums[measure].shape, np.nan if measure in _EVENTS else 1.0)
            for events, share in (pair for pair in _EVENTS.get(measure, ()) if pair[0] in sums):
                size = np.where(np.isfinite(size), size, sums[measure] / (share * sums[events]))
            sizes[measure] = np.where(np.isfinite(size) & (size > 0), size, _LEAST_AMOUNT)
        return sizes

    @cached_property
    def _reported(self) -> dict[str, Array]:
        return {name: np.isfinite(self.daily[name]).sum(axis=1) > 0 for name in ("exposure", *self.history.measures)}

    @cached_property
    def _of_pools(self) -> dict[str, Doubles]:
        return {name: self.history.by_pool(self.daily[name]) for name in ("exposure", *self.history.measures)}

    @cached_property
    def _weekdays(self) -> Weekdays:
        return Weekdays(self.history, self.daily, self.country)

    @cached_property
    def _bid_worth(self) -> Array:
        """(ads, days): the log of what each day's bid was worth."""
        history = self.history
        typical = PlansAsOf(history, history.days, history.ads.frame.clear()).typical_bids[history.pools, None]
        bids, places = np.unique(history.daily["bid"] / typical.astype(np.float32), return_inverse=True)
        return (bid_terms(bids, 1) @ self.bids.weights)[places]

    def _change_of_season(self, measure: str, ads: Indices, start: Indices, end: Indices) -> Doubles:
        """In logs, as far as it is counted on."""
        change = self.seasons.lifts(measure, ads, end) - self.seasons.lifts(measure, ads, start)
        doubt = self.seasons.doubt(self.history.pools[ads], np.abs(end - start))
        return change * (1 - doubt * ~(self.seasons.is_sale[start] | self.seasons.is_sale[end]))

    def _at_origins(self, measures: list[str], ads: Indices, origins: Indices) -> dict[str, dict[str, Array]]:
        """By measure, the rules and traits that do not depend on the planned day."""
        days = (origins[:, None] - 1 - np.arange(_DAYS)).clip(0)
        counts = windows(self.daily["exposure"], ads, origins, _DAYS)
        found: dict[str, dict[str, Array]] = {}
        for measure in measures:
            lifts = self._weekdays.lifts(measure, ads, origins)
            logs = self.log_gain(measure, ads[:, None], days, days[:, :1])
            logs -= np.take_along_axis(lifts, self._weekdays.kinds(days), axis=1)
            logs -= self._change_of_season(measure, ads[:, None], days[:, :1], days)
            plain = np.where(counts > 0, windows(self.daily[measure], ads, origins, _DAYS) * np.exp(logs), np.nan)
            if measure == "exposure":
                rules, traits = rules_and_traits(counts, plain)
                traits |= self._changes_of_rates(ads, origins, counts)
            else:
                rules, traits = self._of_measure(measure, known_first(plain), found, ads, origins)
            found[measure] = rules | traits | {"lifts": lifts}
        return found

    def _of_measure(
        self, measure: str, shown: Doubles, earlier: dict[str, dict[str, Array]], ads: Indices, origins: Indices
    ) -> tuple[dict[str, Doubles], dict[str, Array]]:
        """Its rules, each drawn toward what the same rule says of its causes, as far as it has few events behind it."""
        pools = self.history.pools[ads]
        size = self.event_sizes[measure][pools, origins - 1]
        own = levels(shown, size / 2)
        causes = [name for name in _FUNNEL if name in earlier][-2 if measure in ("conversions", "revenue") else -1 :]
        causes = ["conversions"] if "conversions" in earlier else causes
        rates = {cause: self.rate(measure, cause, ads, pools, origins) for cause in causes}
        rules = {}
        for name, rule in RULES.items():
            guesses = [earlier[cause][name] * rate for cause, rate in rates.items()]
            guesses += [own["28-day mean"]] * (len(guesses) > 1)  # so that it follows only what both causes did
            guess = known_median(np.column_stack(guesses))
            odds = (rule.days * np.fmax(own["28-day mean"], guess) / size / _EVENTS_FOR_HALF[measure]) ** 2
            blended = (odds * own[name] + guess) / (odds + 1)
            rules[name] = np.where(np.isnan(blended), np.fmax(own[name], guess), blended)
        level = known_mean(shown[:, :28], axis=1, keepdims=True) + size[:, None] / 2
        return rules, {"roughness": noise(np.diff(shown, axis=1) / level, half_life=10), "event size": size}

    def _changes_of_rates(self, ads: Indices, origins: Indices, counts: Doubles) -> dict[str, Array]:
        """How clicks and spend for each impression have moved. A burst of cheap impressions seldom lasts."""
        traits: dict[str, Array] = {}
        for name in ("clicks", "spend"):
            if name in self.daily:
                values = windows(self.daily[name], ads, origins, _DAYS)
                recent, long = (fading_mean(values, days) / fading_mean(counts, days) for days in (FEW_DAYS, 20))
                traits |= {f"{name} rate": long, f"{name} rate change": recent / long}
        return traits
