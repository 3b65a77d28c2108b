"""`adcast.exposure.fit`"""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.compute import threads
from adcast.core.errors import AdcastError, warn
from adcast.core.io.config import merged
from adcast.core.options import Options
from adcast.core.rows import Layout, Rows
from adcast.core.schema import Objective
from adcast.core.stream import Stream
from adcast.data.source import Data
from adcast.exposure.calibrating import calibrate
from adcast.exposure.examples import Examples
from adcast.exposure.features import LONG_DAYS
from adcast.exposure.forecaster import Forecaster
from adcast.exposure.history import History
from adcast.exposure.learners import Learner, Learners, rule_level
from adcast.exposure.options import ExposureOptions
from adcast.exposure.profiles import Profile, Profiler
from adcast.exposure.response import Response
from adcast.exposure.scoring import smape
from adcast.exposure.sources import read_history
from adcast.models.trees.lightgbm import LightGBMOptions
from adcast.scoring.plan import Candidate

_TREES = LightGBMOptions(
    learning_rate=0.06, leaves=31, min_leaf=40, feature_fraction=0.35, max_bin=63, trees=600, patience=30
)
_NETWORK = {"dim": 8, "numbers": "memory", "bins": 21, "pooling": "mean", "epochs": 12, "patience": 1, "l2": 0.01}
_FEWEST_FOR_A_NETWORK, _MOST_FOR_A_NETWORK, _SNAPSHOTS = 2000, 60_000, 4
_GAIN_TO_STAY = 0.003


def fit(source: Data, *, config: Any = None, **options: Any) -> Forecaster:
    """Learn from a daily report, a folder of Tencent's 2019 files, or a TOML file that maps a log."""
    started, asked = time.monotonic(), ExposureOptions.parse(merged(config, options), "exposure")
    with threads.limit(asked.threads):
        forecaster = ExposureFitting(read_history(source, asked), asked).run()
    forecaster.record["seconds"] = time.monotonic() - started
    return forecaster


