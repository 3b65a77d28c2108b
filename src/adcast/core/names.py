"""Columns' names, as people write them."""

import re
import unicodedata

_LATIN_ACCENT = re.compile(r"(?<=[A-Za-z])[\u0300-\u036f]")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")


def words_of(name: str) -> list[str]:
    """In lower case, in any script, and without accents on Latin letters: `IPAddress` has `ip` and `address`."""
    plain = _LATIN_ACCENT.sub("", unicodedata.normalize("NFD", name.replace("ß", "ss")))
    return [word.casefold() for word in _WORD.findall(unicodedata.normalize("NFC", plain))]
