"""Step three: from settings to a plan."""

from collections.abc import Sequence

from adcast.data.dataset import Dataset
from adcast.features.derived import TALLIES
from adcast.scoring.plan import Candidate, Plan
from adcast.training.options.settings import Settings
from adcast.training.planning.auto import auto_plan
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
