"""What a fault looks like in a few days of delivery, beside what the days before them foretold (anomaly detection).

Each test looks at every run of the judged days, since a fault can begin or end on any of them, and keeps the run with
the most money at stake. A test must see both a large change and one that the unit's own past makes unlikely.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.exposure.averages import known_mean, robust_spread
from adcast.exposure.history import BINDING

PAST_DAYS = 84  # that show what is usual

_STOPPED = 0.1  # of what was expected, on each day
_REGULAR = 0.85  # the share of its last days on which a unit must have run, for a day of nothing to be news
_FALLEN, _FAR_BELOW = 0.7, 3  # of what was expected; and in distances from that to the forecast's lower bound, in logs
_UNTRACKED = 0.25  # of the conversions that the clicks should have brought
_SURELY_UNTRACKED = 3.5  # standard deviations
_FEWEST_UNTRACKED_DAYS = 3
_ARRIVED = (0.3, 0.6, 0.8)  # the least share of a day's conversions that is in, from the latest day back
_DEARER, _SURELY_DEARER = 1.3, 3.5  # times the usual price; standard deviations
_DEARER_FOR_MORE = 0.33  # the power of the amount bought by which its price rises anyway
_FEWEST_DEAR_DAYS = 3
_PRIOR_PRICE_CHANGE, _PRIOR_WEEKS = 0.15, 2  # a week's, in logs; and the weeks that this counts as
_MOST_OF_A_BUDGET = 1.25  # days that spend more of one are not held by it
_EDITED, _CUT = 0.05, 0.9  # the least change of a budget, in logs; and the most of the expected spend that a cut leaves
_AT_A_BUDGET, _FLAT = 0.12, 0.03  # how little days vary that are held by a stated budget, and by an unseen one
_FEWEST_LEVEL_DAYS = 4


class Seen(NamedTuple):
    """For each unit, of its worst run of days."""

    money: Doubles  # zero where the test sees nothing
    first: Indices  # among the judged days
    stop: Indices
    expected: Doubles
    actual: Doubles


@dataclass(frozen=True)
class Delivery:
    """Of some units, such as ads or campaigns. Dicts are by measure, and `money` is spend or what stands in for it."""

    past: dict[str, Doubles]  # (units, PAST_DAYS), latest first
    judged: dict[str, Doubles]  # (units, days), in order
    expected: Doubles  # the money that was foretold for those days
    low: Doubles  # and the lower bound of each day's

    @cached_property
    def runs(self) -> tuple[Indices, Indices]:
        """The first day of each run, and the one after its last."""
        firsts, stops = np.triu_indices(self.expected.shape[1] + 1, 1)
        return firsts, stops

    @property
    def lengths(self) -> Indices:
        return self.runs[1] - self.runs[0]

    @property
    def lasts(self) -> Array:
        """Whether each run goes on to the last day."""
        return self.runs[1] == self.expected.shape[1]

    def sums(self, daily: Array) -> Doubles:
        """(units, runs), with nothing for a day that is unknown."""
        so_far = np.pad(np.nancumsum(np.where(np.isnan(self.judged["money"]), 0, daily), axis=1), ((0, 0), (1, 0)))
        return so_far[:, self.runs[1]] - so_far[:, self.runs[0]]

    @cached_property
    def days_before(self) -> Doubles:
        """(3, units, runs): the money of the days just before each run, which the forecast may not have seen."""
        days = np.hstack((self.past["money"][:, 2::-1], self.judged["money"]))
        return np.stack([days[:, self.runs[0] + place] for place in range(3)])

    def variation(self, daily: Doubles) -> Doubles:
        """(units, runs): the standard deviation over the mean."""
        days = self.sums(np.ones(daily.shape))
        return np.sqrt((self.sums(daily**2) * days / self.sums(daily) ** 2 - 1).clip(0))

    def worst(self, shows: Array, money: Doubles, expected: Doubles, actual: Doubles) -> Seen:
        money = np.nan_to_num(np.where(shows, money, 0)).clip(0)
        # Of runs that are as bad, the latest to start and the last to end: unknown days after a fault do not end it.
        runs = money.shape[1] - 1 - money[:, ::-1].argmax(axis=1)
        units = np.arange(len(money))
        return Seen(
            money[units, runs], self.runs[0][runs], self.runs[1][runs], expected[units, runs], actual[units, runs]
        )


def stopped(delivery: Delivery) -> Seen:
    """A unit that ran nearly every day, or on every such weekday, got next to nothing."""
    past, judged = delivery.past["money"], delivery.judged["money"]
    weekdays = past[:, :28].reshape(len(past), 4, 7)[:, :, 6 - np.arange(judged.shape[1]) % 7]
    typical = known_mean(past[:, :7], axis=1, keepdims=True)
    has_begun = np.logical_or.accumulate(past[:, ::-1] > 0, axis=1)[:, ::-1]
    ran = np.where(has_begun & np.isfinite(past), past > 0, np.nan)
    is_due = known_mean(ran[:, :14], axis=1, keepdims=True) >= _REGULAR
    is_due = (is_due | (weekdays > 0).all(axis=1) | (ran[:, :7] == 1).all(axis=1, keepdims=True)) & (typical > 0)
    at_last_pace = np.median(delivery.days_before, axis=0) * delivery.sums(is_due * (weekdays > 0).any(axis=1))
    expected, actual = np.fmax(delivery.sums(delivery.expected * is_due), at_last_pace), delivery.sums(judged)
    is_silent = delivery.sums(judged > _STOPPED * np.fmax(delivery.expected, _STOPPED * typical)) == 0
    return delivery.worst(is_silent, expected - actual, expected, actual)


def fell(delivery: Delivery) -> Seen:
    """It still runs, but far below the forecast's range."""
    expected, low, actual = map(delivery.sums, (delivery.expected, delivery.low, delivery.judged["money"]))
    is_low = (
        (actual > 0) & (actual < _FALLEN * expected) & (np.log(expected / actual) > _FAR_BELOW * np.log(expected / low))
    )
    is_low &= (delivery.judged["money"] < _FALLEN * delivery.expected)[:, delivery.runs[0]]  # from its first day
    return delivery.worst(is_low & delivery.lasts & (delivery.lengths > 1), expected - actual, expected, actual)


