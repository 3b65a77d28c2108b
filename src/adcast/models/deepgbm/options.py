"""DeepGBM's options."""

from typing import Literal

from pydantic import Field

from adcast.core.options import DenseEncoding, Sizes
from adcast.core.saved import saved
from adcast.models.neural.options import MLP_OPTIONS, NetworkOptions

_OF_GBDT2NN = ("groups", "grouping", "top_features", "leaf_dim", "tree_hidden", "beta", "beta_decay")
_OF_CATNN = ("network", "dim", "start_from", "init_scale", "l2", *MLP_OPTIONS)


@saved("deepgbm.options")
class DeepGBMOptions(NetworkOptions, DenseEncoding):
    variant: Literal["full", "d1", "d2"] = "full"
    """d1 keeps the real trees beside CatNN, and d2 is GBDT2NN alone."""
    network: str = "deepfm"
    """CatNN: any of the networks."""
    hidden: Sizes = Field((64, 64), min_length=1, max_length=32)
    learning_rate: float = Field(3e-3, gt=0)
    """Adam's."""
    trees: int = Field(200, ge=1, le=5000)
    """The most trees to distil."""
    leaves: int = Field(32, ge=2, le=4096)
    """The most leaves of a tree."""
    tree_rate: float = Field(0.1, gt=0)
    """The trees' learning rate."""
    groups: int = Field(5, ge=1, le=200)
    """Groups of trees. Each becomes one small network."""
    grouping: Literal["random", "sequential"] = "random"
    """How trees are dealt to groups."""
    top_features: int = Field(64, ge=1)
    """The columns that a group's network reads: those with most gain in its trees."""
    leaf_dim: int = Field(20, ge=1, le=1024)
    """The width of a leaf embedding."""
    tree_hidden: Sizes = Field((100, 100, 50), min_length=1, max_length=32)
    """The layers of each group's network."""
    beta: float = Field(0.9, ge=0, le=1)
    """The weight of the distillation loss at the start. The task loss has the rest."""
    beta_decay: float = Field(0.7, gt=0, le=1)
    """What beta is multiplied by every two epochs, down to 0.3 of its start."""

    def unused(self) -> dict[str, str]:
        unused = super().unused() | {"max_tokens": "deepgbm's trees read no lists"}
        if self.variant == "d1":
            return unused | dict.fromkeys(_OF_GBDT2NN, "d1 keeps its trees, and distils nothing")
        if self.variant == "d2":
            return unused | dict.fromkeys(_OF_CATNN, "d2 has no network of ids")
        return unused
