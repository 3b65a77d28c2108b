"""Joining a cluster, and its Workers: chunks on Ray Data, slices as tasks, and networks under Ray Train."""

import functools
import itertools
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from adcast.cluster.parcels import packed, ray, unpacked
from adcast.core.compute import threads, workers
from adcast.core.errors import AdcastError, import_extra

T = TypeVar("T")
R = TypeVar("R")


_CHUNKS_PER_CORE = 8  # at a time, which bounds the memory of the machine that reads


@contextmanager
def connected(address: str) -> Iterator[None]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ours = not ray.is_initialized()
    try:
        if ours:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
    except (ConnectionError, ValueError) as error:
        raise AdcastError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        context = import_extra("ray.data", "ray").DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        with workers.employing(Cluster(list(filter(None, cores)))):
            yield
    finally:
        if ours:
            ray.shutdown()


@dataclass
class Cluster(workers.Workers):
    cores: list[int]  # of each node

    def __post_init__(self) -> None:
        if not self.cores:
            raise AdcastError("no node of the Ray cluster has a processor to work on")

    def stream(self, function: Callable[[T], R], chunks: Iterable[T]) -> Iterator[R]:
        shared, rest = ray.put(packed(function)), iter(chunks)

        def work(row: dict[str, Any]) -> dict[str, Any]:
            return row | {"parcel": _applied([shared], row["parcel"], 1)}

        while window := list(map(packed, itertools.islice(rest, _CHUNKS_PER_CORE * sum(self.cores)))):
            rows = [{"place": place, "parcel": parcel} for place, parcel in enumerate(window)]
            done = ray.data.from_items(rows, override_num_blocks=len(rows)).map(work).take_all()
            yield from (_result(row["parcel"]) for row in sorted(done, key=lambda row: row["place"]))

    def tasks(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        shared, cores = ray.put(packed(function)), min(self.cores)
        task = ray.remote(num_cpus=cores)(_applied)
        running: deque[Any] = deque()
        for item in items:
            running.append(task.remote([shared], packed(item), cores))
            if len(running) == len(self.cores):
                yield _result(ray.get(running.popleft()))
        yield from map(_result, ray.get(list(running)))

    def train(self, trainer: Any, history: list[dict[str, float]]) -> None:
        from adcast.cluster.networks import train_together

        train_together(trainer, history, len(self.cores), min(self.cores))


def _applied(shared: list[Any], parcel: bytes, cores: int) -> bytes:
    try:
        with threads.limit(cores):
            return packed(_fetched(shared[0])(unpacked(parcel)))
    except AdcastError as error:  # the user's mistake, which needs no trace from a worker
        return packed(error)


@functools.lru_cache(maxsize=1)
def _fetched(reference: Any) -> Any:
    return unpacked(ray.get(reference))


def _result(parcel: bytes) -> Any:
    if isinstance(result := unpacked(parcel), AdcastError):
        raise result
    return result
