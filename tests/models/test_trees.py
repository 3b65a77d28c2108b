"""The compiled trees against LightGBM and XGBoost themselves."""

import functools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import xgboost
from helpers import RELEASED, assert_same_scores, click_log, train
from hypothesis import given, settings
from hypothesis import strategies as st

import adcast
from adcast.core.io import storage
from adcast.core.ragged import Ragged
from adcast.core.rows import Batch, Space
from adcast.models.base import Task
from adcast.models.registry import model_class
from adcast.models.trees import kernels
from adcast.models.trees.base import matrix_of
from adcast.models.trees.compiled import CompiledForest
from adcast.models.trees.lightgbm import booster_of

LIBRARIES = ["lightgbm", "xgboost"]
CODES, TOKENS = (3, 70), 6
LARGEST = float(np.finfo(np.float32).max)
AMBIGUOUS = np.float32(-1e-35)  # LightGBM reads it as zero in a dense matrix, and not in a sparse one
ODD_CODES = [np.nan, -1, -7, 0, 31, 32, 69, 70, 71, 500, 2**24, 1e12]
ODD_NUMBERS = [np.nan, 0, -0.0, 1e-36, -1e-36, 2e-35, -2e-35, 1e-45, -1e-45, 1, -1, LARGEST, -LARGEST]


def rows_of(count, seed=0, objective="binary"):
    """Two categories, numbers with gaps, with none and with many zeros, and a list that may repeat a token."""
    random = np.random.default_rng(seed)
    codes = random.integers(CODES, size=(count, 2))
    values = np.column_stack((codes, random.normal(size=(count, 2)), random.integers(-1, 2, count)))
    values[:, :3][random.random((count, 3)) < 0.15] = np.nan
    lengths = random.integers(4, size=(count, 1))
    held = random.integers(TOKENS, size=lengths.sum(), dtype=np.int32)
    tokens = Ragged.of(held, random.choice(np.float32([0, 0.5, 1]), len(held)), lengths)
    label = np.sin(np.nan_to_num(values, nan=2) * [2, 5, 1, 1, 1]).sum(axis=1) + random.normal(size=count) / 2
    label += np.bincount(tokens.cells, tokens.weights * (held - 2), count) / 2
    label = label > 1 if objective == "binary" else label / 2
    ids, weight = np.empty((count, 0), np.int32), np.ones(count, np.float32)
    return Batch(ids, Ragged.none(np.int32), values.astype(np.float32), tokens, label.astype(np.float32), weight)


def grown(name, rows, objective="binary", tokens=TOKENS, **options):
    """A model, and the library's own scores as a function of a batch."""
    kind = model_class(name)
    model = kind(kind.options_type(**{"trees": 15, "feature_fraction": 0.8, "learning_rate": 0.2} | options))
    space = Space(value_names=tuple("abcde"), category_count=2, token_count=tokens)
    with adcast.resources(threads=1):
        dumps = model.grow_slices(Task(rows, None, space, objective, quantile=0.8))
    model.keep(dumps)

    def own_scores(dump, matrix):
        if name == "lightgbm":
            return booster_of(dump).predict(matrix, raw_score=True, num_threads=1)
        booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(dump))
        return booster.inplace_predict(matrix, predict_type="margin").astype(np.float64)

    def expected(batch):
        return np.mean([own_scores(dump, matrix_of(batch, tokens)) for dump in dumps], axis=0) - model.offset

    return model, expected


@functools.cache
def usual(name):
    return grown(name, rows_of(3000))


def with_odd_values(batch, model, seed=0):
    """A third of the cells get an odd value, or one on or just beside a threshold."""
    random, values, forest = np.random.default_rng(seed), batch.values.copy(), model.forest
    for column in range(values.shape[1]):
        edges = forest.thresholds[(forest.columns == column) & (np.abs(forest.thresholds) < LARGEST)]
        beside = [np.nextafter(edges, np.float32(way)) for way in (-np.inf, np.inf)]
        odd = ODD_CODES if column < len(CODES) else np.concatenate((ODD_NUMBERS, edges, *beside))
        odd = np.float32(odd)[np.float32(odd) != AMBIGUOUS]
        changed = random.random(len(values)) < 1 / 3
        values[changed, column] = random.choice(odd, changed.sum())
    return replace(batch, values=values)


