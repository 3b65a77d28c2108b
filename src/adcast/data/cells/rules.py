"""The rules by which a column's cells are read."""

from adcast.core.schema import Column, Conventions
from adcast.data.cells.spelling import Spelling


def spelling_of(column: Column, conventions: Conventions) -> Spelling:
    return Spelling.of(column, conventions)
