"""The limits that a container, or any other control group of Linux, sets on this process."""

import functools
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIPS = Path("/proc/self/cgroup")


@functools.cache
def cores() -> float:
    """How many cores' worth of time it may use. Infinite if there is no quota."""
    quotas = [_numbers(folder, "cpu.max") for folder in _folders("")]
    quotas += [_numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us") for folder in _folders("cpu")]
    return min((quota[0] / quota[1] for quota in quotas if quota and quota[0] > 0), default=math.inf)


@functools.cache
def memory() -> float:
    """In bytes. Infinite if there is no limit."""
    limits = [_numbers(folder, "memory.max") for folder in _folders("")]
    limits += [_numbers(folder, "memory.limit_in_bytes") for folder in _folders("memory")]
    return min((limit[0] for limit in limits if limit), default=math.inf)


def _folders(controller: str) -> Iterator[Path]:
    """The process's group and each one above it, whose limits hold too. Version 2 has one unnamed controller."""
    group = Path("/")
    with suppress(OSError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                group = Path(path)
    return (_ROOT / controller / own.relative_to("/") for own in (group, *group.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """Those in these files. None if a file is absent or says "max"."""
    try:
        return [int(word) for name in names for word in (folder / name).read_text().split()]
    except (OSError, ValueError):
        return []
