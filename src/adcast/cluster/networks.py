"""The one trainer on every node at once. Each has its share of the rows, and all take the same steps."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer
from torch import distributed, nn

from adcast.cluster.parcels import packed, ray, unpacked
from adcast.core.compute import threads
from adcast.core.errors import AdcastError
from adcast.models.base import Checkpoints
from adcast.models.neural.hardware import seeded
from adcast.models.neural.table import Table
from adcast.models.neural.trainer import T, Team, Trainer

_MOST_FAILURES = 3


def train_together(trainer: Trainer, history: list[dict[str, float]], nodes: int, cores: int) -> None:
    """Leave `trainer` and `history` as its own `fit` would."""
    task, options = trainer.task, trainer.options
    if options.device != "cpu":
        raise AdcastError("on a cluster, networks train on processors; leave out --device or --cluster")
    options = options.but(batch_size=max((options.batch_size or 0) // nodes, 2))
    # Shares are of one length, so that all take as many steps; the first rows fill up the last.
    shares = (np.arange(node, len(task.train) + -len(task.train) % nodes, nodes) for node in range(nodes))
    tasks = (replace(task, train=task.train.take(rows % len(task.train))) for rows in shares)
    parcels = [ray.put(packed((trainer.network, options, own, trainer.bias))) for own in tasks]
    mailbox = ray.remote(num_cpus=0)(_Mailbox).remote()
    with tempfile.TemporaryDirectory() as folder:
        TorchTrainer(
            lambda: _work(parcels, mailbox, cores),
            scaling_config=ScalingConfig(num_workers=nodes, resources_per_worker={"CPU": cores}),
            run_config=RunConfig(storage_path=folder, failure_config=FailureConfig(_MOST_FAILURES)),
        ).fit()
    snapshot, history[:] = _Kept(mailbox).load("result")
    trainer.restore(snapshot)


def _work(parcels: list[Any], mailbox: Any, cores: int) -> None:
    rank, kept = distributed.get_rank(), _Kept(mailbox)
    network, options, task, bias = unpacked(ray.get(parcels[rank]))
    history: list[dict[str, float]] = []
    with threads.limit(cores), seeded(task.seed + rank):
        trainer = Trainer(network, options, replace(task, checkpoints=kept), bias)
        trainer.team = _Nodes()
        trainer.fit(history)
    kept.offer("result", lambda: (trainer.snapshot(), history))


class _Nodes(Team):
    def agreed(self, decide: Callable[[], T]) -> T:
        box: list[Any] = [None if distributed.get_rank() else decide()]
        distributed.broadcast_object_list(box)
        return box[0]

    def pool(self, parameters: list[nn.Parameter], tables: list[Table]) -> None:
        size, dense = distributed.get_world_size(), [one.grad for one in parameters if one.grad is not None]
        distributed.all_reduce(flat := nn.utils.parameters_to_vector(dense))
        nn.utils.vector_to_parameters(flat / size, dense)
        everyones: list[Any] = [None] * size
        distributed.all_gather_object(everyones, [table.gradients() for table in tables])
        for table, parts in zip(tables, zip(*everyones, strict=True), strict=True):
            if read := [pair for part in parts for pair in part]:
                rows, gradient = (torch.cat(side) for side in zip(*read, strict=True))
                distinct, places = rows.unique(return_inverse=True)
                summed = gradient.new_zeros(len(distinct), gradient.shape[1]).index_add_(0, places, gradient)
                table.adopt(distinct, summed / size)


class _Mailbox:
    """It outlives the workers, so that after a failure they go on from the last epoch."""

    def __init__(self) -> None:
        self.parcels: dict[str, bytes] = {}

    def put(self, name: str, parcel: bytes) -> None:
        self.parcels[name] = parcel

    def get(self, name: str) -> bytes | None:
        return self.parcels.get(name)


@dataclass
class _Kept(Checkpoints):
    mailbox: Any

    def load(self, stage: str) -> Any:
        parcel = ray.get(self.mailbox.get.remote(stage))
        return parcel and unpacked(parcel)

    def offer(self, stage: str, state: Callable[[], Any], final: bool = False) -> None:
        if not distributed.get_rank():
            ray.get(self.mailbox.put.remote(stage, packed(state())))
