"""The users' contacts, and the columns to keep, that are in a table joined to them."""

from dataclasses import replace

import numpy as np
import polars as pl

from adcast.audience.tables import InputTable, contacts_among
from adcast.core.arrays import Indices
from adcast.core.errors import listing
from adcast.core.findings import note
from adcast.core.key_table import ABSENT
from adcast.core.keys import MISSING
from adcast.core.schema import Schema, find_name
from adcast.data.chunk_parser import keys_like
from adcast.data.dataset import Dataset
from adcast.data.join import Join
from adcast.data.labels.labelling import kept_column

_MOST_USERS_OF_A_ROW = 1.25  # on average. With more, the table is one of shops or households, and not of people


def with_joined_cells(cells: pl.DataFrame, people: InputTable, users: Dataset, keep: tuple[str, ...]) -> pl.DataFrame:
    """`cells` has a row for each of the `users`, who are `people` as they were read."""
    for join, side, kinds in zip(people.joins, users.sides, people.joined_kinds, strict=True):
        kept = [name for name in keep if name not in cells and find_name(name, kinds)]
        contacts = [name for name in contacts_among(kinds) if not find_name(name, kept)]
        beside = [name for name in people.beside_contacts(kinds) if name not in cells and not find_name(name, kept)]
        if not (kept or contacts or beside):
            continue
        places = users.rows.column(side.find)
        if contacts and not _is_of_people(places):
            note(f"{join.source.name}: users share its rows, so {listing(contacts)} are not taken for their contacts")
            contacts = []
        if names := list(dict.fromkeys([*kept, *contacts, *beside])):
            found = _written(join, users.schema, names)[pl.Series(places).replace(ABSENT, None)]
            cells = cells.hstack(found.rename({name: f"{name} ({join.name})" for name in names if name in cells}))
    return cells


def _is_of_people(places: Indices) -> bool:
    matched = places[places != ABSENT]
    return len(matched) <= _MOST_USERS_OF_A_ROW * len(np.unique(matched))


def _written(join: Join, schema: Schema, names: list[str]) -> pl.DataFrame:
    """These columns as they were written, in the rows that a side table keeps: those with a key."""
    keys = [replace(schema[key], name=own) for key, own in zip(join.keys, join.side_keys, strict=True)]
    parts = []
    for chunk in join.source:
        has_key = (keys_like(chunk, keys, schema.conventions) != MISSING).all(axis=1)
        parts.append(pl.DataFrame([kept_column(chunk, name) for name in names]).filter(has_key))
    return pl.concat(parts, how="vertical_relaxed")
