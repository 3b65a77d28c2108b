"""A stand-in for rows on a cluster, in this process."""

import itertools
import pickle
from dataclasses import dataclass

import pytest

from adcast.core.stream import Stream


def sent(value):
    """A copy, as another process would get it."""
    return pickle.loads(pytest.importorskip("ray.cloudpickle").dumps(value))


def in_parts(rows, count=3):
    """These rows, cut into parts that are summed up apart and merged."""
    return InParts.of([Stream(part.chunks) for part in rows.chunks(-(-len(rows) // count))])


@dataclass(frozen=True)
class InParts(Stream):
    remote = True

    parts: list

    @classmethod
    def of(cls, parts):
        return cls(lambda: itertools.chain(*parts), parts)

    def map(self, function):
        return InParts.of([part.map(sent(function)) for part in self.parts])

    def combined(self, part, merge, finish=lambda summary: summary):
        return sent(sent(finish)(sent(merge)([sent(sent(part)(own)) for own in self.parts])))
