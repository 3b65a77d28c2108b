"""Training examples: past days, each as it looked from an earlier morning."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles
from adcast.core.compute import threads
from adcast.core.io.progress import progress
from adcast.core.rows import Rows
from adcast.core.stream import Stream
from adcast.exposure.features import describe
from adcast.exposure.history import History
from adcast.exposure.learners import rows_of
from adcast.exposure.response import Response
from adcast.exposure.situation import Situation

_MOST_EXAMPLES, _FEWEST_EXAMPLES, _LONGEST_HORIZON = 250_000, 20_000, 14


@dataclass
class Examples:
    plans: pl.DataFrame  # also with origin and actual
    rows: Rows  # described at their real bids
    usual: Rows  # described at their ads' usual bids, as forecasts are
    shift: Doubles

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
        cells = max(int(history.labelled(slice(1, None)).sum()), 1)
        share, repeats = (
            min(1.0, _MOST_EXAMPLES / cells),
            int(np.clip(_FEWEST_EXAMPLES // cells, 1 + (2 * cells < _MOST_EXAMPLES), 4)),
        )

        def at(origin: int) -> Examples | None:
            advance(1)
            return _at(history, response, replays, origin, share, repeats, np.random.default_rng([seed, origin]))

        with progress("describing", history.days - 1, "days") as advance:
            parts = list(filter(None, threads.each(at, range(1, history.days))))
        rows = Stream(lambda: (part.rows for part in parts)).spool()
        usual = Stream(lambda: (part.usual for part in parts)).spool()
        return cls(pl.concat(part.plans for part in parts), rows, usual, np.concatenate([part.shift for part in parts]))


def learned_horizon(history: History) -> int:
    """The most days ahead that examples look."""
    return min(_LONGEST_HORIZON, max(history.days // 4, 1))


def at_usual_bids(situation: Situation, response: Response) -> tuple[Rows, Doubles]:
    """Rows that say nothing of the plans' own bids, and the response's log ratio from the usual bids to those."""
    planned, usual = (response(*situation.planned_terms(bids)) for bids in (situation.bids, situation.usual_bids))
    return rows_of(describe(situation, response, situation.usual_bids)), planned - usual


def _at(
    history: History,
    response: Response,
    replays: bool,
    origin: int,
    share: float,
    repeats: int,
    random: np.random.Generator,
) -> Examples | None:
    count, horizon = len(history.ads.frame), min(learned_horizon(history), history.days - origin)
    ads = np.tile(np.flatnonzero(random.random(count) < share), repeats)
    # Logs are mostly asked about tomorrow, and reports about the next week.
    near = random.random(len(ads)) < (0.6 if history.market else 0.1)
    days = origin + np.where(near, 0, (horizon * random.random(len(ads)) ** 1.5).astype(np.int64))
    ads, days = np.unique(np.stack((ads, days)), axis=1)
    usable = history.labelled(days, ads)
    if not usable.any() or np.isnan(history.daily["exposure"][:, origin - 1]).all():
        return None
    ads, days = ads[usable], days[usable]
    plans = history.plans(ads, days).with_columns(origin=origin, actual=history.daily["exposure"][ads, days])
    plans = plans.with_columns(requests=np.where(random.random(len(ads)) < 0.4, np.nan, plans["requests"]))
    # Few examples are of ads that are really new, so some old ones pass as such.
    hidden = random.random(count) < (0.15 if history.market or history.attributes else 0.02)
    hidden[np.isnan(history.daily["exposure"][:, origin - 1]).argmin()] = False
    situation = Situation(history, origin, plans, replays, hidden)
    usual, shift = at_usual_bids(situation, response)
    return Examples(
        plans, rows_of(describe(situation, response, situation.bids)) if shift.any() else usual, usual, shift
    )
