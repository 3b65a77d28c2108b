"""The migration of a schema's columns, which may have been read by the rules of format 1."""

from adcast.core.migrations.manifest import Fields, Manifest, Rules, tagged


def _column_from_2(fields: Fields) -> Manifest:
    return tagged("column", {"reading": 1} | fields)


RULES: Rules = {2: {"column": _column_from_2}}
