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
from adcast.data.cells.categories import keys_of
from adcast.data.chunk import Chunk
from adcast.exposure.sources.columns import Columns, as_texts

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
        for role in list(self.columns) if not wanted.all() else ():
            self.columns[role] = self.columns[role][wanted]

    @classmethod
    def read(cls, parts: Iterable[tuple[Chunk, Columns]], name: str, cleaning: Counter[str]) -> "Impressions":
        ads, users, positions, ad_ids = KeyTable(), KeyTable(), KeyTable(), list[str]()
        pieces: dict[str, list[Array]] = {}
        with progress(f"reading {name}") as advance:
            for chunk, columns in parts:
                keys = {
                    role: keys_of(columns.cells(chunk, role))
                    for role in ("ad_id", "user_id", "position", "request_id")
                    if role in columns
                }
                piece: dict[str, Array] = {"time": columns.times(chunk, "time"), "ad": _numbered(ads, keys["ad_id"])}
                new, firsts = np.unique(piece["ad"], return_index=True)
                ad_ids += as_texts(columns.cells(chunk, "ad_id")[firsts[new >= len(ad_ids)]]).to_list()
                piece |= {
                    role: _numbered(table, keys[key])
                    for role, key, table in (("user", "user_id", users), ("position", "position", positions))
                    if key in keys
                }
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
        self = cls({role: np.concatenate(pieces.pop(role)) for role in list(pieces)}, ad_ids, users)
        usable = ~np.isnan(self["time"]) & (self["ad"] >= 0) if self.columns else np.zeros(0, bool)
        if not usable.any():
            raise AdcastError(f"{name} has no impressions")
        cleaning["log rows with no ad or time dropped"] += int((~usable).sum())
        self.keep(usable)
        if "identity" in self:
            self._drop_repeats(cleaning)
        return self

    def _drop_repeats(self, cleaning: Counter[str]) -> None:
        """Request ids may start again each day, so the time is part of what must be equal."""
        identity = self.columns.pop("identity")
        wanted = identity == MISSING
        wanted[np.unique(identity ^ self["time"].view(np.uint64), return_index=True)[1]] = True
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
    numbers = np.full(len(keys), -1, np.int32)
    numbers[keys != MISSING] = table.add(keys[keys != MISSING])
    return numbers
