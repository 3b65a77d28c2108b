"""From feature options to features. Each feature reads its own options; `features/registry.py` lists them."""

from dataclasses import replace

from adcast.core.errors import AdcastError
from adcast.features.base import Feature, Features
from adcast.features.context import FeatureContext, columns_named
from adcast.features.crosses import Binned
from adcast.features.out_of_fold import Timing
from adcast.features.registry import feature_classes
from adcast.features.target_encoding import with_timed_counts_merged
from adcast.training.options.features import FeatureOptions
from adcast.training.planning.survey import Survey


def build_features(survey: Survey, wanted: FeatureOptions) -> Features:
    """Unfitted, in an order in which each finds the columns that it reads."""
    context = _context(survey, wanted)
    requested = [step for kind in feature_classes().values() for step in kind.requested(wanted, context)]
    steps = with_timed_counts_merged(requested)
    steps += [replace(step, gives_lists=True) for step in survey.histories]
    if not survey.histories:
        for name in ("traits", "history_length"):
            wanted.refuse(name, "there are no histories; name the user's column with --user")

    read = {source for column in Features(steps).derived for source in column.sources}
    if binned := tuple(number for number, category in survey.bins.items() if category in read):
        steps.insert(0, Binned(binned))
    return Features([*survey.first_features(), *steps])


def narrowed(features: Features, used: set[str]) -> list[Feature]:
    """Without the features, and the parts of a feature, whose columns no model reads."""
    return [kept for step in features.steps if (kept := step.narrowed(used)) is not None]


def lists_named(survey: Survey, names: tuple[str, ...]) -> tuple[str, ...]:
    return columns_named(names, survey.dataset.schema.inputs.lists, "list column")


def timing_of(survey: Survey, wanted: FeatureOptions) -> Timing | None:
    """Which earlier rows a training row's counts and rates come from."""
    column = survey.dataset.schema.time
    if column is None:
        if wanted.delay is not None:
            raise AdcastError("delay needs a time column; name it with --time")
        return None
    delay = survey.holdout.staleness(survey.dataset) if wanted.delay is None else wanted.delay
    # A row is learned only once its label is known, so nothing can be fresher than that.
    return Timing(column, max(delay, survey.dataset.label_delay), rolling=wanted.delay is not None)


def _context(survey: Survey, wanted: FeatureOptions) -> FeatureContext:
    return FeatureContext(
        columns=survey.columns,
        input_lists=survey.dataset.schema.inputs.lists,
        history_lists=tuple(name for step in survey.histories for name in step.lists),
        bins=survey.bins,
        found=lambda: survey.found,
        timing=timing_of(survey, wanted),
        target=survey.dataset.schema.targets[0],
        rows=len(survey.dataset),
        seed=survey.settings.seed,
    )
