"""Hashed ids: telling them from plain ones, and making them."""

from typing import Literal

import polars as pl
import polars_hash

Algorithm = Literal["sha256", "sha1", "md5"]
HEX_DIGITS: dict[Algorithm, int] = {"sha256": 64, "sha1": 40, "md5": 32}

_HEX = r"^(?:0x|\\x)?([0-9a-fA-F]{64}|[0-9a-fA-F]{40}|[0-9a-fA-F]{32})$"
_BASE64 = r"^[0-9A-Za-z+/_-]{42}[AEIMQUYcgkosw048]=?$"  # of the 32 bytes of a SHA-256


def digests_in(texts: pl.Series) -> pl.Series:
    """In lower-case hexadecimal, with null for each text that is no digest."""
    digests = texts.str.extract(_HEX).str.to_lowercase()
    is_base64 = texts.str.contains(_BASE64).fill_null(False)
    if not is_base64.any():
        return digests
    standard = texts.set(~is_base64, None).str.strip_suffix("=").str.replace_many({"-": "+", "_": "/"}) + "="
    return digests.fill_null(standard.str.decode("base64", strict=False).bin.encode("hex"))


def algorithms_of(digests: pl.Series) -> list[Algorithm]:
    lengths = set(digests.str.len_bytes().unique())
    return [algorithm for algorithm, digits in HEX_DIGITS.items() if digits in lengths]


def digest(texts: pl.Series, algorithm: Algorithm = "sha256") -> pl.Series:
    text = polars_hash.col("text")
    hashed = {"sha256": text.chash.sha2_256, "sha1": text.nchash.sha1, "md5": text.nchash.md5}[algorithm]()
    return texts.to_frame("text").select(hashed).to_series()
