"""The one trainer on every node at once, under Ray Train."""

import logging
import tempfile

from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer

from adcast.cluster.links import Linked
from adcast.cluster.parcels import lost
from adcast.cluster.teams import MOST_FAILURES, Job, together
from adcast.models.base import Task
from adcast.models.neural.trainer import Trainer


def under_ray_train(job: Job) -> None:
    scaling = ScalingConfig(num_workers=job.size, resources_per_worker={"CPU": job.cores}, placement_strategy="SPREAD")
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder:
        run = RunConfig(storage_path=folder, failure_config=FailureConfig(MOST_FAILURES))
        try:
            TorchTrainer(lambda: job.run(Linked()), scaling_config=scaling, run_config=run).fit()
        except TrainingFailedError as error:
            raise lost(error) from error


def train_together(trainer: Trainer, history: list[dict[str, float]]) -> None:
    """For a trainer and rows that the driver holds. Leave `trainer` and `history` as its own `fit` would."""
    network, options, bias = trainer.network, trainer.options, trainer.bias

    def work(task: Task) -> tuple[object, list[dict[str, float]]]:
        own = Trainer(network, options, task, bias)
        own.fit(history)
        return own.snapshot(), history

    snapshot, history[:] = together(work, trainer.task, under_ray_train)
    trainer.restore(snapshot)
