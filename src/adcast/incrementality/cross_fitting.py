"""Cross-fitting: a model of some label of the users, with each user's score from a copy that never saw them.

Every model here trains for a fixed length. One that stopped early would have looked at the users that it scores.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.findings import collected
from adcast.core.options import Options
from adcast.core.rows import Layout
from adcast.core.schema import Target
from adcast.data.dataset import Dataset
from adcast.data.splits import random_folds
from adcast.incrementality.experiment import Experiment
from adcast.models.trees.lightgbm import LightGBMOptions
from adcast.models.uplift.glm import GLM, GLMOptions
from adcast.scoring.plan import Candidate, Plan
from adcast.scoring.scorer import Scorer
from adcast.training.folds import prepare
from adcast.training.options.settings import Settings
from adcast.training.planning.columns import choose_columns
from adcast.training.planning.survey import Survey
from adcast.training.splitting import Holdout
from adcast.training.steps import fit_ensemble

_FOLDS, _FOLDS_FOR_MANY, _MANY_USERS = 5, 3, 200_000
_FEWEST_CODES, _MOST_CODES = 3, 32  # whole numbers with that many values may be codes, and so are categories too
_SMALLEST_LEAF, _EVENTS_IN_A_LEAF, _SHARE_OF_A_LEAF = 50, 10, 0.1  # the last is of a leaf's even share of the users
_ENCODING = {"max_categories": 32, "max_tokens": 100}
_TREES = _ENCODING | {"max_bin": 63, "feature_fraction": 1.0, "learning_rate": 0.15}
BASE_MODELS: dict[str, tuple[str, Options]] = {
    "linear": (GLM, GLMOptions(**_ENCODING)),
    "trees": ("lightgbm", LightGBMOptions(**_TREES, leaves=12)),
    # Effects are far fainter than outcomes. So these have few splits that stand out from the noise, or random ones.
    "steps": ("lightgbm", LightGBMOptions(**_TREES, leaves=4, min_gain=6)),
    "smooth": ("lightgbm", LightGBMOptions(**_TREES, leaves=6, extra_trees=True)),
}
_FEWEST_TREES, _MOST_TREES, _TREES_A_ROOT = 12, 100, 0.5  # their number grows as the square root of the events


@dataclass(frozen=True)
class CrossFit:
    scorer: Scorer  # with one member, which has learned from all users unless it was asked not to
    raw: Doubles  # that member's score of each user, from the other folds

    @property
    def held_out(self) -> Doubles:
        """As chances, or in the label's own unit."""
        return self.scorer.calibration(self.raw)


@dataclass(frozen=True)
class CrossFitter:
    users: Dataset
    holdout: Holdout
    plan: Plan  # the features, which read no label and so are the same for every model
    columns: Layout
    settings: Settings

    @classmethod
    def of(cls, experiment: Experiment, settings: Settings) -> "CrossFitter":
        """Each fold gets an even share of each arm, and of its first outcome."""
        outcome, users = experiment.outcomes[0], experiment.users
        strata = 2 * experiment.arms.of_users + (np.nan_to_num(outcome.values) != 0)
        count = settings.folds or (_FOLDS if len(users) <= _MANY_USERS else _FOLDS_FOR_MANY)
        holdout = Holdout(random_folds(strata, count, settings.seed), count, f"all users, in {count} folds")
        settings = settings.but(model="lightgbm", early_stopping=False)
        labelled = _labelled(users, outcome.values, np.ones(len(users)), outcome.is_binary)
        survey = Survey(labelled, holdout, settings)
        found = choose_columns(survey, settings)
        columns = found.for_trees
        amounts = [n for n in columns.numbers if not _FEWEST_CODES <= survey.sizes.get(n, 0) <= _MOST_CODES]
        columns = replace(columns, categories=columns.without(amounts).categories)
        candidate = Candidate(GLM, *BASE_MODELS["linear"], columns, columns)
        return cls(users, holdout, found.plan([candidate], negatives=None), columns, settings)

    def fit(self, base: str, labels: Doubles, weights: Array, is_binary: bool = False, keep: bool = True) -> CrossFit:
        """Users with no weight or no label are scored, but not learned from. With `keep`, it is fitted on all too."""
        dataset = _labelled(self.users, labels, weights, is_binary)
        model, options = BASE_MODELS[base]
        if isinstance(options, LightGBMOptions):
            options = _sized(options, dataset.labels[dataset.weights > 0])
        plan = replace(self.plan, candidates=[Candidate(base, model, options, self.columns, self.columns)])
        settings = self.settings.but(refit=keep)
        with collected(silently=True):  # what training says of its weights and labels is about ours, not the user's
            fitted = fit_ensemble(prepare(dataset, self.holdout, plan, settings), plan, settings, math.inf)
        assert fitted.ensemble.raw is not None
        return CrossFit(fitted.scorer, fitted.ensemble.raw[:, 0].astype(np.float64))

    def centred(self, scores: Doubles) -> Doubles:
        """Within each fold. A fold's mean score is that of the other folds' labels, so it tells of its own."""
        folds = self.holdout.folds
        return scores - (np.bincount(folds, scores) / np.bincount(folds))[folds]


def _labelled(users: Dataset, labels: Doubles, weights: Array, is_binary: bool) -> Dataset:
    schema = replace(users.schema, targets=(Target("uplift", "binary" if is_binary else "regression"),))
    return replace(users, schema=schema, cache=users.cache.labelled(labels[:, None], weights * ~np.isnan(labels)))


def _sized(options: LightGBMOptions, labels: Array) -> LightGBMOptions:
    """Where a few large labels hold most of the variance, as with rare outcomes, a leaf needs room for several."""
    centred = labels - labels.mean(dtype=np.float64)
    users_an_event = np.mean(centred**4) / max(np.mean(centred**2) ** 2, 1e-30)  # the kurtosis: about 1 / rate
    leaf = max(_EVENTS_IN_A_LEAF * users_an_event, _SHARE_OF_A_LEAF * len(labels) / options.leaves)
    trees = _TREES_A_ROOT * math.sqrt(len(labels) / max(users_an_event, 1))
    trees = _MOST_TREES if options.min_gain else int(np.clip(trees, _FEWEST_TREES, _MOST_TREES))
    return options.but(trees=trees, min_leaf=max(int(min(leaf, len(labels) / 8)), _SMALLEST_LEAF))
