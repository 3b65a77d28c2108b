"""One pass of fitted members over further rows."""

from collections.abc import Sequence
from dataclasses import replace

from adcast.core.compact.rows import kept
from adcast.core.compute import workers
from adcast.core.rows import Rows
from adcast.core.schema import Target
from adcast.core.stream import Stream
from adcast.features.views.view import View
from adcast.models.base import Task
from adcast.scoring.presentation import NegativeSampling
from adcast.scoring.scorer import Member


def learn(
    members: Sequence[Member],
    views: Sequence[View],
    extended: Stream[Rows],
    sampling: NegativeSampling,
    target: Target,
    seed: int,
    resumes: bool = False,
) -> None:
    """The rows already have their features. Members that learn online are changed in place, with their views."""
    rows = kept(extended.where(sampling.keeps))
    for place, view in enumerate(views):
        models = [member.model for member in members if member.view == place and member.model.learns_online]
        if models and any(rows.results(len)):
            origins = view.grow(rows)
            task = Task(rows.encoded(view.encode), None, view.space, target.objective, target.quantile, resumes=resumes)
            for number, model in enumerate(models):
                workers.current().update(model, replace(task, seed=seed + number), origins)
