"""Choosing the members of the blend (rule, trees and network), and fitting the learners behind them."""

import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.options import Options
from adcast.core.rows import Layout, Rows
from adcast.core.schema import Objective
from adcast.core.stream import Stream
from adcast.exposure.forecasting.winner.profiles import Profile, profiles_by_day
from adcast.exposure.history import History
from adcast.exposure.learning.examples import Examples
from adcast.exposure.learning.learners import Learner, rule_level
from adcast.exposure.options import ExposureOptions
from adcast.models.trees.lightgbm import LightGBMOptions
from adcast.scoring.plan import Candidate

_TREES = LightGBMOptions(
    learning_rate=0.06, leaves=31, min_leaf=40, feature_fraction=0.35, max_bin=63, trees=600, patience=30
)
_NETWORK = {"dim": 8, "numbers": "memory", "bins": 21, "pooling": "mean", "epochs": 12, "patience": 1, "l2": 0.01}
_FEWEST_FOR_A_NETWORK = 2000  # examples with impressions
_MOST_FOR_A_NETWORK = 60_000  # of those, it learns from the latest alone, which bounds its time
_LARGEST_MISS = 2  # in logs; one wild day counts for no more in the spread


@dataclass(frozen=True)
class Members:
    """The members to fit, and what the network reads beside the examples' numbers."""

    names: tuple[str, ...]
    history: History
    profiles: dict[int, dict[str, Profile]]  # as they stood on a few days, in order; empty with no network

    def among(self, names: Collection[str]) -> "Members":
        return replace(self, names=tuple(name for name in self.names if name in names))

    @property
    def latest_profiles(self) -> dict[str, Profile]:
        return self.profiles[self.history.days] if "network" in self.names else {}


def choose_members(history: History, train: Examples, options: ExposureOptions) -> Members:
    """Those that the options allow, with the network's profiles. It needs a log, and enough examples from it."""
    suits_a_network = history.versions is not None and np.count_nonzero(train.actual) >= _FEWEST_FOR_A_NETWORK
    possible = ("trees", "rule", "network") if suits_a_network else ("trees", "rule")
    names = tuple(name for name in possible if name in options.parts) or ("rule",)
    return Members(names, history, profiles_by_day(history, options) if "network" in names else {})


def fit_learners(
    members: Members,
    train: Examples,
    valid: Examples | None,
    options: ExposureOptions,
    like: dict[str, Learner] | None = None,
) -> dict[str, Learner]:
    """Fit the chance of `zero`, the `spread`, and each member's correction of the rule.

    Each stops early on `valid`, or else trains for as long as its namesake in `like` did.
    """
    settled = {name: learner.model.settled() for name, learner in (like or {}).items()}
    layout = train.rows.layout

    def fit_trees(name: str, objective: Objective, labelled: Callable[[Examples], Rows]) -> Learner:
        candidate = Candidate(name, "lightgbm", settled.get(name, _TREES), layout, layout)
        return Learner.fit(candidate, objective, labelled(train), labelled(valid) if valid else None, options.seed)

    fitted = {"zero": fit_trees("zero", "binary", _zeros)}
    if "trees" in members.names:
        fitted["trees"] = fit_trees("trees", "quantile", _residuals)
    fitted["spread"] = fit_trees("spread", "regression", lambda examples: _misses(examples, fitted.get("trees")))
    if "network" in members.names:
        network_options = settled.get("network") or _network_options(options)
        fitted["network"] = _fit_network(members, train, valid, network_options, options.seed)
    return fitted


def validation_levels(fitted: dict[str, Learner], members: Members, valid: Examples) -> dict[str, Doubles]:
    """As `Learners.levels`, but the network reads the profiles of each example's own time."""
    levels = {name: rule_level(valid.usual) for name in members.names}
    if "trees" in levels:
        levels["trees"] += fitted["trees"](valid.usual)
    if "network" in levels:
        levels["network"] += fitted["network"](_with_profiles(members, valid, valid.usual))
    return levels


def _zeros(examples: Examples) -> Rows:
    """All days, labelled by whether they had no impression."""
    return examples.labelled(examples.actual == 0)


def _residuals(examples: Examples) -> Rows:
    """Days with impressions, labelled by how far the rule was off."""
    shown = examples.where(examples.actual > 0)
    return shown.labelled(np.log(shown.actual) - rule_level(shown.rows))


def _misses(examples: Examples, trees: Learner | None) -> Rows:
    """Days with impressions, labelled by the size of the error that the trees leave."""
    rows = _residuals(examples)
    missed = rows.label - (trees(rows) if trees else 0)
    return replace(rows, label=np.abs(missed).clip(0, _LARGEST_MISS).astype(np.float32))


def _network_options(options: ExposureOptions) -> Options:
    from adcast.exposure.forecasting.winner.network import ExposureNetworkOptions

    sizes = {"maps": options.maps, "vector_dim": options.vector_dim, "hidden": (options.hidden, options.hidden // 2)}
    return ExposureNetworkOptions(**sizes, **_NETWORK)


def _fit_network(members: Members, train: Examples, valid: Examples | None, options: Options, seed: int) -> Learner:
    def labelled(examples: Examples) -> Rows:
        shown = examples.actual > 0
        shown_from_here_on = np.cumsum(shown[::-1])[::-1]
        latest = examples.where(shown & (shown_from_here_on <= _MOST_FOR_A_NETWORK))
        return _with_profiles(members, latest, _residuals(latest))

    rows = labelled(train)
    # The profiles' vectors follow the examples' own numbers. They go in as they are, and all else is embedded.
    vectors = Layout(numbers=rows.layout.numbers[len(train.rows.layout.numbers) :])
    candidate = Candidate("network", "exposure.network", options, rows.layout.without(vectors.numbers), vectors)
    return Learner.fit(candidate, "quantile", rows, labelled(valid) if valid else None, seed)


def _with_profiles(members: Members, examples: Examples, rows: Rows) -> Rows:
    """Give each example the latest profiles from before its origin. Examples are in order of origin."""
    from adcast.exposure.forecasting.winner.network import network_rows

    starts = np.searchsorted(examples.plans["origin"], [*members.profiles, np.inf])
    spans = itertools.starmap(slice, itertools.pairwise(starts.tolist()))
    parts = [
        network_rows(rows.take(span), examples.plans[span], members.history, profiles)
        for span, profiles in zip(spans, members.profiles.values(), strict=True)
        if span.start < span.stop
    ]
    return Stream(lambda: parts).spool()
