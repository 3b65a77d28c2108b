"""Rows that lie coded on disk behave as plain rows do."""

import pickle
from collections import Counter

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import adcast
from adcast.core.compact import rows as compact
from adcast.core.compact.matrix import CodedMatrix, CodedSpool, number_values, slots_for
from adcast.core.rows import Layout, Rows
from adcast.core.stream import Stream


@pytest.fixture
def always_coded(monkeypatch):
    monkeypatch.setattr(compact, "MOST_PLAIN_BYTES", 0)


def coded(blocks):
    spool = CodedSpool(blocks[0].dtype)
    for block in blocks:
        spool.append(CodedMatrix.of(block))
    return spool.finish()


@given(st.lists(st.integers(0, 700), min_size=1, max_size=4), st.integers(0, 2**32))
def test_any_rows_and_columns_come_back_bit_for_bit(sizes, seed):
    random = np.random.default_rng(seed)
    values = np.concatenate(([np.nan, -0.0, 0.0, np.inf], random.normal(size=600)))
    blocks = [values[random.integers([1, 2, 3, 5, 33, 604], size=(size, 6))] for size in sizes]
    matrix, plain = coded(blocks), np.concatenate(blocks).view(np.uint64)
    some = np.arange(len(plain))[:3]
    np.testing.assert_array_equal(matrix[::-1][some].decoded().view(np.uint64), plain[::-1][some])
    columns = random.integers(6, size=4)
    picks = [slice(None), slice(3, -5, 2), random.permutation(len(plain))[:50], random.random(len(plain)) < 0.3]
    for rows in picks:
        decoded = matrix[rows][1:].take(columns, axis=1).decoded()
        np.testing.assert_array_equal(decoded.view(np.uint64), plain[rows][1:][:, columns])


@given(st.lists(st.integers(0, 300), min_size=1, max_size=3), st.integers(0, 2**32))
def test_counting_codes_counts_the_picked_cells(sizes, seed):
    random = np.random.default_rng(seed)
    blocks = [random.integers([1, 4, 200], size=(size, 3)).astype(np.uint64) for size in sizes]
    plain, columns = np.concatenate(blocks), np.array([2, 0, 1])
    rows = random.permutation(len(plain))[: len(plain) // 2]
    found = Counter()
    for value, column, count in zip(*coded(blocks)[rows].take(columns, axis=1).counted(), strict=True):
        found[value, column] += count
    assert found == Counter((cell, column) for row in plain[rows][:, columns] for column, cell in enumerate(row))


def test_values_are_numbered_as_arrow_numbers_them():
    cells = np.random.default_rng(0).zipf(1.3, 5000).astype(np.uint64)
    values, codes = np.empty_like(cells), np.empty(len(cells), np.uint32)
    count = number_values(cells, slots_for(len(cells)), values, codes)
    expected = pa.array(cells).dictionary_encode()
    assert values[:count].tolist() == expected.dictionary.to_pylist()
    assert codes.tolist() == expected.indices.to_pylist()


def test_a_cell_takes_as_many_bits_as_its_column_needs():
    cells = np.random.default_rng(0).integers([2, 16, 256], size=(8000, 3)).astype(np.uint64)
    block = CodedMatrix.of(cells)
    assert len(block.values) == 2 + 16 + 256
    assert block.words.nbytes == pytest.approx(8000 * (1 + 4 + 8) / 8, abs=16)


def test_coded_rows_are_picked_and_pickled_as_plain_ones(always_coded):
    random = np.random.default_rng(0)
    plain = Rows.missing(Layout(("a", "b"), ("x", "y")), 500).but(
        keys=random.integers(9, size=(500, 2)).astype(np.uint64), numbers=random.random((500, 2)), index=np.arange(500)
    )
    rows = compact.compacted(Stream(lambda: plain.chunks(128)))
    assert isinstance(rows, compact.CodedRows)
    some, layout = random.permutation(500)[:40], Layout(("b",), ("y", "x"))
    expected = plain.take(some).select(layout)
    for picked in (rows.take(some).select(layout), pickle.loads(pickle.dumps(rows.select(layout).take(some)))):
        for part in ("keys", "numbers", "index"):
            np.testing.assert_array_equal(getattr(picked, part), getattr(expected, part))
    np.testing.assert_array_equal(rows.key_column("b"), plain.keys[:, 1])


def test_a_model_is_the_same_whether_or_not_its_rows_were_coded(tmp_path, monkeypatch):
    adcast.simulate_click(tmp_path, 2500)
    train, test = pl.read_csv(tmp_path / "train.csv"), pl.read_csv(tmp_path / "test.csv")

    def scores():
        options = {"model": "blend", "members": "lr,lightgbm", "trees": 5, "epochs": 1, "threads": 1}
        model = adcast.train(train, "click", rates="ad_id", counts="ad_id", **options)
        model.update(test).save(tmp_path / "m")
        return adcast.load(tmp_path / "m").predict(test)

    plain = scores()
    monkeypatch.setattr(compact, "MOST_PLAIN_BYTES", 0)
    np.testing.assert_array_equal(scores(), plain)
