"""`adcast.compare`: models in order, with paired intervals."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcast.click.entrants import Entry, Test, check_options_apply, entry_of, rows_to_test, with_one_weight
from adcast.click.gate import ERROR_RATE, Duel, failed_segments, verdict
from adcast.click.users import users_of
from adcast.core.arrays import Array, Indices
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import warn
from adcast.core.io.config import Config, merged
from adcast.core.rows import Scored
from adcast.core.schema import Target, find_name
from adcast.data.cells.numbers import decimal_shown, numbers_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.dataset import Dataset
from adcast.data.declarations import Labels
from adcast.data.source import Data
from adcast.metrics.gaps import LOSSES, Estimate, Estimates
from adcast.metrics.summary import summarise
from adcast.scoring.evaluation import Tested, segments, tested
from adcast.scoring.thinning import refuse_unthinned
from adcast.training.options.settings import Settings, read_settings, side_by_side
from adcast.training.steps import train_on

_ENDS = (0.025, 0.975)


@dataclass(frozen=True)
class Entrant:
    name: str
    scored: Scored
    seconds: float | None = None  # of training, if it was trained for this comparison


def compare(
    data: Data,
    label: Labels = None,
    *,
    models: str | Sequence[Any],
    by: str | None = None,
    gate: bool = False,
    margin: float = 0.005,
    config: Config = None,
    **options: Any,
) -> dict[str, Any]:
    """Measure models on the same rows, which none has learned from, and list them best first.

    Each is the name of a model to train, a saved model, or `column:NAME` for logged scores. With `gate`,
    the first is the champion and the second the challenger, and `passed` says whether that is no worse.
    With `by` too, `failed_segments` names each value of that column in which it is worse.
    With several labels, `labels` has the result for each, and the challenger has to pass on all.
    """
    given = [part.strip() for part in models.split(",") if part.strip()] if isinstance(models, str) else list(models)
    if not given or (gate and len(given) != 2) or not margin >= 0:
        raise AdcastError(
            "name the models, such as lr,ffm; a gate takes two, the champion first, and a margin of 0 or more"
        )
    entries = [entry_of(model, place) for place, model in enumerate(given, 1)]
    to_train = [entry.name for entry in entries if entry.needs_training]
    settings = read_settings(merged(config, {"label": label, **options}), side_by_side(to_train))
    check_options_apply(entries, settings, {"label", *options})
    remembered = [] if settings.negatives_kept else [entry for entry in entries if entry.saved]
    settings = with_one_weight(entries, settings)
    with settings.applied():
        test = rows_to_test(data, entries, settings, by, gate)
        for entry in remembered:
            refuse_unthinned(*test.as_read[entry.name])
        entrants = [_entrant(entry, test, settings) for entry in entries]
        judged = _judged(test, entries, entrants, gate)
        labels = {
            label: _compared([own[label] for own in entrants], rows, by, margin if gate else None, len(judged))
            for label, rows in judged.items()
        }
    first = next(iter(labels.values()))
    result = {"rows": first["rows"], "tested_on": test.description} | first
    if not test.rows.schema.is_multi_task:
        return result
    return result | {"labels": labels} | ({"passed": all(one["passed"] for one in labels.values())} if gate else {})


def _judged(test: Test, entries: list[Entry], entrants: list[dict[str, Entrant]], gate: bool) -> dict[str, Dataset]:
    """The labels that every entry predicts, with their rows. A gate needs all those of the champion."""
    judged = {label: rows for label, rows in test.by_label.items() if all(label in own for own in entrants)}
    for entry, own in zip(entries, entrants, strict=True):
        if lacking := [label for label in (entrants[0] if gate else test.by_label) if label not in own]:
            if gate or not judged:
                raise AdcastError(f"{entry.name} does not predict {listing(lacking)}, so it cannot be compared")
            warn(f"{entry.name} does not predict {listing(lacking)}, so no model is compared on that")
    if empty := [label for label, rows in judged.items() if not len(rows)]:
        raise AdcastError(f"none of the rows to compare on has a label in {listing(empty)}")
    return judged


def _compared(
    entrants: list[Entrant], rows: Dataset, by: str | None, margin: float | None, labels: int
) -> dict[str, Any]:
    """On one of so many labels. With a `margin`, as a gate."""
    target, users = rows.schema.target, users_of(rows)
    result: dict[str, Any] = {
        "rows": len(rows),
        "models": leaderboard(entrants, users, target, first_leads=margin is not None),
    }
    if by:
        result["by"] = {
            value: {entrant.name: summarise(entrant.scored.take(part), target) for entrant in entrants}
            for value, part in segments(rows.extras[by])
        }
    if margin is None:
        return result
    duel = Duel(entrants[0].scored, entrants[1].scored, users, target)
    result |= verdict(duel, margin)
    if by:
        failed = failed_segments(duel, segments(rows.extras[by], most=len(rows)), margin, ERROR_RATE / labels)
        result |= {"passed": result["passed"] and not failed, "failed_segments": failed}
    return result


def _entrant(entry: Entry, test: Test, settings: Settings) -> dict[str, Entrant]:
    """For each of the test's labels that it predicts. Logged scores are for the first."""
    if entry.column is not None:
        label, rows = next(iter(test.by_label.items()))
        return {label: Entrant(entry.name, rows.beside(_logged_scores(rows, entry.column)))}
    if entry.saved:
        return _matched(entry.name, tested(*test.as_read[entry.name]), test)
    assert test.training
    started = time.monotonic()
    model = train_on(test.training, settings.for_model(entry.name).but(valid=None), settings.deadline())
    seconds = time.monotonic() - started
    return {one.label: Entrant(entry.name, one.scored, seconds) for one in tested(model, test.rows)}


