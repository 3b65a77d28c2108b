"""A Ray cluster of two nodes on the loopback, whose workers die midway."""

import os
import signal

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train

import adcast
from adcast.core.compute import workers

pytest.importorskip("ray")
pytestmark = pytest.mark.xdist_group("ray")
LOG, TEST = click_log(70_000), click_log(140_000, seed=1).with_row_index()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    from ray.cluster_utils import Cluster

    with pytest.MonkeyPatch.context() as patch:
        # Even with the dashboard and usage statistics off, this process asks clouds' metadata services who hosts it.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))  # where Ray writes its token
        node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 300 << 20}
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        cluster.add_node(**node)
        assert cluster.address.startswith("127.0.0.1:")
        assert "dashboard" not in cluster.head_node.all_processes
        yield cluster.address
        cluster.shutdown()


def dying_once(mark):
    def die():
        try:
            mark.touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    return die


def test_vocabularies_and_scores_equal_local_ones(address, run):
    LOG.drop("truth").write_parquet("log.parquet")
    TEST.write_parquet("test.parquet")
    run(f"train log.parquet --label click --model ffm --cluster {address} -o m")
    run(f"predict m test.parquet --keep index --cluster {address} -o scores.parquet")
    scores = pl.read_parquet("scores.parquet")
    assert scores["index"].equals(TEST["index"])
    np.testing.assert_allclose(scores["score"], train(LOG, "ffm").predict(TEST), atol=1e-6)


@pytest.mark.parametrize("way", ["stream", "tasks"])
@pytest.mark.slow
def test_no_chunk_is_lost_or_repeated_when_a_worker_dies(way, address, tmp_path):
    die = dying_once(tmp_path / "died")

    def work(number):
        if number == 9:
            die()
        return number, os.getpid()

    with adcast.resources(cluster=address):
        numbers, processes = zip(*getattr(workers.current(), way)(work, range(20)), strict=True)
    assert (tmp_path / "died").exists()
    assert numbers == tuple(range(20))
    assert os.getpid() not in processes


@pytest.mark.slow
def test_slices_as_tasks_equal_local_slices(address):
    options = {"slices": 2, "trees": 30, "refit": False}
    remote, local = (train(LOG, "lightgbm", cluster=cluster, **options) for cluster in (address, None))
    np.testing.assert_allclose(remote.predict(TEST), local.predict(TEST), atol=1e-6)


@pytest.mark.slow
def test_a_network_trains_as_it_does_locally_though_a_worker_dies(address, tmp_path, monkeypatch):
    from adcast.cluster import networks

    work, die = networks._work, dying_once(tmp_path / "died")

    def work_until_the_second_epoch(*arguments):
        from adcast.models.neural.trainer import Trainer

        learn = Trainer.learn
        Trainer.learn = lambda self, batches, epoch: (epoch == 2 and die()) or learn(self, batches, epoch)
        work(*arguments)

    monkeypatch.setattr(networks, "_work", work_until_the_second_epoch)
    options = {"epochs": 3, "refit": False, "hidden": 32, "precision": "float32"}
    remote, local = (train(LOG, "deepfm", cluster=cluster, **options) for cluster in (address, None))
    assert (tmp_path / "died").exists()
    assert [entry["epoch"] for entry in remote.record.members[0]["history"]] == [1, 2, 3]
    assert remote.evaluate(TEST)["auc"] == pytest.approx(local.evaluate(TEST)["auc"], abs=0.002)
