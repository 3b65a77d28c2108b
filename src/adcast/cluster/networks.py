"""The one trainer on every node at once. Each has its share of the rows, and all take the same steps."""

from typing import Any

from adcast.cluster.teams import together
from adcast.models.base import Task
from adcast.models.neural.trainer import Trainer


def train_together(trainer: Trainer, history: list[dict[str, float]]) -> None:
    """Leave `trainer` and `history` as its own `fit` would."""
    network, options, bias = trainer.network, trainer.options, trainer.bias

    def work(task: Task) -> Any:
        own, entries = Trainer(network, options, task, bias), []
        own.fit(entries)
        return own.snapshot(), entries

    snapshot, history[:] = together(work, trainer.task)
    trainer.restore(snapshot)
