"""The reasons for each score of a request, with the values that they speak of."""

from collections.abc import Mapping, Sequence
from typing import Any

from adcast.core.rows import Rows
from adcast.scoring.model import TrainedModel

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
    table = model.schema[name].side
    if given not in (None, "", []) or not table:
        return {"value": given}
    # A side table keeps its numbers, but only the hashes of its text.
    number = rows.numbers[row, rows.layout.numbers.index(name)].item() if name in rows.layout.numbers else None
    return {"value": number, "table": table}
