"""Training examples: past days, each as it looked from an earlier morning."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles
from adcast.core.compute import threads
from adcast.core.findings import warn
from adcast.core.io.progress import progress
from adcast.core.rows import Rows
from adcast.core.stream import Stream
from adcast.exposure.forecasting.bid_response import Response
from adcast.exposure.forecasting.origins import PlansAsOf
from adcast.exposure.forecasting.winner.features import describe
from adcast.exposure.history import History
from adcast.exposure.learning.learners import rows_of

_MOST_EXAMPLES = 250_000  # ads are sampled to give about this many
_FEWEST_EXAMPLES = 20_000  # a small history is looked at several times from each morning, to come nearer to this
_MOST_REPEATS = 4

_LONGEST_HORIZON = 14  # days
_HISTORY_PER_HORIZON = 4  # examples look at most a quarter of the history ahead
# The share of examples that are of the very next day. Logs are mostly asked about it, and reports about the next week.
_NEXT_DAY_IN_LOGS = 0.6
_NEXT_DAY_IN_REPORTS = 0.1
_NEARNESS = 1.5  # the others' distances are drawn to this power, which favours near days

_WITHOUT_REQUESTS = 0.4  # the share of examples whose requests are withheld, since a plan may not give them
# Few examples are of ads that are really new, so this share of old ones pass as such.
_PASSED_AS_NEW = 0.15
_PASSED_AS_NEW_IF_ALIKE = 0.02  # with no market and no attributes to tell one new ad from another

_HISTORY_PER_VALIDATION = 5  # the last fifth of the days is held out
_MOST_VALIDATION_DAYS = 42


@dataclass
class Examples:
    plans: pl.DataFrame  # also with origin and actual
    rows: Rows  # described at their real bids
    usual: Rows  # described at their ads' usual bids, as forecasts are
    shift: Doubles  # the response's log ratio, from the usual bids to the real ones

    @property
    def actual(self) -> Doubles:
        return self.plans["actual"].to_numpy().astype(np.float64)

    def where(self, wanted: Array) -> "Examples":
        places = np.flatnonzero(wanted)
        return Examples(self.plans[places], self.rows.take(places), self.usual.take(places), self.shift[places])

    def labelled(self, labels: Array) -> Rows:
        count = len(self.rows)
        return replace(
            self.rows, label=labels.astype(np.float32), weight=np.ones(count, np.float32), index=np.arange(count)
        )

    @classmethod
    def of(cls, history: History, response: Response, replays: bool, seed: int) -> "Examples":
        """Examples from every morning but the first, in order of origin."""
        ad_days = max(int(history.labelled(slice(1, None)).sum()), 1)
        share = min(1.0, _MOST_EXAMPLES / ad_days)
        fewest_repeats = 2 if 2 * ad_days < _MOST_EXAMPLES else 1
        repeats = int(np.clip(_FEWEST_EXAMPLES // ad_days, fewest_repeats, _MOST_REPEATS))

        def at(origin: int) -> Examples | None:
            advance(1)
            random = np.random.default_rng([seed, origin])
            plans = _drawn_plans(history, origin, share, repeats, random)
            if plans is None:
                return None
            known = PlansAsOf(history, origin, plans, replays, _drawn_as_new(history, origin, random))
            usual, shift = at_usual_bids(known, response)
            rows = rows_of(describe(known, response, known.bids)) if shift.any() else usual
            return cls(plans, rows, usual, shift)

        with progress("describing", history.days - 1, "days") as advance:
            parts = list(filter(None, threads.each(at, range(1, history.days))))
        rows = Stream(lambda: (part.rows for part in parts)).spool()
        usual = Stream(lambda: (part.usual for part in parts)).spool()
        return cls(pl.concat(part.plans for part in parts), rows, usual, np.concatenate([part.shift for part in parts]))


@dataclass(frozen=True)
class Fold:
    train: Examples
    valid: Examples
    validation_days: int


def split(examples: Examples, days: int) -> Fold:
    """Hold out the last of a history's `days`. An example that looks across the cut is on neither side."""
    validation_days = int(np.clip(days // _HISTORY_PER_VALIDATION, 1, _MOST_VALIDATION_DAYS))
    cut = days - validation_days
    early = examples.where(examples.plans["day"].to_numpy() < cut)
    late = examples.where(examples.plans["origin"].to_numpy() >= cut)
    if not (early.actual.any() and late.actual.any()):
        warn("the history is too short to hold days out, so the validation score and the intervals are optimistic")
        return Fold(examples, examples, validation_days)
    return Fold(early, late, validation_days)


def learned_horizon(history: History) -> int:
    """The most days ahead that examples look."""
    return min(_LONGEST_HORIZON, max(history.days // _HISTORY_PER_HORIZON, 1))


def at_usual_bids(known: PlansAsOf, response: Response) -> tuple[Rows, Doubles]:
    """Rows that say nothing of the plans' own bids, and the response's log ratio from the usual bids to those."""
    planned = response(*known.planned_terms(known.bids))
    usual = response(*known.planned_terms(known.usual_bids))
    return rows_of(describe(known, response, known.usual_bids)), planned - usual


def _drawn_plans(
    history: History, origin: int, share: float, repeats: int, random: np.random.Generator
) -> pl.DataFrame | None:
    """For `share` of the ads, up to `repeats` days each from `origin` on, with their actual exposure."""
    horizon = min(learned_horizon(history), history.days - origin)
    ads = np.tile(np.flatnonzero(random.random(len(history.ads.frame)) < share), repeats)
    next_day = random.random(len(ads)) < (_NEXT_DAY_IN_LOGS if history.market else _NEXT_DAY_IN_REPORTS)
    ahead = (horizon * random.random(len(ads)) ** _NEARNESS).astype(np.int64)
    ads, days = np.unique(np.stack((ads, origin + np.where(next_day, 0, ahead))), axis=1)
    usable = history.labelled(days, ads)
    if not usable.any() or np.isnan(history.daily["exposure"][:, origin - 1]).all():
        return None
    ads, days = ads[usable], days[usable]
    plans = history.plans(ads, days).with_columns(origin=origin, actual=history.daily["exposure"][ads, days])
    withheld = random.random(len(ads)) < _WITHOUT_REQUESTS
    return plans.with_columns(requests=np.where(withheld, np.nan, plans["requests"]))


def _drawn_as_new(history: History, origin: int, random: np.random.Generator) -> Array:
    """Which ads have their past hidden. One that was live the day before never has, so that the rest have a peer."""
    share = _PASSED_AS_NEW if history.market or history.attributes else _PASSED_AS_NEW_IF_ALIKE
    hidden = random.random(len(history.ads.frame)) < share
    first_live = np.isnan(history.daily["exposure"][:, origin - 1]).argmin()
    hidden[first_live] = False
    return hidden
