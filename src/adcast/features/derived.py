"""What an added column came from. Code asks this record, and never takes a column's name apart."""

from dataclasses import dataclass
from typing import Literal

Group = tuple[str, ...]  # one category column, or the columns of a cross
Kind = Literal[
    "hour", "weekday", "bin", "cross", "count", "rate", "recency", "distinct", "length", "tfidf", "svd", "custom",
    "match",  # of a history with the candidate
    "tendency",  # how often a history, or an item in everyone's, has an outcome
    "summary",  # any other figure of a history
    "history",  # a list, whose sources are the history and the column of its items
]  # fmt: skip
TALLIES: tuple[Kind, ...] = ("count", "rate", "recency", "distinct")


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


def name_of(group: Group) -> str:
    return "*".join(group)


def names_of(columns: tuple[Derived, ...]) -> tuple[str, ...]:
    return tuple(column.name for column in columns)
