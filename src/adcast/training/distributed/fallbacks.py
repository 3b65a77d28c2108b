"""When training falls back from distributed rows to rows on the driver. Each function gives the reason, or None."""

import numpy as np
import polars as pl

from adcast.core.saved import USERS, is_tag
from adcast.data.source import Source
from adcast.features.clock import Clock
from adcast.features.crosses import Binned, Crosses
from adcast.features.lists import Lengths
from adcast.scoring.plan import Plan
from adcast.training.distributed.reading import seen_by_all_nodes
from adcast.training.distributed.sampling import DriverSample
from adcast.training.options.settings import Settings
from adcast.training.pending_labels import pending_labels

FEWEST_ROWS = 10_000
_FEWEST_OF_A_CLASS = 20  # in the sample, for it to stand for all rows
_FITTED_ON_A_SAMPLE = (Clock, Crosses, Binned, Lengths)  # or not at all; other features learn from every row
_ON_ONE_MACHINE = ("xgboost", "deepgbm", "mmoe")


def against_reading(source: Source, settings: Settings) -> str | None:
    """Why the driver has to read the data itself."""
    if any(isinstance(part, pl.DataFrame) for part in source.parts):
        return "they are in its memory"
    if settings.clicks is not None or settings.trials:
        return "clicks are matched, and rows of counts expanded, across all files"
    if len(settings.labels) > 1:
        return "several labels are learned on one machine"
    if not seen_by_all_nodes(source):
        return "not every node finds the files under these names"
    return None


def against_sampling(sample: DriverSample, settings: Settings) -> str | None:
    """Why a sample cannot stand for the rows."""
    positives = np.count_nonzero(sample.labels[sample.weights > 0])
    others = np.count_nonzero(sample.weights) - positives if sample.schema.target.objective == "binary" else positives
    if sample.total < FEWEST_ROWS or min(positives, others) < _FEWEST_OF_A_CLASS:
        return "they are few, or those of one class are"
    if sample.summary.files_overlap or pending_labels(sample).any():
        return "some have to be left out, as repeats or as too recent for their label"
    if (settings.folds or 1) > 1:
        return "several folds were asked for"
    return None


def against_plan(plan: Plan) -> str | None:
    """Why these features or models need all rows in one place."""
    for feature in plan.features:
        if type(feature) not in _FITTED_ON_A_SAMPLE:
            return f"features such as {feature.adds.names[0]} are made on one machine"
    for candidate in plan.candidates:
        if candidate.model in _ON_ONE_MACHINE or is_tag(USERS + candidate.model):
            return f"{candidate.model} needs them in one place"
    return None
