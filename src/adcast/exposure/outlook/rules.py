"""Simple rules for a day's impressions, and the traits of an ad's past that say how far to trust them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.exposure.averages import fading_mean, jumping_mean, known_mean, known_median
from adcast.exposure.forecasting.bid_response import Response
from adcast.exposure.forecasting.budget_response import Budgets, spent_of_budgets
from adcast.exposure.forecasting.origins import PlansAsOf, bid_terms
from adcast.exposure.forecasting.weekdays import Calendar
from adcast.exposure.history import History, windows

# The rules, with their weights for the next day and for two weeks ahead while the history has had no say.
RULES = {
    "last day": (0.4, 0.15),
    "last few days": (0.12, 0.15),
    "since the last jump": (0.35, 0.35),
    "7-day mean": (0.03, 0.06),
    "7-day median": (0.06, 0.1),
    "28-day mean": (0.01, 0.04),
    "56-day median": (0.03, 0.15),
}
_DAYS = 56
_FEW_DAYS = 2  # a half-life
_FAR = 14  # days ahead
_AT_ONCE = 20_000  # pairs of ad and origin, which bounds memory
_USUAL_NOISE = 0.3  # in logs; it counts as one day of an ad's own
_LEAST_NOISE = 0.02


@dataclass
class Described:
    """Planned days. Rules give the impressions if there are any, at the ad's last bid and budget."""

    rules: Doubles  # (days, RULES)
    traits: dict[str, Array]

    @property
    def ahead(self) -> Indices:
        return self.traits["ahead"]

    @cached_property
    def log_rule(self) -> Doubles:
        """The log of the rules' blend under their usual weights."""
        return (np.log(self.rules) * usual_weights(self.ahead)).sum(axis=1)

    def where(self, wanted: Array) -> "Described":
        return Described(self.rules[wanted], {name: values[wanted] for name, values in self.traits.items()})


def usual_weights(ahead: Indices) -> Doubles:
    """(days, RULES). The latest days count for less, the further ahead a day is."""
    near, far = np.array(list(RULES.values())).T
    distance = np.minimum(np.log1p(ahead) / np.log(_FAR), 1)
    return near + distance[:, None] * (far - near)


