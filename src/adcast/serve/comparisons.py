"""What gives a score its meaning: where it stands among others, and which of its values were new to the model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from adcast.core.rows import Rows
from adcast.scoring.model import TrainedModel

Record = Mapping[str, Any]


def comparisons_for(
    model: TrainedModel, rows: Rows, scores: Sequence[float], records: Sequence[Record], context: Record
) -> list[Record]:
    shared = model.cells_read(context)
    return [
        {
            "share_above": _share_above(model, score, {**shared, **model.cells_read(record)}),
            "unseen": [name for name, count in model.scorer.unseen(row).items() if count],
        }
        for row, score, record in zip(rows.chunks(1), scores, records, strict=True)
    ]


def _share_above(model: TrainedModel, score: float, cells: Record) -> float:
    """The share of an audience's users, or else of the training rows, that score higher. Half of those tied count."""
    if ranking := model.ranking:
        campaign = str(cells.get(ranking.campaign_column)) if ranking.campaign_column else None
        return ranking.share_above(np.array([score]), campaign).item()
    others = model.reference.scores
    return float(np.mean(others > score) + np.mean(others == score) / 2)
