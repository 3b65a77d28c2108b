"""Progress bars, drawn on stderr when it is a terminal."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


@functools.cache
def _display() -> "Progress":
    from rich.console import Console  # slow to import, and a program that only scores draws no bar
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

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
