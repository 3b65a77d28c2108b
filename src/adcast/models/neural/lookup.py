"""Reading an embedding table for a graph. Tables stay outside it, since they are large and grow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array, Floats, Ids, Indices
from adcast.core.compute.kernel import kernel
from adcast.core.rows import Batch
from adcast.core.saved import saved

_NO_PLACES = np.empty(0, np.int64)


@saved("network.lookup")
@dataclass(frozen=True)
class Lookup:
    """What one Embedding reads."""

    table: str  # its name among the network's arrays
    id_places: Indices
    bag_places: Indices
    attends: bool  # if so, the graph pools the bags

    @cached_property
    def names(self) -> list[str]:
        """Of the graph's inputs."""
        parts = ("fields", "vectors", "cells", "weights") if self.attends else ("fields",)
        return [f"{self.table} {part}" for part in parts]

    def inputs(self, table: Floats, batch: Batch) -> dict[str, Array]:
        """The fields, as (rows, fields, dim). With attention they lack the bags, whose contents follow."""
        bags = batch.bags
        pooled = _NO_PLACES if self.attends else self.bag_places
        ids = np.ascontiguousarray(batch.ids)
        fields = _fields(table, ids, self.id_places, bags.values, bags.weights, bags.offsets, bags.width, pooled)
        if not self.attends:
            return {self.names[0]: fields}
        bags = bags.select(self.bag_places)
        return dict(zip(self.names, (fields, table[bags.values], bags.cells, bags.weights), strict=True))


@kernel
def _fields(
    table: Floats,
    ids: Ids,
    id_places: Indices,
    bag_ids: Ids,
    weights: Floats,
    offsets: Indices,
    width: int,
    bag_places: Indices,
) -> Floats:
    dim = table.shape[1]
    fields = np.zeros((len(ids), len(id_places) + len(bag_places), dim), np.float32)
    for row in range(len(ids)):
        for field in range(len(id_places)):
            id = ids[row, id_places[field]]
            for axis in range(dim):
                fields[row, field, axis] = table[id, axis]
        for bag in range(len(bag_places)):
            cell = row * width + bag_places[bag]
            for place in range(offsets[cell], offsets[cell + 1]):
                id, weight = bag_ids[place], weights[place]
                for axis in range(dim):
                    fields[row, len(id_places) + bag, axis] += weight * table[id, axis]
    return fields
