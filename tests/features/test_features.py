"""Features against SQL and scikit-learn, and the ways in which labels could leak."""

from dataclasses import dataclass

import duckdb
import numpy as np
import polars as pl
import pytest
from helpers import click_log, read, train
from sklearn.feature_extraction.text import TfidfVectorizer

import adcast
from adcast.core.keys import draws
from adcast.core.stream import Stream
from adcast.extend import Added, Feature, Layout, saved
from adcast.features.count_encoding import CountEncoding, DistinctCounts, Recency
from adcast.features.cross_search import search_crosses
from adcast.features.crosses import Crosses
from adcast.features.lists import TfIdf
from adcast.features.out_of_fold import FOLDS, Timing
from adcast.features.target_encoding import TargetEncoding
from adcast.metrics.scores import auc

GROUPS = (("user",), ("user", "ad"))


def events(rows=400, users=25, seed=0):
    random = np.random.default_rng(seed)
    ids = {
        name: [f"{name}{n}" for n in random.integers(size, size=rows)] for name, size in (("user", users), ("ad", 6))
    }
    return pl.DataFrame(ids | {"t": random.integers(60, size=rows), "click": random.integers(2, size=rows)})


def rows_of(frame):
    """In small chunks, whose edges must not matter."""
    whole = read(frame, label="click", time="t", type={"user": "category"}).rows.spool()
    return Stream(lambda: whole.chunks(64))


def columns(feature, frame):
    fitted = feature.fit(rows_of(frame)).spool()
    return np.column_stack([fitted.number_column(name) for name in feature.adds.numbers])


def sql(frame, select, visible):
    log = frame.with_columns(n=pl.int_range(pl.len()), fold=(draws(np.arange(len(frame)), -3) * FOLDS).astype(int))
    query = f"SELECT {select} FROM log a LEFT JOIN log b ON {visible} GROUP BY a.n, a.t ORDER BY a.n"
    with duckdb.connect() as connection:
        return np.array(connection.register("log", log).execute(query).fetchall(), np.float64)


@pytest.mark.parametrize(
    ("timing", "labels_seen", "rows_seen"),
    [
        (None, "b.fold != a.fold", "b.n != a.n"),
        (Timing("t"), "b.t < a.t", "b.t < a.t"),
        (Timing("t", 7), "b.t <= a.t - 7", "b.t <= a.t - 7"),
    ],
)
def test_training_views_match_sql(timing, labels_seen, rows_seen):
    log, user, both = events(), "FILTER (b.user = a.user)", "FILTER (b.user = a.user AND b.ad = a.ad)"
    prior = "(coalesce(sum(b.click), 0) + 0.5) / (count(b.n) + 1)"
    rates = ", ".join(
        f"(coalesce(sum(b.click) {same}, 0) + 3 * {prior}) / (count(b.n) {same} + 3)" for same in (user, both)
    )
    np.testing.assert_allclose(
        columns(TargetEncoding(GROUPS, timing, smoothing=3), log), sql(log, rates, labels_seen), atol=1e-6
    )
    np.testing.assert_array_equal(
        columns(CountEncoding(GROUPS, timing), log), sql(log, f"count(b.n) {user}, count(b.n) {both}", rows_seen)
    )
    distinct = DistinctCounts(GROUPS[:1], timing, counted=("ad",))
    np.testing.assert_array_equal(columns(distinct, log), sql(log, f"count(DISTINCT b.ad) {user}", rows_seen))
    if timing:
        np.testing.assert_array_equal(
            columns(Recency(GROUPS[:1], timing), log), sql(log, f"a.t - max(b.t) {user}", rows_seen)
        )


@pytest.mark.parametrize(
    "kind", [CountEncoding, TargetEncoding, Recency, lambda *given: DistinctCounts(*given, counted=("ad", "ad"))]
)
def test_a_new_row_sees_what_a_last_training_row_would_and_updates_add_up(kind):
    log = events().sort("t")
    last = log.tail(1).with_columns(t=pl.lit(100, pl.Int64))
    expected = columns(kind(GROUPS, Timing("t")), pl.concat([log, last]))[-1]
    feature = kind(GROUPS, Timing("t"))
    feature.fit(rows_of(log.head(150)))
    feature.update(rows_of(log.slice(150)))
    scored = rows_of(pl.concat([log, last])).spool().take(slice(len(log), None))
    np.testing.assert_allclose(feature.transform(scored).numbers[0], expected, rtol=1e-6)


@pytest.mark.parametrize("timing", [None, Timing("t")])
@pytest.mark.parametrize("users", [2000, 10**9])
def test_ids_with_random_labels_give_nothing_away(timing, users):
    log = events(6000, users)
    for rates in columns(TargetEncoding(GROUPS, timing), log).T:
        assert auc(rates, log["click"].to_numpy()) == pytest.approx(0.5, abs=0.035)


def test_a_rows_own_and_later_labels_do_not_move_it():
    log = events()
    flipped = log.with_columns(click=pl.when(pl.col("t") >= 30).then(1 - pl.col("click")).otherwise("click"))
    before, after = (columns(TargetEncoding(GROUPS, Timing("t")), frame) for frame in (log, flipped))
    early = (log["t"] <= 30).to_numpy()
    np.testing.assert_array_equal(before[early], after[early])
    assert (before[~early] != after[~early]).any()


