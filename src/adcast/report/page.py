"""A page of figures, charts and tables. It loads nothing, and users' text in it stays text."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import matplotlib.rcsetup
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from adcast.core.findings import Finding
from adcast.core.io.files import replacing
from adcast.core.io.text import shown

COLOURS = ["#2563eb", "#ea580c", "#16a34a", "#9333ea", "#db2777", "#0891b2", "#ca8a04", "#475569"]
GUIDE: dict[str, Any] = {"color": "#94a3b8", "linestyle": "--", "linewidth": 1}  # a line to judge a curve by
_CHART_INCHES = (3.8, 3.1)
_WIDE_CHART_INCHES = (11, 3.6)
_LEGEND_LETTERS = 18
# What the figures at the head of a page mean.
_MEANINGS = {
    "auc": "how well rows are ranked; chance has 0.5, and 1 is perfect",
    "group_auc": "the same within each group",
    "log_loss": "the error of the chances; lower is better",
    "calibration": "mean score over mean label; 1 is right",
    "rmse": "the typical error, in the label's unit",
    "r2": "the share of variance explained; the mean has 0",
    "pinball_loss": "the error of the quantile; lower is better",
    "coverage": "the share of outcomes within the bounds",
    "coverage_from_10": "the same where 10 or more are expected",
    "wape": "errors over all impressions",
    "smape": "a day's relative error, from 0 to 2",
    "bias": "the total's share too high, or too low",
    "monotonicity": "1 if forecasts always rise with the bid",
    "contest_score": "as Tencent's contest scored; at most 100",
    "low": "one time in ten it is less",
    "high": "one time in ten it is more",
}
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#eef2f6",
    "axes.edgecolor": "#94a3b8",
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
    "legend.frameon": False,
}


@dataclass
class Page:
    title: str
    verdict: str  # what the page comes to, in a sentence, beside a baseline
    figures: Mapping[str, object]
    remarks: str = ""
    findings: Sequence[Finding] = ()  # as the terminal shows them
    cards: list[dict[str, Any]] = field(default_factory=list)

    @contextmanager
    def chart(self, title: str, x: str, y: str, reading: str, wide: bool = False) -> Iterator[Axes]:
        """Axes to draw on, which become a card of the page when the block ends. `reading` says how to read it."""
        with matplotlib.rc_context(_STYLE):
            figure = Figure(_WIDE_CHART_INCHES if wide else _CHART_INCHES, layout="constrained")
            axes = figure.add_subplot(xlabel=x, ylabel=y)
            yield axes
            lines, names = axes.get_legend_handles_labels()
            if lines:
                figure.legend(lines, list(map(shortened, names)), loc="outside lower center", ncols=2, fontsize=8)
            for axis in (axes.xaxis, axes.yaxis):
                if axis.get_scale() != "linear":  # whose own labels are formulas, which stay unparsed here
                    axis.set_major_formatter(EngFormatter(sep=""))
                    axis.set_minor_formatter(NullFormatter())
            card = {"title": title, "note": reading, "wide": wide, "svg": _svg(figure)}
            if wide:  # shrunk to a phone's width, its text could not be read
                figure.set_size_inches(_CHART_INCHES)
                axes.tick_params("x", labelrotation=30)
                card["narrow_svg"] = _svg(figure)
        self.cards.append(card)

    def bars(self, title: str, values: Mapping[str, float], note: str = "") -> None:
        longest = max(values.values(), default=0) or 1
        self.cards.append({"title": title, "note": note, "bars": values, "longest": longest})

    def table(self, title: str, rows: Sequence[Mapping[str, object]], wide: bool = True, note: str = "") -> None:
        if rows:
            self.cards.append({"title": title, "note": note, "wide": wide, "rows": rows})

    def write(self, path: Path) -> None:
        environment = jinja2.Environment(loader=jinja2.PackageLoader("adcast.report", ""), autoescape=True)
        environment.filters |= {"shown": shown, "heading": _heading}
        with replacing(path) as draft:
            draft.write_text(environment.get_template("page.html").render(vars(self), meanings=_MEANINGS), "utf-8")


def _heading(name: str) -> str:
    """In words, which a narrow screen can break between. One that has spaces may quote a user's column."""
    return name if " " in name else name.replace("_", " ")


def _svg(figure: Figure) -> Markup:
    drawing = io.StringIO()
    figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup(drawing.getvalue()[drawing.getvalue().index("<svg") :])


def shortened(name: str) -> str:
    """Without its middle, since long names mostly differ at an end."""
    half = _LEGEND_LETTERS // 2
    return name if len(name) <= _LEGEND_LETTERS else f"{name[:half]}\u2026{name[1 - half :]}"
