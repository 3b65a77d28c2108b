"""Crosses for a log whose users and items are known. They are chosen by rule, since a search would be misled.

A user's rows of one sitting agree with each other, as repeats of a row do. A search takes that for something to
learn from, though a rate that is hours old cannot show it.
"""

import numpy as np

from adcast.core.keys import composite
from adcast.core.rows import Rows, places
from adcast.core.schema import Schema
from adcast.data.inference.dependence import decides
from adcast.features.derived import Group

_MOST_VALUES = 64  # with more, a user has too few rows of each
_MOST_SETTINGS, _MOST_KINDS = 3, 2


def personal_crosses(schema: Schema, sample: Rows, sizes: dict[str, int]) -> list[Group]:
    """The user with each setting, such as a slot, and with each kind of item; and the item with each setting."""
    user, item = str(schema.user), str(schema.item)
    users, items = sample.key_column(user), sample.key_column(item)
    others = schema.inputs.without([user, item, schema.position or ""]).categories
    few = sorted((name for name in others if 1 < sizes[name] <= _MOST_VALUES), key=lambda name: -sizes[name])
    varying = [name for name in few if not decides(users, sample.key_column(name))]
    kinds = [name for name in varying if decides(items, sample.key_column(name))]
    settings = [name for name in varying if name not in kinds][:_MOST_SETTINGS]
    crosses = [(user, name) for name in settings + kinds[:_MOST_KINDS]] + [(item, name) for name in settings]
    return [cross for cross in crosses if cross[0] in sizes]


def without_users(columns: tuple[str, ...], schema: Schema, sample: Rows, sizes: dict[str, int]) -> tuple[str, ...]:
    """Nor those of a user's own that have so many values that two of them would single the user out."""
    users = sample.key_column(str(schema.user))
    many = (name for name in columns if sizes.get(name, 0) > _MOST_VALUES)
    telling = {schema.user, *(name for name in many if decides(users, sample.key_column(name)))}
    return tuple(name for name in columns if name not in telling)


def without_repeats(sample: Rows, schema: Schema) -> Rows:
    """With one row for each user and item, for a search among the other columns."""
    pairs = composite(sample.keys, places((schema.user, schema.item), sample.layout.categories))
    return sample.take(np.sort(np.unique(pairs, return_index=True)[1]))
