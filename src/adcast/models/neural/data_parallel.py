"""Data-parallel training: each machine takes its part of every batch, and an all-reduce averages their gradients."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from adcast.core.compute.team import Team
from adcast.core.errors import AdcastError
from adcast.models.base import Task
from adcast.models.neural.options import NetworkOptions
from adcast.models.neural.table import EmbeddingTable


def in_step(options: NetworkOptions, task: Task) -> tuple[NetworkOptions, Task]:
    """For one trainer of a team: its part of each batch, and as many rows as the others have."""
    team = task.team
    if team.size == 1:
        return options, task
    if options.device != "cpu":
        raise AdcastError("on a cluster, networks train on processors; leave out --device or --cluster")
    # Shares differ by a few rows, and the longer ones leave those out.
    train = task.train.take(slice(min(team.all_gather(len(task.train)))))
    return options.but(batch_size=max((options.batch_size or 0) // team.size, 2)), replace(task, train=train)


@contextmanager
def epoch_in_step(network: nn.Module, task: Task, epoch: int) -> Iterator[None]:
    """Each trainer drops out its own units, and all end alike, so that any one's checkpoint restarts them all."""
    team = task.team
    if team.size > 1:
        torch.manual_seed(int(np.random.default_rng([task.seed, epoch, team.rank]).integers(2**31)))
    yield
    for module in network.modules() if team.size > 1 else ():
        if isinstance(module, nn.BatchNorm1d):
            for statistic in module.running_mean, module.running_var:
                assert statistic is not None
                statistic.copy_(torch.from_numpy(team.all_reduce(statistic.numpy() / team.size)))


def all_reduce_gradients(parameters: list[nn.Parameter], tables: list[EmbeddingTable], team: Team) -> None:
    """Replace gradients by their mean over the team."""
    if team.size == 1:
        return
    dense = [one.grad for one in parameters if one.grad is not None]
    flat = team.all_reduce(nn.utils.parameters_to_vector(dense).numpy())
    nn.utils.vector_to_parameters(torch.from_numpy(flat) / team.size, dense)
    own = [[(rows.numpy(), gradient.numpy()) for rows, gradient in table.gradients()] for table in tables]
    for table, parts in zip(tables, zip(*team.all_gather(own), strict=True), strict=True):
        if read := [pair for part in parts for pair in part]:
            rows, gradient = (torch.from_numpy(np.concatenate(side)) for side in zip(*read, strict=True))
            distinct, places = rows.unique(return_inverse=True)
            summed = gradient.new_zeros(len(distinct), gradient.shape[1]).index_add_(0, places, gradient)
            table.adopt(distinct, summed / team.size)
