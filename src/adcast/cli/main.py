"""The entry point: commands, and how their errors, warnings and notes reach the terminal."""

import logging
import os
import signal
import sys
import warnings
from typing import Annotated, Any

import typer

import adcast
from adcast.cli import click, experiments, exposure, lookalike, serve, simulate

app = typer.Typer(
    help=adcast.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(simulate.demo, click.inspect, click.train, click.predict, click.evaluate, click.update, click.encode),
    *(experiments.compare, experiments.tune, experiments.replay, lookalike.lookalike, serve.serve),
):
    app.command()(command)
app.add_typer(exposure.app, name="exposure")
app.add_typer(simulate.app, name="simulate")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"adcast {adcast.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    if "ADCAST_IMPORT" in os.environ:
        from adcast.core.saved import import_users_modules

        import_users_modules()


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print("warning:", *str(message).split(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    notes, handler = logging.getLogger("adcast"), logging.StreamHandler(sys.stderr)
    notes.addHandler(handler)
    notes.setLevel(logging.INFO)
    # Leaving by an exception lets unfinished files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("default", adcast.AdcastWarning)
            app(arguments, prog_name="adcast")
    except adcast.AdcastError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        notes.removeHandler(handler)
