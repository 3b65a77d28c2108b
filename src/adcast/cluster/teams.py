"""One fit on every node at once, under Ray Train, which starts the team again if it loses a worker."""

import logging
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer
from torch import distributed

from adcast.cluster.connection import working_nodes
from adcast.cluster.mailbox import Mailbox
from adcast.cluster.parcels import Outcome, lost, packed, ray, unpacked
from adcast.cluster.shares import Shares
from adcast.core.arrays import Array
from adcast.core.compute.team import Team
from adcast.core.io.progress import progress
from adcast.models.base import Checkpoints, Task

T = TypeVar("T")

MOST_FAILURES = 3
_one_at_a_time = threading.Lock()  # a team takes all nodes


def together(work: Callable[[Task], T], task: Task) -> T:
    """Call `work` on every node, with a task of that node's share of the rows. Return the first node's result."""
    with _one_at_a_time, tempfile.TemporaryDirectory() as folder:
        nodes = working_nodes()
        train = task.train if isinstance(task.train, Shares) else Shares.of(task.train, len(nodes))
        size, cores = len(train.parts), min(nodes.values())
        if len(nodes) < size:
            raise lost(RuntimeError(f"the rows were dealt among {size} nodes, and {len(nodes)} are left"))
        valid = None if task.valid is None else Shares.of(task.valid, size)
        mailbox = Mailbox.started(task.deadline - time.monotonic())
        job = _Job(ray.put(packed((work, replace(task, train=None, valid=None)))), train, valid, mailbox, cores)  # type: ignore[arg-type]
        trainer = TorchTrainer(
            lambda: job.run(),
            scaling_config=ScalingConfig(
                num_workers=size, resources_per_worker={"CPU": cores}, placement_strategy="SPREAD"
            ),
            run_config=RunConfig(storage_path=folder, failure_config=FailureConfig(MOST_FAILURES)),
        )
        logging.getLogger("ray.train").setLevel(logging.CRITICAL)
        try:
            with progress(f"fitting on {size} nodes"):
                trainer.fit()
        except TrainingFailedError as error:
            raise lost(error) from error
        return _Kept(mailbox).load("outcome").result()


@dataclass(frozen=True)
class _Job:
    parcel: Any  # a reference to the work and its task
    train: Shares
    valid: Shares | None
    mailbox: Any
    cores: int

    def run(self) -> None:
        team = _Nodes()
        outcome = Outcome.of(lambda: self._work(team), self.cores)
        if outcome.mistake or not team.rank:
            ray.get(self.mailbox.put.remote("outcome", packed(outcome)))

    def _work(self, team: Team) -> Any:
        work, task = unpacked(ray.get(self.parcel))
        own = replace(
            task,
            train=self.train.fetch(team.rank),
            valid=None if self.valid is None else self.valid.fetch(team.rank),
            deadline=time.monotonic() + ray.get(self.mailbox.seconds_left.remote()),
            checkpoints=_Kept(self.mailbox),
            team=team,
        )
        return work(own)


class _Nodes(Team):
    def __init__(self) -> None:
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    def everyones(self, value: T) -> list[T]:
        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values

    def summed(self, array: Array) -> Array:
        array = np.ascontiguousarray(array)
        distributed.all_reduce(torch.from_numpy(array))
        return array

    def address(self) -> str:
        return ray.util.get_node_ip_address()


@dataclass
class _Kept(Checkpoints):
    mailbox: Any

    def load(self, stage: str) -> Any:
        parcel = ray.get(self.mailbox.get.remote(stage))
        return parcel and unpacked(parcel)

    def offer(self, stage: str, state: Callable[[], Any], final: bool = False) -> None:
        if not distributed.get_rank():
            ray.get(self.mailbox.put.remote(stage, packed(state())))
