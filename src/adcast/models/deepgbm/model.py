"""DeepGBM: trees are good at numbers but cannot learn online, so a network is taught to imitate them.

LightGBM is fitted on the numeric view x, and its trees are dealt into groups. The leaves that a row reaches in group j
get an embedding G_j, from which w_j gives back the group's summed leaf values (`leaves.py`). A small MLP N_j learns
G_j from the group's best columns. Together those are GBDT2NN. CatNN is any network over the ids (`network.py`).

    logit = s_1 sum_j w_j . N_j(x) + s_2 CatNN(ids)
    loss  = (1 - beta) task loss + beta sum_j |w_j| . (N_j(x) - G_j)^2

Updates use the task's loss alone, and need no trees. Importing this file does not import PyTorch.

Shapes: x is (rows, numbers + binary digits of the categories' codes). N and G are (rows, groups, leaf_dim).
Source: Ke et al., 2019, "DeepGBM: A Deep Learning Framework Distilled by GBDT for Online Prediction Tasks".
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from adcast.core.arrays import Floats, Ids, Indices
from adcast.core.errors import AdcastError, quoted
from adcast.core.options import Options
from adcast.core.ragged import Ragged
from adcast.core.rows import Batch
from adcast.core.saved import saved
from adcast.models.base import Task
from adcast.models.deepgbm.options import DeepGBMOptions
from adcast.models.neural.model import Network
from adcast.models.neural.options import NetworkOptions
from adcast.models.registry import MODEL_NAMES, model_class
from adcast.models.trees.lightgbm import LightGBM

if TYPE_CHECKING:
    from torch import nn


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
        from adcast.models.deepgbm import distilling
        from adcast.models.neural import hardware, learning

        self.begin(task)
        self.digits = _digits_of_codes(task)
        numeric = task.mapped(self.numeric)
        trees, dump = distilling.fit_trees(numeric, self.options)
        self.tree_count = trees.best_count
        self.trees = trees if self.options.variant == "d1" else None
        with hardware.seeded(task.seed, self.options.device):
            network: Any = self.started(task)
            if self.trees:
                offline = task.mapped(self.as_read)
            else:
                offline = distilling.distil(network, trees, dump, numeric, self.bias)
            self.keep(learning.trained(network, self.options, offline, self.bias, self.history))
        if not self.trees:
            self.choices.append(distilling.compared_with_trees(self.network, trees, numeric, self.bias))

    def built(self) -> "nn.Module":
        from adcast.models.deepgbm.network import DeepGBMNetwork

        name = self.options.network
        kind: Any = model_class(name) if name in MODEL_NAMES else None
        if not hasattr(kind, "architecture"):
            raise AdcastError(f"deepgbm's network must be one such as deepfm or finalmlp, not {quoted(name)}")
        categorical = None
        if self.options.variant != "d2":
            shared = dict(self.options.only(NetworkOptions))
            self.categorical_options = self.categorical_options or kind.options_type(**shared)
            categorical = kind.architecture(self.space, self.categorical_options)
        return DeepGBMNetwork(self._numeric_width, categorical, self.options)

    @property
    def _numeric_width(self) -> int:
        return len(self.space.value_names) - self.space.category_count + len(self.digits)

    @property
    def value_count(self) -> int:
        return self._numeric_width + (1 if self.trees else 0)

    def predict(self, batch: Batch) -> Floats:
        return super().predict(self.as_read(batch))

    def update(self, task: Task, origins: Ids) -> None:
        super().update(task.mapped(self.as_read), origins)

    def settled(self) -> Options:
        return super().settled().but(trees=self.tree_count)

    def numeric(self, batch: Batch) -> Batch:
        """Numbers, then the binary digits of each category's code."""
        codes = np.nan_to_num(batch.values[:, self.digits[:, 0]]).astype(np.int64)
        numbers = batch.values[:, self.space.category_count :]
        bits = codes >> self.digits[:, 1] & 1
        values = np.concatenate((numbers, bits), axis=1, dtype=np.float32)
        return replace(batch, values=values, tokens=Ragged.none(np.int32))

    def as_read(self, batch: Batch) -> Batch:
        """As the network reads it: the numeric view, and for d1 the trees' score."""
        numeric = self.numeric(batch)
        if not self.trees:
            return numeric
        return replace(numeric, values=np.column_stack((numeric.values, self.trees.predict(numeric) - self.bias)))


def _digits_of_codes(task: Task) -> Indices:
    """A (column, bit) for each binary digit of each category's largest code."""
    largest = np.fmax.reduce(task.train.values[:, : task.space.category_count], initial=1).astype(int).tolist()
    digits = [(column, bit) for column, code in enumerate(largest) for bit in range(code.bit_length())]
    return np.array(digits, np.int64).reshape(-1, 2)
