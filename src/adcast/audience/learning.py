"""Learning from seeds and unlabelled users, so that nobody is scored by a model that trained on them.

Unlabelled users are not negatives: a model that trained on them would push the best prospects down.
"""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from adcast.audience.members import MANY_SEEDS, plan_members
from adcast.audience.seeds import Campaign
from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute import threads
from adcast.core.io.progress import progress
from adcast.core.keys import key_of
from adcast.core.rows import Layout, Rows
from adcast.core.schema import Column, Target
from adcast.data.dataset import Dataset
from adcast.data.join import joined
from adcast.data.labels.splits import random_folds
from adcast.pipeline.fitting import Fitting
from adcast.pipeline.holdout import Holdout
from adcast.pipeline.pipeline import Pipeline
from adcast.pipeline.recipe import Recipe
from adcast.pipeline.scorer import Scorer
from adcast.pipeline.settings import Settings
from adcast.scoring.plan import Plan

_OTHERS_PER_SEED, _FEWEST_OTHERS, _MOST_OTHERS = 40, 4000, 150_000


@dataclass
class Learning:
    users: Dataset
    campaigns: list[Campaign]
    eligible: Array  # the users that may stand for everyone else
    settings: Settings
    options: Mapping[str, Any]

    @cached_property
    def campaign_column(self) -> str | None:
        taken = {column.name for column in self.users.schema.columns}
        names = ("campaign", "seed_campaign", "lookalike_seed_campaign")
        return next(name for name in names if name not in taken) if len(self.campaigns) > 1 else None

    @cached_property
    def fold_count(self) -> int:
        return self.settings.folds or (5 if self._seed_count >= MANY_SEEDS else 10)

    @cached_property
    def folds(self) -> Array:
        """Of every user, so that one in two campaigns is held out of both at once."""
        strata = np.zeros(len(self.users), np.int32)
        for number, campaign in enumerate(self.campaigns, 1):
            strata[campaign.users] = number
        return random_folds(strata, self.fold_count, self.settings.seed)

    @cached_property
    def pairs(self) -> dict[str, Array]:
        """The training rows: each campaign's seeds, and a sample of its other users."""
        random, parts = np.random.default_rng(self.settings.seed), []
        total = np.clip(_OTHERS_PER_SEED * self._seed_count, _FEWEST_OTHERS, max(_MOST_OTHERS, self._seed_count))
        claims = np.sqrt([len(campaign.users) for campaign in self.campaigns])
        for number, (campaign, count) in enumerate(zip(self.campaigns, total * claims / claims.sum(), strict=True)):
            pool = np.setdiff1d(np.flatnonzero(self.eligible), campaign.users, assume_unique=True)
            others = random.choice(pool, min(math.ceil(count), len(pool)), replace=False)
            users = np.concatenate((campaign.users, others))
            weights = np.concatenate((campaign.weights, np.ones(len(others))))
            parts.append((users, np.full(len(users), number), np.arange(len(users)) < len(campaign.users), weights))
        columns = [np.concatenate(part) for part in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return {
            name: column[order] for name, column in zip(("user", "campaign", "label", "weight"), columns, strict=True)
        }

    @cached_property
    def model(self) -> Pipeline:
        """It holds a copy of each member for each fold, and scores the chance of being a seed."""
        started, pairs, column = time.monotonic(), self.pairs, self.campaign_column
        columns = self.users.schema.columns + ((Column(column, "category"),) if column else ())
        schema = replace(
            self.users.schema, columns=columns, target=Target("seed"), time=None, group=column, weight=None
        )
        rows = self._with_campaign(self.users.cache.take(pairs["user"]), pairs["campaign"])
        rows.label, rows.weight = pairs["label"].astype(np.float32), pairs["weight"].astype(np.float32)
        data = Dataset(self.users.name, schema, self.users.sides, replace(rows, index=np.arange(len(rows))))
        holdout = Holdout(
            self.folds[pairs["user"]], self.fold_count, f"seeds and other users, in {self.fold_count} folds"
        )
        recipe = Recipe(data, holdout, self.settings.but(refit=False))
        plan: Plan = plan_members(recipe, self.options, column)
        model = Fitting(data, holdout, plan, recipe.settings, started + (self.settings.time_limit or math.inf)).run()
        sampled = (~pairs["label"]).sum() / (len(self.campaigns) * self.eligible.sum() - self._seed_count)
        calibration = model.scorer.calibration
        model.scorer.calibration = replace(calibration, shift=calibration.shift + math.log(sampled))
        model.scaling = replace(model.scaling, negatives=float(sampled))
        model.reference = type(model.reference).of(
            data, model.scorer(self.rows(self._some_users, 0)), self.settings.seed
        )
        model.record.seconds = time.monotonic() - started
        return model

    def rows(self, users: Indices, campaign: int | Indices) -> Rows:
        rows = self._with_campaign(self.users.cache.take(users), campaign)
        return joined(
            rows.select(replace(self.users.schema, time=None, group=None).layout + self._added), self.users.sides
        )

    def held_out_scores(self) -> Array:
        """(campaigns, users), each by the models of the user's own fold."""
        scores = np.empty((len(self.campaigns), len(self.users)), np.float32)
        scorers = [self._fold_scorer(fold) for fold in range(self.fold_count)]

        def score(part: tuple[int, Indices]) -> None:
            fold, users = part
            for campaign, own in enumerate(scores):
                own[users] = scorers[fold](self.rows(users, campaign))
            advance(len(users))

        parts = [
            (fold, users) for fold in range(self.fold_count) for users in _pieces(np.flatnonzero(self.folds == fold))
        ]
        with progress("scoring", len(self.users), "users") as advance:
            threads.each(score, parts)
        return scores

    def refined(self, users: Indices, campaign: int, scores: Array) -> Doubles:
        """Users who were in no fold's training can be scored by the models of all folds, which is steadier."""
        refined, fresh = scores.astype(np.float64), np.flatnonzero(~np.isin(users, self.pairs["user"]))
        for places in _pieces(fresh):
            refined[places] = self.model.scorer(self.rows(users[places], campaign))
        return refined

    @property
    def _seed_count(self) -> int:
        return sum(len(campaign.users) for campaign in self.campaigns)

    @property
    def _some_users(self) -> Indices:
        return np.arange(0, len(self.users), -(-len(self.users) // 3000))

    @property
    def _added(self) -> Layout:
        return Layout((self.campaign_column,) if self.campaign_column else ())

    def _fold_scorer(self, fold: int) -> Scorer:
        whole = self.model.scorer
        own = replace(whole, views=[], members=[])
        for member in whole.members[fold :: self.fold_count]:
            own.add(member.name, member.model, whole.views[member.view], member.weight * self.fold_count)
        return own

    def _with_campaign(self, rows: Rows, campaign: int | Indices) -> Rows:
        if not self.campaign_column:
            return rows
        keys = np.array([key_of(campaign.name) for campaign in self.campaigns], np.uint64)[campaign]
        return replace(
            rows, layout=rows.layout + self._added, keys=np.column_stack((rows.keys, np.broadcast_to(keys, len(rows))))
        )


def _pieces(places: Indices) -> list[Indices]:
    return [places[start : start + 16_384] for start in range(0, len(places), 16_384)]
