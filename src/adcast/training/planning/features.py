"""From feature options to features."""

import re
from collections.abc import Sequence
from dataclasses import replace

from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.schema import find_name
from adcast.features.base import Feature, Features
from adcast.features.count_encoding import CountEncoding, DistinctCounts, Recency
from adcast.features.crosses import Binned, Crosses
from adcast.features.derived import Group
from adcast.features.histories.given import Histories
from adcast.features.lists import Lengths, TfIdf
from adcast.features.out_of_fold import Timing
from adcast.features.tally import Tally
from adcast.features.target_encoding import TargetEncoding
from adcast.training.options.features import FeatureOptions
from adcast.training.planning.survey import Survey

_ROWS_TO_DROP_SINGLES = 500_000  # in a larger log, values seen once would be most of a tally's table


def build_features(survey: Survey, wanted: FeatureOptions) -> Features:
    """Unfitted, in an order in which each finds the columns that it reads."""
    steps: list[Feature] = []
    histories = [name for step in survey.histories for name in step.lists]
    if lists := survey.dataset.schema.inputs.without(histories).lists:
        steps.append(Lengths(lists))
    steps += [TfIdf(name, wanted.terms) for name in lists_named(survey, wanted.tfidf)]
    steps += [TfIdf(n, wanted.terms, wanted.components, survey.settings.seed) for n in lists_named(survey, wanted.svd)]
    if crosses := tuple(group for group in _groups(survey, wanted.crosses) if len(group) > 1):
        steps.append(Crosses(crosses))
    steps += _tallies(survey, wanted)
    steps += [replace(step, gives_lists=True) for step in survey.histories]

    read = {source for column in Features(steps).derived for source in column.sources}
    if binned := tuple(number for number, category in survey.bins.items() if category in read):
        steps.insert(0, Binned(binned))
    return Features([*survey.first_features(), *steps])


def narrowed(features: Features, used: set[str]) -> list[Feature]:
    """Without the features, and the groups of a feature, whose columns no model reads."""
    kept: list[Feature] = []
    for step in features.steps:
        read = {column.sources for column in step.derived if column.name in used}
        if isinstance(step, CountEncoding | TargetEncoding | Recency | Crosses):
            if read:
                kept.append(replace(step, groups=tuple(group for group in step.groups if group in read)))
        elif isinstance(step, Histories):
            kept.append(replace(step, gives_lists=not used.isdisjoint(step.adds.lists)))
        elif read or not isinstance(step, Lengths | TfIdf | DistinctCounts):  # later features may read the others
            kept.append(step)
    return kept


def lists_named(survey: Survey, names: tuple[str, ...]) -> list[str]:
    lists = survey.dataset.schema.inputs.lists
    return list(lists) if names == ("all",) else [_known(name, lists, "list column") for name in names]


def timing_of(survey: Survey, wanted: FeatureOptions) -> Timing | None:
    """Which earlier rows a training row's counts and rates come from."""
    column = survey.dataset.schema.time
    if column is None:
        if wanted.delay is not None or wanted.recency:
            raise AdcastError("delay and recency need a time column; name it with --time")
        return None
    delay = survey.holdout.staleness(survey.dataset) if wanted.delay is None else wanted.delay
    # A row is learned only once its label is known, so nothing can be fresher than that.
    return Timing(column, max(delay, survey.dataset.label_delay), rolling=wanted.delay is not None)


def _tallies(survey: Survey, wanted: FeatureOptions) -> list[Tally]:
    timing = timing_of(survey, wanted)
    counts, rates = _groups(survey, wanted.counts), _groups(survey, wanted.rates)
    # Without times, counts are made on all rows and rates on a fold's, so they share a table only once saved.
    together = counts == rates and timing is not None
    min_count = 2 if len(survey.dataset) > _ROWS_TO_DROP_SINGLES else 1
    first_label = survey.dataset.schema.targets[:1]  # those of further labels follow the columns that models read
    pairs = [_distinct_pair(survey, text) for text in dict.fromkeys(wanted.distinct)]
    tallies = [
        CountEncoding(() if together else counts, timing, min_count),
        TargetEncoding(rates, timing, min_count, smoothing=wanted.smoothing, targets=first_label, with_counts=together),
        Recency(_groups(survey, wanted.recency), timing),
        DistinctCounts(tuple(group for _, group in pairs), timing, counted=tuple(other for other, _ in pairs)),
    ]
    return [tally for tally in tallies if tally.groups]


def _groups(survey: Survey, names: tuple[str, ...]) -> tuple[Group, ...]:
    """What the user's words stand for, with each set of columns once."""
    groups: list[Group] = []
    for name in names:
        if name in survey.columns.names:
            groups.append((_category(survey, name.strip()),))
        elif name == "all":
            groups += [(column,) for column in survey.columns.categories]
        elif name == "found":
            groups += survey.found
        else:
            groups.append(_cross(survey, name))
    return tuple({frozenset(group): group for group in groups}.values())


def _cross(survey: Survey, text: str) -> Group:
    return tuple(_category(survey, part.strip()) for part in text.split("*"))


def _distinct_pair(survey: Survey, text: str) -> tuple[str, Group]:
    parts = re.split(r"\s+per\s+", text, maxsplit=1)
    if len(parts) < 2:
        raise AdcastError(f"a distinct count is written `ad per user`, not {quoted(text)}")
    return _category(survey, parts[0]), _cross(survey, parts[1])


def _category(survey: Survey, name: str) -> str:
    """The category column that a name stands for: itself, or a number's bins."""
    if find_name(name, survey.columns.lists):
        raise AdcastError(f"column {quoted(name)} is a list; crosses, counts and rates take categories and numbers")
    if bins := find_name(name, survey.bins.values()):
        return bins
    found = _known(name, survey.columns.names, "column")
    return found if found in survey.columns.categories else survey.bins[found]


def _known(name: str, names: Sequence[str], what: str) -> str:
    if (found := find_name(name, names)) is None:
        hint = suggestion(name, names)
        raise AdcastError(f"features cannot use {quoted(name)}: the model has no such {what}; {hint}")
    return found
