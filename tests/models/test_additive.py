"""The additive model of audiences, against scikit-learn and against planted effects."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import adcast
from adcast.models.additive import posterior
from adcast.models.additive.design import Design


def design_of(sparse, dense, groups):
    starts = np.array([sparse.shape[1]])
    return Design(
        csr_array(sparse, dtype=np.float32), dense.astype(np.float32), groups, np.full(len(groups), 0.5), starts
    )


def fitted(design, labels, weights=None):
    weights = np.ones(len(labels)) if weights is None else weights
    return posterior.most_likely(design, labels.astype(np.float32), weights.astype(np.float32), lambda: False)


def test_with_no_ceiling_and_fixed_spreads_it_is_logistic_regression(monkeypatch):
    monkeypatch.setattr(posterior, "_USUAL_CEILING", 25.0)
    monkeypatch.setattr(posterior, "_MULTIPLES", np.ones(1))
    random = np.random.default_rng(0)
    sparse, dense, weights = random.random((2000, 6)) < 0.2, random.normal(size=(2000, 3)), random.uniform(0.5, 2, 2000)
    matrix = np.hstack((sparse, dense))
    labels = random.random(2000) < expit(matrix @ random.normal(size=9) - 2)
    found = fitted(design_of(sparse, dense, np.zeros(9, int)), labels, weights)
    oracle = LogisticRegression(C=0.5**2, tol=1e-8).fit(matrix, labels, weights)
    np.testing.assert_allclose([*found.weights, found.bias], [*oracle.coef_[0], *oracle.intercept_], atol=0.005)


def test_it_finds_the_share_of_customers_who_are_seeds_and_shrinks_a_group_of_noise():
    random = np.random.default_rng(0)
    noise, signal = random.random((20_000, 60)) < 0.05, random.normal(size=(20_000, 1))
    labels = random.random(20_000) < 0.2 * expit(3 * signal[:, 0] - 1)
    found = fitted(design_of(noise, signal, np.append(np.zeros(60, int), 1)), labels)
    assert expit(found.ceiling) == pytest.approx(0.2, abs=0.025)
    assert found.weights[-1] == pytest.approx(3, abs=0.6)
    assert np.abs(found.weights[:-1]).max() < 0.15


def test_items_that_no_seed_chose_count_by_the_company_they_keep():
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(2000), 8)
    events = pl.DataFrame({"user": users, "item": users % 5 * 400 + random.integers(400, size=len(users))})
    seeds = list(range(0, 100, 5))
    table = adcast.lookalike(events, seeds, id="user", size=1900, folds=3).table
    of_seeds = events.join(events.filter(pl.col("user").is_in(seeds)), "item", "semi")
    strangers = table.join(of_seeds, "user", "anti")
    has_the_taste = strangers["user"] % 5 == 0
    assert has_the_taste.sum() > 10
    assert has_the_taste.head(has_the_taste.sum()).mean() > 0.8
