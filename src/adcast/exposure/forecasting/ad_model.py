"""Each ad's forecast of every measure, and fitting it from rolling origins (time series cross-validation).

Learners are fitted anew at a few cuts, each on earlier days alone, and forecast the trials that follow. Those set the
ensembles. A report and a log differ in how their days are described, and in the members that a log adds.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute import threads
from adcast.core.saved import saved
from adcast.exposure.averages import known_mean
from adcast.exposure.forecasting.distribution import Distribution
from adcast.exposure.forecasting.ensemble import THRESHOLD, AmountEnsemble, Trials, VolumeEnsemble, given_volume
from adcast.exposure.forecasting.evidence import Evidence
from adcast.exposure.forecasting.examples import log_examples, report_examples, report_trials, running, tried_horizon
from adcast.exposure.forecasting.learners import Learners
from adcast.exposure.forecasting.origins import PlansAsOf
from adcast.exposure.forecasting.rules import PlannedDays
from adcast.exposure.forecasting.winner import features
from adcast.exposure.forecasting.winner.profiles import profiles_by_day
from adcast.exposure.history import IDLE_DAYS, RANGES, History
from adcast.exposure.options import ExposureOptions

# Shares of the history at which learners are fitted anew. The days after the last one judge the model.
_CUTS_IN_REPORTS, _CUTS_IN_LOGS = (0.4, 0.6, 0.8), (0.8,)
_MOST_JUDGING_DAYS = 42
# The examples before the first cut, for each learner to take part.
_FEWEST_IN_REPORTS, _FEWEST_IN_LOGS, _FEWEST_FOR_A_NETWORK = 1000, 100, 2000
_EXAMPLES_FOR_HALF = 50_000  # with this many, a report's trees also take half of the weight that the rules were given
_NEW_AD_ZERO = 0.05
_LEAST_NEW_AD_SPREAD = 0.8  # in logs
_RESTART_HORIZON = 14  # an ad that is turned on again is as uncertain as a running one this many days ahead


@saved("exposure.ad_model")
@dataclass(frozen=True)
class AdModel:
    learners: Learners
    volume: VolumeEnsemble
    amounts: dict[str, AmountEnsemble]  # none for a log, whose other measures follow the impressions of its replay
    horizon: int  # the most days ahead that it was calibrated on

    def forecast(self, evidence: Evidence, known: PlansAsOf, shift: Doubles) -> dict[str, Doubles]:
        """At the ads' last budgets. `shift` is what each plan's bid does to its impressions, in logs."""
        history = evidence.history
        gains = {
            name: evidence.bid_gain(name, shift, np.log(known.bids / known.base_bids))
            for name in ("exposure", *history.measures)
        }
        if not history.is_report:
            planned = self.learners.added_to(features.describe(known, evidence.bids, known.base_bids), history)
            counts = self.volume.forecast(planned, self.volume.distribution(planned, shift))
            return _at_rates(counts, evidence, known, gains)

        origins, is_restarted = _own_origins(history, known.ads)
        has_run = origins > 0
        found = {} if has_run.all() else _at_rates(_of_new_ads(known, shift), evidence, known, gains)
        if has_run.any():
            ads, origins, days = known.ads[has_run], origins[has_run], known.plans["day"].to_numpy()[has_run]
            horizons = np.where(is_restarted[has_run], days - known.origin + _RESTART_HORIZON, days - origins)
            described, shifts = evidence.describe(ads, origins, days), {}
            for name, gain in gains.items():
                described[name] = described[name].with_traits({"horizon": horizons})
                shifts[name] = gain[has_run] + evidence.log_gain(name, ads, origins - 1, np.array(known.origin - 1))
            described["exposure"] = self.learners.added_to(described["exposure"], history)
            for name, values in self.of_days(described, shifts).items():
                found.setdefault(name, np.zeros(len(shift)))[has_run] = values
        return found

    def of_days(self, days: dict[str, PlannedDays], shifts: dict[str, Doubles]) -> dict[str, Doubles]:
        """From each measure's days, in which those of impressions have their learned members."""
        volume = self.volume.distribution(days["exposure"], shifts["exposure"])
        found = self.volume.forecast(days["exposure"], volume)
        for name, ensemble in self.amounts.items():
            own = ensemble.forecast(given_volume(days[name], volume), shifts[name])
            found |= dict(zip((name, *RANGES[name]), own, strict=True))
        return found


