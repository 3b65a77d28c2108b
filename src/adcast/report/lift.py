"""The page of `lift`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from adcast.core.findings import Finding
from adcast.core.io.text import brief
from adcast.report.page import COLOURS, GUIDE, Page, shortened

_USERS = 1000  # for whom the curve's gains are given
_MOST_DRAWN = 6  # outcomes, and treatments
_RESULTS = {True: "passed", False: "failed", None: "not made"}


def write_lift(found: dict[str, Any], findings: Sequence[Finding], path: Path) -> None:
    """`found` is a result as plain values, with its `table` of effects as people read it."""
    effects, targeting = found["effects"], found["targeting"]
    outcomes = list(dict.fromkeys(row["outcome"] for row in effects))
    first = [row for row in effects if row["outcome"] == outcomes[0]]
    colours = {row["treatment"]: COLOURS[place % len(COLOURS)] for place, row in enumerate(first)}
    page = Page("Lift", found["verdict"], _figures(first), found["uplift_verdict"], findings)
    page.table("Effects", found["table"], note="Each is against the control group. Brackets hold 95% intervals.")
    if targeting:
        page.table("Whom to treat", _gains(targeting), note=targeting["verdict"])
    for outcome in outcomes[:_MOST_DRAWN]:
        rows = [row for row in effects if row["outcome"] == outcome]
        reading = "A line is a 95% interval. One that crosses zero shows no clear effect."
        with page.chart(f"Effect on {outcome}", _unit(rows[0]), "", reading) as axes:
            _draw_intervals(axes, rows, "treatment", [colours[row["treatment"]] for row in rows], _scale(rows[0]))
    for uplift in found["uplift"][:_MOST_DRAWN]:
        _draw_curve(page, uplift, first[0], colours[uplift["treatment"]], several=len(first) > 1)
    for row in first[:_MOST_DRAWN]:
        own = [segment for segment in found["responders"] if segment["treatment"] == row["treatment"]]
        for trait in dict.fromkeys(segment["trait"] for segment in own):
            title = f"Who responds{_to(row['treatment'], len(first) > 1)}: by {trait}"
            with page.chart(title, _unit(row), "", "As the test measured it. The dotted line is everyone's.") as axes:
                segments = [segment for segment in own if segment["trait"] == trait]
                _draw_intervals(axes, segments, "segment", [colours[row["treatment"]]] * len(segments), _scale(row))
                axes.axvline(row["effect"] * _scale(row), color=GUIDE["color"], linestyle=":")
    for uplift in found["uplift"][:_MOST_DRAWN]:
        learners = [
            {"learner": one["name"], "weight": f"{one['weight']:.0%}", "area": brief(_USERS * one["area"])}
            for one in uplift["learners"]
        ]
        title = f"The uplift model{_to(uplift['treatment'], len(first) > 1, 'of')}"
        page.table(title, learners, wide=False, note="Each learner's weight, and the area that it has alone.")
    checks = [{"check": check["message"], "result": _RESULTS[check["passed"]]} for check in found["checks"]]
    page.table("Was it a fair test?", checks)
    page.write(path)


def _figures(first: list[dict[str, Any]]) -> dict[str, object]:
    """Those of the treatment with the best effect on the first outcome."""
    best = max(first, key=lambda row: row["effect"] * row["direction"])
    figures: dict[str, object] = {"best treatment": best["treatment"]} if len(first) > 1 else {}
    figures |= {"users treated": best["users"], "users in the control": best["control_users"]}
    if not best["significant"]:
        return figures | {f"effect on {best['outcome']}": "not clear"}
    figures[f"{_gained(best)} {best['outcome']}"] = brief(best["extra"] * best["direction"])
    if best["lift"] is not None:
        figures["relative lift"] = f"{best['lift']:+,.1%}"
    each = "an extra one" if best["direction"] > 0 else "one fewer"
    names = {"cost_per_conversion": f"cost of {each}", "iroas": "incremental ROAS"}
    return figures | {words: brief(best[name]) for name, words in names.items() if best.get(name) is not None}


def _gains(targeting: dict[str, Any]) -> list[dict[str, str]]:
    rivals = {
        "gain": "treating everyone",
        "over_random": "treating as many at random",
        "over_nobody": "treating nobody",
    }
    return [
        {"against": words, f"gain for {_USERS:,} users": "{} ({} to {})".format(*map(brief, targeting[name]))}
        for name, words in rivals.items()
    ]


def _to(treatment: str, several: bool, word: str = "to") -> str:
    return f" {word} {treatment}" if several else ""


def _gained(row: dict[str, Any]) -> str:
    return "extra" if row["direction"] > 0 else "fewer"


def _scale(row: dict[str, Any]) -> int:
    return 100 if row["kind"] == "binary" else 1


def _unit(row: dict[str, Any]) -> str:
    return "effect, in percentage points" if row["kind"] == "binary" else "effect for each user"


def _draw_intervals(axes: Axes, rows: list[dict[str, Any]], name: str, colours: list[str], scale: int) -> None:
    effects, lows, highs = (np.array([row[end] * scale for row in rows]) for end in ("effect", "low", "high"))
    places = np.arange(len(rows))
    axes.hlines(places, lows, highs, colors=colours, linewidth=2)
    axes.scatter(effects, places, c=colours, zorder=3)
    axes.axvline(0, **GUIDE)
    axes.set_yticks(places, [shortened(row[name]) for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.locator_params("x", nbins=5)


def _draw_curve(page: Page, uplift: dict[str, Any], effect: dict[str, Any], colour: str, several: bool) -> None:
    area, low, high = (brief(_USERS * uplift[name]) for name in ("area", "area_low", "area_high"))
    reading = f"The area above the dashed line is {area} ({low} to {high}), on users whom the model never saw."
    if not uplift["users_differ"]:
        reading = "No difference between users was found, so the model's order is no better than chance."
    title = f"Uplift curve{_to(uplift['treatment'], several, 'of')}"
    gained = f"{_gained(effect)} {shortened(effect['outcome'])} for {_USERS:,} users"
    with page.chart(title, "share treated, best first", gained, reading) as axes:
        shares = uplift["curve"]["share"]
        gains, lows, highs = (_USERS * np.array(uplift["curve"][name]) for name in ("gain", "low", "high"))
        axes.plot(shares, gains, color=colour, label="by uplift")
        axes.fill_between(shares, lows, highs, color=colour, alpha=0.15, linewidth=0)
        axes.plot([0, 1], [0, gains[-1]], **GUIDE, label="at random")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
