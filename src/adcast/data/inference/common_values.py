"""The values that many people share, as text. They are all that a model keeps of its categories besides hashes."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from adcast.core.names import words_of
from adcast.core.personal import FEWEST_FOR_A_THING, FEWEST_PEOPLE, are_contacts, may_show, subject_of
from adcast.core.schema import Column, Schema, find_name
from adcast.data.cells.lists import lists_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.spelling import as_first_written
from adcast.data.cells.typed import plain_cells
from adcast.data.chunk import Chunk
from adcast.data.inference.names import AD_WORDS

_ROWS = 4000
_MOST_COLUMNS = 200
_MOST_VALUES = 50
_MOST_ITEMS = 10  # that are looked at in each list
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.005
_PROBES = 20  # values that show whether a column holds contacts


@dataclass(frozen=True)
class _People:
    """The columns of a sample that tell people apart."""

    columns: list[tuple[pl.Series, int]]  # each with its number of values
    count: int | None  # None unless some column has one value for each person, as an id has and an IP has not

    @classmethod
    def of(cls, chunk: Chunk, user: str | None) -> "_People":
        columns, counts = [], []
        for cells in chunk.frame:
            is_user = bool(user and find_name(user, [cells.name]))
            if not is_user and AD_WORDS.intersection(words_of(cells.name)):  # such as an advertiser's address
                continue
            subject = "person" if is_user else subject_of(cells.name)
            probes = cells.drop_nulls().head(_PROBES).to_list() if cells.dtype in (pl.String, pl.Categorical) else []
            if subject != "person" and not are_contacts(probes):
                continue
            try:
                texts = as_first_written(cells)
            except BadCell:  # a list
                continue
            # With fewer values it is a flag, or too few people to tell what they share.
            if (count := texts.drop_nulls().n_unique()) >= FEWEST_FOR_A_THING:
                columns.append((texts, count))
                if subject == "person" or all("@" in text for text in probes):
                    counts.append(count)
        return cls(columns, max(counts, default=None))

    def sharing(self, rows: list[int]) -> int | None:
        """How many people these rows are of, by the column that shows the fewest.

        One whose few values they all have, such as that of three sales agents, sets no limit.
        """
        counts = ((cells.gather(rows).drop_nulls().n_unique(), whole) for cells, whole in self.columns)
        return min((count for count, whole in counts if count < whole or whole >= FEWEST_PEOPLE), default=None)


def common_values(sample: Sequence[Chunk], schema: Schema, user: str | None = None) -> dict[str, list[str]]:
    """For each category or list, the commonest that identify nobody. For the log's time, one as it was written.

    `user` is the column of people's ids, if the schema does not name it.
    """
    chunk, user = sample[0], user or schema.user
    chunk = Chunk(chunk.frame.gather_every(-(-len(chunk) // _ROWS)), chunk.origin, chunk.row_numbers)
    people = _People.of(chunk, user)
    found = {}
    for column in (schema[name] for name in schema.layout.names[:_MOST_COLUMNS]):
        if column.name == user or (cells := chunk.raw(column.name)) is None:
            continue
        if column.name == schema.time:
            found[column.name] = as_first_written(plain_cells(cells)).drop_nulls().tail(1).to_list()
        elif column.kind not in ("number", "time"):
            found[column.name] = _shared_values(cells, column, people)
    return found


def _shared_values(cells: pl.Series, column: Column, people: _People) -> list[str]:
    rows_of = _with_rows(cells, column).group_by("text", maintain_order=True).agg("row")
    common = rows_of.filter(pl.col("row").list.len() >= max(_FEWEST_ROWS, _LEAST_SHARE * len(cells)))
    common = common.sort(pl.col("row").list.len(), descending=True, maintain_order=True).head(_MOST_VALUES)
    if subject_of(column.name) == "unknown" and _are_flags(rows_of["text"]):
        return common["text"].to_list()
    # A column with more values than there are people may tell apart others, whom these are not.
    surely = people.count is not None and len(rows_of) <= people.count
    return [text for text, rows in common.rows() if may_show(column.name, text, people.sharing(rows), surely=surely)]


def _with_rows(cells: pl.Series, column: Column) -> pl.DataFrame:
    """Each value's `text`, beside its `row`."""
    if column.kind == "list":
        lists = lists_of(plain_cells(cells, column.separators), column.separators, quotes=True)
        pairs = lists.list.head(_MOST_ITEMS).to_frame("text").with_row_index("row").explode("text", empty_as_null=False)
    else:
        pairs = plain_cells(cells).to_frame("text").with_row_index("row")
    return pairs.with_columns(text=as_first_written(pairs["text"])).drop_nulls().unique(maintain_order=True)


def _are_flags(texts: pl.Series) -> bool:
    """Whether all of a column's values are too short to say who anyone is, as 0 and 1, or M and F, are."""
    return len(texts) <= _MOST_VALUES and bool(texts.str.contains(r"(?i)^(-?[a-z0-9]{1,2}|yes|true|false)$").all())
