"""Which rows are one user's. Those are alike, so a verdict that took each for fresh evidence would be too sure."""

import numpy as np

from adcast.core.arrays import Indices, Keys
from adcast.core.keys import MISSING
from adcast.core.names import words_of
from adcast.core.schema import Schema
from adcast.data.dataset import Dataset

# The likeliest first. The first kind name an id by themselves, and the second only with "id" after them.
_PEOPLE = ("user", "uid", "customer", "visitor", "member", "household", "cookie", "session")
_THINGS = ("person", "client", "device")
_ID_NAMES = [*(word + end for word in _PEOPLE for end in ("id", "")), *(word + "id" for word in _THINGS)]
_MOST_OF_ONE_USER = 0.1  # an id with a larger share of the rows stands in for unknown users
_FEWEST_GROUPS = 100  # with fewer values, a group is a kind of traffic, and no user or request


def user_column(schema: Schema) -> str | None:
    """The one named as such in training, or else one whose name says so. The model may ignore it."""
    named = {"".join(words_of(column.name)): column.name for column in schema.columns}
    return schema.user or next((named[name] for name in _ID_NAMES if name in named), None)


def users_of(dataset: Dataset) -> Indices:
    """A number for each row's user, from zero."""
    schema = dataset.schema
    if (name := user_column(schema)) and name in schema.layout.categories:
        return numbered(keys := dataset.keys(name), stand_ins(keys))
    if schema.group and len(np.unique(keys := dataset.keys(schema.group))) >= _FEWEST_GROUPS:
        return numbered(keys, stand_ins(keys))
    return np.arange(len(dataset))


def stand_ins(keys: Keys) -> Keys:
    values, counts = np.unique(keys, return_counts=True)
    return np.append(values[counts > _MOST_OF_ONE_USER * len(keys)], np.uint64(MISSING))


def numbered(keys: Keys, unknown: Keys) -> Indices:
    """A row whose key is among the unknown is a user of its own."""
    numbers = np.unique(keys, return_inverse=True)[1]
    return renumbered(np.where(np.isin(keys, unknown), len(keys) + np.arange(len(keys)), numbers))


def renumbered(users: Indices) -> Indices:
    """From zero, with no gaps."""
    return np.unique(users, return_inverse=True)[1]
