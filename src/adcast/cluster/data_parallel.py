"""Data-parallel training: one fit on every node at once, each on its own shard of the rows.

The workers form a `Team`, and agree by all-reduce and all-gather. If one dies, all start again from the last epoch.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from adcast.cluster.remote_calls import Reply, explaining_losses, lost, pickled, ray, unpickled, working_nodes
from adcast.cluster.shards import Shards
from adcast.core.compute.team import Team
from adcast.core.errors import AdcastError
from adcast.core.io.progress import progress
from adcast.core.rows import Batch
from adcast.models.base import Checkpoints, Task

T = TypeVar("T")

MOST_FAILURES = 3
_FEWEST_TO_VALIDATE = 500  # rows in a shard; with fewer, every worker gets them all
_one_at_a_time = threading.Lock()  # a team takes all nodes


class JobStore:
    """An actor that outlives a job's workers. It keeps their checkpoints, their reply, and the time that is left."""

    def __init__(self, seconds: float) -> None:
        self.payloads: dict[str, bytes] = {}
        self.deadline = time.monotonic() + seconds

    @classmethod
    def started(cls, seconds: float) -> Any:
        """On the driver's node, without which nothing goes on anyway."""
        here = ray.get_runtime_context().get_node_id()
        strategy = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(here, soft=False)
        return ray.remote(num_cpus=0, scheduling_strategy=strategy)(cls).remote(seconds)

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def put(self, name: str, payload: bytes) -> None:
        self.payloads[name] = payload

    def get(self, name: str) -> bytes | None:
        return self.payloads.get(name)


@dataclass
class SharedCheckpoints(Checkpoints):
    """In a `JobStore`. All members of a team are alike at the end of an epoch, so one of them writes."""

    store: Any
    writes: bool = True

    def load(self, stage: str) -> Any:
        payload = ray.get(self.store.get.remote(stage))
        return payload and unpickled(payload)

    def offer(self, stage: str, state: Callable[[], Any], final: bool = False) -> None:
        if self.writes:
            ray.get(self.store.put.remote(stage, pickled(state())))


@dataclass(frozen=True)
class Job:
    """One data-parallel fit, as it is sent to each worker."""

    payload: Any  # a reference to the work and its task
    train: Shards
    valid: Shards | None
    store: Any
    cores: int  # for each worker

    @property
    def size(self) -> int:
        return len(self.train.parts)

    def run(self, team: Team) -> None:
        """One worker's part. The first leaves the reply in the store."""
        reply = Reply.of(lambda: self._work(team), self.cores)
        if reply.error or not team.rank:
            ray.get(self.store.put.remote("reply", pickled(reply)))

    def reply(self) -> Any:
        """A `Reply`, or None until there is one."""
        return SharedCheckpoints(self.store).load("reply")

    def _work(self, team: Team) -> Any:
        work, task = unpickled(ray.get(self.payload))
        own = replace(
            task,
            train=self.train.fetch(team.rank),
            valid=None if self.valid is None else self.valid.fetch(team.rank),
            deadline=time.monotonic() + ray.get(self.store.seconds_left.remote()),
            checkpoints=SharedCheckpoints(self.store, writes=not team.rank),
            team=team,
        )
        return work(own)


def on_all_nodes(work: Callable[[Task], T], task: Task, launch: Callable[[Job], None]) -> T:
    """Call `work` on every node, with a task of that node's shard of the rows. Return the first node's result."""
    with _one_at_a_time, explaining_losses():
        nodes = working_nodes()
        train = task.train if isinstance(task.train, Shards) else Shards.of(task.train, len(nodes))
        valid = None if task.valid is None else _validation_shards(task.valid, len(train.parts))
        payload = ray.put(pickled((work, replace(task, train=None, valid=None))))  # type: ignore[arg-type]
        job = Job(payload, train, valid, JobStore.started(task.deadline - time.monotonic()), min(nodes.values()))
        nodes_for(job)
        try:
            with progress(f"fitting on {job.size} nodes"):
                launch(job)
        except AdcastError:
            if not job.reply():  # else one worker has refused the work, and so failed the others
                raise
        return job.reply().result()


def _validation_shards(valid: Batch, size: int) -> Shards:
    if len(valid) >= _FEWEST_TO_VALIDATE * size:
        return Shards.of(valid, size)
    return Shards(Shards.of(valid, 1).parts * size, len(valid))


def nodes_for(job: Job) -> list[str]:
    """With too few, a team would wait for good."""
    nodes = list(working_nodes())
    if len(nodes) < job.size:
        raise lost(RuntimeError(f"the rows were sharded among {job.size} nodes, and {len(nodes)} are left"))
    return nodes[: job.size]


def as_tasks(job: Job) -> None:
    """In the processes that read the rows, which have their libraries and kernels loaded by now."""
    on_node = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    member = ray.remote(num_cpus=job.cores, max_retries=0)(_member)
    for attempt in range(MOST_FAILURES + 1):
        members = [
            member.options(scheduling_strategy=on_node(node, soft=False)).remote(job, rank, attempt)
            for rank, node in enumerate(nodes_for(job))
        ]
        running = members
        try:
            while running:
                done, running = ray.wait(running)
                ray.get(done)
        except ray.exceptions.RayError as error:  # the others' broken connections may show before the death does
            if attempt == MOST_FAILURES or job.reply():
                raise lost(getattr(error, "cause", error)) from error
        else:
            return
        finally:
            for waiting in running:
                ray.cancel(waiting, force=True)


def _member(job: Job, rank: int, attempt: int) -> None:
    from adcast.cluster.collectives import process_group  # it imports PyTorch, which the driver does without

    with process_group(SharedCheckpoints(job.store), f"store-{attempt}", rank, job.size) as team:
        job.run(team)
