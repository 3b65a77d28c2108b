"""What adcast tells its user: errors, warnings and notes."""

import difflib
import importlib
import logging
import warnings
from collections.abc import Iterable
from typing import Any


class AdcastError(ValueError):
    """A mistake in the input or the options. Its message says what to change."""


class AdcastWarning(UserWarning):
    """The work went on, but its result may not be the one wanted."""


def warn(message: str) -> None:
    warnings.warn(message, AdcastWarning, stacklevel=2)


def note(message: str) -> None:
    logging.getLogger("adcast").info(message)


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise AdcastError(f"this needs {module}; install it with: pip install 'adcast[{extra}]'") from None


def listing(names: Iterable[object], most: int = 12) -> str:
    shown = [quoted(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def quoted(value: object) -> str:
    """A user's value, safe to print on one line."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    names = list(choices)
    close = difflib.get_close_matches(wrong, names, n=1, cutoff=0.7)
    return f"did you mean {quoted(close[0])}?" if close else f"there are {listing(names, most=30)}"
