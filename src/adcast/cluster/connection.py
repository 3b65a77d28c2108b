"""Joining a Ray cluster, and the two kinds of `Workers` on it: for rows on the driver, and for distributed rows."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from adcast.cluster.data_parallel import Job, as_tasks, on_all_nodes
from adcast.cluster.local import without_cloud_probes
from adcast.cluster.remote_calls import (
    Reply,
    explaining_losses,
    fetched,
    pickled,
    ray,
    result_of,
    unpickled,
    working_nodes,
)
from adcast.cluster.shards import Shards
from adcast.core.arrays import Ids
from adcast.core.compute import workers
from adcast.core.errors import AdcastError, import_extra
from adcast.models.base import Model, Task
from adcast.models.neural.model import Network

T = TypeVar("T")
R = TypeVar("R")


_CHUNKS_PER_CORE = 8  # at a time, which bounds the memory of the machine that reads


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


@dataclass
class Cluster(workers.Workers):
    """For rows that the driver holds. Those that stay on the workers are `Blocks`."""

    remote = True

    def __post_init__(self) -> None:
        self.cores = list(working_nodes().values())

    def stream(self, function: Callable[[T], R], chunks: Iterable[T]) -> Iterator[R]:
        shared, rest = ray.put(pickled(function)), iter(chunks)

        def work(row: dict[str, Any]) -> dict[str, Any]:
            return row | {"payload": _applied([shared], row["payload"], 1)}

        while window := list(map(pickled, itertools.islice(rest, _CHUNKS_PER_CORE * sum(self.cores)))):
            rows = [{"place": place, "payload": payload} for place, payload in enumerate(window)]
            with explaining_losses():
                done = ray.data.from_items(rows, override_num_blocks=len(rows)).map(work).take_all()
            yield from (unpickled(row["payload"]).result() for row in sorted(done, key=lambda row: row["place"]))

    def tasks(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        shared, cores = ray.put(pickled(function)), min(self.cores)
        task = ray.remote(num_cpus=cores)(_applied)
        running: deque[Any] = deque()
        for item in items:
            running.append(task.remote([shared], pickled(item), cores))
            if len(running) == len(self.cores):
                yield result_of(running.popleft())
        yield from map(result_of, running)

    def train(self, trainer: Any, history: list[dict[str, float]]) -> None:
        from adcast.cluster.ray_train import train_on_all_nodes

        train_on_all_nodes(trainer, history)


def _applied(shared: list[Any], payload: bytes, cores: int) -> bytes:
    return pickled(Reply.of(lambda: fetched(shared[0])(unpickled(payload)), cores))


class DataParallel(workers.Workers):
    """For rows that stay on the workers, where all nodes fit each model. The driver fits its own samples itself."""

    def fit(self, model: Model, task: Task) -> None:
        _change(model, task, lambda own: model.fit(own))

    def update(self, model: Model, task: Task, origins: Ids) -> None:
        _change(model, task, lambda own: model.update(own, origins))


def _change(model: Model, task: Task, change: Callable[[Task], None]) -> None:
    """Each worker makes the change to its own copy of the model, and the driver's becomes the first worker's."""
    if not isinstance(task.train, Shards):
        change(task)
        return

    def work(own: Task) -> Model:
        change(own)
        return model

    changed = on_all_nodes(work, task, _launcher_for(model))
    vars(model).clear()
    vars(model).update(vars(changed))


def _launcher_for(model: Model) -> Callable[[Job], None]:
    if not isinstance(model, Network):
        return as_tasks
    from adcast.cluster.ray_train import under_ray_train  # it imports PyTorch

    return under_ray_train
