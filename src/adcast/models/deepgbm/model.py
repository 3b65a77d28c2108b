"""DeepGBM as a Model: fit trees, embed their leaves, and train the joint network."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from adcast.core.arrays import Array, Floats, Ids, Indices
from adcast.core.compute import workers
from adcast.core.errors import AdcastError, quoted, warn
from adcast.core.options import Options
from adcast.core.ragged import Ragged
from adcast.core.rows import Batch, Space
from adcast.core.saved import saved
from adcast.core.stream import Stream
from adcast.metrics.scores import mean
from adcast.models.base import Task
from adcast.models.deepgbm.leaves import Forest, LeafEmbedding
from adcast.models.deepgbm.network import KNOTS, DeepGBMNetwork
from adcast.models.deepgbm.options import DeepGBMOptions
from adcast.models.neural.hardware import seeded
from adcast.models.neural.model import Network
from adcast.models.neural.options import NetworkOptions
from adcast.models.neural.trainer import Trainer
from adcast.models.registry import MODEL_NAMES, model_class
from adcast.models.trees.lightgbm import LightGBM, LightGBMOptions, booster_of
from adcast.models.trees.slices import sample_that_fits

_TREES = {"min_leaf": 40, "patience": 30, "max_bin": 127, "slices": 1}  # one slice, since one forest is distilled
_SAMPLE_ROWS = 50_000  # for the quantiles of the columns, and for comparing the network with its trees
_TARGET_ROWS_AT_ONCE = 8192  # each row takes a leaf for every tree
# A warning comes if the trees' loss is below this share of a constant's, and the network keeps too little of that gain.
_TELLING_TREE_LOSS = 0.99
_LEAST_GAIN_KEPT = 0.5


@saved("deepgbm")
@dataclass
class DeepGBM(Network):
    options_type = DeepGBMOptions
    objectives = ("binary", "regression")

    digits: Indices = field(default_factory=lambda: np.empty((0, 2), np.int64))  # the column and bit of each
    trees: LightGBM | None = None  # kept by d1 alone
    tree_count: int = 0
    categorical_options: Options | None = None  # saved, since their defaults may change

    def fit(self, task: Task) -> None:
        self.options = self.options.suited_to(len(task.train))
        self.space = task.space
        self.bias = task.best_constant()
        self.digits = _digits_of_codes(task)
        numeric = _mapped(task, self._numeric)
        trees, dump = self._fit_trees(numeric)
        with seeded(task.seed, self.options.device):
            network = self.started(task)
            assert isinstance(network, DeepGBMNetwork)
            self.trees = trees if self.options.variant == "d1" else None
            offline = _mapped(task, self._prepared) if self.trees else self._distil(network, trees, dump, numeric)
            trainer = Trainer(network, self.options, offline, self.bias)
            workers.current().train(trainer, self.history)
        self.keep(trainer)
        if not self.trees:
            self._compare_with(trees, numeric)

    def built(self) -> nn.Module:
        name = self.options.network
        kind: Any = model_class(name) if name in MODEL_NAMES else None
        if not hasattr(kind, "architecture"):
            raise AdcastError(f"deepgbm's network must be one such as deepfm or finalmlp, not {quoted(name)}")
        categorical = None
        if self.options.variant != "d2":
            shared = dict(self.options.only(NetworkOptions))
            self.categorical_options = self.categorical_options or kind.options_type(**shared)
            categorical = kind.architecture(self.space, self.categorical_options)
        columns = len(self.space.value_names) - self.space.category_count + len(self.digits)
        return DeepGBMNetwork(columns, categorical, self.options)

    def predict(self, batch: Batch) -> Floats:
        return super().predict(self._prepared(batch))

    def update(self, task: Task, origins: Ids) -> None:
        super().update(_mapped(task, self._prepared), origins)

    def settled(self) -> Options:
        return super().settled().but(trees=self.tree_count)

    def _numeric(self, batch: Batch) -> Batch:
        """Numbers, then the binary digits of each category's code."""
        codes = np.nan_to_num(batch.values[:, self.digits[:, 0]]).astype(np.int64)
        numbers = batch.values[:, self.space.category_count :]
        bits = codes >> self.digits[:, 1] & 1
        values = np.concatenate((numbers, bits), axis=1, dtype=np.float32)
        return replace(batch, values=values, tokens=Ragged.none(np.int32))

    def _prepared(self, batch: Batch) -> Batch:
        """As the network reads it: the numeric view, and for d1 the trees' score."""
        numeric = self._numeric(batch)
        return _with_values(numeric, self.trees.predict(numeric) - self.bias) if self.trees else numeric

    def _fit_trees(self, numeric: Task) -> tuple[LightGBM, Array]:
        """The trees, and their dump."""
        options = self.options
        sizes = {"trees": options.trees, "leaves": options.leaves, "learning_rate": options.tree_rate}
        trees = LightGBM(LightGBMOptions(**sizes, **_TREES))
        numeric = replace(numeric, space=Space())
        (dump,) = trees.grow_slices(sample_that_fits(numeric, trees.cell_bytes))
        trees.keep([dump])
        self.tree_count = trees.best_count
        return trees, dump

    def _distil(self, network: DeepGBMNetwork, trees: LightGBM, dump: Array, numeric: Task) -> Task:
        """Set the network's frozen parts, and return the task with the leaf embeddings as targets."""
        options = self.options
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
        network.offset.fill_(mean(trees.predict(sample)) - self.bias)

        @torch.no_grad()
        def with_targets(batch: Batch) -> Batch:
            targets = embedding(torch.from_numpy(forest.leaves(batch.values, options.leaves)))
            return _with_values(batch, targets.flatten(1).numpy())

        chunks = Stream(lambda: numeric.train.chunks(_TARGET_ROWS_AT_ONCE))
        return replace(numeric, train=chunks.map(with_targets).spool())

    def _compare_with(self, trees: LightGBM, numeric: Task) -> None:
        """Record how closely the network follows its trees, and warn if it is far worse."""
        network = self.network
        assert isinstance(network, DeepGBMNetwork) and network.distilled is not None
        rows, part = (numeric.train, "training") if numeric.valid is None else (numeric.valid, "validation")
        sample = _sample(rows)
        with torch.inference_mode():
            distilled = network.distilled.score(network.distilled(torch.from_numpy(sample.values))).numpy()
        tree_scores = trees.predict(sample)
        own_scores = super().predict(sample)
        constant_loss = numeric.loss(np.full_like(own_scores, self.bias), sample)
        tree_loss = numeric.loss(tree_scores, sample)
        own_loss = numeric.loss(own_scores, sample)
        following = np.corrcoef(distilled, tree_scores)[0, 1] if tree_scores.std() and distilled.std() else 0.0
        losses = f"{part} loss {own_loss:.4f} against the trees' {tree_loss:.4f}"
        self.choices.append(f"deepgbm follows its {self.tree_count} trees with correlation {following:.3f}; {losses}")
        far_behind = constant_loss - own_loss < _LEAST_GAIN_KEPT * (constant_loss - tree_loss)
        if far_behind and numeric.valid is not None and tree_loss < _TELLING_TREE_LOSS * constant_loss:
            warn(f"deepgbm's network is far worse than its trees: {losses}; try more epochs, or variant=d1")


def _digits_of_codes(task: Task) -> Indices:
    """A (column, bit) for each binary digit of each category's largest code."""
    largest = np.fmax.reduce(task.train.values[:, : task.space.category_count], initial=1).astype(int).tolist()
    digits = [(column, bit) for column, code in enumerate(largest) for bit in range(code.bit_length())]
    return np.array(digits, np.int64).reshape(-1, 2)


def _mapped(task: Task, function: Callable[[Batch], Batch]) -> Task:
    """The task with `function` applied to its training and validation rows, a chunk at a time."""

    def applied(batch: Batch) -> Batch:
        return Stream(batch.chunks).map(function).spool()

    return replace(task, train=applied(task.train), valid=None if task.valid is None else applied(task.valid))


def _with_values(batch: Batch, more: Floats) -> Batch:
    return replace(batch, values=np.column_stack((batch.values, more)))


def _sample(batch: Batch) -> Batch:
    return batch.take(np.arange(0, len(batch), math.ceil(len(batch) / _SAMPLE_ROWS)))
