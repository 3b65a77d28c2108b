"""The order of a funnel: which yes/no labels need another, as a purchase needs a click.

Each label has members of its own, so nothing in them keeps that order. A score is therefore capped at those of its
leaders. That is the way round to mend it, since the commoner label is the better known.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import quoted
from adcast.core.findings import Finding, note
from adcast.core.rows import Rows
from adcast.core.stream import Stream, sample_of
from adcast.data.dataset import Dataset
from adcast.metrics.scores import mean, sigmoid
from adcast.scoring.outcomes import Outcome, linked

_MOST_STRAYS = 0.01  # logs lose a few clicks, so this share of purchases may come without one
_BY_CHANCE = 1e-3
_STRAYS_BY_CHANCE = 3  # standard errors above their usual number
_MOST_SELECTED = 1.25  # times its rate in all rows, that a leader may have in those that have the follower's label
_SAMPLE_ROWS = 20_000
_RISES = np.linspace(0, math.log(2), 70)  # log-odds, a percent apart


def leaders_of(place: int, dataset: Dataset) -> tuple[int, ...]:
    """The places of the labels that this one needs, rarest first. No two labels need each other."""
    if dataset.schema.targets[place].objective != "binary":
        return ()
    counts = (dataset.cache.outcomes > 0).sum(axis=0)
    binary = [other for other, target in enumerate(dataset.schema.targets) if target.objective == "binary"]
    rarest_first = sorted(binary, key=lambda other: (counts[other], -other))
    return tuple(other for other in rarest_first[rarest_first.index(place) + 1 :] if _needs(place, other, dataset))


def in_funnel_order(outcomes: Sequence[Outcome], dataset: Dataset, extended: Stream[Rows]) -> list[Outcome]:
    """With each label capped by its leaders. `extended` has the training rows with their features."""
    ordered = linked([_following(one, place, dataset) for place, one in enumerate(outcomes)])
    followers = [place for place, one in enumerate(ordered) if one.scorer.follows]
    if followers:
        sample = sample_of(dataset.in_cache(extended), len(dataset), _SAMPLE_ROWS)
        for place in sorted(followers, key=lambda place: -np.count_nonzero(dataset.for_label(place).labels)):
            ordered[place] = _with_mean_kept(ordered[place], sample, dataset.for_label(place).weights[sample.index])
            ordered = linked(ordered)
    return ordered


def without_broken_order(outcome: Outcome, place: int, dataset: Dataset) -> Outcome:
    """Without the leaders that these further rows plainly do without."""

    def holds(leader: int) -> bool:
        led = _leader_where_it_happened(place, leader, dataset)
        usual = _MOST_STRAYS * len(led)
        return bool(np.sum(led == 0) <= usual + _STRAYS_BY_CHANCE * math.sqrt(usual + 1))

    follows = tuple(filter(holds, outcome.scorer.follows))
    if follows == outcome.scorer.follows:
        return outcome
    lost = [leader for leader in outcome.scorer.follows if leader not in follows]
    for leader in lost:
        own, other = (quoted(dataset.schema.targets[at].column) for at in (place, leader))
        note(f"these rows have {own} without {other}, so its score may now be the higher")
    stale = {_in_words(place, leader, dataset) for leader in lost}
    record = replace(outcome.record, findings=[one for one in outcome.record.findings if one.message not in stale])
    offset = outcome.scorer.offset if follows else outcome.standardisation.offset
    return replace(outcome, record=record, scorer=replace(outcome.scorer, follows=follows, offset=offset))


def _needs(place: int, leader: int, dataset: Dataset) -> bool:
    """A purchase that is left empty where there was no click is scored given a click, and may well be the likelier."""
    led = _leader_where_it_happened(place, leader, dataset)
    if not len(led) or np.sum(led == 0) > _MOST_STRAYS * len(led):
        return False
    labels, known = dataset.cache.outcomes[:, leader], dataset.known(leader) & (dataset.weights > 0)
    rate = mean(labels[known & dataset.known(place)])
    return bool(rate ** led.sum() < _BY_CHANCE and rate <= _MOST_SELECTED * mean(labels[known]))


def _leader_where_it_happened(place: int, leader: int, dataset: Dataset) -> Array:
    outcomes = dataset.cache.outcomes
    return np.asarray(outcomes[(outcomes[:, place] > 0) & dataset.known(leader) & (dataset.weights > 0), leader])


def _following(outcome: Outcome, place: int, dataset: Dataset) -> Outcome:
    follows = leaders_of(place, dataset)
    findings = [*outcome.record.findings, *(Finding("choice", _in_words(place, one, dataset)) for one in follows)]
    return replace(
        outcome, scorer=replace(outcome.scorer, follows=follows), record=replace(outcome.record, findings=findings)
    )


def _in_words(place: int, leader: int, dataset: Dataset) -> str:
    own, other = (dataset.schema.targets[at].column for at in (place, leader))
    return f"{own} needs {other}, so score_{own} is at most score_{other}"


def _with_mean_kept(outcome: Outcome, sample: Rows, weights: Array) -> Outcome:
    """The cap lowers some scores, so all rise by what makes up for it."""
    scorer = outcome.scorer
    own = replace(scorer, leaders=()).line(sample)
    cap = np.min([leader.scores(sample, {}) for leader in scorer.leaders], axis=0)
    wanted = mean(sigmoid(own), weights)
    gaps = [abs(mean(np.minimum(sigmoid(own + rise), cap), weights) - wanted) for rise in _RISES]
    return replace(outcome, scorer=replace(scorer, offset=scorer.offset + float(_RISES[np.argmin(gaps)])))
