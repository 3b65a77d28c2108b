"""Past days as they looked from earlier origins: scattered examples for the learners, and trials for the ensembles."""

import math

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Indices
from adcast.core.compute import threads
from adcast.core.io.progress import progress
from adcast.exposure.forecasting.ensemble import Trials
from adcast.exposure.forecasting.evidence import Evidence
from adcast.exposure.forecasting.origins import PlansAsOf
from adcast.exposure.forecasting.winner import features
from adcast.exposure.history import IDLE_DAYS, History

_LONGEST_IN_REPORTS, _LONGEST_IN_LOGS = 92, 14  # horizons, in days
_HISTORY_PER_HORIZON = 4  # forecasts are tried at most a quarter of the history ahead

_LONGEST_EXAMPLE = 28  # days ahead; later ones are forecast as that one is
_MOST_EXAMPLES = 120_000
_EXAMPLES_PER_DAY = 2  # of an ad, each from another origin
_MOST_TRIALS = 120_000  # origins are thinned to give about this many
_MOST_ADS = 150  # running at once, in the trials; more are sampled, so that enough origins are left
_SHORT_TRIAL = 14  # days
_SHORT_PER_LONG = 3  # one origin in so many is tried to the longest horizon

_MOST_IN_LOGS = 250_000  # ads are sampled to give about this many examples
_FEWEST_IN_LOGS = 20_000  # a small log is looked at several times from each origin, to come nearer to this
_MOST_REPEATS = 4
_NEXT_DAY = 0.6  # the share of a log's examples that are of the very next day, which it is mostly asked about
_NEARNESS = 1.5  # the others' distances are drawn to this power, which favours near days
_WITHOUT_REQUESTS = 0.4  # the share of examples whose requests are withheld, since a plan may not give them
_PASSED_AS_NEW = 0.15  # few examples are of ads that are really new, so this share of old ones pass as such


