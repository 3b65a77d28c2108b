"""`adcast.compare`"""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from adcast.click.job import Config, Job, options_by_model, settings_of
from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, listing, quoted, warn
from adcast.core.io.config import merged
from adcast.core.rows import Scored
from adcast.core.schema import Target
from adcast.data.cells.leftovers import BadCell
from adcast.data.cells.numbers import decimal_shown, numbers_of
from adcast.data.dataset import Dataset
from adcast.data.join import joins_of
from adcast.data.labels.labelling import Reading
from adcast.data.source import Data, Source
from adcast.metrics.bootstrap import interval, resampled
from adcast.metrics.summary import summarise
from adcast.models.registry import MODEL_NAMES
from adcast.pipeline.holdout import Holdout
from adcast.pipeline.pipeline import Pipeline, opened
from adcast.pipeline.segments import segments
from adcast.pipeline.settings import Settings, split_options

_TEST_SHARE = 0.2
_LOSSES = {"binary": "log_loss", "regression": "rmse", "quantile": "pinball_loss"}


def compare(
    data: Data,
    label: str | None = None,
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
    """
    entries = [part.strip() for part in models.split(",") if part.strip()] if isinstance(models, str) else list(models)
    if not entries or (gate and len(entries) != 2) or not margin >= 0:
        raise AdcastError(
            "name the models, such as lr,ffm; a gate takes two, the champion first, and a margin of 0 or more"
        )
    given = merged(config, {"label": label, **options})
    with split_options(given)[0].applied():
        trial = _Trial(data, entries, given, by)
        scored, seconds = zip(*map(trial.score, entries), strict=True)
        if trial.learned and gate:
            raise AdcastError(f"{listing(trial.learned)} learned from these rows; a gate needs later ones")
        if trial.learned:
            warn(f"{listing(trial.learned)} learned from these rows, which flatters it; compare on later ones")
        target, seed = trial.test.schema.target, trial.settings.seed
        names = [
            f"{entry.record.model} ({place})" if isinstance(entry, Pipeline) else str(entry)
            for place, entry in enumerate(entries, 1)
        ]
        table, draws = _leaderboard(names, list(scored), seconds, target, seed, first_leads=gate)
    result = {"rows": len(trial.test), "tested_on": trial.description, "models": table}
    if by:
        parts = segments(trial.test.extras[by])
        result["by"] = {
            value: {n: summarise(s.take(rows), target) for n, s in zip(names, scored, strict=True)}
            for value, rows in parts
        }
    return result | (_verdict(draws, margin) if gate else {})


class _Trial:
    """The test rows, and each entry's scores on them."""

    def __init__(self, data: Data, entries: list[Any], given: dict[str, Any], by: str | None) -> None:
        logged = [entry[7:] for entry in entries if _is_column(entry)]
        trained = [entry for entry in entries if _is_name(entry)]
        self.saved = {id(e): opened(e) for e in entries if not _is_column(e) and not _is_name(e)}
        first = next(iter(self.saved.values()), None)
        self.settings, rest = split_options(given) if first and not trained else settings_of(None, given)
        settings, extras = self.settings, tuple(dict.fromkeys(filter(None, [by, *logged])))
        self.options = options_by_model(settings, trained, rest)
        self.source, self.reading = data, Reading(settings.clicks, settings.since, settings.until)
        self.wanted: Array | None = None
        self.description = "all rows"
        self.learned: list[Any] = []  # saved models that were trained on the test rows
        if trained:
            blind = settings.but(ignore=(*settings.ignore, *logged), valid=None)
            self.job = Job.read(data, blind, {}, extras if settings.valid is None else ())
            self.test = self._set_aside(self.job.data, extras)
        elif first:
            self.test = first.with_tables(settings.join).read(data, replace(self.reading, extras=extras))
        else:
            self.test = Dataset.infer(Source.of(data, settings.format), joins_of(settings.join), settings, extras)

    def _set_aside(self, whole: Dataset, extras: tuple[str, ...]) -> Dataset:
        settings = self.settings
        if settings.valid is not None:
            self.source, self.reading = settings.valid, Reading(settings.clicks)
            source = Source.of(settings.valid, settings.format)
            self.description = f"the rows of {source.name}"
            return Dataset.read(source, whole.schema, whole.sides, replace(self.reading, extras=extras))
        holdout = Holdout.of(whole, None, Settings(valid_share=_TEST_SHARE, seed=settings.seed))
        if not holdout.count:
            raise AdcastError(f"{whole.name} has too few rows, or too few of one class, to set some aside")
        self.wanted, self.description = holdout.folds == 0, str(holdout.description)
        self.job = replace(self.job, data=whole.subset(~self.wanted))
        return whole.subset(self.wanted)

    def score(self, entry: Any) -> tuple[Scored, float | None]:
        """Its scores, and the seconds that it took to train, if it was trained here."""
        if _is_column(entry):
            return self.test.beside(self._logged(entry[7:])), None
        if _is_name(entry):
            started, members = time.monotonic(), self.settings.members if entry == "blend" else ()
            model = replace(self.job.but(model=entry, members=members), options=self.options[entry]).fitting().run()
            seconds = time.monotonic() - started
            return model.scored(self.test), seconds
        model = self.saved[id(entry)]
        own = model.with_tables(self.settings.join if model.sides else None).read(self.source, self.reading)
        if own.fingerprints.keys() & model.record.fingerprints:
            self.learned.append(entry)
        own = own.subset(self.wanted) if self.wanted is not None and len(own) == len(self.wanted) else own
        if not np.array_equal(own.labels, self.test.labels):
            raise AdcastError(f"{entry} reads other labels from the data than the other models do")
        return self.test.beside(model.scored(own).scores), None

    def _logged(self, name: str) -> Array:
        cells, binary = self.test.extras[name], self.test.schema.target.objective == "binary"
        try:
            scores = numbers_of(cells, decimal_shown(cells) or ".")
        except BadCell as error:
            raise AdcastError(f"column {quoted(name)} does not hold scores: {error}") from None
        if (wrong := ~((scores >= 0) & (scores <= 1) if binary else np.isfinite(scores))).any():
            raise AdcastError(
                f"column {quoted(name)} has {wrong.sum():,} scores that are missing" + " or not from 0 to 1" * binary
            )
        return scores


def _is_column(entry: Any) -> bool:
    return isinstance(entry, str) and entry.startswith("column:")


def _is_name(entry: Any) -> bool:
    """A word that is no file is taken for a name, so that a misspelt one gets a suggestion."""
    if not isinstance(entry, str) or _is_column(entry):
        return False
    return entry in (*MODEL_NAMES, "auto", "blend") or not (Path(entry).exists() or {".", os.sep} & set(entry))


def _leaderboard(
    names: list[str],
    scored: list[Scored],
    seconds: Sequence[float | None],
    target: Target,
    seed: int,
    first_leads: bool,
) -> tuple[list[dict[str, Any]], Array]:
    metrics = [summarise(part, target) for part in scored]
    draws, loss = resampled(scored, target, seed), _LOSSES[target.objective]
    if target.objective == "regression":
        draws[..., 1] **= 0.5
    order = sorted(range(len(names)), key=lambda place: (-(metrics[place].get("auc") or 0), metrics[place][loss]))
    leader = 0 if first_leads else order[0]

    def rows() -> Iterator[dict[str, Any]]:
        for place in order:
            gaps = draws[:, place] - draws[:, leader]
            against = {"against": names[leader], "auc_gap": interval(gaps[:, 0]), f"{loss}_gap": interval(gaps[:, 1])}
            yield {"model": names[place], "seconds": seconds[place]} | metrics[place] | against

    return list(rows()), draws


def _verdict(draws: Array, margin: float) -> dict[str, Any]:
    """With 95% confidence, the challenger loses no more than `margin` of AUC, nor adds that share to the loss."""
    auc_lost = interval(draws[:, 0, 0] - draws[:, 1, 0], 0.9)
    loss_added = interval(draws[:, 1, 1] / np.maximum(draws[:, 0, 1], 1e-300) - 1, 0.9)
    worst = {"auc_lost": auc_lost[1] if auc_lost else None, "loss_added": loss_added[1] if loss_added else None}
    return {"passed": all(value <= margin for value in worst.values() if value is not None), "margin": margin} | worst
