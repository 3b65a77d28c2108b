"""PyTorch for the files in `networks/`, imported only when a network is first built.

Such a file holds a network's options beside its layers. Opening a saved model and validating options need the first,
and neither may import PyTorch: it takes seconds, and the slim install lacks it. So those files take these names in
place of the real ones. To a type checker they are the real ones.
"""

import functools
import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["Module", "Tensor", "layers", "nn", "torch"]


class _ImportedOnUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that inspect a file's globals ask for these
            raise AttributeError(name)
        return getattr(importlib.import_module(self._module), name)


class _DeferredModule:
    """An instance of a subclass is also a `torch.nn.Module`, which joins its bases when the first one is made."""

    def __new__(cls: Any, *args: Any, **kwargs: Any) -> Any:
        return object.__new__(_with_torch(cls))


@functools.cache
def _with_torch(cls: type) -> type:
    return cls if issubclass(cls, nn.Module) else type(cls.__name__, (cls, nn.Module), {"__module__": cls.__module__})


if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn
    from torch.nn import Module

    from adcast.models.neural import layers
else:
    torch = _ImportedOnUse("torch")
    nn = _ImportedOnUse("torch.nn")
    layers = _ImportedOnUse("adcast.models.neural.layers")
    Module = _DeferredModule
    Tensor = Any
