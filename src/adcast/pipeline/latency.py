"""Choosing members that score one row within a time."""

import itertools
import statistics
import timeit
from collections.abc import Callable

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.errors import warn
from adcast.core.rows import Rows
from adcast.features.base import Features
from adcast.pipeline.workbench import Fitted

_PARSING = 1.5e-6  # seconds for each column of a dict
_HEADROOM = 0.6  # members run slower in turn than alone, since they push each other out of the cache


def affordable(
    fits: list[Fitted], features: Features, row: Rows, limit: float, blend: Callable[[list[int]], tuple[Doubles, float]]
) -> Doubles:
    """The weights of the best blend that keeps the limit here. `blend` gives some members' weights and loss."""
    extended = features.extend(row)
    shared = _seconds(lambda: features.extend(row)) + _PARSING * len(row.layout.names)
    costs = np.array([_seconds(lambda fit=fit: fit.model.predict(fit.view.encode(extended))) for fit in fits])  # type: ignore[misc]
    subsets = (list(c) for size in range(1, len(fits) + 1) for c in itertools.combinations(range(len(fits)), size))
    quick = [chosen for chosen in subsets if shared + costs[chosen].sum() <= _HEADROOM * limit]
    if not quick and shared + costs.min() > limit:
        warn(f"no member keeps max_latency; the fastest takes {(shared + costs.min()) * 1e3:.2f} ms for a row")
    return min(map(blend, quick or [[int(costs.argmin())]]), key=lambda found: found[1])[0]


def _seconds(work: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=31))
