"""What the training data shows of its decimal mark and its order of day and month, kept for later inputs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

import polars as pl

from adcast.core.schema import Column, Conventions, DecimalMark, Schema
from adcast.data.cells.numbers import decimal_shown
from adcast.data.cells.typed import written_cells
from adcast.data.chunk import Chunk

T = TypeVar("T")


def with_conventions(schema: Schema, samples: dict[str | None, list[Chunk]]) -> Schema:
    """`samples` has the first rows of each side table by its name, and those of the log under None."""
    used = [
        column for column in schema.columns if not (column.dropped or column.component) or column.name == schema.time
    ]
    amounts = {column.name: column.side for column in used if column.kind in ("number", "both")}
    amounts |= dict.fromkeys(filter(None, (schema.target.column, schema.target.trials, schema.weight)))
    for side, sample in samples.items():
        for chunk in sample:
            chunk.learn_decimals(name for name, holder in amounts.items() if holder == side)
    declared = schema.conventions
    marks = {name: _agreed(_mark(chunk, name, declared) for chunk in samples[side]) for name, side in amounts.items()}
    times = [column for column in used if column.kind == "time"]
    orders = {time.name: _agreed(chunk.day_first(time.name) for chunk in samples[time.side]) for time in times}

    usual_mark = declared.decimal or _agreed(marks[name] for name, side in amounts.items() if side is None)
    shown_order = _agreed(orders[time.name] for time in times if time.side is None)
    usual_order = shown_order if declared.day_first is None else declared.day_first

    def informed(column: Column) -> Column:
        mark = marks.get(column.name)
        return replace(column, decimal=None if mark == usual_mark else mark, day_first=orders.get(column.name))

    conventions = replace(declared, decimal=usual_mark, day_first=usual_order)
    return replace(schema, columns=tuple(map(informed, schema.columns)), conventions=conventions)


def _mark(chunk: Chunk, name: str, declared: Conventions) -> DecimalMark | None:
    """The mark with which a column is read, if any of its cells has one."""
    if (cells := chunk.raw(name)) is None or (texts := written_cells(cells)).dtype != pl.String:
        return None
    if chunk.origin.numbers_as_text:  # which show nothing, so only commas do
        return decimal_shown(texts.filter(texts.str.contains(",", literal=True)))
    if shown := chunk.origin.decimals.get(name):
        return shown
    return chunk.decimal(Column(name, "number"), declared) if texts.str.contains("[.,]").any() else None


def _agreed(answers: Iterable[T | None]) -> T | None:
    """The answer, if all that give one give the same."""
    given = {answer for answer in answers if answer is not None}
    return given.pop() if len(given) == 1 else None
