"""A Ray cluster of two nodes on the loopback, whose workers die midway."""

import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from helpers import assert_same_rows, assert_same_scores, click_log, read, train, wait_until

import adcast
from adcast.core.compute import workers
from adcast.core.errors import AdcastError, AdcastWarning
from adcast.core.options import IdEncoding
from adcast.data.declarations import Declarations
from adcast.data.source import Source
from adcast.features.views.view import View
from adcast.scoring.learned import LearnedRows

ray = pytest.importorskip("ray")
TEAMS = {
    "ffm": {"epochs": 3},
    "lightgbm": {"trees": 40, "learning_rate": 0.2, "leaves": 8},
    "deepfm": {"epochs": 3, "hidden": 32, "dropout": 0.1, "precision": "float32"},
}
slow = pytest.mark.slow
LOG, TEST = click_log(30_000).drop("truth"), click_log(20_000, seed=1).with_row_index()
FILES = 10  # more than are sampled, and than are merged at once


@pytest.fixture(scope="module")
def cluster():
    """Joined once, since each driver gets new worker processes."""
    from adcast.cluster.connection import connected
    from adcast.cluster.local import local_cluster

    with local_cluster(2) as cluster:
        assert cluster.address.startswith("127.0.0.1:")
        assert "dashboard" not in cluster.head_node.all_processes  # it would probe the clouds' metadata addresses
        with connected(cluster.address), workers.employing(workers.Workers()):
            yield cluster


@pytest.fixture(scope="module")
def address(cluster):
    return cluster.address


