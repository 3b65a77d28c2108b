"""The built-in networks and their options. They are apart from the architectures, which import PyTorch."""

from typing import Literal, Self

from pydantic import Field, model_validator

from adcast.core.options import Names, Sizes
from adcast.models.neural.model import Imported, define
from adcast.models.neural.options import NetworkOptions

_L2_DIVISOR = 30  # in AFM no batch norm undoes the penalty's shrinking, so it has to be lighter


class FNNOptions(NetworkOptions):
    start_from: Literal["fm", "ffm"] | None = "fm"


class PNNOptions(NetworkOptions):
    product: Literal["inner", "outer"] = "inner"
    """Every <E_i, E_j>, or (sum E_i)(sum E_i)^T."""


class AFMOptions(NetworkOptions):
    attention: int = Field(16, ge=1, le=1024)
    """The width of the attention layer."""
    init_scale: float = Field(0.05, gt=0)
    learning_rate: float = Field(0.005, gt=0)

    def suited_to(self, rows: int) -> NetworkOptions:
        suited = super().suited_to(rows)
        return suited if self.l2 is not None else suited.but(l2=(suited.l2 or 0) / _L2_DIVISOR)


class DCNOptions(NetworkOptions):
    cross_layers: int = Field(3, ge=1, le=32)
    """Each raises the order of the interactions by one."""


class XDeepFMOptions(NetworkOptions):
    maps: Sizes = Field((16, 16), min_length=1, max_length=32)
    """The feature maps in each layer of the CIN."""


class FinalMLPOptions(NetworkOptions):
    hidden2: Sizes = Field((256,), min_length=1, max_length=32)
    """The second MLP's layers. `hidden` is the first's."""
    dropout2: float = Field(0.2, ge=0, lt=1)
    """The second MLP's dropout."""
    context: Names | None = None
    """The columns that steer the first gate. By default, those of the user."""
    context2: Names | None = None
    """The columns that steer the second gate. By default, those of the ad."""
    gate_width: int = Field(64, ge=1, le=65_536)
    """The hidden layer of each gate."""
    heads: int | None = Field(None, ge=1)
    """It must divide both MLPs' last widths. By default, the largest number up to 16 that does."""

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.hidden[-1] % (self.heads or 1) or self.hidden2[-1] % (self.heads or 1):
            raise ValueError(f"heads ({self.heads}) must divide both {self.hidden[-1]} and {self.hidden2[-1]}")
        return self


class AttentionOptions(NetworkOptions):
    attention: int = Field(16, ge=1, le=1024)
    """The width of the layer by which a candidate attends over a history."""


class DINOptions(AttentionOptions):
    init_scale: float = Field(0.01, gt=0)


class MMoEOptions(AttentionOptions):
    hidden: Sizes = Field((128,), min_length=1, max_length=32)
    """The layers of each expert."""
    experts: int = Field(4, ge=1, le=64)
    """The MLPs that all labels share."""
    tower: Sizes = Field((64,), min_length=1, max_length=32)
    """The layers of each label's own MLP."""
    funnel: bool = True
    """Where one outcome only follows another, learn it as p(first) x p(second | first)."""


_NETWORKS: dict[str, tuple[str, type[NetworkOptions]]] = {
    "mlp": ("PlainMLP", NetworkOptions),
    "fnn": ("FNN", FNNOptions),
    "pnn": ("PNN", PNNOptions),
    "wide-deep": ("WideDeep", NetworkOptions),
    "deepfm": ("DeepFM", NetworkOptions),
    "afm": ("AFM", AFMOptions),
    "dcn": ("DCN", DCNOptions),
    "dcnv2": ("DCNv2", DCNOptions),
    "xdeepfm": ("XDeepFM", XDeepFMOptions),
    "finalmlp": ("FinalMLP", FinalMLPOptions),
    "finalnet": ("FinalNet", NetworkOptions),
    "din": ("DIN", DINOptions),
    "mmoe": ("MMoE", MMoEOptions),
}
for _name, (_class, _options) in _NETWORKS.items():
    define(_name, _class, Imported(f"adcast.models.neural.networks.{_name.replace('-', '_')}:{_class}"), _options)
