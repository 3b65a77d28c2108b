"""logit = MLP(e), with the table started from a trained FM (Zhang et al., 2016)."""

from typing import Literal

from adcast.models.neural.model import network
from adcast.models.neural.networks.mlp import PlainMLP
from adcast.models.neural.options import NetworkOptions


class FNNOptions(NetworkOptions):
    start_from: Literal["fm", "ffm"] | None = "fm"


@network("fnn", FNNOptions)
class FNN(PlainMLP):
    pass
