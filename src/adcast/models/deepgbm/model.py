"""DeepGBM as a Model. Importing this does not import PyTorch."""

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
from adcast.models.deepgbm.rows import mapped, with_values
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

        self.begin(task)
        self.digits = _digits_of_codes(task)
        distilling.fit(self, task)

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
        super().update(mapped(task, self.as_read), origins)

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
        return with_values(numeric, self.trees.predict(numeric) - self.bias) if self.trees else numeric


def _digits_of_codes(task: Task) -> Indices:
    """A (column, bit) for each binary digit of each category's largest code."""
    largest = np.fmax.reduce(task.train.values[:, : task.space.category_count], initial=1).astype(int).tolist()
    digits = [(column, bit) for column, code in enumerate(largest) for bit in range(code.bit_length())]
    return np.array(digits, np.int64).reshape(-1, 2)
