"""A network as a Model, and how an architecture becomes one. Importing this does not import PyTorch."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from adcast.core.arrays import Array, Floats, Ids
from adcast.core.errors import AdcastError
from adcast.core.findings import note
from adcast.core.options import Options
from adcast.core.rows import Batch, Space
from adcast.core.saved import USERS, reduced, saved
from adcast.core.schema import Objective
from adcast.models.base import Model, Task
from adcast.models.neural.graph import Graph, Session
from adcast.models.neural.options import COPIES_IN_TRAINING, NetworkOptions
from adcast.models.registry import MODEL_NAMES
from adcast.models.stopping import best_entry, in_epochs

if TYPE_CHECKING:
    from torch import nn

    from adcast.models.neural.trainer import Trainer

Architecture = TypeVar("Architecture", bound="type[nn.Module]")

_MICROSECONDS_TO_CALL, _WEIGHTS_A_MICROSECOND = 100, 10_000
_FLOATS_BESIDE_AN_EMBEDDING = 7  # its moment and two marks, and a linear weight with the same three


@dataclass
class Network(Model):
    """It scores through its graph once it has one, and through PyTorch until then."""

    architecture: ClassVar[Any]  # the class of its module
    objectives: ClassVar[tuple[Objective, ...]] = ("binary", "regression", "quantile")
    learns_online = True
    is_network = True

    space: Space = field(default_factory=Space)
    bias: float = 0.0
    arrays: dict[str, Array] = field(default_factory=dict)
    optimiser: dict[str, Array] = field(default_factory=dict)
    steps: int = 0
    graph: Graph | None = None

    __reduce__ = reduced

    def fit(self, task: Task) -> None:
        from adcast.models.neural import hardware, learning

        self.begin(task)
        with hardware.seeded(task.seed, self.options.device):
            self.keep(learning.trained(self.started(task), self.options, task, self.bias, self.history))

    def begin(self, task: Task) -> None:
        self.options = self.options.suited_to(task.rows)
        self.space = task.space
        self.bias = task.best_constant()
        self.graph = None

    def started(self, task: Task) -> "nn.Module":
        """A new module, with its tables filled."""
        from adcast.models.neural import learning

        network = self.built()
        self.choices += getattr(network, "choices", [])
        learning.fill_tables(network, self.options, task)
        return network

    def keep(self, trainer: "Trainer") -> None:
        self.arrays = {name: tensor.cpu().numpy() for name, tensor in trainer.network.state_dict().items()}
        self.optimiser, self.steps = trainer.state(), trainer.pace.steps
        if self.history and (epochs := self.history[-1].pop("cut_short_after", None)):
            self.cut_short = in_epochs(epochs)
        vars(self).pop("network", None)
        vars(self).pop("session", None)

    def bytes_per_id(self, fields: int) -> int:
        return COPIES_IN_TRAINING * 4 * (self.options.dim + _FLOATS_BESIDE_AN_EMBEDDING)

    def microseconds(self, space: Space) -> float:
        weights = sum(array.size for array in self.arrays.values() if array.shape[:1] != (self.space.size,))
        return _MICROSECONDS_TO_CALL + weights / _WEIGHTS_A_MICROSECOND

    def built(self) -> "nn.Module":
        return type(self).architecture(self.space, self.options)

    def update(self, task: Task, origins: Ids) -> None:
        from adcast.models.neural import learning

        network = self.network
        self.space = replace(self.space, size=task.space.size)
        learning.grow_tables(network, origins)
        task = replace(task, space=self.space)
        # Going back up from the lowered rate at which the fit ended would bring back the noise that it had shed.
        options = self.options.but(update_rate=self.options.decay) if task.resumes else self.options
        self.keep(learning.updated(network, options, task, self.bias, self.optimiser, self.steps))

    @cached_property
    def network(self) -> "nn.Module":
        from adcast.models.neural import learning

        return learning.restored(self.built, self.arrays)

    @cached_property
    def session(self) -> Session:
        assert self.graph is not None
        return Session(self.graph, self.arrays)

    @property
    def value_count(self) -> int:
        """The width of the values that its module reads."""
        return len(self.space.value_names)

    def prepare(self) -> None:
        """Trace the graph, if there is none yet."""
        if self.graph is not None:
            return
        from adcast.models.neural.tracing import traced

        network = self.network
        try:
            self.graph = traced(network, self.arrays, self.space, self.value_count)
        except Exception as error:  # a user's forward pass may raise anything when it is traced
            reason = str(error).partition("\n")[0]
            note(f"{type(network).__name__} cannot be traced, so scoring with it needs PyTorch: {reason}")

    def predict(self, batch: Batch) -> Floats:
        if self.space.heads and not len(batch):
            return np.empty((0, len(self.space.heads)), np.float32)
        if self.graph is not None:
            return self.session(batch) + np.float32(self.bias)
        from adcast.models.neural.trainer import scores_of

        return scores_of(self.network, batch, self.bias)

    def settled(self) -> Options:
        best = int(best_entry(self.history)["epoch"])
        lowered = [
            a["epoch"] for a, b in itertools.pairwise(self.history[:best]) if b["learning_rate"] < a["learning_rate"]
        ]
        # Training went back to its best epoch before it lowered the rate, so the epochs between do not count.
        kept = [int(best_entry(self.history[: int(epoch)])["epoch"]) for epoch in lowered]
        return self.options.but(epochs=best - int(sum(lowered)) + sum(kept), decay_after=kept)


def saved_network(
    tag: str, options: type[NetworkOptions] = NetworkOptions, multi_task: bool = False
) -> Callable[[Architecture], Architecture]:
    """Make a module, built as `Module(space, options)`, into the Model that is saved under `tag`."""

    def register(architecture: Architecture) -> Architecture:
        # A class has one tag, and networks may share their options, so each gets a subclass of them.
        own_options = type(options.__name__, (options,), {"__module__": options.__module__, "__reduce__": reduced})
        attributes = {
            "__module__": architecture.__module__,
            "architecture": architecture,
            "options_type": saved(f"{tag}.options")(own_options),
            "multi_task": multi_task,
        }
        saved(tag)(type(architecture.__name__, (Network,), attributes))
        return architecture

    return register


def network(name: str, options: type[NetworkOptions] = NetworkOptions) -> Callable[[Architecture], Architecture]:
    """Make a module, built as `Module(space, options)`, into the model called `name`."""

    def register(architecture: Architecture) -> Architecture:
        if name in ("auto", "blend"):
            raise AdcastError(f"the name {name!r} is taken")
        if name not in MODEL_NAMES:
            MODEL_NAMES.append(name)
        return saved_network(USERS + name, options)(architecture)

    return register
