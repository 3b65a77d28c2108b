"""A list of calls to kernels, each with the places of its arguments in a frame of words."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from adcast.core.arrays import Array
from adcast.core.replay import native

Places = list[int]  # of a value's words in the frame


class Untraceable(BaseException):
    """The code does something that a tape cannot repeat. It is no Exception, so that the code cannot catch it."""


class Tape:
    """Once it is closed, threads may share it: each replay has a frame of its own."""

    def __init__(self) -> None:
        self.python_calls = 0  # among its calls, those that go back to Python
        self.hits = self.misses = 0  # of its replays; threads may lose a few
        self._frame: list[int] = []
        self._calls: list[tuple[int, int, int]] = []
        self._moves: list[tuple[int, int]] = []
        self._owners: Places = []
        self._guarded: set[int] = set()
        self._kept: list[Any] = []  # all that the frame points to

    def constant(self, value: Array | float) -> Places:
        self._kept.append(value)
        return self._placed(native.words_of(value))

    def python_function(self, value: Callable[..., Array]) -> int:
        """The number by which a call may be given it."""
        self.python_calls += 1
        self._kept.append(value)
        return id(value)

    def room_for(self, array: Array) -> Places:
        """For an array like this one. The inputs' room comes before all else."""
        return self._placed([0] * (native.SHAPE + 2 * array.ndim))

    def add(self, compiled: Any, floats: Places, words: Places, results: Sequence[Array]) -> list[Places]:
        """Add a call to one version of a kernel, and return the places of the arrays that it gives."""
        if len(floats) > native.MOST_FLOATS or len(words) > native.MOST_WORDS:
            raise Untraceable("a kernel has too many arguments")
        first = len(self._frame)
        places = [self.room_for(array) for array in results]
        if not results:
            self._placed([0])  # even None takes a word
        self._owners += [own[native.OWNER] for own in places]
        self._moves += [*enumerate(floats), *enumerate(words, native.MOST_FLOATS)]
        self._calls.append((native.address_of(compiled), first, len(self._moves)))
        return places

    def guard(self, place: int, expected: int) -> None:
        """End any replay in which the word at this place is another."""
        if place not in self._guarded:
            self._guarded.add(place)
            check = native.version_of(native.expect, (numba.int64, numba.int64))
            self.add(check, [], [place, *self.constant(expected)], [])

    def close(self) -> None:
        parts = self._frame, self._calls, self._moves, self._owners
        self._arrays = tuple(np.array(part, np.int64) for part in parts)
        del self._frame, self._calls, self._moves, self._owners

    def __call__(self, *inputs: Array) -> bool:
        """Replay it on contiguous arrays of the types that were traced. False if they would take another path."""
        if native.replay(*self._arrays, *inputs):
            self.hits += 1
            return True
        self.misses += 1
        return False

    def _placed(self, words: list[int]) -> Places:
        self._frame += words
        return list(range(len(self._frame) - len(words), len(self._frame)))
