"""What outlives a team's workers, so that after a failure they go on from the last epoch, in the time that is left."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from adcast.cluster.parcels import packed, ray, unpacked
from adcast.models.base import Checkpoints


class Mailbox:
    def __init__(self, seconds: float) -> None:
        self.parcels: dict[str, bytes] = {}
        self.deadline = time.monotonic() + seconds

    @classmethod
    def started(cls, seconds: float) -> Any:
        """An actor on the driver's node, without which nothing goes on anyway."""
        here = ray.get_runtime_context().get_node_id()
        strategy = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(here, soft=True)
        return ray.remote(num_cpus=0, scheduling_strategy=strategy)(cls).remote(seconds)

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def put(self, name: str, parcel: bytes) -> None:
        self.parcels[name] = parcel

    def get(self, name: str) -> bytes | None:
        return self.parcels.get(name)


@dataclass
class Kept(Checkpoints):
    mailbox: Any
    writes: bool = True

    def load(self, stage: str) -> Any:
        parcel = ray.get(self.mailbox.get.remote(stage))
        return parcel and unpacked(parcel)

    def offer(self, stage: str, state: Callable[[], Any], final: bool = False) -> None:
        if self.writes:
            ray.get(self.mailbox.put.remote(stage, packed(state())))
