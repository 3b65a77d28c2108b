"""Placeholders and padding: values that stand for no user, item or id, and so are read as missing.

A word such as `unknown` is one in any column of ids. Zero is also the first of many ids, so it needs evidence.
"""

import functools
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, quoted, quoted_cell, suggestion
from adcast.core.findings import note
from adcast.core.keys import MISSING, key_of
from adcast.core.names import words_of
from adcast.core.schema import Column, Padding, Schema, find_name
from adcast.data.cells.lists import flat, lists_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.rules import spelling_of
from adcast.data.cells.texts import hashed
from adcast.data.cells.typed import plain_cells

_WORDS: tuple[str, ...] = (
    "null",
    "none",
    "nil",
    "nan",
    "n/a",
    "#n/a",
    "\\n",
    "undefined",
    "unknown",
    "missing",
    "not set",
    "not_set",
)
_WORDS += ("(not set)", "(none)", "(null)", "(unknown)", "<na>", "<null>", "<none>", "-", "--", "?")
_TOKENS: tuple[str, ...] = ("<pad>", "[pad]", "_pad_", "__pad__", "<padding>", "<unk>", "[unk]", "<empty>")
_TOKENS += ("[pad", "pad]")  # text that starts and ends with [PAD] has its outer brackets taken for those of a list
_NOBODY = ("guest", "anonymous", "anon", "na")
_NO_DEVICE: tuple[str, ...] = (
    "00000000-0000-0000-0000-000000000000",
    "0" * 16,
    "0" * 15,
    "0.0.0.0",
    "00:00:00:00:00:00",
)
_NO_DEVICE += ("02:00:00:00:00:00",)

_ID_WORDS = {"id", "uid", "uuid", "guid", "userid", "adid", "itemid"}
_USER_WORDS = {
    "user",
    "userid",
    "uid",
    "customer",
    "visitor",
    "member",
    "cookie",
    "idfa",
    "idfv",
    "gaid",
    "aaid",
    "ifa",
}
_FEWEST_IDS = 10  # a column with fewer holds codes, among which "unknown" is as good as any
_MOST_LISTS = 3000
_FAR_FROM_ZERO = 100  # ids that start here or above were not counted from zero
_TIMES_THE_NEXT = 4  # no real user 0 has this many times the rows that the next two users would suggest
_TIMES_FOR_ANY_VALUE, _SHARE_FOR_ANY_VALUE = 20, 0.1  # for a user id of any other spelling
_LEAST_SHARE = 0.01
_FEWEST_PADDED = 5
_TIMES_CHANCE = 3
_NEARLY_ALL = 0.95
_MOSTLY_PADDING = 2 / 3
_LEAST_OVERLAP = 0.3


@dataclass(frozen=True)
class _Ids:
    """A sample of one column's values, spelled as for their keys."""

    texts: pl.Series
    lists: pl.Series | None = None

    @functools.cached_property
    def counts(self) -> dict[str, int]:
        """The commonest first."""
        counted = self.texts.drop_nulls().rename("id").value_counts().sort("count", "id", descending=[True, False])
        return dict(counted.iter_rows())


def with_placeholders(
    schema: Schema, cells: Mapping[str, pl.Series], side_keys: Mapping[str, pl.Series], declared: tuple[str, ...]
) -> Schema:
    """`cells` has a sample of each column, and `side_keys` one of the side table's key for each join key.

    `declared` is as the option `placeholders`.
    """
    if declared == ("none",):
        return schema
    given = _declared(declared, schema)
    wanted = [c for c in schema.columns if c.name in cells and (c.kind == "list" or _may_hold_ids(c, schema))]
    samples = {c.name: ids for c in wanted if c.name not in given and (ids := _sample(c, cells[c.name], schema))}
    columns = {column.name: column for column in schema.columns}
    for name, texts in given.items():
        columns[name] = replace(columns[name], placeholders=_keys(texts, columns[name], schema))
    roles = (schema.user, schema.item, schema.group, *schema.join_keys)
    with_a_real_zero = []
    for name, ids in samples.items():
        if ids.lists is None and (name in roles or len(ids.counts) >= _FEWEST_IDS):
            table = _sample(columns[name], side_keys[name], schema) if name in side_keys else None
            texts = _of_ids(ids, table, _names_users(name, schema), name in roles)
            columns[name] = _marked(columns[name], texts, ids, schema)
            if "0" not in texts and "0" in (ids.counts | (table.counts if table else {})):
                with_a_real_zero.append(ids)
    for name, ids in samples.items():
        if ids.lists is not None:
            has_a_real_zero = any(_overlap(ids, other) for other in with_a_real_zero)
            columns[name] = _with_padding(columns[name], ids, has_a_real_zero, schema)
    for name in schema.pasts:
        item = columns[str(schema.item)]
        is_unused = item.name in samples and "0" not in samples[item.name].counts and item.name not in side_keys
        zero = (key_of("0"),) if is_unused else ()
        columns[name] = replace(columns[name], placeholders=tuple(sorted({*item.placeholders, *zero})))
    return replace(schema, columns=tuple(columns.values()))