class Validated(NamedTuple):
    """The tables have ad, origin, day, each forecast, and beside each mean its `actual_...`."""

    model: AdModel
    tuned_on: pl.DataFrame
    judged_on: pl.DataFrame  # forecasts of the last days, by learners and weights that saw none of them
    judging_days: int


def fit_ad_model(evidence: Evidence, options: ExposureOptions) -> Validated:
    history = evidence.history
    is_running = running(history)
    cuts = _cuts(is_running[:, :-1], _CUTS_IN_REPORTS if history.is_report else _CUTS_IN_LOGS)
    random = np.random.default_rng(options.seed)
    if history.is_report:
        examples = report_examples(evidence, is_running, random) if "trees" in options.parts else None
        names = _learners_for(examples, cuts[0], history, options)
        trials = report_trials(evidence, is_running, cuts[0] if names else 1, random)
    else:
        examples, of_log = log_examples(evidence, options.seed)
        names = _learners_for(examples, cuts[0], history, options) if (of_log.origins >= cuts[0]).any() else []
        trials = {"exposure": of_log.where(of_log.origins >= (cuts[0] if names else 0))}

    learners, credit = Learners(), 0.0
    if examples and names:
        *earlier, learners = _rolled_learners(names, examples, [*cuts, history.days], history, options)
        trials["exposure"] = _with_learners(trials["exposure"], cuts, earlier, history)
        credit = len(examples.actual) / (len(examples.actual) + _EXAMPLES_FOR_HALF) * history.is_report
    volume = trials["exposure"]
    learned = [name for name in volume.days.members if name in names]
    allowed = learned if learned and "rule" not in options.parts else list(volume.days.members)

    def tuned(wanted: Array) -> AdModel:
        ensemble = VolumeEnsemble.fit(volume.where(wanted), allowed, options.blend == "validated", credit)
        return AdModel(learners, ensemble, {}, tried_horizon(history))

    model = tuned(np.ones(len(volume.actual), bool))
    shown = model.volume.distribution(volume.days, volume.shift)
    amounts = {
        name: AmountEnsemble.fit(replace(own, days=given_volume(own.days, shown)), volume.actual > 0)
        for name, own in trials.items()
        if name != "exposure"
    }
    model = replace(model, amounts=amounts)
    is_late = volume.origins >= cuts[-1]
    if history.is_report:
        judged = [_table(tuned(volume.dates < cuts[-1]), {"exposure": volume.where(is_late)})]
    else:  # a log's trials are all of its last days, so each half of the ads is judged by the other's weights
        halves = volume.ads % 2 == 0, volume.ads % 2 == 1
        judged = [_table(tuned(~half), {"exposure": volume.where(half & is_late)}) for half in halves]
    return Validated(model, _table(model, trials), pl.concat(judged), history.days - cuts[-1])


def _cuts(is_running: Array, shares: tuple[float, ...]) -> list[int]:
    """Origins that divide those at which any ad was running."""
    origins = np.flatnonzero(is_running.any(axis=0))
    if not len(origins):
        return [is_running.shape[1] - 1]
    *early, last = (int(origins[int(share * len(origins))]) for share in shares)
    return [*early, max(last, int(origins[-1]) + 1 - _MOST_JUDGING_DAYS)]


def _learners_for(examples: Trials | None, cut: int, history: History, options: ExposureOptions) -> list[str]:
    """Those that the options allow, and that have enough examples before the first cut."""
    if examples is None:
        return []
    early = examples.actual[examples.dates < cut]
    fewest = _FEWEST_IN_REPORTS if history.is_report else _FEWEST_IN_LOGS
    shown = np.count_nonzero(early)
    takes_part = {
        "zero": len(early) - shown >= fewest / 5,
        "trees": "trees" in options.parts,
        "spread": not history.is_report,
        "network": not history.is_report and "network" in options.parts and shown >= _FEWEST_FOR_A_NETWORK,
    }
    return [name for name, does in takes_part.items() if does and shown >= fewest]


