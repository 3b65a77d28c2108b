"""A Ray cluster of two nodes on the loopback, whose workers die midway. test_distributed.py has the training steps."""

import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import polars as pl
import pytest
from helpers import assert_same_rows, assert_same_scores, click_log, read, train
from stand_in import in_files, read_in_place, with_all_rows

import adcast
from adcast.core.compute import workers
from adcast.core.errors import AdcastError

ray = pytest.importorskip("ray")
TEAMS = {
    "ffm": {"epochs": 3},
    "lightgbm": {"trees": 40, "learning_rate": 0.2, "leaves": 8},
    "deepfm": {"epochs": 3, "hidden": 32, "dropout": 0.1, "precision": "float32"},
}
slow = pytest.mark.slow
LOG, TEST = click_log(30_000).drop("truth"), click_log(20_000, seed=1).with_row_index()


@pytest.fixture(scope="module")
def cluster():
    """Joined once, since each driver gets new worker processes."""
    from adcast.cluster.connection import connected
    from adcast.cluster.local import local_cluster

    with local_cluster(2) as cluster, pytest.MonkeyPatch.context() as patch:
        assert cluster.address.startswith("127.0.0.1:")
        assert "dashboard" not in cluster.head_node.all_processes  # it would probe the clouds' metadata addresses
        patch.setattr(workers, "FEWEST_ROWS", 10_000)
        with connected(cluster.address), workers.employing(workers.Workers()):
            yield cluster


@pytest.fixture(scope="module")
def address(cluster):
    return cluster.address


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


def was_distributed(model):
    return any("cluster's workers keep" in finding.message for finding in model.record.findings)


def assert_as_good(remote, local, within=0.001):
    first, second = remote.evaluate(TEST), local.evaluate(TEST)
    assert first["auc"] == pytest.approx(second["auc"], abs=within)
    assert first["log_loss"] == pytest.approx(second["log_loss"], abs=2 * within)


def test_workers_read_and_sum_up_rows_that_the_driver_has_a_sample_of(address, folder, monkeypatch):
    monkeypatch.setattr("adcast.data.distributed.SAMPLE_ROWS", 3000)
    monkeypatch.setattr("adcast.data.distributed._EVENTS_WANTED", 1)
    with adcast.resources(cluster=address):
        remote = read_in_place(folder)
        assert len(remote) == pytest.approx(3000, rel=0.1)
        assert_same_rows(with_all_rows(remote), read(folder, label="click"))
        parts = remote.all_rows.combined(lambda rows: [(os.getpid(), rows.count())], lambda lists: sum(lists, []))  # noqa: RUF017
    processes, counts = zip(*parts, strict=True)
    assert counts == (15_000, 15_000)
    assert os.getpid() not in processes


def joining(address, init, monkeypatch):
    from adcast.cluster.connection import connected

    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    with pytest.raises(AdcastError) as caught, connected(address):
        pass
    return str(caught.value)


def test_a_head_that_adcast_starts_has_no_process_that_probes_clouds(monkeypatch):
    from ray._private.node import Node

    real = Node.start_api_server

    def init(*_, **__):
        raise ConnectionError("guarded" if Node.start_api_server is not real else "open")

    assert "guarded" in joining("local", init, monkeypatch)
    assert Node.start_api_server is real


@pytest.mark.parametrize("given", ["127.0.0.1:6379", "ray://127.0.0.1:10001"])
def test_a_driver_that_is_no_node_is_told_how_to_become_one(given, monkeypatch):
    def init(*_, **__):
        raise RuntimeError("No node info found matching attributes")

    assert "ray start --address" in joining(given, init, monkeypatch)


@pytest.mark.parametrize(("named", "used"), [(None, "eth1"), ("ib0", "ib0")])
def test_gloo_takes_the_interface_of_the_nodes_address(named, used, monkeypatch):
    from adcast.cluster.data_parallel import use_rays_interface

    addresses = {"lo": "127.0.0.1", "eth0": "192.0.2.7", "eth1": "198.51.100.7"}
    interfaces = {name: [SimpleNamespace(family=socket.AF_INET, address=own)] for name, own in addresses.items()}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: interfaces)
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: addresses["eth1"])
    monkeypatch.setattr(os, "environ", {"GLOO_SOCKET_IFNAME": named} if named else {})
    use_rays_interface()
    assert os.environ["GLOO_SOCKET_IFNAME"] == used


