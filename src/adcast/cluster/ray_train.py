"""Distributed training of networks: adcast's own trainer on every node, started and restarted by Ray Train."""

import logging
import tempfile

from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer

from adcast.cluster.collectives import ProcessGroup
from adcast.cluster.data_parallel import MOST_FAILURES, Job, on_all_nodes
from adcast.cluster.remote_calls import lost
from adcast.models.base import Task
from adcast.models.neural.trainer import Trainer


def under_ray_train(job: Job) -> None:
    scaling = ScalingConfig(num_workers=job.size, resources_per_worker={"CPU": job.cores}, placement_strategy="SPREAD")
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder:
        run = RunConfig(storage_path=folder, failure_config=FailureConfig(MOST_FAILURES))
        try:
            TorchTrainer(lambda: job.run(ProcessGroup()), scaling_config=scaling, run_config=run).fit()
        except TrainingFailedError as error:
            raise lost(error) from error


def train_on_all_nodes(trainer: Trainer, history: list[dict[str, float]]) -> None:
    """For a trainer and rows that the driver holds. Leave `trainer` and `history` as its own `fit` would."""
    network, options, bias = trainer.network, trainer.options, trainer.bias

    def work(task: Task) -> tuple[object, list[dict[str, float]]]:
        own = Trainer(network, options, task, bias)
        own.fit(history)
        return own.snapshot(), history

    snapshot, history[:] = on_all_nodes(work, trainer.task, under_ray_train)
    trainer.restore(snapshot)
