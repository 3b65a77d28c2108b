"""Exposure models and forecasts as text."""

from typing import TYPE_CHECKING, Any

from adcast.cli.show import records
from adcast.core.findings import Finding, tell

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS = 30
_LEAST_WEIGHT = 0.005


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
