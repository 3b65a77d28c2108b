"""The pages of `evaluate` and `replay`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.ticker import MaxNLocator, PercentFormatter

from adcast.core.io.text import headlines, moment, side_by_side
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
    measure, value = next(iter(headlines(one.metrics).items()), ("rows", 0))
    return f"{one.label} {measure}", value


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
    measure = _measure_of(results)
    models = list(dict.fromkeys(entry["model"] for entry in results))
    starts = sorted({entry["start"] for entry in results})
    figures = {"periods": len(starts), "from": moment(starts[0]), "to": moment(starts[-1])}
    page = Page("Replay", "Each period is scored before the updated model learns from it.", figures)
    with page.chart(f"{measure} over time", "start of the period", measure, wide=True) as axes:
        for number, model in enumerate(models):
            for kind, style in (("updated", ".-"), ("frozen", "--")):
                values = [entry[kind].get(measure) for entry in results if entry["model"] == model]
                axes.plot(starts, values, style, color=COLOURS[number % len(COLOURS)], label=f"{model}, {kind}")
        ticks = starts[:: math.ceil(len(starts) / _MOST_DATE_TICKS)]
        axes.set_xticks(ticks, [moment(start) for start in ticks])
    page.table("Periods", replay_table(results))
    page.write(path)


def replay_table(results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A line for each period, and where there are several labels, for each of those in turn."""
    if "labels" not in results[0]:
        return _periods(results, "{measure} from")
    lines = []
    for label in results[0]["labels"]:
        own = [entry | entry["labels"][label] for entry in results]
        lines += [{"label": label, "measure": _measure_of(own)} | line for line in _periods(own, "from")]
    return lines


def _periods(results: list[dict[str, Any]], heading: str) -> list[dict[str, Any]]:
    measure = _measure_of(results)
    rows: dict[float, dict[str, Any]] = {}
    for entry in results:
        opening = {heading.format(measure=measure): moment(entry["start"]), "rows": entry["frozen"]["rows"]}
        row = rows.setdefault(entry["start"], opening)
        row |= {f"{entry['model']} {kind}": entry[kind].get(measure) for kind in ("frozen", "updated")}
    return list(rows.values())


def _measure_of(results: list[dict[str, Any]]) -> str:
    return next((name for entry in results for name in headlines(entry["frozen"])), "rows")
