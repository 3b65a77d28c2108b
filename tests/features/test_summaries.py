"""What features learn is the same wherever the rows lie, and stays bounded without leaking."""

import copy

import numpy as np
import polars as pl
import pytest
from helpers import read
from streams import in_parts

from adcast.core.compute import memory
from adcast.core.rows import Layout
from adcast.core.stream import Stream
from adcast.features.count_encoding import CountEncoding, DistinctCounts, Recency
from adcast.features.crosses import Crosses
from adcast.features.histories.items import Items
from adcast.features.histories.logged import LoggedHistories
from adcast.features.lists import TfIdf
from adcast.features.out_of_fold import Timing
from adcast.features.target_encoding import TargetEncoding
from adcast.metrics.scores import auc

GROUPS = (("user",), ("user", "ad"))
TYPES = {"user": "category", "ad": "category", "brand": "category", "tags": "list", "seen": "list"}


def log_of(count, users, seed=0):
    """In no order of time, with ties and unknown times, and both frequent values and rare ones."""
    random = np.random.default_rng(seed)
    times = random.integers(count // 2, size=count).astype(float)
    times[random.random(count) < 0.01] = np.nan
    return pl.DataFrame(
        {
            "user": (users * random.random(count) ** 3).astype(int),
            "ad": random.integers(20, size=count),
            "brand": random.integers(5, size=count),
            "tags": [f"t{a} t{b}" for a, b in random.integers(30, size=(count, 2))],
            "seen": ["x"] + [None] * (count - 1),
            "t": pl.Series(times).fill_nan(None),
            "click": random.integers(2, size=count),
        }
    )


def rows_of(frame):
    return read(frame, label="click", time="t", type=TYPES).rows.spool()


@pytest.fixture(scope="module")
def rows():
    return rows_of(log_of(3000, 600))


def added(feature, extended):
    return extended.spool().select(feature.adds)


def features():
    for timing in (None, Timing("t"), Timing("t", 40)):
        yield CountEncoding(GROUPS, timing, min_count=2)
        yield TargetEncoding(GROUPS, timing, with_counts=True)
        yield DistinctCounts(GROUPS[:1], timing, counted=("ad",))
    yield Recency(GROUPS, Timing("t"))
    yield TfIdf("tags", components=2)
    yield LoggedHistories(("seen",), Items("ad", Layout(("brand",))), user="user", timing=Timing("t", 5))


@pytest.mark.parametrize("feature", list(features()), ids=lambda feature: type(feature).__name__)
def test_parts_that_are_merged_give_what_one_machine_does(feature, rows):
    whole, parted = copy.deepcopy(feature), copy.deepcopy(feature)
    for learn, some in (("fit", rows.take(slice(2000))), ("update", rows.take(slice(2000, None)))):
        expected = added(whole, getattr(whole, learn)(Stream(some.chunks)))
        merged = added(parted, getattr(parted, learn)(in_parts(some, 3)))
        np.testing.assert_allclose(merged.numbers, expected.numbers, atol=1e-5)
        np.testing.assert_allclose(parted.transform(rows).numbers, whole.transform(rows).numbers, atol=1e-5)
        assert np.nanstd(expected.numbers) > 0


@pytest.mark.parametrize("timing", [None, Timing("t", 40)])
def test_a_fold_that_borrows_the_census_of_all_rows_learns_the_same(timing, rows):
    counts = CountEncoding(GROUPS, timing, min_count=2)
    counts.fit(Stream(rows.chunks))
    fold = Stream(rows.chunks).where(lambda chunk: chunk.index % 3 > 0)
    alone, beside = (TargetEncoding(GROUPS, timing, min_count=2, with_counts=True) for _ in range(2))
    expected = added(alone, alone.fit(fold)).numbers
    np.testing.assert_array_equal(added(beside, beside.fit_beside(fold, [counts])).numbers, expected)
    np.testing.assert_array_equal(beside.transform(rows).numbers, alone.transform(rows).numbers)
    assert len(beside.census) == len(counts.census) > len(alone.census)


def test_with_little_room_rows_see_no_later_row_and_miss_at_most_a_period():
    rows = rows_of(log_of(6000, 30))
    users, times = rows.key_column("user"), rows.number_column("t")
    counts = CountEncoding(GROUPS[:1], Timing("t", 10))
    with memory.limit(100_000):
        seen = added(counts, counts.fit(in_parts(rows, 2))).numbers[:, 0]

    def earlier_by(delay):
        return ((users[:, None] == users) & (times <= times[:, None] - delay)).sum(axis=1)

    assert (seen <= earlier_by(10)).all()
    assert (seen < earlier_by(10)).any()
    assert (seen >= earlier_by(10 + 1.5 * 3000 / 64)).all()
    np.testing.assert_array_equal(counts.transform(rows).numbers[:, 0], (users[:, None] == users).sum(axis=1))


def test_with_little_room_frequent_values_keep_their_exact_totals():
    rows = rows_of(log_of(6000, 20_000))
    _, values, exact = np.unique(rows.key_column("user"), return_inverse=True, return_counts=True)
    counts = CountEncoding(GROUPS[:1])
    with memory.limit(104 * 64):
        trained = added(counts, counts.fit(Stream(lambda: rows.chunks(500)))).numbers[:, 0]
    kept = counts.transform(rows).numbers[:, 0]
    assert 0 < counts.table.size <= 104 < len(exact)
    np.testing.assert_array_equal(kept[kept > 0], exact[values][kept > 0])
    assert (kept[exact[values] >= 30] > 0).all()
    np.testing.assert_array_equal(trained, np.where(kept > counts.min_counts[0], kept - 1, 0))


def test_with_little_room_distinct_counts_are_estimated():
    rows = rows_of(log_of(6000, 20_000))
    distinct = DistinctCounts((("brand",),), counted=("user",))
    distinct.fit(Stream(rows.chunks))
    exact = distinct.transform(rows).numbers
    with memory.limit(600_000):
        distinct.fit(in_parts(rows, 2))
    assert distinct.pairs[0].size <= 1875
    np.testing.assert_allclose(distinct.transform(rows).numbers, exact, rtol=0.2)


def test_counts_do_not_show_how_many_copies_a_row_has(rows):
    """A row of counts has more copies if it has clicks."""
    copies = np.random.default_rng(0).integers(1, 3, size=len(rows))
    origin = np.repeat(np.arange(len(rows)), copies)
    expanded = rows.take(origin).but(index=np.arange(len(origin)), origin=origin)
    counts, brands = CountEncoding((("brand",),)), expanded.key_column("brand")
    seen = added(counts, counts.fit(Stream(lambda: expanded.chunks(501)))).numbers[:, 0]
    own = brands == brands[0]
    assert auc(seen[own], copies[origin][own] == 2) == pytest.approx(0.5, abs=0.1)
    assert seen[own].mean() == pytest.approx(own.sum(), rel=0.01)


def test_distinct_counts_leave_out_a_rows_copies(rows):
    origin = np.repeat(np.arange(300), 3)
    expanded = rows.take(origin).but(index=np.arange(900), origin=origin)
    distinct = DistinctCounts(GROUPS[:1], counted=("ad",))
    once = added(distinct, distinct.fit(Stream(rows.take(slice(300)).chunks))).numbers
    np.testing.assert_array_equal(added(distinct, distinct.fit(in_parts(expanded, 7))).numbers, once[origin])


def test_columns_are_worked_out_only_for_the_rows_that_are_read(rows, monkeypatch):
    crosses, asked = Crosses(GROUPS[1:]), []
    expected, transform = crosses.extend(rows), crosses.transform
    monkeypatch.setattr(crosses, "transform", lambda some: asked.append(len(some)) or transform(some))
    some = crosses.fit(Stream(rows.chunks)).where(lambda chunk: chunk.index % 10 == 0)
    assert some.count() == 300
    some.map(lambda chunk: chunk.but(weight=2 * chunk.weight).select(rows.layout)).spool()
    assert not asked
    np.testing.assert_array_equal(some.spool().keys, expected.keys[::10])
    assert asked == [300]
