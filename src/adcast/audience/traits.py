"""The traits that set an audience apart, in the user table's own words."""

from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Indices
from adcast.core.keys import draws
from adcast.core.schema import Column, Schema
from adcast.data.cells.lists import lists_of
from adcast.data.cells.spelling import as_first_written
from adcast.data.cells.typed import plain_cells
from adcast.data.chunk import Chunk
from adcast.data.parse_chunk import number_column
from adcast.data.source import Source

_SAMPLE_USERS = 20_000  # of everyone, and of the audience
_MOST_TRAITS = 15
_MOST_FOR_A_COLUMN = 2  # so that one column does not fill the table
_MOST_PLAIN_NUMBERS = 12  # a number with more values is described by a threshold,
_THRESHOLD_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)  # which is one of these


def traits(source: Source, schema: Schema, count: int, audience: Indices) -> list[dict[str, Any]]:
    """Those that are commoner in the audience than among all `count` users, by the most."""
    drawn = draws(np.arange(count), 0)
    groups = {"everyone": drawn < _SAMPLE_USERS / count, "audience": np.isin(np.arange(count), audience)}
    groups["audience"] &= drawn < _SAMPLE_USERS / len(audience)
    wanted = groups["everyone"] | groups["audience"]
    columns = [schema[name] for name in schema.inputs.names if not schema[name].side and schema[name].kind != "time"]
    parts = []
    start = 0
    for chunk in source:
        some = chunk.where(wanted[start : start + len(chunk)])
        start += len(chunk)
        parts.append(pl.DataFrame({column.name: _cells(some, column, schema) for column in columns}))
    members = pl.DataFrame({name: group[wanted] for name, group in groups.items()})
    found = [trait for cells in pl.concat(parts, how="vertical_relaxed") for trait in _shares(cells, members)]
    return sorted(found, key=lambda trait: trait["everyone"] - trait["audience"])[:_MOST_TRAITS]


def _cells(chunk: Chunk, column: Column, schema: Schema) -> pl.Series:
    cells = chunk.raw(column.name)
    cells = pl.repeat(None, len(chunk), dtype=pl.String, eager=True) if cells is None else cells
    if column.kind == "list":
        return lists_of(plain_cells(cells, column.separators), column.separators, quotes=True).cast(pl.List(pl.String))
    if column.kind == "category":
        return as_first_written(cells)
    return pl.Series(number_column(chunk, column, schema.conventions), nan_to_null=True)


def _shares(cells: pl.Series, members: pl.DataFrame) -> list[dict[str, Any]]:
    """A column's most telling traits, each with its share of the audience and of everyone."""
    if cells.dtype.is_float() and cells.n_unique() > _MOST_PLAIN_NUMBERS:
        values = cells.to_numpy()
        edges = np.unique(np.nanquantile(values, _THRESHOLD_QUANTILES, method="lower"))
        sides = [(f"over {edge:g}", values > edge) for edge in edges]
        sides += [(f"up to {edge:g}", values <= edge) for edge in edges]
        counts = pl.concat([members.filter(held).sum().with_columns(value=pl.lit(words)) for words, held in sides])
        shares = counts.top_k(1, by=_gap(members))
    else:
        each = members.with_columns(value=cells).with_row_index("user")
        each = each.explode("value", empty_as_null=False) if cells.dtype.is_nested() else each
        each = each.with_columns(as_first_written(each["value"])).unique(["user", "value"]).drop("user")
        shares = each.group_by(pl.col("value").fill_null("(missing)")).sum().top_k(_MOST_FOR_A_COLUMN, by=_gap(members))
    shares = shares.filter(_gap(members) > 0).select("value", *(pl.col(c.name) / c.sum() for c in members))
    return [{"column": cells.name} | row for row in shares.to_dicts()]


def _gap(members: pl.DataFrame) -> pl.Expr:
    """From counts of a trait's holders, how much commoner it is in the audience than among everyone."""
    return pl.col("audience") / members["audience"].sum() - pl.col("everyone") / members["everyone"].sum()
