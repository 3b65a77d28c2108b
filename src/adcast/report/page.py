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

from adcast.core.io.files import replacing
from adcast.core.io.text import shown

COLOURS = ["#2563eb", "#ea580c", "#16a34a", "#9333ea", "#db2777", "#0891b2", "#ca8a04", "#475569"]
GUIDE: dict[str, Any] = {"color": "#94a3b8", "linestyle": "--", "linewidth": 1}  # a line to judge a curve by
_CHART_INCHES = (3.8, 2.9)
_WIDE_CHART_INCHES = (11, 3.6)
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
    subtitle: str
    figures: Mapping[str, object]
    cards: list[dict[str, Any]] = field(default_factory=list)

    @contextmanager
    def chart(self, title: str, x: str, y: str, wide: bool = False) -> Iterator[Axes]:
        """Axes to draw on. They become a card of the page when the block ends."""
        drawing = io.StringIO()
        with matplotlib.rc_context(_STYLE):
            figure = Figure(_WIDE_CHART_INCHES if wide else _CHART_INCHES, layout="constrained")
            axes = figure.add_subplot(xlabel=x, ylabel=y)
            yield axes
            if axes.get_legend_handles_labels()[0]:
                axes.legend()
            figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        svg = drawing.getvalue()
        self.cards.append({"title": title, "wide": wide, "svg": Markup(svg[svg.index("<svg") :])})

    def bars(self, title: str, values: Mapping[str, float], note: str = "") -> None:
        longest = max(values.values(), default=0) or 1
        self.cards.append({"title": title, "note": note, "bars": values, "longest": longest})

    def table(self, title: str, rows: Sequence[Mapping[str, object]], wide: bool = True) -> None:
        if rows:
            self.cards.append({"title": title, "wide": wide, "rows": rows})

    def write(self, path: Path) -> None:
        environment = jinja2.Environment(loader=jinja2.PackageLoader("adcast.report", ""), autoescape=True)
        environment.filters["shown"] = shown
        with replacing(path) as draft:
            draft.write_text(environment.get_template("page.html").render(vars(self)), "utf-8")
