"""From Rows to scores: features, views, members and calibration."""

import functools
from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.features.base import Features
from adcast.features.views.view import View
from adcast.models.base import Model
from adcast.pipeline.calibration import Calibration


@saved("member")
@dataclass
class Member:
    name: str
    model: Model
    view: int  # its place among the views, which members may share
    weight: float = 1.0


@saved("scorer")
@dataclass
class Scorer:
    features: Features
    views: list[View]
    members: list[Member]
    calibration: Calibration

    def __call__(self, rows: Rows) -> Doubles:
        return self.calibration(self.raw(self.features.extend(rows)))

    def raw(self, extended: Rows) -> Array:
        if len(self.members) == 1:
            return self.members[0].model.predict(self.views[0].encode(extended))
        batches = [view.encode(extended) for view in self.views]
        scores = (member.weight * member.model.predict(batches[member.view]) for member in self.members)
        return functools.reduce(np.add, scores)

    def unseen(self, rows: Rows) -> dict[str, int]:
        """For each column of categories or lists, the rows with a value that training did not make known."""
        extended = self.features.extend(rows)
        counts: dict[str, int] = {}
        for view in reversed(self.views):
            counts |= view.vocabulary.unseen(extended)
        return {name: counts[name] for name in rows.layout.names if name in counts}
