"""Learning from seeds and unlabelled users, in folds, so that every seed has a score from models that never saw it."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from adcast.audience.members import SEEDS_TO_STOP_EARLY, plan_members, settings_for_seeds
from adcast.audience.population import Population, users_within
from adcast.audience.study import Study
from adcast.core.arrays import Array, Indices
from adcast.core.compute import threads
from adcast.core.io.progress import progress
from adcast.data.dataset import Dataset
from adcast.data.splits import random_folds
from adcast.scoring.model import TrainedModel
from adcast.scoring.ranking import Ranking
from adcast.scoring.reference import REFERENCE_ROWS, Reference
from adcast.training.options.settings import Settings
from adcast.training.planning.survey import Survey
from adcast.training.splitting import Holdout
from adcast.training.steps import fit_plans

# Other users are sampled, so that training time follows the seeds and not the table.
_OTHERS_PER_SEED, _FEWEST_OTHERS_PER_SEED = 40, 10
_FEWEST_OTHERS, _MOST_OTHERS = 4000, 150_000
_FOLDS_FOR_FEW, _FOLDS_FOR_MANY = 10, 5  # with few seeds, each model should get nearly all
_PAIRS_TO_RANK_BY, _FEWEST_TO_RANK_BY = 10_000, 500  # users and campaigns in all, and users for one campaign


@dataclass(frozen=True)
class Learned:
    study: Study
    model: TrainedModel  # it holds a copy of each member for each fold, and scores the chance of being a seed
    folds: Holdout  # of every user

    def held_out_scores(self, population: Population) -> Array:
        """(campaigns, users), each by the models of the user's own fold."""
        folds = self.folds
        scores = np.empty((len(population.campaigns), len(population.users)), np.float32)
        scorers = [self.model.scorer.of_fold(fold) for fold in range(folds.count)]

        def score(part: tuple[int, Indices]) -> None:
            fold, users = part
            for campaign, own in enumerate(scores):
                own[users] = scorers[fold](population.rows(users, campaign))
            advance(len(users))

        of_folds = (np.flatnonzero(folds.folds == fold) for fold in range(folds.count))
        parts = [(fold, users) for fold, own in enumerate(of_folds) for users in population.pieces(own)]
        with progress("scoring", len(population.users), "users") as advance:
            threads.each(score, parts)
        return scores


def learn(study: Study, settings: Settings, remember: bool) -> Learned:
    """The steps of training, with seeds for labels and with folds by user. `remember` is as the option."""
    started, deadline = time.monotonic(), settings.deadline()
    population = study.then
    dataset, users = _sampled_pairs(population, settings.seed)
    folds = _folds_by_user(population, settings)
    holdout = replace(folds, folds=folds.folds[users])
    settings = settings_for_seeds(dataset, settings)
    plan = plan_members(Survey(dataset, holdout, settings), population.campaign_column)
    model = fit_plans(dataset, holdout, [plan], settings, deadline)

    all_others = len(population.campaigns) * population.eligible.sum() - population.seed_count
    model = model.corrected_for(float(np.count_nonzero(dataset.labels == 0) / all_others))
    model = _with_typical_users(model, study.now, settings.seed)
    model = model.recording(seconds=time.monotonic() - started)
    recipe = study.users.recipe(study.now.users if remember else None)
    return Learned(study, replace(model, events=recipe), folds)


def _with_typical_users(model: TrainedModel, population: Population, seed: int) -> TrainedModel:
    """The model with a record of how all users look and score. Training saw too many seeds for that."""
    campaigns, everyone = population.campaigns, np.flatnonzero(population.eligible)
    count = min(len(everyone), max(_PAIRS_TO_RANK_BY // len(campaigns), _FEWEST_TO_RANK_BY))
    shuffled = np.random.default_rng(seed).choice(everyone, count, replace=False)
    scores = {one.name: population.scores(model.scorer, np.sort(shuffled), n) for n, one in enumerate(campaigns)}
    # An audience has none of its own seeds, so a user is ranked among the others.
    others = {one.name: population.others(n) for n, one in enumerate(campaigns)}
    of_others = {name: own[others[name][np.sort(shuffled)]] for name, own in scores.items()}
    users = round(np.mean([own.sum() for own in others.values()]))
    ranking = Ranking.of(users, population.campaign_column, of_others)

    typical = np.sort(shuffled[:REFERENCE_ROWS])
    rows = population.unjoined(typical, np.arange(len(typical)) % len(campaigns))
    reference = Reference.of(population.dataset(rows), np.concatenate(list(scores.values())), seed)
    return replace(model, reference=reference, ranking=ranking)


def _folds_by_user(population: Population, settings: Settings) -> Holdout:
    """Every user has a fold, so that one in two campaigns is held out of both at once."""
    count = settings.folds or (_FOLDS_FOR_MANY if population.seed_count >= SEEDS_TO_STOP_EARLY else _FOLDS_FOR_FEW)
    strata = np.zeros(len(population.users), np.int32)
    for number, campaign in enumerate(population.campaigns, 1):
        strata[campaign.users] = number
    return Holdout(random_folds(strata, count, settings.seed), count, f"seeds and other users, in {count} folds")


def _sampled_pairs(population: Population, seed: int) -> tuple[Dataset, Indices]:
    """The training rows, which are each campaign's seeds and a sample of its other users; and each row's user."""
    random = np.random.default_rng(seed)
    seeds = population.seed_count
    affordable = max(users_within(population.users, _MOST_OTHERS), _FEWEST_OTHERS_PER_SEED * seeds)
    total = max(min(_OTHERS_PER_SEED * seeds, affordable, max(_MOST_OTHERS, seeds)), _FEWEST_OTHERS)
    claims = np.sqrt([len(campaign.users) for campaign in population.campaigns])
    parts = []
    for number, (campaign, count) in enumerate(zip(population.campaigns, total * claims / claims.sum(), strict=True)):
        pool = np.flatnonzero(population.others(number))
        others = random.choice(pool, min(math.ceil(count), len(pool)), replace=False)
        both = np.concatenate((campaign.users, others))
        is_seed = np.arange(len(both)) < len(campaign.users)
        parts.append((both, np.full(len(both), number), is_seed, np.append(campaign.weights, np.ones(len(others)))))
    columns = [np.concatenate(part) for part in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    users, campaigns, labels, weights = (column[order] for column in columns)
    rows = population.unjoined(users, campaigns).labelled(labels[:, None], weights).but(index=np.arange(len(users)))
    return population.dataset(rows), users
