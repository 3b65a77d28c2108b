"""What the routes of scores take, and how they are answered."""

import time
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError
from adcast.core.rows import Rows
from adcast.scoring.model import TrainedModel
from adcast.scoring.value import expected_values
from adcast.serve import metrics
from adcast.serve.explanations import comparisons_for, reasons_for
from adcast.serve.served import Served

MOST_ROWS = 10_000
MOST_EXPLAINED_ROWS = 1000  # each is scored about a hundred times or more, for each label
# Counting unseen values costs as much as scoring, so it is done now and then, on a request's first rows.
_SECONDS_BETWEEN_CHECKS, _CHECKED_ROWS = 0.1, 500
Row = dict[str, Any]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")
    kind: ClassVar[str] = "click"

    @property
    def is_light(self) -> bool:
        """Whether a small request of this kind costs about what scoring a few rows does."""
        return False

    def answer(self, served: Served) -> dict[str, Any]:
        raise NotImplementedError


class _Scoring(Question):
    explain: bool = Field(False, description="Give the strongest reasons for each score, with their values.")
    compare: bool = Field(False, description="Give the share of rows above each score, and its unseen values.")

    @property
    def is_light(self) -> bool:
        return not (self.explain or self.compare)

    def scored(
        self, served: Served, records: list[Row], context: Row | None = None, value: str | None = None
    ) -> dict[str, Any]:
        """The scores, the values and reasons if they are asked for, and the warnings if there are any."""
        model = served.model
        if (self.explain or self.compare) and len(records) > (most := MOST_EXPLAINED_ROWS // len(model.labels)):
            raise AdcastError(f"reasons and comparisons are given for up to {most:,} rows in a request")
        told: list[str] = []
        rows = model.parse(records, context, told.append) if records else None
        scores = np.empty((0, len(model.labels))) if rows is None else _scores(served, rows)
        answer = _for_each_label("scores", model, scores.T.tolist())
        if value is not None:
            answer["values"] = (
                [] if rows is None else expected_values(value, model, scores, rows, records, context or {}).tolist()
            )
        if self.explain:
            each = model.by_label.values()
            reasons = [[] if rows is None else reasons_for(one, rows, records, context or {}) for one in each]
            answer |= _for_each_label("reasons", model, reasons)
        if self.compare:
            answer["comparisons"] = (
                [] if rows is None else comparisons_for(model, rows, answer["scores"], records, context or {})
            )
        if told:
            answer["warnings"] = told
        return answer


def _for_each_label(name: str, model: TrainedModel, each: list[Any]) -> dict[str, Any]:
    """The first label's under the plain name, and where there are several, all by label."""
    if not model.schema.is_multi_task:
        return {name: each[0]}
    return {name: each[0], f"{name}_by_label": dict(zip(model.labels, each, strict=True))}


class Predict(_Scoring):
    rows: list[Row] = Field(max_length=MOST_ROWS, description="Raw values, by column name.")

    def answer(self, served: Served) -> dict[str, Any]:
        return self.scored(served, self.rows)


class Rank(_Scoring):
    context: Row = Field(description="The values that all candidates share.")
    candidates: list[Row] = Field(max_length=MOST_ROWS)
    value: str | None = Field(None, description="Order by this, such as `bid * score`, and not by the score.")

    def answer(self, served: Served) -> dict[str, Any]:
        answer = self.scored(served, self.candidates, self.context, self.value)
        answer["order"] = np.argsort(np.negative(answer.get("values", answer["scores"])), kind="stable").tolist()
        return answer


def _scores(served: Served, rows: Rows) -> Doubles:
    """(rows, labels)"""
    if (now := time.monotonic()) > served.checked_at + _SECONDS_BETWEEN_CHECKS or len(rows) >= _CHECKED_ROWS * 2:
        served.checked_at = now
        sample = rows.take(slice(_CHECKED_ROWS))
        metrics.record_unseen(served.name, served.model.scorer.unseen(sample), len(sample))
    return served.model.score(rows)
