"""What every model must do. A model is covered by being in the registry."""

import functools
import inspect
import json
import random

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from helpers import TAGS, assert_same_scores, click_log, saved_arrays, train
from scipy.special import logit
from sklearn.metrics import roc_auc_score

import adcast
from adcast.models.registry import MODEL_NAMES, is_network, model_class
from adcast.serve.app import create

# These fit a model anew. For a network that is mostly a test of the one trainer, so most do so in the slow run.
OF_THE_TRAINER = ("regression", "a_seed_repeats", "row_weights", "sampled_negatives")
MORE_NETWORKS = {"fnn", "pnn", "wide-deep", "afm", "dcn", "dcnv2", "xdeepfm", "finalnet", "din"}
TEST = click_log(1500, seed=1)
ROW = {"ad": "a3", "site_id": 571, "price": 1.5, "tags": "cars|pets", "noise": "n1"}


def pytest_generate_tests(metafunc):
    is_of_the_trainer = any(words in metafunc.function.__name__ for words in OF_THE_TRAINER)
    slow = MORE_NETWORKS if is_of_the_trainer else ()
    names = [*MODEL_NAMES, "blend", "auto"]
    metafunc.parametrize(
        "name", [pytest.param(name, marks=pytest.mark.slow) if name in slow else name for name in names]
    )


def quick_options(name):
    if not is_network(name):
        return {"members": "fm,lightgbm"} if name == "blend" else {}
    has_an_mlp = "hidden" not in model_class(name).options_type().unused()
    return {"refit": False} | ({"hidden": (32,)} if has_an_mlp else {})


def fit(name, data, **options):
    return train(data, name, **quick_options(name) | options)


def fit_briefly(name, data, **options):
    """For what must hold however little a model has learned."""
    return fit(name, data, **({"epochs": 2} if is_network(name) else {}) | options)


@functools.cache
def fitted(name):
    return fit(name, click_log())


def test_it_says_what_it_is(name):
    if name in ("blend", "auto") or name.startswith("tests-"):
        pytest.skip("it has no file among the models")
    described = inspect.getmodule(model_class(name)).__doc__
    assert all(part in described for part in (" = ", "Shapes:", "Source:"))


def test_comes_near_the_truth_and_is_calibrated(name):
    metrics = fitted(name).evaluate(TEST)
    assert metrics["auc"] > roc_auc_score(TEST["click"], TEST["truth"]) - 0.04
    assert metrics["calibration"] == pytest.approx(1, abs=0.12)


def test_regression_keeps_the_labels_unit(name):
    model = fit(name, click_log(1000).with_columns(click=5000 + 300 * pl.col("truth")), objective="regression")
    assert model.evaluate(TEST.with_columns(click=5000 + 300 * pl.col("truth")))["r2"] > 0.8


def test_file_frame_and_dicts_agree(name, tmp_path):
    model, rows = fitted(name), TEST.head(200)
    rows.write_csv(tmp_path / "rows.csv")
    as_text = json.loads(rows.cast(pl.String).write_json())
    scores = model.predict(rows)
    for same in (tmp_path / "rows.csv", rows.to_pandas(), rows.to_dicts(), as_text):
        np.testing.assert_allclose(model.predict(same), scores, atol=1e-5)


def test_columns_bind_by_name(name):
    model = fitted(name)
    assert_same_scores(model.predict(TEST.select(*TEST.columns[::-1], extra=1)), model.predict(TEST))
    for lacking in (TEST.drop("price"), TEST.drop("price").row(0, named=True)):
        with pytest.raises(adcast.AdcastError, match="no column 'price'"):
            model.predict(lacking)


def test_unseen_and_missing_values_score_like_an_average_one(name):
    model = fitted(name)
    known = model.predict([ROW | {"ad": f"a{ad}"} for ad in range(12)])
    for ad in ("never seen", None):
        assert known.min() < model.predict(ROW | {"ad": ad}) < known.max()
    half_new = TEST.with_columns(ad=pl.when(pl.int_range(pl.len()) % 2 == 0).then("ad").otherwise(pl.lit("z")))
    assert model.evaluate(half_new)["unseen"]["ad"] == 0.5


def test_lists_of_any_length_do_not_touch_their_neighbours(name):
    rows = [ROW | {"tags": tags} for tags in ("sport shoes", None, "|".join(TAGS + [f"t{i}" for i in range(34)]))]
    scores = fitted(name).predict(rows)
    np.testing.assert_allclose(scores, [fitted(name).predict(row) for row in rows], atol=1e-5)
    assert scores[0] > scores[1]


def test_extreme_numbers_give_finite_scores(name):
    scores = fitted(name).predict([ROW | {"price": price} for price in (0, -1e300, 1e300, "inf", None)])
    assert ((scores >= 0) & (scores <= 1)).all()


