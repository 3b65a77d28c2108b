"""Labels from a separate log of clicks or conversions."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.compute.kernel import kernel
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import note, warn
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING, composite
from adcast.core.names import words_of
from adcast.core.schema import Column, Schema, find_name
from adcast.data.cells.times import STEPS
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import key_columns, number_column
from adcast.data.inference.kinds import infer_column
from adcast.data.join import joins_of
from adcast.data.source import Source

_WINDOW = 3600.0
_FEW_CLICKS = 20  # which may all be late by chance
_CLICK_WORDS = {"click", "clicked", "conversion", "converted", "purchase", "install"}


@dataclass
class ClickLog:
    name: str
    keys: tuple[str, ...]  # in the log of impressions
    table: KeyTable
    starts: Indices  # key k's clicks are times[starts[k] : starts[k + 1]], in order
    times: Doubles  # NaN where the log has none
    window: float | None
    window_is_given: bool
    states: Array  # of each click: 0 no impression has its key, 1 one has, 2 it labelled one

    @classmethod
    def read(cls, given: Any, schema: Schema, encoding: str | None) -> "ClickLog":
        """`given` is as in training, or the data alone."""
        assert schema.target.click_keys
        if given is None:
            raise AdcastError("this model's labels come from a log of clicks; name it with --clicks FILE")
        keys, own_keys = schema.target.click_keys
        keyed = isinstance(given, tuple) or (isinstance(given, str) and ":" in given.removeprefix("s3://")[2:])
        join = joins_of([given if keyed else (given, own_keys)], encoding)[0]
        clock = _time_column(join.source, join.side_keys, schema)
        parts = [_keys_and_times(chunk, join.side_keys, clock, schema) for chunk in join.source]
        found, times = (np.concatenate(part) for part in zip(*parts, strict=True))
        table = KeyTable()
        ids = table.add(found)
        order = np.lexsort((times, ids))
        starts = np.searchsorted(ids[order], np.arange(table.size + 1))
        window = schema.target.window or (_WINDOW if clock else None)
        states = np.zeros(len(ids), np.int8)
        return cls(join.source.name, keys, table, starts, times[order], window, bool(schema.target.window), states)

    def labels(self, chunk: Chunk, times: Doubles) -> Array:
        keys = key_columns(chunk, self.keys)
        ids = np.where((keys == MISSING).any(axis=1), -1, self.table.find(composite(keys)))
        return _match(ids, times, self.starts, self.times, self.window or math.inf, self.states)

    def last_labelled(self, latest_impression: float) -> float:
        """The latest time whose window had closed when the logs were cut."""
        known = self.times[~np.isnan(self.times)]
        end = np.fmax.reduce(known, initial=latest_impression)
        # A silence far longer than is usual between clicks means that their log was cut earlier.
        if len(known) > 20 and end - known.max() > 20 * np.ptp(known) / len(known):
            end = known.max()
        return float(end - self.window) if self.window else math.inf

    def report(self, too_recent: int, whole_log: bool) -> None:
        orphans, late, matched = np.bincount(self.states, minlength=3).tolist()
        used_keys = len(np.unique(np.searchsorted(self.starts, np.flatnonzero(self.states == 2), side="right")))
        counts = {
            "repeats": matched - used_keys,
            "outside the window": late,
            "orphans with no impression" + " in range" * (not whole_log): orphans,
        }
        account = f"{self.name}: {len(self.states):,} clicks, of which "
        account += ", ".join(f"{count:,} {what}" for what, count in counts.items())
        if late > max(matched, _FEW_CLICKS) and not self.window_is_given:
            raise AdcastError(
                f"{account}, which is an hour unless --window says otherwise. Name the window that you mean, "
                "and check that both logs are in one time zone"
            )
        doubtful = late > matched or (whole_log and orphans > matched)
        (warn if doubtful else note)(f"{account}; left out {too_recent:,} impressions too recent to have their label")


def _time_column(source: Source, keys: tuple[str, ...], schema: Schema) -> Column | None:
    sample = source.sample()[0].frame
    if not schema.time or not len(sample):
        if schema.target.window and not schema.time:
            raise AdcastError("window needs the impressions' time column; name it with --time")
        return None
    steps = schema[schema.time].unit == STEPS
    columns = [
        infer_column(cells.name, cells, "time" if steps and find_name(cells.name, [schema.time]) else None)
        for cells in sample
        if not find_name(cells.name, keys)
    ]
    times = [column for column in columns if column.kind == "time"]
    telling = [column for column in times if _CLICK_WORDS.intersection(words_of(column.name))]
    chosen = telling or [column for column in times if find_name(column.name, [schema.time])] or times
    if len(chosen) > 1:
        raise AdcastError(f"{source.name}: a click's time could be any of {listing(c.name for c in chosen)}; keep one")
    if not chosen and schema.target.window:
        raise AdcastError(f"{source.name} has no time column, which --window needs; without it, every click counts")
    return chosen[0] if chosen else None


def _keys_and_times(chunk: Chunk, keys: tuple[str, ...], clock: Column | None, schema: Schema) -> tuple[Keys, Doubles]:
    if clock is None:
        return composite(key_columns(chunk, keys)), np.full(len(chunk), np.nan)
    times = number_column(chunk, replace(clock, optional=False), schema.conventions)
    if np.isnan(times).any():
        raise chunk.error(clock.name, int(np.isnan(times).argmax()), f"the click has no {quoted(clock.name)}")
    return composite(key_columns(chunk, keys)), times


@kernel
def _match(ids: Indices, shown: Doubles, starts: Indices, clicked: Doubles, window: float, states: Array) -> Array:
    labels = np.zeros(len(ids), np.float32)
    for row, id in enumerate(ids):
        if id < 0:
            continue
        first, stop = starts[id], starts[id + 1]
        if not states[first]:
            states[first:stop] = 1
        if not (np.isnan(shown[row]) or np.isnan(clicked[first])):
            own = clicked[first:stop]
            stop = first + np.searchsorted(own, shown[row] + window, side="right")
            first += np.searchsorted(own, shown[row])
        labels[row], states[first:stop] = first < stop, 2
    return labels
