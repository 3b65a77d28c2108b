"""From a PyTorch module to a Graph, by tracing its own forward pass."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError
from adcast.core.ragged import Ragged
from adcast.core.rows import Batch, Space
from adcast.models.neural.embedding import Embedding, TracedBatch
from adcast.models.neural.graph import OPSET, SCORES, VALUES, Graph, Lookup, Session
from adcast.models.neural.hardware import seeded
from adcast.models.neural.onnx_schema import GraphMessage, ModelMessage
from adcast.models.neural.trainer import scores_of

# Made-up batches, as their rows and their longest list. The graph is traced on one and checked on others.
_TRACED = (3, 2)
_CHECKED = ((1, 0), (1, 3), (37, 5))
_TOLERANCE = (
    4e-6  # of log-odds up to one, which is 1e-6 of a probability. It grows with larger scores, as rounding does
)
_RESHAPING = {"view", "view_as", "reshape", "reshape_as", "flatten", "unflatten"}
_PREFIX = "network."  # of the weights' names, inside _OnTensors


def traced(network: nn.Module, arrays: dict[str, Array], space: Space, value_count: int) -> Graph:
    """A graph that has been seen to score as the network does. It raises whatever stands in the way of that."""
    lookups = {
        module: Lookup(f"{name}.table.weight", module.id_places, module.bag_places, module.attends)
        for name, module in network.named_modules()
        if isinstance(module, Embedding)
    }
    example = _made_up(space, value_count, *_TRACED)
    inputs = {VALUES: example.values}
    for lookup in lookups.values():
        inputs |= lookup.inputs(arrays[lookup.table], example)
    message = _exported(_OnTensors(network, lookups, list(inputs)).eval(), inputs)
    read = {given.name for given in message.input}
    used = [lookup for lookup in lookups.values() if read.intersection(lookup.names)]
    graph = Graph(np.frombuffer(message.SerializeToString(), np.uint8), used)

    session = Session(graph, arrays)
    for sizes in _CHECKED:
        batch = _made_up(space, value_count, *sizes)
        expected, scores = scores_of(network, batch, 0), session(batch)
        allowed = _TOLERANCE * max(1, np.abs(expected).max())
        if scores.shape != expected.shape or not (np.abs(scores - expected) <= allowed).all():
            raise AdcastError("its graph gives other scores")
    return graph


class _OnTensors(nn.Module):
    """The network as a function of the graph's inputs."""

    def __init__(self, network: nn.Module, lookups: dict[Embedding, Lookup], names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.lookups = lookups
        self.names = names

    def forward(self, *tensors: Tensor) -> Tensor:
        named = dict(zip(self.names, tensors, strict=True))
        looked_up = {module: [named[name] for name in lookup.names] for module, lookup in self.lookups.items()}
        return self.network(TracedBatch(named[VALUES], looked_up))


def _exported(module: _OnTensors, inputs: dict[str, Array]) -> Any:
    """A GraphMessage."""
    tensors = tuple(map(torch.from_numpy, inputs.values()))
    with torch.no_grad(), _RefusingEmptyShapes():
        module(*tensors)
    lengths = {name: {0: "rows" if name == VALUES or name.endswith("fields") else f"{name} length"} for name in inputs}
    file = io.BytesIO()
    with seeded(0), torch.no_grad(), _refusing_guesses():
        torch.onnx.export(
            module,
            tensors,
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=[SCORES],
            dynamic_axes=lengths | {SCORES: {0: "rows"}},
            opset_version=OPSET,
            dynamo=False,  # the tracer: it needs no compiler, and no further package
            export_params=False,
            keep_initializers_as_inputs=True,
            do_constant_folding=False,  # folding would copy today's weights into the graph
        )
    whole = ModelMessage.FromString(file.getvalue()).graph
    graph = GraphMessage(name="network", node=whole.node, input=whole.input, output=whole.output)
    _name_as_the_network_does(graph)
    return graph


def _name_as_the_network_does(graph: Any) -> None:
    """Give weights their names in the network, and drop the inputs that no node reads."""
    for node in graph.node:
        node.input[:] = [name.removeprefix(_PREFIX) for name in node.input]
    read = {name for node in graph.node for name in node.input}
    for given in list(graph.input):
        given.name = given.name.removeprefix(_PREFIX)
        if given.name not in read:
            graph.input.remove(given)


class _RefusingEmptyShapes(TorchFunctionMode):
    """The exporter divides by the sizes of what is reshaped, and a zero there ends the process."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if getattr(func, "__name__", "") in _RESHAPING and not result.numel():
            raise AdcastError("it reshapes an empty tensor")
        return result


@contextmanager
def _refusing_guesses() -> Iterator[None]:
    """The tracer warns where a module turns a tensor into a Python value, which would hold for the example alone."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", category=torch.jit.TracerWarning, module=r"(?!torch\.)")  # type: ignore[attr-defined]
        yield


def _made_up(space: Space, value_count: int, rows: int, longest: int) -> Batch:
    random = np.random.default_rng(rows)
    ids = random.integers(space.size, size=(rows, len(space.id_fields)), dtype=np.int32)
    lengths = random.integers(longest + 1, size=(rows, len(space.bag_fields)))
    lengths[0] = longest
    held = random.integers(space.size, size=lengths.sum(), dtype=np.int32)
    bags = Ragged.of(held, random.uniform(0, 1 / max(longest, 1), len(held)).astype(np.float32), lengths)
    return Batch(ids, bags, random.standard_normal((rows, value_count), np.float32), Ragged.none(np.int32))