def test_a_saved_model_scores_the_same_and_requests_leave_it_unchanged(name, tmp_path):
    fitted(name).save(tmp_path / "first")
    loaded = adcast.load(tmp_path / "first")
    assert_same_scores(loaded.predict(TEST), fitted(name).predict(TEST))
    loaded.predict([ROW | {"ad": f"new {number}"} for number in range(10_000)])
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").stat().st_size == (tmp_path / "first").stat().st_size
    assert saved_arrays(tmp_path / "second") == saved_arrays(tmp_path / "first")
    assert_same_scores(adcast.load(tmp_path / "second").predict(TEST), loaded.predict(TEST))


def test_a_repeated_request_scores_as_the_general_path_does(name, tmp_path):
    fitted(name).save(tmp_path / "m")
    model, rows = adcast.load(tmp_path / "m"), click_log(20, seed=5).to_dicts()
    general = [model.scorer(model.trained.parse([row])).item() for row in rows]
    np.testing.assert_allclose([model.predict(row) for row in rows], general, rtol=1e-12)


def test_scores_agree_across_threads_and_batches(name):
    model = fitted(name)
    scores = model.predict(TEST)
    for count in (1, 2, 3):
        with adcast.resources(threads=count):
            assert_same_scores(model.predict(TEST), scores)
    assert_same_scores([model.predict(row) for row in TEST.head(10).to_dicts()], scores[:10])


@pytest.mark.filterwarnings("ignore:deepgbm's network is far worse")
def test_a_seed_repeats_and_global_random_state_is_untouched(name):
    import torch

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before, data = states(), click_log(257)
    first = fit_briefly(name, data, seed=3).predict(TEST)
    assert not np.array_equal(fit_briefly(name, data, seed=4).predict(TEST), first)
    np.testing.assert_array_equal(fit_briefly(name, data, seed=3).predict(TEST), first)
    assert states() == before


def test_row_weights_count(name):
    data = click_log(1000).with_columns(weight=1 + 4 * pl.col("click"))
    weighted_rate = (data["click"] * data["weight"]).sum() / data["weight"].sum()
    scores = fit_briefly(name, data, weight="weight").predict(data)
    assert np.average(scores, weights=data["weight"]) == pytest.approx(weighted_rate, abs=0.06)


def test_sampled_negatives_leave_scores_calibrated(name):
    data = click_log(15_000, shift=-5.3)
    scores = fit_briefly(name, data, negatives=0.1).predict(click_log(3000, seed=5))
    assert data["click"].mean() == pytest.approx(0.02, abs=0.005)
    assert scores.mean() == pytest.approx(data["click"].mean(), rel=0.25)


def test_an_unknown_option_is_an_error(name):
    with pytest.raises(adcast.AdcastError, match="no option 'valid_shar'; did you mean 'valid_share'"):
        fit(name, TEST, valid_shar=0.1)
    option = max(model_class("ffm" if name in ("auto", "blend") else name).options_type.model_fields, key=len)
    with pytest.raises(adcast.AdcastError, match=f"no option '{option[:-1]}'; did you mean '{option}'"):
        fit(name, TEST, **{option[:-1]: 1})


def test_http_gives_the_same_scores(name, tmp_path):
    fitted(name).save(tmp_path / "m.model")
    with TestClient(create([tmp_path / "m.model"], tmp_path)) as client:
        answer = client.post("/v1/models/m/predict", json={"rows": TEST.head(20).to_dicts()}).json()
    np.testing.assert_allclose(answer["scores"], fitted(name).predict(TEST.head(20)), atol=1e-5)


def test_ranking_equals_scoring_merged_rows(name):
    candidates = [{"ad": "a1", "tags": ["food"]}, {"ad": "new", "price": "9"}, {}]
    expected = fitted(name).predict([ROW | candidate for candidate in candidates])
    np.testing.assert_allclose(fitted(name).rank(ROW, candidates), expected, atol=1e-6)


def test_importance_ranks_signal_over_noise_under_raw_names(name):
    sizes = fitted(name).explain(TEST.head(200)).select(pl.all().abs().mean()).row(0, named=True)
    assert sizes.keys() == ROW.keys()
    assert sizes["ad"] > 2 * sizes["noise"]


def test_an_update_is_the_same_after_a_reload_and_takes_one_row(name, tmp_path):
    kept = adcast.Pipeline(fitted(name).trained)  # an update leaves the shared model as it is
    new = click_log(1000, seed=2).with_columns(pl.col("ad").replace("a1", "fresh"))
    kept.save(tmp_path / "m")
    before, scores = kept.predict(TEST), []
    for model in (kept, adcast.load(tmp_path / "m")):
        scores.append(model.update(new).update(click_log(1, seed=3)).predict(TEST))
    np.testing.assert_allclose(*scores, atol=1e-6)
    assert not np.allclose(before, scores[0])
    if name in MODEL_NAMES and model_class(name).learns_online:  # others only follow the new level
        assert np.ptp(logit(scores[0]) - logit(before)) > 1e-3
    assert_same_scores(adcast.load(tmp_path / "m").predict(TEST), before)
