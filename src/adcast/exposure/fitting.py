"""`adcast.exposure.fit`"""

import itertools
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from adcast.core import threads
from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError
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
from adcast.pipeline.plan import Candidate
from adcast.pipeline.settings import merged

_TREES = LightGBMOptions(
    learning_rate=0.08, leaves=31, min_leaf=40, feature_fraction=0.5, max_bin=63, trees=600, patience=30
)
_FEWEST_FOR_A_NETWORK, _MOST_FOR_A_NETWORK, _SNAPSHOTS = 2000, 60_000, 4
_GAIN_TO_STAY = 0.003


def fit(source: Data, *, config: Any = None, **options: Any) -> Forecaster:
    """Learn from a daily report, a folder of Tencent's 2019 files, or a TOML file that maps a log."""
    started, asked = time.monotonic(), ExposureOptions.parse(merged(config, options), "exposure")
    with threads.limit(asked.threads):
        forecaster = Fitting(read_history(source, asked), asked).run()
    forecaster.record["seconds"] = time.monotonic() - started
    return forecaster


@dataclass
class Fitting:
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
        early, late = examples.where(examples.plans["day"] < cut), examples.where(examples.plans["origin"] >= cut)
        if not (early.actual.any() and late.actual.any()):  # too little to hold any out
            early = late = examples
        names = [
            name
            for name in ("trees", "network", "rule")
            if name in options.parts and (name != "network" or self._wants_network(early))
        ]
        self._fit_all(names or ["rule"], early, late, {})
        levels = self._levels(late, names or ["rule"])
        self._weigh(levels, late)
        record = {
            "ads": len(history.ads.frame),
            "days": history.days,
            "cleaning": history.cleaning,
            "bid_edits": response.edits,
        }
        record |= {
            "validation_days": history.days - cut,
            "validation": calibrate(self.learners, levels, late),
            "weights": self.learners.weights[0],
        }
        kept = [name for name in levels if any(name in weights for weights in self.learners.weights)]
        self._fit_all(
            kept, examples, None, {name: learner.model.settled() for name, learner in self.learners.fitted.items()}
        )
        self.learners.profiles = self._snapshots[history.days] if "network" in kept else {}
        return Forecaster(history.for_forecasts(LONG_DAYS), response, self.learners, replays, record)

    def _fit_all(self, names: list[str], train: Examples, valid: Examples | None, settled: dict[str, Options]) -> None:
        numbers, fitted = train.rows.layout, {}

        def learner(name: str, objective: Objective, rows: Any) -> Learner:
            candidate = Candidate(name, "lightgbm", settled.get(name, _TREES), numbers, numbers)
            return Learner.fit(candidate, objective, rows(train), valid and rows(valid), self.options.seed)

        def errors(examples: Examples) -> Rows:
            rows = _residuals(examples)
            return replace(
                rows,
                label=np.abs(rows.label - (fitted["trees"](rows) if "trees" in fitted else 0))
                .clip(0, 2)
                .astype(np.float32),
            )

        fitted["zero"] = learner("zero", "binary", lambda examples: examples.labelled(examples.actual == 0))
        if "trees" in names:
            fitted["trees"] = learner("trees", "quantile", _residuals)
        fitted["spread"] = learner("spread", "regression", errors)
        if "network" in names:
            fitted["network"] = self._network(train, valid, settled.get("network"))
        self.learners.fitted = fitted

    def _wants_network(self, train: Examples) -> bool:
        return self.history.versions is not None and np.count_nonzero(train.actual) >= _FEWEST_FOR_A_NETWORK

    def _network(self, train: Examples, valid: Examples | None, settled: Options | None) -> Learner:
        from adcast.exposure.network import ExposureNetworkOptions

        def rows(examples: Examples) -> Rows:
            shown = examples.where(
                (examples.actual > 0) & (np.cumsum(examples.actual[::-1] > 0)[::-1] <= _MOST_FOR_A_NETWORK)
            )
            return self._enriched(shown, _residuals(shown))

        sizes = {
            "maps": self.options.maps,
            "vector_dim": self.options.vector_dim,
            "hidden": (self.options.hidden, self.options.hidden // 2),
        }
        options = ExposureNetworkOptions(
            **sizes, dim=8, numbers="memory", bins=21, pooling="mean", epochs=12, patience=1, l2=0.01
        )
        learned, numbers = rows(train), train.rows.layout.numbers
        vectors = Layout(numbers=learned.layout.numbers[len(numbers) :])
        candidate = Candidate(
            "network", "exposure.network", settled or options, learned.layout.without(vectors.numbers), vectors
        )
        return Learner.fit(candidate, "quantile", learned, valid and rows(valid), self.options.seed)

    def _enriched(self, examples: Examples, rows: Rows) -> Rows:
        """Each example gets the latest profiles from before its origin. Examples are in order of origin."""
        from adcast.exposure.network import enriched

        starts = np.searchsorted(examples.plans["origin"], [*self._snapshots, np.inf])
        spans = zip(
            itertools.starmap(slice, itertools.pairwise(starts.tolist())), self._snapshots.values(), strict=True
        )
        parts = [
            enriched(rows.take(span), examples.plans[span], self.history, own)
            for span, own in spans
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
        levels = self.learners.levels(
            examples.usual, examples.plans, self.history, [name for name in names if name != "network"]
        )
        if "network" in names:
            levels["network"] = rule_level(examples.usual) + self.learners.fitted["network"](
                self._enriched(examples, examples.usual)
            )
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
        self.learners.weights = (
            {name: tenths / 10 for name, tenths in zip(levels, best.tolist(), strict=True) if tenths},
        ) * 2


def _residuals(examples: Examples) -> Rows:
    """Days with impressions, labelled by how far the rule was off."""
    shown = examples.where(examples.actual > 0)
    return shown.labelled(np.log(shown.actual) - rule_level(shown.rows))
