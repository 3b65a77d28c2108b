"""The layers that networks are made of. Embeddings have modules of their own, and are offered here too."""

import functools

import torch
from torch import Tensor, nn

from adcast.models.neural.attention import attending_embedding
from adcast.models.neural.embedding import Embedding, Linear, TracedBatch, values_of
from adcast.models.neural.options import NetworkOptions

__all__ = [
    "MLP",
    "Activation",
    "Deep",
    "Embedding",
    "Linear",
    "Logit",
    "Residual",
    "TracedBatch",
    "attending_embedding",
    "values_of",
]

_MASK_SHIFTS = 1 << 20  # the places in the pool at which a mask may start
_FIRST_LOGIT_SPREAD = 0.1  # of a new network's logits, for inputs with a variance of one


class Dropout(nn.Dropout):
    """On a processor, drawing a mask costs as much as a matrix product. This cuts it from a pool instead."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        size = 1 << (x.numel() + _MASK_SHIFTS).bit_length()  # a power of two, so that few pools serve all layers
        pool = _mask_pool(self.p, size, x.dtype)
        start = int(torch.randint(_MASK_SHIFTS, ()))
        return x * pool[start : start + x.numel()].view(x.shape)


@functools.lru_cache(maxsize=16)
def _mask_pool(share: float, size: int, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(size, generator=torch.Generator().manual_seed(0)) >= share
    return (kept / (1 - share)).to(dtype)


class Activation(nn.Sequential):
    """Batch norm, ReLU and dropout."""

    def __init__(self, width: int, options: NetworkOptions) -> None:
        norm = nn.BatchNorm1d(width) if options.batch_norm else nn.Identity()
        super().__init__(norm, nn.ReLU(inplace=options.batch_norm), Dropout(options.dropout))


class Layer(nn.Sequential):
    """A linear map and an Activation."""

    def __init__(self, inputs: int, width: int, options: NetworkOptions) -> None:
        super().__init__(nn.Linear(inputs, width, bias=not options.batch_norm), Activation(width, options))


class Residual(nn.Sequential):
    """x + W layer(x)"""

    def __init__(self, width: int, options: NetworkOptions) -> None:
        super().__init__(Layer(width, width, options), nn.Linear(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self[1](self[0](x))


class MLP(nn.Sequential):
    """(rows, inputs) to the last hidden layer, (rows, width)."""

    def __init__(self, inputs: int, options: NetworkOptions) -> None:
        super().__init__()
        for width in options.hidden:
            self.append(Layer(inputs, width, options))
            if options.residual:
                self.append(Residual(width, options))
            inputs = width
        self.width = inputs


class Logit(nn.Linear):
    """(rows, inputs) to (rows,). It starts near zero, so that a new network predicts the mean."""

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs, 1)
        nn.init.normal_(self.weight, std=_FIRST_LOGIT_SPREAD / inputs**0.5)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)[:, 0].float()


class Deep(nn.Sequential):
    """An MLP that ends in a logit. It flattens its input."""

    def __init__(self, inputs: int, options: NetworkOptions) -> None:
        super().__init__(nn.Flatten(), MLP(inputs, options), Logit(options.hidden[-1]))
