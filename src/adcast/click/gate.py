"""The gate's verdict on a challenger.

On all rows the challenger has to show that it is no worse (a non-inferiority test). Few segments have the rows to
show that, so there the burden is reversed: it fails if it is shown to be worse.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from adcast.click.users import renumbered
from adcast.core.arrays import Indices
from adcast.core.rows import Scored
from adcast.core.schema import Target
from adcast.metrics.gaps import FEWEST_EVENTS, Estimates, Gap, events_in
from adcast.metrics.scores import mean

ERROR_RATE = 0.05  # of passing a worse challenger; and of failing an equal one on any segment at all
_TESTS = 3  # of AUC, loss and calibration
_FURTHER_OFF = 1.25  # two fits of one model differ in a segment's level, but seldom by this factor
_NONE = 1e-12  # stands for a total of zero, which has no logarithm


@dataclass(frozen=True)
class Duel:
    """Two models' scores of the same rows."""

    champion: Scored
    challenger: Scored
    users: Indices
    target: Target

    def within(self, rows: Indices) -> "Duel":
        return Duel(self.champion.take(rows), self.challenger.take(rows), renumbered(self.users[rows]), self.target)

    @cached_property
    def harms(self) -> dict[str, Gap]:
        """The AUC that the challenger loses, if there is one, and the share that it adds to the loss."""
        old, new = (Estimates.of(scored, self.users, self.target) for scored in (self.champion, self.challenger))
        of_auc = {"auc_lost": old.auc.less(new.auc)} if old.auc and new.auc else {}
        return of_auc | {"loss_added": new.loss.share_above(old.loss)}

    @cached_property
    def has_events_enough(self) -> bool:
        return events_in(self.champion, self.users) >= FEWEST_EVENTS

    @cached_property
    def has_level(self) -> bool:
        """Whether the scores' total should be the labels', and the ratio of the two means something."""
        return self.target.objective != "quantile" and self.challenger.labels.min() >= 0

    @cached_property
    def usual_weight(self) -> float:
        return mean(self.challenger.weights, self.challenger.weights)

    @cached_property
    def dispersion(self) -> float:
        """The variance of the labels' total over its mean: about 1 for rare clicks of weight 1 by separate users."""
        own = self.challenger
        observed, expected = mean(own.labels, own.weights), mean(own.scores, own.weights)
        if observed <= 0:
            return 0.0
        fitted = own.scores * observed / expected if expected > 0 else observed
        residuals = np.bincount(self.users, own.weights * (own.labels - fitted))
        return float(residuals @ residuals / (observed * own.weights.sum(dtype=np.float64)))


def verdict(duel: Duel, margin: float) -> dict[str, Any]:
    """With 95% confidence, the challenger loses no more than `margin` of AUC, nor adds that share to the loss.

    Nor may it be miscalibrated, which a better ranking could hide in the loss.
    """
    worst = {name: gap.bound(1 - ERROR_RATE) for name, gap in duel.harms.items()}
    is_the_same = np.array_equal(duel.champion.scores, duel.challenger.scores)
    faults = {
        "too_few_events": not (duel.has_events_enough or is_the_same),
        "miscalibrated": _is_miscalibrated(duel, duel, ERROR_RATE / _TESTS),
    }
    passed = not any(faults.values()) and all(value <= margin for value in worst.values())
    return {"passed": passed, "margin": margin, "auc_lost": None} | worst | faults


def failed_segments(
    duel: Duel, segments: Iterable[tuple[str, Indices]], margin: float, error_rate: float
) -> dict[str, dict[str, float]]:
    """Those in which the challenger is shown to be worse, each with the figures that show it.

    All tests of all segments share the error rate (Bonferroni's correction).
    """
    weighed = [(value, rows) for value, rows in segments if duel.champion.weights[rows].any()]
    chance = error_rate / (_TESTS * len(weighed))
    faults = {value: _faults(duel.within(rows), duel, margin, chance) for value, rows in weighed}
    return {value: found for value, found in faults.items() if found}


def _faults(segment: Duel, whole: Duel, margin: float, chance: float) -> dict[str, float]:
    faults = {}
    if segment.has_events_enough:
        faults = {name: gap.value for name, gap in segment.harms.items() if gap.bound(chance) > margin}
    if _is_miscalibrated(segment, whole, chance):
        own = segment.challenger
        faults |= {"mean_score": mean(own.scores, own.weights), "mean_label": mean(own.labels, own.weights)}
    return faults


def _is_miscalibrated(segment: Duel, whole: Duel, chance: float) -> bool:
    """Whether chance cannot explain the challenger's level, and the champion's is much nearer to the labels'.

    It takes the variance from the scores (quasi-Poisson), so it also holds in a segment with few events, or none.
    """
    if not whole.has_level:
        return False
    parts = segment.challenger.labels, segment.champion.scores, segment.challenger.scores
    observed, old, new = (max(float(segment.challenger.weights.astype(np.float64) @ part), _NONE) for part in parts)
    if abs(math.log(new / observed)) < abs(math.log(old / observed)) + math.log(_FURTHER_OFF):
        return False
    # A segment with few events cannot show its own dispersion.
    dispersion = max(segment.dispersion, whole.dispersion * segment.usual_weight / whole.usual_weight)
    half_deviance = observed * math.log(observed / new) - (observed - new)
    return dispersion > 0 and 2 * math.exp(-half_deviance / dispersion) < chance  # Chernoff's bound, for both tails
