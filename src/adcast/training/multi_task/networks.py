"""Multi-task networks. Each is fitted once, for all labels, and is an Output among every label's members."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from adcast.core.arrays import Array
from adcast.core.rows import Head, Rows, Space
from adcast.core.schema import Target
from adcast.core.stream import Stream
from adcast.data.dataset import Dataset
from adcast.features.views.view import View
from adcast.metrics.scores import logit, mean
from adcast.models.multi_task import TaskOutput
from adcast.models.registry import is_multi_task
from adcast.scoring.outcomes import Outcome
from adcast.scoring.plan import Candidate, Plan
from adcast.scoring.presentation import NegativeSampling, Standardisation
from adcast.scoring.scorer import Member, Scorer
from adcast.training.cross_validation import Fit, fit
from adcast.training.folds import Fold, Folds
from adcast.training.multi_task.funnel import leaders_of
from adcast.training.online import learn
from adcast.training.options.settings import Settings
from adcast.training.refitting import Fitted, may_learn_held_out_rows

_MOST_UNEVEN = 0.5  # log-odds by which weighing the classes alike may raise a follower more than its leader


@dataclass(frozen=True)
class AllLabels(NegativeSampling):
    """Presents rows with a column of labels and of weights for each label.

    Only rows in which nothing happened are sampled. Weights make up for that, since no one shift would suit all labels.
    """

    standardisations: Sequence[Standardisation] = ()

    @classmethod
    def of(cls, labels: Sequence[Folds | Outcome]) -> Self:
        return cls(max(one.sampling.share for one in labels), [one.standardisation for one in labels])

    def __call__(self, rows: Rows) -> Rows:
        centres, spreads = np.array([(one.centre, one.spread) for one in self.standardisations], np.float32).T
        as_read = rows.weight * self.standardisations[0].usual_weights(rows.outcomes[:, 0])
        usual = [one.usual_weights(own) for one, own in zip(self.standardisations, rows.outcomes.T, strict=True)]
        weights = as_read * np.where(_eventful(rows), np.float32(self.share), np.float32(1))
        labels = np.nan_to_num((rows.outcomes - centres) / spreads)
        return rows.but(label=labels, weight=weights[:, None] / np.column_stack(usual) * ~np.isnan(rows.outcomes))

    def keeps(self, rows: Rows) -> Array:
        return super().keeps(rows.but(label=_eventful(rows), weight=rows.weight.max(axis=1)))


def _eventful(rows: Rows) -> Array:
    return np.asarray(np.nan_to_num(rows.outcomes).any(axis=1))


@dataclass(frozen=True)
class _JointFold(Fold):
    heads: tuple[Head, ...] = ()
    _fits: dict[object, Fit] = field(default_factory=dict, init=False)

    def _space(self, view: View) -> Space:
        return replace(super()._space(view), heads=self.heads)

    def fit_for(self, place: int, shift: float, candidate: Candidate, seed: int, deadline: float) -> Fit:
        """The first label to ask has the network fitted."""
        if (key := (candidate.name, candidate.options, seed)) not in self._fits:
            self._fits[key] = fit(candidate, self, seed, deadline)
        whole = self._fits[key]
        network, scores = whole.model, whole.scores
        output = TaskOutput(
            None, network.history, network.choices, network.cut_short, network=network, place=place, shift=shift
        )
        if self.valid:
            scores = output.among(scores)[self.valid.column(lambda rows: ~np.isnan(rows.outcomes[:, place]))]
        return replace(whole, model=output, scores=scores)


def sharing_networks(labels: list[Folds], shared: Folds, plans: Sequence[Plan]) -> list[Folds]:
    """Each label's folds, such that fitting a joint network on one fits it for all."""
    if not any(is_multi_task(candidate.model) for plan in plans for candidate in plan.candidates):
        return labels
    present = AllLabels.of(labels)
    heads = heads_of(shared.dataset, present.standardisations)

    def for_all(fold: Fold) -> _JointFold:
        train, valid = fold.train.map(present), fold.valid.map(present) if fold.valid else None
        return _JointFold(
            fold.schema, train, valid, fold.derived, present, fold.early_stopping, fold.checkpoints, heads=heads
        )

    whole, validating = for_all(shared.whole), [for_all(fold) for fold in shared.validating]

    def linked(place: int, folds: Folds) -> Folds:
        def link(fold: Fold, joint: _JointFold) -> Fold:
            return replace(fold, fit_jointly=partial(joint.fit_for, place, -folds.sampling.correction))

        return replace(folds, whole=link(folds.whole, whole), validating=list(map(link, folds.validating, validating)))

    return [linked(place, folds) for place, folds in enumerate(labels)]


