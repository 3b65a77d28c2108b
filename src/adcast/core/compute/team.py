"""The machines of a data-parallel fit (a process group), and their collectives: all-gather, all-reduce, broadcast."""

from collections.abc import Callable
from typing import TypeVar

from adcast.core.arrays import Array

T = TypeVar("T")


class Team:
    """This one is alone. In a larger team, every member has to make the same calls in the same order."""

    rank = 0
    size = 1

    def all_gather(self, value: T) -> list[T]:
        """Each member's value, by rank."""
        return [value]

    def all_reduce(self, array: Array) -> Array:
        """The sum of the members' arrays. It may overwrite the one that it is given."""
        return array

    def address(self) -> str:
        """Where the others can reach this member."""
        return "127.0.0.1"

    def broadcast(self, decide: Callable[[], T]) -> T:
        """The first member's result, for all."""
        return self.all_gather(None if self.rank else decide())[0]  # type: ignore[return-value]

    def mean(self, value: float, weights: Array) -> float:
        """The mean over all rows, from each member's mean over its own rows, which have these weights."""
        if self.size == 1:
            return value
        parts = [part for part in self.all_gather((value, float(weights.sum(dtype=float)))) if part[1]]
        return sum(own * weight for own, weight in parts) / sum(weight for _, weight in parts)
