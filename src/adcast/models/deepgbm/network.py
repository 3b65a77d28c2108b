"""DeepGBM's layers: GBDT2NN on the numbers, beside CatNN on the ids."""

import itertools

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch
from adcast.models.deepgbm.options import DeepGBMOptions
from adcast.models.neural.embedding import is_tracing, values_of
from adcast.models.neural.trainer import Loss

KNOTS = 64  # the quantiles of a column that a value is ranked among
_RANK_SCALE = 3**0.5  # gives a variance of one to ranks that are even on [-1, 1]
_MISSING_RANK = -2.5  # below any rank, so that a missing value can be told from the least

# As in the paper's code, the weight of the distillation loss decays every few epochs, down to a share of its start.
_EPOCHS_PER_DECAY = 2
_LEAST_BETA_SHARE = 0.3


class GroupedLinear(nn.Module):
    """A linear map for each group, in one batched product: (groups, rows, inputs) to (groups, rows, width)."""

    def __init__(self, groups: int, inputs: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(groups, inputs, width) / (3 * inputs) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(groups, 1, width))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class GroupedNorm(nn.BatchNorm1d):
    """Batch norm of (groups, rows, width), for each group's units apart."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.transpose(0, 1).flatten(1)).view(x.shape[1], x.shape[0], -1).transpose(0, 1)


class GBDT2NN(nn.Module):
    """An MLP for each group of trees, from its top columns to its leaf embedding."""

    knots: Tensor  # (columns, KNOTS) quantiles
    chosen: Tensor  # (groups, top features)
    heads: Tensor  # (groups, leaf_dim), frozen

    def __init__(self, columns: int, options: DeepGBMOptions) -> None:
        super().__init__()
        groups = options.groups
        inputs = min(options.top_features, columns)
        self.register_buffer("knots", torch.zeros(columns, KNOTS))
        self.register_buffer("chosen", torch.zeros(groups, inputs, dtype=torch.int64))
        self.register_buffer("heads", torch.zeros(groups, options.leaf_dim))
        self.layers = nn.Sequential()
        for before, width in itertools.pairwise((inputs, *options.tree_hidden)):
            self.layers.extend([GroupedLinear(groups, before, width), GroupedNorm(groups * width), nn.ReLU()])
        self.layers.append(GroupedLinear(groups, options.tree_hidden[-1], options.leaf_dim))

    def forward(self, values: Tensor) -> Tensor:
        """(rows, groups, leaf_dim). Trees see only a column's order, so its standardised rank is the input."""
        columns = values.transpose(0, 1).contiguous()
        ranks = self._ranks(columns)
        standardised = torch.where(columns.isnan(), _MISSING_RANK, (ranks / KNOTS - 1) * _RANK_SCALE)
        return self.layers(standardised[self.chosen].transpose(1, 2)).transpose(0, 1).float()

    def _ranks(self, columns: Tensor) -> Tensor:
        """The knots below each value, plus those that are not above it."""
        if is_tracing():  # ONNX has no binary search
            knots, values = self.knots[:, None, :], columns[:, :, None]
            return ((knots < values).float() + (knots <= values).float()).sum(dim=2)
        return torch.searchsorted(self.knots, columns) + torch.searchsorted(self.knots, columns, right=True)

    def score(self, embeddings: Tensor) -> Tensor:
        return (embeddings * self.heads).sum(dim=(1, 2))


class DeepGBMNetwork(nn.Module):
    """A batch's values are the numeric view, then the trees' score (d1) or, offline, the leaf embeddings."""

    offset: Tensor  # the trees' mean score, less the model's bias

    def __init__(self, columns: int, categorical: nn.Module | None, options: DeepGBMOptions) -> None:
        super().__init__()
        self.columns = columns
        self.options = options
        self.categorical = categorical
        self.distilled = None if options.variant == "d1" else GBDT2NN(columns, options)
        self.shares = nn.Parameter(torch.tensor([1.0, 0.0]))
        self.register_buffer("offset", torch.zeros(()))

    def forward(self, batch: Batch) -> Tensor:
        return self._outputs(batch)[0]

    def loss(self, batch: Batch, task_loss: Loss, epoch: int) -> Tensor:
        scores, embeddings, targets = self._outputs(batch)
        if self.distilled is None or not targets.numel():
            return task_loss(scores)
        decays = (epoch - 1) // _EPOCHS_PER_DECAY
        beta = self.options.beta * max(_LEAST_BETA_SHARE, self.options.beta_decay**decays)
        errors = (embeddings - targets.view(embeddings.shape)).square() * self.distilled.heads.abs()
        return (1 - beta) * task_loss(scores) + beta * errors.sum(dim=(1, 2)).mean()

    def _outputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Scores, GBDT2NN's embeddings, and the values past the numeric view, which offline are their targets."""
        values = values_of(batch, self.offset.device)
        embeddings = rest = values[:, self.columns :]
        if self.distilled is None:
            trees = rest[:, 0]
        else:
            embeddings = self.distilled(values[:, : self.columns])
            trees = self.distilled.score(embeddings) + self.offset
        ids = 0 if self.categorical is None else self.categorical(batch)
        return self.shares[0] * trees + self.shares[1] * ids, embeddings, rest
