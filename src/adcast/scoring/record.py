"""What a model remembers of its training, for people to read."""

from dataclasses import dataclass, field
from typing import Any

from adcast.core.findings import Finding
from adcast.core.saved import saved


@saved("record")
@dataclass(frozen=True)
class Record:
    model: str
    rows: int
    seconds: float = 0.0
    held_out: str | None = None  # which rows validated it, in words
    validation: dict[str, Any] = field(default_factory=dict)
    members: list[dict[str, Any]] = field(default_factory=list)  # name, weight, held-out metrics, history
    choices: list[str] = field(default_factory=list)  # what was decided for the user
    options: dict[str, Any] = field(default_factory=dict)  # the settings that `train --like` repeats
    updates: list[dict[str, Any]] = field(default_factory=list)  # rows, metrics before learning, frozen members
    fingerprints: list[str] = field(default_factory=list)  # of the files that it has learned from
    tradeoff: list[dict[str, Any]] = field(default_factory=list)  # sets of members: microseconds and held-out metrics
    latest_time: float | None = None  # of the rows that it has learned from
    findings: list[Finding] = field(default_factory=list)  # the notes and warnings of its training
