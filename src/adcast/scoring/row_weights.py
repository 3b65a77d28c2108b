"""Row weights that would spoil a model if it took them as they are: very uneven ones, and those on another scale.

A few heavy rows leave a model little else to learn from. Where the weights follow a column, that is what the user asked
for. Where they follow none, each value has the same weighted rate as it would with even weights in each class, and the
unevenness is only noise. Those weights are tempered: raised to a power below one, with each class's total kept.
"""

import numpy as np

from adcast.core.arrays import Doubles, Indices
from adcast.core.rows import Rows
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.metrics.association import binned, codes, spread_between
from adcast.metrics.scores import mean
from adcast.models.base import FEWEST_OF_A_CLASS
from adcast.scoring.presentation import Standardisation

# Kish's effective sample size, as a share of the rows: below the first, weights are tempered until it is the second.
_UNEVEN, _EVEN_ENOUGH = 0.5, 0.9
_POWERS = 0.8 ** np.arange(1, 25)
_FEWEST_TO_TEMPER = 1000  # rows; fewer may not show what their weights follow
_SIGNIFICANT = 5.0  # standard errors: so many, since every column is tried
_FEWEST_TO_RESCALE = 30  # rows


def tempered(data: Dataset) -> Dataset:
    """The same dataset, unless its weights are very uneven and follow no column."""
    counted = data.weights > 0
    if data.cache.origin is not None or counted.sum() < _FEWEST_TO_TEMPER or not np.ptp(data.weights[counted]):
        return data
    classes = _classes(data.cache)
    own, (present, sides) = data.weights[counted].astype(np.float64), np.unique(classes[counted], return_inverse=True)
    if _evenness(own, sides) >= _UNEVEN or _follow_a_column(data, classes):
        return data
    power = next((power for power in _POWERS if _evenness(own**power, sides) >= _EVEN_ENOUGH), _POWERS[-1])
    factors = np.bincount(sides, own) / np.bincount(sides, own**power)

    def evened(rows: Rows) -> Rows:
        factor = factors.take(np.searchsorted(present, _classes(rows)), mode="clip")
        return rows.but(weight=(rows.weight.astype(np.float64) ** power * factor).astype(np.float32))

    return data.relabelled(evened)


def as_in_training(data: Dataset, standardisation: Standardisation) -> Dataset:
    """Further rows, with weights that are tempered and on the scale of those of training. Only their ratios count.

    At the right scale, the rows tell the rate as surely as they would with no weights. A few rows do not show their
    scale, so they are taken to have that of training.
    """
    data = tempered(data)
    own = data.for_label(0)
    weights = own.weights / standardisation.usual_weights(own.labels)
    positive, negative = (weights[(weights > 0) & side] for side in (own.labels > 0, own.labels <= 0))
    if len(positive) + len(negative) < _FEWEST_TO_RESCALE:
        return data
    scale = mean(weights[weights > 0])
    if own.schema.target.objective == "binary" and min(len(positive), len(negative)) >= FEWEST_OF_A_CLASS:
        scale = mean(positive) * mean(negative) / scale
    return data if scale == 1 else data.relabelled(lambda rows: rows.but(weight=rows.weight / np.float32(scale)))


def _classes(rows: Rows) -> Indices:
    """For each row, which of its labels are above zero, as bits. Logs are thinned by these."""
    return (rows.outcomes > 0) @ 2 ** np.arange(rows.outcomes.shape[1])


def _evenness(weights: Doubles, classes: Indices) -> float:
    """The effective share of the rows, in the class that has the least."""
    effective = np.bincount(classes, weights) ** 2 / np.bincount(classes, weights**2)
    return float(np.min(effective / np.bincount(classes)))


def _follow_a_column(data: Dataset, classes: Indices) -> bool:
    """Whether, within the classes, weights differ by the values of any column, or by the size of an amount."""
    sample = sample_of(data.rows.where(lambda rows: rows.weight > 0), len(data))
    sides, logs = codes(classes[sample.index]), np.log(sample.weight, dtype=np.float64)
    numbers = [*sample.numbers.T, *data.cache.outcomes[sample.index].T]
    columns = [*map(codes, sample.keys.T), *map(binned, numbers)]
    each_class = (sides == side for side in range(sides.max() + 1))
    return any(spread_between(codes(values[own]), logs[own]) > _SIGNIFICANT for own in each_class for values in columns)
