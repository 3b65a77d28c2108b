"""What a network of several labels is told of each, and which outcome only follows another."""

from collections.abc import Sequence

import numpy as np

from adcast.core.rows import Head
from adcast.data.dataset import Dataset
from adcast.metrics.scores import logit, mean
from adcast.scoring.presentation import Standardisation

_MOST_STRAYS = 0.01  # logs lose a few clicks, so this share of purchases may come without one
_FEWEST_POSITIVES = 20
_MOST_COMMON_LEADER = 0.9  # anything follows an outcome that nearly every row has


def heads_of(dataset: Dataset, standardisations: Sequence[Standardisation]) -> tuple[Head, ...]:
    heads = []
    for place, target in enumerate(dataset.schema.targets):
        own, follows = dataset.for_label(place), leader_of(place, dataset)
        if target.objective == "binary":
            weights = own.weights if follows is None else own.weights * dataset.for_label(follows).labels
            start = float(logit(mean(own.labels, weights)))
        elif target.objective == "quantile":
            amount = np.quantile(own.labels, target.quantile, weights=own.weights, method="inverted_cdf")
            start = float(amount - standardisations[place].centre) / standardisations[place].spread
        else:
            start = 0.0
        heads.append(Head(target.column, target.objective, target.quantile, start, follows))
    return tuple(heads)


def leader_of(place: int, dataset: Dataset) -> int | None:
    """The rarest yes/no label without which this one is next to never seen, as a purchase is not without a click."""
    targets, happened = dataset.schema.targets, dataset.cache.outcomes > 0
    counts = happened.sum(axis=0)
    if targets[place].objective != "binary" or counts[place] < _FEWEST_POSITIVES:
        return None
    known = dataset.known(place)
    leaders = [
        other
        for other, target in enumerate(targets)
        if target.objective == "binary"
        and counts[other] > counts[place]
        and happened[known, other].mean() <= _MOST_COMMON_LEADER
        and (happened[:, place] & ~happened[:, other]).sum() <= _MOST_STRAYS * counts[place]
    ]
    return min(leaders, key=counts.__getitem__, default=None)
