"""Outcomes from a file of orders. A user with no order counts too, with zero."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from adcast.audience.events.inference import infer_table
from adcast.audience.matching.causes import in_words, is_fault
from adcast.audience.matching.contacts import kind_of, texts_of
from adcast.audience.matching.directory import Directory
from adcast.audience.matching.people import matched
from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.findings import note, warn
from adcast.core.io.text import moment
from adcast.core.key_table import ABSENT
from adcast.core.names import words_of
from adcast.core.schema import Schema, find_name
from adcast.data.chunk_parser import number_column
from adcast.data.declarations import Declarations
from adcast.data.events.recipe import EventFile, event_files
from adcast.data.labels.labelling import kept_column
from adcast.data.period import Period
from adcast.incrementality.outcomes import MONEY_WORDS, OutcomeColumn, OutcomeReader
from adcast.incrementality.people import column_of_users

ORDERED, ORDERS = "ordered", "orders"  # the outcomes that need no column: whether a user did, and how often
_ALSO_ORDERED = ("conversion", "converted", "purchase", "purchased", "bought")
_OF_AN_ORDER = re.compile(r"(order|transaction|invoice|basket|receipt)(id|number|no)?")
_OF_MONEY = re.compile(rf"(order|net|gross|grand|total|purchase)?({'|'.join(MONEY_WORDS)})(usd|eur|gbp)?")
_OF_A_STATUS = re.compile(r"(order|financial|payment|transaction)?status")
_UNDONE = r"(?i)^(wc-)?(cancell?ed|void(ed)?|failed|declined|refunded)$"  # statuses of orders that brought no money
_PLACE = "\0place"  # of each order, in a frame beside the file's own columns


@dataclass(frozen=True)
class OrderOutcomes:
    outcomes: list[OutcomeColumn]
    earlier: dict[str, Doubles]  # the same measures from before the test, which narrow the intervals


def read_orders(
    given: Any, wanted: Sequence[str] | None, directory: Directory, declared: Declarations
) -> OrderOutcomes:
    """`wanted` are `ordered`, `orders`, or columns to sum. By default, `ordered` and the column of money."""
    files = event_files(given, declared.encoding)
    if len(files) != 1:
        raise AdcastError("orders is one file, or a folder or a glob of files that have the same columns")
    [file] = files
    name, sample = file.source.name, file.source.sample()[0].frame
    ids, contacts = _columns_of_buyers(file, sample, directory)
    reading = Declarations(**declared.model_dump(include={"time", "decimal", "day_first", "timezone"}))
    schema = infer_table(file.name, ids or contacts[0], file.source, [], reading).schema
    wanted = [ORDERED, *_column_of_money(schema, name)] if wanted is None else wanted
    summed = {outcome: column for outcome in wanted if (column := _column_for(outcome, sample.columns, name))}
    order, status = (_named_like(pattern, sample.columns) for pattern in (_OF_AN_ORDER, _OF_A_STATUS))

    readers = {outcome: OutcomeReader(column, schema.conventions) for outcome, column in summed.items()}
    parts, instants = [], []
    for chunk in file.source:
        kept = filter(None, dict.fromkeys([ids, *contacts, order, status]))
        parts.append(pl.DataFrame([kept_column(chunk, one) for one in kept]))
        for reader in readers.values():
            reader.read(chunk)
        if schema.time:
            instants.append(number_column(chunk, schema[schema.time], schema.conventions))
    cells = pl.concat(parts, how="vertical_relaxed")
    buyers = _buyers(cells, ids, contacts, directory, name)
    if status:
        buyers[_are_undone(cells[status], name)] = ABSENT
    during, before = _in_and_before_the_test(instants, len(cells), schema, declared, name)

    is_first = np.ones(len(cells), bool) if order is None else _first_lines(cells[order], buyers)
    lines = {outcome: _once_an_order(reader, cells, order, is_first) for outcome, reader in readers.items()}

    def measured(outcome: str, rows: Array) -> Doubles:
        rows = rows & (buyers != ABSENT)
        totals = np.bincount(buyers[rows], lines.get(outcome, is_first)[rows], len(directory)).astype(np.float64)
        return totals if outcome in lines or find_name(outcome, [ORDERS]) else np.minimum(totals, 1)

    counted = during & is_first & (buyers != ABSENT)
    if not counted.any():
        raise AdcastError(f"no user of the test has an order in {name} from --since on and before --until")
    people = len(np.unique(buyers[counted]))
    note(f"{name}: {counted.sum():,} of {(during & is_first).sum():,} orders are by {people:,} users in the test")
    earlier = {f"{one} before the test": measured(one, before) for one in (ORDERS, *lines) if before.any()}
    return OrderOutcomes([OutcomeColumn.of(outcome, measured(outcome, during)) for outcome in wanted], earlier)


def _named_like(pattern: re.Pattern[str], columns: list[str]) -> str | None:
    return next((name for name in columns if pattern.fullmatch("".join(words_of(name)))), None)


def _are_undone(statuses: pl.Series, name: str) -> Array:
    texts = texts_of(statuses)
    undone = texts.str.contains(_UNDONE).fill_null(False)
    if undone.any():
        values = listing(texts.filter(undone).unique().sort().to_list())
        note(f"{name}: left out {undone.sum():,} rows by their {quoted(statuses.name)}: {values}")
    return undone.to_numpy()


def _columns_of_buyers(file: EventFile, sample: pl.DataFrame, directory: Directory) -> tuple[str | None, list[str]]:
    """That of their ids, and those of their contacts. A plain `id` is likelier the order's own, so it comes last."""
    columns, ours = sample.columns, directory.ids.name
    if file.user:
        if not (named := find_name(file.user, columns)):
            raise AdcastError(f"{file.source.name} has no column {quoted(file.user)}; {suggestion(file.user, columns)}")
        return named, []
    contacts = [cells.name for cells in sample if kind_of(cells) != "id"] if directory.contacts else []
    ids = find_name(ours, columns)
    if find_name(ours, ["id"]):
        ids = column_of_users(sample) or (None if contacts else ids)
    elif not (ids or contacts):
        ids = column_of_users(sample)
    if not (ids or contacts):
        raise AdcastError(
            f"{file.source.name} has no column {quoted(ours)}; name its column of user ids as --orders FILE:COL, "
            "or if it knows buyers by their contacts, --join a table with the users' contacts"
        )
    if ids and not find_name(ours, [ids]):
        note(f"{file.source.name}: {quoted(ids)} is taken for the test's {quoted(ours)}")
    return ids, [name for name in contacts if name != ids]


