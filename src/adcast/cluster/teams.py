"""One fit on every node at once. If the team loses a worker, it starts again from the last epoch."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from adcast.cluster.connection import working_nodes
from adcast.cluster.mailbox import Kept, Mailbox
from adcast.cluster.parcels import Outcome, explaining_losses, lost, packed, ray, unpacked
from adcast.cluster.shares import Shares
from adcast.core.compute.team import Team
from adcast.core.errors import AdcastError
from adcast.core.io.progress import progress
from adcast.core.rows import Batch
from adcast.models.base import Task

T = TypeVar("T")

MOST_FAILURES = 3
_FEWEST_TO_VALIDATE = 500  # rows in a share; with fewer, every worker gets them all
_one_at_a_time = threading.Lock()  # a team takes all nodes


@dataclass(frozen=True)
class Job:
    parcel: Any  # a reference to the work and its task
    train: Shares
    valid: Shares | None
    mailbox: Any
    cores: int  # for each worker

    @property
    def size(self) -> int:
        return len(self.train.parts)

    def run(self, team: Team) -> None:
        """One worker's part. The first leaves the outcome in the mailbox."""
        outcome = Outcome.of(lambda: self._work(team), self.cores)
        if outcome.mistake or not team.rank:
            ray.get(self.mailbox.put.remote("outcome", packed(outcome)))

    def outcome(self) -> Outcome:
        """None until there is one."""
        return Kept(self.mailbox).load("outcome")

    def _work(self, team: Team) -> Any:
        work, task = unpacked(ray.get(self.parcel))
        own = replace(
            task,
            train=self.train.fetch(team.rank),
            valid=None if self.valid is None else self.valid.fetch(team.rank),
            deadline=time.monotonic() + ray.get(self.mailbox.seconds_left.remote()),
            checkpoints=Kept(self.mailbox, writes=not team.rank),
            team=team,
        )
        return work(own)


def together(work: Callable[[Task], T], task: Task, launch: Callable[[Job], None]) -> T:
    """Call `work` on every node, with a task of that node's share of the rows. Return the first node's result."""
    with _one_at_a_time, explaining_losses():
        nodes = working_nodes()
        train = task.train if isinstance(task.train, Shares) else Shares.of(task.train, len(nodes))
        valid = None if task.valid is None else _validation_shares(task.valid, len(train.parts))
        parcel = ray.put(packed((work, replace(task, train=None, valid=None))))  # type: ignore[arg-type]
        job = Job(parcel, train, valid, Mailbox.started(task.deadline - time.monotonic()), min(nodes.values()))
        nodes_for(job)
        try:
            with progress(f"fitting on {job.size} nodes"):
                launch(job)
        except AdcastError:
            if not job.outcome():  # else one worker has refused the work, and so failed the others
                raise
        return job.outcome().result()


def _validation_shares(valid: Batch, size: int) -> Shares:
    if len(valid) >= _FEWEST_TO_VALIDATE * size:
        return Shares.of(valid, size)
    return Shares(Shares.of(valid, 1).parts * size, len(valid))


def nodes_for(job: Job) -> list[str]:
    """With too few, a team would wait for good."""
    nodes = list(working_nodes())
    if len(nodes) < job.size:
        raise lost(RuntimeError(f"the rows were dealt among {job.size} nodes, and {len(nodes)} are left"))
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
            if attempt == MOST_FAILURES or job.outcome():
                raise lost(getattr(error, "cause", error)) from error
        else:
            return
        finally:
            for waiting in running:
                ray.cancel(waiting, force=True)


def _member(job: Job, rank: int, attempt: int) -> None:
    from adcast.cluster.links import linked  # it imports PyTorch, which the driver does without

    with linked(job.mailbox, f"store-{attempt}", rank, job.size) as team:
        job.run(team)