def assert_scores_as_the_library(model, expected, batch):
    scores = expected(batch)
    assert_same_scores(model.predict(batch), scores)
    assert_same_scores(np.concatenate([model.predict(few) for few in batch.chunks(3)]), scores)


@pytest.mark.parametrize("name", LIBRARIES)
@pytest.mark.parametrize("objective", ["binary", "regression", "quantile"])
@pytest.mark.parametrize("options", [{}, {"tokens": 0}, {"slices": 3}, {"leaves": 200, "trees": 3, "l2": 0}], ids=str)
def test_scores_are_the_librarys(name, objective, options):
    model, expected = grown(name, rows_of(3000, objective=objective), objective, **options)
    assert model.forest.set_sizes.any()
    assert (model.forest.columns.max() >= 5) == ("tokens" not in options)
    assert_scores_as_the_library(model, expected, with_odd_values(rows_of(1100, seed=1), model))


@pytest.mark.parametrize("options", [{"boosting": "dart"}, {"boosting": "goss"}, {"extra_trees": True}], ids=str)
def test_lightgbms_other_kinds_of_boosting(options):
    model, expected = grown("lightgbm", rows_of(2000), trees=30, **options)
    assert_scores_as_the_library(model, expected, with_odd_values(rows_of(500, seed=1), model))


@pytest.mark.parametrize("name", LIBRARIES)
def test_trees_of_a_single_leaf(name):
    rows = rows_of(200)
    model, expected = grown(name, replace(rows, values=np.ones_like(rows.values)), tokens=0)
    assert not model.forest.sizes.any()
    assert_scores_as_the_library(model, expected, rows)
    assert model.predict(rows.take(slice(0, 0))).shape == (0,)


@pytest.mark.parametrize("name", LIBRARIES)
@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(30, 600), st.integers(2, 40), st.sampled_from([0.1, 0.5]), st.integers(1, 140))
def test_any_forest_on_any_rows(name, seed, rows, leaves, share, count):
    model, expected = grown(name, rows_of(rows, seed), trees=8, leaves=leaves, feature_fraction=share)
    assert_scores_as_the_library(model, expected, with_odd_values(rows_of(count, seed + 1), model, seed))


@pytest.mark.parametrize("name", LIBRARIES)
@given(st.integers(0, 999), st.sets(st.integers(0, 4)), st.booleans())
def test_rows_that_share_columns_as_in_ranking(name, seed, shared, only_the_last_differs):
    model, expected = usual(name)
    batch = with_odd_values(rows_of(100, seed), model, seed)
    batch.values[: 99 if only_the_last_differs else 100, list(shared)] = batch.values[0, list(shared)]
    assert_same_scores(model.predict(batch), expected(batch))


def test_gains_are_lightgbms():
    kind = model_class("lightgbm")
    model = kind(kind.options_type(trees=5, slices=2))
    dumps = model.grow_slices(Task(rows_of(1000), None, Space(category_count=2, token_count=TOKENS)))
    model.keep(dumps)
    np.testing.assert_allclose(model.gains(), sum(booster_of(dump).feature_importance("gain") for dump in dumps), 1e-6)


def test_loaded_trees_need_no_further_compiling(tmp_path):
    model, _ = usual("lightgbm")
    storage.write(model, tmp_path / "m")
    loaded, _ = storage.read(tmp_path / "m", mapped=True)
    for count in (1, 100):
        np.testing.assert_array_equal(loaded.predict(rows_of(count)), model.predict(rows_of(count)))
    assert len(kernels.score_rows.signatures) == len(kernels.score_blocks.signatures) == 1


def test_splits_that_form_a_loop_are_refused():
    forest = usual("lightgbm")[0].forest
    children = forest.children.copy()
    children[1, 0] = 1
    with pytest.raises(adcast.AdcastError, match="do not form trees"):
        CompiledForest.of(replace(forest, children=children))


def test_saved_trees_score_without_their_libraries(tmp_path):
    train(click_log(500), "blend", members="lightgbm,xgboost", trees=5).save(tmp_path / "m")
    assert b"split_feature" not in (tmp_path / "m").read_bytes()
    released = RELEASED / "format-1" / "lightgbm.model"
    program = f"""
import sys, adcast
for path in {[str(tmp_path / "m"), str(released)]}:
    adcast.load(path).predict({click_log(1).row(0, named=True) | {"time": 1_770_000_000}})
print(*sorted(sys.modules.keys() & {{"lightgbm", "xgboost", "scipy.sparse"}}))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
