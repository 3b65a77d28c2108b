"""The winner's network: a CIN over fields, key-value memory for numbers, and dense vectors, all into one MLP."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from adcast.core.arrays import Array
from adcast.core.keys import MISSING, keys_of_values
from adcast.core.options import DenseEncoding
from adcast.core.ragged import Ragged
from adcast.core.rows import Batch, Layout, Rows, Space
from adcast.core.saved import saved
from adcast.data.cells.categories import keys_of
from adcast.exposure.history import History
from adcast.exposure.profiles import Profile
from adcast.exposure.targeting import clauses_of, periods_of
from adcast.models.neural.embedding import Embedding
from adcast.models.neural.layers import Deep
from adcast.models.neural.model import Network
from adcast.models.neural.networks.xdeepfm import CIN
from adcast.models.neural.options import NetworkOptions

_MASKED = 0.05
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


class Architecture(nn.Module):
    def __init__(self, space: Space, options: ExposureNetworkOptions) -> None:
        super().__init__()
        self.embedding, self.vector_dim = Embedding(space, options), options.vector_dim
        self.fields = len(space.id_fields) + space.list_count  # the rest are numbers
        self.cin = CIN(self.fields, (options.maps, options.maps), halved=True)
        width = self.cin.width + self.embedding.width + len(space.value_names)
        self.deep = nn.Sequential(nn.BatchNorm1d(width), Deep(width, options))

    def forward(self, batch: Batch) -> Tensor:
        embedded = self.embedding(batch)
        vectors = (
            torch.from_numpy(batch.values)
            .to(embedded.device)
            .view(len(batch), batch.values.shape[1] // self.vector_dim, self.vector_dim)
        )
        if self.training:  # so that it also learns ads that have no vectors
            vectors = vectors * (torch.rand(*vectors.shape[:2], 1, device=vectors.device) >= _MASKED)
        return self.deep(
            torch.cat((self.cin(embedded[:, : self.fields]), embedded.flatten(1), vectors.flatten(1)), dim=1)
        )


@saved("exposure.network")
@dataclass
class ExposureNetwork(Network):
    architecture = Architecture
    options_type = ExposureNetworkOptions


def enriched(rows: Rows, plans: pl.DataFrame, history: History, profiles: dict[str, Profile]) -> Rows:
    """With the plans' attributes, targeting and periods, and the lists and vectors of their ads and attributes."""
    known = plans["ad"].to_numpy() * (rows.number_column("hidden") == 0) - rows.number_column("hidden").astype(np.int64)
    names = {"ad_id": history.ads.frame["ad_id"].extend_constant(None, 1)[known]} | {
        name: plans[name] for name in history.attributes
    }
    keys, weekdays = {name: keys_of(cells) for name, cells in names.items()}, history.weekday(plans["day"].to_numpy())
    clauses = [dict(clauses_of(targeting)) for targeting in plans["targeting"]]
    lists = {
        f"targeted {name}": _lists([own.get(name, ()) for own in clauses])
        for name in _TARGETED
        if history.market and name in history.market.traits
    }
    periods = np.array([periods_of(own)[weekday] for own, weekday in zip(plans["periods"], weekdays, strict=True)])
    lists["half hours"] = _padded(
        np.where(periods[:, None] >> np.arange(48) & 1, keys_of_values(range(48)), np.uint64(MISSING))
    )
    vectors: dict[str, Array] = {}
    for kind, profile in profiles.items():
        found = profile.table.find(keys[kind])
        lists |= {f"{kind}'s top {column}": _padded(top[found]) for column, top in profile.lists.items()}
        vectors |= {
            f"{method} of {kind} {axis}": column
            for method, own in profile.vectors.items()
            for axis, column in enumerate(own[found].T)
        }
    keys = {f"{name} key": column for name, column in keys.items()}
    layout = Layout(tuple(keys), rows.layout.numbers + tuple(vectors), tuple(lists))
    numbers = np.column_stack((rows.numbers, *vectors.values()))
    return Rows(
        layout,
        np.column_stack(list(keys.values())),
        numbers,
        Ragged.beside(list(lists.values())),
        rows.label,
        rows.weight,
        rows.index,
    )


def _lists(cells: list[tuple[str, ...]]) -> Ragged:
    keys = keys_of_values([value for cell in cells for value in cell])
    return Ragged.of(keys, np.ones(len(keys), np.float32), np.array([[len(cell)] for cell in cells]))


def _padded(keys: Array) -> Ragged:
    return Ragged.of(
        keys[keys != MISSING], np.ones(np.count_nonzero(keys), np.float32), np.count_nonzero(keys, axis=1)[:, None]
    )