def tried_horizon(history: History) -> int:
    """The most days ahead that forecasts are tried."""
    longest = _LONGEST_IN_REPORTS if history.is_report else _LONGEST_IN_LOGS
    return int(np.clip(history.days // _HISTORY_PER_HORIZON, 1, longest))


def running(history: History) -> Array:
    """(ads, days + 1): whether the ad had begun, and had not ended, at each origin."""
    shown = np.cumsum(history.daily["exposure"] > 0, axis=1, dtype=np.int16)
    shown_before = np.pad(shown, ((0, 0), (IDLE_DAYS + 1, 0)))
    return shown_before[:, IDLE_DAYS:] > shown_before[:, : history.days + 1]


def report_examples(evidence: Evidence, is_running: Array, random: np.random.Generator) -> Trials:
    """Days that are scattered over ads and origins, and more of them near than far."""
    history = evidence.history
    cells = np.flatnonzero(is_running)
    ads, origins = np.divmod(
        random.choice(cells, min(_EXAMPLES_PER_DAY * len(cells), _MOST_EXAMPLES)), history.days + 1
    )
    horizons = min(tried_horizon(history), _LONGEST_EXAMPLE) * random.random(len(ads)) ** 2
    return _tried(evidence, ads, origins, origins + horizons.astype(np.int64), only_volume=True)["exposure"]


def report_trials(evidence: Evidence, is_running: Array, start: int, random: np.random.Generator) -> dict[str, Trials]:
    """By measure, every day ahead for the same ads, from origins since `start`, so that totals can be tried too."""
    longest = tried_horizon(evidence.history)
    shortest = min(longest, _SHORT_TRIAL)
    candidates = np.flatnonzero(is_running[:, start:].any(axis=1))
    chosen = candidates[random.random(len(candidates)) < _MOST_ADS / max(is_running.sum(axis=0).max(), 1)]
    per_origin = shortest + (longest - shortest) / _SHORT_PER_LONG
    step = max(math.ceil(is_running[chosen, start:].sum() * per_origin / _MOST_TRIALS), 1)
    step += step % 7 == 0  # the origins must fall on every weekday
    origins = np.arange(evidence.history.days - 1, start - 1, -step)
    lengths = np.where(np.arange(len(origins)) % _SHORT_PER_LONG, shortest, longest)
    is_tried = is_running[np.ix_(chosen, origins)][:, :, None] & (np.arange(longest) < lengths[:, None])
    ads, places, horizons = np.nonzero(is_tried)
    return _tried(evidence, chosen[ads], origins[places], origins[places] + horizons)


def _tried(
    evidence: Evidence, ads: Indices, origins: Indices, days: Indices, only_volume: bool = False
) -> dict[str, Trials]:
    """Those of these days whose impressions are known."""
    exposure = evidence.daily["exposure"]
    known = (days < exposure.shape[1]) & ~np.isnan(exposure[ads, np.minimum(days, exposure.shape[1] - 1)])
    ads, origins, days = ads[known], origins[known], days[known]
    return {
        name: Trials(
            ads,
            origins,
            own,
            evidence.log_gain(name, ads, origins - 1, days),
            evidence.daily[name][ads, days].astype(np.float64),
        )
        for name, own in evidence.describe(ads, origins, days, only_volume).items()
    }


def log_examples(evidence: Evidence, seed: int) -> tuple[Trials, Trials]:
    """The same days twice, in order of origin: at their real bids to learn from, and at base ones as forecasts are."""
    history, response = evidence.history, evidence.bids
    ad_days = max(int(history.labelled(slice(1, None)).sum()), 1)
    share = min(1.0, _MOST_IN_LOGS / ad_days)
    repeats = int(np.clip(_FEWEST_IN_LOGS // ad_days, 2 if 2 * ad_days < _MOST_IN_LOGS else 1, _MOST_REPEATS))

    def at(origin: int) -> tuple[Trials, Trials] | None:
        advance(1)
        random = np.random.default_rng([seed, origin])
        if (plans := _drawn_plans(history, origin, share, repeats, random)) is None:
            return None
        known = PlansAsOf(history, origin, plans, evidence.replays, _drawn_as_new(history, origin, random))
        ads, origins = plans["ad"].to_numpy(), np.full(len(plans), origin)
        actual = history.daily["exposure"][ads, plans["day"].to_numpy()].astype(np.float64)
        shift = response.shift(known)
        base = features.describe(known, response, known.base_bids)
        real = features.describe(known, response, known.bids) if shift.any() else base
        return Trials(ads, origins, real, 0 * shift, actual), Trials(ads, origins, base, shift, actual)

    with progress("describing", history.days - 1, "days") as advance:
        examples, trials = zip(*filter(None, threads.each(at, range(1, history.days))), strict=True)
    return Trials.chain(list(examples)), Trials.chain(list(trials))


def _drawn_plans(
    history: History, origin: int, share: float, repeats: int, random: np.random.Generator
) -> pl.DataFrame | None:
    """For `share` of the ads, up to `repeats` days each from `origin` on."""
    longest = min(tried_horizon(history), history.days - origin)
    ads = np.tile(np.flatnonzero(random.random(len(history.ads.frame)) < share), repeats)
    is_next_day = random.random(len(ads)) < _NEXT_DAY
    horizons = (longest * random.random(len(ads)) ** _NEARNESS).astype(np.int64)
    ads, days = np.unique(np.stack((ads, origin + np.where(is_next_day, 0, horizons))), axis=1)
    usable = history.labelled(days, ads)
    if not usable.any() or np.isnan(history.daily["exposure"][:, origin - 1]).all():
        return None
    plans = history.plans(ads[usable], days[usable])
    return plans.with_columns(
        requests=np.where(random.random(len(plans)) < _WITHOUT_REQUESTS, np.nan, plans["requests"])
    )


def _drawn_as_new(history: History, origin: int, random: np.random.Generator) -> Array:
    """Which ads have their past hidden. One that was live the day before never has, so that the rest have a peer."""
    hidden = random.random(len(history.ads.frame)) < _PASSED_AS_NEW
    hidden[np.isnan(history.daily["exposure"][:, origin - 1]).argmin()] = False
    return hidden