@dataclass
class Past:
    """A history, as it looked from any morning."""

    history: History
    response: Response
    budgets: Budgets
    country: str | None

    def describe(self, ads: Indices, origins: Indices, days: Indices) -> Described:
        """Each ad's day, from the days before its origin. It must have had an impression in the last eight weeks."""
        pairs, places = np.unique(ads * (self.history.days + 1) + origins, return_inverse=True)
        batches = np.split(pairs, range(_AT_ONCE, len(pairs), _AT_ONCE))
        parts = [self._mornings(*np.divmod(batch, self.history.days + 1)) for batch in batches]
        traits = {name: np.concatenate([part[name] for part in parts])[places] for name in parts[0]}
        rows = np.arange(len(ads))
        weekdays = self.history.weekday(days)
        lift = traits.pop("lifts")[rows, self._calendar.kinds(days)]
        rules = np.column_stack([traits.pop(name) for name in RULES])
        for name in ("weekday zeros", "weekday gap"):
            traits[name] = traits[name][rows, weekdays]
        traits |= {"ahead": days - origins, "lift": lift, "weekday": weekdays}
        return Described(np.maximum((rules + 1) * np.exp(lift)[:, None] - 1, 1), traits)

    def shift(self, ads: Indices, origins: Indices, days: Indices) -> Doubles:
        """The log of what the bid and budget of each past day did, against those before its origin."""
        return self._log_gain(ads, origins - 1, days)

    @cached_property
    def _calendar(self) -> Calendar:
        return Calendar(self.history, self.country)

    @cached_property
    def _bid_worth(self) -> Array:
        """(ads, days): the log of what each day's bid was worth."""
        history = self.history
        typical = PlansAsOf(history, history.days, history.ads.frame.clear()).typical_bids[history.pools, None]
        bids, places = np.unique(history.daily["bid"] / typical.astype(np.float32), return_inverse=True)
        return (bid_terms(bids, 1) @ self.response.weights)[places]

    @cached_property
    def spent(self) -> Array:
        return spent_of_budgets(self.history)

    def _log_gain(self, ads: Indices, start: Indices, end: Indices) -> Doubles:
        """What an ad would have gained on the day `start` with its settings of the day `end`."""
        daily = self.history.daily
        gain = np.zeros(np.broadcast(ads, start, end).shape)
        if "bid" in daily:
            gain += np.nan_to_num(self._bid_worth[ads, end] - self._bid_worth[ads, start])
        if "budget" in daily and "spend" in daily:
            gain += self.budgets.log_gain(
                daily["budget"][ads, start], daily["budget"][ads, end], self.spent[ads, start]
            )
        return gain

    @np.errstate(invalid="ignore", divide="ignore")
    def _mornings(self, ads: Indices, origins: Indices) -> dict[str, Array]:
        """The rules and traits that do not depend on the planned day."""
        days = origins[:, None] - 1 - np.arange(_DAYS)
        counts = windows(self.history.daily["exposure"], ads, origins, _DAYS)
        lifts = self._calendar.lifts(ads, origins)
        rescaled = counts * np.exp(self._log_gain(ads[:, None], days.clip(0), days[:, :1]))
        plain = (rescaled + 1) / np.exp(np.take_along_axis(lifts, self._calendar.kinds(days), axis=1)) - 1
        plain = np.where(counts > 0, np.maximum(plain, 1), np.nan)
        shown = np.take_along_axis(plain, np.argsort(np.isnan(plain), axis=1, kind="stable"), axis=1)
        rules = {
            "last day": shown[:, 0],
            "last few days": fading_mean(shown, _FEW_DAYS),
            "since the last jump": np.exp(jumping_mean(np.log(shown))),
            "7-day mean": known_mean(shown[:, :7], axis=1),
            "7-day median": known_median(shown[:, :7]),
            "28-day mean": known_mean(shown[:, :28], axis=1),
            "56-day median": known_median(shown),
        }
        logs = np.log(shown)
        level = fading_mean(logs, _FEW_DAYS)
        zeros = np.where(np.isnan(counts), np.nan, counts == 0)
        idle = (counts > 0).argmax(axis=1)
        lags = (self.history.weekday(origins - 1)[:, None] - np.arange(7)) % 7

        def by_weekday(values: Doubles) -> Doubles:
            return np.take_along_axis(known_mean(values.reshape(len(ads), -1, 7), axis=1), lags, axis=1)

        traits = {f"{name} gap": np.log(values) - level for name, values in rules.items()}
        traits |= {f"gap of {half_life}": fading_mean(logs, half_life) - level for half_life in (1, 5, 14)}
        traits |= {f"zeros of {half_life}": fading_mean(zeros, half_life) for half_life in (1, 4, 20)}
        traits |= {
            "level": level,
            "days shown": np.isfinite(shown).sum(axis=1),
            "days idle": idle,
            "zeros before": known_mean(np.where(np.arange(_DAYS) < idle[:, None], np.nan, zeros), axis=1),
            "roughness": _noise(np.diff(logs, axis=1), half_life=7),
            "drift": _noise(logs[:, 7:] - logs[:, :-7], half_life=20),
            "unrest": _noise(logs - level[:, None], half_life=7),
            "least": np.fmin.reduce(logs[:, :14], axis=1) - level,
            "most": np.fmax.reduce(logs[:, :14], axis=1) - level,
            "weekday zeros": by_weekday(zeros),
            "weekday gap": by_weekday(np.log(plain)) - known_mean(logs, axis=1)[:, None],
            "lifts": lifts,
        }
        return rules | traits | self._rates(ads, origins, counts)

    def _rates(self, ads: Indices, origins: Indices, counts: Doubles) -> dict[str, Array]:
        """How clicks and spend for each impression have moved. A burst of cheap impressions seldom lasts."""
        traits: dict[str, Array] = {}
        for name in ("clicks", "spend"):
            if name in self.history.daily:
                values = windows(self.history.daily[name], ads, origins, _DAYS)
                recent, usual = (fading_mean(values, days) / fading_mean(counts, days) for days in (_FEW_DAYS, 20))
                traits |= {f"{name} rate": usual, f"{name} rate change": recent / usual}
        return traits


def _noise(changes: Doubles, half_life: float) -> Doubles:
    """The log of the usual size of the changes, drawn toward that of most ads if they are few."""
    count = np.isfinite(changes).sum(axis=1)
    size = np.nan_to_num(fading_mean(np.abs(changes), half_life))
    return np.log((count * size + _USUAL_NOISE) / (count + 1) + _LEAST_NOISE)
