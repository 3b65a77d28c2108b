"""Joining a cluster, and its Workers: chunks on Ray Data, slices as tasks, and fits under Ray Train."""

import functools
import itertools
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from unittest import mock

from adcast.cluster.parcels import Outcome, explaining_losses, packed, ray, result_of, unpacked
from adcast.core.compute import workers
from adcast.core.errors import AdcastError, import_extra

T = TypeVar("T")
R = TypeVar("R")


_CHUNKS_PER_CORE = 8  # at a time, which bounds the memory of the machine that reads


def without_cloud_probes() -> AbstractContextManager[Any]:
    """A head node that is started within this block has no API server.

    Even with the dashboard and usage statistics off, that process asks the clouds' metadata addresses who hosts it.
    """
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    return mock.patch("ray._private.node.Node.start_api_server")


@contextmanager
def connected(address: str) -> Iterator[None]:
    ours = not ray.is_initialized()
    try:
        if ours:
            with without_cloud_probes():  # the address `local` starts a node
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
    except (ConnectionError, ValueError) as error:
        raise AdcastError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        context = import_extra("ray.data", "ray").DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        with workers.employing(Cluster()):
            yield
    finally:
        if ours:
            ray.shutdown()


def working_nodes() -> dict[str, int]:
    """The cores of each node that has some, by its id."""
    cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
    if not any(cores.values()):
        raise AdcastError("no node of the Ray cluster has a processor to work on")
    return {node: count for node, count in cores.items() if count}


def on_a_worker(call: Callable[[], R]) -> R:
    return result_of(ray.remote(_called).remote(packed(call)))


def on_each_node(call: Callable[[], R]) -> list[R]:
    task, on_node = ray.remote(_called), ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    started = [
        task.options(scheduling_strategy=on_node(node, soft=True)).remote(packed(call)) for node in working_nodes()
    ]
    return list(map(result_of, started))


@dataclass
class Cluster(workers.Workers):
    """For rows that the driver holds. Those that stay on the workers are `Blocks`."""

    remote = True

    def __post_init__(self) -> None:
        self.cores = list(working_nodes().values())

    def stream(self, function: Callable[[T], R], chunks: Iterable[T]) -> Iterator[R]:
        shared, rest = ray.put(packed(function)), iter(chunks)

        def work(row: dict[str, Any]) -> dict[str, Any]:
            return row | {"parcel": _applied([shared], row["parcel"], 1)}

        while window := list(map(packed, itertools.islice(rest, _CHUNKS_PER_CORE * sum(self.cores)))):
            rows = [{"place": place, "parcel": parcel} for place, parcel in enumerate(window)]
            with explaining_losses():
                done = ray.data.from_items(rows, override_num_blocks=len(rows)).map(work).take_all()
            yield from (unpacked(row["parcel"]).result() for row in sorted(done, key=lambda row: row["place"]))

    def tasks(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        shared, cores = ray.put(packed(function)), min(self.cores)
        task = ray.remote(num_cpus=cores)(_applied)
        running: deque[Any] = deque()
        for item in items:
            running.append(task.remote([shared], packed(item), cores))
            if len(running) == len(self.cores):
                yield result_of(running.popleft())
        yield from map(result_of, running)

    def train(self, trainer: Any, history: list[dict[str, float]]) -> None:
        from adcast.cluster.networks import train_together

        train_together(trainer, history)


def _called(call: bytes) -> bytes:
    return packed(Outcome.of(unpacked(call)))


def _applied(shared: list[Any], parcel: bytes, cores: int) -> bytes:
    return packed(Outcome.of(lambda: fetched(shared[0])(unpacked(parcel)), cores))


@functools.lru_cache(maxsize=1)
def fetched(reference: Any) -> Any:
    """A value that many tasks share, which a worker unpacks once."""
    return unpacked(ray.get(reference))
