"""Reading a list of people, and finding which users they are, by any of its columns that tell."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from adcast.audience.matching.causes import Cause, causes_of
from adcast.audience.matching.contacts import Contacts, kind_of, texts_of
from adcast.audience.matching.directory import Directory
from adcast.audience.matching.placeholders import are_placeholders
from adcast.core.arrays import Indices
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.findings import note
from adcast.core.key_table import ABSENT
from adcast.core.schema import find_name
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.spelling import as_first_written
from adcast.data.frames import series_of
from adcast.data.source import Data, Source

_LONGEST_PATH = 250  # an id is cut to this before it is tried as a file's name, which systems limit to 255

_ROWS_TO_TRY = 10_000  # of each column of a list, to find the one that holds its ids
_AGREEMENT = 0.9  # of a column with the contacts beside it, for it to be taken for the ids


def read_list(data: Data, id_name: str, encoding: str | None) -> tuple[str, pl.DataFrame]:
    """Its name and its rows. Bare ids make a column named `id_name`."""
    if is_bare(data):
        data = series_of(id_name, list(data)).to_frame()
    source = Source.of(data, encoding=encoding)
    return source.name, pl.concat([chunk.frame for chunk in source], how="diagonal_relaxed")


def is_bare(data: object) -> bool:
    """Whether `data` holds the ids themselves, and is neither a table nor a list of files."""
    if isinstance(data, list | tuple | set):
        first = next(iter(data), None)
        names_a_file = isinstance(first, str) and Path(first[:_LONGEST_PATH]).is_file()
        return not (names_a_file or isinstance(first, dict | os.PathLike))
    return getattr(data, "ndim", 0) == 1 or isinstance(data, pl.Series)


@dataclass(frozen=True)
class Listed:
    """A list of people, without the rows that name nobody."""

    name: str
    frame: pl.DataFrame
    columns: list[Contacts]  # those that tell who they are
    pairs: pl.DataFrame  # each `row` beside every `user` that it matches, and `by` which column; the best come first

    @cached_property
    def users(self) -> Indices:
        """For each row, the user that it matches best, or ABSENT."""
        best = self.pairs.unique("row", keep="first")
        users = np.full(len(self.frame), ABSENT)
        users[best["row"].to_numpy()] = best["user"].to_numpy()
        return users

    @property
    def all_users(self) -> Indices:
        """With second accounts under the same address or number."""
        return np.unique(self.pairs["user"].to_numpy())

    @cached_property
    def ids(self) -> pl.Series:
        """For each row, something to call it by."""
        return as_first_written(pl.select(pl.coalesce(column.texts for column in self.columns)).to_series())

    @cached_property
    def strangers(self) -> Indices:
        """The first row of each person who is no user."""
        unmatched = np.flatnonzero(self.users == ABSENT)
        ids = self.ids.gather(unmatched)
        is_address = ids.str.contains("@", literal=True)
        return unmatched[ids.str.to_lowercase().zip_with(is_address, ids).is_first_distinct().to_numpy()]

    @property
    def matched_by(self) -> dict[str, int]:
        """How many distinct users each column found, beyond those of the columns before it."""
        firsts = self.pairs.unique("row", keep="first", maintain_order=True)
        firsts = firsts.unique("user", keep="first", maintain_order=True)
        return dict(firsts.group_by("by", maintain_order=True).len().iter_rows())

    def causes(self, directory: Directory) -> list[Cause]:
        return causes_of(self.columns, self.strangers, directory)


def find_people(directory: Directory, data: Data, column: str | None = None, encoding: str | None = None) -> Listed:
    """`column` is the only one to match by. Without it, ids, e-mail addresses, phone numbers and devices all count."""
    name, frame = read_list(data, column or directory.ids.name, encoding)
    named = find_name(column or directory.ids.name, frame.columns)
    if named is None and _starts_with_a_person(frame, directory):
        frame = pl.concat([pl.DataFrame([frame.columns], frame.columns, orient="row"), frame], how="vertical_relaxed")
        frame.columns = [f"column {number}" for number in range(1, frame.width + 1)]
    if named is None and column:
        raise AdcastError(f"{name} has no column {quoted(column)}; {suggestion(column, frame.columns)}")
    contacts = [] if column else [cells.name for cells in frame if cells.name != named and kind_of(cells) != "id"]
    named = named or _column_of_ids(frame, contacts, directory, name)
    return matched(directory, name, frame, named, contacts)


def matched(directory: Directory, name: str, frame: pl.DataFrame, named: str | None, contacts: list[str]) -> Listed:
    """The people of a frame, by its column of ids, which is `named`, and by these columns of contacts."""
    names = [named, *contacts] if named else contacts
    texts = [_texts(frame[one], name) for one in names]
    frame = frame.filter(pl.any_horizontal(own.is_not_null() & ~are_placeholders(own) for own in texts))
    columns = [Contacts.of(frame, one) for one in names]
    return Listed(name, frame, columns, pl.concat([_pairs(one, directory, one.name == named) for one in columns]))


def _texts(cells: pl.Series, name: str) -> pl.Series:
    try:
        return texts_of(cells)
    except BadCell as error:
        raise AdcastError(f"{name}, row {error.index + 1}, column {quoted(cells.name)}: {error}") from None


def _pairs(theirs: Contacts, directory: Directory, holds_ids: bool = False) -> pl.DataFrame:
    """With the users' ids, and with each of their columns that could hold the same kind."""

    def is_alike(ours: Contacts) -> bool:
        return "hash" in (theirs.kind, ours.kind) or ours.kind == theirs.kind

    ids = directory.ids
    others = [ours for ours in directory.contacts if ours.name != ids.name and is_alike(ours)]
    pairs = pl.concat([directory.pairs(theirs, ours) for ours in (ids, *others)])
    if pairs.is_empty() and holds_ids and theirs.kind == "id":  # bare digits may be phone numbers, or UUIDs devices
        pairs = pl.concat([pairs, *(directory.pairs(theirs, ours) for ours in directory.contacts)])
    return pairs.with_columns(by=pl.lit(theirs.name))


