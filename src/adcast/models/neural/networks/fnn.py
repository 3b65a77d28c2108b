"""logit = MLP(e), with the table started from a trained FM (Zhang et al., 2016)."""

from adcast.models.neural.networks.mlp import PlainMLP


class FNN(PlainMLP):
    pass
