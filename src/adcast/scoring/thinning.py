"""A model of a thinned log takes later logs to be thinned alike. This catches one that plainly is not."""

import math

import numpy as np

from adcast.core.errors import AdcastError
from adcast.data.dataset import Dataset
from adcast.scoring.model import TrainedModel

_SURE = 4.0  # standard errors of the log of the odds


def refuse_unthinned(model: TrainedModel, dataset: Dataset) -> None:
    """For rows that were read with the model's own share of negatives, as the user named no other."""
    share, first = model.schema.negatives_kept, dataset.for_label(0)
    clicks = np.count_nonzero(first.labels)
    if share == 1 or not 0 < clicks < len(first):
        return
    positive, negative = (float(first.weights[first.labels == label].sum(dtype=np.float64)) for label in (1, 0))
    usual = float(np.mean(model.reference.scores))
    if not (positive and negative and 0 < usual < 1):
        return
    shortfall = math.log(usual / (1 - usual) * negative / positive)  # it is -log(share) if the log is whole
    if shortfall > max(-math.log(share) * 2 / 3, _SURE / math.sqrt(clicks)):
        raise AdcastError(
            f"the model's log held {share:.3g} of its non-clicks, but {dataset.name} has too few clicks for that; "
            f"if it is whole, say --negatives-kept 1, and if the rate has fallen so far, --negatives-kept {share:.6g}"
        )
