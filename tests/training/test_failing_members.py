"""Sparse models do not diverge, and auto outlives a member that fails."""

import numpy as np
import polars as pl
import pytest
from helpers import assert_near_the_truth, click_log, train

import adcast
from adcast.models.sparse.ffm import FFM
from adcast.models.trees.lightgbm import LightGBM


def tagged(rows, seed):
    """Up to eighty tags that come together, of which one matters."""
    random = np.random.default_rng(seed)
    held, ad = random.random((rows, 80)) < random.random((rows, 1)) ** 2, random.integers(20, size=rows)
    truth = (ad % 4 - 1.5) * 0.7 + held[:, 0]
    tags = ["|".join(f"t{tag}" for tag in np.flatnonzero(row)) or None for row in held]
    return pl.DataFrame({"ad": [f"a{one}" for one in ad], "tags": tags, "y": truth + random.normal(size=rows)})


@pytest.mark.parametrize("name", ["fm", "ffm"])
@pytest.mark.parametrize(("objective", "loss"), [("regression", "rmse"), ("binary", "log_loss")])
def test_long_lists_do_not_make_factors_diverge(name, objective, loss):
    log, later = (tagged(2000, seed) for seed in (0, 1))
    if objective == "binary":
        log, later = (rows.with_columns(pl.col("y") > 0) for rows in (log, later))
    ours, linear = (train(log, one, label="y", objective=objective).evaluate(later)[loss] for one in (name, "lr"))
    assert ours < 1.08 * linear


@pytest.mark.slow
def test_auto_predicts_real_prices(shared_data):
    folder = shared_data / "auctions" / "prices"
    model = adcast.train(folder / "train.csv.gz", "payprice", objective="regression", ignore=["click", "bidprice"])
    assert "ffm" in [member["name"] for member in model.record.members]
    assert model.evaluate(folder / "test.csv.gz")["rmse"] < 69


def broken(model, task):
    raise RuntimeError("out of order")


def test_auto_goes_on_without_a_member_that_fails(monkeypatch):
    monkeypatch.setattr(FFM, "fit", broken)
    with pytest.warns(adcast.AdcastWarning, match="ffm was left out, since it failed: RuntimeError: out of order"):
        model = train(click_log(1500), "auto")
    assert_near_the_truth(model)
    assert any("ffm was left out" in choice for choice in model.record.choices)
    with pytest.raises(RuntimeError, match="out of order"):
        train(click_log(300), "ffm")
    monkeypatch.setattr(LightGBM, "fit", broken)
    with pytest.raises(RuntimeError, match="out of order"):
        train(click_log(300), "auto")


def test_auto_keeps_the_validated_copies_of_a_member_that_fails_on_all_rows(monkeypatch):
    for kind in (FFM, LightGBM):
        monkeypatch.setattr(kind, "fit", lambda one, task, fit=kind.fit: (fit if task.valid else broken)(one, task))
    with pytest.warns(adcast.AdcastWarning, match="is kept as it was validated"):
        assert_near_the_truth(train(click_log(1500), "auto"))


def test_auto_drops_a_member_that_fails_on_the_held_out_rows(monkeypatch):
    monkeypatch.setattr("adcast.training.budget._MOST_ROWS_TO_REFIT", 0)
    monkeypatch.setattr("adcast.training.ensemble.penalty", lambda fits, copies: 1 / len(fits))
    monkeypatch.setattr(FFM, "update", lambda model, task, origins: broken(model, task))
    with pytest.warns(adcast.AdcastWarning, match="failed on the held-out rows"):
        model = train(click_log(1900), "auto", folds=1)
    assert sum(member.weight for member in model.scorer.members) == pytest.approx(1)
    assert not any(isinstance(member.model, FFM) for member in model.scorer.members)
    assert_near_the_truth(model)
