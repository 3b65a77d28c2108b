"""Fitting an outlook: replay the history from many mornings, with trees that have seen only earlier days."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Indices
from adcast.core.compute import threads
from adcast.exposure.history import IDLE_DAYS, History
from adcast.exposure.learning.learners import Learner, rows_of
from adcast.exposure.options import ExposureOptions
from adcast.exposure.outlook.outlook import Blend, Outlook, members_of
from adcast.exposure.outlook.rules import RULES, Past
from adcast.exposure.outlook.tuning import Trials, tune
from adcast.models.trees.lightgbm import LightGBMOptions
from adcast.scoring.plan import Candidate

_LONGEST_HORIZON = 28  # days
_HISTORY_PER_HORIZON = 4  # forecasts are tried at most a quarter of the history ahead
_CUTS = (0.4, 0.6, 0.8)  # shares of the history at which trees are fitted anew; the days after the last one judge
_MOST_JUDGING_DAYS = 42
_MOST_TRIALS = 120_000  # mornings are thinned to give about this many
_MOST_ADS = 300  # in the trials; more are sampled, so that enough mornings are left
_MOST_EXAMPLES = 150_000
_EXAMPLES_PER_DAY = 2  # of an ad, each from another morning
_FEWEST_EXAMPLES = 1000  # before the first cut, for trees to take part
_EXAMPLES_FOR_HALF = 50_000  # with this many, trees also take half of the weight that the trials gave the rules
_EXAMPLES_PER_TREE = 400
_TREE_RANGE = (40, 300)
_TREES = LightGBMOptions(learning_rate=0.05, leaves=24, min_leaf=100, feature_fraction=0.5, max_bin=63)


@dataclass(frozen=True)
class Rolled:
    """The tables have ad, origin, day, actual, and each forecast of impressions."""

    outlook: Outlook
    tuned_on: pl.DataFrame
    judged_on: pl.DataFrame  # forecasts of the last days, by trees and a blend that saw none of them
    judging_days: int

    @property
    def weights(self) -> dict[str, float]:
        """Each member's weight in the mean, on average over the horizons."""
        weights = self.outlook.blend.mean_weights.mean(axis=0).tolist()
        return dict(zip([*RULES, "trees"], weights, strict=False))


