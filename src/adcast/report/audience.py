"""The page of `lookalike`."""

from pathlib import Path
from typing import Any

from adcast.core.findings import Finding
from adcast.report.page import GUIDE, Page

_MOST_CAMPAIGNS_DRAWN = 10
_CHARTS = {
    "lift": (
        "Lift",
        "times as likely as a random user",
        "The smaller the audience, the likelier its people are to be customers. The dashed line is chance.",
    ),
    "recall": (
        "Recall",
        "share of held-out seeds reached",
        "The larger the audience, the more of the customers it reaches. The dashed line is chance.",
    ),
}


def write_audience(
    verdict: str,
    qualities: list[dict[str, Any]],
    matching: dict[str, Any],
    left_out: list[str],
    summaries: dict[str, str],
    findings: list[Finding],
    path: Path,
) -> None:
    """`summaries` says in words what was made of each table of events."""
    figures = {"seeds": sum(found["seeds"] for found in qualities)}
    figures |= {"matched": f"{matching['matched'] / matching['seeds']:.1%}", "audience": qualities[0]["size"]}
    figures["mean AUC (chance has 0.5)"] = sum(found["auc"] for found in qualities) / len(qualities)
    notes = "That is measured on seeds that the models did not see."
    if left_out:
        notes += f" Left out, since they give the seeds away: {', '.join(left_out)}."
    if len(qualities) == 1 and "holdout" in qualities[0]:
        notes += f" {qualities[0]['holdout']['verdict']}"
    page = Page("Lookalike audience", verdict, figures, notes, findings)
    for measure in _CHARTS:
        _draw(page, measure, qualities)
    if len(qualities) == 1:
        page.table("By size", list(map(_size_row, qualities[0]["sizes"])), wide=False)
    else:
        each = [{"campaign": one["campaign"], "seeds": one["seeds"], "note": one["verdict"]} for one in qualities]
        page.table("Each audience", each)
    for found in qualities:
        rows = [
            {"trait": f"{trait['column']}: {trait['value']}"}
            | {name: f"{trait[name]:.1%}" for name in ("audience", "everyone")}
            for trait in found["traits"]
        ]
        page.table(f"What sets {found['campaign'] or 'the audience'} apart", rows, wide=len(qualities) == 1)
    matched = [{"seeds that are": f"matched by {column}", "people": count} for column, count in matching["by"].items()]
    unmatched = [{"seeds that are": one["cause"], "people": one["people"]} for one in matching["unmatched"]]
    page.table("How the seeds matched", matched + unmatched)
    page.table(
        "What was made of the events", [{"for each user": f"{name}: {made}"} for name, made in summaries.items()]
    )
    page.write(path)


def _draw(page: Page, measure: str, qualities: list[dict[str, Any]]) -> None:
    title, meaning, reading = _CHARTS[measure]
    with page.chart(title, "audience size", meaning, reading) as axes:
        for found in qualities[:_MOST_CAMPAIGNS_DRAWN]:
            sizes = [part["size"] for part in found["sizes"]]
            axes.plot(sizes, [part[measure] for part in found["sizes"]], ".-", label=found["campaign"])
        parts = qualities[0]["sizes"]
        sizes = [part["size"] for part in parts]
        if measure == "lift" and len(qualities) == 1:
            lows, highs = ([part[end] for part in parts] for end in ("lift_low", "lift_high"))
            axes.fill_between(sizes, lows, highs, alpha=0.15, linewidth=0, label="probable range")
        by_chance = [1 if measure == "lift" else size / qualities[0]["users"] for size in sizes]
        axes.plot(sizes, by_chance, **GUIDE, label="random users")
        axes.axvline(qualities[0]["size"], color=GUIDE["color"], linestyle=":", label="this audience")
        axes.set_ylim(bottom=0)


def _size_row(part: dict[str, Any]) -> dict[str, Any]:
    return {
        "size": part["size"],
        "reached": f"{part['recall']:.0%}",
        "times as likely": f"{part['lift']:.1f}",
        "probably": f"{part['lift_low']:.1f} to {part['lift_high']:.1f}",
    }
