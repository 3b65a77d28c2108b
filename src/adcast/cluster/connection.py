"""Joining a Ray cluster, and the `Workers` on it."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from adcast.cluster.blocks import Blocks
from adcast.cluster.local import without_cloud_probes
from adcast.cluster.remote_calls import generated, lost, mapped, on_each_node, pickled, ray, received, working_nodes
from adcast.cluster.shards import Shards
from adcast.core.arrays import Ids
from adcast.core.compute import workers
from adcast.core.errors import AdcastError
from adcast.core.findings import note
from adcast.core.io.locations import is_remote
from adcast.core.io.progress import progress
from adcast.core.rows import Batch
from adcast.models.base import Model, Task
from adcast.models.deepgbm.model import DeepGBM
from adcast.models.neural.model import Network
from adcast.models.sparse.base import SparseModel
from adcast.models.trees.lightgbm import LightGBM

if TYPE_CHECKING:
    from adcast.cluster.data_parallel import TrainWorkers

T = TypeVar("T")
R = TypeVar("R")

FEWEST_TO_SEND = 300_000  # rows that the driver holds; it fits fewer itself, such as its samples
_FEWEST_TO_VALIDATE = 500  # rows in a shard; with fewer, every node gets them all
_JOIN_THE_CLUSTER = (
    "adcast has to run on one of its nodes. `ray start --address HOST:PORT --num-cpus 0` makes this machine one, "
    "and `ray job submit` runs a command on the head"
)

_joined: list["Cluster"] = []  # a process joins one cluster at a time, and inner blocks share it


@contextmanager
def connected(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _join(address)
        if not _joined:
            _joined.append(Cluster())
            stack.callback(lambda: _joined.pop().close())
        with workers.employing(_joined[0]):
            yield


def _join(address: str) -> None:
    if address.startswith("ray://"):
        raise AdcastError(f"cannot work on the Ray cluster at {address} as a client: {_JOIN_THE_CLUSTER}")
    try:
        with without_cloud_probes():  # the address `local` starts a node
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise AdcastError(f"cannot join the Ray cluster at {address} ({error}); {_JOIN_THE_CLUSTER}") from error


class Cluster(workers.Workers):
    remote = True

    def __init__(self) -> None:
        self._team: TrainWorkers | None = None
        self._one_at_a_time = threading.Lock()  # a fit takes all nodes

    def stream(self, function: Callable[[T], R], chunks: Iterable[T]) -> Iterator[R]:
        return mapped(function, map(pickled, chunks))

    def tasks(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return mapped(function, map(pickled, items), cores=min(working_nodes().values()))

    def chained(self, generate: Callable[[T], Iterable[R]], items: Iterable[T]) -> Iterator[R]:
        return (received(value) for values in generated(generate, items) for value in values)

    def stored(self, generate: Callable[[T], Iterable[Any]], items: Iterable[T]) -> tuple[Blocks, list[Any]]:
        return Blocks.read(generate, items)

    def reach(self, files: Sequence[Path]) -> bool:
        def sizes() -> list[int | None]:
            return [file.stat().st_size if os.access(file, os.R_OK) else None for file in files if not is_remote(file)]

        here = sizes()
        return all(there == here for there in on_each_node(sizes))

    def fit(self, model: Model, task: Task) -> None:
        self._change(model, task, lambda own: model.fit(own))

    def update(self, model: Model, task: Task, origins: Ids) -> None:
        self._change(model, task, lambda own: model.update(own, origins))

    def close(self) -> None:
        if team := self._team:
            self._team = None
            team.stop()

    def _change(self, model: Model, task: Task, change: Callable[[Task], None]) -> None:
        """Each node makes the change to its own copy of the model, and the driver's becomes the first node's."""
        rows: Batch | Shards = task.train
        are_few = len(rows) < (workers.FEWEST_ROWS if isinstance(rows, Shards) else FEWEST_TO_SEND)
        if are_few or not _is_data_parallel(model):
            if isinstance(rows, Shards) and not are_few:
                note(f"{type(model).__name__} learns on one machine, so this one keeps the encoded rows on its disk")
            with workers.employing(workers.Workers() if are_few else self):
                change(replace(task, train=rows.gathered()) if isinstance(rows, Shards) else task)
            return

        def work(own: Task) -> Model:
            change(own)
            return model

        train = rows if isinstance(rows, Shards) else Shards.sent(rows)
        valid = None if task.valid is None else _validation_shards(task.valid, len(train.parts))
        with self._one_at_a_time, progress(f"fitting on {len(train.parts)} nodes"):
            changed = self._team_of(len(train.parts)).fit(work, task, train, valid)
        vars(model).clear()
        vars(model).update(vars(changed))

    def _team_of(self, size: int) -> "TrainWorkers":
        from adcast.cluster.data_parallel import TrainWorkers  # it imports PyTorch, which scoring does without

        nodes = dict(list(working_nodes().items())[:size])
        if len(nodes) < size:
            raise lost(RuntimeError(f"the rows were sharded among {size} nodes, and {len(nodes)} are left"))
        if self._team and (self._team.nodes != nodes or self._team.busy or self._team.ended.done()):
            self.close()
        self._team = self._team or TrainWorkers(nodes)
        return self._team


def _is_data_parallel(model: Model) -> bool:
    """A network of the user's own may be unknown on the nodes."""
    is_ours = type(model).__module__.startswith("adcast.")
    return is_ours and isinstance(model, SparseModel | LightGBM | Network) and not isinstance(model, DeepGBM)


def _validation_shards(valid: Batch, size: int) -> Shards:
    if len(valid) >= _FEWEST_TO_VALIDATE * size:
        return Shards.sent(valid)
    return Shards([[ray.put(pickled(valid))]] * size, len(valid))
