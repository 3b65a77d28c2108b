"""The winner's network, and the rows that it reads.

A CIN over fields, key-value memory for numbers, and dense vectors all go into one MLP.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import polars as pl

from adcast.core.arrays import Array
from adcast.core.keys import MISSING, keys_of_values
from adcast.core.options import DenseEncoding
from adcast.core.ragged import Ragged
from adcast.core.rows import Batch, Layout, Rows, Space
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.data.cells.texts import keys_of
from adcast.exposure.forecasting.winner.profiles import Profile
from adcast.exposure.history import History
from adcast.exposure.hours import HALF_HOURS, periods_of
from adcast.exposure.options import ExposureOptions
from adcast.exposure.targeting import clauses_of
from adcast.models.neural.deferred import Module, Tensor, layers, nn, torch
from adcast.models.neural.model import Network
from adcast.models.neural.networks.xdeepfm import CIN
from adcast.models.neural.options import NetworkOptions

_TRAINING = {"dim": 8, "numbers": "memory", "bins": 21, "pooling": "mean", "epochs": 12, "patience": 1, "l2": 0.01}
_MASKED = 0.05  # the share of vectors that training zeroes, as the winner's did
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


class WinnersNetwork(Module):
    def __init__(self, space: Space, options: ExposureNetworkOptions) -> None:
        super().__init__()
        self.embedding = layers.Embedding(space, options)
        self.vector_dim = options.vector_dim
        self.vector_count = len(space.value_names) // options.vector_dim
        self.fields = len(space.id_fields) + space.list_count  # the rest are numbers
        self.cin = CIN(self.fields, (options.maps, options.maps), halved=True)
        width = self.cin.width + self.embedding.width + len(space.value_names)
        self.deep = nn.Sequential(nn.BatchNorm1d(width), layers.Deep(width, options))

    def forward(self, batch: Batch) -> Tensor:
        embedded = self.embedding(batch)
        parts = [self.cin(embedded[:, : self.fields]), embedded.flatten(1)]
        if self.vector_count:  # training blanks a few cells, which then count as zero
            parts.append(self._masked(layers.values_of(batch, embedded.device).nan_to_num()))
        return self.deep(torch.cat(parts, dim=1))

    def _masked(self, values: Tensor) -> Tensor:
        """Training zeroes some vectors, so that it also learns ads that have none."""
        if not self.training:
            return values
        vectors = values.view(len(values), self.vector_count, self.vector_dim)
        return (vectors * (torch.rand(*vectors.shape[:2], 1, device=vectors.device) >= _MASKED)).flatten(1)


@saved("exposure.network")
@dataclass
class ExposureNetwork(Network):
    architecture = WinnersNetwork
    options_type = ExposureNetworkOptions


def network_options(options: ExposureOptions) -> ExposureNetworkOptions:
    sizes = {"maps": options.maps, "vector_dim": options.vector_dim, "hidden": (options.hidden, options.hidden // 2)}
    return ExposureNetworkOptions(**sizes, **_TRAINING)


def network_rows(rows: Rows, plans: pl.DataFrame, history: History, profiles: dict[int, dict[str, Profile]]) -> Rows:
    """Each row with the latest profiles from before its origin. Plans are in order of origin."""
    starts = np.searchsorted(plans["origin"], [*profiles, np.inf])
    spans = itertools.starmap(slice, itertools.pairwise(starts.tolist()))
    parts = [
        _with_profiles(rows.take(span), plans[span], history, own)
        for span, own in zip(spans, profiles.values(), strict=True)
        if span.start < span.stop
    ]
    return Stream(lambda: parts).spool()


def _with_profiles(rows: Rows, plans: pl.DataFrame, history: History, profiles: dict[str, Profile]) -> Rows:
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
