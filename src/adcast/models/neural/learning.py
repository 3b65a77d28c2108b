"""The parts of a network's life that need PyTorch: starting its tables, fitting it, restoring it and updating it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from adcast.core.arrays import Array, Floats, Ids
from adcast.core.compute import memory
from adcast.core.errors import AdcastError
from adcast.core.rows import Batch
from adcast.models.base import Task
from adcast.models.neural.embedding import Embedding
from adcast.models.neural.hardware import seeded, suit_threads_to
from adcast.models.neural.options import COPIES_IN_TRAINING, NetworkOptions
from adcast.models.neural.table import EmbeddingTable
from adcast.models.neural.trainer import Trainer, scores_of
from adcast.models.registry import model_class
from adcast.models.stopping import DIVERGED

_BATCHES_IN_A_SHORT_UPDATE = 10  # about the steps over which momentum spreads a gradient
_RATE_IF_SHORT = 0.2  # a few rows may all be one ad's, and they move the weights that all ads share


def trained(
    network: nn.Module, options: NetworkOptions, task: Task, bias: float, history: list[dict[str, float]]
) -> Trainer:
    """Fit the network, and add its epochs to `history`."""
    trainer = Trainer(network, options, task, bias)
    suit_threads_to(lambda: scores_of(network.eval(), task.train.take(slice(trainer.options.batch_size)), bias))
    trainer.fit(history)
    return trainer


def fill_tables(network: nn.Module, options: NetworkOptions, task: Task) -> None:
    """With noise, or with the factors of the model that `start_from` names."""
    tables = [module for module in network.modules() if isinstance(module, EmbeddingTable)]
    copies = 1 if task.valid is None else COPIES_IN_TRAINING
    needed = copies * sum(table.weight.nbytes + 3 * table.moments.nbytes for table in tables)
    memory.require(needed, f"a network of {task.space.size:,} ids", "lower dim or max_ids, or raise min_count")
    for table in tables:
        table.reset(options.init_scale)
    if options.start_from:
        factors = torch.from_numpy(_factors(options, task))
        for module in network.modules():
            if isinstance(module, Embedding) and module.dim == options.dim:
                module.table.weight.copy_(factors)
                module.table.moments.fill_(((options.l2 or 0.0) * factors.square().mean().sqrt()) ** 2)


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


def restored(build: Callable[[], nn.Module], arrays: dict[str, Array]) -> nn.Module:
    """The module that these weights belong to. It shares their memory."""
    with seeded(0):
        network = build()
    network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()}, assign=True)
    return network.eval()


def grow_tables(network: nn.Module, origins: Ids) -> None:
    for module in network.modules():
        if isinstance(module, EmbeddingTable) and len(origins):
            module.grow(torch.from_numpy(origins))


def updated(
    network: nn.Module, options: NetworkOptions, task: Task, bias: float, optimiser: dict[str, Array], steps: int
) -> Trainer:
    """One pass over new rows, which goes on from the optimiser's state after so many steps."""
    assert options.batch_size is not None and options.l2 is not None  # the first fit has settled them
    task, rise = task.balanced()
    # Rows that do not fill a batch take their share of a step. Scaling both the loss and the rate by its root
    # keeps Adam's second moments what they were in training.
    root = math.sqrt(min(task.rows / options.batch_size, 1))
    is_short = task.rows < _BATCHES_IN_A_SHORT_UPDATE * options.batch_size
    rate = options.learning_rate * options.update_rate * root * (_RATE_IF_SHORT if is_short else 1)
    options = options.but(learning_rate=rate, l2=options.l2 * root, device="cpu")
    if root < 1:
        task = replace(task, train=replace(task.train, weight=task.train.weight * np.float32(root)))
    with seeded(task.seed):
        trainer = Trainer(network, options, task, bias + rise)
        trainer.resume(optimiser, steps)
        if is_short:
            trainer.go_gently()
        if not math.isfinite(trainer.learn(trainer.batches(1))):
            raise AdcastError(DIVERGED)
    return trainer
