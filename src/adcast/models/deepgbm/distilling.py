"""Knowledge distillation from trees to a network: fit the trees, make their leaves into targets, and compare."""

import math
from dataclasses import replace

import numpy as np
import torch

from adcast.core.arrays import Array
from adcast.core.findings import warn
from adcast.core.rows import Batch, Space
from adcast.core.stream import Stream
from adcast.metrics.scores import mean
from adcast.models.base import Task
from adcast.models.deepgbm.leaves import LeafEmbedding, TreeGroups
from adcast.models.deepgbm.network import KNOTS, DeepGBMNetwork
from adcast.models.deepgbm.options import DeepGBMOptions
from adcast.models.neural.trainer import scores_of
from adcast.models.trees.lightgbm import LightGBM, LightGBMOptions, booster_of
from adcast.models.trees.slices import sample_that_fits

_TREES = {"min_leaf": 40, "patience": 30, "max_bin": 127, "slices": 1}  # one slice, since one forest is distilled
_SAMPLE_ROWS = 50_000  # for the quantiles of the columns, and for comparing the network with its trees
_TARGET_ROWS_AT_ONCE = 8192  # each row takes a leaf for every tree
# A warning comes if the trees' loss is below this share of a constant's, and the network keeps too little of that gain.
_TELLING_TREE_LOSS = 0.99
_LEAST_GAIN_KEPT = 0.5


def fit_trees(numeric: Task, options: DeepGBMOptions) -> tuple[LightGBM, Array]:
    """The trees, and their dump."""
    sizes = {"trees": options.trees, "leaves": options.leaves, "learning_rate": options.tree_rate}
    trees = LightGBM(LightGBMOptions(**sizes, **_TREES))
    numeric = replace(numeric, space=Space())
    (dump,) = trees.grow_slices(sample_that_fits(numeric, trees.cell_bytes))
    trees.keep([dump])
    return trees, dump


def distil(network: DeepGBMNetwork, trees: LightGBM, dump: Array, numeric: Task, bias: float) -> Task:
    """Set the network's frozen parts, and return the task with the leaf embeddings as targets."""
    options = network.options
    student = network.distilled
    assert student is not None
    groups = TreeGroups.grouped(booster_of(dump), options, numeric.seed)
    embedding = LeafEmbedding.fitted(groups, numeric, options)
    sample = _sample(numeric.train)
    never_all_missing = np.vstack((sample.values, np.nan_to_num(sample.values[0])))
    knots = np.nanquantile(never_all_missing, (np.arange(KNOTS) + 0.5) / KNOTS, axis=0)
    student.knots.copy_(torch.from_numpy(knots.T))
    student.chosen.copy_(torch.from_numpy(groups.top_features(options.top_features)))
    student.heads.copy_(embedding.heads.detach())
    network.offset.fill_(mean(trees.predict(sample)) - bias)

    @torch.no_grad()
    def with_targets(batch: Batch) -> Batch:
        targets = embedding(torch.from_numpy(groups.leaves(batch.values, options.leaves)))
        return replace(batch, values=np.column_stack((batch.values, targets.flatten(1).numpy())))

    chunks = Stream(lambda: numeric.train.chunks(_TARGET_ROWS_AT_ONCE))
    return replace(numeric, train=chunks.map(with_targets).spool())


def compared_with_trees(network: torch.nn.Module, trees: LightGBM, numeric: Task, bias: float) -> str:
    """How closely the network follows its trees, in words. It warns if the network is far worse."""
    assert isinstance(network, DeepGBMNetwork) and network.distilled is not None
    rows, part = (numeric.train, "training") if numeric.valid is None else (numeric.valid, "validation")
    sample = _sample(rows)
    with torch.inference_mode():
        distilled = network.distilled.score(network.distilled(torch.from_numpy(sample.values))).numpy()
    tree_scores = trees.predict(sample)
    own_scores = scores_of(network, sample, bias)
    constant_loss = numeric.loss(np.full_like(own_scores, bias), sample)
    tree_loss = numeric.loss(tree_scores, sample)
    own_loss = numeric.loss(own_scores, sample)
    following = np.corrcoef(distilled, tree_scores)[0, 1] if tree_scores.std() and distilled.std() else 0.0
    losses = f"{part} loss {own_loss:.4f} against the trees' {tree_loss:.4f}"
    far_behind = constant_loss - own_loss < _LEAST_GAIN_KEPT * (constant_loss - tree_loss)
    if far_behind and numeric.valid is not None and tree_loss < _TELLING_TREE_LOSS * constant_loss:
        warn(f"deepgbm's network is far worse than its trees: {losses}; try more epochs, or variant=d1")
    return f"deepgbm follows its {trees.best_count} trees with correlation {following:.3f}; {losses}"


def _sample(batch: Batch) -> Batch:
    return batch.take(np.arange(0, len(batch), math.ceil(len(batch) / _SAMPLE_ROWS)))
