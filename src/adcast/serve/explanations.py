"""What explains each score of a request: its reasons, where it stands among others, and which values were unseen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from adcast.core.personal import subject_of
from adcast.core.rows import Rows
from adcast.scoring.model import TrainedModel
from adcast.serve.descriptions import events_behind

Record = Mapping[str, Any]


def reasons_for(model: TrainedModel, rows: Rows, records: Sequence[Record], context: Record) -> list[list[Record]]:
    """For each row, its strongest reasons. `rows` were parsed from `records`, each laid over `context`."""
    all_names, all_effects = model.explainer.strongest(rows)
    shared = model.cells_read(context)
    reasons: list[list[Record]] = []
    for row, (record, names, effects) in enumerate(zip(records, all_names.tolist(), all_effects.tolist(), strict=True)):
        given = {**shared, **model.cells_read(record)}
        reasons.append(
            [
                {"column": name, "effect": effect} | _value(model, name, given.get(name), rows, row)
                for name, effect in zip(names, effects, strict=True)
            ]
        )
    return reasons


def _value(model: TrainedModel, name: str, given: Any, rows: Rows, row: int) -> dict[str, Any]:
    """As it was sent, or else the table that it came from. What a model keeps of a person is never given out."""
    table = model.schema[name].side or events_behind(model, name)
    if given not in (None, "", []) or not table:
        return {"value": given}
    is_of_things = any(side.name == table and {*map(subject_of, side.keys)} == {"thing"} for side in model.sides)
    is_shown = is_of_things and name in model.reference.amounts  # of its text, a table keeps only hashes
    return {"value": rows.number_column(name)[row].item() if is_shown else None, "table": table}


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
