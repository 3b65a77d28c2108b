"""Scoring the few rows of a request in one compiled call, which replays the general path."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.ragged import Ragged
from adcast.core.replay.native import CAN_REPLAY
from adcast.core.replay.tape import Tape, Untraceable
from adcast.core.replay.tracing import record
from adcast.core.rows import Rows
from adcast.data.join import SideTable, joined
from adcast.scoring.outcomes import Scorers
from adcast.scoring.scorer import Scorer

MOST_REPLAYED = 256  # rows; past this, Python's share of the time is a few hundredths
_SPARE_MISSES = 100  # a tape that fails this much more often than it serves was made from an unusual request


class RequestScorer:
    """From the parser's Rows to (rows, labels): side tables, features, views, members and calibration.

    There is a tape for each number of rows, which is recorded when that number comes for the second time. So a
    program that scores once never pays for one. Side tables fill only empty cells, so the rows may be joined already.
    """

    def __init__(self, scorers: Scorers, sides: list[SideTable]) -> None:
        self.scorers, self.sides = scorers, sides
        self.tapes: dict[int, Tape | None] = {}  # None where only the general path serves
        self._labels = len(scorers.each)
        self._counts_seen: set[int] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        """A tape holds addresses, so a copy starts afresh."""
        return RequestScorer, (self.scorers, self.sides)

    def __call__(self, rows: Rows) -> Doubles:
        count = len(rows.keys)
        if count not in self.tapes and 0 < count <= MOST_REPLAYED:
            if count in self._counts_seen:
                self.record(rows)
            self._counts_seen.add(count)
        scores = self.replayed(rows)
        return self.general(rows) if scores is None else scores

    def general(self, rows: Rows) -> Doubles:
        return self.scorers(joined(rows, self.sides))

    def replayed(self, rows: Rows) -> Doubles | None:
        """None if there is no tape for so many rows, or if these would take another path than it did."""
        count = len(rows.keys)
        if (tape := self.tapes.get(count)) is None:
            return None
        scores = np.empty((count, self._labels))
        if tape(scores, *_arrays_of(rows)):
            return scores
        if tape.misses > _SPARE_MISSES + tape.hits:
            self.tapes[count] = None
        return None

    def record(self, example: Rows) -> None:
        """Make the tape for so many rows, if the general path can be traced."""

        def score(scores: Doubles, keys: Array, numbers: Array, *of_lists: Array) -> None:
            lists = example.lists
            if of_lists:
                values, weights, offsets = of_lists
                lists = Ragged(values, weights, offsets, lists.width)
            np.copyto(scores, self.general(Rows(example.layout, keys, numbers, lists)))

        self.tapes[len(example)] = None
        # A user's own code may read a clock, say, which a tape would take for a constant.
        if CAN_REPLAY and all(method.__module__.startswith("adcast.") for method in _methods_of(self.scorers.each)):
            # A library refuses a stand-in with an error of its own. The general path raises any that is real.
            with suppress(Untraceable, Exception):
                self.tapes[len(example)] = record(score, np.empty((len(example), self._labels)), *_arrays_of(example))


def _arrays_of(rows: Rows) -> tuple[Array, ...]:
    """In the types that every tape takes."""
    cells = np.ascontiguousarray(rows.keys, np.uint64), np.ascontiguousarray(rows.numbers, np.float64)
    if not (lists := rows.lists).width:
        return cells
    values, weights = np.ascontiguousarray(lists.values, np.uint64), np.ascontiguousarray(lists.weights, np.float32)
    return *cells, values, weights, np.ascontiguousarray(lists.offsets, np.int64)


def _methods_of(scorers: Sequence[Scorer]) -> Iterator[Callable[..., Any]]:
    for scorer in scorers:
        yield from (method for step in scorer.features.steps for method in (step.transform, step.extend))
        yield from (member.model.predict for member in scorer.members)
        yield from _methods_of(scorer.leaders)
