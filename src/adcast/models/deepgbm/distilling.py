"""Training DeepGBM: fit trees, embed their leaves, and train the joint network."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from adcast.core.arrays import Array
from adcast.core.compute import workers
from adcast.core.findings import warn
from adcast.core.rows import Batch, Space
from adcast.core.stream import Stream
from adcast.metrics.scores import mean
from adcast.models.base import Task
from adcast.models.deepgbm.leaves import Forest, LeafEmbedding
from adcast.models.deepgbm.network import KNOTS, DeepGBMNetwork
from adcast.models.deepgbm.rows import mapped, with_values
from adcast.models.neural.hardware import seeded
from adcast.models.neural.learning import started
from adcast.models.neural.trainer import Trainer, scores_of
from adcast.models.trees.lightgbm import LightGBM, LightGBMOptions, booster_of
from adcast.models.trees.slices import sample_that_fits

if TYPE_CHECKING:
    from adcast.models.deepgbm.model import DeepGBM

_TREES = {"min_leaf": 40, "patience": 30, "max_bin": 127, "slices": 1}  # one slice, since one forest is distilled
_SAMPLE_ROWS = 50_000  # for the quantiles of the columns, and for comparing the network with its trees
_TARGET_ROWS_AT_ONCE = 8192  # each row takes a leaf for every tree
# A warning comes if the trees' loss is below this share of a constant's, and the network keeps too little of that gain.
_TELLING_TREE_LOSS = 0.99
_LEAST_GAIN_KEPT = 0.5


def fit(model: "DeepGBM", task: Task) -> None:
    numeric = mapped(task, model.numeric)
    trees, dump = _fit_trees(model, numeric)
    with seeded(task.seed, model.options.device):
        network = started(model, task)
        assert isinstance(network, DeepGBMNetwork)
        model.trees = trees if model.options.variant == "d1" else None
        offline = mapped(task, model.as_read) if model.trees else _distil(model, network, trees, dump, numeric)
        trainer = Trainer(network, model.options, offline, model.bias)
        workers.current().train(trainer, model.history)
    model.keep(trainer)
    if not model.trees:
        _compare_with(model, trees, numeric)


def _fit_trees(model: "DeepGBM", numeric: Task) -> tuple[LightGBM, Array]:
    """The trees, and their dump."""
    options = model.options
    sizes = {"trees": options.trees, "leaves": options.leaves, "learning_rate": options.tree_rate}
    trees = LightGBM(LightGBMOptions(**sizes, **_TREES))
    numeric = replace(numeric, space=Space())
    (dump,) = trees.grow_slices(sample_that_fits(numeric, trees.cell_bytes))
    trees.keep([dump])
    model.tree_count = trees.best_count
    return trees, dump


def _distil(model: "DeepGBM", network: DeepGBMNetwork, trees: LightGBM, dump: Array, numeric: Task) -> Task:
    """Set the network's frozen parts, and return the task with the leaf embeddings as targets."""
    options = model.options
    student = network.distilled
    assert student is not None
    forest = Forest.grouped(booster_of(dump), options, numeric.seed)
    embedding = LeafEmbedding.fitted(forest, numeric, options)
    sample = _sample(numeric.train)
    never_all_missing = np.vstack((sample.values, np.nan_to_num(sample.values[0])))
    knots = np.nanquantile(never_all_missing, (np.arange(KNOTS) + 0.5) / KNOTS, axis=0)
    student.knots.copy_(torch.from_numpy(knots.T))
    student.chosen.copy_(torch.from_numpy(forest.top_features(options.top_features)))
    student.heads.copy_(embedding.heads.detach())
    network.offset.fill_(mean(trees.predict(sample)) - model.bias)

    @torch.no_grad()
    def with_targets(batch: Batch) -> Batch:
        targets = embedding(torch.from_numpy(forest.leaves(batch.values, options.leaves)))
        return with_values(batch, targets.flatten(1).numpy())

    chunks = Stream(lambda: numeric.train.chunks(_TARGET_ROWS_AT_ONCE))
    return replace(numeric, train=chunks.map(with_targets).spool())


def _compare_with(model: "DeepGBM", trees: LightGBM, numeric: Task) -> None:
    """Record how closely the network follows its trees, and warn if it is far worse."""
    network = model.network
    assert isinstance(network, DeepGBMNetwork) and network.distilled is not None
    rows, part = (numeric.train, "training") if numeric.valid is None else (numeric.valid, "validation")
    sample = _sample(rows)
    with torch.inference_mode():
        distilled = network.distilled.score(network.distilled(torch.from_numpy(sample.values))).numpy()
    tree_scores = trees.predict(sample)
    own_scores = scores_of(network, sample, model.bias)
    constant_loss = numeric.loss(np.full_like(own_scores, model.bias), sample)
    tree_loss = numeric.loss(tree_scores, sample)
    own_loss = numeric.loss(own_scores, sample)
    following = np.corrcoef(distilled, tree_scores)[0, 1] if tree_scores.std() and distilled.std() else 0.0
    losses = f"{part} loss {own_loss:.4f} against the trees' {tree_loss:.4f}"
    model.choices.append(f"deepgbm follows its {model.tree_count} trees with correlation {following:.3f}; {losses}")
    far_behind = constant_loss - own_loss < _LEAST_GAIN_KEPT * (constant_loss - tree_loss)
    if far_behind and numeric.valid is not None and tree_loss < _TELLING_TREE_LOSS * constant_loss:
        warn(f"deepgbm's network is far worse than its trees: {losses}; try more epochs, or variant=d1")


def _sample(batch: Batch) -> Batch:
    return batch.take(np.arange(0, len(batch), math.ceil(len(batch) / _SAMPLE_ROWS)))
