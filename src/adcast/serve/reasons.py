"""The reasons for each score of a request, with the values that they speak of."""

from collections.abc import Mapping, Sequence
from typing import Any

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
