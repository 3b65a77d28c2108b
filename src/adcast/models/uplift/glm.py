"""A Bayesian generalised linear model, for signals so weak that most weights should be near zero.

    score = bias + sum of the weights of the row's values + sum_k curve_k(number_k)

A curve is a straight line and a few waves. Each weight has a Gaussian prior whose variance is chosen by the evidence,
so there is nothing to tune and no row has to be held out. That is done twice, and the two fits are averaged: with a
variance for each kind of term, which suits many small effects, and with one for each column (automatic relevance
determination), which suits a few large ones. Log-odds are fitted by Newton's method.

Shapes: each curve is (2, knots), the number's value at each knot and the curve's height.
Source: MacKay, 1992, "Bayesian Interpolation".
Tipping, 2001, "Sparse Bayesian Learning and the Relevance Vector Machine".
"""

from dataclasses import dataclass, field

import numpy as np

from adcast.core.arrays import Array, Doubles, Floats, Indices
from adcast.core.options import DenseEncoding, Options
from adcast.core.rows import CHUNK_ROWS, Batch, Space
from adcast.core.saved import saved
from adcast.metrics.scores import sigmoid
from adcast.models.additive.terms import Basis
from adcast.models.base import Model, Task

GLM = "glm"

_WAVES, _MOST_NUMBERS_WITH_WAVES = 3, 60
_MOST_INDICATORS = 300  # of values, and of listed items: the commonest get one
_MOST_CELLS, _FEWEST_ROWS = 64_000_000, 50_000  # past both, a sample of the rows is learned from
_ROWS_FOR_KNOTS = 20_000
_NEWTON_STEPS, _EVIDENCE_STEPS = 4, 25
_FIRST_VARIANCE, _VARIANCES = 0.01, (1e-10, 4.0)  # of a weight, in log-odds or standard deviations of the label
_MICROSECONDS_TO_CALL, _MICROSECONDS_A_NUMBER = 15, 3
_LINE, _WAVE, _VALUE, _ITEM = range(4)  # the kinds of terms


@saved("glm.options")
class GLMOptions(DenseEncoding):
    pass


