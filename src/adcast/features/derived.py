"""What an added column came from. Code asks this record, and never takes a column's name apart."""

from collections.abc import Sequence
from dataclasses import dataclass

from adcast.core.rows import Layout

Group = tuple[str, ...]  # one category column, or the columns of a cross
# A feature names the kind of its columns freely. Planning treats some kinds apart:
#   hour, weekday, bin, cross, length, and the TALLIES
#   match     of a history with the candidate
#   tendency  how often a history, or an item in everyone's, has an outcome
#   summary   any other figure of a history
#   history   a list, whose sources are the history and the column of its items
#   custom    from a user's own feature, whose sources are unknown
Kind = str
TALLIES: tuple[Kind, ...] = ("count", "rate", "recency", "distinct")  # target and count encodings, and their kin


@dataclass(frozen=True)
class Derived:
    name: str
    kind: Kind
    sources: tuple[str, ...]  # the columns that it is made of; unknown for a user's own feature
    crossed: bool = False  # it describes several columns' values together

    @classmethod
    def of(cls, kind: Kind, *sources: str) -> "Derived":
        """Under its usual name, such as `hour(time)`, `site*ad` or `rate(site*ad)`."""
        name = name_of(sources) if kind == "cross" else f"{kind}({name_of(sources)})"
        return cls(name, kind, sources, crossed=len(sources) > 1)


def histories_among(columns: Layout, derived: Sequence[Derived]) -> dict[str, str]:
    """From each history's list to the column of its items, where both are among the columns."""
    pairs = ((column.name, column.sources[-1]) for column in derived if column.kind == "history")
    return {name: item for name, item in pairs if name in columns.lists and item in columns.categories}


def name_of(group: Group) -> str:
    return "*".join(group)


def names_of(columns: tuple[Derived, ...]) -> tuple[str, ...]:
    return tuple(column.name for column in columns)
