"""How good an audience is, judged by where held-out seeds rank among everyone else."""

from typing import Any

import numpy as np

from adcast.core.arrays import Array
from adcast.metrics.scores import auc

_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)  # of all users: the sizes that are reported beside the one asked for
# Seeds are distinct if their AUC is above a half by this much, and by this many standard errors.
_LEAST_GAIN = 0.02
_SIGNIFICANT = 2.6


def quality(seeds: Array, others: Array, size: int) -> dict[str, Any]:
    """From scores. Recall is the share of seeds that an audience of that size would have reached."""
    ordered = np.sort(others)
    sizes = []
    for count in sorted({min(size, len(others)), *(max(1, round(share * len(others))) for share in _SHARES)}):
        cut = ordered[-count]
        above, tied = (ordered > cut).sum(), (ordered == cut).sum()
        recall = float((seeds > cut).mean() + (seeds == cut).mean() * (count - above) / tied)
        sizes.append({"size": count, "recall": recall, "lift": recall * len(others) / count})
    area = auc(np.concatenate((seeds, others)), np.arange(len(seeds) + len(others)) < len(seeds))
    error = np.sqrt((1 / len(seeds) + 1 / len(others)) / 12)  # of an AUC, were the scores random
    return {
        "seeds": len(seeds),
        "auc": area,
        "distinct": bool(area > 0.5 + max(_LEAST_GAIN, _SIGNIFICANT * error)),
        "sizes": sizes,
    }
