"""The winner's network: a CIN over fields, key-value memory for numbers, and dense vectors, all into one MLP."""

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.exposure.forecasting.winner.network import ExposureNetworkOptions
from adcast.models.neural.embedding import Embedding, values_of
from adcast.models.neural.layers import Deep
from adcast.models.neural.networks.xdeepfm import CIN

_MASKED = 0.05  # the share of vectors that training zeroes, as the winner's did


class Architecture(nn.Module):
    def __init__(self, space: Space, options: ExposureNetworkOptions) -> None:
        super().__init__()
        self.embedding = Embedding(space, options)
        self.vector_dim = options.vector_dim
        self.vector_count = len(space.value_names) // options.vector_dim
        self.fields = len(space.id_fields) + space.list_count  # the rest are numbers
        self.cin = CIN(self.fields, (options.maps, options.maps), halved=True)
        width = self.cin.width + self.embedding.width + len(space.value_names)
        self.deep = nn.Sequential(nn.BatchNorm1d(width), Deep(width, options))

    def forward(self, batch: Batch) -> Tensor:
        embedded = self.embedding(batch)
        parts = [self.cin(embedded[:, : self.fields]), embedded.flatten(1)]
        if self.vector_count:
            parts.append(self._masked(values_of(batch, embedded.device)))
        return self.deep(torch.cat(parts, dim=1))

    def _masked(self, values: Tensor) -> Tensor:
        """Training zeroes some vectors, so that it also learns ads that have none."""
        if not self.training:
            return values
        vectors = values.view(len(values), self.vector_count, self.vector_dim)
        return (vectors * (torch.rand(*vectors.shape[:2], 1, device=vectors.device) >= _MASKED)).flatten(1)
