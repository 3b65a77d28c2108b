"""The key of a category's text, worked out slowly, one rule after another, with none of the product's code."""

import re
import unicodedata
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import xxhash


def matches(pattern, text):
    return re.fullmatch(pattern.replace("#", "[0-9]"), text)


def tidy(text):
    """All that format 1 did: one text for 576 and 576.0, for True and TRUE, and for a date and its midnight."""
    text = unicodedata.normalize("NFC", text).strip().strip("\0")
    if matches(r"-?#(\.#+)?[eE][-+]#{1,3}", text):
        whole, _, fraction = f"{Decimal(text):f}".partition(".")
        text = f"{whole}.{fraction.rstrip('0')}".removesuffix(".")
    if whole := matches(r"(-?(?:0|[1-9]#*))(\.0+|,0)", text):
        return str(int(whole[1]))
    if matches("####-##-##[T ]##:##.*", text):
        return f"{text[:10]} {text[11:]}".removesuffix(" 00:00:00")
    return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text


def in_ascii(character):
    is_full_width = "\uff01" <= character <= "\uff5e"
    is_wide_space = character in "\u00a0\u2007\u202f\u3000"
    return unicodedata.normalize("NFKC", character) if is_full_width or is_wide_space else character


def in_utc(text):
    try:
        moment = datetime.fromisoformat(text.replace(" UTC", "Z"))
        return tidy(str(moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment))
    except (ValueError, OverflowError):
        return text


def shortest_fraction(text, bits):
    number = float(text.replace(",", "."))
    is_a_widened_single = text == tidy(repr(number)) and float(np.float32(number)) == number
    if bits == 64 and not is_a_widened_single:
        return text
    return tidy(str(np.float16(number) if bits == 16 and abs(number) <= 65_504 else np.float32(number)))


def spelled(text, bits):
    text = tidy("".join(map(in_ascii, text)))
    if text.lower() in ("true", "false"):
        return "1" if text.lower() == "true" else "0"
    if re.fullmatch(r"(?ai)\{?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\}?", text):
        return "".join(filter(str.isalnum, text)).lower()
    if matches(r"-?(0|[1-9]#{0,6})[.,]#+", text) and not matches("-?[1-9]#{0,2},###", text):
        return shortest_fraction(text, bits)
    if matches("####-##-## ##:##.*", text):
        return in_utc(text)
    if matches(r"##:##:##\.#+", text):
        return text.rstrip("0").removesuffix(".")
    if ends := matches(r"[(\[]([-+0-9.einf]+), ([-+0-9.einf]+)[)\]]", text):
        return f"{text[0]}{tidy(ends[1])}, {tidy(ends[2])}{text[-1]}"
    return text


def key(text):
    return xxhash.xxh3_64_intdigest(text.encode()) if text else 0
