"""Learning from seeds and unlabelled users, so that nobody is scored by a model that trained on them.

Unlabelled users are not negatives: a model that trained on them would push the best prospects down.
"""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adcast.audience.members import MANY_SEEDS, plan_members, settings_for_seeds
from adcast.audience.seeds import Campaign
from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute import threads
from adcast.core.io.progress import progress
from adcast.core.keys import key_of
from adcast.core.rows import Layout, Rows
from adcast.core.schema import Column, Schema, Target
from adcast.data.dataset import Dataset
from adcast.data.join import joined
from adcast.data.labels.splits import random_folds
from adcast.scoring.model import TrainedModel
from adcast.scoring.reference import REFERENCE_ROWS, Reference
from adcast.training.options.settings import Settings
from adcast.training.planning.survey import Survey
from adcast.training.splitting import Holdout
from adcast.training.steps import fit_plan

# Other users are sampled, so that training time follows the seeds and not the table.
_OTHERS_PER_SEED = 40
_FEWEST_OTHERS, _MOST_OTHERS = 4000, 150_000
_FOLDS_FOR_FEW, _FOLDS_FOR_MANY = 10, 5  # with few seeds, each model should get nearly all
_USERS_AT_ONCE = 16_384


@dataclass(frozen=True)
class Population:
    """The users, and each campaign's seeds among them."""

    users: Dataset
    campaigns: list[Campaign]
    eligible: Array  # the users that may stand for everyone else

    @property
    def seed_count(self) -> int:
        return sum(len(campaign.users) for campaign in self.campaigns)

    @cached_property
    def campaign_column(self) -> str | None:
        """The column that is added to tell campaigns apart, if there are several."""
        taken = {column.name for column in self.users.schema.columns}
        names = ("campaign", "seed_campaign", "lookalike_seed_campaign")
        return next(name for name in names if name not in taken) if len(self.campaigns) > 1 else None

    @cached_property
    def schema(self) -> Schema:
        """That of the model, whose rows are pairs of a user and a campaign."""
        added = (Column(self.campaign_column, "category"),) if self.campaign_column else ()
        columns = self.users.schema.columns + added
        return replace(
            self.users.schema,
            columns=columns,
            target=Target("seed"),
            group=self.campaign_column,
            time=None,
            weight=None,
        )

    def unjoined(self, users: Indices, campaign: int | Indices) -> Rows:
        rows = self.users.cache.take(users)
        if not self.campaign_column:
            return rows
        keys = np.array([key_of(campaign.name) for campaign in self.campaigns], np.uint64)[campaign]
        all_keys = np.column_stack((rows.keys, np.broadcast_to(keys, len(rows))))
        return replace(rows, layout=rows.layout + Layout((self.campaign_column,)), keys=all_keys)

    def rows(self, users: Indices, campaign: int) -> Rows:
        """These users in one campaign, ready to be scored."""
        return joined(self.unjoined(users, campaign).select(self.schema.layout), self.users.sides)


@dataclass(frozen=True)
class Learned:
    population: Population
    model: TrainedModel  # it holds a copy of each member for each fold, and scores the chance of being a seed
    folds: Holdout  # of every user
    trained_on: Indices  # the users that some fold's models learned from

    def held_out_scores(self) -> Array:
        """(campaigns, users), each by the models of the user's own fold."""
        population, folds = self.population, self.folds
        scores = np.empty((len(population.campaigns), len(population.users)), np.float32)
        scorers = [self.model.scorer.of_fold(fold) for fold in range(folds.count)]

        def score(part: tuple[int, Indices]) -> None:
            fold, users = part
            for campaign, own in enumerate(scores):
                own[users] = scorers[fold](population.rows(users, campaign))
            advance(len(users))

        parts = [(fold, users) for fold in range(folds.count) for users in _pieces(np.flatnonzero(folds.folds == fold))]
        with progress("scoring", len(population.users), "users") as advance:
            threads.each(score, parts)
        return scores

    def refined(self, users: Indices, campaign: int, scores: Array) -> Doubles:
        """Users who were in no fold's training can be scored by the models of all folds, which is steadier."""
        refined = scores.astype(np.float64)
        for places in _pieces(np.flatnonzero(~np.isin(users, self.trained_on))):
            refined[places] = self.model.scorer(self.population.rows(users[places], campaign))
        return refined


def learn(population: Population, settings: Settings) -> Learned:
    """The steps of training, with seeds for labels and with folds by user."""
    started, deadline = time.monotonic(), settings.deadline()
    dataset, users = _sampled_pairs(population, settings.seed)
    folds = _folds_by_user(population, settings)
    holdout = replace(folds, folds=folds.folds[users])
    settings = settings_for_seeds(dataset, settings)
    plan = plan_members(Survey(dataset, holdout, settings), population.campaign_column)
    model = fit_plan(dataset, holdout, plan, settings, deadline)

    all_others = len(population.campaigns) * population.eligible.sum() - population.seed_count
    model = model.corrected_for(float(np.count_nonzero(dataset.labels == 0) / all_others))
    typical = np.arange(0, len(population.users), math.ceil(len(population.users) / REFERENCE_ROWS))
    reference = Reference.of(dataset, model.scorer(population.rows(typical, 0)), settings.seed)
    record = replace(model.record, seconds=time.monotonic() - started)
    return Learned(population, replace(model, reference=reference, record=record), folds, users)


def _folds_by_user(population: Population, settings: Settings) -> Holdout:
    """Every user has a fold, so that one in two campaigns is held out of both at once."""
    count = settings.folds or (_FOLDS_FOR_MANY if population.seed_count >= MANY_SEEDS else _FOLDS_FOR_FEW)
    strata = np.zeros(len(population.users), np.int32)
    for number, campaign in enumerate(population.campaigns, 1):
        strata[campaign.users] = number
    return Holdout(random_folds(strata, count, settings.seed), count, f"seeds and other users, in {count} folds")


def _sampled_pairs(population: Population, seed: int) -> tuple[Dataset, Indices]:
    """The training rows, which are each campaign's seeds and a sample of its other users; and each row's user."""
    random = np.random.default_rng(seed)
    seeds = population.seed_count
    total = np.clip(_OTHERS_PER_SEED * seeds, _FEWEST_OTHERS, max(_MOST_OTHERS, seeds))
    claims = np.sqrt([len(campaign.users) for campaign in population.campaigns])
    parts = []
    for number, (campaign, count) in enumerate(zip(population.campaigns, total * claims / claims.sum(), strict=True)):
        pool = np.setdiff1d(np.flatnonzero(population.eligible), campaign.users, assume_unique=True)
        others = random.choice(pool, min(math.ceil(count), len(pool)), replace=False)
        both = np.concatenate((campaign.users, others))
        is_seed = np.arange(len(both)) < len(campaign.users)
        parts.append((both, np.full(len(both), number), is_seed, np.append(campaign.weights, np.ones(len(others)))))
    columns = [np.concatenate(part) for part in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    users, campaigns, labels, weights = (column[order] for column in columns)
    rows = replace(
        population.unjoined(users, campaigns),
        label=labels.astype(np.float32),
        weight=weights.astype(np.float32),
        index=np.arange(len(users)),
    )
    return Dataset(population.users.name, population.schema, population.users.sides, rows), users


def _pieces(places: Indices) -> list[Indices]:
    return [places[start : start + _USERS_AT_ONCE] for start in range(0, len(places), _USERS_AT_ONCE)]