@saved(GLM)
@dataclass
class BayesianGLM(Model):
    options_type = GLMOptions

    bias: float = 0.0
    values: Doubles = field(default_factory=lambda: np.empty((0, 1)))  # (categories, codes); the last is for missing
    curves: list[Doubles] = field(default_factory=list)
    if_missing: Doubles = field(default_factory=lambda: np.empty(0))  # for each number
    items: Doubles = field(default_factory=lambda: np.empty(0))  # for each of the batch's tokens

    def fit(self, task: Task) -> None:
        terms = _Terms.of(task.train, task.space, self.options.max_categories + 2)
        most = max(_MOST_CELLS // max(len(terms.kinds), 1), _FEWEST_ROWS)
        batch = task.train
        if len(batch) > most:
            batch = batch.take(np.sort(np.random.default_rng(task.seed).choice(len(batch), most, replace=False)))
        design = terms.design(batch)
        centre = design.mean(axis=0, dtype=np.float64)
        centre[0] = 0  # the bias
        design -= centre.astype(np.float32)
        weights = _posterior_mean(design, batch, terms, task)
        self.bias = float(weights[0] - centre @ weights)

        sizes = [1, len(terms.values), len(terms.items), len(terms.bases), *(b.shapes.shape[1] for b in terms.bases)]
        _, of_values, of_items, self.if_missing, *of_shapes = np.split(weights, np.cumsum(sizes)[:-1])
        self.values = np.zeros((task.space.category_count, terms.codes))
        self.values.flat[terms.values] = of_values
        self.items = np.zeros(task.space.token_count)
        self.items[terms.items] = of_items
        self.curves = [np.stack((b.knots, b.shapes @ own)) for b, own in zip(terms.bases, of_shapes, strict=True)]

    def predict(self, batch: Batch) -> Floats:
        categories, codes = self.values.shape
        sums = self.bias + self.values.take(_value_places(batch, categories, codes)).sum(axis=1)
        if len(self.items):
            sums += np.bincount(batch.tokens.cells, self.items[batch.tokens.values], len(batch))
        numbers = batch.values[:, categories:]
        for column, (knots, heights), if_missing in zip(numbers.T, self.curves, self.if_missing, strict=True):
            sums += np.where(np.isnan(column), if_missing, np.interp(column, knots, heights))
        return sums.astype(np.float32)

    def microseconds(self, space: Space) -> float:
        return _MICROSECONDS_TO_CALL + _MICROSECONDS_A_NUMBER * len(self.curves)

    def settled(self) -> Options:
        return self.options


def _value_places(batch: Batch, categories: int, codes: int) -> Indices:
    """(rows, categories): each value's place in a table of (categories, codes)."""
    own = batch.values[:, :categories]
    return np.where(np.isnan(own), codes - 1, own).astype(np.int64) + codes * np.arange(categories)


@dataclass(frozen=True)
class _Terms:
    """The columns of the design: the bias, values, listed items, whether each number is missing, and its shapes."""

    categories: int
    codes: int
    values: Indices
    items: Indices
    bases: list[Basis]

    @classmethod
    def of(cls, batch: Batch, space: Space, codes: int) -> "_Terms":
        sample = batch.take(np.arange(0, len(batch), max(len(batch) // _ROWS_FOR_KNOTS, 1)))
        numbers = sample.values[:, space.category_count :].T
        waves = _WAVES if len(numbers) <= _MOST_NUMBERS_WITH_WAVES else 0
        values = _commonest(_value_places(sample, space.category_count, codes).ravel())
        bases = [_basis(column, waves) for column in numbers]
        return cls(space.category_count, codes, values, _commonest(sample.tokens.values), bases)

    @property
    def kinds(self) -> Indices:
        """Of each column but the bias."""
        shapes = [[_LINE] + [_WAVE] * (basis.shapes.shape[1] - 1) for basis in self.bases]
        indicators = np.repeat([_VALUE, _ITEM, _VALUE], [len(self.values), len(self.items), len(self.bases)])
        return np.concatenate([indicators, *shapes]).astype(np.int64)

    @property
    def groups(self) -> Indices:
        """Of each column but the bias. A category's values are one group, and so are a number's waves."""
        alone = self.categories + np.arange(len(self.items) + len(self.bases))
        first = self.categories + len(alone)
        shapes = [first + 2 * n + (np.arange(b.shapes.shape[1]) > 0) for n, b in enumerate(self.bases)]
        return np.concatenate([self.values // self.codes, alone, *shapes]).astype(np.int64)

    def design(self, batch: Batch) -> Floats:
        return np.concatenate([self._design(part) for part in batch.chunks()])

    def _design(self, batch: Batch) -> Floats:
        values = _value_places(batch, self.categories, self.codes)[:, self.values // self.codes] == self.values
        items = np.zeros((len(batch), len(self.items)), np.float32)
        if len(self.items):
            kept = np.isin(batch.tokens.values, self.items)
            np.add.at(items, (batch.tokens.cells[kept], np.searchsorted(self.items, batch.tokens.values[kept])), 1)
        numbers = batch.values[:, self.categories :]
        shapes = [basis.at(column) for basis, column in zip(self.bases, numbers.T, strict=True)]
        return np.hstack([np.ones((len(batch), 1)), values, items, np.isnan(numbers), *shapes], dtype=np.float32)


def _commonest(places: Array) -> Indices:
    distinct, counts = np.unique(places, return_counts=True)
    return np.sort(distinct[np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]]).astype(np.int64)


def _basis(column: Floats, waves: int) -> Basis:
    """A line in the number itself, with a variance of one, and then as many shapes by rank as its values allow."""
    by_rank = Basis.of(column, waves)
    known = column[~np.isnan(column)].astype(np.float64)
    line = (by_rank.knots - known.mean()) / known.std() if len(by_rank.knots) > 1 else np.zeros(1)
    return Basis(by_rank.knots, np.column_stack((line, by_rank.shapes[:, : max(len(by_rank.knots) - 2, 0)])))


def _posterior_mean(design: Floats, batch: Batch, terms: _Terms, task: Task) -> Doubles:
    weights = np.zeros(design.shape[1])
    weights[0] = task.best_constant()
    is_binary = task.objective == "binary"
    for _ in range(_NEWTON_STEPS if is_binary else 1):
        scores = design @ weights.astype(np.float32)
        fitted = sigmoid(scores) if is_binary else scores
        information = batch.weight * (fitted * (1 - fitted) if is_binary else 1)
        errors = batch.weight * (batch.label - fitted)
        curvature = _gram(design, information)
        pull = errors.astype(np.float32) @ design + curvature @ weights
        if not is_binary:  # the noise is what a fit leaves over, which is far below one if the label is easy
            plain = np.linalg.solve(curvature + np.eye(len(weights)), pull) - weights
            spare_rows = len(batch) - len(weights)
            left = float(errors @ (batch.label - fitted) - plain @ curvature @ plain)
            noise = float(np.clip(left / spare_rows, 1e-4, 1)) if spare_rows > len(weights) else 1.0
            curvature, pull = curvature / noise, pull / noise
        weights = np.mean([_by_evidence(curvature, pull, groups) for groups in (terms.kinds, terms.groups)], axis=0)
    return weights


def _gram(design: Floats, weights: Array) -> Doubles:
    total, roots = np.zeros((design.shape[1], design.shape[1])), np.sqrt(weights, dtype=np.float32)
    for start in range(0, len(design), CHUNK_ROWS):
        part = design[start : start + CHUNK_ROWS] * roots[start : start + CHUNK_ROWS, None]
        total += part.T @ part
    return total


def _by_evidence(curvature: Doubles, pull: Doubles, groups: Indices) -> Doubles:
    """The posterior mean, under the variance for each group that MacKay's fixed point gives. The bias is free."""
    variances = np.full(len(groups), _FIRST_VARIANCE)
    for _ in range(_EVIDENCE_STEPS):
        covariance = np.linalg.inv(curvature + np.diag(np.append(1e-6, 1 / variances)))
        weights = covariance @ pull
        determined = np.bincount(groups, 1 - np.diag(covariance)[1:] / variances)
        variances = np.clip(np.bincount(groups, weights[1:] ** 2) / determined.clip(min=1e-9), *_VARIANCES)[groups]
    return weights
