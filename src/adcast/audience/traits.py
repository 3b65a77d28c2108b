"""The traits that set an audience apart, in the user table's own words."""

from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from adcast.audience.population import users_within
from adcast.audience.study import Study
from adcast.audience.users import Users
from adcast.core.arrays import Indices
from adcast.core.keys import draws
from adcast.core.personal import may_show
from adcast.core.schema import Column, Schema
from adcast.data.cells.lists import lists_of
from adcast.data.cells.spelling import Spelling, as_first_written
from adcast.data.cells.typed import plain_cells
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import number_column

_MISSING = "(missing)"
_SAMPLE_USERS = 20_000  # of everyone, and of the audience
_MOST_TRAITS = 15
_MOST_AMOUNTS_OF_EVENTS = 5
_MOST_FOR_A_COLUMN = 2  # so that one column does not fill the table
_MOST_PLAIN_NUMBERS = 12  # a number with more values is described by a threshold,
_THRESHOLD_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)  # which is one of these


def traits(study: Study, audience: Indices) -> list[dict[str, Any]]:
    """Those that are commoner in the audience than among all users, by the most."""
    users, schema = study.users, study.now.users.schema
    everyone = np.arange(len(users))
    drawn = draws(everyone, 0)
    sample = users_within(study.now.users, _SAMPLE_USERS)
    groups = {"everyone": drawn < sample / len(users), "audience": np.isin(everyone, audience)}
    groups["audience"] &= drawn < sample / len(audience)
    wanted = groups["everyone"] | groups["audience"]
    columns = [schema[name] for name in schema.inputs.names if not schema[name].side and schema[name].kind != "time"]
    parts = [pl.DataFrame({one.name: _cells(chunk, one, schema) for one in columns}) for chunk in users.chunks(wanted)]
    members = pl.DataFrame({name: group[wanted] for name, group in groups.items()})
    found = [trait for cells in pl.concat(parts, how="vertical_relaxed") for trait in _shares(cells, members)]
    found.sort(key=lambda trait: trait["everyone"] - trait["audience"])
    # Amounts of events all rise together, and would crowd out the items.
    summaries = {column.name for table in users.tables for column in table.columns if column.kind == "number"}
    crowd = [trait for trait in found if trait["column"] in summaries][_MOST_AMOUNTS_OF_EVENTS:]
    named = (_named(trait, users) for trait in found if not any(trait is other for other in crowd))
    return list(islice(filter(None, named), _MOST_TRAITS))


def _named(trait: dict[str, Any], users: Users) -> dict[str, Any] | None:
    """With a value of a mix as the events wrote it. None if it is text that may be a person's."""
    column, value, holders = trait["column"], trait["value"], trait.pop("holders")
    if column in users.mixes and value.isdecimal():
        key = Spelling().key(value)
        column, value = users.mixes[column][1], users.names_in(column, [key]).get(key, "(unnamed)")
    is_safe = holders is None or value == _MISSING or may_show(column, value, holders)
    return trait | {"value": value} if is_safe else None


def _cells(chunk: Chunk, column: Column, schema: Schema) -> pl.Series:
    cells = chunk.raw(column.name)
    cells = pl.repeat(None, len(chunk), dtype=pl.String, eager=True) if cells is None else cells
    if column.kind == "list":
        return lists_of(plain_cells(cells, column.separators), column.separators, quotes=True).cast(pl.List(pl.String))
    if column.kind == "category":
        return as_first_written(cells)
    return pl.Series(number_column(chunk, column, schema.conventions), nan_to_null=True)


def _shares(cells: pl.Series, members: pl.DataFrame) -> list[dict[str, Any]]:
    """A column's most telling traits, with their shares of the audience and of everyone, and a text's holders."""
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
        shares = each.group_by(pl.col("value").fill_null(_MISSING)).sum().top_k(_MOST_FOR_A_COLUMN, by=_gap(members))
    holders = pl.lit(None) if cells.dtype.is_float() else pl.max_horizontal("everyone", "audience")
    shares = shares.filter(_gap(members) > 0).select(
        "value", *(pl.col(c.name) / c.sum() for c in members), holders=holders
    )
    return [{"column": cells.name} | row for row in shares.to_dicts()]


def _gap(members: pl.DataFrame) -> pl.Expr:
    """From counts of a trait's holders, how much commoner it is in the audience than among everyone."""
    return pl.col("audience") / members["audience"].sum() - pl.col("everyone") / members["everyone"].sum()
