"""The table of a replay of bids, for the terminal and the page alike."""

from typing import Any


def strategy_table(result: dict[str, Any]) -> list[dict[str, Any]]:
    rows = []
    for line in result["strategies"]:
        row = {name: line[name] for name in ("strategy", "wins", "spent", "value")}
        row["cost per value"] = line["cost_per_value"]
        if "clicks" in line:
            row["clicks"] = "{:,} ({:,.0f} to {:,.0f})".format(line["clicks"], *line["clicks_interval"])
        share, gain = line["share_of_optimum"], line["gain"]
        row["of optimum"] = "" if share is None else f"{share:.1%}"
        row["adcast gains"] = (
            "" if gain is None else "{:+.1%} ({:+.1%} to {:+.1%})".format(gain, *line["gain_interval"])
        )
        rows.append(row)
    return rows
