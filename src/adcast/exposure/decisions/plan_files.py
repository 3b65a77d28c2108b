"""Plans as files: a table, a platform's bulk file, or an Excel workbook with the decision that they come from."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, get_args

import polars as pl

from adcast.core.errors import AdcastError, quoted
from adcast.core.io.files import replacing
from adcast.data.writer import check_table_name, write_table
from adcast.exposure.decisions.bulk_files import BulkLayout, bulk_table
from adcast.exposure.decisions.portfolio import Forecasts
from adcast.exposure.planning.plans import read_plans

Table = Sequence[Mapping[str, Any]]

_MOST_ROWS = 1_048_575  # of a sheet, below its header
_WIDEST, _ROWS_FOR_WIDTH = 90, 200
_EXACT = ("bid", "bid_now")  # shown with all their digits


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def check_plans_name(path: Path, layout: BulkLayout | None = None) -> None:
    if layout is not None and layout not in get_args(BulkLayout):
        raise AdcastError(f"there is no bulk layout {quoted(layout)}; there are 'google' and 'meta'")
    if layout and path.suffix.lower() != ".csv":
        raise AdcastError(f"cannot write {path}: a bulk file is CSV, so end its name with .csv")
    if not is_workbook(path):
        try:
            check_table_name(path)
        except AdcastError as error:
            raise AdcastError(f"{error}, or with .xlsx for a workbook") from None


def write_plans(
    model: Forecasts, given: Any, path: Path, layout: BulkLayout | None, encoding: str | None = None
) -> None:
    """`given` is a decision's result, or plans in any form."""
    check_plans_name(path, layout)
    is_decision = isinstance(given, dict) and "verdict" in given
    if layout:
        write_table([bulk_table(model, given["plans"] if is_decision else given, layout, encoding)], path)
        return
    decision = given if is_decision else {"plans": _settings(model, given, encoding)}
    if is_workbook(path):
        write_workbook(sheets_of(decision), path)
    else:
        write_table([pl.DataFrame(decision["plans"] or {"ad_id": [], "budget": []}, infer_schema_length=None)], path)


def _settings(model: Forecasts, plans: Any, encoding: str | None) -> list[dict[str, Any]]:
    """A row for each ad of the plans, with its names."""
    whole, dated = read_plans(plans, model.history, encoding)
    if dated is not None:
        raise AdcastError("plans with from and to cannot be written as one setting for each ad")
    status = pl.when("live").then(pl.lit("on")).otherwise(pl.lit("off"))
    amounts = pl.col("bid", "budget").fill_nan(None).round_sig_figs(7)
    table = whole.select("ad_id", *model.history.levels, amounts, status=status)
    return table.select(cells.name for cells in table if cells.count()).to_dicts()


def sheets_of(decision: Mapping[str, Any]) -> dict[str, Table]:
    """Its plans come first, so that the workbook is itself a file of plans."""
    figures = {"verdict": decision.get("verdict")} | (decision.get("totals") or {})
    summary = [{"figure": name, "value": value} for name, value in figures.items() if value is not None]
    tables = {name.title(): decision.get(name) for name in ("plans", "faults", "campaigns", "budgets")}
    return {name: rows for name, rows in (tables | {"Summary": summary}).items() if rows}


def write_workbook(sheets: Mapping[str, Table], path: Path) -> None:
    """Text is written as text, so no name is taken for a formula, a link or a number."""
    import xlsxwriter

    if any(len(rows) > _MOST_ROWS for rows in sheets.values()):
        raise AdcastError(f"cannot write {path}: a sheet holds at most {_MOST_ROWS:,} rows; write CSV instead")
    with replacing(path) as draft, xlsxwriter.Workbook(draft, {"in_memory": True}) as book:
        heading, wrapped = book.add_format({"bold": True, "bottom": 1}), book.add_format({"text_wrap": True})
        of_amounts, of_dates = (book.add_format({"num_format": text}) for text in ("#,##0.00", "yyyy-mm-dd"))
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            sheet.freeze_panes(1, 0)
            for column, name in enumerate(rows[0]):
                sheet.write_string(0, column, name, heading)
                texts = [own[name] for own in rows[:_ROWS_FOR_WIDTH] if isinstance(own[name], str)]
                sheet.set_column(column, column, min(max(12, *map(len, [name, *texts])) + 2, _WIDEST))
                for row, value in enumerate((own[name] for own in rows), 1):
                    if isinstance(value, str):
                        sheet.write_string(row, column, value, wrapped if len(value) > _WIDEST else None)
                    elif isinstance(value, date):
                        sheet.write_datetime(row, column, value, of_dates)
                    elif value is not None:
                        is_amount = isinstance(value, float) and name not in _EXACT
                        sheet.write(row, column, value, of_amounts if is_amount else None)
