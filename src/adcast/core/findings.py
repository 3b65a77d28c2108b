"""Findings: what the user should know of a result. They are told as they arise, and can be kept with the result."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from adcast.core.errors import AdcastWarning


@dataclass(frozen=True)
class Finding:
    level: Literal["note", "warning", "choice"]  # note, warning, or a choice that training's summary lists
    message: str  # as the terminal shows it


_lists: ContextVar[tuple[list[Finding], ...]] = ContextVar("findings", default=())
_silent: ContextVar[bool] = ContextVar("silent", default=False)


def warn(message: str) -> None:
    """For what leaves the result right, but may not be what the user meant. A wrong result is an error."""
    tell(Finding("warning", message))


def note(message: str) -> None:
    """For what was decided on the user's behalf."""
    tell(Finding("note", message))


def tell(finding: Finding) -> None:
    for found in _lists.get():
        if finding not in found:
            found.append(finding)
    if _silent.get():
        return
    if finding.level == "warning":
        warnings.warn(finding.message, AdcastWarning, stacklevel=3)
    else:
        logging.getLogger("adcast").info(finding.message)


@contextmanager
def collected(*, silently: bool = False) -> Iterator[list[Finding]]:
    """Yield a list that gathers each finding of the block once. With `silently`, they go to that list alone.

    It covers the block's own thread and those that `threads` starts for it, so requests at one time do not mix.
    """
    found: list[Finding] = []
    lists = _lists.set((found,) if silently else (*_lists.get(), found))
    silent = _silent.set(silently or _silent.get())
    try:
        yield found
    finally:
        _lists.reset(lists)
        _silent.reset(silent)