def learn_held_out_rows(fitted: Sequence[Fitted], shared: Folds, settings: Settings, deadline: float) -> None:
    """For joint networks that were not fitted again. They had to wait until every label had weighed them."""
    if not may_learn_held_out_rows(shared.holdout, settings, deadline):
        return
    fits = (trial.fits[0] for one in fitted if one.folds.holdout.count for trial in one.ensemble.trials)
    validated = {id(fit.model.network) for fit in fits if isinstance(fit.model, TaskOutput)}
    networks = networks_of([one.scorer for one in fitted])
    behind = [(member, view) for member, view in networks if id(member.model) in validated]
    holdout = shared.holdout  # a cluster's workers are sent all that the next line names
    unlearned = shared.whole.train.where(lambda rows: ~holdout.trains(0, rows))
    learn_jointly(behind, unlearned, AllLabels.of([one.folds for one in fitted]), settings.seed, resumes=True)


def networks_of(scorers: Sequence[Scorer]) -> list[tuple[Member, View]]:
    """Each joint network once, as a member of its own, with its view."""
    found = {
        id(member.model.network): (Member(member.name, member.model.network, view=0), scorer.views[member.view])
        for scorer in scorers
        for member in scorer.members
        if isinstance(member.model, TaskOutput)
    }
    return list(found.values())


def learn_jointly(
    networks: Sequence[tuple[Member, View]],
    extended: Stream[Rows],
    present: AllLabels,
    seed: int,
    resumes: bool = False,
) -> None:
    """One pass over further rows, in place."""
    for member, view in networks:
        learn([member], [view], extended.map(present), present, Target(), seed, resumes)


def heads_of(dataset: Dataset, standardisations: Sequence[Standardisation]) -> tuple[Head, ...]:
    heads = []
    for place, target in enumerate(dataset.schema.targets):
        own, follows = dataset.for_label(place), _leader_of(place, dataset, standardisations)
        if target.objective == "binary":
            given = 1.0 if follows is None else _rate(dataset, follows, standardisations[follows], among=place)
            start = float(logit(_rate(dataset, place, standardisations[place], among=place) / given))
        elif target.objective == "quantile":
            amount = np.quantile(own.labels, target.quantile, weights=own.weights, method="inverted_cdf")
            start = float(amount - standardisations[place].centre) / standardisations[place].spread
        else:
            start = 0.0
        heads.append(Head(target.column, target.objective, target.quantile, start, follows))
    return tuple(heads)


def _rate(dataset: Dataset, place: int, standardisation: Standardisation, among: int) -> float:
    """That of one label in the rows that have the label `among`, under the weights that the network gets."""
    own = dataset.for_label(place)
    return mean(own.labels, own.weights / standardisation.usual_weights(own.labels) * dataset.known(among))


def _leader_of(place: int, dataset: Dataset, standardisations: Sequence[Standardisation]) -> int | None:
    """The rarest label that this one needs, and that is still the likelier under the weights that the network gets."""
    own = standardisations[place].offset
    leaders = (one for one in leaders_of(place, dataset) if standardisations[one].offset - own <= _MOST_UNEVEN)
    return next(leaders, None)
