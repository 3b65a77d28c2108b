"""Remote calls on Ray's workers: how their values, warnings and errors reach the driver, and what a lost one says."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from adcast.core.compute import memory, threads
from adcast.core.errors import AdcastError, import_extra
from adcast.core.findings import Finding, collected, tell

T = TypeVar("T")
R = TypeVar("R")

ray = import_extra("ray", "ray")

NODE_LABEL = "ray.io/node-id"  # Ray gives it to every node
_TASKS_PER_CORE = 2  # under way at a time, which bounds the results that wait for the driver


def pickled(value: Any) -> bytes:
    """Ray's own passing of arrays makes them read-only, which compiled kernels refuse."""
    return ray.cloudpickle.dumps(value)


unpickled = ray.cloudpickle.loads


def shared(value: Any) -> list[Any]:
    """Sent once, for many tasks. The list keeps Ray from fetching it for a worker that has it already."""
    return [ray.put(pickled(value))]


def opened(value: list[Any]) -> Any:
    """On a worker: what was `shared`."""
    return _fetched(value[0])


@functools.lru_cache(maxsize=1)
def _fetched(reference: Any) -> Any:
    return unpickled(ray.get(reference))


@dataclass
class Reply:
    """What a call on a worker gave, and what it had to tell the user."""

    value: Any = None
    error: AdcastError | None = None  # the user's, which needs no trace from a worker and no second try
    cause: BaseException | None = None  # of the error, since pickling drops it
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, call: Callable[[], Any], cores: int = 1, budget: int | None = None) -> "Reply":
        with cls().recording(cores, budget) as reply:
            reply.value = call()
        return reply

    @contextmanager
    def recording(self, cores: int = 1, budget: int | None = None) -> Iterator["Reply"]:
        with collected(silently=True) as findings, threads.limit(cores), memory.limit(budget):
            try:
                yield self
            except AdcastError as error:
                self.error = error
                self.cause = error.__cause__ if type(error.__cause__).__module__.startswith("adcast") else None
        self.findings = tuple(findings)

    def result(self) -> Any:
        """As if the call had been made here."""
        for finding in self.findings:
            tell(finding)
        if self.error:
            raise self.error from self.cause
        return self.value


def received(reference: Any) -> Any:
    """Wait for a pickled value."""
    with explaining_losses():
        return unpickled(ray.get(reference))


def mapped(function: Callable[[T], R], payloads: Iterable[Any], cores: int = 1) -> Iterator[R]:
    """A task for each pickled item, or reference to one. Ray starts it on a node that has the item, if it can."""
    task, work = ray.remote(num_cpus=cores)(_call), shared(function)
    for reference in _ahead((task.remote(work, payload, cores) for payload in payloads), cores):
        yield received(reference).result()


def _call(work: list[Any], payload: bytes, cores: int) -> bytes:
    return pickled(Reply.of(lambda: opened(work)(unpickled(payload)), cores))


def generated(generate: Callable[[T], Iterable[Any]], items: Iterable[T]) -> Iterator[Iterator[Any]]:
    """For each item, references to the values that it gives on a worker, as they come. An error follows its values."""
    task, work = ray.remote(_generate), shared(generate)

    def values(references: Iterator[Any]) -> Iterator[Any]:
        latest = next(references)
        for reference in references:
            yield latest
            latest = reference
        received(latest).result()

    return map(values, _ahead(task.remote(work, pickled(item)) for item in items))


def _generate(work: list[Any], payload: bytes) -> Iterator[bytes]:
    with Reply().recording() as reply:
        for value in opened(work)(unpickled(payload)):
            yield pickled(value)
    yield pickled(reply)


def _ahead(tasks: Iterator[T], cores: int = 1) -> Iterator[T]:
    """These tasks in order, with enough of the next ones started to keep every core busy."""
    most = _TASKS_PER_CORE * sum(working_nodes().values()) // cores
    started: deque[T] = deque()
    for task in tasks:
        started.append(task)
        if len(started) >= most:
            yield started.popleft()
    while started:
        yield started.popleft()


def on_each_node(call: Callable[[], R]) -> list[R]:
    task, work = ray.remote(_call), shared(lambda _: call())
    started = [task.options(label_selector={NODE_LABEL: node}).remote(work, pickled(0), 1) for node in working_nodes()]
    return [received(reference).result() for reference in started]


def working_nodes() -> dict[str, int]:
    """The cores of each node that has some, by its id."""
    cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
    if not any(cores.values()):
        raise AdcastError("no node of the Ray cluster has a processor to work on")
    return {node: count for node, count in sorted(cores.items()) if count}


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
