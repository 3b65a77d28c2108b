"""Whom to treat, and with what. A rule is judged on the test's users, by scores from models that never saw them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adcast.audience.options import audience_size
from adcast.core.arrays import Doubles, Indices
from adcast.core.errors import AdcastError, quoted
from adcast.core.io.text import brief
from adcast.core.keys import draws
from adcast.incrementality.outcomes import OutcomeColumn
from adcast.incrementality.uplift import TreatmentUplift
from adcast.metrics.effects import Interval, mean_interval

_USERS = 1000  # gains are given for this many


@dataclass(frozen=True, repr=False)
class Targeting:
    """Gains are for each 1,000 users that could be treated: in money after costs, or with no cost, in the outcome."""

    table: pl.DataFrame  # those to treat, best first: the id, `treatment`, `uplift` and `rank`
    share: float  # the share of the users that is treated
    gain: Interval  # for 1,000 users, over treating everyone with the best single treatment
    over_nobody: Interval  # likewise, over treating nobody
    over_random: Interval  # likewise, over giving that treatment to as many users, drawn at random
    verdict: str  # all of this in words

    def __repr__(self) -> str:
        return self.verdict


@dataclass(frozen=True)
class TargetingRule:
    """Give each user the treatment whose uplift is worth the most beyond its cost, if any is. Keep the best."""

    uplifts: list[TreatmentUplift]
    outcome: OutcomeColumn
    costs: Doubles | None
    value: float | None
    size: str | float | None

    def __post_init__(self) -> None:
        if self.costs is not None and self.costs.any() and self.value is None:
            raise AdcastError(f"to set a cost against {quoted(self.outcome.name)}, give its worth with --value")

    def chosen(self, uplifts: Doubles, most: int) -> tuple[Indices, Indices]:
        """From (users, treatments): up to `most` users to treat, best first, and the place of each one's treatment.

        Where users were not found to differ, the average effect decides, and the scores only put them in order.
        """
        believed = np.where([one.differs for one in self.uplifts], uplifts, [one.effect for one in self.uplifts])
        worth = self._net(believed)
        treatments, everyone = worth.argmax(axis=1), np.arange(len(worth))
        best = worth[everyone, treatments]
        order = np.lexsort((draws(everyone, 0), -self._net(uplifts)[everyone, treatments], -best))
        users = order[best[order] > 0][:most]
        return users, treatments[users]

    def most_of(self, everyone: int) -> int:
        return everyone if self.size is None else min(audience_size(self.size, everyone), everyone)

    def judged(self, table: pl.DataFrame, everyone: int) -> Targeting:
        """`table` has those who were chosen among `everyone`, who need not be the users of the test."""
        held_out = np.column_stack([one.held_out for one in self.uplifts])
        worth = self._net(np.column_stack([one.scores for one in self.uplifts]))
        users, treatments = self.chosen(held_out, round(self.most_of(everyone) / everyone * len(worth)))
        gained = np.zeros(len(worth))
        gained[users] = worth[users, treatments]
        single = int(worth.mean(axis=0).argmax())
        rivals = worth[:, single], 0.0, worth[:, single] * len(users) / len(worth)
        gains = [mean_interval(gained - rival).times(_USERS) for rival in rivals]
        verdict = self._verdict(table, everyone, self.uplifts[single].treatment, gains)
        return Targeting(table, len(table) / everyone, gains[0], gains[1], gains[2], verdict)

    @property
    def _is_in_money(self) -> bool:
        return self.costs is not None and self.value is not None

    def _net(self, effects: Doubles) -> Doubles:
        welcome = effects * self.outcome.direction
        return welcome if self.costs is None or self.value is None else welcome * self.value - self.costs

    def _verdict(self, table: pl.DataFrame, everyone: int, single: str, gains: list[Interval]) -> str:
        """`gains` are over giving everyone that `single` treatment, over treating nobody, and over chance."""
        gain, over_nobody, over_random = gains
        several = len(self.uplifts) > 1
        more_is_better = self.outcome.direction > 0
        in_outcome = f"{'in' if more_is_better else 'in prevented'} {quoted(self.outcome.name)}"
        unit = "after costs" if self._is_in_money else in_outcome
        to_all = f"giving everyone {quoted(single)}" if several else "treating everyone"

        def gaining(amount: Interval, rival: str) -> str:
            return f"For each {_USERS:,} users, that gains {_ranged(amount)} {unit} over {rival}"

        def doubt(amount: Interval) -> str:
            return ", so the test cannot tell which is better." if amount.low <= 0 <= amount.high else "."

        given = table["treatment"].value_counts().sort("count", "treatment", descending=True).rows()
        if not given:
            why = "worth its cost" if self._is_in_money else "above zero" if more_is_better else "below zero"
            return f"Treat nobody, since no uplift is {why}. {gaining(gain, to_all)}{doubt(gain)}"
        if len(given) == 1 and len(table) == everyone:
            what = f" with {quoted(given[0][0])}" if several else ""
            return f"Treat everyone{what}. {gaining(over_nobody, 'treating nobody')}{doubt(over_nobody)}"
        some = f"{len(table):,} of {everyone:,} users ({len(table) / everyone:.0%})"
        whom = "everyone" if len(table) == everyone else some
        what = ": " + ", ".join(f"{count:,} with {quoted(name)}" for name, count in given) if several else ""
        advice, over_none = f"Treat {whom}{what}.", f"{_ranged(over_nobody)} over treating nobody"
        if len(table) == self.most_of(everyone) < everyone:  # the size rules out treating everyone, so that comes last
            shown, word = (gain, "less") if gain.estimate >= 0 else (gain.times(-1), "more")
            without_limit = f"{to_all[0].upper()}{to_all[1:]} would gain {_ranged(shown)} {word}."
            return f"{advice} {gaining(over_random, 'treating as many at random')}, and {over_none}. {without_limit}"
        unclear = f" That is not clearly better than {to_all}." if gain.low <= 0 else ""
        return f"{advice} {gaining(gain, to_all)}, and {over_none}.{unclear}"


def _ranged(interval: Interval) -> str:
    return f"{brief(interval.estimate)} ({brief(interval.low)} to {brief(interval.high)})"


def differences_in_words(uplifts: list[TreatmentUplift], outcome: OutcomeColumn) -> str:
    """Whether users differ in how they respond, in a sentence for each treatment by which they do."""
    if not any(one.differs for one in uplifts):
        return (
            f"No difference between users was found: as far as this test shows, the effect on {quoted(outcome.name)} "
            "is the same for all."
        )
    sentences = []
    for one in uplifts:
        to = f" to {quoted(one.treatment)}" if len(uplifts) > 1 else ""
        if not one.differs:
            sentences.append(f"No difference was found in how users respond{to}.")
            continue
        order = np.argsort(one.held_out * outcome.direction, kind="stable")
        thirds = np.array_split(one.scores[order] * (100 if outcome.is_binary else 1), 3)
        worst, _, best = (brief(third.mean()) for third in thirds)
        sentences.append(
            f"Users differ in how they respond{to}: the effect on {quoted(outcome.name)} is {best} "
            f"{'points' if outcome.is_binary else 'a user'} in the model's best third, and {worst} in its worst."
        )
    return "\n".join(sentences)
