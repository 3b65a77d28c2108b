"""Errors, and the pieces of their messages."""

import difflib
import importlib
import importlib.util
import inspect
import re
import string
import sys
import traceback
from collections.abc import Iterable
from typing import Any

# What the slim install leaves out, by the names that are imported.
FULL_ONLY = frozenset(
    {
        "gensim",
        "jinja2",
        "lightgbm",
        "markupsafe",
        "matplotlib",
        "onnx",
        "phonenumbers",
        "sklearn",
        "torch",
    }
)
# These would run for a while before they reached a missing library, so the slim install refuses them at once.
_LEARNING = frozenset({"adcast.training.steps", "adcast.training.updating"})
_USE_THE_FULL_INSTALL = "the slim install only scores and serves, so use the full install of adcast"
_RESAVE = " (a network of format 1 scores without torch once that has saved it again)"
# E-mail addresses, IP addresses and phone numbers, where nothing else is written like them.
CONTACT = re.compile(
    r"[\w.%+'-]{1,64}(?:@|%40)[\w-]+(?:\.[\w-]+)*\.[^\W\d]{2,}"
    r"|(?<![\d.])(?:\d{1,3}\.){3}(?:\d{1,2}|(?!000)\d{3})(?![\d.,])"
    r"|(?<![\w:])\+\d(?:[ ().-]{0,2}\d){7,14}"
    r"|(?<!\d)(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}(?!\d)"
)
# A cell that can name nobody: a short word in lower case, an abbreviation, a short amount, or a date or time.
_HARMLESS = re.compile(
    r"[a-z]{1,8}|#?[A-Z/]{1,4}|[^\w]*(?:\d[^\w]*){0,6}[A-Za-z]{0,3}"
    r"|(?:\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d{2,4})(?:[ T][\d:.+Z -]*)?"
)
_LONGEST_QUOTE = 60
_WORD = re.compile(rf"[^\s{re.escape(string.punctuation)}]+")
_EMAIL = re.compile(r"([^@]+)@([^@]+)(\.[A-Za-z]{2,3}\s*)")


class AdcastError(ValueError):
    """A mistake in the input or the options. Its message says what to change."""


class MissingLibraryError(AdcastError, ModuleNotFoundError):
    """The work needs a library that this install lacks."""


class AdcastWarning(UserWarning):
    """The work went on, but its result may not be the one wanted."""


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        distribution = "adcast" if can_train() else "adcast-slim"
        raise AdcastError(f"this needs {module}; install it with: pip install '{distribution}[{extra}]'") from None


class _SlimGuard:
    """An import hook that finds nothing. It gives a clear error when adcast imports what the slim install lacks."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in _LEARNING and not can_train():
            raise MissingLibraryError(f"cannot train or update here; {_USE_THE_FULL_INSTALL}")
        if name in FULL_ONLY and _importer().startswith("adcast.") and not _is_installed(name):
            advice = _RESAVE if name == "torch" else ""
            raise MissingLibraryError(f"this needs {name}; {_USE_THE_FULL_INSTALL}{advice}")


def can_train() -> bool:
    """False in the slim install."""
    return _is_installed("lightgbm") or _is_installed("torch")


def _is_installed(library: str) -> bool:
    return library in sys.modules or importlib.util.find_spec(library) is not None


def _importer() -> str:
    """The module whose import statement reached the hook. Other libraries must get Python's usual answer."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return next((name for name in callers if name != __name__ and not name.startswith("importlib._bootstrap")), "")


sys.meta_path.insert(0, _SlimGuard())


def listing(names: Iterable[object], most: int = 12) -> str:
    texts = [str(name) for name in names]
    is_a_persons_row = any(CONTACT.search(text[:_LONGEST_QUOTE]) for text in texts)  # taken for a header
    shown = [quoted(masked(text) if is_a_persons_row else text) for text in texts]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def quoted(value: object) -> str:
    """A name or an option of the user's, safe to print on one line. For what their rows hold, use `quoted_cell`.

    Contacts are masked even here, since a file with no header has its first row for names.
    """
    text = CONTACT.sub(lambda contact: masked(contact[0]), str(value)[: 4 * _LONGEST_QUOTE])
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def quoted_cell(value: object) -> str:
    """A cell or a line of the user's data, masked unless it plainly names nobody."""
    return quoted(redacted(value))


def redacted(value: object) -> str:
    """`quoted_cell` without the quotes, as `listing` takes it."""
    text = str(value)[: 4 * _LONGEST_QUOTE]
    return text if _HARMLESS.fullmatch(text) else masked(text)


def masked(value: object) -> str:
    """The shape of a cell that may be a person's, such as `j***@e***.com` or `+4* *** ******`. Pass it to `quoted`.

    Punctuation stays, and so do the lengths of numbers and codes, since they tell why a cell was not understood.
    """
    text = str(value)
    address = _EMAIL.fullmatch(text)
    if address:
        return f"{masked(address[1])}@{masked(address[2])}{address[3]}"
    first = _WORD.search(text)
    shown = first.start() if first and len(text) > 3 else -1

    def hide(word: re.Match[str]) -> str:
        lead = word[0][0] if word.start() == shown else ""
        return lead + "*" * (len(word[0]) - len(lead) if any(map(str.isdigit, word[0])) else 3)

    return _WORD.sub(hide, text)


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    names = list(choices)
    close = difflib.get_close_matches(wrong, names, n=1, cutoff=0.7)
    return f"did you mean {quoted(close[0])}?" if close else f"there are {listing(names, most=30)}"
