"""Parts for made-up logs: ids with a long tail, and hidden traits that interact."""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Doubles, Indices

_MOST_TRAITS = 200_003  # rarer ids share theirs, which no model could notice
_SAMPLED_IDS = 100_000  # from which each id's share of the rows is estimated
_LEAST_SPREAD = 0.3  # so that a field whose few ids drew alike is not blown up
RANK = 3  # the hidden traits of an id


@dataclass
class Field:
    """Ids 0 to size - 1, Zipf-distributed. Each has an effect of its own, and traits that others act on."""

    size: int
    effects: Doubles
    traits: Doubles  # (ids, RANK)

    @classmethod
    def draw(cls, random: np.random.Generator, size: int) -> "Field":
        held = min(size, _MOST_TRAITS)
        shares = np.bincount(zipf(random, size, _SAMPLED_IDS) % held, minlength=held) / _SAMPLED_IDS
        drawn = random.normal(size=(held, 1 + RANK))
        # Centred and scaled as ids occur, so that an interaction holds nothing for a linear model.
        drawn -= shares @ drawn
        drawn /= np.sqrt(shares @ drawn**2).clip(_LEAST_SPREAD)
        return cls(size, drawn[:, 0], drawn[:, 1:])

    def effect(self, ids: Indices) -> Doubles:
        return self.effects[ids % len(self.effects)]

    def trait(self, ids: Indices) -> Doubles:
        return self.traits[ids % len(self.traits)]


def zipf(random: np.random.Generator, size: int, count: int, exponent: float = 1.1) -> Indices:
    """`count` ids below `size`, where the chance of the k-th falls about as k to the power of `-exponent`."""
    power = 1 - exponent
    ranks = (random.random(count) * ((size + 1) ** power - 1) + 1) ** (1 / power)
    return np.minimum(ranks.astype(np.int64), size) - 1


def interaction(*traits: Doubles) -> Doubles:
    """Of two or more fields, with a variance of about one."""
    return np.prod(traits, axis=0).sum(axis=1) / np.sqrt(RANK)
