"""A network's layers as an ONNX graph, which scores without PyTorch.

The graph holds no weights. It names those of the network, so a file has them once and an update leaves it true.
Embedding tables stay outside it, since they are large and grow: a kernel looks a batch up in them first.
"""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Floats, Ids, Indices, contiguous
from adcast.core.compute import threads
from adcast.core.compute.kernel import kernel
from adcast.core.errors import AdcastError
from adcast.core.replay.tracing import in_python
from adcast.core.rows import Batch
from adcast.core.saved import saved
from adcast.models.neural.onnx_schema import DATA_TYPES, GraphMessage, ModelMessage
from adcast.models.neural.shared_fields import FEWEST_ROWS, shares_most, with_context_once

_NO_PLACES = np.empty(0, np.int64)

OPSET = 18
VALUES, SCORES = "batch values", "batch scores"

_IR_VERSION = 8  # the one that goes with OPSET
_SCORING_ROWS = 512  # for each thread at a time, so that activations stay in the cache
_FATAL_ONLY = 4  # errors are raised, and need no logging too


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
        ids = contiguous(batch.ids)
        fields = _fields(table, ids, self.id_places, bags.values, bags.weights, bags.offsets, bags.width, pooled)
        if not self.attends:
            return {self.names[0]: fields}
        contents = _contents(table, len(ids), bags.values, bags.weights, bags.offsets, bags.width, self.bag_places)
        return dict(zip(self.names, (fields, *contents), strict=True))


@kernel
def _contents(
    table: Floats, rows: int, ids: Ids, weights: Floats, offsets: Indices, width: int, bag_places: Indices
) -> tuple[Floats, Indices, Floats]:
    """For each id in these bags: its vector, its cell among (rows, bags), and its weight."""
    count = 0
    for row in range(rows):
        for bag in bag_places:
            count += offsets[row * width + bag + 1] - offsets[row * width + bag]
    vectors = np.empty((count, table.shape[1]), np.float32)
    cells, own_weights = np.empty(count, np.int64), np.empty(count, np.float32)
    filled = 0
    for row in range(rows):
        for number, bag in enumerate(bag_places):
            for place in range(offsets[row * width + bag], offsets[row * width + bag + 1]):
                for axis in range(table.shape[1]):
                    vectors[filled, axis] = table[ids[place], axis]
                cells[filled], own_weights[filled] = row * len(bag_places) + number, weights[place]
                filled += 1
    return vectors, cells, own_weights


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


@saved("network.graph")
@dataclass(frozen=True)
class Graph:
    onnx: Array  # a GraphMessage, whose inputs are those of the lookups, the batch's values, and weights by name
    lookups: list[Lookup]


class Session:
    """A graph with its weights, ready to score. Threads may share it."""

    def __init__(self, graph: Graph, arrays: dict[str, Array]) -> None:
        model = _runnable(graph, arrays)
        self._inputs = {given.name for given in model.graph.input}
        self._lookups = [(lookup, arrays[lookup.table]) for lookup in graph.lookups]
        self._session = _started(model)
        self._graph, self._arrays = graph, arrays

    def __call__(self, batch: Batch) -> Floats:
        count = len(batch)
        if count > _SCORING_ROWS:
            starts = range(0, count, _SCORING_ROWS)
            parts = threads.each(lambda start: self(batch.take(slice(start, start + _SCORING_ROWS))), starts)
            return np.concatenate(parts)
        if not count:
            return np.empty(0, np.float32)
        inputs = {VALUES: batch.values} if VALUES in self._inputs else {}
        for lookup, table in self._lookups:
            inputs |= lookup.inputs(table, batch)
        return self._run(tuple(inputs), *inputs.values())

    @in_python
    def _run(self, names: tuple[str, ...], *inputs: Array) -> Floats:
        given = dict(zip(names, inputs, strict=True))
        is_ranking = len(inputs[0]) >= FEWEST_ROWS and self._widest and shares_most(given[self._widest.names[0]])
        return (self._ranking_session if is_ranking else self._session).run([SCORES], given)[0]

    @cached_property
    def _widest(self) -> Lookup | None:
        """The lookup with the most numbers for each row."""
        lookups = self._graph.lookups
        return max(lookups, key=lambda own: self._dim(own) * (len(own.id_places) + len(own.bag_places)), default=None)

    def _dim(self, lookup: Lookup) -> int:
        return self._arrays[lookup.table].shape[1]

    @cached_property
    def _ranking_session(self) -> Any:
        assert self._widest
        model = _runnable(self._graph, self._arrays)
        is_rewritten = with_context_once(model.graph, self._arrays, self._dim(self._widest))
        return _started(model) if is_rewritten else self._session


def _runnable(graph: Graph, arrays: dict[str, Array]) -> Any:
    """A ModelMessage, in which the weights are constants, so that the runtime can fold and pack them."""
    message = GraphMessage.FromString(graph.onnx.tobytes())
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        raise AdcastError("the network's graph holds more than plain arithmetic, so it is not run")
    for given in [given for given in message.input if given.name in arrays]:
        weight = arrays[given.name]
        data_type = DATA_TYPES[weight.dtype.name]
        message.initializer.add(name=given.name, dims=weight.shape, data_type=data_type, raw_data=weight.tobytes())
        message.input.remove(given)
    return ModelMessage(ir_version=_IR_VERSION, graph=message, opset_import=[{"version": OPSET}])


def _started(model: Any) -> Any:
    """A session that works in its caller's thread, so it has no pool to spin or to be lost in a fork."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or its official builds report their use over the network
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    options.enable_mem_pattern = False  # it would keep a plan for every number of rows
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors have no common class
        raise AdcastError(f"ONNX Runtime cannot run the network's graph: {error}") from error
