"""Decisions as people read them: their tables, for the terminal and for HTML reports, and the reports' figures."""

from pathlib import Path
from typing import Any

import polars as pl

from adcast.core.findings import Finding
from adcast.exposure.decisions.checking import Checked
from adcast.exposure.decisions.wording import about, amount, chance, price

Rows = list[dict[str, Any]]

_MOST_LISTED = 200  # rows of a report's table; a workbook has them all
_MOST_DRAWN = 9
_SETTINGS = ("budget_now", "budget", "bid_now", "bid")
_OF_BUDGETS = (
    "name",
    "from",
    "to",
    "currency",
    "budget",
    "spent",
    "projected",
    "projected_low",
    "projected_high",
    "chance_of_overspending",
    "left_a_day",
    "planned",
)


def readable_campaigns(decision: dict[str, Any]) -> Rows:
    """Each budget before and after, with the change in its spend."""
    rows = []
    for own in decision["campaigns"]:
        row = {name: value for name, value in own.items() if name != "note"}
        if before := own.get("daily_spend_now"):
            change = own["daily_spend"] / before - 1
            row["change"] = f"{change:+.0%}" if round(change, 2) else None
        rows.append(row | {"change": row.get("change"), "note": own["note"]})
    return _readable(rows, _SETTINGS)


def readable_budgets(decision: dict[str, Any]) -> Rows:
    rows = [{name: own[name] for name in _OF_BUDGETS} for own in decision["budgets"]]
    return _readable(
        [row | {"chance_of_overspending": chance(row["chance_of_overspending"])} for row in rows], ["budget"]
    )


def readable_faults(faults: pl.DataFrame) -> Rows:
    shown = faults.select("fault", "name", "since", "days", "money", "share", "cause").to_dicts()
    return _readable([row | {"share": f"{row['share']:.0%}"} for row in shown], [])


def _readable(rows: Rows, exact: Any) -> Rows:
    """Without empty columns. Settings keep their digits, and forecasts are rounded."""

    def cell(name: str, value: Any) -> Any:
        return (amount if name in exact else about)(value) if isinstance(value, float) else value

    filled = [name for name in (rows[0] if rows else ()) if any(row[name] not in (None, "") for row in rows)]
    return [{name: cell(name, row[name]) for name in filled} for row in rows]


def _listed(rows: Rows) -> tuple[Rows, str]:
    more = f" The first {_MOST_LISTED} of {len(rows):,} are listed; -o plans.xlsx writes them all." * (
        len(rows) > _MOST_LISTED
    )
    return [{name.replace("_", " "): value for name, value in row.items()} for row in rows[:_MOST_LISTED]], more


def write_allocation_page(decision: dict[str, Any], findings: list[Finding], path: Path) -> None:
    from adcast.report.decisions import write_allocation

    totals, outcome = decision["totals"], decision["maximize"]
    figures = {
        "spend": about(totals["spend"]),
        outcome: about(totals[outcome]),
        "gain over today's split": about(decision["gain"]),
    }
    if cost := decision["marginal_cost"]:
        figures |= (
            {"ROAS of further spend": f"{1 / cost:.2f}"} if outcome == "revenue" else {"cost of one more": price(cost)}
        )
    write_allocation(decision, figures, _listed(readable_campaigns(decision)), findings, path)


def write_pace_page(decision: dict[str, Any], findings: list[Finding], path: Path) -> None:
    from adcast.report.decisions import write_pace

    figures = {}
    if totals := decision["totals"]:
        figures = {name: about(totals[name]) for name in ("budget", "spent", "projected")}
        figures |= {side: about(totals[f"projected_{side}"]) for side in ("low", "high")}
    budgets = _listed(readable_budgets(decision) if len(decision["budgets"]) > 1 else [])
    write_pace(decision, figures, budgets, _listed(readable_campaigns(decision)), findings, path)


def write_check_page(checked: Checked, findings: list[Finding], path: Path) -> None:
    from adcast.report.decisions import write_check

    totals = checked.totals
    figures = {"faults": str(len(checked.faults))}
    if "actual" in totals:
        figures |= {totals["measure"]: about(totals["actual"]), "foretold": about(totals["expected"])}
        figures |= {side: about(totals[side]) for side in ("low", "high")}
    drawn = list(zip(checked.faults.head(_MOST_DRAWN).to_dicts(), checked.series, strict=False))
    whole = (totals["measure"], checked.whole)
    write_check(checked.verdict, figures, _listed(readable_faults(checked.faults)), whole, drawn, findings, path)
