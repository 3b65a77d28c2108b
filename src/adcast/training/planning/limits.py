"""What `auto` allows its two dearest members: a network's time to train, and ffm's room in the file."""

from dataclasses import replace

import numpy as np

from adcast.models.registry import is_network
from adcast.models.sparse.ffm import FFM
from adcast.scoring.plan import Candidate
from adcast.training.planning.columns import Columns
from adcast.training.planning.survey import Survey

# A network's work is counted in embeddings looked up. This much takes one core about a minute.
_MOST_WORK = 200_000_000
_WORK_OF_THE_LAYERS = 50  # for each row
_FEWEST_EPOCHS = 3  # two to learn, and one at a lowered rate
_ROWS_TO_LEARN_IN_ONE = 10_000_000  # such an epoch has 2,000 steps, and so does for those two
_ENOUGH_EPOCHS = 8  # early stopping seldom takes more

# For all labels' factors together. Most would go to rare values, which trees know from their counts and rates.
_FACTOR_BYTES, _FACTOR_BYTES_FOR_A_ROW = 30_000_000, 150


def within_limits(candidate: Candidate, survey: Survey, columns: Columns, rows: float) -> Candidate:
    """`rows` are those that models learn from. What the user has set stays."""
    if is_network(candidate.model):
        limits = _fewer_epochs(candidate, survey, columns, rows)
    else:
        limits = _fewer_ids(candidate, survey, rows) if candidate.model == "ffm" else {}
    given = survey.settings.model_options[candidate.model].model_fields_set
    return (
        replace(candidate, options=candidate.options.but(**limits))
        if limits and given.isdisjoint(limits)
        else candidate
    )


def _fewer_epochs(candidate: Candidate, survey: Survey, columns: Columns, rows: float) -> dict[str, object]:
    """Where epochs are dear, each also has many steps, and further ones add little to a blend."""
    histories = set(columns.features.named("history")) & candidate.columns
    embeddings = len(candidate.columns) + len(histories) * survey.settings.history_length
    fewest = _FEWEST_EPOCHS - (rows >= _ROWS_TO_LEARN_IN_ONE)
    epochs = max(int(_MOST_WORK / (rows * (_WORK_OF_THE_LAYERS + embeddings))), fewest)
    return {"epochs": epochs, "decay_after": (epochs - 1,)} if epochs < _ENOUGH_EPOCHS else {}


def _fewer_ids(candidate: Candidate, survey: Survey, rows: float) -> dict[str, object]:
    """An id has factors for every field, so on a wide table a value needs more rows to earn one.

    Values are counted in the survey's sample. A log that is far larger has room for all of those.
    """
    sample, labels = survey.sample, len(survey.dataset.schema.targets)
    factors = FFM(candidate.options).used_lanes(len(candidate.id_columns.names))
    room = int(max(_FACTOR_BYTES, _FACTOR_BYTES_FOR_A_ROW * rows) / labels / factors.nbytes)
    names = [name for name in candidate.id_columns.categories if name in survey.sizes]
    if sum(survey.sizes[name] for name in names) <= room:
        return {}
    counts = np.concatenate([np.unique(sample.key_column(name), return_counts=True)[1] for name in names])
    too_few = int(np.sort(counts)[-room - 1])  # the rows of the commonest value that has no room
    return {"min_count": too_few + 1} if too_few > 1 else {}
