"""Exposure models and forecasts as text."""

from typing import TYPE_CHECKING, Any

from adcast.cli.show import as_json, records
from adcast.core.findings import Finding, tell

if TYPE_CHECKING:
    import polars as pl

    from adcast.exposure.decisions.checking import Checked

_MOST_ROWS = 30
_LEAST_WEIGHT = 0.005
_WORDS = ("name", "platform", "account", "campaign", "currency", "fault", "cause")  # columns that are set to the left


def forecaster(record: dict[str, Any]) -> None:
    ads = f"{record['ads']:,} ads ({record['live_ads']:,} live)"
    print(f"fitted {ads} over {record['days']:,} days in {record['seconds']:.1f} s")
    print(_validation(record["validation"], record["validation_days"]))
    for finding in (Finding(**fields) for fields in record["findings"]):
        if finding.level == "note":
            print(finding.message)
        else:
            tell(finding)
    for response, count in (("bid", record["bid_edits"]), ("budget", record["budget_raises"])):
        if count:
            print(f"the {response} response is learned from {count:,} edits")
    weights = sorted(record["weights"].items(), key=lambda pair: -pair[1])
    print("blend:", ", ".join(f"{name} {weight:.2f}" for name, weight in weights if weight >= _LEAST_WEIGHT))


def _validation(found: dict[str, Any], days: int) -> str:
    if found["smape"] is None:
        return "validation: the history is too small to hold any of it out"
    figures = f"SMAPE {found['smape']:.4f}"
    if found["wape"] is not None:
        figures = (
            f"WAPE {found['wape']:.4f} (7-day mean {found['naive_wape']['7-day mean']:.4f}), "
            f"{figures} (7-day median {found['naive_smape']['7-day median']:.4f}), coverage {found['coverage']:.0%}"
        )
    return f"validation on the last {days} days: {figures}"


def frame(rows: "pl.DataFrame") -> None:
    """The first rows."""
    from adcast.exposure.summaries import readable

    if len(rows):
        records(readable(rows.head(_MOST_ROWS)))
    if len(rows) > _MOST_ROWS:
        print(f"and {len(rows) - _MOST_ROWS:,} more rows; write them all with -o")


def decision(found: dict[str, Any], json: bool) -> None:
    """That of `allocate`, `pace` or `target`. A note that several rows have is given once, below them."""
    from adcast.exposure.decisions.pages import readable_budgets, readable_campaigns

    if json:
        as_json(found)
        return
    print(found["verdict"])
    if len(found.get("budgets", ())) > 1:
        _written(readable_budgets(found))
        print()
    rows = readable_campaigns(found)
    notes = list(dict.fromkeys(filter(None, (row.get("note") for row in rows[:_MOST_ROWS]))))
    _written(
        [
            row | {"note": str(notes.index(row["note"]) + 1) if row["note"] in notes else ""} if notes else row
            for row in rows
        ]
    )
    for number, note in enumerate(notes, 1):
        print(f"note {number}: {note}")


def faults(checked: "Checked", json: bool) -> None:
    from adcast.exposure.decisions.pages import readable_faults

    if json:
        as_json(checked.as_json())
        return
    print(checked.verdict)
    _written(readable_faults(checked.faults))


def _written(rows: list[dict[str, Any]]) -> None:
    """The first rows of a table whose numbers are already text. They are set to the right, as numbers are."""
    if not rows:
        return
    first = [{name: "" if value is None else value for name, value in row.items()} for row in rows[:_MOST_ROWS]]
    for name in (name for name in first[0] if name not in _WORDS):
        width = max(len(name), *(len(str(row[name])) for row in first))
        for row in first:
            row[name] = str(row[name]).rjust(width)
    records(first)
    if len(rows) > _MOST_ROWS:
        print(f"and {len(rows) - _MOST_ROWS:,} more rows; write them all with -o FILE.xlsx")
