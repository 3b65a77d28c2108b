"""One pass of fitted members over further rows."""

from collections.abc import Sequence
from dataclasses import replace

from adcast.core.compact.rows import compacted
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
) -> None:
    """The rows already have their features. Members that learn online are changed in place, with their views."""
    kept = Stream(compacted(extended.where(sampling.keeps)).chunks)
    for place, view in enumerate(views):
        models = [member.model for member in members if member.view == place and member.model.learns_online]
        if models and any(map(len, kept)):
            origins = view.grow(kept)
            task = Task(kept.spread(view.encode).spool(), None, view.space, target.objective, target.quantile)
            for number, model in enumerate(models):
                model.update(replace(task, seed=seed + number), origins)