@slow
def test_the_commands_train_score_and_update(address, folder, run, tmp_path):
    later = in_files(click_log(20_000, seed=2).drop("truth"), tmp_path / "later")
    run(f"train {folder} --label click --model ffm --cluster {address} -o m")
    run(f"predict m {in_files(TEST, tmp_path / 'test')} --keep index --cluster {address} -o scores.parquet")
    run(f"update m {later} --cluster {address} -o updated")
    scores, model, local = pl.read_parquet("scores.parquet"), adcast.load("m"), train(folder, "ffm")
    assert was_distributed(model)
    assert model.record.rows == len(LOG)
    assert scores["index"].cast(pl.UInt32).equals(TEST["index"])
    assert_same_scores(scores["score"], model.predict(TEST))
    assert_as_good(model, local)
    assert_as_good(adcast.load("updated"), local.update(later))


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
def test_no_chunk_is_lost_or_repeated_when_a_worker_dies_in_a_file(address, tmp_path):
    die = dying(tmp_path / "died")

    def chunks(file):
        for number in range(4):
            if (file, number) == (2, 2):
                die()
            yield file, number

    with adcast.resources(cluster=address):
        stored, ends = workers.current().stored(chunks, range(5))
        assert list(stored) == [(file, number) for file in range(5) for number in range(3)]
    assert ends == [(file, 3) for file in range(5)]
    assert (tmp_path / "died").exists()


@slow
@pytest.mark.parametrize("name", ["lightgbm", "deepfm"])
def test_a_team_is_as_good_as_one_machine(name, address, folder):
    """On one machine too, a seed moves the AUC of trees by 0.003, and a network's by 0.009. So means are compared."""

    def mean_metrics(cluster):
        models = (train(folder, name, cluster=cluster, refit=False, seed=seed, **TEAMS[name]) for seed in range(4))
        return pl.DataFrame([model.evaluate(TEST) for model in models]).select("auc", "log_loss").mean().row(0)

    (team_auc, team_loss), (auc, loss) = mean_metrics(address), mean_metrics(None)
    assert team_auc == pytest.approx(auc, abs=0.002)
    assert team_loss == pytest.approx(loss, abs=0.004)


@slow
def test_slices_as_tasks_equal_local_slices(address, monkeypatch):
    monkeypatch.setattr("adcast.cluster.connection.FEWEST_TO_SEND", 10_000)
    options = {"slices": 2, "trees": 30, "refit": False}
    remote, local = (train(LOG, "xgboost", cluster=cluster, **options) for cluster in (address, None))
    assert_same_scores(remote.predict(TEST), local.predict(TEST))


@slow
def test_a_team_learns_rows_that_the_driver_holds(address, monkeypatch, tmp_path):
    monkeypatch.setattr("adcast.cluster.connection.FEWEST_TO_SEND", 10_000)
    in_the_last_worker_at(1, (tmp_path / "learning").touch, monkeypatch)
    assert_as_good(*(train(LOG, "ffm", cluster=cluster, refit=False, epochs=3) for cluster in (address, None)))
    assert (tmp_path / "learning").exists()


def in_the_last_worker_at(epoch, die, monkeypatch):
    """Call `die` there, once it has trained that many epochs or trees."""
    from adcast.cluster.data_parallel import TrainWorkers

    fit = TrainWorkers.fit

    def with_a_death(team, work, *arguments):
        def mortal(task):
            from unittest import mock

            from adcast.models.stopping import Stopping

            def record(self, number, *rest, record=Stopping.record):
                if number == epoch and task.team.rank == task.team.size - 1:
                    die()
                return record(self, number, *rest)

            with mock.patch.object(Stopping, "record", record):
                return work(task)

        return fit(team, mortal, *arguments)

    monkeypatch.setattr(TrainWorkers, "fit", with_a_death)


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
def test_a_team_that_keeps_losing_workers_ends_in_a_clear_error(address, folder, tmp_path, monkeypatch):
    in_the_last_worker_at(1, dying(tmp_path / "died", times=4), monkeypatch)
    with pytest.raises(AdcastError, match="workers of the cluster died"):
        train(folder, cluster=address)


@slow
def test_a_refusal_in_one_worker_reaches_the_user(address, folder, monkeypatch):
    def refuse():
        raise AdcastError("this node has too little memory")

    in_the_last_worker_at(1, refuse, monkeypatch)
    with pytest.raises(AdcastError, match=r"^this node has too little memory$"):
        train(folder, cluster=address)


@slow
def test_a_node_that_is_lost_midway_ends_in_a_clear_error(cluster, folder, tmp_path, monkeypatch):
    midway, ended = tmp_path / "midway", threading.Event()
    third = cluster.add_node(num_cpus=1, num_gpus=0, object_store_memory=300 << 20)  # so not the driver's own
    in_the_last_worker_at(2, lambda: (midway.touch(), time.sleep(600)), monkeypatch)

    def take_a_node_away():
        while not midway.exists() and not ended.wait(0.1):  # on a busy machine, three workers take minutes to start
            pass
        cluster.remove_node(third)

    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(ended.set)
        taken = pool.submit(take_a_node_away)
        with pytest.raises(AdcastError, match="1 of its 3 nodes is gone"):
            train(folder, cluster=cluster.address)
    taken.result()
