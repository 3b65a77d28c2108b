"""From a model's evaluation to its page."""

from pathlib import Path
from typing import Any

from adcast.core.findings import Finding
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.report.evaluation import Evaluated, write_evaluation
from adcast.scoring.evaluation import Tested
from adcast.scoring.model import TrainedModel

_IMPORTANCE_ROWS = 1000  # each is scored about five times for every column


def write_report(
    model: TrainedModel,
    dataset: Dataset,
    each: list[Tested],
    metrics: dict[str, Any],
    findings: list[Finding],
    path: Path,
) -> None:
    sample = sample_of(dataset.rows, len(dataset), _IMPORTANCE_ROWS)
    parts = []
    for one, alone in zip(each, model.by_label.values(), strict=True):
        own = metrics["labels"][one.label] if model.schema.is_multi_task else metrics
        parts.append(Evaluated(one.label, alone.record.members, alone.explainer.importance(sample), one.scored, own))
    write_evaluation(vars(model.record), dataset, parts, findings, path)
