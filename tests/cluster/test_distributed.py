"""Rows that stay on the workers give what they give on one machine. Ray itself is in test_cluster.py."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
from helpers import assert_same_rows, assert_same_scores, click_log, read, train
from stand_in import FILES, in_files, read_in_place, stand_in, with_all_rows

import adcast
from adcast.core.errors import AdcastError, AdcastWarning
from adcast.core.findings import collected
from adcast.core.options import IdEncoding
from adcast.core.rows import Layout, Rows
from adcast.data.dataset import Dataset
from adcast.data.declarations import Declarations
from adcast.data.distributed import following_time, outside
from adcast.data.source import Source
from adcast.features.base import Added, Feature
from adcast.features.views.view import View
from adcast.scoring.learned import LearnedRows
from adcast.scoring.row_weights import tempered

pytest.importorskip("ray")
ROW = pl.int_range(pl.len())
LOG, TEST = click_log(12_000).drop("truth"), click_log(10_000, seed=1)
TIMED = LOG.with_columns(time=pl.datetime(2026, 1, 1) + pl.duration(minutes=ROW))
LATER = TEST.with_columns(time=pl.datetime(2026, 1, 10))
SAMPLE = 5000


def both(work):
    """Its result and its messages, on a cluster and on one machine."""
    with collected(silently=True) as remote_findings, stand_in(SAMPLE):
        remote = work()
    with collected(silently=True) as local_findings:
        local = work()
    return remote, local, *([one.message for one in found] for found in (remote_findings, local_findings))


def assert_as_good(remote, local, test=TEST, within=0.003):
    """The two hold out other rows, and shuffle in other ways."""
    assert remote.record.rows == local.record.rows
    first, second = remote.evaluate(test), local.evaluate(test)
    assert first["auc"] == pytest.approx(second["auc"], abs=within)
    assert first["log_loss"] == pytest.approx(second["log_loss"], abs=2 * within)


def test_workers_read_count_and_encode_as_one_machine_does(tmp_path):
    log = TIMED.with_columns(serial=pl.format("r{}", ROW), same=pl.lit("x"), late=pl.when(ROW >= 11_900).then(1))
    in_files(log.with_columns(click=pl.when(ROW != 700).then("click")), tmp_path)
    with pytest.warns(AdcastWarning, match="left out 1 rows with no label"):
        local = read(tmp_path, label="click")
    with stand_in(SAMPLE):
        with pytest.warns(AdcastWarning, match="left out 1 rows with no label"):
            remote = read_in_place(tmp_path)
        assert remote.schema == local.schema
        assert [column.name for column in remote.schema.columns if column.dropped] == ["serial", "same"]
        assert (remote.total, remote.latest_time) == (11_999, local.latest_time)
        assert len(remote) == pytest.approx(SAMPLE, rel=0.05)
        assert_same_rows(with_all_rows(remote), local)
        assert_same_rows(replace(remote, cache=remote.in_cache(remote.all_rows).spool()), remote)
        assert_same_rows(remote, local.subset(np.isin(np.arange(len(local)), remote.remote.sampled)))

        assert remote.fingerprints == local.fingerprints
        first, second = (LearnedRows().with_more(data).singles for data in (remote, local))
        for part in ("values", "outcomes", "counts", "total"):
            np.testing.assert_array_equal(getattr(first, part), getattr(second, part))

        inputs = local.schema.inputs
        (_, shards), (_, batch) = (
            View.fit(data.all_rows, data.total, inputs, (), (inputs, IdEncoding()), None) for data in (remote, local)
        )
        own = [shards.fetch(rank) for rank in range(3)]
    assert np.ptp([len(shard) for shard in own]) <= FILES
    dealt = np.concatenate([np.column_stack((shard.ids, shard.label)) for shard in own])
    assert sorted(dealt.tolist()) == sorted(np.column_stack((batch.ids, batch.label)).tolist())


def test_the_sample_grows_with_the_rarity_of_a_label_and_not_with_the_rows(tmp_path, monkeypatch):
    def sample_of(log, name):
        with stand_in(1000):
            monkeypatch.setattr("adcast.data.distributed._EVENTS_WANTED", 200)
            dataset = read_in_place(in_files(log, tmp_path / name, 2))
            monkeypatch.undo()
        return len(dataset), dataset.labels.sum()

    assert sample_of(LOG, "all")[0] == pytest.approx(sample_of(LOG.head(3000), "few")[0], rel=0.1)
    rows, positives = sample_of(LOG.with_columns(click=pl.col("click") * (ROW % 8 == 0)), "rare")
    assert rows > 2000
    assert positives == pytest.approx(200, rel=0.15)


def test_a_bad_cell_is_named_as_on_one_machine(tmp_path):
    in_files(LOG.with_columns(price=pl.when(ROW == 11_123).then(pl.lit("dear")).otherwise("price")), tmp_path)

    def message():
        with pytest.raises(AdcastError, match=r"9\.csv.*dear") as caught:
            train(tmp_path)
        return str(caught.value)

    remote, local, *_ = both(message)
    assert remote == local


@pytest.mark.parametrize("timed", [False, True])
def test_a_blend_with_counts_and_rates_learns_every_row_on_the_workers(timed, tmp_path):
    in_files((TIMED if timed else LOG).with_columns(dwell_seconds=pl.col("click") * (1 + ROW % 90)), tmp_path)
    options = {"members": "ffm,lightgbm", "trees": 30, "leaves": 6, "epochs": 3, "valid_share": 0.2}
    options |= {"rates": "ad,ad*site_id", "counts": "noise"}
    with pytest.warns(AdcastWarning, match="left out 'dwell_seconds'"), stand_in(SAMPLE) as fits:
        remote = train(tmp_path, "blend", **options)
    with pytest.warns(AdcastWarning, match="left out 'dwell_seconds'"):
        local = train(tmp_path, "blend", **options)
    assert min(fits.rows) == pytest.approx(0.8 * len(LOG), rel=0.02)
    assert max(fits.rows) == len(LOG)
    assert remote.scorer.features.adds == local.scorer.features.adds
    assert "rows, of a sample of " in remote.record.held_out
    assert_as_good(remote, local, LATER if timed else TEST)


@pytest.mark.slow
@pytest.mark.parametrize("labels", ["click", ["click", "cheap"]])
def test_auto_is_as_good_as_on_one_machine(labels, tmp_path):
    log = TIMED if labels == "click" else TIMED.with_columns(cheap=pl.col("click") * (ROW % 3 == 0))
    in_files(log, tmp_path)
    options = {"label": labels, "epochs": 3, "precision": "float32", "trees": 60, "refit": False}
    with stand_in(SAMPLE) as fits:
        remote = train(tmp_path, "auto", **options)
    local = train(tmp_path, "auto", **options)
    assert not [finding for finding in remote.record.findings if finding.level == "warning"]
    assert max(fits.rows) > 2 * SAMPLE
    assert remote.scorer.features.named("rate")
    assert_as_good(remote, local, LATER.with_columns(cheap=pl.col("click") * (ROW % 3 == 0)))


@pytest.mark.slow
def test_several_labels_are_learned_on_the_workers(tmp_path):
    def with_more_labels(log):
        bought = pl.col("click") * (pl.col("price") > pl.col("price").median())
        return log.with_columns(buy=bought, amount=pl.when(pl.col("click") > 0).then(pl.col("price") * 2 + ROW % 3))

    in_files(with_more_labels(LOG), tmp_path)
    remote, local, told, _ = both(lambda: train(tmp_path, label=["click", "buy", "amount"], known="all"))
    assert any("workers keep the 12,000 rows" in message for message in told)
    assert remote.trained.outcomes[1].scorer.follows == local.trained.outcomes[1].scorer.follows == (0,)
    first, second = remote.scores(TEST), local.scores(TEST)
    for name in first.columns:
        assert first[name].mean() == pytest.approx(second[name].mean(), rel=0.05)
        assert np.corrcoef(first[name], second[name])[0, 1] > 0.98


def test_a_log_of_clicks_labels_the_rows_where_they_lie(tmp_path):
    log = TIMED.with_columns(id=pl.format("i{}", ROW))
    delays = pl.duration(minutes=pl.when(ROW % 50 == 0).then(90).otherwise(5))
    clicks = log.filter(pl.col("click") > 0).select("id", click_time=pl.col("time") + delays)
    pl.concat([clicks, clicks.head(3), clicks.head(2).with_columns(id=pl.lit("none"))]).write_csv(tmp_path / "c.csv")
    folder = in_files(log.drop("click"), tmp_path / "log")

    def labelled():
        declared = Declarations(clicks=f"{tmp_path / 'c.csv'}:id")
        return with_all_rows(Dataset.infer(Source.of(folder), [], declared, in_place=True))

    remote, local, told, [account] = both(labelled)
    assert_same_rows(remote, local)
    assert "2 orphans" in account
    assert "workers keep" in told[0]
    assert told[1:] == [account]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["overlap", "pending labels"])
def test_rows_that_one_machine_leaves_out_are_left_out(fault, tmp_path):
    if fault == "overlap":
        in_files(TIMED, tmp_path)
        TIMED[-3000:].write_csv(tmp_path / "again.csv")
    else:
        in_files(TIMED.with_columns(click=pl.col("click") * (ROW < 10_000)), tmp_path)
    with collected(silently=True), stand_in(SAMPLE) as fits:
        remote = train(tmp_path)
    assert remote.record.rows == max(fits.rows)
    assert remote.record.rows == (12_000 if fault == "overlap" else pytest.approx(10_000, abs=300))


def test_uneven_weights_are_tempered_in_all_rows_as_in_the_sample(tmp_path):
    in_files(LOG.with_columns(w=np.random.default_rng(0).lognormal(0, 2, len(LOG))), tmp_path)
    with stand_in(SAMPLE):
        read = read_in_place(tmp_path, weight="w")
        evened = tempered(read)
        weights = evened.all_rows.column(lambda rows: rows.weight)
    np.testing.assert_array_equal(weights[read.remote.sampled], evened.weights)
    assert weights.max() / np.median(weights) < 10 < read.weights.max() / np.median(read.weights)


@pytest.mark.slow
@pytest.mark.parametrize("timed", [False, True])
def test_an_update_learns_the_new_rows_on_the_workers(timed, tmp_path):
    log = TIMED if timed else LOG
    start = train(log.head(3000), rates="ad").trained
    folder = in_files(log.slice(2000), tmp_path)
    with stand_in(SAMPLE) as fits, collected() as findings:
        remote = adcast.Pipeline(start).update(folder)
        with pytest.raises(AdcastError, match="already learned from the rows of"):
            remote.update(folder)
    assert "left out 1,000 rows that the model has already learned" in [one.message for one in findings]
    assert sum(fits.rows) == 9000
    assert_as_good(remote, adcast.Pipeline(start).update(folder), LATER if timed else TEST)


def test_workers_score_files_as_one_machine_does(tmp_path):
    pl.DataFrame({"ad": [f"a{n}" for n in range(9)], "brand": list("xyz" * 3)}).write_csv(tmp_path / "ads.csv")
    model = train(LOG.head(3000), join=f"{tmp_path / 'ads.csv'}:ad")
    folder = in_files(TEST.head(2000).with_row_index(), tmp_path / "rows")

    def written():
        model.write_scores(folder, tmp_path / "scores.parquet", keep="index")
        return pl.read_parquet(tmp_path / "scores.parquet")

    remote, local, told_on_the_cluster, told = both(written)
    assert remote["index"].equals(local["index"])
    assert_same_scores(remote["score"], local["score"])
    assert told_on_the_cluster == told
    assert any("of rows matched" in message for message in told)


@dataclass
class Squared(Feature):
    adds = Layout(numbers=("squared",))

    def transform(self, rows):
        return Added(numbers=rows.number_column("price")[:, None] ** 2)


@pytest.mark.parametrize(
    ("rows", "in_memory", "options", "told"),
    [
        (1000, True, {}, "not in files that every node finds"),
        (1000, False, {"features": [Squared()]}, "features of your own"),
        (400, False, {}, ""),
    ],
)
def test_rows_that_the_driver_keeps_give_the_same_model(rows, in_memory, options, told, tmp_path, caplog):
    data = LOG.head(rows) if in_memory else in_files(LOG.head(rows), tmp_path)
    with caplog.at_level(logging.INFO, "adcast"), stand_in(SAMPLE) as fits:
        remote = train(data, **options)
    assert told in caplog.text
    assert not fits.rows
    assert_same_scores(remote.predict(TEST), train(data, **options).predict(TEST))


@pytest.mark.parametrize("seed", range(5))
def test_rules_for_all_rows_agree_with_naive_loops(seed):
    random = np.random.default_rng(seed)
    masks = [random.random(random.integers(0, 30)) < random.random() for _ in range(5)]
    marked = np.concatenate(masks)
    rows = Rows.missing(Layout(), len(marked)).but(index=np.arange(len(marked)))
    np.testing.assert_array_equal(outside(masks)(rows), ~marked)

    known = np.append(random.integers(0, 40, 25), np.nan)
    values = np.where(np.isnan(known), -1, np.digitize(known, [15, 30]))
    asked = np.append(np.arange(np.nanmin(known), 45), np.nan)
    naive = [values[known == known[known <= time].max()][0] for time in asked[:-1]]
    np.testing.assert_array_equal(following_time(values, known, lambda _: asked, -1)(rows), [*naive, -1])
