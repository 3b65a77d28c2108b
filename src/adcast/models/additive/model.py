"""A generalised additive model for positive-unlabelled learning: few seeds, among users who may be customers too.

    p(customer) = sigmoid(bias + sum of the weights of the row's values + sum_k curve_k(number_k))
    p(seed)     = sigmoid(ceiling) x p(customer)

Only some customers are seeds, and the ceiling is their share. A list's values are weighted by TF-IDF, and also share
weight along its leading singular vectors, its tastes. Each group of weights has a Gaussian prior whose spread is chosen
by the evidence (empirical Bayes), so there is nothing to tune.

Shapes: `weights` is (ids,), and each curve is (2, knots): the number's value at each knot, and the curve's height.
Source: Hastie and Tibshirani, 1986, "Generalized Additive Models".
Elkan and Noto, 2008, "Learning Classifiers from Only Positive and Unlabeled Data".
"""

from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import Field
from scipy.special import log_expit

from adcast.core.arrays import Doubles, Floats
from adcast.core.options import DenseEncoding, IdEncoding, Options
from adcast.core.rows import Batch, Space
from adcast.core.saved import saved
from adcast.models.additive.design import design_of
from adcast.models.additive.terms import Basis, SparseColumns, Tastes, list_entries, rarities
from adcast.models.base import Model, Task

ADDITIVE = "additive"

_MOST_WAVES, _WAVES_IN_ALL = 8, 400  # for one number, and for all of a wide table's
_TASTES_IN_ALL = 200
_MOST_CELLS = 16_000_000  # past this, a sample of the other users stands for them all
_MICROSECONDS_TO_CALL, _MICROSECONDS_A_NUMBER = 25, 3


@saved("additive.options")
class AdditiveOptions(IdEncoding, DenseEncoding):
    tastes: int = Field(32, ge=0, le=512)
    """How many directions of taste each list is reduced to, beside the weights of its own values."""


@saved(ADDITIVE)
@dataclass
class Additive(Model):
    """It reads categories and lists as ids, and numbers as they are."""

    options_type = AdditiveOptions
    objectives = ("binary",)

    rarity: Floats = field(default_factory=lambda: np.empty(0, np.float32))  # of each id
    weights: Floats = field(default_factory=lambda: np.empty(0, np.float32))  # of each id, with its tastes' added
    curves: list[Doubles] = field(default_factory=list)  # for each number: its knots, above its heights there
    if_missing: Doubles = field(default_factory=lambda: np.empty(0))  # for each number
    bias: float = 0.0
    ceiling: float = 0.0

    def fit(self, task: Task) -> None:
        from adcast.models.additive.posterior import most_likely  # its optimiser is slow to import

        numbers, lists = task.train.values.shape[1], task.train.bags.width
        waves = min(_MOST_WAVES, _WAVES_IN_ALL // max(numbers, 1))
        most_tastes = min(self.options.tastes, _TASTES_IN_ALL // max(lists, 1))
        batch = _within_cells(task.train, numbers * (waves + 2) + lists * most_tastes, task.seed)
        self.rarity = rarities(batch, task.space.size)
        values = SparseColumns.of(batch, self.rarity)
        tastes = [Tastes.of(values, place, most_tastes, task.seed) for place in range(lists)]
        bases = [Basis.of(column, waves) for column in batch.values.T]

        design = design_of(values, tastes, bases, batch.values, task.space)
        found = most_likely(design, batch.label, batch.weight, lambda: task.out_of_time)
        of_values, self.if_missing, *rest = np.split(found.weights, design.starts)
        self.curves = [np.stack((basis.knots, basis.shapes @ own)) for basis, own in zip(bases, rest, strict=False)]
        self.bias, self.ceiling = found.bias, found.ceiling
        # A taste is a sum over the list's values, so scoring needs only their weights.
        for taste, own in zip(tastes, rest[numbers:], strict=True):
            of_values[taste.columns] += taste.axes @ own
            self.bias -= float(taste.centre @ own)
        self.weights = np.zeros(task.space.size, np.float32)
        self.weights[values.ids] = of_values

    def predict(self, batch: Batch) -> Floats:
        sums = self.bias + self.weights[batch.ids].sum(axis=1, dtype=np.float64)
        if batch.bags.width:
            rows, weights = list_entries(batch, self.rarity)
            sums += np.bincount(rows, weights * self.weights[batch.bags.values], len(batch))
        for column, (knots, heights), if_missing in zip(batch.values.T, self.curves, self.if_missing, strict=True):
            sums += np.where(np.isnan(column), if_missing, np.interp(column, knots, heights))
        # From the log-odds of being a customer to those of being a seed.
        return (log_expit(self.ceiling) - np.logaddexp(log_expit(-self.ceiling), -sums)).astype(np.float32)

    def microseconds(self, space: Space) -> float:
        return _MICROSECONDS_TO_CALL + _MICROSECONDS_A_NUMBER * len(self.curves)

    def settled(self) -> Options:
        return self.options


def _within_cells(batch: Batch, columns: int, seed: int) -> Batch:
    """The batch, or else all its seeds and a sample of the others that is weighted to stand for them all."""
    is_seed = batch.label > 0
    cells_of_a_row = max(columns + len(batch.bags.values) / len(batch), 1)
    share = max(_MOST_CELLS / cells_of_a_row - is_seed.sum(), is_seed.sum()) / max((~is_seed).sum(), 1)
    if share >= 1:
        return batch
    kept = batch.take(np.flatnonzero(is_seed | (np.random.default_rng(seed).random(len(batch)) < share)))
    return replace(kept, weight=np.where(kept.label > 0, kept.weight, kept.weight / share).astype(np.float32))
