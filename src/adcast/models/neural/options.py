"""The options that all networks share, and the defaults that follow the data."""

from typing import Literal

import numpy as np
from pydantic import Field

from adcast.core.options import IdEncoding, Sizes

COPIES_IN_TRAINING = 3  # of the weights: this epoch, the best, and the next best while it replaces that

MLP_OPTIONS = ("hidden", "dropout", "batch_norm", "residual")

_BATCH_RANGE = (128, 4096)  # the largest is the published one

# The default penalty is level on small data, and then falls as a power of the rows.
# That passes near the published values at 0.2 and at 33 million rows.
_SMALL_DATA_ROWS = 50_000
_SMALL_DATA_L2 = 0.25
_L2_POWER = 1.4


class NetworkOptions(IdEncoding):
    """The options of every network. A subclass adds pydantic fields."""

    dim: int = Field(10, ge=1, le=1024)
    """The width of an embedding."""
    hidden: Sizes = Field((256, 128), min_length=1, max_length=32)
    """The widths of the MLP's layers."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """After each layer of the MLP."""
    batch_norm: bool = True
    """After each linear map of the MLP."""
    residual: bool = False
    """Follow each layer of the MLP with a residual block of its width."""
    start_from: Literal["fm", "ffm"] | None = None
    """Train this model first, and start the table from its factors."""
    init_scale: float = Field(1e-4, gt=0)
    """The standard deviation of embeddings at the start."""
    epochs: int | None = Field(None, ge=1)
    """The most passes over the rows: by default 100 with early stopping, and 2 without."""
    patience: int = Field(2, ge=1)
    """Lower the learning rate after this many epochs with no gain. Stop when that brings none."""
    batch_size: int | None = Field(None, ge=2)
    """By default 128 to 4,096, as the rows grow."""
    learning_rate: float = Field(1e-3, gt=0)
    """Adam's."""
    decay: float = Field(0.1, gt=0, le=1)
    """What the learning rate is multiplied by when it is lowered."""
    decay_after: Sizes = ()
    """Also lower it after these epochs."""
    update_rate: float = Field(0.5, gt=0)
    """The learning rate of updates, as a multiple of learning_rate."""
    l2: float | None = Field(None, ge=0)
    """The loss adds l2 / 2 times the squared norm of the whole table. By default it falls as the rows grow."""
    device: str = Field("cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    """Where to train: cpu, cuda or cuda:N. Scoring is on the processor."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of matrix products in training; auto takes bfloat16 where the hardware has it."""

    def suited_to(self, rows: int) -> "NetworkOptions":
        """With the defaults that depend on the number of rows filled in."""
        power_of_two = 2 ** round(np.log2(2 * rows**0.5))
        batch_size = self.batch_size or int(np.clip(power_of_two, *_BATCH_RANGE))
        l2 = _SMALL_DATA_L2 * min(1, _SMALL_DATA_ROWS / rows) ** _L2_POWER
        return self.but(batch_size=batch_size, l2=l2 if self.l2 is None else self.l2)


class AttentionOptions(NetworkOptions):
    """Of the networks that read the items of each history one by one."""

    attention: int = Field(16, ge=1, le=1024)
    """The width of the layer by which a candidate attends over a history."""
