"""The parts of a Network's life that need PyTorch: building its module, fitting it and updating it."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from adcast.core.arrays import Floats, Ids
from adcast.core.compute import memory, workers
from adcast.core.errors import AdcastError
from adcast.core.rows import Batch
from adcast.models.base import Task
from adcast.models.neural.embedding import Embedding
from adcast.models.neural.hardware import seeded
from adcast.models.neural.options import COPIES_IN_TRAINING, NetworkOptions
from adcast.models.neural.table import Table
from adcast.models.neural.trainer import Trainer
from adcast.models.registry import model_class
from adcast.models.stopping import DIVERGED

if TYPE_CHECKING:
    from adcast.models.neural.model import Network

_BATCHES_IN_A_SHORT_UPDATE = 10  # about the steps over which momentum spreads a gradient
_RATE_IF_SHORT = 0.2  # a few rows may all be one ad's, and they move the weights that all ads share


def fitted(model: "Network", task: Task) -> Trainer:
    with seeded(task.seed, model.options.device):
        trainer = Trainer(started(model, task), model.options, task, model.bias)
        workers.current().train(trainer, model.history)
    return trainer


def started(model: "Network", task: Task) -> nn.Module:
    """A new module, with its tables filled."""
    options = model.options
    network = model.built()
    model.choices += getattr(network, "choices", [])
    tables = [module for module in network.modules() if isinstance(module, Table)]
    copies = 1 if task.valid is None else COPIES_IN_TRAINING
    needed = copies * sum(table.weight.nbytes + 3 * table.moments.nbytes for table in tables)
    memory.require(needed, f"a network of {model.space.size:,} ids", "lower dim or max_ids, or raise min_count")
    for table in tables:
        table.reset(options.init_scale)
    if options.start_from:
        factors = torch.from_numpy(_factors(options, task))
        for module in network.modules():
            if isinstance(module, Embedding) and module.dim == options.dim:
                module.table.weight.copy_(factors)
                module.table.moments.fill_((options.l2 * factors.square().mean().sqrt()) ** 2)
    return network


def _factors(options: NetworkOptions, task: Task) -> Floats:
    kind: Any = model_class(str(options.start_from))
    model = kind(kind.options_type(dim=options.dim))
    model.fit(_of_first_label(task) if task.space.heads else task)
    return model.embeddings()


def _of_first_label(task: Task) -> Task:
    def narrowed(batch: Batch) -> Batch:
        return replace(batch, label=batch.label[:, 0].copy(), weight=batch.weight[:, 0].copy())

    valid = None if task.valid is None else narrowed(task.valid)
    return replace(task, train=narrowed(task.train), valid=valid, space=replace(task.space, heads=()))


def restored(model: "Network") -> nn.Module:
    """The module that the model's arrays belong to. It shares their memory."""
    with seeded(0):
        network = model.built()
    network.load_state_dict({name: torch.from_numpy(array) for name, array in model.arrays.items()}, assign=True)
    return network.eval()


def updated(model: "Network", network: nn.Module, task: Task, origins: Ids) -> Trainer:
    for module in network.modules():
        if isinstance(module, Table) and len(origins):
            module.grow(torch.from_numpy(origins))
    task, rise = task.balanced()
    # Rows that do not fill a batch take their share of a step. Scaling both the loss and the rate by its root
    # keeps Adam's second moments what they were in training.
    root = math.sqrt(min(task.rows / model.options.batch_size, 1))
    is_short = task.rows < _BATCHES_IN_A_SHORT_UPDATE * model.options.batch_size
    rate = model.options.learning_rate * model.options.update_rate * root * (_RATE_IF_SHORT if is_short else 1)
    options = model.options.but(learning_rate=rate, l2=model.options.l2 * root, device="cpu")
    if root < 1:
        task = replace(task, train=replace(task.train, weight=task.train.weight * np.float32(root)))
    with seeded(task.seed):
        trainer = Trainer(network, options, task, model.bias + rise)
        trainer.resume(model.optimiser, model.steps)
        if is_short:
            trainer.go_gently()
        if not math.isfinite(trainer.learn(trainer.batches(1))):
            raise AdcastError(DIVERGED)
    return trainer