def untracked(delivery: Delivery, outcome: str) -> Seen:
    """Its clicks went on, and its conversions or their value did not. At stake is what it spent meanwhile."""
    cause = next(name for name in ("clicks", "money") if name in delivery.past)
    amounts, units = delivery.past[outcome][:, :56], delivery.past[cause][:, :56]
    is_known = np.isfinite(amounts + units)
    amounts, units = np.where(is_known, amounts, 0), np.where(is_known, units, 0)
    rates = [amounts[:, :days].sum(axis=1) / units[:, :days].sum(axis=1) for days in (14, 56)]
    rate = np.fmin(*rates)[:, None]
    # A day's variance over its mean: one for counts, and for revenue about the size of an order.
    dispersion = ((amounts - rates[1][:, None] * units) ** 2).sum(axis=1) / amounts.sum(axis=1)
    dispersion = np.fmax(dispersion, 1 if outcome == "conversions" else 0)[:, None]

    judged = delivery.judged
    arrived = np.ones(judged[outcome].shape[1])
    arrived[: -len(_ARRIVED) - 1 : -1] = _ARRIVED[: len(arrived)]
    level = known_mean(delivery.past[cause][:, :7], axis=1, keepdims=True)
    bought = np.fmin(judged[cause], np.sqrt(judged[cause] * level))  # a flood of cheap clicks brings few conversions
    due = np.where(np.isnan(judged[outcome]), 0, rate * bought)
    expected, sure, actual = delivery.sums(due), delivery.sums(due * arrived), delivery.sums(judged[outcome])
    surprise = 2 * (np.sqrt(sure) - np.sqrt(actual.clip(0))) / np.sqrt(dispersion)
    is_broken = (actual <= _UNTRACKED * sure) & (surprise >= _SURELY_UNTRACKED)
    is_broken &= (delivery.lengths >= _FEWEST_UNTRACKED_DAYS) & (
        delivery.sums(judged[outcome] > 2 * _UNTRACKED * due) <= delivery.lengths // 4
    )
    lost = delivery.sums(judged["money"]) * (1 - actual / expected)
    return delivery.worst(is_broken, lost, expected, actual)


def dearer(delivery: Delivery, bought: list[str]) -> Seen:
    """Its clicks and its impressions both cost more than just before, or its clicks alone cost far more than ever.

    Either price alone moves with the mix of placements. At stake is what was paid beyond the usual price.
    """
    rises = [_PriceRise.of(delivery, name) for name in bought]
    first = rises[0]
    are_all_up = np.all([own.beyond >= np.log(_DEARER) for own in rises], axis=0)
    are_all_up &= rises[-1].beyond >= _SURELY_DEARER * rises[-1].counting
    is_unheard_of = first.beyond >= np.fmax(np.log(_DEARER), _SURELY_DEARER * np.hypot(first.wandering, first.counting))
    shows = ((are_all_up & (len(rises) > 1)) | is_unheard_of) & (
        delivery.lengths >= min(_FEWEST_DEAR_DAYS, delivery.lengths.max())
    )
    overpaid = delivery.sums(delivery.judged["spend"]) * (1 - first.usual / first.price)
    return delivery.worst(shows, overpaid, first.usual, first.price)


