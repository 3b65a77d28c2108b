"""An impression log and its tables, as every log source gives them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Ids
from adcast.core.errors import AdcastError
from adcast.core.io.progress import progress
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING, composite
from adcast.data.cells.texts import keys_of
from adcast.data.chunk import Chunk
from adcast.exposure.sources.columns import RoleColumns, as_texts

EDIT_COLUMNS = {"ad_id": pl.String, "time": pl.Float64, "field": pl.String, "value": pl.String}
_AMOUNTS = ("bid", "price", "pctr", "quality", "clicks", "spend")


@dataclass
class Impressions:
    """Columns by role, with ads, users and positions numbered. Only time and ad are always there.

    A log of candidates has a row for each, with `won`, and with `to_beat`: the best eCPM among the others.
    """

    columns: dict[str, Array]
    ad_ids: list[str]
    users: KeyTable

    def __getitem__(self, role: str) -> Array:
        return self.columns[role]

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def keep(self, wanted: Array) -> None:
        """Drop the other rows in place, a column at a time, so that a log is never held twice."""
        if wanted.all():
            return
        for role in list(self.columns):
            self.columns[role] = self.columns[role][wanted]

    @classmethod
    def read(cls, parts: Iterable[tuple[Chunk, RoleColumns]], name: str, cleaning: Counter[str]) -> "Impressions":
        ads, users, positions = KeyTable(), KeyTable(), KeyTable()
        ad_ids: list[str] = []
        pieces: dict[str, list[Array]] = {}
        with progress(f"reading {name}") as advance:
            for chunk, columns in parts:
                keys = {
                    role: keys_of(columns.cells(chunk, role))
                    for role in ("ad_id", "user_id", "position", "request_id")
                    if role in columns
                }
                piece: dict[str, Array] = {"time": columns.times(chunk, "time"), "ad": _numbered(ads, keys["ad_id"])}
                numbers, first_rows = np.unique(piece["ad"], return_index=True)
                rows_of_new_ads = first_rows[numbers >= len(ad_ids)]
                ad_ids += as_texts(columns.cells(chunk, "ad_id")[rows_of_new_ads]).to_list()
                if "user_id" in keys:
                    piece["user"] = _numbered(users, keys["user_id"])
                if "position" in keys:
                    piece["position"] = _numbered(positions, keys["position"])
                piece |= {
                    role: columns.numbers(chunk, role, signed=True).astype(np.float32)
                    for role in (*_AMOUNTS, "won", "to_beat")
                    if role in columns
                }
                if "request_id" in keys:
                    identity = composite(np.column_stack([key for role, key in keys.items() if role != "user_id"]))
                    piece["identity"] = np.where(keys["request_id"] == MISSING, np.uint64(MISSING), identity)
                for role, values in piece.items():
                    pieces.setdefault(role, []).append(values)
                advance(len(chunk))
        rows = cls({role: np.concatenate(pieces.pop(role)) for role in list(pieces)}, ad_ids, users)
        usable = ~np.isnan(rows["time"]) & (rows["ad"] >= 0) if rows.columns else np.zeros(0, bool)
        if not usable.any():
            raise AdcastError(f"{name} has no impressions")
        cleaning["log rows with no ad or time dropped"] += int((~usable).sum())
        rows.keep(usable)
        if "identity" in rows:
            rows._drop_repeats(cleaning)
        return rows

    def _drop_repeats(self, cleaning: Counter[str]) -> None:
        """Request ids may start again each day, so the time is part of what must be equal."""
        identity = self.columns.pop("identity")
        wanted = identity == MISSING
        _, first_rows = np.unique(identity ^ self["time"].view(np.uint64), return_index=True)
        wanted[first_rows] = True
        cleaning["repeated log rows dropped"] += int((~wanted).sum())
        self.keep(wanted)


@dataclass
class Log:
    name: str
    timezone: str
    impressions: Impressions
    cleaning: Counter[str]
    ads: pl.DataFrame | None = None  # ad_id, created, and attributes
    edits: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=EDIT_COLUMNS))  # a null time is creation
    users: Iterable[pl.DataFrame] = ()  # user_id, and attributes with commas between their values


def _numbered(table: KeyTable, keys: Array) -> Ids:
    """Each key's number in the table, which gains the new ones. A missing key is -1."""
    numbers = np.full(len(keys), -1, np.int32)
    numbers[keys != MISSING] = table.add(keys[keys != MISSING])
    return numbers
