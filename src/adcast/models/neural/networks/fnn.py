"""FNN: an MLP whose embeddings start as the factors of a trained factorisation machine, rather than as noise.

    logit = MLP(e),  with E_i = v_i at the start

Shapes: as in `mlp`. The machine's factors v are (ids, dim), like the embedding table.
Source: Zhang, Du and Wang, 2016, "Deep Learning over Multi-field Categorical Data: A Case Study on User Response
Prediction".
"""

from typing import Literal

from adcast.models.neural.model import saved_network
from adcast.models.neural.networks.mlp import PlainMLP
from adcast.models.neural.options import NetworkOptions


class FNNOptions(NetworkOptions):
    start_from: Literal["fm", "ffm"] | None = "fm"


@saved_network("fnn", FNNOptions)
class FNN(PlainMLP):
    """Only its options differ: `start_from` fills the table before training."""
