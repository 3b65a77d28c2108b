"""From Rows to scores: features, views, members and calibration."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.compute import threads
from adcast.core.keys import MISSING
from adcast.core.rows import Rows
from adcast.core.saved import saved, written_once
from adcast.features.base import Features
from adcast.features.views.view import View
from adcast.models.base import Model
from adcast.models.multi_task import TaskOutput
from adcast.scoring.calibration import Calibration, SegmentShifts, Weekend

BLOCK_ROWS = 4096  # their features stay in the cache from one step to the next, and threads take a block each

Done = dict[int, Any]  # for some rows: what each scorer, view and network has given, by its identity

written_once("scorer")


@saved("member")
@dataclass(frozen=True)
class Member:
    name: str
    model: Model
    view: int  # its place among the views, which members may share
    weight: float = 1.0
    fold: int | None = None  # the fold whose rows it has not learned, where there is a copy for each


@saved("scorer")
@dataclass(frozen=True)
class Scorer:
    features: Features
    views: list[View]
    members: list[Member]
    calibration: Calibration
    fixed: dict[str, int] = field(default_factory=dict)  # columns that are scored with one key, as a position is
    weekend: Weekend | None = None
    offset: float = 0.0  # log-odds added after calibration, which is fitted to the weights as members got them
    follows: tuple[int, ...] = ()  # the places of the labels that this one needs, as a purchase needs a click
    leaders: tuple["Scorer", ...] = ()  # the scorers of those labels; its scores are never above theirs
    segments: SegmentShifts | None = None

    def __call__(self, rows: Rows) -> Doubles:
        if len(rows.keys) > BLOCK_ROWS:
            return np.concatenate(threads.each(self, rows.chunks(BLOCK_ROWS)))
        return self.scores(self.extended(rows), {})

    def scores(self, extended: Rows, done: Done) -> Doubles:
        if id(self) not in done:
            scores = self._final(self.raw(extended, done))
            for leader in self.leaders:
                scores = np.minimum(scores, leader.scores(extended, done))
            done[id(self)] = scores
        return done[id(self)]

    def line(self, extended: Rows) -> Doubles:
        """The scores on the scale on which effects add up: log-odds, or the amounts themselves."""
        own = self._final.line(self.raw(extended))
        return np.min([own, *(leader.line(extended) for leader in self.leaders)], axis=0)

    @cached_property
    def _final(self) -> Calibration:
        return self.calibration.shifted(self.offset)

    def extended(self, rows: Rows) -> Rows:
        """The rows with their features."""
        return self.features.extend(self.with_fixed_keys(rows) if self.fixed else rows)

    def with_fixed_keys(self, rows: Rows) -> Rows:
        names = rows.layout.categories
        keys = np.array([self.fixed.get(name, MISSING) for name in names], np.uint64)
        return replace(rows, keys=np.where([name in self.fixed for name in names], keys, rows.keys))

    def of_fold(self, fold: int) -> "Scorer":
        """With only those members that have not learned this fold's rows."""
        copies = len({member.fold for member in self.members})
        own = [member for member in self.members if member.fold == fold]
        used = list(dict.fromkeys(member.view for member in own))
        members = [replace(member, view=used.index(member.view), weight=member.weight * copies) for member in own]
        return replace(self, views=[self.views[place] for place in used], members=members)

    def raw(self, extended: Rows, done: Done | None = None) -> Array:
        """The members' weighted scores, before calibration. `done` keeps what other labels' scorers can use again."""
        done = {} if done is None else done
        raw = np.dot(np.column_stack([self._shared(member, extended, done) for member in self.members]), self._weights)
        return sum((shifts(extended) for shifts in (self.weekend, self.segments) if shifts), raw)

    def _shared(self, member: Member, extended: Rows, done: Done) -> Array:
        """A view encodes the rows once, and a multi-task network runs once."""
        model, view = member.model, self.views[member.view]
        if id(view) not in done:
            done[id(view)] = view.encode(extended)
        if not isinstance(model, TaskOutput):
            return model.predict(done[id(view)])
        if id(model.network) not in done:
            done[id(model.network)] = model.network.predict(done[id(view)])
        return model.among(done[id(model.network)])

    @cached_property
    def _weights(self) -> Doubles:
        return np.array([member.weight for member in self.members])

    def unseen(self, rows: Rows) -> dict[str, int]:
        """For each column of categories or lists, the rows with a value that training did not make known."""
        extended = self.extended(rows)
        # Trees get a column with many values only through its count and rate.
        tallied = (
            one for one in self.features.derived if one.kind == "count" and one.sources[0] in rows.layout.categories
        )
        counts = {
            one.sources[0]: int(
                ((extended.number_column(one.name) == 0) & (rows.key_column(one.sources[0]) != MISSING)).sum()
            )
            for one in tallied
            if len(one.sources) == 1
        }
        ids_last = sorted(self.views, key=lambda view: bool(view.ids))  # their vocabularies are the fuller ones
        for view in {view.vocabulary.categories: view for view in ids_last}.values():
            counts |= view.vocabulary.unseen(extended)
        return {name: counts[name] for name in rows.layout.names if name in counts}
