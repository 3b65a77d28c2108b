"""What a network of several labels is told of each."""

from collections.abc import Sequence

import numpy as np

from adcast.core.rows import Head
from adcast.data.dataset import Dataset
from adcast.metrics.scores import logit, mean
from adcast.scoring.presentation import Standardisation
from adcast.training.outcomes.funnel import leaders_of

_MOST_UNEVEN = 0.5  # log-odds by which weighing the classes alike may raise a follower more than its leader


def heads_of(dataset: Dataset, standardisations: Sequence[Standardisation]) -> tuple[Head, ...]:
    heads = []
    for place, target in enumerate(dataset.schema.targets):
        own, follows = dataset.for_label(place), _leader_of(place, dataset, standardisations)
        if target.objective == "binary":
            given = 1.0 if follows is None else _rate(dataset, follows, standardisations[follows], among=place)
            start = float(logit(_rate(dataset, place, standardisations[place], among=place) / given))
        elif target.objective == "quantile":
            amount = np.quantile(own.labels, target.quantile, weights=own.weights, method="inverted_cdf")
            start = float(amount - standardisations[place].centre) / standardisations[place].spread
        else:
            start = 0.0
        heads.append(Head(target.column, target.objective, target.quantile, start, follows))
    return tuple(heads)


def _rate(dataset: Dataset, place: int, standardisation: Standardisation, among: int) -> float:
    """That of one label in the rows that have the label `among`, under the weights that the network gets."""
    own = dataset.for_label(place)
    return mean(own.labels, own.weights / standardisation.usual_weights(own.labels) * dataset.known(among))


def _leader_of(place: int, dataset: Dataset, standardisations: Sequence[Standardisation]) -> int | None:
    """The rarest label that this one needs, and that is still the likelier under the weights that the network gets."""
    own = standardisations[place].offset
    leaders = (one for one in leaders_of(place, dataset) if standardisations[one].offset - own <= _MOST_UNEVEN)
    return next(leaders, None)
