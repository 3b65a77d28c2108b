"""The page of `replay`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from adcast.core.arrays import Array
from adcast.core.findings import Finding
from adcast.core.io.text import headlines, main_measure, moment, shown
from adcast.metrics.gaps import Gap
from adcast.metrics.scores import mean
from adcast.report.page import COLOURS, Page

_MOST_DATE_TICKS = 5
_ERROR_RATE = 0.05  # of finding any difference where there is none
_LEAST_SHARE_OF_LOSS = 0.005  # a smaller gap in the loss arises even on noise, as the mean label becomes better known
_NEW_LEVEL = 0.2  # a frozen model's mean score that is off by this share shows that the labels' level has moved


def write_replay(results: list[dict[str, Any]], findings: Sequence[Finding], path: Path) -> None:
    models = list(dict.fromkeys(entry["model"] for entry in results))
    starts = sorted({entry["start"] for entry in results})
    figures = {"periods": len(starts), "from": moment(starts[0]), "to": moment(max(entry["end"] for entry in results))}
    remarks = "Each period is scored before the updated model learns from it. Times are in UTC."
    page = Page("Replay", replay_verdict(results), figures, remarks, findings)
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


@dataclass(frozen=True)
class _Difference:
    """Between a model with updates and the same one frozen, in one measure, over all periods."""

    model: str
    measure: str
    frozen: float
    gap: Gap
    on_noise: bool  # then a gap in the loss only shows how far each has overfitted

    @classmethod
    def of(cls, model: str, measure: str, entries: list[dict[str, Any]]) -> "_Difference":
        own = [entry for entry in entries if entry["model"] == model and measure in entry["gaps"]]
        rows = np.array([entry["frozen"]["rows"] for entry in own])
        frozen = mean([entry["frozen"][measure] for entry in own], rows)
        gaps = [Gap(**entry["gaps"][measure]) for entry in own]
        return cls(model, measure, frozen, Gap.pooled(gaps, rows / rows.sum()), _look_like_noise(own, rows))

    @property
    def merit(self) -> float:
        """Of the updated model: higher is better."""
        return (self.frozen + self.gap.value) * (1 if _is_a_gain(self.measure) else -1)

    def effect(self, chance: float) -> str | None:
        """Whether updates help or hurt, if chance cannot explain the gap."""
        least = 0 if _is_a_gain(self.measure) else _LEAST_SHARE_OF_LOSS * self.frozen
        rises, falls = self.gap.bound(chance / 2) > least, self.gap.bound(1 - chance / 2) < -least
        if not (rises or falls) or (self.on_noise and not _is_a_gain(self.measure)):
            return None
        return "help" if rises == _is_a_gain(self.measure) else "hurt"

    def in_words(self) -> str:
        return (
            f"{self.model} has a mean {self.measure} of {shown(self.frozen + self.gap.value)} with updates, "
            f"against {shown(self.frozen)} frozen"
        )


def _look_like_noise(entries: list[dict[str, Any]], rows: Array) -> bool:
    """Whether the labels' level has stayed, and neither model does better than the mean label would."""

    def overall(kind: str, measure: str, undefined: float = 0.0) -> float:
        values = (entry[kind].get(measure) for entry in entries)
        return mean([undefined if value is None else value for value in values], rows)

    level = overall("frozen", "mean_label")
    has_moved = abs(overall("frozen", "mean_score") - level) > _NEW_LEVEL * abs(level)
    kinds = ("frozen", "updated")
    return not has_moved and not any(overall(k, "r2") > 0 or overall(k, "normalized_entropy", 1) < 1 for k in kinds)


def replay_verdict(results: list[dict[str, Any]]) -> str:
    """A sentence for each label. All labels, models and measures share the error rate (Bonferroni's correction)."""
    labels = {label: _differences(entries) for label, _, entries in _replayed_labels(results)}
    chance = _ERROR_RATE / max(sum(map(len, labels.values())), 1)
    return "\n".join(f"{shown(label)}: " * bool(label) + _verdict(own, chance) for label, own in labels.items())


def _differences(entries: list[dict[str, Any]]) -> list[_Difference]:
    """Those in AUC first, and within a measure the best model first."""
    pairs = dict.fromkeys((entry["model"], measure) for entry in entries for measure in entry["gaps"])
    differences = (_Difference.of(model, measure, entries) for model, measure in pairs)
    return sorted(differences, key=lambda one: (not _is_a_gain(one.measure), -one.merit))


def _verdict(differences: list[_Difference], chance: float) -> str:
    if not differences:
        return "No later row has this label."
    effects: dict[str, _Difference] = {}
    for one in differences:
        if effect := one.effect(chance):
            effects.setdefault(effect, one)
    if not effects:
        return f"No difference found: {differences[0].in_words()}."
    return " ".join(f"Updates {effect}: {one.in_words()}." for effect, one in effects.items())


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
