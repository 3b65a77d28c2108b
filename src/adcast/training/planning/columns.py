"""Which columns each kind of model reads, once the features are chosen."""

from dataclasses import dataclass, replace

from adcast.core.rows import Layout
from adcast.features.base import Features
from adcast.features.derived import TALLIES, name_of
from adcast.scoring.plan import Candidate, Plan
from adcast.training.options.features import FeatureOptions
from adcast.training.planning.cycles import idle_cycles
from adcast.training.planning.features import build_features, lists_named, narrowed, timing_of
from adcast.training.planning.histories import in_words, lists_to_leave_out
from adcast.training.planning.selection import useless_numbers
from adcast.training.planning.survey import Survey


@dataclass(frozen=True)
class Columns:
    features: Features  # unfitted
    for_ids: Layout  # for sparse models and networks
    for_trees: Layout
    choices: list[str]  # what was decided for the user, in words

    def read_by(self, model: str, for_ids: Layout) -> Layout:
        """Only networks with attention read the items of histories one by one."""
        return for_ids + Layout(lists=tuple(self.features.named("history"))) if model in ("din", "mmoe") else for_ids

    def plan(self, candidates: list[Candidate], negatives: float | None, choices: tuple[str, ...] = ()) -> Plan:
        """A plan for these candidates, with only the features that they read."""
        used = {name for candidate in candidates for name in candidate.columns}
        return Plan(narrowed(self.features, used), candidates, [*self.choices, *choices], negatives)


def choose_columns(survey: Survey, wanted: FeatureOptions) -> Columns:
    features = build_features(survey, wanted)
    unread = features.named("bin", "history") + lists_to_leave_out(survey)
    columns = (survey.dataset.schema.inputs + features.adds).without(unread)
    choices = [in_words(step) for step in survey.histories]
    if wanted.search and "found" in (*wanted.crosses, *wanted.counts, *wanted.rates, *wanted.recency):
        choices.append(f"crosses found: {', '.join(map(name_of, survey.found)) or 'none'}")
    if features.named(*TALLIES) and (timing := timing_of(survey, wanted)):
        choices.append(f"counts and rates are trained {_span(timing.delay)} stale")

    if idle := idle_cycles(survey):
        choices.append(f"left out {' and '.join(idle)}: the label shows no such cycle")
        columns = columns.without(idle)

    added = [name for name in columns.numbers if name not in survey.columns.numbers]
    if wanted.select and added:
        useless = useless_numbers(survey, features, columns, added)
        choices.append(f"selection kept {len(added) - len(useless)} of {len(added)} added numbers")
        columns = columns.without(useless)

    asked_lengths = lists_named(survey, wanted.lengths)
    trees_only = [c.name for c in features.derived if c.kind == "length" and c.sources[0] not in asked_lengths]
    trees_only += features.named("match", "summary")
    for_ids = _without_time(columns.without(trees_only), features, survey.dataset.schema.time)
    return Columns(features, for_ids, columns, choices)


def _without_time(columns: Layout, features: Features, time: str | None) -> Layout:
    """All later rows would fall in the last bin of the time, whose noise would then shift every score."""
    if time is None or len(columns.names) == 1:
        return columns
    hours = [column.name for column in features.derived if column.kind == "hour" and column.sources == (time,)]
    return replace(columns, numbers=tuple(name for name in columns.numbers if name not in (time, *hours)))


def _span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} seconds"
