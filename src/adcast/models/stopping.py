"""Early stopping, for every model that learns in epochs."""

import math
from dataclasses import dataclass

from adcast.core.arrays import Floats
from adcast.core.errors import AdcastError
from adcast.metrics.scores import auc
from adcast.models.base import Task

DIVERGED = "training diverged; lower learning_rate"


@dataclass
class Stopping:
    task: Task
    history: list[dict[str, float]]

    @property
    def since_best(self) -> int:
        return self.history[::-1].index(best_entry(self.history)) if self.history else 0

    def record(self, epoch: float, train_loss: float | None, valid_scores: Floats | None) -> bool:
        """Add an entry to the history, and say whether it is the best so far."""
        entry, valid, team = {"epoch": epoch}, self.task.valid, self.task.team
        if train_loss is not None:
            entry["train_loss"] = train_loss
        if valid is not None and valid_scores is not None:
            entry["valid_loss"] = team.mean(self.task.loss(valid_scores, valid), valid.weight)
            if self.task.objective == "binary" and not self.task.space.heads:
                entry["valid_auc"] = team.mean(auc(valid_scores, valid.label, valid.weight), valid.weight)
        loss = entry.get("valid_loss", train_loss or 0.0)
        if not math.isfinite(loss) and (valid is None or not self.history):
            raise AdcastError(DIVERGED)
        self.history.append(entry)
        return not self.since_best


def best_entry(history: list[dict[str, float]]) -> dict[str, float]:
    scored = [entry for entry in history if math.isfinite(entry.get("valid_loss", math.nan))]
    return min(scored, key=lambda entry: entry["valid_loss"]) if scored else history[-1]


def in_epochs(count: float) -> str:
    return "1 epoch" if count == 1 else f"{count:.3g} epochs"
