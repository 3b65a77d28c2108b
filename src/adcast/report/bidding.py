"""The page of `bid replay`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.ticker import EngFormatter

from adcast.core.findings import Finding
from adcast.report.bidding_table import strategy_table
from adcast.report.page import GUIDE, Page

_READING = (
    "Ranges are 95% intervals. The last column is how much more value adcast wins than that strategy. The simple "
    "strategies are tuned on earlier auctions, and hindsight knows every price beforehand."
)


def write_bidding(result: dict[str, Any], findings: Sequence[Finding], path: Path) -> None:
    own, progress = result["strategies"][0], result["progress"]
    figures = {"auctions": result["auctions"], "budget": result["budget"]}
    figures |= {name: own[name] for name in ("spent", "wins", "value", "clicks") if name in own}
    page = Page(
        f"Replay of {result['auction']}-price auctions",
        result["verdict"],
        figures,
        " ".join(result["limits"]),
        findings,
    )
    page.table("Strategies", strategy_table(result), note=_READING)
    charts = (
        ("spent", "Spend so far", "A line that goes flat has run out. One that ends low leaves money unspent."),
        ("value", "Value won so far", "The sum of the values of the auctions won. Higher is better."),
    )
    for measure, title, reading in charts:
        with page.chart(title, "auctions", measure, reading) as axes:
            for place, (name, totals) in enumerate(progress[measure].items()):
                style = GUIDE if name == "hindsight" else {"zorder": 10 - place}
                axes.plot(progress["auctions"], totals, label=name, **style)
            for axis in (axes.xaxis, axes.yaxis):
                if axis.get_data_interval()[1] >= 1000:
                    axis.set_major_formatter(EngFormatter(sep=""))
    shares = {line["strategy"]: line["share_of_optimum"] or 0.0 for line in result["strategies"]}
    page.bars("Share of the hindsight optimum", shares, "By value. Clicks are too few to tell good strategies apart.")
    page.write(path)
