"""An additive model for each campaign. A sum of terms cannot say that one campaign's customers like other things."""

from dataclasses import dataclass, field, replace

import numpy as np

from adcast.core.arrays import Floats
from adcast.core.options import Options
from adcast.core.rows import Batch, Space
from adcast.core.saved import saved
from adcast.models.additive.model import Additive, AdditiveOptions
from adcast.models.base import Model, Task

GROUPED = "additive.grouped"
_FIRST_KNOWN_ID = 2  # after the first field's slots for missing and unseen values


@saved(GROUPED)
@dataclass
class GroupedAdditive(Model):
    """The first field of ids tells each row's group."""

    options_type = AdditiveOptions
    objectives = ("binary",)

    parts: dict[int, Additive] = field(default_factory=dict)
    otherwise: float = 0.0  # the score in a group that had nothing to learn from

    def fit(self, task: Task) -> None:
        self.otherwise = task.best_constant()
        groups = task.train.ids[:, 0]
        for group in np.unique(groups[(task.train.label > 0) & (groups >= _FIRST_KNOWN_ID)]).tolist():
            self.parts[group] = Additive(self.options)
            self.parts[group].fit(replace(task, train=task.train.take(np.flatnonzero(groups == group)), valid=None))

    def predict(self, batch: Batch) -> Floats:
        scores = np.full(len(batch), self.otherwise, np.float32)
        groups = batch.ids[:, 0]
        for group in self.parts.keys() & set(np.unique(groups).tolist()):
            rows = np.flatnonzero(groups == group)
            scores[rows] = self.parts[group].predict(batch.take(rows))
        return scores

    def microseconds(self, space: Space) -> float:
        return max((part.microseconds(space) for part in self.parts.values()), default=0.0)

    def settled(self) -> Options:
        return self.options
