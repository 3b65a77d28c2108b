"""Remote calls on Ray's workers: how their values, warnings and errors reach the driver, and what a lost one says."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from adcast.core.compute import memory, threads
from adcast.core.errors import AdcastError, import_extra
from adcast.core.findings import Finding, collected, tell

R = TypeVar("R")

ray = import_extra("ray", "ray")


def pickled(value: Any) -> bytes:
    """Ray's own passing of arrays makes them read-only, which compiled kernels refuse."""
    return ray.cloudpickle.dumps(value)


unpickled = ray.cloudpickle.loads


@dataclass
class Reply:
    """What a call on a worker gave, and what it had to tell the user."""

    value: Any = None
    error: AdcastError | None = None  # the user's, which needs no trace from a worker and no second try
    cause: BaseException | None = None  # of the error, since pickling drops it
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, call: Callable[[], Any], cores: int = 1, budget: int | None = None) -> "Reply":
        reply = cls()
        with collected(silently=True) as findings:
            try:
                with threads.limit(cores), memory.limit(budget):
                    reply.value = call()
            except AdcastError as error:
                reply.error = error
                reply.cause = error.__cause__ if type(error.__cause__).__module__.startswith("adcast") else None
        reply.findings = tuple(findings)
        return reply

    def result(self) -> Any:
        """As if the call had been made here."""
        for finding in self.findings:
            tell(finding)
        if self.error:
            raise self.error from self.cause
        return self.value


def result_of(reference: Any) -> Any:
    """Wait for a task that returns a pickled Reply."""
    with explaining_losses():
        return unpickled(ray.get(reference)).result()


@contextmanager
def explaining_losses() -> Iterator[None]:
    """Ray repeats lost work a few times. This is for when it gives up."""
    errors = ray.exceptions
    deaths = errors.WorkerCrashedError, errors.NodeDiedError, errors.RayActorError, errors.OutOfMemoryError
    try:
        yield
    except (*deaths, errors.ObjectLostError) as error:
        raise lost(error) from error


def lost(error: BaseException) -> AdcastError:
    reason = str(error).strip().partition("\n")[0]
    return AdcastError(f"workers of the cluster died or failed, and their work is lost: {reason}")


def working_nodes() -> dict[str, int]:
    """The cores of each node that has some, by its id."""
    cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
    if not any(cores.values()):
        raise AdcastError("no node of the Ray cluster has a processor to work on")
    return {node: count for node, count in cores.items() if count}


def on_a_worker(call: Callable[[], R]) -> R:
    return result_of(ray.remote(_called).remote(pickled(call)))


def on_each_node(call: Callable[[], R]) -> list[R]:
    task, on_node = ray.remote(_called), ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    started = [
        task.options(scheduling_strategy=on_node(node, soft=True)).remote(pickled(call)) for node in working_nodes()
    ]
    return list(map(result_of, started))


def _called(call: bytes) -> bytes:
    return pickled(Reply.of(unpickled(call)))


@functools.lru_cache(maxsize=1)
def fetched(reference: Any) -> Any:
    """A value that many tasks share, which a worker unpickles once."""
    return unpickled(ray.get(reference))
