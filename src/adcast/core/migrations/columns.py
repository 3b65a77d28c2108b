"""The migration of a schema's columns, which may have been read by the rules of format 1."""

from adcast.core.migrations.manifest import Fields, Manifest, Rules, tagged


def _column_from_2(fields: Fields) -> Manifest:
    """Format 2 numbered the rules that each column was read by. Format 1 had only the first."""
    if fields.pop("reading", 1) == 1:
        fields["own_rules"] = tagged("cell_rules.format_1", {})
    return tagged("column", fields)


RULES: Rules = {2: {"column": _column_from_2}}
