"""The page of `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.ticker import MaxNLocator, PercentFormatter

from adcast.core.findings import Finding
from adcast.core.io.text import headlines, main_measure, side_by_side
from adcast.core.rows import Scored
from adcast.data.dataset import Dataset
from adcast.metrics.summary import gains, reliability, verdict
from adcast.report.page import GUIDE, Page

_MOST_BARS = 12
_LEAST_SHARE_FOR_LIFT = 0.01  # over fewer rows, lift is mostly noise
_TREES_PER_EPOCH = 50  # so that trees and networks fit on one axis

_ROC = "What is taken in as the bar on the score is lowered. The further above the dashed line of chance, the better."
_LIFT = "How much likelier the top-scored rows are to be positive than the average row, which is the dashed line."
_CALIBRATION = "Rows in ten groups by score. A point on the dashed line means that the group's scores came true."
_LEARNING = "How each member did as it trained. A curve that has turned flat has nothing more to learn."
_MEMBERS = "The models that were tried, each alone, and its share in the blend."


@dataclass(frozen=True)
class Evaluated:
    """What the page shows of one label."""

    label: str
    members: list[dict[str, Any]]
    importance: dict[str, float]
    scored: Scored
    metrics: dict[str, Any]


def write_evaluation(
    record: dict[str, Any], data: Dataset, labels: Sequence[Evaluated], findings: Sequence[Finding], path: Path
) -> None:
    names = ", ".join(one.label for one in labels)
    remarks = f"The model is {record['model']}, trained on {record['rows']:,} rows to predict {names}."
    first, several = labels[0], len(labels) > 1
    if several:
        figures = {"rows": len(data)} | dict(map(_main_figure, labels))
    else:
        figures = {"rows": first.metrics["rows"]} | headlines(first.metrics)
    verdicts = (verdict(one.metrics, target.quantile) for one, target in zip(labels, data.schema.targets, strict=True))
    summary = "\n".join(f"{one.label}: " * several + own for one, own in zip(labels, verdicts, strict=True))
    page = Page(f"Evaluation on {Path(data.name).name}", summary, figures, remarks, findings)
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
    with page.chart("Calibration", "mean score in each tenth", "mean label", _CALIBRATION) as axes:
        scores, labels, _ = reliability(one.scored)
        axes.plot(scores[[0, -1]], scores[[0, -1]], **GUIDE)
        axes.plot(scores, labels, marker="o", markersize=4)
    _draw_learning(page, one.members)
    strongest = dict(list(one.importance.items())[:_MOST_BARS])
    page.bars("Importance", strongest, "The columns that move scores most, by the mean size of their effect.")
    page.table("Members, on validation rows", [_member_row(member) for member in one.members], False, _MEMBERS)
    for name in by:
        page.table(f"By {name}", side_by_side(one.metrics["by"], "value"))


def _member_row(member: dict[str, Any]) -> dict[str, Any]:
    first_two_metrics = dict(list(headlines(member).items())[:2])
    return {"member": member["name"], "weight": member["weight"]} | first_two_metrics


def _draw_ranking(page: Page, scored: Scored) -> None:
    rows, negatives, positives = gains(scored)
    with page.chart("ROC", "share of negative rows", "share of positive rows", _ROC) as axes:
        axes.plot([0, 1], [0, 1], **GUIDE)
        axes.plot(negatives, positives)
    with page.chart("Lift", "top share of rows", "times the average rate", _LIFT) as axes:
        steady = rows >= _LEAST_SHARE_FOR_LIFT
        axes.axhline(1, **GUIDE)
        axes.plot(rows[steady], positives[steady] / rows[steady])
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_learning(page: Page, members: list[dict[str, Any]]) -> None:
    histories = {member["name"]: member["history"] for member in members}
    first: dict[str, float] = next((history[0] for history in histories.values() if history), {})
    measure = next((name for name in ("valid_auc", "valid_loss", "train_loss") if name in first), None)
    if measure is None:
        return
    x_label = f"epoch (for trees, each {_TREES_PER_EPOCH} of them)"
    with page.chart("Learning", x_label, measure.replace("valid_", "validation "), _LEARNING) as axes:
        for name, history in histories.items():
            entries = [entry for entry in history if measure in entry]
            step = 1 if history and "train_loss" in history[0] else _TREES_PER_EPOCH  # trees record no training loss
            epochs = [entry["epoch"] / step for entry in entries]
            axes.plot(epochs, [entry[measure] for entry in entries], ".-", label=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
