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
GUIDE: dict[str, Any] = {"color": "#94a3b8", "linestyle": "--", "linewidth": 1}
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
    figures: Mapping[str, Any]
    cards: list[dict[str, Any]] = field(default_factory=list)

    @contextmanager
    def chart(self, title: str, x: str, y: str, wide: bool = False) -> Iterator[Axes]:
        with matplotlib.rc_context(_STYLE):
            figure, drawing = Figure((11, 3.6) if wide else (3.8, 2.9), layout="constrained"), io.StringIO()
            axes = figure.add_subplot(xlabel=x, ylabel=y)
            yield axes
            if axes.get_legend_handles_labels()[0]:
                axes.legend()
            figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        svg = drawing.getvalue()
        self.cards.append({"title": title, "wide": wide, "svg": Markup(svg[svg.index("<svg") :])})

    def bars(self, title: str, values: Mapping[str, float], note: str = "") -> None:
        self.cards.append(
            {"title": title, "note": note, "bars": values, "longest": max(values.values(), default=0) or 1}
        )

    def table(self, title: str, rows: Sequence[Mapping[str, Any]], wide: bool = True) -> None:
        if rows:
            self.cards.append({"title": title, "wide": wide, "rows": rows})

    def write(self, path: Path) -> None:
        environment = jinja2.Environment(loader=jinja2.PackageLoader("adcast.report", ""), autoescape=True)
        environment.filters["shown"] = shown
        with replacing(path) as draft:
            draft.write_text(environment.get_template("page.html").render(vars(self)), "utf-8")
