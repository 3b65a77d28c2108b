"""What the work may use: threads, memory, and other machines."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from pydantic import ByteSize, Field

from adcast.core.compute import memory, threads
from adcast.core.options import Options


class Resources(Options):
    threads: int | None = Field(None, ge=1, le=1024)
    """By default, one for each core."""
    memory: ByteSize | None = Field(None, ge=10**6)
    """The budget, such as `8GB`. By default, three quarters of what the machine or container allows."""
    cluster: str | None = None
    """The address of a Ray cluster."""

    @contextmanager
    def applied(self) -> Iterator[None]:
        with threads.limit(self.threads), memory.limit(self.memory), _connected(self.cluster):
            yield


def resources(
    *, threads: int | None = None, memory: int | str | None = None, cluster: str | None = None
) -> AbstractContextManager[None]:
    """Within this block, any work of adcast's keeps to these, as with the options of the same names."""
    return Resources.parse({"threads": threads, "memory": memory, "cluster": cluster}, "resources").applied()


def _connected(address: str | None) -> AbstractContextManager[None]:
    if address is None:
        return nullcontext()
    from adcast.cluster.connection import connected

    return connected(address)
