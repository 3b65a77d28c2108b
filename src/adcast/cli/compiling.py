"""The compile command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from adcast.core.io.locations import located

_MODELS = "Compile only what these score with. The slim install needs them."


def compile(
    models: Annotated[list[Path] | None, Argument(metavar="[MODEL...]", parser=located, help=_MODELS)] = None,
) -> None:
    """Compile the kernels ahead of time, so that no later process waits for them."""
    from adcast.deploy.compiling import compile_kernels

    done = compile_kernels(models or [])
    print(f"compiled {done.new} kernels, and found {done.cached} already compiled")
    print(f"the cache is under {done.folder}")