def in_files(log, folder):
    for number, part in enumerate(log.iter_slices(len(log) // FILES)):
        part.write_csv(folder / f"{number}.csv")
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return in_files(LOG, tmp_path_factory.mktemp("log"))


def dying(mark, times=1):
    def die():
        for turn in range(times):
            try:
                mark.with_suffix(f".{turn}" if turn else "").touch(exist_ok=False)
            except FileExistsError:
                continue
            os.kill(os.getpid(), signal.SIGKILL)

    return die


def distributed_read(folder):
    from adcast.training.distributed.reading import DistributedDataset, SharedSource

    return DistributedDataset.infer(SharedSource.like(Source.of(folder)), [], Declarations(label="click"))


def was_distributed(model):
    return any("cluster's workers" in choice for choice in model.record.choices)


def assert_as_good(remote, local, within=0.001):
    first, second = remote.evaluate(TEST), local.evaluate(TEST)
    assert first["auc"] == pytest.approx(second["auc"], abs=within)
    assert first["log_loss"] == pytest.approx(second["log_loss"], abs=2 * within)


@pytest.mark.slow
def test_workers_read_count_and_encode_as_one_machine_does(address, tmp_path, monkeypatch):
    from adcast.training.distributed.sampling import summary_of

    row = pl.int_range(pl.len())
    log = LOG.head(5000).with_columns(
        serial=pl.format("r{}", row), same=pl.lit("x"), late=pl.when(row >= 4900).then(pl.lit("y"))
    )
    in_files(log.with_columns(click=pl.when(row != 700).then("click")), tmp_path)
    with pytest.warns(AdcastWarning, match="no label"):
        local = read(tmp_path, label="click")
    with pytest.warns(AdcastWarning, match=r"1\.csv: left out 1 rows with no label"), monkeypatch.context() as patch:
        patch.setattr(Source, "_read", lambda *_: pytest.fail("the driver opened a file"))
        remote = distributed_read(tmp_path)
    assert remote.schema == local.schema
    assert [column.name for column in remote.schema.columns if column.dropped] == ["serial", "same"]
    assert_same_rows(remote, local)

    summary, learned = summary_of(remote), LearnedRows().with_more(local)
    assert (summary.rows, summary.positives) == (4999, local.labels.sum())
    assert summary.fingerprints == local.fingerprints
    for part in ("values", "outcomes", "counts", "total"):
        np.testing.assert_array_equal(getattr(summary.learned.singles, part), getattr(learned.singles, part))

    inputs = local.schema.inputs
    (_, shards), (_, batch) = (
        View.fit(data.rows, len(data), inputs, (), (inputs, IdEncoding()), None) for data in (remote, local)
    )
    first, second = shards.fetch(0), shards.fetch(1)
    assert abs(len(first) - len(second)) <= FILES
    dealt = np.concatenate([np.column_stack((shard.ids, shard.label)) for shard in (first, second)])
    assert sorted(dealt.tolist()) == sorted(np.column_stack((batch.ids, batch.label)).tolist())


def test_workers_train_a_model_as_good_as_one_machines_and_without_a_leak(address, tmp_path):
    in_files(LOG.with_columns(dwell_seconds=pl.col("click") * (1 + pl.int_range(pl.len()) % 90)), tmp_path)
    with pytest.warns(AdcastWarning, match="left out 'dwell_seconds', as not known before the event"):
        remote, local = (train(tmp_path, cluster=cluster, epochs=3) for cluster in (address, None))
    assert was_distributed(remote)
    assert remote.trained.schema == local.trained.schema
    assert remote.record.rows == len(LOG)
    assert_as_good(remote, local)


def test_a_head_that_adcast_starts_has_no_process_that_probes_clouds(monkeypatch):
    from ray._private.node import Node

    from adcast.cluster import connection

    real = Node.start_api_server

    def init(*_, **__):
        raise ConnectionError("guarded" if Node.start_api_server is not real else "open")

    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", init)
    with pytest.raises(AdcastError, match="guarded"), connection.connected("local"):
        pass
    assert Node.start_api_server is real


@slow
def test_a_bad_cell_is_named_as_on_one_machine(address, tmp_path):
    bad = pl.when(pl.int_range(pl.len()) == 27_123).then(pl.lit("dear")).otherwise(pl.col("price").cast(pl.String))
    in_files(LOG.with_columns(price=bad), tmp_path)
    messages = []
    for cluster in (address, None):
        with pytest.raises(AdcastError, match=r"9\.csv.*dear") as caught:
            train(tmp_path, cluster=cluster)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@slow
def test_the_commands_train_and_score(address, folder, run):
    TEST.write_parquet("test.parquet")
    run(f"train {folder} --label click --model ffm --cluster {address} -o m")
    run(f"predict m test.parquet --keep index --cluster {address} -o scores.parquet")
    scores, model = pl.read_parquet("scores.parquet"), adcast.load("m")
    assert was_distributed(model)
    assert model.record.rows == len(LOG)
    assert scores["index"].equals(TEST["index"])
    assert_same_scores(scores["score"], model.predict(TEST))
    assert_as_good(model, train(folder, "ffm"))


@slow
def test_a_large_log_with_times_a_side_table_and_sampled_negatives(address, tmp_path, monkeypatch):
    monkeypatch.setattr("adcast.training.distributed.sampling.SAMPLE_ROWS", 4000)
    monkeypatch.setattr("adcast.training.budget._MOST_ROWS_TO_REFIT", 10_000)
    minutes = pl.datetime(2026, 1, 1) + pl.duration(minutes=pl.int_range(pl.len()))
    (tmp_path / "log").mkdir()
    in_files(LOG.with_columns(time=minutes), tmp_path / "log")
    pl.DataFrame({"ad": [f"a{n}" for n in range(12)], "brand": list("xyz" * 4)}).write_csv(tmp_path / "ads.csv")
    options = {"join": f"{tmp_path / 'ads.csv'}:ad", "time": "time", "negatives": 0.5, "crosses": "ad*site_id"}
    remote, local = (train(tmp_path / "log", cluster=cluster, **options) for cluster in (address, None))
    assert was_distributed(remote)
    assert " of the latest 4," in remote.record.held_out
    assert remote.record.latest_time == local.record.latest_time
    test = TEST.with_columns(time=pl.datetime(2026, 2, 1))
    assert remote.evaluate(test)["auc"] == pytest.approx(local.evaluate(test)["auc"], abs=0.001)
    assert remote.predict(test).mean() == pytest.approx(local.predict(test).mean(), rel=0.01)


@slow
def test_auto_is_distributed_on_a_log_too_large_for_counts_and_rates(address, folder, monkeypatch):
    monkeypatch.setattr("adcast.training.planning.auto._TALLY_CELL_BYTES", 10**9)
    monkeypatch.setattr("adcast.training.planning.auto._FEWEST_ROWS_FOR_A_NETWORK", 10**9)  # it is slow to start
    options = {"valid": click_log(3000, seed=2).drop("truth"), "trees": 30, "leaves": 6, "epochs": 3}
    remote, local = (train(folder, "auto", cluster=cluster, **options) for cluster in (address, None))
    assert was_distributed(remote)
    assert [member["name"] for member in remote.record.members] == ["ffm", "lightgbm"]
    assert_as_good(remote, local)


@slow
@pytest.mark.parametrize(
    ("in_memory", "options", "reason"),
    [(True, {}, "in its memory"), (False, {"rates": "ad"}, r"features such as rate(ad)")],
)
def test_what_cannot_be_distributed_is_said_and_equals_one_machines(
    in_memory, options, reason, address, folder, caplog
):
    data = LOG if in_memory else folder
    with caplog.at_level(logging.INFO, "adcast"):
        remote = train(data, cluster=address, refit=False, **options)
    assert reason in caplog.text
    assert not was_distributed(remote)
    assert_same_scores(remote.predict(TEST), train(data, refit=False, **options).predict(TEST))


@slow
@pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")
@pytest.mark.parametrize("fault", ["overlap", "pending labels"])
def test_rows_that_one_machine_leaves_out_are_left_out(fault, address, tmp_path, caplog):
    row = pl.int_range(pl.len())
    log = LOG.with_columns(time=pl.datetime(2026, 1, 1) + pl.duration(minutes=row))
    if fault == "overlap":
        log[-5000:].write_csv(tmp_path / "again.csv")
    else:
        log = log.with_columns(click=pl.col("click") * (row < 27_000))
    in_files(log, tmp_path)
    with caplog.at_level(logging.INFO, "adcast"):
        remote, local = (train(tmp_path, cluster=cluster, refit=False) for cluster in (address, None))
    assert "some have to be left out" in caplog.text
    assert remote.record.rows == local.record.rows == pytest.approx(30_000 if fault == "overlap" else 27_000, abs=300)
    test = TEST.with_columns(time=pl.datetime(2026, 2, 1))
    assert_same_scores(remote.predict(test), local.predict(test))


@slow
def test_weighted_amounts_are_learned_as_on_one_machine(address, tmp_path):
    def with_amounts(log):
        noise = np.random.default_rng(0).normal(size=len(log))
        return log.select(pl.exclude("truth", "click"), amount=50 + 10 * (pl.col("truth") + noise))

    in_files(with_amounts(click_log(30_000)).with_columns(w=1 + 9 * (pl.col("ad") == "a3")), tmp_path)
    options = {"label": "amount", "objective": "regression", "weight": "w", "epochs": 3}
    remote, local = (train(tmp_path, cluster=cluster, **options) for cluster in (address, None))
    assert was_distributed(remote)
    first, second = (model.predict(TEST) for model in (remote, local))
    assert first.mean() == pytest.approx(second.mean(), rel=0.005)
    assert np.corrcoef(first, second)[0, 1] > 0.995


@slow
@pytest.mark.parametrize("way", ["stream", "tasks"])
def test_no_chunk_is_lost_or_repeated_when_a_worker_dies(way, address, tmp_path):
    die = dying(tmp_path / "died")

    def work(number):
        if number == 9:
            die()
        return number, os.getpid()

    with adcast.resources(cluster=address):
        numbers, processes = zip(*getattr(workers.current(), way)(work, range(20)), strict=True)
    assert (tmp_path / "died").exists()
    assert numbers == tuple(range(20))
    assert os.getpid() not in processes


@slow
def test_no_row_is_lost_or_repeated_when_a_worker_dies_in_a_file(address, folder, tmp_path, monkeypatch):
    from adcast.training.distributed import reading

    chunks_of, die = reading._chunks_of, dying(tmp_path / "died")

    def chunks_and_then_death(file, *arguments):
        yield from chunks_of(file, *arguments)
        if file.name.endswith("5.csv"):
            die()

    monkeypatch.setattr(reading, "_chunks_of", chunks_and_then_death)
    assert_same_rows(distributed_read(folder), read(folder, label="click"))
    assert (tmp_path / "died").exists()


def in_the_last_worker_at(epoch, die, monkeypatch):
    """Call `die` there, once it has trained that many epochs or trees."""
    from adcast.cluster import connection

    on_all_nodes = connection.on_all_nodes

    def with_a_death(work, *arguments):
        def mortal(task):
            from unittest import mock

            from adcast.models.stopping import Stopping

            def record(self, number, *rest, record=Stopping.record):
                if number == epoch and task.team.rank == task.team.size - 1:
                    die()
                return record(self, number, *rest)

            with mock.patch.object(Stopping, "record", record):
                return work(task)

        return on_all_nodes(mortal, *arguments)

    monkeypatch.setattr(connection, "on_all_nodes", with_a_death)


@slow
@pytest.mark.parametrize(("name", "midway"), [("ffm", 2), ("lightgbm", 20), ("deepfm", 2)])
def test_a_team_that_loses_a_worker_gives_the_same_model(name, midway, address, folder, tmp_path, monkeypatch):
    options = TEAMS[name] | {"refit": False}
    unharmed = train(folder, name, cluster=address, **options)
    in_the_last_worker_at(midway, dying(tmp_path / "died"), monkeypatch)
    harmed = train(folder, name, cluster=address, **options)
    assert (tmp_path / "died").exists()
    assert was_distributed(harmed)
    assert_same_scores(harmed.predict(TEST), unharmed.predict(TEST))


@slow
@pytest.mark.parametrize(("name", "seeds"), [("ffm", 1), ("lightgbm", 1), ("deepfm", 4)])
def test_a_team_is_as_good_as_one_machine(name, seeds, address, folder):
    """On one machine too, a network's AUC here runs from 0.765 to 0.774 with its seed. So means are compared."""

    def mean_metrics(cluster):
        models = (train(folder, name, cluster=cluster, refit=False, seed=seed, **TEAMS[name]) for seed in range(seeds))
        return pl.DataFrame([model.evaluate(TEST) for model in models]).select("auc", "log_loss").mean().row(0)

    (team_auc, team_loss), (auc, loss) = mean_metrics(address), mean_metrics(None)
    assert team_auc == pytest.approx(auc, abs=0.002)
    assert team_loss == pytest.approx(loss, abs=0.004)


@slow
def test_a_team_that_keeps_losing_workers_ends_in_a_clear_error(address, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("adcast.cluster.data_parallel.MOST_FAILURES", 1)
    in_the_last_worker_at(1, dying(tmp_path / "died", times=2), monkeypatch)
    with pytest.raises(AdcastError, match="workers of the cluster died"):
        train(folder, cluster=address)


@slow
def test_slices_as_tasks_equal_local_slices(address):
    options = {"slices": 2, "trees": 30, "refit": False}
    remote, local = (train(LOG, "lightgbm", cluster=cluster, **options) for cluster in (address, None))
    assert_same_scores(remote.predict(TEST), local.predict(TEST))


@slow
def test_a_network_learns_rows_that_the_driver_holds(address):
    options = {"epochs": 2, "refit": False, "hidden": 32, "precision": "float32"}
    remote, local = (train(LOG, "deepfm", cluster=cluster, **options) for cluster in (address, None))
    assert [entry["epoch"] for entry in remote.record.members[0]["history"]] == [1, 2]
    assert_as_good(remote, local, within=0.002)


@slow
def test_a_node_that_is_lost_midway_ends_in_a_clear_error(cluster, folder, tmp_path, monkeypatch):
    midway = tmp_path / "midway"
    third = cluster.add_node(num_cpus=1, num_gpus=0, object_store_memory=300 << 20)  # so not the driver's own
    in_the_last_worker_at(2, lambda: (midway.touch(), time.sleep(600)), monkeypatch)

    def take_a_node_away():
        wait_until(midway.exists)
        cluster.remove_node(third)

    with ThreadPoolExecutor() as pool:
        taken = pool.submit(take_a_node_away)
        with pytest.raises(AdcastError, match="sharded among 3 nodes, and 2 are left"):
            train(folder, cluster=cluster.address)
    taken.result()
