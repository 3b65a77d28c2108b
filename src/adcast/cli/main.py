"""The entry point: commands, and how their errors, warnings and notes reach the terminal."""

import io
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import typer

import adcast
from adcast.cli import bid, click, demo, deploying, experiments, exposure, lift, lookalike, simulate
from adcast.core.io.scratch import NO_ROOM

_SIGNALLED = 128  # a shell's exit status for a signal is this plus its number
_RESEND_SECONDS = 0.05

app = typer.Typer(
    help=adcast.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("app")(deploying.workspace)
for command in (
    *(demo.demo, click.inspect, click.train, click.predict, click.evaluate, click.update, click.encode),
    *(experiments.compare, experiments.tune, experiments.replay, lookalike.lookalike, lift.lift, deploying.serve),
):
    app.command()(command)
app.command()(deploying.compile)
app.add_typer(bid.app, name="bid")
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


@contextmanager
def _stopping_plainly() -> Iterator[None]:
    """Ctrl-C and SIGTERM leave by an exception, so that unfinished files are removed, and show no traceback."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(_SIGNALLED + number)

    def on_unraisable(failure: Any) -> None:
        # Python drops an exception in a finaliser or in a callback of compiled code, so the signal is sent again.
        if received and isinstance(failure.exc_value, KeyboardInterrupt | SystemExit):
            again = threading.Timer(_RESEND_SECONDS, os.kill, (os.getpid(), received[0]))
            again.daemon = True
            again.start()
        elif not received:
            usual_hook(failure)

    heeded = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
    usual_handlers = {number: signal.signal(number, stop) for number in heeded}
    usual_hook = sys.unraisablehook
    sys.unraisablehook = on_unraisable
    try:
        yield
    except BaseException:
        if received:  # whatever a library has turned the interruption into
            sys.exit(_SIGNALLED + received[0])
        raise
    finally:
        sys.unraisablehook = usual_hook
        for number, handler in usual_handlers.items():
            # After a stop, a second Ctrl-C must not break into the interpreter's exit.
            signal.signal(number, signal.SIG_DFL if received or handler is None else handler)


@contextmanager
def _naming_a_full_output() -> Iterator[None]:
    """Our files name their own disk when it fills. This covers the standard output, and libraries' files."""
    try:
        try:
            yield
        finally:
            with suppress(BrokenPipeError):
                sys.stdout.flush()
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        with suppress(OSError):
            sys.stdout.close()  # else Python tries again as it exits
        place = error.filename or "the standard output or a library's cache"
        raise adcast.AdcastError(f"cannot write to {place}: {error.strerror}") from error


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal that is not UTF-8 still shows every name
    notes = logging.getLogger("adcast")
    handler = logging.StreamHandler(sys.stderr)
    notes.addHandler(handler)
    notes.setLevel(logging.INFO)
    try:
        with _stopping_plainly(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("default", adcast.AdcastWarning)
            with _naming_a_full_output():
                app(arguments, prog_name="adcast")
    except adcast.AdcastError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        notes.removeHandler(handler)
