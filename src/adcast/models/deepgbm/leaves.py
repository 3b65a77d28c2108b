"""From trees to what GBDT2NN imitates: groups, each group's columns, and its leaf embedding."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from adcast.core.arrays import Floats, Indices
from adcast.core.compute import threads
from adcast.core.rows import Batch
from adcast.models.base import Task
from adcast.models.deepgbm.options import DeepGBMOptions
from adcast.models.neural.trainer import Loss, Trainer

if TYPE_CHECKING:
    from lightgbm import Booster

# How the leaf embedding is trained.
_SAMPLE_ROWS = 100_000
_BATCH_ROWS = 256
_LEARNING_RATE = 0.02
_STEPS = 300  # it gets the epochs that make about this many steps,
_EPOCH_RANGE = (2, 10)  # within the range of the paper's code
_DROPOUT = 0.5  # as in the paper's code
_INIT_SCALE = 0.01


@dataclass
class TreeGroups:
    """Boosted trees, dealt into groups."""

    booster: "Booster"
    members: Indices  # (groups, trees in a group); padded with -1

    @classmethod
    def grouped(cls, booster: "Booster", options: DeepGBMOptions, seed: int) -> "TreeGroups":
        count = booster.num_trees()
        order = np.random.default_rng(seed).permutation(count) if options.grouping == "random" else np.arange(count)
        members = np.full((options.groups, math.ceil(count / options.groups)), -1)
        for padded, trees in zip(members, np.array_split(order, options.groups), strict=True):
            padded[: len(trees)] = trees
        return cls(booster, members)

    def top_features(self, count: int) -> Indices:
        """(groups, count): the columns with most split gain in each group's trees."""
        so_far = [self.booster.feature_importance("gain", trees + 1) for trees in range(self.booster.num_trees())]
        gains = np.diff(so_far, axis=0, prepend=0, append=so_far[-1:])  # the last row, of zeros, is for padding
        return np.argsort(-gains[self.members].sum(axis=1), axis=1, kind="stable")[:, :count]

    def leaves(self, values: Floats, width: int) -> Indices:
        """(rows, groups, trees in a group): 1 + tree x width + leaf, or 0 for padding."""
        found = self.booster.predict(values, pred_leaf=True, num_threads=threads.for_openmp())
        leaves = np.asarray(found).reshape(len(values), -1)
        return np.where(self.members < 0, 0, 1 + self.members * width + leaves[:, self.members])

    def outputs(self, width: int) -> Floats:
        """Each leaf's value, numbered as in `leaves`."""
        outputs = np.zeros((self.booster.num_trees(), width), np.float32)
        for tree, info in enumerate(self.booster.dump_model()["tree_info"]):
            for leaf in range(info["num_leaves"]):
                outputs[tree, leaf] = self.booster.get_leaf_output(tree, leaf)
        return np.append(np.float32(0), outputs)


class LeafEmbedding(nn.Module):
    """G_j = BatchNorm(sum over group j's trees of E[tree, leaf]), fitted so that w_j . G_j + b_j is their sum."""

    def __init__(self, outputs: Floats, options: DeepGBMOptions) -> None:
        super().__init__()
        self.outputs = torch.from_numpy(outputs)
        self.groups = options.groups
        self.table = nn.EmbeddingBag(len(outputs), options.leaf_dim, mode="sum")
        nn.init.normal_(self.table.weight, std=_INIT_SCALE)
        self.norm = nn.BatchNorm1d(options.groups * options.leaf_dim, affine=False)
        self.dropout = nn.Dropout(_DROPOUT)
        self.heads = nn.Parameter(torch.full((options.groups, options.leaf_dim), _INIT_SCALE))

    def forward(self, leaves: Tensor) -> Tensor:
        """(rows, groups, leaf_dim)"""
        summed = self.table(leaves.flatten(0, 1)).view(len(leaves), -1)
        return self.norm(summed).view(len(leaves), self.groups, -1)

    def loss(self, batch: Batch, task_loss: Loss, epoch: int) -> Tensor:
        leaves = torch.from_numpy(batch.ids).view(len(batch), self.groups, -1)
        sums = self.outputs[leaves].sum(dim=2)  # G has a mean of zero, so b_j is the mean of these
        predicted = (self.dropout(self(leaves)) * self.heads).sum(dim=2)
        return (predicted - (sums - sums.mean(dim=0))).square().mean()

    @classmethod
    def fitted(cls, groups: TreeGroups, task: Task, options: DeepGBMOptions) -> "LeafEmbedding":
        """Train on a sample of the task's rows, with their leaves in place of ids."""
        sample = task.train.take(np.random.default_rng(task.seed).permutation(len(task.train))[:_SAMPLE_ROWS])
        leaves = groups.leaves(sample.values, options.leaves)
        sample = replace(sample, ids=leaves.reshape(len(sample), -1).astype(np.int32))
        embedding = cls(groups.outputs(options.leaves), options)
        epochs = int(np.clip(_STEPS * _BATCH_ROWS // len(sample), *_EPOCH_RANGE))
        training = options.but(
            learning_rate=_LEARNING_RATE,
            batch_size=_BATCH_ROWS,
            epochs=epochs,
            decay_after=epochs - 1,
            precision="float32",
            device="cpu",
        )
        Trainer(embedding, training, replace(task, train=sample, valid=None), 0).fit([])
        return embedding
