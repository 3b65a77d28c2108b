"""The exposure network as a Model, and the rows that it reads. Importing this does not import PyTorch."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adcast.core.arrays import Array
from adcast.core.keys import MISSING, keys_of_values
from adcast.core.options import DenseEncoding
from adcast.core.ragged import Ragged
from adcast.core.rows import Layout, Rows
from adcast.core.saved import saved
from adcast.data.cells.texts import keys_of
from adcast.exposure.forecasting.winner.profiles import Profile
from adcast.exposure.history import History
from adcast.exposure.hours import HALF_HOURS, periods_of
from adcast.exposure.targeting import clauses_of
from adcast.models.neural.model import Imported, Network
from adcast.models.neural.options import NetworkOptions

_TARGETED = (
    "age",
    "gender",
    "area",
    "status",
    "education",
    "consuptionability",
    "device",
    "work",
    "connectiontype",
    "behavior",
)


@saved("exposure.network.options")
class ExposureNetworkOptions(NetworkOptions, DenseEncoding):
    maps: int = 16
    vector_dim: int = 16


@saved("exposure.network")
@dataclass
class ExposureNetwork(Network):
    architecture = Imported("adcast.exposure.forecasting.winner.architecture:Architecture")
    options_type = ExposureNetworkOptions


def network_rows(rows: Rows, plans: pl.DataFrame, history: History, profiles: dict[str, Profile]) -> Rows:
    """Add the plans' attributes, targeting and periods, and the lists and vectors of their ads and attributes."""
    ads = np.where(rows.number_column("hidden") == 0, plans["ad"].to_numpy(), -1)
    ad_ids = history.ads.frame["ad_id"].extend_constant(None, 1)[ads]  # -1 picks the null
    keys = {"ad_id": keys_of(ad_ids)} | {name: keys_of(plans[name]) for name in history.attributes}
    lists = _setting_lists(plans, history)
    vectors: dict[str, Array] = {}
    for kind, profile in profiles.items():
        found = profile.table.find(keys[kind])
        for column, top in profile.lists.items():
            lists[f"{kind}'s top {column}"] = _from_padded(top[found])
        for method, table in profile.vectors.items():
            vectors |= {f"{method} of {kind} {axis}": column for axis, column in enumerate(table[found].T)}
    return Rows(
        Layout(tuple(f"{name} key" for name in keys), rows.layout.numbers + tuple(vectors), tuple(lists)),
        np.column_stack(list(keys.values())),
        np.column_stack((rows.numbers, *vectors.values())),
        Ragged.beside(list(lists.values())),
        rows.label,
        rows.weight,
        rows.index,
    )


def _setting_lists(plans: pl.DataFrame, history: History) -> dict[str, Ragged]:
    """The values that each plan targets, and the half hours in which it runs on its day."""
    clauses = [dict(clauses_of(targeting)) for targeting in plans["targeting"]]
    lists = {
        f"targeted {name}": _from_texts([own.get(name, ()) for own in clauses])
        for name in _TARGETED
        if history.market and name in history.market.traits
    }
    weekdays = history.weekday(plans["day"].to_numpy())
    periods = np.array([periods_of(own)[weekday] for own, weekday in zip(plans["periods"], weekdays, strict=True)])
    running = periods[:, None] >> np.arange(HALF_HOURS) & 1
    lists["half hours"] = _from_padded(np.where(running, keys_of_values(range(HALF_HOURS)), np.uint64(MISSING)))
    return lists


def _from_texts(cells: list[tuple[str, ...]]) -> Ragged:
    keys = keys_of_values([value for cell in cells for value in cell])
    return Ragged.of(keys, np.ones(len(keys), np.float32), np.array([[len(cell)] for cell in cells]))


def _from_padded(keys: Array) -> Ragged:
    """A list for each row of a matrix, less its missing keys."""
    present = keys != MISSING
    return Ragged.of(keys[present], np.ones(present.sum(), np.float32), present.sum(axis=1)[:, None])
