"""Step three: from settings to a plan for each label. All have the same features."""

from collections.abc import Sequence
from dataclasses import replace

from adcast.core.arrays import Array
from adcast.core.rows import Layout
from adcast.data.dataset import Dataset
from adcast.features.derived import TALLIES
from adcast.features.target_encoding import TargetEncoding
from adcast.models.registry import is_network
from adcast.scoring.plan import Candidate, Plan
from adcast.training.options.settings import Settings
from adcast.training.planning.auto import as_network, auto_plan, sampling_in_words, share_of_negatives
from adcast.training.planning.columns import choose_columns
from adcast.training.planning.histories import with_histories
from adcast.training.planning.survey import Survey
from adcast.training.splitting import Holdout


def choose_plan(dataset: Dataset, holdout: Holdout, settings: Settings) -> Plan:
    survey = with_histories(Survey(dataset, holdout, settings))
    return auto_plan(survey) if settings.model == "auto" else plan_for(settings.members_of(settings.model), survey)


def plan_for(models: Sequence[str], survey: Survey) -> Plan:
    """The named models, each with every feature that was asked for."""
    settings = survey.settings
    if "deepgbm" in models and not (settings.counts or settings.rates):
        # Its trees need these to make anything of ids. They were not asked for, so models of ids do not get them.
        columns = choose_columns(survey, settings.but(counts=("all", "found"), rates=("all", "found")))
        for_ids = columns.for_ids.without(columns.features.named(*TALLIES))
    else:
        columns = choose_columns(survey, settings)
        for_ids = columns.for_ids
    candidates = [
        Candidate(name, name, settings.model_options[name], columns.read_by(name, for_ids), columns.for_trees)
        for name in dict.fromkeys(models)
    ]
    return columns.plan(candidates, settings.negatives)


def choose_plans(dataset: Dataset, holdout: Holdout, settings: Settings) -> list[Plan]:
    plan = _with_all_rates(choose_plan(dataset, holdout, settings), dataset)
    plans = [
        _sampled_for(dataset.for_label(place), _noting_blanks(plan, dataset.known(place), dataset.total), settings)
        for place in range(len(dataset.schema.targets))
    ]
    if settings.model == "auto" and dataset.schema.is_multi_task:
        return [_auto_for(place, own, settings) for place, own in enumerate(plans)]
    return plans


def _with_all_rates(plan: Plan, dataset: Dataset) -> Plan:
    """Whoever reads a past rate of the first label also reads that of each other label."""
    targets = dataset.schema.targets
    steps = [step.for_labels(targets) if isinstance(step, TargetEncoding) else step for step in plan.features]

    def widened(columns: Layout) -> Layout:
        further = (
            own.name
            for step in steps
            if isinstance(step, TargetEncoding)
            for place in range(1, len(targets))
            for first, own in zip(step.of_label(0), step.of_label(place), strict=True)
            if first.name in columns.numbers
        )
        return columns + Layout(numbers=tuple(further))

    candidates = [
        replace(one, id_columns=widened(one.id_columns), dense_columns=widened(one.dense_columns))
        for one in plan.candidates
    ]
    return replace(plan, features=steps, candidates=candidates)


def _auto_for(place: int, plan: Plan, settings: Settings) -> Plan:
    """Trees read the other labels' rates of single columns only. Those of crosses cost time, for no clear gain."""
    rates = [step for step in plan.features if isinstance(step, TargetEncoding)]
    crossed = {column.name for step in rates for column in step.derived if column.crossed and column.kind == "rate"}
    unwanted = crossed - {column.name for step in rates for column in step.of_label(place)}
    candidates = [
        _shared_if_network(one, settings)
        if is_network(one.model)
        else replace(one, dense_columns=one.dense_columns.without(unwanted))
        for one in plan.candidates
    ]
    return replace(plan, candidates=candidates)


def _shared_if_network(candidate: Candidate, settings: Settings) -> Candidate:
    """One `mmoe` for all labels takes the place of a `finalmlp` for each."""
    return as_network(candidate, "mmoe", settings) if candidate.model == "finalmlp" else candidate


def _noting_blanks(plan: Plan, known: Array, total: int) -> Plan:
    if known.all():
        return plan
    count = round(known.mean() * total)  # on a cluster, `known` is of a sample
    words = f"learned from the {count:,} rows that have this label, so its score is for a row that has it"
    return replace(plan, choices=[*plan.choices, words])


def _sampled_for(dataset: Dataset, plan: Plan, settings: Settings) -> Plan:
    """With the share of negative rows that suits this label."""
    negatives = settings.negatives if dataset.schema.target.objective == "binary" else None
    if settings.model != "auto":
        return replace(plan, negatives=negatives)
    negatives = negatives or share_of_negatives(dataset)
    choices = [choice for choice in plan.choices if choice not in sampling_in_words(plan.negatives)]
    return replace(plan, negatives=negatives, choices=choices + sampling_in_words(negatives))
