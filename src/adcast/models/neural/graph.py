"""A network's layers as an ONNX graph, which scores without PyTorch.

The graph holds no weights. It names those of the network, so a file has them once and an update leaves it true.
"""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Floats
from adcast.core.compute import threads
from adcast.core.errors import AdcastError
from adcast.core.rows import Batch
from adcast.core.saved import saved
from adcast.models.neural.lookup import Lookup
from adcast.models.neural.messages import DATA_TYPES, GraphMessage, ModelMessage

OPSET = 18
VALUES, SCORES = "batch values", "batch scores"

_IR_VERSION = 8  # the one that goes with OPSET
_SCORING_ROWS = 512  # for each thread at a time, so that activations stay in the cache
_FATAL_ONLY = 4  # errors are raised, and need no logging too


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
        return self._session.run([SCORES], inputs)[0]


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