def _declared(pairs: tuple[str, ...], schema: Schema) -> dict[str, list[str]]:
    names = [column.name for column in schema.columns if column.kind in ("category", "both", "list")]
    given: dict[str, list[str]] = {}
    for pair in pairs:
        column, mark, text = pair.partition(":")
        if not mark:
            raise AdcastError(f"placeholders are written COL:VALUE, or COL: for none in a column, not {quoted(pair)}")
        if (name := find_name(column, names)) is None:
            raise AdcastError(
                f"there is no column of ids {quoted(column)} for placeholders; {suggestion(column, names)}"
            )
        given.setdefault(name, []).append(text)
    return given


def _may_hold_ids(column: Column, schema: Schema) -> bool:
    if column.kind not in ("category", "both") or column.name == schema.position:
        return False
    if column.name in (schema.user, schema.item, schema.group, *schema.join_keys):
        return True
    last = words_of(column.name)[-1:]
    is_named = bool((_ID_WORDS | _USER_WORDS | {"item", "ad", "product"}).intersection(last))
    return not column.dropped and is_named


def _names_users(name: str, schema: Schema) -> bool:
    words = words_of(name)
    return name == schema.user or bool(_USER_WORDS.intersection(words[-2:])) or words[-2:] == ["device", "id"]


def _sample(column: Column, cells: pl.Series, schema: Schema) -> _Ids | None:
    """None for cells that cannot be read, which parsing will name."""
    spelling = spelling_of(column, schema.conventions)
    try:
        if column.kind != "list":
            return _Ids(spelling.texts(cells))
        some = plain_cells(cells.gather_every(len(cells) // _MOST_LISTS + 1), column.separators)
        lists = lists_of(some, column.separators)
        lists = lists.filter(lists.list.len() > 0)
        return _Ids(spelling.texts(flat(lists)), lists) if len(lists) else None
    except (BadCell, pl.exceptions.PolarsError):
        return None


def _of_ids(ids: _Ids, table: _Ids | None, are_users: bool, has_a_role: bool) -> list[str]:
    """For a column with one id in each cell. `table` has the keys of its side table."""
    texts = [*_usual(ids), *_spellings(_NOBODY if are_users else ()), *_digests_of_nothing()]
    others = {text: count for text, count in ids.counts.items() if text not in texts}
    zeros = [text for text in others if not text.strip("0")]
    rest = [text for text in others if text not in zeros]
    top, second, third = (*others.values(), 1, 1, 1)[:3]
    # A popular item may well be number 0, unless its table has no such row.
    stands_out = (
        (are_users or table is not None) and len(others) >= _FEWEST_IDS and top >= _LEAST_SHARE * len(ids.texts)
    )
    for text in zeros or ["0"]:
        is_outlier = stands_out and others.get(text) == top and top > _TIMES_THE_NEXT * second * second / third
        if (is_outlier or _are_far_from_zero(rest)) and not (table and text in table.counts):
            texts.append(text)
    dominates = (
        are_users and stands_out and top >= max(_SHARE_FOR_ANY_VALUE * len(ids.texts), _TIMES_FOR_ANY_VALUE * second)
    )
    # As a mere feature, such a value does no harm.
    if dominates and has_a_role and not (table and next(iter(others)) in table.counts):
        texts.append(next(iter(others)))  # such as the hash that a logger gave to all who have no id
    return texts


def _usual(ids: _Ids) -> list[str]:
    minus_one = [] if "-2" in ids.counts else ["-1"]
    return [*_spellings((*_WORDS, *_TOKENS)), *_NO_DEVICE, "0" * 32, *minus_one]


def _spellings(words: Iterable[str]) -> list[str]:
    return [form for word in words for form in (word, word.upper(), word.title(), word.replace("n", "N"))]


@functools.cache
def _digests_of_nothing() -> list[str]:
    """Ids are often hashed with no look at whether there is one."""
    kinds, texts = ("md5", "sha1", "sha256"), (b"", _NO_DEVICE[0].encode())
    return [hashlib.new(kind, text, usedforsecurity=False).hexdigest() for kind in kinds for text in texts]


def _are_far_from_zero(ids: list[str]) -> bool:
    """Whether the other ids are no numbers, or are large ones that leave no place for zero."""
    numbers = sorted(int(text) for text in ids if text.isascii() and text.isdecimal() and len(text) < 100)
    if len(numbers) <= len(ids) / 2:
        return bool(ids)
    gap = (numbers[-1] - numbers[0]) / len(numbers)
    return numbers[0] >= _FAR_FROM_ZERO and numbers[0] > _FEWEST_IDS * gap


def _with_padding(column: Column, ids: _Ids, has_a_real_zero: bool, schema: Schema) -> Column:
    """A value that is only ever padding is a placeholder. One that is an item too is cut from the padded end alone."""
    assert ids.lists is not None
    keys, lengths = hashed(ids.texts), ids.lists.list.len().to_numpy().astype(np.int64)
    texts, padding = _usual(ids), None
    if len(ids.counts) < _FEWEST_IDS:  # a few tags, among which "unknown" is as good as any
        texts = _spellings(_TOKENS)
    for text in dict.fromkeys(["0", "-1", next(iter(ids.counts), "0")]):
        is_value = keys == key_of(text)
        if text in texts or not is_value.any():
            continue
        runs = {"left": _leading(is_value, lengths), "right": _leading(is_value[::-1], lengths[::-1])[::-1]}
        in_runs = np.minimum(runs["left"] + runs["right"], lengths)
        elsewhere = int(is_value.sum() - in_runs.sum())
        chance = elsewhere / max(len(keys) - in_runs.sum(), 1)
        ends = [end for end, run in runs.items() if _is_padded(run, lengths, chance, text)]
        is_an_item = elsewhere > 0 or (text == "0" and has_a_real_zero)
        if (ends or (text in ("0", "-1") and _marks_empty_lists(in_runs, lengths))) and not is_an_item:
            texts.append(text)
        elif ends and padding is None:
            padding = Padding(key_of(text), "left" in ends, "right" in ends)
            note(f"{quoted_cell(text)} pads the lists in {quoted(column.name)}, and is an item only away from that end")
    if "0" not in ids.counts and len(ids.counts) >= _FEWEST_IDS and not has_a_real_zero:
        texts.append("0")  # a request may be padded, though training was not
    return replace(_marked(column, texts, ids, schema), padding=padding)


def _leading(is_value: Array, lengths: Array) -> Array:
    """The length of the run of this value at the start of each list."""
    starts = np.cumsum(lengths) - lengths
    others = np.append(np.flatnonzero(~is_value), len(is_value))
    return np.minimum(others[np.searchsorted(others, starts)] - starts, lengths)


def _is_padded(runs: Array, lengths: Array, chance: float, text: str) -> bool:
    """Whether the runs at one end are padding. `chance` is the value's share of the items elsewhere.

    A list that is all one run says nothing of the end. Tags in order may start with 0, but never with two.
    """
    is_partial = runs < lengths
    repeated = (runs > 1) & is_partial
    if repeated.sum() < max(_FEWEST_PADDED, _TIMES_CHANCE * chance * is_partial.sum()):
        return False
    is_one_length = (lengths == lengths.max()).mean() >= _NEARLY_ALL
    if text == "0":
        return bool(is_one_length or _fills_lists_up(runs[repeated], lengths[repeated]))
    return bool(text == "-1" or (is_one_length and chance == 0))


def _fills_lists_up(runs: Array, lengths: Array) -> bool:
    """Padding evens lengths out, or is most of the lists that it pads. A popular item in sorted lists does neither."""
    return bool(lengths.std() <= runs.std() / 2 or runs.sum() > _MOSTLY_PADDING * lengths.sum())


def _marks_empty_lists(runs: Array, lengths: Array) -> bool:
    """Whether the value is never beside another, though other values mostly are."""
    others = lengths[runs == 0]
    return bool((runs == lengths)[runs > 0].all() and len(others) and np.median(others) > 1)


def _overlap(lists: _Ids, ids: _Ids) -> bool:
    """Whether a list holds the values of this column."""
    shared = lists.counts.keys() & ids.counts.keys()

    def share(own: _Ids) -> float:
        counts = {text: count for text, count in own.counts.items() if text != "0"}
        return sum(counts.get(text, 0) for text in shared) / max(sum(counts.values()), 1)

    return min(share(lists), share(ids)) >= _LEAST_OVERLAP


def _marked(column: Column, texts: list[str], ids: _Ids, schema: Schema) -> Column:
    if seen := [text for text in dict.fromkeys(texts) if text in ids.counts]:
        what = "no item" if column.kind == "list" else "no id"
        way_back = f"if not, say --set placeholders={column.name}:"
        note(f"in {quoted(column.name)}, {', '.join(map(quoted_cell, seen))} is read as {what}; {way_back}")
    return replace(column, placeholders=_keys(texts, column, schema))


def _keys(texts: list[str], column: Column, schema: Schema) -> tuple[int, ...]:
    """A model keeps keys and no text, since a value that stands out may yet be a person's."""
    keys = spelling_of(column, schema.conventions).keys(pl.Series(texts, dtype=pl.String))
    return tuple(sorted(set(keys.tolist()) - {MISSING}))
