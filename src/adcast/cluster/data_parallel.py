"""Data-parallel training: one fit on every node at once, each on its own shard of the rows.

Ray Train starts a worker on each node, joins them in a process group, and starts them all again if one dies. That takes
many seconds, and `auto` makes many fits, so the workers stay, and take one fit after another from a queue.
"""

import asyncio
import logging
import os
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import psutil
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer
from torch import distributed

from adcast.cluster.remote_calls import NODE_LABEL, Reply, lost, pickled, ray, received, unpickled, working_nodes
from adcast.cluster.shards import Shards
from adcast.core.arrays import Array
from adcast.core.compute.team import Team
from adcast.models.base import Checkpoints, Task

T = TypeVar("T")

MOST_FAILURES = 3
_SECONDS_BETWEEN_LOOKS = 0.5


class ProcessGroup(Team):
    """The members of this process's `torch.distributed` group, which talk by Gloo and not through the driver."""

    def __init__(self) -> None:
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    def all_gather(self, value: T) -> list[T]:
        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values

    def all_reduce(self, array: Array) -> Array:
        array = np.ascontiguousarray(array)
        distributed.all_reduce(torch.from_numpy(array))
        return array

    def address(self) -> str:
        return ray.util.get_node_ip_address()


class FitQueue:
    """An actor that outlives the workers. It has one fit at a time, with its checkpoints and the time that is left."""

    def __init__(self) -> None:
        self.changed = asyncio.Condition()
        self.number = 0
        self.reply: bytes | None = b""

    async def run(self, fit: Any, seconds: float) -> bytes | None:
        """Offer a fit to the workers, and wait for their reply. With None, they end."""
        async with self.changed:
            self.number, self.fit, self.deadline = self.number + 1, fit, time.monotonic() + seconds
            self.checkpoints: dict[str, bytes] = {}
            self.reply = None
            self.changed.notify_all()
            await self.changed.wait_for(lambda: self.reply or fit is None)
        self.fit, self.checkpoints = None, {}
        return self.reply

    async def next_after(self, number: int) -> tuple[int, Any, float]:
        """Workers that were started again get the fit that has no reply yet."""
        async with self.changed:
            await self.changed.wait_for(lambda: self.number > number and self.reply is None)
        return self.number, self.fit, self.deadline - time.monotonic()

    async def answer(self, number: int, reply: bytes) -> None:
        async with self.changed:
            if number == self.number:
                self.reply = reply
                self.changed.notify_all()

    async def keep(self, stage: str, state: bytes) -> None:
        self.checkpoints[stage] = state

    async def kept(self, stage: str) -> bytes | None:
        return self.checkpoints.get(stage)


@dataclass
class SharedCheckpoints(Checkpoints):
    """In the queue, since Ray Train's own need a disk that all nodes share. All workers are alike, so one writes."""

    queue: Any
    writes: bool

    def load(self, stage: str) -> Any:
        state = ray.get(self.queue.kept.remote(stage))
        return state and unpickled(state)

    def offer(self, stage: str, state: Callable[[], Any], final: bool = False) -> None:
        if self.writes:
            ray.get(self.queue.keep.remote(stage, pickled(state())))


class TrainWorkers:
    """One run of Ray Train, with a worker on each of these nodes. A thread of the driver waits for its end."""

    def __init__(self, nodes: dict[str, int]) -> None:
        self.nodes, self.busy = nodes, False
        here = {NODE_LABEL: ray.get_runtime_context().get_node_id()}  # without this node, nothing goes on anyway
        self.queue = ray.remote(num_cpus=0, label_selector=here)(FitQueue).remote()
        self.ended: Future[None] = Future()
        threading.Thread(target=self._run, daemon=True).start()

    def fit(self, work: Callable[[Task], T], task: Task, train: Shards, valid: Shards | None) -> T:
        """Call `work` on every node, with a task of that node's shard of the rows. Return the first node's result."""
        payload = ray.put(pickled((work, replace(task, train=None, valid=None))))  # type: ignore[arg-type]
        reply, self.busy = self.queue.run.remote((payload, train, valid), task.deadline - time.monotonic()), True
        while not ray.wait([reply], timeout=_SECONDS_BETWEEN_LOOKS)[0]:
            if gone := len(self.nodes.keys() - working_nodes().keys()):
                raise lost(RuntimeError(f"{gone} of its {len(self.nodes)} nodes {'is' if gone == 1 else 'are'} gone"))
            if self.ended.done():
                raise lost(self.ended.exception() or RuntimeError("Ray Train was stopped"))
        self.busy = False
        return received(reply).result()

    def stop(self) -> None:
        self.queue.run.remote(None, 0.0)
        if not self.busy:  # else a fit was interrupted or lost, and its end is not worth waiting for
            self.ended.exception()

    def _run(self) -> None:
        queue, cores = self.queue, min(self.nodes.values())
        # Between fits, tasks need the cores. A worker has to reserve something, so it reserves a byte of memory.
        scaling = ScalingConfig(
            num_workers=len(self.nodes),
            resources_per_worker={"CPU": 0, "memory": 1},
            label_selector=[{NODE_LABEL: node} for node in self.nodes],
        )
        # By default, Ray Train waits without end for a node that is lost.
        failures = FailureConfig(MOST_FAILURES, controller_failure_limit=1, max_preemption_failures=0)
        logging.getLogger("ray.train").setLevel(logging.CRITICAL)
        try:
            with tempfile.TemporaryDirectory() as folder:
                run = RunConfig(storage_path=folder, failure_config=failures)
                TorchTrainer(
                    lambda: _serve(queue, cores), scaling_config=scaling, run_config=run, torch_config=_Gloo()
                ).fit()
        except BaseException as error:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)


def _serve(queue: Any, cores: int) -> None:
    team, number = ProcessGroup(), 0
    while True:
        number, fit, seconds = ray.get(queue.next_after.remote(number))
        if fit is None:
            return
        (payload, train, valid), deadline = fit, time.monotonic() + seconds
        with Reply().recording(cores) as reply:
            work, task = received(payload)
            own = replace(task, train=train.fetch(team.rank), valid=valid and valid.fetch(team.rank), team=team)
            reply.value = work(replace(own, deadline=deadline, checkpoints=SharedCheckpoints(queue, not team.rank)))
            team.all_gather(None)  # so that no fit is answered before every worker has done it
        if reply.error or not team.rank:
            ray.get(queue.answer.remote(number, pickled(reply)))
        if reply.error:
            raise reply.error  # the others may be waiting for this worker, so Ray Train has to start all again


class _Gloo(TorchConfig):  # type: ignore[misc]
    """Gloo listens where the host's name leads, which on many clusters is the loopback. Ray knows a better address."""

    @property
    def backend_cls(self) -> type:
        class OnRaysInterface(super().backend_cls):  # type: ignore[misc]
            def on_start(self, workers: Any, config: TorchConfig) -> None:
                workers.execute(use_rays_interface)
                super().on_start(workers, config)

        return OnRaysInterface


def use_rays_interface() -> None:
    """Name the network interface by which the other nodes reach this one, unless the user has named one."""
    own = ray.util.get_node_ip_address()
    for name, addresses in psutil.net_if_addrs().items():
        if any(one.family in (socket.AF_INET, socket.AF_INET6) and one.address == own for one in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
