"""Ray itself, and how values travel between its workers."""

from typing import Any

from adcast.core.errors import import_extra

ray = import_extra("ray", "ray")


def packed(value: Any) -> bytes:
    """Ray's own passing of arrays makes them read-only, which compiled kernels refuse."""
    return ray.cloudpickle.dumps(value)


unpacked = ray.cloudpickle.loads
