"""Uplift audiences: the users to treat, from the test or from another table, and their files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from adcast.audience.holdout import control_group, power_of
from adcast.audience.matching.directory import Directory
from adcast.audience.output import uploaded, written
from adcast.audience.tables import InputTable
from adcast.audience.upload import Upload, campaign_paths
from adcast.core.arrays import Doubles, Indices
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import warn
from adcast.data.dataset import Dataset
from adcast.data.declarations import Reading
from adcast.data.events.roll import Roll, id_keys
from adcast.data.join import joins_of
from adcast.data.source import Data, Source
from adcast.incrementality.costs import for_each_treatment
from adcast.incrementality.experiment import Experiment
from adcast.incrementality.options import LiftOptions, Stakes
from adcast.incrementality.people import Roster
from adcast.incrementality.targeting import Targeting, TargetingRule
from adcast.incrementality.uplift import TreatmentUplift
from adcast.scoring.batch import warn_of_mismatches
from adcast.scoring.mismatch import spread_sample
from adcast.scoring.model import TrainedModel
from adcast.training.options.settings import Settings


@dataclass(frozen=True)
class UpliftAudience:
    targeting: Targeting
    users: Indices  # the place in the directory of each row of its table
    directory: Directory
    source: str
    power: str | None

    def write(self, path: Path | None, platform: str | None) -> dict[Path, int]:
        """A platform gets a list for each treatment."""
        table = self.targeting.table
        if not (path and platform):
            return written(table, path)
        upload = Upload.of(platform, self.directory, self.source)
        if table.is_empty():
            raise AdcastError(f"cannot write {path}, since there is nobody to upload. {self.targeting.verdict}")
        treatments = table["treatment"].unique().sort().to_list()
        files: dict[Path, int] = {}
        for treatment, own_path in zip(treatments, campaign_paths(path, treatments), strict=True):
            own = (table["treatment"] == treatment).to_numpy()
            files |= uploaded(upload, self.users[own], table.filter(own), own_path)
        return files


@dataclass(frozen=True)
class UpliftAudiences:
    """All that it takes to choose an audience, at any cost or size."""

    experiment: Experiment
    model: TrainedModel
    uplifts: list[TreatmentUplift]
    costs: Doubles | None
    value: float | None
    asked: LiftOptions
    settings: Settings

    def choose(self, stakes: Stakes, data: Data = None) -> UpliftAudience:
        """Among the users of `data`, or else those of the test."""
        treatments, outcome = self.experiment.arms.treatments, self.experiment.outcomes[0]
        costs = self.costs if stakes.cost is None else for_each_treatment(stakes.cost, treatments)
        rule = TargetingRule(self.uplifts, outcome, costs, stakes.value or self.value, stakes.size)
        users, directory = (self.experiment.users, self.experiment.directory) if data is None else self._read(data)
        uplifts = self._own_uplifts if data is None else self._scored(users)
        chosen, given = rule.chosen(uplifts, rule.most_of(len(users)))

        columns: dict[str, Any] = {"treatment": pl.Series(treatments).gather(given), "uplift": uplifts[chosen, given]}
        columns["rank"] = np.arange(1, len(chosen) + 1)
        power = None
        if self.asked.held_share and len(chosen):
            held = np.isin(chosen, control_group(directory, chosen, self.asked.held_share, self.settings.seed))
            known = outcome.values[~np.isnan(outcome.values) & (self.experiment.arms.of_users == 0)]
            columns["holdout"], power = held, power_of(held, float(np.mean(known != 0)))["verdict"]
        cells = directory.table[chosen]
        if clash := columns.keys() & {cells.columns[0], *self.asked.keep}:
            raise AdcastError(f"cannot keep a column named {quoted(clash.pop())}, since the output has its own")
        table = cells.select(pl.first()).with_columns(**columns).with_columns(cells[name] for name in self.asked.keep)
        return UpliftAudience(rule.judged(table, len(users)), chosen, directory, users.name, power)

    @cached_property
    def _own_uplifts(self) -> Doubles:
        return self._scored(self.experiment.users)

    def _scored(self, users: Dataset) -> Doubles:
        """(users, treatments)"""
        return users.rows.column(self.model.scorers)

    def _read(self, data: Data) -> tuple[Dataset, Directory]:
        """Each user once, as the test's users were read."""
        like, encoding = self.experiment.users, self.settings.encoding
        table = InputTable(Source.of(data, encoding=encoding), joins_of(self.settings.join, encoding))
        roster = Roster.of(table, self.asked.id, self.asked.keep)
        users = Dataset.read(table.source, like.schema, like.sides, Reading(extras=roster.carried, encoding=encoding))
        warn_of_mismatches(self.model, users.name, list(map(spread_sample, users.rows)))
        cells = roster.cells(users)
        is_first = Roll.of(id_keys(cells[:, 0])).is_first
        if repeats := int((~is_first).sum()):
            warn(f"{users.name}: left out {repeats:,} rows whose {quoted(cells.columns[0])} is empty or a repeat")
        return users.subset(is_first), Directory(cells.filter(is_first), self.asked.region)
