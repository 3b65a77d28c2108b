"""A network as a Model, and how an architecture gets its name."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import nn

from adcast.core.arrays import Array, Floats, Ids
from adcast.core.compute import memory, workers
from adcast.core.errors import AdcastError
from adcast.core.options import Options
from adcast.core.rows import Batch, Space
from adcast.core.saved import USERS, reduced, saved
from adcast.core.schema import Objective
from adcast.models.base import Model, Task
from adcast.models.neural.embedding import Embedding
from adcast.models.neural.hardware import seeded
from adcast.models.neural.options import NetworkOptions
from adcast.models.neural.table import Table
from adcast.models.neural.trainer import Trainer, scores_of
from adcast.models.registry import MODEL_NAMES, model_class
from adcast.models.stopping import best_entry

Architecture = TypeVar("Architecture", bound=type[nn.Module])

_COPIES = 3  # this epoch, the best, and the next best while it replaces that
_FLOATS_BESIDE_AN_EMBEDDING = 7  # its moment and two marks, and a linear weight with the same three


@dataclass
class Network(Model):
    architecture: ClassVar[type[nn.Module]]
    objectives: ClassVar[tuple[Objective, ...]] = ("binary", "regression", "quantile")
    learns_online = True

    space: Space = field(default_factory=Space)
    bias: float = 0.0
    arrays: dict[str, Array] = field(default_factory=dict)
    optimiser: dict[str, Array] = field(default_factory=dict)
    steps: int = 0

    __reduce__ = reduced

    def fit(self, task: Task) -> None:
        self.options = self.options.suited_to(len(task.train))
        self.space, self.bias = task.space, task.best_constant()
        with seeded(task.seed, self.options.device):
            trainer = Trainer(self.started(task), self.options, task, self.bias)
            workers.current().train(trainer, self.history)
        self.keep(trainer)

    def started(self, task: Task) -> nn.Module:
        network = self.built()
        self.choices += getattr(network, "choices", [])
        tables = [module for module in network.modules() if isinstance(module, Table)]
        copies = 1 if task.valid is None else _COPIES
        needed = copies * sum(table.weight.nbytes + 3 * table.moments.nbytes for table in tables)
        memory.require(needed, f"a network of {self.space.size:,} ids", "lower dim or max_ids, or raise min_count")
        for table in tables:
            table.reset(self.options.init_scale)
        if self.options.start_from:
            factors = torch.from_numpy(self._factors(task))
            for module in network.modules():
                if isinstance(module, Embedding) and module.dim == self.options.dim:
                    module.table.weight.copy_(factors)
                    module.table.moments.fill_((self.options.l2 * factors.square().mean().sqrt()) ** 2)
        return network

    def keep(self, trainer: Trainer) -> None:
        self.arrays = {name: tensor.cpu().numpy() for name, tensor in trainer.network.state_dict().items()}
        self.optimiser, self.steps = trainer.state(), trainer.pace.steps
        if self.history and (epochs := self.history[-1].pop("cut_short_after", None)):
            self.cut_short = f"{epochs:.2g} epochs"
        vars(self).pop("network", None)

    def bytes_per_id(self, fields: int) -> int:
        return _COPIES * 4 * (self.options.dim + _FLOATS_BESIDE_AN_EMBEDDING)

    def built(self) -> nn.Module:
        return type(self).architecture(self.space, self.options)

    def update(self, task: Task, origins: Ids) -> None:
        network = self.network
        self.space = replace(self.space, size=task.space.size)
        for module in network.modules():
            if isinstance(module, Table) and len(origins):
                module.grow(torch.from_numpy(origins))
        # Rows that do not fill a batch take their share of a step. Scaling both the loss and the rate by its root
        # keeps Adam's second moments what they were in training.
        root = math.sqrt(min(len(task.train) / self.options.batch_size, 1))
        rate = self.options.learning_rate * self.options.update_rate * root
        options = self.options.but(learning_rate=rate, l2=self.options.l2 * root, device="cpu")
        if root < 1:
            task = replace(task, train=replace(task.train, weight=task.train.weight * np.float32(root)))
        with seeded(task.seed):
            trainer = Trainer(network, options, task, self.bias)
            trainer.fixed_norms = True  # an update may hold one ad alone, whose effect its own statistics would hide
            trainer.resume(self.optimiser, self.steps)
            trainer.learn(trainer.batches(1))
        self.keep(trainer)

    def _factors(self, task: Task) -> Floats:
        kind: Any = model_class(self.options.start_from)
        model = kind(kind.options_type(dim=self.options.dim))
        model.fit(task)
        return model.embeddings()

    @cached_property
    def network(self) -> nn.Module:
        with seeded(0):
            network = self.built()
        network.load_state_dict({name: torch.from_numpy(array) for name, array in self.arrays.items()}, assign=True)
        return network.eval()

    def predict(self, batch: Batch) -> Floats:
        return scores_of(self.network, batch, self.bias)

    def settled(self) -> Options:
        best = int(best_entry(self.history)["epoch"])
        lowered = [
            a["epoch"] for a, b in itertools.pairwise(self.history[:best]) if b["learning_rate"] < a["learning_rate"]
        ]
        # Training went back to its best epoch before it lowered the rate, so the epochs between do not count.
        kept = [int(best_entry(self.history[: int(epoch)])["epoch"]) for epoch in lowered]
        return self.options.but(epochs=best - int(sum(lowered)) + sum(kept), decay_after=kept)


def network(name: str, options: type[NetworkOptions] = NetworkOptions) -> Callable[[Architecture], Architecture]:
    """Make a module, built as `Module(space, options)`, into the model called `name`."""

    def register(architecture: Architecture) -> Architecture:
        if name in ("auto", "blend"):
            raise AdcastError(f"the name {name!r} is taken")
        tag = name if architecture.__module__.startswith("adcast.") else USERS + name
        own_options = type(options.__name__, (options,), {"__module__": options.__module__, "__reduce__": reduced})
        parts = {"architecture": architecture, "options_type": saved(f"{tag}.options")(own_options)}
        saved(tag)(type(architecture.__name__, (Network,), parts))
        if name not in MODEL_NAMES:
            MODEL_NAMES.append(name)
        return architecture

    return register
