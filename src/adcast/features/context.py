"""What a feature knows of the training data when it is planned, and the user's words for columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator

from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.options import Names
from adcast.core.rows import Layout
from adcast.core.schema import Target, find_name
from adcast.features.derived import Group
from adcast.features.out_of_fold import Timing

_ROWS_TO_DROP_SINGLES = 500_000  # in a larger log, values seen once would be most of a table of counts


def _starred(value: Any) -> Any:
    """A cross may also be given as a list of its columns."""
    if not isinstance(value, list | tuple):
        return value
    return ["*".join(map(str, item)) if isinstance(item, list | tuple) else item for item in value]


Groups = Annotated[Names, BeforeValidator(_starred)]  # the type of an option that names columns and crosses


@dataclass(frozen=True)
class FeatureContext:
    """Its methods turn what a user wrote into columns, or stop with a message that names the mistake."""

    columns: Layout  # the data's own, with hours, weekdays and the user's own features
    input_lists: tuple[str, ...]  # the data's own lists
    history_lists: tuple[str, ...]  # those of them that are histories
    bins: dict[str, str]  # for each number, the category that stands for it in a cross
    found: Callable[[], list[Group]]  # runs the search for crosses, which is slow
    timing: Timing | None
    target: Target  # of the first label
    rows: int
    seed: int

    @property
    def min_count(self) -> int:
        """The fewest rows for which a value's statistics are worth keeping."""
        return 2 if self.rows > _ROWS_TO_DROP_SINGLES else 1

    def numbers(self, names: Sequence[str]) -> tuple[str, ...]:
        return columns_named(names, self.columns.numbers, "number column")

    def lists(self, names: Sequence[str]) -> tuple[str, ...]:
        return columns_named(names, self.input_lists, "list column")

    def category(self, name: str) -> str:
        """The category column that a name stands for: itself, or a number's bins."""
        if find_name(name, self.columns.lists):
            raise AdcastError(f"column {quoted(name)} is a list; crosses, counts and rates take categories and numbers")
        if bins := find_name(name, self.bins.values()):
            return bins
        found = _known(name, self.columns.names, "column")
        return found if found in self.columns.categories else self.bins[found]

    def cross(self, text: str) -> Group:
        """The categories in `site*ad`."""
        return tuple(self.category(part.strip()) for part in text.split("*"))

    def groups(self, names: Sequence[str]) -> tuple[Group, ...]:
        """Columns and crosses, with each set of columns once. `all` and `found` stand for several."""
        groups: list[Group] = []
        for name in names:
            if name in self.columns.names:
                groups.append((self.category(name.strip()),))
            elif name == "all":
                groups += [(column,) for column in self.columns.categories]
            elif name == "found":
                groups += self.found()
            else:
                groups.append(self.cross(name))
        return tuple({frozenset(group): group for group in groups}.values())


def columns_named(names: Sequence[str], among: tuple[str, ...], what: str) -> tuple[str, ...]:
    """As the data spells them. `all` stands for every one."""
    return among if tuple(names) == ("all",) else tuple(_known(name, among, what) for name in names)


def _known(name: str, among: Sequence[str], what: str) -> str:
    if (found := find_name(name, among)) is None:
        hint = suggestion(name, among)
        raise AdcastError(f"features cannot use {quoted(name)}: the model has no such {what}; {hint}")
    return found