def test_crosses_keep_the_order_of_their_parts():
    rows = rows_of(
        events().with_columns(user=pl.Series(["a", None, "a", "a"] * 100), ad=pl.Series([None, "a", "a", "a"] * 100))
    )
    keys = Crosses(GROUPS[1:]).transform(rows.spool()).keys[:4, 0]
    assert len(set(keys)) == 3
    assert keys[2] == keys[3]


def test_tfidf_and_its_svd_match_scikit_learn():
    random = np.random.default_rng(0)
    texts = [" ".join(map(str, random.zipf(1.5, random.integers(1, 7)) % 12)) for _ in range(300)]
    rows = read(pl.DataFrame({"ids": texts}), type={"ids": "list"}).rows
    expected = TfidfVectorizer(token_pattern=r"\S+").fit_transform(texts).toarray()
    lists = TfIdf("ids").fit(rows).spool().lists.select(np.array([1]))
    ours = np.zeros_like(expected)
    np.add.at(ours, (lists.cells, np.unique(lists.values, return_inverse=True)[1]), lists.weights)
    np.testing.assert_allclose(ours @ ours.T, expected @ expected.T, atol=1e-5)
    projected = TfIdf("ids", components=2).fit(rows).spool().numbers
    np.testing.assert_allclose(np.abs(projected), np.abs(expected @ np.linalg.svd(expected)[2][:2].T), atol=1e-3)
    assert len(np.unique(TfIdf("ids", terms=3).fit(rows).spool().lists.select(np.array([1])).values)) == 3


def test_the_search_finds_a_planted_cross_and_little_else():
    random = np.random.default_rng(0)
    values = {name: random.integers(6, size=8000) for name in "abcdef"}
    clicks = random.random(8000) < np.where((values["b"] + values["e"]) % 2, 0.15, 0.4)
    found = search_crosses(
        read(pl.DataFrame(values | {"click": clicks}), label="click").rows.spool(), tuple("abcdef"), True, 10, 0
    )
    assert set(found[0]) == {"b", "e"}
    assert len(found) <= 2


@pytest.mark.parametrize("model", [pytest.param("wide-deep", marks=pytest.mark.slow), "lightgbm"])
def test_every_feature_comes_from_toml_and_scores_dicts_as_it_does_files(model, tmp_path):
    (tmp_path / "c.toml").write_text(
        'crosses = [["ad", "site_id"], "ad*price*noise"]\ncounts = "all"\nrates = ["ad", "found"]\nrecency = ["ad"]\n'
        'distinct = ["ad per site_id"]\nlengths = ["tags"]\ntfidf = ["tags"]\nsvd = ["tags"]\n'
        'components = 2\ndelay = "1h"'
    )
    log = click_log().with_columns(time=1_760_000_000 + 600 * pl.int_range(pl.len()))
    train(log.head(1500), model, config=tmp_path / "c.toml").save(tmp_path / "m")
    loaded, rest = adcast.load(tmp_path / "m"), log.tail(500)
    assert {"ad*bin(price)*noise", "rate(ad)", "svd2(tags)", "hour(time)"} <= set(loaded.scorer.features.adds.names)
    np.testing.assert_allclose(loaded.predict(rest.to_dicts()), loaded.predict(rest), atol=1e-5)
    assert loaded.evaluate(rest)["auc"] > 0.7


def test_the_default_delay_makes_validation_what_the_user_gets():
    """A site's mood lasts a short while, so fresh rates would promise what a frozen model cannot keep."""
    random, time = np.random.default_rng(0), np.arange(12_000)
    site = random.integers(400, size=400)[time // 150 + random.integers(2, size=len(time))]
    clicks = random.random(len(time)) < random.choice([0.1, 0.7], 400)[site]
    log = pl.DataFrame({"time": time, "site": [f"s{n}" for n in site], "click": clicks})
    frozen, fresh = (train(log.head(10_000), "lightgbm", time="time", rates="site", delay=delay) for delay in (None, 0))
    assert fresh.record.validation["auc"] > 0.7
    assert frozen.record.validation["auc"] < 0.62


def test_selection_drops_noise_and_one_of_two_twins():
    log = click_log(6000).with_columns(twin="ad", id=pl.int_range(pl.len()).cast(pl.String))
    model = train(log, "lr", rates="ad,twin", counts="id", type={"id": "category"}, select=True)
    assert len({"rate(ad)", "rate(twin)"} & set(model.scorer.features.adds.names)) == 1
    assert "count(id)" not in model.scorer.features.adds.names


@saved("tests.parity")
@dataclass
class Parity(Feature):
    @property
    def adds(self):
        return Layout(numbers=("parity",))

    def transform(self, rows):
        return Added(numbers=rows.number_column("amount")[:, None] % 2)


def test_a_feature_of_ones_own_is_trained_and_saved(tmp_path):
    amounts = np.random.default_rng(0).integers(10**6, size=500)
    train(pl.DataFrame({"amount": amounts, "click": amounts % 2}), features=[Parity()]).save(tmp_path / "m")
    assert adcast.load(tmp_path / "m").predict({"amount": 7}) > 0.8
