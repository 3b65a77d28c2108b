"""The page of `lookalike`."""

from pathlib import Path
from typing import Any

from adcast.report.page import GUIDE, Page

_MOST_CAMPAIGNS_DRAWN = 10


def write_audience(qualities: list[dict[str, Any]], match_rate: float, left_out: list[str], path: Path) -> None:
    figures = {"seeds": sum(found["seeds"] for found in qualities), "matched": f"{match_rate:.1%}"}
    figures |= {"audience": qualities[0]["size"], "mean AUC": sum(found["auc"] for found in qualities) / len(qualities)}
    notes = "Seeds are ranked by models that did not see them."
    if left_out:
        notes += f" Left out: {', '.join(left_out)}."
    page = Page("Lookalike audience", notes, figures)
    for measure, meaning in (("recall", "share of held-out seeds reached"), ("lift", "times better than random")):
        with page.chart(measure.title(), "audience size", meaning) as axes:
            for found in qualities[:_MOST_CAMPAIGNS_DRAWN]:
                sizes = [part["size"] for part in found["sizes"]]
                values = [part[measure] for part in found["sizes"]]
                axes.plot(sizes, values, ".-", label=found["campaign"])
            axes.axvline(qualities[0]["size"], **GUIDE)
            axes.set_ylim(bottom=0)
    if len(qualities) == 1:
        page.table("By size", qualities[0]["sizes"], wide=False)
    for found in qualities:
        rows = [
            {"trait": f"{trait['column']}: {trait['value']}"}
            | {name: f"{trait[name]:.1%}" for name in ("audience", "everyone")}
            for trait in found["traits"]
        ]
        page.table(f"What sets {found['campaign'] or 'the audience'} apart", rows, wide=len(qualities) == 1)
    page.write(path)