def fit_outlook(past: Past, options: ExposureOptions) -> Rolled:
    history = past.history
    random = np.random.default_rng(options.seed)
    horizon = int(np.clip(history.days // _HISTORY_PER_HORIZON, 1, _LONGEST_HORIZON))
    running = _running(history)
    cuts = _cuts(running)

    examples = _examples(past, running, horizon, random) if "trees" in options.parts else None
    if examples and np.count_nonzero(examples.days < cuts[0]) >= _FEWEST_EXAMPLES:
        known = [examples.where(examples.days < cut) for cut in (*cuts, history.days)]
        *earlier, trees = threads.each(lambda own: _fit_trees(own, options.seed), known)
        trials = _with_trees(_trials(past, running, cuts[0], horizon, random), cuts, earlier)
    else:
        trees = None
        trials = _trials(past, running, 1, horizon, random)

    credit = len(examples.actual) / (len(examples.actual) + _EXAMPLES_FOR_HALF) if examples and trees else 0
    blend = _toward_trees(tune(trials), credit)
    earlier_blend = _toward_trees(tune(trials.where(trials.days < cuts[-1])), credit)
    judged = _forecasts(earlier_blend, trials.where(trials.origins >= cuts[-1]))
    outlook = Outlook(blend, trees, horizon, options.country)
    return Rolled(outlook, _forecasts(blend, trials), judged, history.days - cuts[-1])


def _running(history: History) -> Array:
    """(ads, days): whether the ad had not ended by that morning."""
    shown_before = np.pad(
        np.cumsum(history.daily["exposure"] > 0, axis=1, dtype=np.int16), ((0, 0), (IDLE_DAYS + 1, 0))
    )
    return shown_before[:, IDLE_DAYS:-1] > shown_before[:, : history.days]


def _cuts(running: Array) -> list[int]:
    """Mornings that divide those on which any ad was running."""
    mornings = np.flatnonzero(running.any(axis=0))
    if not len(mornings):
        return [running.shape[1] - 1]
    *early, last = (int(mornings[int(share * len(mornings))]) for share in _CUTS)
    return [*early, max(last, int(mornings[-1]) + 1 - _MOST_JUDGING_DAYS)]


def _tried(past: Past, ads: Indices, origins: Indices, days: Indices) -> Trials:
    """Those of these days whose impressions are known."""
    exposure = past.history.daily["exposure"]
    known = (days < past.history.days) & ~np.isnan(exposure[ads, np.minimum(days, past.history.days - 1)])
    ads, origins, days = ads[known], origins[known], days[known]
    described = past.describe(ads, origins, days)
    actual = exposure[ads, days].astype(np.float64)
    return Trials(ads, origins, described, described.rules, past.shift(ads, origins, days), actual)


def _examples(past: Past, running: Array, horizon: int, random: np.random.Generator) -> Trials:
    """Days with impressions, scattered over ads and mornings, and more of them near than far."""
    mornings = np.flatnonzero(running)
    drawn = random.choice(mornings, min(_EXAMPLES_PER_DAY * len(mornings), _MOST_EXAMPLES))
    ads, origins = np.divmod(drawn, past.history.days)
    examples = _tried(past, ads, origins, origins + (horizon * random.random(len(ads)) ** 2).astype(np.int64))
    return examples.where(examples.actual > 0)


def _trials(past: Past, running: Array, start: int, horizon: int, random: np.random.Generator) -> Trials:
    """Every day ahead for the same ads, from mornings since `start`, so that totals can be tried too."""
    candidates = np.flatnonzero(running[:, start:].any(axis=1))
    share = min(1.0, _MOST_ADS / max(running.sum(axis=0).max(), 1))
    chosen = candidates[random.random(len(candidates)) < share]
    step = max(math.ceil(running[chosen, start:].sum() * horizon / _MOST_TRIALS), 1)
    if step % 7 == 0:  # the mornings must fall on every weekday
        step += 1
    mornings = np.arange(past.history.days - 1, start - 1, -step)
    ads, origins = np.nonzero(running[np.ix_(chosen, mornings)])
    origins = np.repeat(mornings[origins], horizon)
    return _tried(past, np.repeat(chosen[ads], horizon), origins, origins + np.tile(np.arange(horizon), len(ads)))


def _fit_trees(examples: Trials, seed: int) -> Learner:
    """The median of how far the rules were off."""
    count = len(examples.actual)
    misses = np.log(examples.actual) - examples.shift - examples.described.log_rule
    rows = rows_of(examples.described.traits)
    rows = replace(rows, label=misses.astype(np.float32), weight=np.ones(count, np.float32), index=np.arange(count))
    options = _TREES.but(trees=int(np.clip(count // _EXAMPLES_PER_TREE, *_TREE_RANGE)))
    return Learner.fit(Candidate("trees", "lightgbm", options, rows.layout, rows.layout), "quantile", rows, None, seed)


def _with_trees(trials: Trials, cuts: list[int], earlier: list[Learner]) -> Trials:
    """Each trial gains the forecast of the latest trees from before its morning."""
    members = np.empty((len(trials.actual), len(RULES) + 1))
    latest = np.searchsorted(cuts, trials.origins, side="right") - 1
    for place in np.unique(latest):
        members[latest == place] = members_of(trials.described.where(latest == place), earlier[place])
    return replace(trials, members=members)


def _toward_trees(blend: Blend, credit: float) -> Blend:
    """Give the trees this share of the rules' weight.

    Those of the trials had fewer examples than the final ones, and were weeks old, so the trials underrate them.
    """
    to_trees = credit * np.eye(blend.mean_weights.shape[1])[-1]
    median, mean = ((1 - credit) * weights + to_trees for weights in (blend.median_weights, blend.mean_weights))
    return replace(blend, median_weights=median, mean_weights=mean)


def _forecasts(blend: Blend, trials: Trials) -> pl.DataFrame:
    keys = {"ad": trials.ads, "origin": trials.origins, "day": trials.days, "actual": trials.actual}
    return pl.DataFrame(keys | blend.counts(trials.described, trials.members, trials.shift))
