"""What stands in for a missing id or contact, such as `Guest`, `-1` or `none@example.com`. It is a crowd, or nobody."""

import hashlib

import polars as pl

from adcast.data.cells.numbers import MISSING_WORDS

_NOBODY = (
    "guest|gast|invit[eé]|invitado|anonymous|anonym|anon|unknown|undefined|unassigned|not.?set|not.?provided|walk.?in"
    "|missing|blank|empty|deleted|redacted|removed|nil|no.?(?:id|user|customer|e?.?mail)"
)
_WORD = rf"^[(<\[]?(?:{_NOBODY})(?:.?(?:customer|user|checkout))?[)>\]]?$"
_MAILBOX = rf"^(?:{_NOBODY}|none|null|n/?a|no.?reply|do.?not.?reply)@"
_ZEROS = "00000000-0000-0000-0000-000000000000"
_DIGESTS = [hashlib.new(way, text.encode()).hexdigest() for way in ("md5", "sha1", "sha256") for text in ("", _ZEROS)]


def are_placeholders(texts: pl.Series) -> pl.Series:
    """Those that can be nobody's own. A `0` can, so it is not among them."""
    lower = texts.str.to_lowercase()
    is_listed = lower.is_in([*MISSING_WORDS, _ZEROS, _ZEROS.replace("-", ""), *_DIGESTS])
    return (is_listed | lower.str.contains(f"{_WORD}|{_MAILBOX}")).fill_null(False)
