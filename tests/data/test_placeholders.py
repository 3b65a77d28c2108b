import numpy as np
import polars as pl
import pytest
from helpers import assert_same_scores, read, train

import adcast
from adcast.core.keys import MISSING, keys_of_values
from adcast.data.record_parser import RecordParser

ROWS = 500
random = np.random.default_rng(0)
CLICKS = random.integers(2, size=ROWS)


def histories(first_id):
    return [random.integers(first_id, 60, random.integers(12)).tolist() for _ in range(ROWS)]


def padded(lists, value, side, length=16):
    fills = [[value] * (length - len(items)) for items in lists]
    return [items + fill if side == "right" else fill + items for items, fill in zip(lists, fills, strict=True)]


def log_of(lists, first_id=1):
    items = np.random.default_rng(1).integers(first_id, 60, ROWS)
    return pl.DataFrame({"item_id": items, "hist": [" ".join(map(str, one)) for one in lists], "click": CLICKS})


def assert_reads_as(log, expected, **declared):
    data = read(log, label="click", **declared)
    for rows in (data.rows.spool(), RecordParser(data.schema)(log.to_dicts())):
        lists = rows.list_column("hist")
        np.testing.assert_array_equal(lists.values, keys_of_values([item for items in expected for item in items]))
        assert lists.lengths.ravel().tolist() == list(map(len, expected))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("value", [0, -1, "<pad>", "[PAD]", "PAD", 60, "0.0"])
def test_padding_is_no_item(value, side):
    lists = histories(1)
    assert_reads_as(log_of(padded(lists, value, side)), lists)


def test_a_zero_that_stands_for_an_empty_list_is_no_item():
    lists = histories(1)
    assert_reads_as(log_of([items or [0] for items in lists]), lists)


def test_a_real_zero_stays_an_item():
    lists = histories(0)
    assert_reads_as(log_of(lists, 0), lists)
    assert_reads_as(log_of(padded(lists, -1, "right"), 0), lists)
    tags = [sorted(set(items)) for items in lists]
    assert_reads_as(log_of(tags).drop("item_id"), tags)
    # Only a real zero that touches the padding cannot be told from it.
    assert_reads_as(log_of(padded(lists, 0, "left"), 0), [np.trim_zeros(items, "f") for items in lists])


def test_a_popular_zero_that_repeats_in_sorted_lists_is_no_padding():
    own = np.random.default_rng(2)
    lists = [sorted((own.zipf(1.3, own.integers(1, 12)) - 1).clip(0, 59).tolist()) for _ in range(ROWS)]
    assert_reads_as(log_of(lists).drop("item_id"), lists)


@pytest.mark.parametrize("size", [lambda own: own.integers(1, 12), lambda own: min(own.zipf(1.7), 200)])
def test_lists_may_be_padded_batch_by_batch(size):
    own = np.random.default_rng(2)
    lists = [own.integers(1, 60, size(own)).tolist() for _ in range(ROWS)]
    batches = [lists[start : start + 25] for start in range(0, ROWS, 25)]
    filled = [items for batch in batches for items in padded(batch, 0, "right", max(map(len, batch)))]
    assert_reads_as(log_of(filled).drop("item_id"), lists)


def test_the_user_says_what_is_a_placeholder():
    lists = padded(histories(1), 0, "right")
    assert_reads_as(log_of(lists), lists, placeholders="hist:")
    assert_reads_as(log_of(lists), [[item for item in one if item != 7] for one in lists], placeholders="hist:7")


def test_a_model_scores_padded_and_plain_histories_alike(tmp_path):
    lists = histories(1)
    logs = [log_of(lists), log_of(padded(lists, 0, "right")), log_of(padded(lists, 0, "left", 128))]
    expected = train(logs[0]).predict(logs[0])
    for trained_on in logs[:2]:
        train(trained_on).save(tmp_path / "model")
        for log in logs:
            assert_same_scores(adcast.load(tmp_path / "model").predict(log), expected)


def missing_rows(name, values, **declared):
    log = pl.DataFrame({name: values, "click": CLICKS})
    data = read(log, label="click", **declared)
    np.testing.assert_array_equal(RecordParser(data.schema)(log.to_dicts()).key_column(name), data.keys(name))
    return data.keys(name) == MISSING


@pytest.mark.parametrize("value", ["0", "-1", "unknown", "(not set)", "NULL", "0" * 32, "Guest", "a99f214a"])
def test_a_placeholder_is_no_user(value):
    nobody = random.random(ROWS) < 0.5
    users = np.where(nobody, value, random.integers(1, 100, ROWS).astype(str))
    np.testing.assert_array_equal(missing_rows("device_id", users, group="device_id"), nobody)


def test_user_zero_and_a_popular_item_zero_are_real():
    assert not missing_rows("user_id", random.integers(50, size=ROWS)).any()
    assert not missing_rows("user_id", random.zipf(1.8, size=ROWS) - 1).any()
    assert not missing_rows("item_id", random.integers(50, size=ROWS) * (random.random(ROWS) < 0.7)).any()
    assert missing_rows("item_id", [0, *random.integers(5000, 5050, size=ROWS - 1)]).sum() == 1


def test_rows_of_nobody_share_no_history():
    users = np.where(random.random(ROWS) < 0.4, "unknown", random.integers(30, size=ROWS).astype(str))
    log = log_of(histories(1)).drop("hist").with_columns(who=users, time=1_767_225_600 + 3600 * pl.int_range(ROWS))
    blank = log.with_columns(pl.col("who").replace("unknown", None))
    assert_same_scores(*(train(one, user="who").predict(one) for one in (log, blank)))
