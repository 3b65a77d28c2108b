"""Targeting and delivery periods, as Tencent writes them."""

import functools
import re

from adcast.core.errors import quoted
from adcast.core.keys import canonical
from adcast.core.schema import plain_name
from adcast.data.cells.leftovers import BadCell

Clause = tuple[str, tuple[str, ...]]
HALF_HOURS = 48
ALL_DAY = 2**HALF_HOURS - 1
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


@functools.lru_cache(maxsize=200_000)
def periods_of(periods: str | None) -> tuple[int, ...]:
    """Seven numbers from Monday on, or one for all days. Bit i is the half hour that starts at i x 30 minutes."""
    if not periods or periods.strip().lower() == "all":
        return (ALL_DAY,) * 7
    parts = [part.strip() for part in periods.split(",")]
    are_masks = all(re.fullmatch("[0-9]{1,15}", part) and int(part) <= ALL_DAY for part in parts)
    if len(parts) not in (1, 7) or not are_masks:
        raise BadCell(f"{quoted(periods)} is not seven numbers of 48 bits, one bit for each half hour")
    return tuple(map(int, parts * (7 // len(parts))))