def _column_of_money(schema: Schema, name: str) -> list[str]:
    numbers = [one for one in schema.inputs.numbers if schema[one].kind != "time"]
    named = [one for one in numbers if _OF_MONEY.fullmatch("".join(words_of(one)))]
    is_a_unit_price = len(named) == 1 and "price" in words_of(named[0]) and find_name("quantity", numbers)
    if len(named) == 1 and not is_a_unit_price:
        return named
    if numbers:
        note(f"{name}: to measure revenue too, name its column with --outcome; there are {listing(numbers)}")
    return []


def _column_for(outcome: str, columns: list[str], name: str) -> str | None:
    """The one that it is the sum of, if it is a sum."""
    if (column := find_name(outcome, columns)) or find_name(outcome, (ORDERED, ORDERS, *_ALSO_ORDERED)):
        return column
    hint = suggestion(outcome, [ORDERED, ORDERS, *columns])
    raise AdcastError(f"neither the test nor {name} has a column {quoted(outcome)}; {hint}")


def _buyers(cells: pl.DataFrame, ids: str | None, contacts: list[str], directory: Directory, name: str) -> Indices:
    """For each order, its user in the test, or ABSENT."""
    listed = matched(directory, name, cells.with_row_index(_PLACE), ids, contacts)
    buyers = np.full(len(cells), ABSENT)
    buyers[listed.frame[_PLACE].to_numpy()] = listed.users
    causes = listed.causes(directory)
    if (buyers == ABSENT).all():
        raise AdcastError("; ".join([f"no order in {name} is that of a user in the test", *map(in_words, causes)]))
    if faults := "; ".join(map(in_words, filter(is_fault, causes))):
        warn(f"{name}: some buyers could not be matched, so effects may be too small: {faults}")
    return buyers


def _in_and_before_the_test(
    instants: list[Doubles], count: int, schema: Schema, declared: Declarations, name: str
) -> tuple[Array, Array]:
    period = Period.under(schema, declared.since, declared.until)
    times = np.concatenate(instants) if instants else np.full(count, np.nan)
    undated = np.isnan(times)
    if declared.since is None and not undated.all():
        warn(
            f"{name}: every order from {moment(np.nanmin(times))} on counts as an outcome; "
            "if the test began later, say when with --since"
        )
    if period and undated.any():
        warn(f"{name}: left out {undated.sum():,} rows with no {quoted(schema.time)}")
    return period.holds(times) if period else np.ones(count, bool), times < period.since


def _first_lines(orders: pl.Series, buyers: Indices) -> Array:
    """An order may have a line for each item."""
    lines = pl.DataFrame({"order": orders, "buyer": buyers})
    return lines.select(pl.struct(pl.all()).is_first_distinct() | pl.col("order").is_null()).to_series().to_numpy()


def _once_an_order(reader: OutcomeReader, cells: pl.DataFrame, order: str | None, is_first: Array) -> Doubles:
    """Each line's amount. An order's total that is written on every one of its lines counts once."""
    written = reader.values()
    if empty := int(np.isnan(written[is_first]).sum()):
        warn(f"{empty:,} orders have no {quoted(reader.name)}, and add nothing to it")
    amounts = np.nan_to_num(written)
    if order is None or is_first.all():
        return amounts
    lines = pl.DataFrame({"order": cells[order], "amount": amounts}).drop_nulls()
    if len(lines.unique()) > lines["order"].n_unique():
        return amounts
    note(f"{quoted(reader.name)} is the same on every line of an order, so it counts once for each {quoted(order)}")
    return amounts * is_first
