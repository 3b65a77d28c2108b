"""The ad platforms of `platforms.toml`, and which of them a report is from."""

import functools
import re
import tomllib
import unicodedata
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib import resources
from typing import Any

TABLE: dict[str, Any] = tomllib.loads(resources.files(__package__).joinpath("platforms.toml").read_text("utf-8"))


@dataclass(frozen=True)
class AdPlatform:
    """The table's opening comment says what each field means."""

    key: str
    name: str
    aliases: list[str] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    never: list[str] = field(default_factory=list)
    budget_of: str | None = None
    codes: dict[str, dict[str, str]] = field(default_factory=dict)
    actions: list[str] = field(default_factory=list)

    def marks_in(self, headers: list[str]) -> int:
        return sum(all(_has(part, headers) for part in mark.split(" + ")) for mark in self.marks)

    def unit_of(self, header: str) -> str | None:
        return next((unit for own, unit in self.units.items() if letters(own) == letters(header)), None)

    def codes_of(self, header: str) -> dict[str, str]:
        return next((codes for end, codes in self.codes.items() if letters(header).endswith(letters(end))), {})


PLATFORMS = {key: AdPlatform(key, **fields) for key, fields in TABLE["platforms"].items()}
UNKNOWN = AdPlatform("", "an unknown layout")
_BY_ALIAS = {alias: platform for platform in PLATFORMS.values() for alias in platform.aliases}


def recognised(headers: list[str]) -> AdPlatform:
    """The platform that leaves the most marks in these headers."""
    return max([UNKNOWN, *PLATFORMS.values()], key=lambda platform: platform.marks_in(headers))


def named_by(text: str) -> AdPlatform | None:
    """The one platform that a text such as `Bing Ads` or `meta_2026-03` names."""
    words = re.findall(r"dv360|[a-z]+", text.casefold())
    names = [letters(text), *(word for word in words if len(word) > 1 or len(words) == 1)]
    found = {_BY_ALIAS[name].key for name in names if name in _BY_ALIAS}
    return PLATFORMS[found.pop()] if len(found) == 1 else None


@functools.lru_cache(1 << 14)
def letters(name: str) -> str:
    """Without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def _has(mark: str, headers: list[str]) -> bool:
    if "*" in mark:
        return any(fnmatchcase(header.strip().casefold(), mark) for header in headers)
    return any(letters(mark) in (letters(header), letters(header.partition("(")[0])) for header in headers)
