"""Which column of a report is which."""

from dataclasses import dataclass, replace

import polars as pl

from adcast.core.schema import Conventions, plain_name
from adcast.data.chunk import Chunk
from adcast.exposure.history import LEVELS, MEASURES
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources.columns import Columns, as_texts
from adcast.exposure.sources.names import is_start, is_status, usual_for

_OPTIONAL = ("bid", "budget", *MEASURES, "budget_type", "exported")


@dataclass(frozen=True)
class Layout:
    columns: Columns  # the ad's id can be the column of a level too
    others: tuple[str, ...]  # that play no role
    parents: tuple[str, ...]  # the roles that can tell two ads of one name apart, coarsest first
    converts_times: bool  # to a zone that the user named

    @classmethod
    def find(cls, chunks: list[Chunk], options: ExposureOptions) -> "Layout":
        first = chunks[0]
        usable = first if options.ad_id else replace(first, frame=first.frame.drop(_row_numbers(chunks)))
        conventions = Conventions(options.decimal, options.day_first, options.timezone or "UTC")

        def found(*needed: str) -> dict[str, str]:
            return Columns.find(usable, needed, _OPTIONAL, dict(options), conventions, "--{flag}").names

        names = found("date", "impressions")
        has_a_row_a_day = len(chunks) == 1 and as_texts(first.frame[names["date"]]).is_unique().all()
        if options.ad_id or usual_for("ad_id", usable.frame.columns) or not has_a_row_a_day:
            names = found("date", "ad_id", "impressions")
        if is_start(names["date"]) and (ends := usual_for("date_end", first.frame.columns)):
            names["date_end"] = ends[0]
        levels = _levels(usable, names, options)
        own_level = next((role for role, name in levels.items() if name == names.get("ad_id")), None)
        parents = _parents(levels, own_level) if own_level or not options.ad_id or _is_usual(options.ad_id) else ()
        columns = Columns(names | _down_to(levels, own_level), conventions)
        columns.conventions = _as_shown(chunks, columns)
        return cls(columns, tuple(columns.others(usable)), parents, options.timezone is not None)

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(role for role in LEVELS if role in self.columns)

    @property
    def statuses(self) -> list[str]:
        return [name for name in self.others if is_status(name)]

    def place(self, name: str) -> str:
        """What one of the `others` is called among the parsed rows, where its own name might be taken."""
        return str(self.others.index(name))


def _row_numbers(chunks: list[Chunk]) -> list[str]:
    """The columns that only number the rows, as a database's key or a saved index does."""
    names = [name for name in chunks[0].frame.columns if plain_name(name) in ("id", "column1", "unnamed:0")]
    columns = {name: [cells for chunk in chunks if (cells := chunk.find(name)) is not None] for name in names}
    return [name for name, parts in columns.items() if pl.concat(map(as_texts, parts)).is_unique().all()]


def _is_usual(name: str) -> bool:
    return bool(usual_for("ad_id", [name]))


def _levels(chunk: Chunk, names: dict[str, str], options: ExposureOptions) -> dict[str, str]:
    taken = [name for role, name in names.items() if role != "ad_id"]
    free = replace(chunk, frame=chunk.frame.drop(taken))
    given = Columns.find(free, (), ["campaign"], dict(options), Conventions(), "--{flag}").names
    rest = [name for name in free.frame.columns if name not in given.values()]
    return {role: name for role in LEVELS for name in ([given[role]] if role in given else usual_for(role, rest)[:1])}


def _depth(role: str | None) -> int:
    """A level's id and its name are equally deep. An ad that is no level is the deepest."""
    return LEVELS.index((role or LEVELS[-1]).removesuffix("_id"))


def _down_to(levels: dict[str, str], own_level: str | None) -> dict[str, str]:
    return {role: name for role, name in levels.items() if _depth(role) <= _depth(own_level)}


def _parents(levels: dict[str, str], own_level: str | None) -> tuple[str, ...]:
    """Each coarser level by its id, if it has one, since names change."""
    return tuple(role for role in levels if _depth(role) < _depth(own_level) and f"{role}_id" not in levels)


def _as_shown(chunks: list[Chunk], columns: Columns) -> Conventions:
    """What the files agree on settles those that could be read both ways."""
    for chunk in chunks:
        columns.learn_decimals(chunk)
    marks = set().union(*(chunk.origin.marks for chunk in chunks))
    orders = {chunk.day_first(columns.names["date"]) for chunk in chunks} - {None}
    shown = columns.conventions
    if shown.decimal is None and len(marks) == 1:
        shown = replace(shown, decimal=marks.pop())
    if shown.day_first is None and len(orders) == 1:
        shown = replace(shown, day_first=orders.pop())
    return shown
