"""The serve command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def serve(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Each is named after its file's stem.")],
    host: Annotated[str, Option(help="To be reached from elsewhere, 0.0.0.0, and set ADCAST_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65_535, metavar="N")] = 8000,
    workers: Annotated[int, Option(min=1, max=256, metavar="N", help="Processes. They share the weights.")] = 1,
    no_token: Annotated[
        bool, Option("--no-token", envvar="ADCAST_NO_TOKEN", help="Serve anyone who can reach the host.")
    ] = False,
) -> None:
    """Serve models over HTTP, with a page to try them. A replaced file is reloaded."""
    from adcast.serve import launch

    launch.serve(models, host, port, workers, no_token)
