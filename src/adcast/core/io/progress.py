"""Progress bars, drawn on stderr when it is a terminal."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@functools.cache
def _display() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:,.0f} {task.fields[unit]}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def progress(title: str, total: int | None = None, unit: str = "rows") -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. Bars may nest."""
    if not sys.stderr.isatty():
        yield lambda steps: None
        return
    display = _display()
    task = display.add_task(title, total=total, unit=unit)
    display.start()
    try:
        yield functools.partial(display.advance, task)
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()
