"""Finding a list's people in the user table, however the list spells them."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from adcast.core.arrays import Indices
from adcast.core.errors import AdcastError, note, quoted, suggestion
from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.keys import MISSING
from adcast.core.schema import find_name
from adcast.data.cells.categories import canonical_texts
from adcast.data.cells.leftovers import BadCell
from adcast.data.cells.spelling import Spelling, as_first_written
from adcast.data.cells.typed import plain_cells
from adcast.data.frames import series_of
from adcast.data.source import Data, Source

_SHA256 = "^[0-9a-fA-F]{64}$"
_ROWS_TO_TRY = 10_000  # of each column of a list, to find the one that holds its ids
_LONGEST_PATH = 250  # an id is cut to this before it is tried as a file's name, which systems limit to 255


@dataclass
class Listed:
    """A list of people: its rows, and the user that each is, or ABSENT."""

    name: str
    frame: pl.DataFrame
    ids: pl.Series
    users: Indices


@dataclass
class Directory:
    """The users' ids."""

    ids: pl.Series
    encoding: str | None = None  # of the lists that are read

    def firsts(self) -> Indices:
        """For each row, the first row with its id, or ABSENT if it has none."""
        return self.find(self.ids)

    def find(self, wanted: pl.Series) -> Indices:
        """E-mail addresses match in any letter case, and any id matches its SHA-256."""
        ours, theirs = _plain(self.ids), _plain(wanted)
        if pl.concat([ours, theirs]).str.contains(_SHA256).drop_nulls().n_unique() > 1:
            ours, theirs = _hashed(ours), _hashed(theirs)
        table = KeyTable()
        keys = Spelling().keys(theirs)
        firsts = np.unique(table.add(Spelling().keys(ours)), return_index=True)[1]
        return np.where(keys == MISSING, ABSENT, np.append(firsts, ABSENT)[table.find(keys)])

    def read(self, data: Data, column: str | None = None) -> Listed:
        """From a table or a bare list, which may have no header."""
        if is_bare(data):
            data = series_of(self.ids.name, list(data)).to_frame()
        source = Source.of(data, encoding=self.encoding)
        frame = pl.concat([chunk.frame for chunk in source], how="diagonal_relaxed")
        spelled = find_name(column or self.ids.name, frame.columns)
        if spelled is None and column:
            raise AdcastError(f"{source.name} has no column {quoted(column)}; {suggestion(column, frame.columns)}")
        if spelled is None:
            spelled = self._column_of_ids(frame, source.name)
            if self.find(pl.Series([spelled]))[0] != ABSENT:  # what was taken for a header is the first person
                first = pl.DataFrame([frame.columns], frame.columns, orient="row")
                frame = pl.concat([first, frame], how="vertical_relaxed")
            else:
                note(f"{source.name}: ids are read from column {quoted(spelled)}")
        try:
            ids = _plain(frame[spelled])
        except BadCell as error:
            raise AdcastError(f"{source.name}, row {error.index + 1}, column {quoted(spelled)}: {error}") from None
        given = ids.drop_nulls()
        return Listed(source.name, frame.filter(ids.is_not_null()), as_first_written(given), self.find(given))

    def _column_of_ids(self, frame: pl.DataFrame, name: str) -> str:
        """The column that matches by far the most users, or the first if none matches any."""
        matches = {}
        for cells in frame.head(_ROWS_TO_TRY):
            with suppress(BadCell):  # lists and records are no ids
                matches[cells.name] = (self.find(cells) != ABSENT).sum()
        telling = [column for column, count in matches.items() if count > max(matches.values()) / 2]
        if len(telling) > 1:
            raise AdcastError(f"{name} has no column {quoted(self.ids.name)}; name its ids with --seed-id")
        return (telling or frame.columns)[0]


def is_bare(data: object) -> bool:
    """Whether `data` holds the ids themselves, and is neither a table nor a list of files."""
    if isinstance(data, list | tuple | set):
        first = next(iter(data), None)
        names_a_file = isinstance(first, str) and Path(first[:_LONGEST_PATH]).is_file()
        return not (names_a_file or isinstance(first, dict | os.PathLike))
    return getattr(data, "ndim", 0) == 1 or isinstance(data, pl.Series)


def _plain(ids: pl.Series) -> pl.Series:
    """As texts, with e-mail addresses and digests in lower case. A UUID keeps the hyphens that its digest covers."""
    texts = canonical_texts(plain_cells(ids))
    return texts.str.to_lowercase().zip_with(texts.str.contains(f"@|{_SHA256}").fill_null(False), texts)


def _hashed(texts: pl.Series) -> pl.Series:
    """The SHA-256 of each text that is not one already."""
    digests = pl.Series([text and hashlib.sha256(text.encode()).hexdigest() for text in texts], dtype=pl.String)
    return texts.zip_with(texts.str.contains(_SHA256).fill_null(False), digests)
