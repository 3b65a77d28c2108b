"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from pathlib import Path

import fastexcel
import polars as pl

from adcast.core.errors import AdcastError, listing, quoted, warn
from adcast.data.chunk import Origin
from adcast.data.readers.archives import unpacked
from adcast.data.readers.header import column_names, header_index
from adcast.data.readers.limits import check_width

_HEAD_ROWS = 200
_FIRST_INEXACT = 1e15  # a spreadsheet keeps 15 digits
_DAY_ZERO = r"^1899-12-3[01] "  # the date of a cell that holds only a time of day


def read_workbook(path: Path, origin: Origin, encoding: str | None) -> Iterator[pl.DataFrame]:
    """The table on the largest visible sheet. Columns of numbers stay numbers, and every other cell is text."""
    origin.separator = ","  # empty rows, and numbers that were typed as text, are as in the sheet saved as CSV
    with unpacked(path) as file:
        content = file.read()
    try:
        book = fastexcel.read_excel(content)
        sheet = _main_sheet(path, book)
        check_width(path, sheet.width)
        texts = sheet.to_polars()
        first_row, header = _header(path, texts)
        texts = texts.slice(first_row)
        if len(texts):
            # As text, a number is rounded to nine decimals.
            typed = book.load_sheet(sheet.name, header_row=None, skip_rows=first_row, schema_sample_rows=None)
            values = typed.to_polars()
        else:
            values = texts
    except fastexcel.FastExcelError as error:
        raise AdcastError(f"cannot read {path} as a workbook: {str(error).splitlines()[0]}") from error
    names = column_names(path, header)
    yield pl.DataFrame(
        [_column(path, text.alias(name), cells) for name, text, cells in zip(names, texts, values, strict=True)]
    )


def _main_sheet(path: Path, book: fastexcel.ExcelReader) -> fastexcel.ExcelSheet:
    sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names]
    filled = [sheet for sheet in sheets if sheet.width]
    if not filled:
        raise AdcastError(f"{path} is empty")
    main = max(filled, key=lambda sheet: (sheet.visible == "visible", sheet.width * sheet.height))
    if others := [sheet.name for sheet in filled if sheet is not main]:
        warn(f"{path}: only its largest sheet, {quoted(main.name)}, is read, and not {listing(others)}")
    return main


def _header(path: Path, texts: pl.DataFrame) -> tuple[int, list[str]]:
    """The place of the first row below the names, and the names."""
    places = texts.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true().head(_HEAD_ROWS)
    rows = [[(cell or "").strip() for cell in row] for row in texts[places].rows()]
    if not rows:
        raise AdcastError(f"{path} is empty")
    index = header_index(rows)
    return places[index] + 1, rows[index]


def _column(path: Path, texts: pl.Series, values: pl.Series) -> pl.Series:
    if not values.dtype.is_float() or values.null_count() != texts.null_count():
        has_moments = values.dtype.is_temporal()
        return texts.str.replace(_DAY_ZERO, "").str.replace(" 00:00:00$", "") if has_moments else texts
    numbers = values.alias(texts.name)
    if not (numbers == numbers.floor()).all():
        return numbers
    if (numbers.abs() < _FIRST_INEXACT).all():
        return numbers.cast(pl.Int64)
    warn(
        f"{path}: column {quoted(texts.name)} has numbers of more than 15 digits, which a spreadsheet rounds; "
        "if they are ids, export them as text"
    )
    return texts
