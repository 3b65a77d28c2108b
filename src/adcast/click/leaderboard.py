"""Models in order, with paired intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from adcast.core.arrays import Indices
from adcast.core.rows import Scored
from adcast.core.schema import Target
from adcast.metrics.gaps import LOSSES, Estimate, Estimates
from adcast.metrics.summary import summarise

_ENDS = (0.025, 0.975)


@dataclass(frozen=True)
class Entrant:
    name: str
    scored: Scored
    seconds: float | None = None  # of training, if it was trained for this comparison


def leaderboard(entrants: Sequence[Entrant], users: Indices, target: Target, first_leads: bool) -> list[dict[str, Any]]:
    """Best first, each with its gaps to the best, or with `first_leads` to the first."""
    metrics = [summarise(entrant.scored, target) for entrant in entrants]
    estimates = [Estimates.of(entrant.scored, users, target) for entrant in entrants]
    loss = LOSSES[target.objective]
    order = sorted(range(len(entrants)), key=lambda place: (-(metrics[place].get("auc") or 0), metrics[place][loss]))
    leader = 0 if first_leads else order[0]

    def line(place: int) -> dict[str, Any]:
        gaps = {
            "against": entrants[leader].name,
            "auc_gap": _interval(estimates[place].auc, estimates[leader].auc),
            f"{loss}_gap": _interval(estimates[place].loss, estimates[leader].loss),
        }
        return {"model": entrants[place].name, "seconds": entrants[place].seconds} | metrics[place] | gaps

    return [line(place) for place in order]


def _interval(own: Estimate | None, leaders: Estimate | None) -> list[float] | None:
    return list(map(own.less(leaders).bound, _ENDS)) if own and leaders else None
