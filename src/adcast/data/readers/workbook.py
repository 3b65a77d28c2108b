"""Excel and OpenDocument workbooks."""

import fnmatch
import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import fastexcel
import polars as pl

from adcast.core.compute import memory
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import warn
from adcast.data.cells.numbers import EITHER_WAY
from adcast.data.cells.sizes import check_width
from adcast.data.chunk import Origin
from adcast.data.readers.archives import unpacked
from adcast.data.readers.header import column_names, header_index
from adcast.data.readers.text import note_once

_MOST_ALIKE_BY_CHANCE = 0.2  # the share of a sheet's rows that another sheet may have too
_HEAD_ROWS = 200
_FIRST_INEXACT = 1e15  # a spreadsheet keeps 15 digits
# A cell that holds only a time of day comes with day zero, and one that holds only a date with midnight.
_HALF_A_MOMENT = r"^(?:1899-12-3[01] (\d\d:\d\d:[\d.]+)|(\d{4}-\d\d-\d\d) 00:00:00)$"
_LAST_CELL = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')
_SHEET_HEAD_BYTES = 4096
_CELL_BYTES = 32  # that the library sets aside for each cell of a sheet's rectangle, filled or not

logging.getLogger("fastexcel").addHandler(logging.NullHandler())  # it remarks on every empty column


def read_workbook(path: Path, origin: Origin, encoding: str | None) -> Iterator[pl.DataFrame]:
    """The table on the largest visible sheet, and on those that go on with it under the same header.

    Columns of numbers stay numbers, and every other cell is text.
    """
    origin.separator = ","  # empty rows, and numbers that were typed as text, are as in the sheet saved as CSV
    with unpacked(path) as file:
        content = file.read()
    _check_extent(path, content)
    try:
        book = fastexcel.read_excel(content)
        tables = [_table(path, book, sheet, origin) for sheet in _sheets_of_the_table(path, book)]
    except fastexcel.FastExcelError as error:
        raise AdcastError(f"cannot read {path} as a workbook: {str(error).splitlines()[0]}") from error
    yield pl.concat(tables, how="vertical_relaxed")


def _table(path: Path, book: fastexcel.ExcelReader, sheet: fastexcel.ExcelSheet, origin: Origin) -> pl.DataFrame:
    first_row, header = _header(path, sheet.to_polars())
    values = texts = sheet.to_polars().slice(first_row)
    if len(texts):
        # As text, a number is rounded to nine decimals.
        values = book.load_sheet(sheet.name, header_row=None, skip_rows=first_row, schema_sample_rows=None).to_polars()
        origin.numbers_as_text |= _has_fractions_among_text(book, sheet.name, first_row, values)
    columns = zip(column_names(path, header), texts, values, strict=True)
    return pl.DataFrame([_column(origin, text.alias(name), cells) for name, text, cells in columns])


def _check_extent(path: Path, content: bytes) -> None:
    """Refuse a sheet whose stated size would end the process, as one stray cell in a far corner can."""
    # What is wrong with a file that is no sound archive is left for the library to say.
    with suppress(zipfile.BadZipFile, zlib.error, EOFError), zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                last = _LAST_CELL.search(sheet.read(_SHEET_HEAD_BYTES))
            if last is None:
                continue
            letters, rows = last[1].decode(), int(last[2])
            columns = sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
            if columns * rows * _CELL_BYTES > memory.budget():
                raise AdcastError(
                    f"{path} has a sheet that reaches cell {letters}{rows}, which is more than fits in memory; "
                    "delete the rows and columns beyond the table, or save it as CSV"
                )


def _sheets_of_the_table(path: Path, book: fastexcel.ExcelReader) -> list[fastexcel.ExcelSheet]:
    """A sheet with no rows of its own is a copy or a selection, and is passed over."""
    sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names]
    filled = [sheet for sheet in sheets if sheet.width]
    if not filled:
        raise AdcastError(f"{path} is empty")
    main = max(filled, key=lambda sheet: (sheet.visible == "visible", sheet.width * sheet.height))
    check_width(path, main.width)
    names = [main.name]
    if peers := [one for one in filled if one is not main and one.visible == "visible" and one.width == main.width]:
        header, known = _rows(path, main)
        for sheet in peers:
            own_header, rows = _rows(path, sheet)
            if own_header != header or rows <= known:
                continue
            if len(rows & known) > _MOST_ALIKE_BY_CHANCE * len(rows):
                raise AdcastError(
                    f"{path}: sheet {quoted(sheet.name)} repeats some rows of {listing(names)}, and adds others; "
                    "keep each row on one sheet, or save the sheet to read as CSV"
                )
            names.append(sheet.name)
            known |= rows
    if len(names) > 1:
        note_once(f"{path}: the sheets {listing(names)} have one header, and are read as one table")
    if others := [sheet.name for sheet in filled if sheet.name not in names]:
        warn(f"{path}: its largest sheet, {quoted(main.name)}, is read, and not {listing(others)}")
    return [sheet for sheet in filled if sheet.name in names]


def _rows(path: Path, sheet: fastexcel.ExcelSheet) -> tuple[list[str], set[int]]:
    """A sheet's header, and a hash of each of its rows."""
    texts = sheet.to_polars()
    if not any(cells.count() for cells in texts):
        return [], set()
    first_row, header = _header(path, texts)
    return header, set(texts.slice(first_row).hash_rows())


def _header(path: Path, texts: pl.DataFrame) -> tuple[int, list[str]]:
    """The place of the first row below the names, and the names."""
    places = texts.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true().head(_HEAD_ROWS)
    rows = [[(cell or "").strip() for cell in row] for row in texts[places].rows()]
    if not rows:
        raise AdcastError(f"{path} is empty")
    index = header_index(rows)
    return places[index] + 1, rows[index]


def _has_fractions_among_text(book: fastexcel.ExcelReader, name: str, first_row: int, values: pl.DataFrame) -> bool:
    """Whether a number such as 1.125 became text with its column. Typed in as text, it might be a thousand more."""
    doubtful = {
        place: cells.str.contains(f"^{EITHER_WAY.pattern}$")
        for place, cells in enumerate(values)
        if cells.dtype == pl.String
    }
    if not any(cells.any() for cells in doubtful.values()):
        return False
    # As a boolean, a number is true, and text is null.
    truths = book.load_sheet(name, header_row=None, skip_rows=first_row, dtypes="boolean").to_polars()
    return any((cells & truths.to_series(place)).any() for place, cells in doubtful.items())


def _column(origin: Origin, texts: pl.Series, values: pl.Series) -> pl.Series:
    if not values.dtype.is_float() or values.null_count() != texts.null_count():
        return texts.str.replace(_HALF_A_MOMENT, "${1}${2}")
    numbers = values.alias(texts.name)
    if not (numbers == numbers.floor()).all():
        return numbers
    if (numbers.abs() < _FIRST_INEXACT).all():
        return numbers.cast(pl.Int64)
    origin.rounded.add(texts.name)
    warn(
        f"{origin.name}: column {quoted(texts.name)} has numbers of more than 15 digits, which a spreadsheet rounds; "
        "if they are ids, export them as text"
    )
    return texts