def _starts_with_a_person(frame: pl.DataFrame, directory: Directory) -> bool:
    """Whether what was taken for a header is the first person."""
    if any(kind_of(pl.Series([name])) != "id" for name in frame.columns):
        return True
    if any(_is_like_its_cells(cells) for cells in frame if cells.dtype == pl.String or cells.dtype.is_integer()):
        return True
    header = Contacts("header", "id", pl.Series(frame.columns))
    return not _pairs(header, directory, holds_ids=True).is_empty()


def _is_like_its_cells(cells: pl.Series) -> bool:
    """Whether a column's name has digits, and the shape of most of its values, as `C-1042` has of `C-77`."""
    texts = pl.concat([pl.Series([cells.name]), cells.head(_ROWS_TO_TRY).cast(pl.String).drop_nulls().alias("")])
    shapes = texts.str.replace_all(r"[0-9a-fA-F]*[0-9][0-9a-fA-F]*", "9")
    return "9" in shapes[0] and 2 * int((shapes[1:] == shapes[0]).sum()) > len(shapes) - 1


def _column_of_ids(frame: pl.DataFrame, contacts: list[str], directory: Directory, name: str) -> str | None:
    """The one that matches by far the most users. An age may match ids too, so it must agree with any contacts."""
    head = frame.head(_ROWS_TO_TRY)
    others = [column for column in frame.columns if column not in contacts]
    if not others:
        return None
    by_contacts = [_pairs(Contacts.of(head, column), directory) for column in contacts]
    known = pl.concat(by_contacts) if contacts else None
    matches = {}
    for column in others:
        with suppress(BadCell):  # lists and records are no ids
            pairs = _pairs(Contacts.of(head, column), directory, holds_ids=not contacts)
            matches[column] = pairs["user"].n_unique() if known is None or _agree(pairs, known) else 0
    telling = [column for column, count in matches.items() if count > max(matches.values()) / 2]
    if len(telling) > 1:
        raise AdcastError(f"{name} has no column {quoted(directory.ids.name)}; name its ids with --seed-id")
    if telling and frame.width > 1:
        note(f"{name}: ids are read from column {quoted(telling[0])}")
    return telling[0] if telling else None if contacts else others[0]


def _agree(pairs: pl.DataFrame, known: pl.DataFrame) -> bool:
    """Whether, of the rows that both match, nearly all are the same user. Where contacts match nobody, they agree."""
    shared = pairs.join(known, "row", "semi")
    same = shared.join(known, ["row", "user"], "semi")
    return known.is_empty() or len(same) > _AGREEMENT * len(shared)
