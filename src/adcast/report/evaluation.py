"""The pages of `evaluate` and `replay`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.ticker import MaxNLocator, PercentFormatter

from adcast.core.io.text import headlines, main_measure, moment, side_by_side
from adcast.core.rows import Scored
from adcast.data.dataset import Dataset
from adcast.metrics.curves import gains
from adcast.metrics.summary import reliability
from adcast.report.page import COLOURS, GUIDE, Page

_MOST_BARS = 12
_MOST_DATE_TICKS = 6
_LEAST_SHARE_FOR_LIFT = 0.01  # over fewer rows, lift is mostly noise
_TREES_PER_EPOCH = 50  # so that trees and networks fit on one axis


@dataclass(frozen=True)
class Evaluated:
    """What the page shows of one label."""

    label: str
    members: list[dict[str, Any]]
    importance: dict[str, float]
    scored: Scored
    metrics: dict[str, Any]


def write_evaluation(record: dict[str, Any], data: Dataset, labels: Sequence[Evaluated], path: Path) -> None:
    names = ", ".join(one.label for one in labels)
    subtitle = f"{record['model']}, trained on {record['rows']:,} rows, predicting {names}"
    first, several = labels[0], len(labels) > 1
    if several:
        figures = {"rows": len(data)} | dict(map(_main_figure, labels))
    else:
        figures = {"rows": first.metrics["rows"]} | headlines(first.metrics)
    page = Page(f"Evaluation on {Path(data.name).name}", subtitle, figures)
    if several:
        page.table("Labels", side_by_side({one.label: one.metrics for one in labels}, "label"))
    for one in labels:
        if len(one.scored):
            part = Page("", "", {})
            _draw_label(part, one, data.extras.columns)
            page.cards += [
                card | {"title": f"{one.label}: {card['title']}"} if several else card for card in part.cards
            ]
    page.write(path)


def _main_figure(one: Evaluated) -> tuple[str, Any]:
    measure = main_measure(one.metrics)
    return f"{one.label} {measure}", one.metrics[measure]


def _draw_label(page: Page, one: Evaluated, by: Sequence[str]) -> None:
    if one.metrics.get("auc") is not None:
        _draw_ranking(page, one.scored)
    with page.chart("Calibration", "mean score in each tenth", "mean label") as axes:
        scores, labels, _ = reliability(one.scored)
        axes.plot(scores[[0, -1]], scores[[0, -1]], **GUIDE)
        axes.plot(scores, labels, marker="o", markersize=4)
    _draw_learning(page, one.members)
    strongest = dict(list(one.importance.items())[:_MOST_BARS])
    page.bars("Importance", strongest, "The mean size of each column's effect on a raw score.")
    page.table("Members, on validation rows", [_member_row(member) for member in one.members], wide=False)
    for name in by:
        page.table(f"By {name}", side_by_side(one.metrics["by"], "value"))


def _member_row(member: dict[str, Any]) -> dict[str, Any]:
    first_two_metrics = dict(list(headlines(member).items())[:2])
    return {"member": member["name"], "weight": member["weight"]} | first_two_metrics


def _draw_ranking(page: Page, scored: Scored) -> None:
    rows, negatives, positives = gains(scored)
    with page.chart("ROC", "false positive rate", "true positive rate") as axes:
        axes.plot([0, 1], [0, 1], **GUIDE)
        axes.plot(negatives, positives)
    with page.chart("Lift", "top share of rows", "click rate over the average") as axes:
        steady = rows >= _LEAST_SHARE_FOR_LIFT
        axes.axhline(1, **GUIDE)
        axes.plot(rows[steady], positives[steady] / rows[steady])
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_learning(page: Page, members: list[dict[str, Any]]) -> None:
    histories = {member["name"]: member["history"] for member in members}
    first = next(iter(histories.values()))[0]
    measure = next((name for name in ("valid_auc", "valid_loss", "train_loss") if name in first), None)
    if measure is None:
        return
    x_label = f"epoch (for trees, each {_TREES_PER_EPOCH} of them)"
    with page.chart("Learning", x_label, measure.replace("valid_", "validation ")) as axes:
        for name, history in histories.items():
            entries = [entry for entry in history if measure in entry]
            step = 1 if "train_loss" in history[0] else _TREES_PER_EPOCH  # trees record no training loss
            epochs = [entry["epoch"] / step for entry in entries]
            axes.plot(epochs, [entry[measure] for entry in entries], ".-", label=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def write_replay(results: list[dict[str, Any]], path: Path) -> None:
    models = list(dict.fromkeys(entry["model"] for entry in results))
    starts = sorted({entry["start"] for entry in results})
    figures = {"periods": len(starts), "from": moment(starts[0]), "to": moment(starts[-1])}
    page = Page("Replay", "Each period is scored before the updated model learns from it.", figures)
    for label, measure, entries in _replayed_labels(results):
        with page.chart(f"{label} {measure} over time".strip(), "start of the period", measure, wide=True) as axes:
            for number, model in enumerate(models):
                for kind, style in (("updated", ".-"), ("frozen", "--")):
                    values = [entry[kind].get(measure) for entry in entries if entry["model"] == model]
                    axes.plot(starts, values, style, color=COLOURS[number % len(COLOURS)], label=f"{model}, {kind}")
            ticks = starts[:: math.ceil(len(starts) / _MOST_DATE_TICKS)]
            axes.set_xticks(ticks, [moment(start) for start in ticks])
    page.table("Periods", replay_table(results))
    page.write(path)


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