def _rolled_learners(
    names: list[str], examples: Trials, cuts: list[int], history: History, options: ExposureOptions
) -> list[Learners]:
    """For each cut, those that have learned the days before it. The last keep only the latest profiles."""
    profiles = profiles_by_day(history, options) if "network" in names else {}

    def before(cut: int) -> Learners:
        known = examples.where(examples.dates < cut)
        return Learners.fit(names, known.days, known.actual / np.exp(known.shift), history, profiles, options)

    *earlier, last = map(before, cuts) if profiles else threads.each(before, cuts)
    return [*earlier, replace(last, profiles={0: profiles[history.days]} if profiles else {})]


def _with_learners(trials: Trials, cuts: list[int], earlier: list[Learners], history: History) -> Trials:
    """Each trial gains the forecasts of the latest learners from before its origin."""
    latest = np.searchsorted(cuts, trials.origins, side="right") - 1
    parts = [earlier[place].added_to(trials.days.where(latest == place), history) for place in np.unique(latest)]
    days = PlannedDays.chain(parts)
    return replace(trials, days=days.taken(np.argsort(np.argsort(latest, kind="stable"))))


def _table(model: AdModel, trials: dict[str, Trials]) -> pl.DataFrame:
    volume = trials["exposure"]
    found = model.of_days(*({name: getattr(own, part) for name, own in trials.items()} for part in ("days", "shift")))
    actual = {"actual" if name == "exposure" else f"actual_{name}": own.actual for name, own in trials.items()}
    keys = {"ad": volume.ads, "origin": volume.origins, "day": volume.dates}
    return pl.DataFrame(keys | actual | found, nan_to_null=True)


def _own_origins(history: History, ads: Indices) -> tuple[Indices, Array]:
    """Where each ad's evidence ends, or zero if it has none; and whether it is restarted from when it last ran."""

    def after_last(marks: Array) -> Indices:
        return np.where(marks.any(axis=1), marks.shape[1] - marks[:, ::-1].argmax(axis=1), 0)

    distinct, places = np.unique(ads, return_inverse=True)
    exposure = history.daily["exposure"][distinct]
    after_shown, after_known = after_last(exposure > 0) * (distinct >= 0), after_last(~np.isnan(exposure))
    is_restarted = ~history.ads.frame["live"].to_numpy()[distinct] | (after_known - after_shown >= IDLE_DAYS)
    return np.where(is_restarted | (after_shown == 0), after_shown, after_known)[places], is_restarted[places]


def _at_rates(
    counts: dict[str, Doubles], evidence: Evidence, known: PlansAsOf, gains: dict[str, Doubles]
) -> dict[str, Doubles]:
    """With the other measures at their recent rates for an impression, for plans that have no days like their own."""
    found = dict(counts)
    origins = np.full(len(known.ads), known.origin)
    for name in evidence.history.measures:
        rate = evidence.rate(name, "exposure", known.ads, known.pools, origins) * np.exp(
            gains[name] - gains["exposure"]
        )
        mean = counts["expected"] * rate
        counting = mean * evidence.event_sizes[name][known.pools, -1]  # the variance of so few events
        below, above = (np.sqrt((counts[bound] * rate - mean) ** 2 + counting) for bound in ("low", "high"))
        found |= dict(zip((name, *RANGES[name]), (mean, np.maximum(mean - below, 0), mean + above), strict=True))
    return found


@np.errstate(divide="ignore")
def _of_new_ads(known: PlansAsOf, shift: Doubles) -> dict[str, Doubles]:
    """What running ads with the same attributes get, as widely spread as those differ."""
    levels = np.log(known_mean(known.recent.past("exposure", 7), axis=1))
    # Pools differ in what their exposure counts, so an ad is set against the others of its own.
    pools, ran = known.recent.pools, np.isfinite(levels)
    count = known.history.pools.max() + 1
    typical = np.bincount(pools[ran], levels[ran], count) / np.maximum(np.bincount(pools[ran], minlength=count), 1)
    levels = levels - typical[pools]
    unexplained = (levels - known.recent.peers.estimate(levels))[np.isfinite(levels)] if len(levels) else levels
    spread = max(float(unexplained.std()) if len(unexplained) else 0, _LEAST_NEW_AD_SPREAD)
    level = np.maximum(np.exp(typical[known.pools] + known.peers.estimate(levels)), 1)
    found = Distribution(np.full(len(shift), _NEW_AD_ZERO), level, np.full(len(shift), spread), shift)
    return found.counts(THRESHOLD, 1.0, found.mean())