class _PriceRise(NamedTuple):
    """(units, runs), of the price of a click or of an impression."""

    price: Doubles
    usual: Doubles  # the higher of the week's and the four weeks' before the run
    beyond: Doubles  # the log of the rise that buying more of them does not explain
    counting: Doubles  # the standard deviations of that log: from so few events, and as weeks have differed
    wandering: Doubles

    @classmethod
    def of(cls, delivery: Delivery, bought: str) -> "_PriceRise":
        paid, got = (np.hstack((delivery.past[name][:, ::-1], delivery.judged[name])) for name in ("spend", bought))
        paid, got = (np.pad(np.nancumsum(own, axis=1), ((0, 0), (1, 0))) for own in (paid + 0 * got, got + 0 * paid))
        firsts, stops = (PAST_DAYS + days for days in delivery.runs)

        def price(start: Indices, stop: Indices) -> Doubles:
            found = (paid[:, stop] - paid[:, start]) / (got[:, stop] - got[:, start])
            return np.where(np.isfinite(found) & (found > 0), found, np.nan)

        usual = np.fmax(price(firsts - 7, firsts), price(firsts - 28, firsts))
        spend, count, before = (
            paid[:, stops] - paid[:, firsts],
            got[:, stops] - got[:, firsts],
            got[:, firsts] - got[:, firsts - 7],
        )
        now = spend / np.maximum(count, 1)
        growth = (count / delivery.lengths / (before / 7)).clip(1)
        weeks = np.arange(0, PAST_DAYS, 7)
        changes = np.diff(np.log(price(weeks, weeks + 7)), axis=1)
        seen = np.isfinite(changes).sum(axis=1)
        variance = seen * np.nan_to_num(robust_spread(changes)) ** 2 + _PRIOR_WEEKS * _PRIOR_PRICE_CHANGE**2
        wandering = np.sqrt((variance / (seen + _PRIOR_WEEKS))[:, None] * np.sqrt(7 / delivery.lengths))
        beyond = np.log(now / usual) - _DEARER_FOR_MORE * np.log(growth)
        return cls(now, usual, beyond, np.sqrt(usual / spend + 1 / before), wandering)


def held(delivery: Delivery) -> Seen:
    """Its days now spend their budget and no more, which they did not before.

    At stake is the gap to what was foretold: what a cut has held back, or the demand that has met the limit.
    """
    past, judged = delivery.past["money"], delivery.judged["money"]
    budget = delivery.judged.get("budget", np.full(judged.shape, np.nan))
    before = delivery.past.get("budget", np.full(past.shape, np.nan))
    foretold, actual, allowed = map(delivery.sums, (delivery.expected, judged, budget))
    is_spent = (actual >= BINDING * allowed) & (actual <= _MOST_OF_A_BUDGET * allowed)

    # A cut that the report shows leaves no doubt, so the days just before it may say what it holds back.
    just_before = np.fmax.reduce(delivery.days_before)
    is_edited = delivery.sums(~(np.abs(np.log(budget / before[:, :1])) > _EDITED) & np.isfinite(budget)) == 0
    is_edited &= is_spent
    expected = np.where(is_edited, np.fmax(foretold, just_before * delivery.lengths), foretold)
    was_cut = is_edited & (actual <= _CUT * expected)

    # Many reports have today's budget on every row, and some have none. Then only level days show a limit.
    variation, is_long = delivery.variation(judged), delivery.lengths >= _FEWEST_LEVEL_DAYS
    is_level = is_long & is_spent & (variation <= _AT_A_BUDGET)
    lately = past[:, :14] / known_mean(past[:, :14], 1, keepdims=True)
    is_flat = is_long & np.isnan(budget).all(axis=1, keepdims=True)
    is_flat = is_flat & (variation <= np.minimum(_FLAT, np.sqrt(known_mean((lately - 1) ** 2, 1, keepdims=True)) / 5))
    is_lower = (is_level | is_flat) & (actual <= _FALLEN * foretold)
    had_room = (
        np.fmax.reduce(past[:, :28].reshape(-1, 4, 7).mean(axis=2), axis=1, keepdims=True) < BINDING * before[:, :1]
    )
    has_met_it = is_level & had_room & (actual > foretold) & (delivery.sums(judged < BINDING * budget) == 0)
    return delivery.worst(
        (was_cut | is_lower | has_met_it) & delivery.lasts, np.abs(expected - actual), expected, actual
    )


def tests_for(measures: set[str], is_account: bool) -> dict[tuple[str, str], Callable[[Delivery], Seen]]:
    """By the fault and the measure that shows it. Of two that see the same days, the earlier explains them."""
    tests: dict[tuple[str, str], Callable[[Delivery], Seen]] = {("delivery stopped", "money"): stopped}
    if "spend" in measures and not is_account:  # an account has no daily budget of its own
        tests["budget binds", "money"] = held
    tests["delivery fell", "money"] = fell
    for name in (name for name in ("conversions", "revenue") if name in measures):
        tests["tracking broke", name] = partial(untracked, outcome=name)
    if bought := [name for name in ("clicks", "impressions") if {name, "spend"} <= measures]:
        tests["price jumped", bought[0]] = partial(dearer, bought=bought)
    return tests
