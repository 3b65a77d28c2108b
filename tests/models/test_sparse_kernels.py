"""The kernels against their formulas, written as plain loops."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adcast.core.ragged import Ragged
from adcast.core.rows import Batch, Space
from adcast.models.base import Task
from adcast.models.registry import model_class
from adcast.models.sparse.terms import Terms

IDS_PER_FIELD = 6


def random_task(seed, singles, bags, objective="binary", rows=4):
    random, fields = np.random.default_rng(seed), singles + bags
    ids = (random.integers(IDS_PER_FIELD, size=(rows, singles)) + IDS_PER_FIELD * np.arange(singles)).astype(np.int32)
    lists = Ragged.none(np.int32)
    if bags:
        lengths = random.integers(1, 4, size=(rows, bags))
        cells = [
            random.permutation(IDS_PER_FIELD)[:n] + IDS_PER_FIELD * (singles + cell % bags)
            for cell, n in enumerate(lengths.flat)
        ]
        weights = random.choice([1, 0.5, -1.5], size=lengths.sum()).astype(np.float32)
        lists = Ragged.of(np.concatenate(cells).astype(np.int32), weights, lengths)
    label, weight = random.integers(2, size=rows).astype(np.float32), random.uniform(0.5, 2, rows).astype(np.float32)
    batch = Batch(ids, lists, np.empty((rows, 0), np.float32), Ragged.none(np.int32), label, weight)
    names = tuple(map(str, range(fields)))
    return Task(batch, None, Space(IDS_PER_FIELD * fields, names[:singles], names[singles:], bags), objective)


def started(name, task, **options):
    model = model_class(name)(model_class(name).options_type(**options))
    model.allocate(task)
    model.bias = 0.3
    model.weights[:] = np.random.default_rng(0).normal(0, 0.3, len(model.weights))
    return model


def terms_of(batch, row):
    bags = batch.bags.take(slice(row, row + 1))
    return [(id, 1.0) for id in batch.ids[row]] + list(zip(bags.values, bags.weights.tolist(), strict=True))


def naive_pairs(name, factors, terms):
    """The interactions, and their gradient."""
    total, gradient = 0.0, np.zeros(factors.shape)
    for (a, xa), (b, xb) in itertools.combinations(terms, 2):
        left, right = (
            ((a, slice(None), b // IDS_PER_FIELD), (b, slice(None), a // IDS_PER_FIELD)) if name == "ffm" else (a, b)
        )
        total += xa * xb * (factors[left] * factors[right]).sum()
        gradient[left] += xa * xb * factors[right]
        gradient[right] += xa * xb * factors[left]
    return total, gradient


def naive_reach(name, factors, squares, terms, gradient):
    """The sum over ids of pace x |d interactions / d factors|^2. ffm counts each term's own factors in too."""
    if name != "ffm":
        return sum((gradient[id] ** 2).sum() / np.sqrt(squares[id]) for id, _ in terms)
    blocks = {}
    for id, x in terms:
        blocks[id // IDS_PER_FIELD] = blocks.get(id // IDS_PER_FIELD, 0) + x * factors[id]
    met = sum(block**2 for block in blocks.values()).sum(axis=(0, 2))
    return sum(x * x * met[id // IDS_PER_FIELD] / np.sqrt(squares[id]) for id, x in terms)


@pytest.mark.parametrize("name", ["lr", "fm", "ffm"])
@given(st.integers(0, 99), st.integers(0, 7), st.integers(0, 3), st.integers(1, 10), st.booleans(), st.booleans())
def test_scores_and_adagrad_steps(name, seed, singles, bags, dim, normalize, binary):
    task = random_task(seed, singles + (not singles + bags), bags, "binary" if binary else "regression")
    extra = {} if name == "lr" else {"dim": dim, "init_scale": 0.5, "factor_rate": 0.7}
    model = started(name, task, normalize=normalize, learning_rate=0.1, l2=0.01, **extra)
    weights, squares = model.weights.astype(float), model.squares.astype(float)
    factors = getattr(model, "factors", np.zeros((len(weights), 1))).astype(float)
    expected = []
    for row in range(len(task.train)):
        terms = terms_of(task.train, row)
        r = 1 / sum(x * x for _, x in terms) if normalize else 1
        pairs, gradient = naive_pairs(name, factors, terms)
        expected.append(0.3 + np.sqrt(r) * sum(weights[id] * x for id, x in terms) + r * pairs)
        error = (1 / (1 + np.exp(-expected[-1])) if binary else expected[-1]) - task.train.label[row]
        slope = error * task.train.weight[row]
        way = 0.07 * r * r * naive_reach(name, factors, squares, terms, gradient) * task.train.weight[row]
        has_a_list = len(terms) > task.train.ids.shape[1] + 2 * bags
        share = 0.25 / max(way * (0.25 if binary else 1), 0.25) if has_a_list or not binary else 1
        for id, x in terms:
            squares[id] += r * (slope * x) ** 2
            rate = 0.1 / np.sqrt(squares[id])
            weights[id] -= rate * (np.sqrt(r) * slope * x + 0.01 * weights[id])
            factors[id] -= 0.7 * share * rate * (r * slope * gradient[id] + 0.01 * factors[id])

    close = {"rtol": 2e-3, "atol": 2e-4}
    np.testing.assert_allclose(model.predict(task.train)[0], expected[0], **close)
    scores = model.run(Terms.of(task.train), np.arange(len(task.train)), model.step(task))
    np.testing.assert_allclose(scores, expected, **close)
    np.testing.assert_allclose(model.weights, weights, **close)
    np.testing.assert_allclose(getattr(model, "factors", 0), factors, **close)


def test_ftrl_follows_mcmahans_algorithm():
    task, alpha, l1, l2 = random_task(0, 4, 1, rows=60), 0.3, 0.4, 0.1
    model = started("lr", task, optimizer="ftrl", learning_rate=alpha, l1=l1, l2=l2, normalize=False)
    model.weights[:] = 0
    w, z, n = np.zeros((3, task.space.size))
    for row in range(60):
        terms = terms_of(task.train, row)
        error = 1 / (1 + np.exp(-0.3 - sum(w[id] * x for id, x in terms))) - task.train.label[row]
        for id, x in terms:
            g = error * x * task.train.weight[row]
            z[id] += g - (np.sqrt(n[id] + g * g) - np.sqrt(n[id])) / alpha * w[id]
            n[id] += g * g
            w[id] = 0 if abs(z[id]) <= l1 else -(z[id] - np.sign(z[id]) * l1) / ((1 + np.sqrt(n[id])) / alpha + l2)
    model.run(Terms.of(task.train), np.arange(60), model.step(task))
    np.testing.assert_allclose(model.weights, w, atol=1e-4)
    assert 0 < np.count_nonzero(w) < len(w)


@pytest.mark.parametrize("rows", [1, 257, 70_000, 200_001])
def test_an_epoch_visits_every_row_once(rows):
    task = random_task(0, 1, 0, rows=rows)
    np.testing.assert_array_equal(np.sort(np.concatenate([chunk() for chunk in task.shuffled(1)])), np.arange(rows))


@pytest.mark.slow
def test_ffm_is_right_without_vector_extensions(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    test = f"{__file__}::test_scores_and_adagrad_steps[ffm]"
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=environment, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
