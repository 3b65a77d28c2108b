"""Models in order, with paired intervals, and the gate's verdict on two of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.rows import Scored
from adcast.core.schema import Target
from adcast.metrics.bootstrap import interval, resampled
from adcast.metrics.summary import summarise

_LOSSES = {"binary": "log_loss", "regression": "rmse", "quantile": "pinball_loss"}
_GATE_LEVEL = 0.9  # an interval's upper end then holds with 95% confidence


@dataclass(frozen=True)
class Entrant:
    name: str
    scored: Scored
    seconds: float | None = None  # of training, if it was trained for this comparison


@dataclass(frozen=True)
class Draws:
    """(resamples, entrants) of each metric."""

    auc: Doubles
    loss: Doubles

    @classmethod
    def of(cls, entrants: Sequence[Entrant], target: Target, seed: int) -> "Draws":
        draws = resampled([entrant.scored for entrant in entrants], target, seed)
        losses = draws[..., 1]
        return cls(draws[..., 0], np.sqrt(losses) if target.objective == "regression" else losses)


def leaderboard(entrants: Sequence[Entrant], draws: Draws, target: Target, first_leads: bool) -> list[dict[str, Any]]:
    """Best first, each with its gaps to the best, or with `first_leads` to the first."""
    metrics = [summarise(entrant.scored, target) for entrant in entrants]
    loss = _LOSSES[target.objective]
    order = sorted(range(len(entrants)), key=lambda place: (-(metrics[place].get("auc") or 0), metrics[place][loss]))
    leader = 0 if first_leads else order[0]

    def line(place: int) -> dict[str, Any]:
        gaps = {
            "against": entrants[leader].name,
            "auc_gap": interval(draws.auc[:, place] - draws.auc[:, leader]),
            f"{loss}_gap": interval(draws.loss[:, place] - draws.loss[:, leader]),
        }
        return {"model": entrants[place].name, "seconds": entrants[place].seconds} | metrics[place] | gaps

    return [line(place) for place in order]


def verdict(draws: Draws, margin: float) -> dict[str, Any]:
    """With 95% confidence, the challenger loses no more than `margin` of AUC, nor adds that share to the loss."""
    champion_loss = np.maximum(draws.loss[:, 0], np.finfo(float).tiny)
    auc_lost = interval(draws.auc[:, 0] - draws.auc[:, 1], _GATE_LEVEL)
    loss_added = interval(draws.loss[:, 1] / champion_loss - 1, _GATE_LEVEL)
    worst = {"auc_lost": auc_lost[1] if auc_lost else None, "loss_added": loss_added[1] if loss_added else None}
    return {"passed": all(value <= margin for value in worst.values() if value is not None), "margin": margin} | worst
