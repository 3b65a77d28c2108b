"""Successive halving: dear candidates are first fitted cheaply, and only those that add to the blend get a full fit.

A cheap fit is a *heat*. Trees run theirs on growing samples of the rows. Their counts and rates still come from all
rows, so a sample shows what they know that the other members do not. A network learns each id from that id's own rows,
and on a sample it adds nothing even where it would win on all. So its heat is a short fit on all rows. On a
small log that has too few steps to learn anything, so there its heat is the whole fit of one fold.

    gain = 1 - (held-out loss of the blend with the entrant) / (that without it)
    through if   gain - standard error >= bar
    dropped if   (gain + standard error) / sqrt(the heat's share of a full fit's work) < bar

The root allows for the learning curve: what a member adds about doubles with four times the work. An entrant that is
neither runs the next heat. All that are left get their full fit, and stay only if that is through too.

Source: Jamieson and Talwalkar, 2016, "Non-stochastic Best Arm Identification and Hyperparameter Optimization".
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Floats
from adcast.core.keys import draws
from adcast.core.schema import Target
from adcast.metrics.ensemble_weights import best_blend
from adcast.metrics.scores import losses, mean
from adcast.models.neural.options import NetworkOptions
from adcast.models.trees.base import TreeOptions
from adcast.scoring.plan import Candidate
from adcast.training.budget import price_of_scoring, sampled_rows
from adcast.training.folds import Fold, Folds

_LEAST_GAIN = 0.0005  # of the loss, for a full fit to be worth the wait: about 0.0005 of AUC
_GROWTH = 4  # from each heat to the next, and from the last to a full fit at the least
_MOST_HEATS = 3  # so that a learning curve is never followed for more than 64 times the rows
_FEWEST_ROWS, _FEWEST_EVENTS = 25_000, 1000  # a cheap fit on fewer finds too little to be judged by
_WATCHED_ROWS = 50_000  # enough to tell when a heat's trees should stop
# A network's scores are noisy until its learning rate is low, so a short fit starts lower and goes down at once.
_SHORT_EPOCHS, _SHORT_RATE = 2, 0.3
_IN_FULL = "on all rows"
_SAMPLE_SALT = -11  # keeps these draws apart from others of the same rows


@dataclass(frozen=True)
class Heat:
    """A cheap fit of a candidate."""

    candidate: Candidate  # with the options for this fit
    share_of_rows: float
    share_of_work: float  # of a full fit's
    description: str

    def sample(self, fold: Fold) -> Fold:
        """Each sample holds the smaller ones, and is drawn where the rows lie."""
        share = self.share_of_rows
        if share == 1:
            return fold
        train = fold.train.where(lambda rows: draws(rows.index, _SAMPLE_SALT) < share)
        return replace(fold, train=train, most_watched=_WATCHED_ROWS)  # or watching would cost more than learning


@dataclass(frozen=True)
class Showing:
    """What a fit brings to a blend."""

    scores: Floats  # raw, of the first fold's validation rows
    microseconds: float  # to score one row


def heats_of(candidate: Candidate, folds: Folds) -> list[Heat]:
    """From the cheapest on. There are none where a full fit costs little more."""
    options = candidate.options
    if not candidate.on_trial or not folds.holdout.count:
        return []
    rows, events = sampled_rows(folds.dataset, folds.sampling.share)
    if isinstance(options, TreeOptions):
        shares = (float(_GROWTH) ** -power for power in range(_MOST_HEATS, 0, -1))
        return [
            Heat(candidate, share, share, f"on 1 row in {1 / share:.0f}")
            for share in shares
            if share * rows >= _FEWEST_ROWS and share * events >= _FEWEST_EVENTS
        ]
    if isinstance(options, NetworkOptions) and (options.epochs or math.inf) >= _GROWTH * _SHORT_EPOCHS:
        if rows < _FEWEST_ROWS:
            return [Heat(candidate, 1, 1, _IN_FULL)]
        rate = _SHORT_RATE * options.learning_rate
        short = options.but(epochs=_SHORT_EPOCHS, learning_rate=rate, decay=_SHORT_RATE, decay_after=(1,))
        return [Heat(replace(candidate, options=short), 1, 1 / _GROWTH, f"after {_SHORT_EPOCHS} epochs")]
    return []


class Race:
    """Entrants of one model, beside the members that have had their full fit."""

    def __init__(self, entrants: Sequence[Candidate], members: Sequence[Showing], fold: Fold) -> None:
        self.judge = _Judge.of(fold)
        self.members = members
        self.blend = list(members)  # and the entrants that are through
        self.running = [one.name for one in entrants]  # neither through nor dropped
        self.dropped: dict[str, str] = {}  # the reason for each

    def decide(self, showings: Mapping[str, Showing], share_of_work: float, description: str) -> None:
        """On one heat. An entrant with no showing failed or ran out of time, which is no evidence against it."""
        undecided = {name: showings[name] for name in self.running if name in showings}
        self.running, rivals = [], list(self.blend)
        while undecided:  # the best first, so that of two that add the same, one stays
            gains = {name: self.judge.gain(showing, rivals) for name, showing in undecided.items()}
            name = max(gains, key=gains.__getitem__)
            showing = undecided.pop(name)
            (gain, error), bar = gains[name], _bar(showing, rivals)
            if gain - error >= bar:
                self.blend.append(showing)
            elif share_of_work < 1 and (gain + error) / math.sqrt(share_of_work) >= bar:
                self.running.append(name)
            else:
                self.dropped[name] = f"{description}, it did not add enough to the blend"
                continue
            rivals.append(showing)

    def finish(self, showings: Mapping[str, Showing]) -> None:
        """On the full fits, of those that were through as well: these are the fits that would join the blend."""
        self.blend, self.running = list(self.members), list(showings)
        self.decide(showings, 1, _IN_FULL)


def _bar(showing: Showing, rivals: Sequence[Showing]) -> float:
    """The gain that pays for a full fit, and for the time that it would add to scoring."""
    others = sum(rival.microseconds for rival in rivals)
    return _LEAST_GAIN + price_of_scoring(others + showing.microseconds) - price_of_scoring(others)


@dataclass(frozen=True)
class _Judge:
    """A fold's validation rows."""

    labels: Array
    weights: Array
    target: Target

    @classmethod
    def of(cls, fold: Fold) -> "_Judge":
        assert fold.valid is not None
        labels, weights = fold.valid.column(lambda rows: np.column_stack((rows.label, rows.weight))).T
        return cls(labels, weights, fold.schema.target)

    def gain(self, showing: Showing, rivals: Sequence[Showing]) -> tuple[float, float]:
        """The share of the rivals' loss that it saves, and the standard error of that."""
        before = self._losses(rivals)
        saved = before - self._losses([*rivals, showing])
        gain, loss = mean(saved, self.weights), mean(before, self.weights) or math.inf
        error = float(np.linalg.norm((saved - gain) * self.weights) / self.weights.sum(dtype=np.float64))
        return gain / loss, error / loss

    def _losses(self, blend: Sequence[Showing]) -> Array:
        scores = best_blend(np.column_stack([one.scores for one in blend]), self.labels, self.weights, self.target)
        return losses(self.target.objective, scores, self.labels, self.target.quantile)