@dataclass
class ExposureFitting:
    history: History
    options: ExposureOptions
    learners: Learners = field(default_factory=Learners)

    def run(self) -> Forecaster:
        history, options, replays = self.history, self.options, "replay" in self.options.parts
        if not (history.daily["exposure"][:, 1:] > 0)[history.labelled(slice(1, None))].any():
            raise AdcastError("no ad has a whole day with impressions, so there is nothing to learn")
        response = Response.fit(history, replays)
        response = response if "response" in options.parts else Response(0 * response.weights)
        examples = Examples.of(history, response, replays, options.seed)
        cut = history.days - int(np.clip(history.days // 5, 1, 42))
        days, origins = (examples.plans[name].to_numpy() for name in ("day", "origin"))
        early, late = examples.where(days < cut), examples.where(origins >= cut)
        if not (early.actual.any() and late.actual.any()):
            warn("the history is too short to hold days out, so the validation score and the intervals are optimistic")
            early = late = examples
        names = self._members(early)
        self._fit_all(names, early, late, {})
        self._weigh(levels := self._levels(late, names), late)
        record = {
            "ads": len(history.ads.frame),
            "days": history.days,
            "cleaning": history.cleaning,
            "bid_edits": response.edits,
            "validation_days": history.days - cut,
            "validation": calibrate(self.learners, levels, late),
            "weights": self.learners.weights[0],
        }
        kept = [name for name in levels if any(name in weights for weights in self.learners.weights)]
        settled = {name: learner.model.settled() for name, learner in self.learners.fitted.items()}
        self._fit_all(kept, examples, None, settled)
        self.learners.profiles = self._snapshots[history.days] if "network" in kept else {}
        return Forecaster(history.for_forecasts(LONG_DAYS), response, self.learners, replays, record)

    def _members(self, train: Examples) -> list[str]:
        rich = self.history.versions is not None and np.count_nonzero(train.actual) >= _FEWEST_FOR_A_NETWORK
        possible = ["trees", "network", "rule"] if rich else ["trees", "rule"]
        return [name for name in possible if name in self.options.parts] or ["rule"]

    def _fit_all(self, names: list[str], train: Examples, valid: Examples | None, settled: dict[str, Options]) -> None:
        numbers, fitted = train.rows.layout, dict[str, Learner]()

        def learner(name: str, objective: Objective, rows: Callable[[Examples], Rows]) -> Learner:
            candidate = Candidate(name, "lightgbm", settled.get(name, _TREES), numbers, numbers)
            return Learner.fit(candidate, objective, rows(train), rows(valid) if valid else None, self.options.seed)

        def errors(examples: Examples) -> Rows:
            rows = _residuals(examples)
            missed = rows.label - (fitted["trees"](rows) if "trees" in fitted else 0)
            return replace(rows, label=np.abs(missed).clip(0, 2).astype(np.float32))

        fitted["zero"] = learner("zero", "binary", lambda examples: examples.labelled(examples.actual == 0))
        if "trees" in names:
            fitted["trees"] = learner("trees", "quantile", _residuals)
        fitted["spread"] = learner("spread", "regression", errors)
        if "network" in names:
            fitted["network"] = self._network(train, valid, settled.get("network"))
        self.learners.fitted = fitted

    def _network(self, train: Examples, valid: Examples | None, settled: Options | None) -> Learner:
        from adcast.exposure.network import ExposureNetworkOptions

        def rows(examples: Examples) -> Rows:
            seen = examples.actual > 0
            latest = examples.where(seen & (np.cumsum(seen[::-1])[::-1] <= _MOST_FOR_A_NETWORK))
            return self._enriched(latest, _residuals(latest))

        asked, learned = self.options, rows(train)
        sizes = {"maps": asked.maps, "vector_dim": asked.vector_dim, "hidden": (asked.hidden, asked.hidden // 2)}
        options = settled or ExposureNetworkOptions(**sizes, **_NETWORK)
        vectors = Layout(numbers=learned.layout.numbers[len(train.rows.layout.numbers) :])
        candidate = Candidate("network", "exposure.network", options, learned.layout.without(vectors.numbers), vectors)
        return Learner.fit(candidate, "quantile", learned, rows(valid) if valid else None, asked.seed)

    def _enriched(self, examples: Examples, rows: Rows) -> Rows:
        """Each example gets the latest profiles from before its origin. Examples are in order of origin."""
        from adcast.exposure.network import enriched

        starts = np.searchsorted(examples.plans["origin"], [*self._snapshots, np.inf])
        spans = itertools.starmap(slice, itertools.pairwise(starts.tolist()))
        parts = [
            enriched(rows.take(span), examples.plans[span], self.history, profiles)
            for span, profiles in zip(spans, self._snapshots.values(), strict=True)
            if span.start < span.stop
        ]
        return Stream(lambda: parts).spool()

    @cached_property
    def _snapshots(self) -> dict[int, dict[str, Profile]]:
        days = np.unique(np.linspace(1, self.history.days, _SNAPSHOTS + 1).astype(int)).tolist()
        if "vectors" not in self.options.parts or self.history.sample is None:
            return {day: {} for day in days}
        profiler = Profiler(self.history, self.options.vector_dim, self.options.seed)
        return {day: profiler.until(day) for day in days}

    def _levels(self, examples: Examples, names: list[str]) -> dict[str, Doubles]:
        plain = [name for name in names if name != "network"]
        levels = self.learners.levels(examples.usual, examples.plans, self.history, plain)
        if "network" in names:
            correction = self.learners.fitted["network"](self._enriched(examples, examples.usual))
            levels["network"] = rule_level(examples.usual) + correction
        return levels

    def _weigh(self, levels: dict[str, Doubles], valid: Examples) -> None:
        """The blend is geometric. A member stays only if the best blend without it is clearly worse."""
        if self.options.blend == "winner":
            fixed = {name: {"trees": 0.3, "network": 0.3, "rule": 0.4}[name] for name in levels}
            old = {name: weight / sum(fixed.values()) for name, weight in fixed.items()}
            self.learners.weights = old, {"trees": 1.0} if "trees" in levels else old
            return
        shown, logs = valid.actual > 0, np.column_stack(list(levels.values()))

        def cost(tenths: Array) -> float:
            error = smape(np.exp(logs[shown] @ tenths / 10 + valid.shift[shown]).clip(1), valid.actual[shown])
            return error * (1 + _GAIN_TO_STAY * np.count_nonzero(tenths))

        best = min((np.array(c) for c in itertools.product(range(11), repeat=len(levels)) if sum(c) == 10), key=cost)
        weights = {name: tenths / 10 for name, tenths in zip(levels, best.tolist(), strict=True) if tenths}
        self.learners.weights = weights, weights


def _residuals(examples: Examples) -> Rows:
    """Days with impressions, labelled by how far the rule was off."""
    shown = examples.where(examples.actual > 0)
    return shown.labelled(np.log(shown.actual) - rule_level(shown.rows))