def _matched(name: str, each: list[Tested], test: Test) -> dict[str, Entrant]:
    """A saved model's scores under the test's labels. Those go by name, unless each side has only one."""
    entrants = {}
    for one in each:
        is_only = len(each) == len(test.by_label) == 1
        if label := next(iter(test.by_label)) if is_only else find_name(one.label, test.by_label):
            rows = test.by_label[label]
            if not np.array_equal(one.scored.labels, rows.labels):
                raise AdcastError(f"{name} reads other labels from the data than the other models do")
            entrants[label] = Entrant(name, rows.beside(one.scored.scores))
    return entrants


def _logged_scores(rows: Dataset, column: str) -> Array:
    cells = rows.extras[column]
    try:
        scores = numbers_of(cells, decimal_shown(cells) or ".")
    except BadCell as error:
        raise AdcastError(f"column {quoted(column)} does not hold scores: {error}") from None
    if rows.schema.target.objective == "binary":
        usable, fault = (scores >= 0) & (scores <= 1), "missing or not from 0 to 1"
    else:
        usable, fault = np.isfinite(scores), "missing"
    if not usable.all():
        raise AdcastError(f"column {quoted(column)} has {(~usable).sum():,} scores that are {fault}")
    return scores


def leaderboard(entrants: Sequence[Entrant], users: Indices, target: Target, first_leads: bool) -> list[dict[str, Any]]:
    """Best first, each with its gaps to the best, or with `first_leads` to the first."""
    metrics = [summarise(entrant.scored, target) for entrant in entrants]
    estimates = [Estimates.of(entrant.scored, users, target) for entrant in entrants]
    loss = LOSSES[target.objective]
    order = sorted(range(len(entrants)), key=lambda place: (-(metrics[place].get("auc") or 0), metrics[place][loss]))
    leader = 0 if first_leads else order[0]

    def line(place: int) -> dict[str, Any]:
        gaps = {
            "against": entrants[leader].name,
            "auc_gap": _interval(estimates[place].auc, estimates[leader].auc),
            f"{loss}_gap": _interval(estimates[place].loss, estimates[leader].loss),
        }
        return {"model": entrants[place].name, "seconds": entrants[place].seconds} | metrics[place] | gaps

    return [line(place) for place in order]


def _interval(own: Estimate | None, leaders: Estimate | None) -> list[float] | None:
    return list(map(own.less(leaders).bound, _ENDS)) if own and leaders else None
