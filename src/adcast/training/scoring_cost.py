"""What some of the trials would cost as a saved model: the features that it has to keep, and its time for one row."""

import statistics
import timeit
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from adcast.features.base import Feature, Features
from adcast.features.count_encoding import CountEncoding
from adcast.features.target_encoding import TargetEncoding
from adcast.scoring.outcomes import Scorers
from adcast.scoring.plan import Candidate
from adcast.scoring.requests import RequestScorer
from adcast.scoring.scorer import Member, Scorer
from adcast.training.cross_validation import Trial
from adcast.training.folds import Folds

_SECONDS_TO_PARSE_A_COLUMN = 0.2e-6  # of a dict
_TIMED_ROWS = 31


def features_read(features: Features, chosen: Sequence[Candidate]) -> Features:
    """Without those whose columns no member reads, since their tables would fill the file."""
    read = {name for candidate in chosen for name in candidate.columns}
    kept: list[Feature] = []
    for step in reversed(features.steps):
        builds_on_unknown = any(column.kind == "custom" for later in kept for column in later.derived)
        if builds_on_unknown or read.intersection(step.adds.names):
            kept.insert(0, step)
            read.update(source for column in step.derived for source in column.sources)
    return Features(_sharing_tables(kept))


def _sharing_tables(steps: list[Feature]) -> list[Feature]:
    """With counts read from the table of the rates, where it holds them. That halves the lookups and the file."""
    counts = next((step for step in steps if isinstance(step, CountEncoding)), None)
    rates = next((step for step in steps if isinstance(step, TargetEncoding)), None)
    if counts is None or rates is None or not rates.keeps_the_same(counts):
        return steps
    return [replace(rates, with_counts=True) if step is counts else step for step in steps if step is not rates]


def seconds_for_a_row(trials: Sequence[Trial], copies: int, folds: Folds) -> float:
    """The median on this machine, by the path that a request takes, with so many copies of each member."""
    fits = [fit for trial in trials for fit in trial.fits[:copies]]
    for fit in fits:
        fit.model.prepare()
    members = [Member("", fit.model, view) for view, fit in enumerate(fits)]
    features = features_read(folds.features, [trial.candidate for trial in trials])
    score = RequestScorer(Scorers([Scorer(features, [fit.view for fit in fits], members, folds.uncalibrated)]), [])

    # Each row is another, since one that is scored over and over finds all its weights in the cache.
    rows = next(iter(folds.dataset.rows)).take(slice(_TIMED_ROWS))
    seconds = [timeit.timeit(partial(score, row), number=1) for row in rows.chunks(1)]
    return statistics.median(seconds) + _SECONDS_TO_PARSE_A_COLUMN * len(rows.layout.names)
