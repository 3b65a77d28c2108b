"""From Rows to scores: features, views, members and calibration."""

import functools
from dataclasses import dataclass, field, replace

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
    fixed: dict[str, int] = field(default_factory=dict)  # columns that are scored with one key, as a position is

    def __call__(self, rows: Rows) -> Doubles:
        return self.calibration(self.raw(self.extended(rows)))

    def extended(self, rows: Rows) -> Rows:
        for name, key in self.fixed.items():
            rows = replace(rows, keys=rows.keys.copy())
            rows.keys[:, rows.layout.categories.index(name)] = key
        return self.features.extend(rows)

    def add(self, name: str, model: Model, view: View, weight: float) -> None:
        if not any(known is view for known in self.views):
            self.views.append(view)
        self.members.append(Member(name, model, [known is view for known in self.views].index(True), weight))

    def raw(self, extended: Rows) -> Array:
        if len(self.members) == 1:
            return self.members[0].model.predict(self.views[0].encode(extended))
        batches = [view.encode(extended) for view in self.views]
        scores = (member.weight * member.model.predict(batches[member.view]) for member in self.members)
        return functools.reduce(np.add, scores)

    def unseen(self, rows: Rows) -> dict[str, int]:
        """For each column of categories or lists, the rows with a value that training did not make known."""
        extended = self.extended(rows)
        counts: dict[str, int] = {}
        ids_last = sorted(self.views, key=lambda view: bool(view.ids))  # their vocabularies are the fuller ones
        for view in {view.vocabulary.categories: view for view in ids_last}.values():
            counts |= view.vocabulary.unseen(extended)
        return {name: counts[name] for name in rows.layout.names if name in counts}
