"""The page of `replay`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from adcast.core.io.text import headlines, main_measure, moment, shown
from adcast.report.page import COLOURS, Page

_MOST_DATE_TICKS = 5


def write_replay(results: list[dict[str, Any]], path: Path) -> None:
    models = list(dict.fromkeys(entry["model"] for entry in results))
    starts = sorted({entry["start"] for entry in results})
    figures = {"periods": len(starts), "from": moment(starts[0]), "to": moment(max(entry["end"] for entry in results))}
    remarks = "Each period is scored before the updated model learns from it. Times are in UTC."
    page = Page("Replay", replay_verdict(results), figures, remarks)
    for label, measure, entries in _replayed_labels(results):
        reading = f"{'Higher' if _is_a_gain(measure) else 'Lower'} is better. The gap of two lines is what updates win."
        with page.chart(
            f"{label} {measure} over time".strip(), "start of the period", measure, reading, wide=True
        ) as axes:
            for number, model in enumerate(models):
                for kind, style in (("updated", ".-"), ("frozen", "--")):
                    values = [entry[kind].get(measure) for entry in entries if entry["model"] == model]
                    axes.plot(starts, values, style, color=COLOURS[number % len(COLOURS)], label=f"{model}, {kind}")
            ticks = starts[:: math.ceil(len(starts) / _MOST_DATE_TICKS)]
            axes.set_xticks(ticks, [moment(start).replace(" ", "\n") for start in ticks])
    page.table("Periods", replay_table(results))
    page.write(path)


def replay_verdict(results: list[dict[str, Any]]) -> str:
    """Of the first label, and the model that does best with updates."""
    _, measure, entries = next(_replayed_labels(results))
    sign = 1 if _is_a_gain(measure) else -1
    periods: dict[str, list[tuple[float, float]]] = {}
    for entry in entries:
        if entry["frozen"].get(measure) is not None:
            periods.setdefault(entry["model"], []).append((entry["updated"][measure], entry["frozen"][measure]))
    if not periods:
        return f"No period has rows enough for {measure}; choose longer ones."
    best = max(periods, key=lambda model: sign * np.mean(periods[model], axis=0)[0])
    updated, frozen = np.mean(periods[best], axis=0).tolist()
    won = sum(sign * (new - old) > 0 for new, old in periods[best])
    return (
        f"Updates {'help' if sign * (updated - frozen) > 0 else 'do not help'}: {best} has a mean {measure} of "
        f"{shown(updated)} with them, against {shown(frozen)} frozen, "
        f"and wins {won} of {len(periods[best])} periods."
    )


def _is_a_gain(measure: str) -> bool:
    return measure.endswith("auc")


def replay_table(results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A line for each period, and where there are several labels, for each of those in turn."""
    lines: list[dict[str, Any]] = []
    for label, measure, entries in _replayed_labels(results):
        rows: dict[float, dict[str, Any]] = {}
        for entry in entries:
            start = moment(entry["start"])
            opening = {"label": label, "measure": measure, "from": start} if label else {f"{measure} from": start}
            row = rows.setdefault(entry["start"], opening | {"rows": entry["frozen"]["rows"]})
            row |= {f"{entry['model']} {kind}": entry[kind].get(measure) for kind in ("frozen", "updated")}
        lines += rows.values()
    return lines


def _replayed_labels(results: list[dict[str, Any]]) -> Iterator[tuple[str, str, list[dict[str, Any]]]]:
    """Each label's name, measure and entries. A single label goes without its name."""
    if "labels" not in results[0]:
        yield "", next(iter(headlines(results[0]["frozen"]))), results
    for label in results[0].get("labels", ()):
        entries = [entry | entry["labels"][label] for entry in results]
        yield label, main_measure(max((entry["frozen"] for entry in entries), key=len)), entries
