"""A graph for ranking, whose first layers work out the context's part once.

Most of a network's arithmetic is the product of its flattened fields X with a matrix W. For the first row x,

    X W = x W + (X - x)[:, v] W[v],  where v are the fields in which the rows differ

That holds for any rows, so the graph finds v by itself. It pays where many fields are shared.
"""

from typing import Any

import numpy as np

from adcast.core.arrays import Array
from adcast.models.neural.onnx_schema import DATA_TYPES, GraphMessage

_INT_ATTRIBUTE = 2  # ONNX's number for that type
_FEWEST_WEIGHTS = 20_000  # a smaller product is quicker than finding v
# It takes the runtime about as long to find v as to multiply half of the fields, or all of those of a few dozen rows.
FEWEST_ROWS, _MOST_THAT_VARY = 64, 0.4
_SAMPLED_ROWS = 16


def shares_most(fields: Array) -> bool:
    """Whether these (rows, fields, dim) are worth the graph for ranking, to judge by some of them."""
    sample = fields[:: max(len(fields) // _SAMPLED_ROWS, 1), :, 0]
    return bool(np.count_nonzero((sample != sample[0]).any(axis=0)) < _MOST_THAT_VARY * fields.shape[1])


def with_context_once(graph: Any, arrays: dict[str, Array], dim: int) -> bool:
    """Rewrite a GraphMessage, whose fields are `dim` wide. Return whether it has such a product."""
    writer = _Writer(graph, dim)
    nodes = list(GraphMessage(node=graph.node).node)
    del graph.node[:]
    flat: set[str] = set()  # the fields, flattened and perhaps gated
    transposed: dict[str, Array] = {}
    for node in nodes:
        if node.op_type == "Flatten" or (node.op_type == "Mul" and flat.intersection(node.input)):
            flat.add(node.output[0])
        elif node.op_type == "Transpose" and node.input[0] in arrays and _attributes(node) == {"perm": [1, 0]}:
            transposed[node.output[0]] = arrays[node.input[0]].T
        weight = _weight_of(node, arrays, transposed) if node.input and node.input[0] in flat else None
        if weight is None or weight.size < _FEWEST_WEIGHTS or len(weight) % dim:
            graph.node.append(node)
        else:
            writer.product(node, weight)
    return bool(writer.parts)


def _attributes(node: Any) -> dict[str, Any]:
    return {attribute.name: list(attribute.ints) or attribute.i or attribute.f for attribute in node.attribute}


def _weight_of(node: Any, arrays: dict[str, Array], transposed: dict[str, Array]) -> Array | None:
    """(inputs, outputs), if the node is a linear layer. One with a bias is a Gemm."""
    if node.op_type == "Gemm" and _attributes(node) == {"alpha": 1, "beta": 1, "transB": 1}:
        return arrays[node.input[1]].T if node.input[1] in arrays else None
    return transposed.get(node.input[1]) if node.op_type == "MatMul" else None


class _Writer:
    def __init__(self, graph: Any, dim: int) -> None:
        self.graph, self.dim = graph, dim
        self.parts: dict[str, tuple[str, str, str]] = {}  # x, (X - x)[:, v] and v of each X, which layers may share

    def product(self, node: Any, weight: Array) -> None:
        """Add nodes that give what this one does."""
        given = node.input[0]
        if given not in self.parts:
            self.parts[given] = self._parted(given, len(weight))
        first, differences, varying = self.parts[given]
        by_field = self._constant(weight.reshape(-1, self.dim, weight.shape[1]))
        own_weights = self._node("Flatten", self._node("Gather", by_field, varying), axis=2)
        of_first = self._node(node.op_type, first, *node.input[1:])
        self.graph.node[-1].attribute.extend(node.attribute)
        rows = self._node("Gemm", differences, own_weights, of_first)
        shape = self._node("Concat", self._node("Shape", given, end=-1), self._constant(np.array([-1])), axis=0)
        self.graph.node.add(op_type="Reshape", input=[rows, shape], output=node.output)

    def _parted(self, given: str, width: int) -> tuple[str, str, str]:
        rows = self._node("Flatten", given, axis=-1)
        first = self._node("Gather", rows, self._constant(np.array([0])))
        by_field = self._constant(np.array([-1, width // self.dim, self.dim]))
        differences = self._node("Reshape", self._node("Sub", rows, first), by_field)
        sizes = self._node("Abs", differences)
        for axis in (0, 1):  # one at a time, which the runtime does quickly
            sizes = self._node("ReduceSum", sizes, self._constant(np.array([axis])), keepdims=0)
        varying = self._node("Reshape", self._node("NonZero", sizes), self._constant(np.array([-1])))
        return first, self._node("Flatten", self._node("Gather", differences, varying, axis=1)), varying

    def _node(self, operator: str, *inputs: str, **attributes: int) -> str:
        name = f"context node {len(self.graph.node)}"
        given = [{"name": key, "i": value, "type": _INT_ATTRIBUTE} for key, value in attributes.items()]
        self.graph.node.add(op_type=operator, input=inputs, output=[name], attribute=given)
        return name

    def _constant(self, array: Array) -> str:
        name, data_type = f"context constant {len(self.graph.initializer)}", DATA_TYPES[array.dtype.name]
        self.graph.initializer.add(name=name, dims=array.shape, data_type=data_type, raw_data=array.tobytes())
        return name
