"""The progress of long work, on stderr: bars on a terminal, and elsewhere a plain line now and then."""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

PROGRESS_SECONDS = "ADCAST_PROGRESS_SECONDS"
SECONDS_BETWEEN_LINES = float(os.environ.get(PROGRESS_SECONDS, 30))

Advance = Callable[[int], None]


@contextmanager
def progress(title: str, total: int | None = None, unit: str = "rows") -> Iterator[Advance]:
    """Show that work goes on, and yield a function that counts its steps. It nests, and can decorate a function."""
    work = _Work(title, total, unit)
    with _bar(work) if sys.stderr.isatty() else _log.following(work) as advance:
        yield advance


@dataclass(eq=False)
class _Work:
    title: str
    total: int | None
    unit: str
    done: int = 0

    def advance(self, steps: int) -> None:
        self.done += steps

    @property
    def amount(self) -> str:
        if self.total is not None:
            return f"{self.done:,} of {self.total:,} {self.unit}"
        return f"{self.done:,} {self.unit}" if self.done else ""

    def __str__(self) -> str:
        return f"{self.title}: {self.amount}" if self.amount else self.title


@functools.cache
def _display() -> "Progress":
    from rich.console import Console  # slow to import, and a program that only scores draws no bar
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[work].amount}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def _bar(work: _Work) -> Iterator[Advance]:
    display = _display()
    task = display.add_task(work.title, total=work.total, work=work)

    def advance(steps: int) -> None:
        work.advance(steps)
        display.advance(task, steps)

    display.start()
    try:
        yield advance
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()


class _Log:
    """While any work goes on, a thread says what it is, so a step that counts nothing is not silent either."""

    def __init__(self) -> None:
        self.under_way: list[_Work] = []
        self.all_done = threading.Event()

    @contextmanager
    def following(self, work: _Work) -> Iterator[Advance]:
        self.under_way.append(work)
        if self.under_way[0] is work:
            self.all_done = threading.Event()
            threading.Thread(target=self._report, args=(self.all_done, time.monotonic()), daemon=True).start()
        try:
            yield work.advance
        finally:
            self.under_way.remove(work)
            if not self.under_way:
                self.all_done.set()

    def _report(self, all_done: threading.Event, started: float) -> None:
        while not all_done.wait(SECONDS_BETWEEN_LINES):
            one_of_each = {work.title: work for work in self.under_way.copy()}.values()
            elapsed = timedelta(seconds=round(time.monotonic() - started))
            print(f"[{elapsed}] {'; '.join(map(str, one_of_each))}", file=sys.stderr, flush=True)


_log = _Log()
