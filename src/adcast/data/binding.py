"""The keys of a dict, bound to a schema's columns."""

import difflib
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Set
from itertools import islice
from typing import Any

from adcast.core.errors import quoted
from adcast.core.findings import warn
from adcast.core.schema import NameIndex, Schema, plain_name

Tell = Callable[[str], None]  # takes a warning

_MOST_EXTRAS = 100  # are compared with the side tables' columns, so that a request with thousands stays quick
_SHORTEST_TO_MISSPELL = 3
_LETTERS_PER_SLIP = 12


class Binder:
    def __init__(self, schema: Schema) -> None:
        layout = schema.layout
        weights = [schema[name].weights for name in layout.lists]
        self.names = frozenset([*layout.names, *filter(None, weights)])  # all that are read
        roles = *(target.column for target in schema.targets), schema.target.trials, schema.weight, *schema.vectors
        self._known = frozenset([*self.names, *(column.name for column in schema.columns), *filter(None, roles)])
        self._known_plainly = frozenset(map(plain_name, self._known))
        self._overridable = [name for name in layout.names if schema[name].side or name in schema.pasts]
        self._pairs = functools.lru_cache(maxsize=256)(self._find_pairs)
        self.has_respellings = functools.lru_cache(maxsize=256)(self._has_respellings)
        self._intended = _intended_among(self._overridable)
        self._intended_of_context = _intended_among(layout.without(set(self._overridable)).names)

    def bound(self, record: Mapping[Any, Any]) -> Mapping[str, Any]:
        """The values that are read, under the schema's own names."""
        if record.keys() <= self.names:
            return record
        return {name: record[key] for name, key in self._pairs(tuple(record))}

    def warn_of_misspellings(self, keys: Iterable[Any], tell: Tell = warn) -> None:
        """A side table's column is optional, so nothing else would tell that a value meant for it was not used."""
        if self._overridable:
            self._warn(keys, tell, self._intended)

    def warn_of_misspelt_overrides(self, keys: Set[Any], tell: Tell) -> None:
        """Those of candidates, for which the context's value of any other column would stand in just as quietly."""
        if not keys <= self._known:
            self._warn(keys, tell, self._intended_of_context)

    def _warn(self, keys: Iterable[Any], tell: Tell, intended: Callable[[str], str | None]) -> None:
        given = {plain_name(str(key)): key for key in dict.fromkeys(keys)}
        extras = (plain for plain in given if plain not in self._known_plainly)
        for extra in islice(extras, _MOST_EXTRAS):
            if (name := intended(extra)) and plain_name(name) not in given:
                tell(f"the model has no column {quoted(given[extra])}, so it is ignored; did you mean {quoted(name)}?")

    def _has_respellings(self, extras: frozenset[Any]) -> bool:
        """Whether any of these keys may be another spelling of a name. If none is, dicts with them need no binding."""
        return any(key not in self._known and plain_name(str(key)) in self._known_plainly for key in extras)

    def _find_pairs(self, keys: tuple[Any, ...]) -> list[tuple[str, Any]]:
        by_text = {str(key): key for key in keys}
        # Where a schema has both `x` and `X`, neither stands in for the other.
        others = NameIndex(text for text in by_text if text not in self._known)
        spelled = {name: name if name in by_text else others.find(name) for name in self.names}
        return [(name, by_text[text]) for name, text in spelled.items() if text is not None]


def _intended_among(names: list[str]) -> Callable[[str], str | None]:
    @functools.lru_cache(maxsize=1024)
    def intended(extra: str) -> str | None:
        return next((name for name in names if _is_slip(extra, plain_name(name))), None)

    return intended


def _is_slip(typed: str, name: str) -> bool:
    """Whether a letter is wrong, extra, absent or out of place. Names that differ in a number are no slips."""
    longest = max(len(typed), len(name))
    allowed = 1 + longest // _LETTERS_PER_SLIP
    if len(name) < _SHORTEST_TO_MISSPELL or abs(len(typed) - len(name)) > allowed:
        return False
    if len(set(typed) ^ set(name)) > 2 * allowed or re.sub(r"\d", "", typed) == re.sub(r"\d", "", name):
        return False
    shared = sum(block.size for block in difflib.SequenceMatcher(None, typed, name).get_matching_blocks())
    return longest - shared <= allowed
