"""Files as UTF-8 text, in blocks of whole rows."""

import codecs
import functools
import io
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note, warn
from adcast.core.rows import CHUNK_ROWS
from adcast.data.cells.sizes import MAX_ROW_BYTES, too_long
from adcast.data.readers.archives import unpacked

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_DOUBTFUL_MESS = 0.2  # where the library usually gives up, which suits prose but refuses some tables of ids
_MOST_MESS = 0.5
_READ_BYTES = 1 << 20
_WINDOW_BYTES = MAX_ROW_BYTES + len(b"\r\n")
_HEAD_LINES = 200
_FOREIGN_RUN = re.compile(rb"[\x80-\xff]{4,}|(?:[\x81-\x9f][\x40-\xfc]){3,}")  # the second is Shift JIS
_ADVICE = "name its encoding with --encoding, or save it as UTF-8"
note_once = functools.lru_cache(note)  # a file is opened several times


class NotText(UnicodeDecodeError):
    """Its `reason` ends a sentence that starts with the file's name."""

    def __init__(self, reason: str) -> None:
        super().__init__("text", b"", 0, 0, reason)


def check_encoding(name: str | None) -> None:
    try:
        if name is not None:
            io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, TypeError, ValueError):
        raise AdcastError(f"there is no encoding {quoted(name)}; try utf-8, utf-16, cp1252 or shift_jis") from None


def utf8_pieces(path: Path, encoding: str | None) -> Iterator[bytes]:
    """A file's text as UTF-8, with no byte-order mark. Raises NotText.

    ASCII reads the same in UTF-8 and Windows-1252, so the encoding is settled by the first piece that is not ASCII.
    """
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    with unpacked(path) as file:
        for number in itertools.count():
            piece = file.read(_READ_BYTES)
            if decoder is None and (not piece.isascii() or (number == 0 and b"\0" in piece[:2])):
                piece += file.read(_READ_BYTES)  # so that the only evidence is not a character cut in two
                encoding = _encoding_of(piece, path)
                decoder = codecs.getincrementaldecoder(encoding)()
            try:
                text = piece if decoder is None else decoder.decode(piece, final=not piece).encode()
            except UnicodeError as error:
                raise NotText(f"is not {encoding} text throughout{_place(error)}; {_ADVICE}") from None
            yield text if number else text.removeprefix(codecs.BOM_UTF8)
            if not piece:
                return


def _encoding_of(piece: bytes, path: Path) -> str:
    # The library ranks by how natural a text looks, and takes UTF-8's `1€` for Windows-1252. So it is not asked
    # about text that is UTF-8, even if a few bytes of that are damaged.
    valid = piece.decode(errors="ignore").encode()
    beyond_ascii = len(valid.translate(None, bytes(range(0x80))))
    if len(piece) - len(valid) <= beyond_ascii and b"\0" not in piece[:2]:
        return "utf-8"
    import charset_normalizer  # slow to import, and most files are UTF-8

    match = charset_normalizer.from_bytes(
        piece, cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=_MOST_MESS
    ).best()
    if match is None or (match.encoding == "cp1252" and _is_another_script(piece)):
        raise NotText(f"is not plainly text in UTF-8, UTF-16 or Windows-1252; {_ADVICE}")
    guess = f"{path} is not UTF-8, and is read as {match.encoding}; if its text looks wrong, use --encoding"
    if match.chaos > _DOUBTFUL_MESS:
        warn(guess)
    elif not match.bom:
        note_once(guess)
    return match.encoding


def _is_another_script(piece: bytes) -> bool:
    """Western text has accented letters here and there. Japanese or Russian has hardly any others."""
    beyond_ascii = len(piece.translate(None, bytes(range(0x80))))
    return 2 * sum(map(len, _FOREIGN_RUN.findall(piece))) > beyond_ascii


def _place(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return f", as at {error.object[error.start : error.end]!r}"


def whole_lines(text: bytes) -> int:
    """The length of the lines that surely end within the text. A last CR may be half of a CRLF."""
    last_feed = text.rfind(b"\n")
    return max(last_feed, text.rfind(b"\r", last_feed + 1, -1)) + 1


def count_lines(text: bytes) -> int:
    feeds = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))  # quicker than bytes.count
    return feeds + text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else feeds


def blocks(
    path: Path, encoding: str | None, whole_rows: Callable[[bytes], int] = whole_lines, header: bytes = b""
) -> Iterator[tuple[int, bytes]]:
    """Blocks of whole rows after the header, each with the number of its first line.

    `whole_rows` measures the rows that end within a text. No block is longer than the limit on a row.
    """
    pieces = utf8_pieces(path, encoding)
    pending = _filled(b"", pieces)[len(header) :]
    line = 1 + count_lines(header)
    while pending := _filled(pending, pieces):
        window = pending[:_WINDOW_BYTES]
        length = whole_rows(window) if len(pending) > len(window) else len(window)
        if not length:
            raise too_long(path, f"line {line}", "; is a quote left open?" if whole_lines(window) else "")
        block = window[:length]
        yield line, block
        line += count_lines(block)
        pending = pending[length:]


def _filled(start: bytes, pieces: Iterator[bytes]) -> bytes:
    """With pieces added until it is longer than a block may be, or the file ends."""
    parts = [start]
    while sum(map(len, parts)) <= _WINDOW_BYTES and (piece := next(pieces, None)) is not None:
        parts.append(piece)
    return b"".join(parts)


def head_lines(path: Path, encoding: str | None = None) -> list[str]:
    """The first lines, with their endings. Only one that passes the limit on a row is cut short."""
    head = b""
    for piece in utf8_pieces(path, encoding):
        head += piece
        if len(head) > _WINDOW_BYTES or count_lines(head) > _HEAD_LINES:
            head = head[: whole_lines(head[:_WINDOW_BYTES])] or head
            break
    return list(itertools.islice(io.StringIO(head.decode(), newline=""), _HEAD_LINES))


def read_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, pl.Series]]:
    """Chunks of lines, each with the number of its first."""
    for start, block in blocks(path, encoding):
        lines = io.StringIO(block.decode(), newline=None).readlines()
        for first in range(0, len(lines), CHUNK_ROWS):
            yield start + first, pl.Series("line", lines[first : first + CHUNK_ROWS], pl.String)
