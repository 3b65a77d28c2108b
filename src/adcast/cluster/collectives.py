"""All-reduce and all-gather among the workers of a team, by PyTorch's Gloo. Nothing passes through the driver."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import distributed
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from adcast.cluster.remote_calls import ray
from adcast.core.arrays import Array
from adcast.core.compute.team import Team
from adcast.models.base import Checkpoints

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS = 0.1


class ProcessGroup(Team):
    """The members of this process's `torch.distributed` group."""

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


@contextmanager
def process_group(shared: Checkpoints, name: str, rank: int, size: int) -> Iterator[Team]:
    """Form a team. Its first member opens a store to meet at, and leaves its address in `shared` under `name`."""
    if rank:
        while not (address := shared.load(name)):
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        store = TCPStore(*address)
    else:
        store = TCPStore(ray.util.get_node_ip_address(), 0, is_master=True, wait_for_workers=False)
        shared.offer(name, lambda: (store.host, store.port))
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    try:
        yield ProcessGroup()
    finally:
        distributed.destroy_process_group()
