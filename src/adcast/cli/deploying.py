"""The commands that start a server, or prepare for one."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from adcast.core.io.locations import located

_MODELS = "Compile only what these score with. The slim install needs them."


def serve(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Each is named after its file's stem.")],
    host: Annotated[str, Option(help="To be reached from elsewhere, 0.0.0.0, and set ADCAST_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65_535, metavar="N")] = 8000,
    workers: Annotated[int, Option(min=1, max=256, metavar="N", help="Processes. They share the weights.")] = 1,
    no_token: Annotated[
        bool, Option("--no-token", envvar="ADCAST_NO_TOKEN", help="Serve anyone who can reach the host.")
    ] = False,
    bidders: Annotated[
        Path | None,
        Option(metavar="FOLDER", envvar="ADCAST_BIDDERS", help="For bidders' journals. By default, MODEL.bidders."),
    ] = None,
) -> None:
    """Serve models over HTTP, with a page to try them. A replaced file is reloaded."""
    from adcast.serve import launch

    launch.serve(models, host, port, workers, no_token, bidders)


def workspace(
    folder: Annotated[
        Path | None, Argument(metavar="[FOLDER]", help="Where the work is kept. By default, ~/adcast-workspace.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65_535, metavar="N", help="By default, any that is free.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Open a private workspace in the browser: forecasts, budgets, audiences and lift, with no more commands."""
    from adcast.app.launch import open_workspace

    open_workspace(folder or Path.home() / "adcast-workspace", port, not no_browser)


def compile(
    models: Annotated[list[Path] | None, Argument(metavar="[MODEL...]", parser=located, help=_MODELS)] = None,
) -> None:
    """Compile the kernels ahead of time, so that no later process waits for them."""
    from adcast.deploy.compiling import compile_kernels

    done = compile_kernels(models or [])
    print(f"compiled {done.new} kernels, and found {done.cached} already compiled")
    print(f"the cache is under {done.folder}")
