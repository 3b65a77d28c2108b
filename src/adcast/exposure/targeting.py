"""Targeting, as Tencent writes it."""

import functools

from adcast.core.errors import quoted
from adcast.core.keys import canonical
from adcast.core.schema import plain_name
from adcast.data.cells.per_cell import BadCell

Clause = tuple[str, tuple[str, ...]]
_SYNONYMS = {"os": "device", "consumptionability": "consuptionability"}  # the misspelling is the contest's own


def attribute_name(name: str) -> str:
    return _SYNONYMS.get(plain_name(name), plain_name(name))


@functools.lru_cache(maxsize=200_000)
def clauses_of(targeting: str | None) -> tuple[Clause, ...]:
    """`all`, or `name:v1,v2|name:v3`: a user must have one of the values of every name."""
    if not targeting or targeting.strip().lower() == "all":
        return ()
    clauses = []
    for part in filter(str.strip, targeting.split("|")):
        name, _, values = part.partition(":")
        wanted = tuple(sorted({canonical(value).lower() for value in values.split(",")} - {""}))
        if not (name.strip() and wanted):
            raise BadCell(f"{quoted(targeting)} is not targeting such as `all` or `age:1,2|area:7`")
        clauses.append((attribute_name(name), wanted))
    return tuple(clauses)
