"""Online learning from further rows. The given model stays as it was, so that others can go on scoring with it."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Keys
from adcast.core.compact.rows import kept
from adcast.core.findings import Finding, note
from adcast.core.rows import Rows
from adcast.core.schema import Target
from adcast.core.stream import Stream
from adcast.data.cells.times import STEPS
from adcast.data.dataset import Dataset
from adcast.data.distributed import Rule
from adcast.data.inference.names import user_and_ad_columns
from adcast.data.splits import latest, random_share
from adcast.models.base import Model
from adcast.models.multi_task import TaskOutput
from adcast.scoring.calibration import Weekend
from adcast.scoring.evaluation import metrics_of, tested
from adcast.scoring.model import TrainedModel
from adcast.scoring.outcomes import Outcome, Record
from adcast.scoring.row_hashes import in_time_order
from adcast.scoring.row_weights import as_in_training
from adcast.scoring.scorer import Scorer
from adcast.training.calibration.level import (
    at_level_of,
    level_gap,
    level_of,
    level_rows,
    raw_scores,
    with_weekend_followed,
    without_idle_drift,
)
from adcast.training.calibration.line import Spreads, with_fitted_slope
from adcast.training.calibration.segments import with_segments
from adcast.training.calibration.weekends import usual_weekend
from adcast.training.multi_task.folds import rows_for_label
from adcast.training.multi_task.funnel import without_broken_order
from adcast.training.multi_task.networks import AllLabels, learn_jointly, networks_of
from adcast.training.online import learn
from adcast.training.overlap import new_rows, without_repeated_rows
from adcast.training.pending_labels import refuse_missing_labels, without_pending_labels

_SHARE_FOR_THE_SLOPE = 0.2
# Calibration waits for so many rows, or in a small model for half as many as it has learned.
_ROWS_TO_CALIBRATE, _FEWEST_ROWS_TO_CALIBRATE = 1000, 100
_MOST_OF_AN_UPDATE = 0.5
_FEW_LATE_ROWS = 0.05  # of an update
_LEVEL_SPREADS: Spreads = (0.03, 2.0)  # tighter than in validation, since the noise of many updates adds up


def rows_to_learn(model: TrainedModel, dataset: Dataset) -> Dataset:
    """Those that are new to the model, and whose labels have arrived."""
    dataset = without_pending_labels(new_rows(model, without_repeated_rows(dataset)))
    refuse_missing_labels(model, dataset)
    return dataset


def updated(model: TrainedModel, dataset: Dataset, findings: Sequence[Finding] = ()) -> TrainedModel:
    """Score the rows, learn from them, and then calibrate what has learned. Rows that come late are learned first.

    `findings` is the list that gathers this update's, which its record keeps.
    """
    before = [metrics_of(one) for one in tested(model, dataset)]
    model, weighted = admitted(model, in_time_order(dataset))
    late, current = _late_and_current(model, weighted)
    if late:
        note(f"{late.total:,} rows are older than others that the model has learned, so they leave its level alone")
        model = _with_late_rows(model, late)
    if current:
        model = _with_current_rows(model, current)
    outcomes = [
        replace(outcome, record=_recorded(outcome, dataset, metrics, findings))
        for outcome, metrics in zip(model.outcomes, before, strict=True)
    ]
    return replace(model.with_outcomes(outcomes), learned=model.learned.with_more(dataset))


def _late_and_current(model: TrainedModel, dataset: Dataset) -> tuple[Dataset | None, Dataset]:
    """Late rows are from before the time that the model has reached, unless they are too few to move its level."""
    present, time = model.learned.present, str(model.schema.time)
    if present is None or np.mean(dataset.times < present) <= _FEW_LATE_ROWS:
        return None, dataset

    def is_late(rows: Rows) -> Array:
        return rows.number_column(time) < present

    return dataset.where(is_late), dataset.where(lambda rows: ~is_late(rows))


def _standardised(model: TrainedModel, dataset: Dataset) -> Stream[Rows]:
    """As the features learn from them, which is with the first label's weights."""
    return dataset.all_rows.map(model.outcomes[0].standardisation.apply)


def _for_label(extended: Stream[Rows], model: TrainedModel, place: int) -> Stream[Rows]:
    return rows_for_label(extended, place, model.outcomes[place].standardisation, model.outcomes[0].standardisation)


def _with_late_rows(model: TrainedModel, dataset: Dataset) -> TrainedModel:
    """Later rows have set the level, so these teach only how rows differ, as they would have if they had come first."""
    outcomes = _own_copies(model.outcomes)
    extended = kept(outcomes[0].scorer.features.update(_standardised(model, dataset)))
    seed = _seed(model) + 2

    def with_rows(place: int, outcome: Outcome) -> Rows:
        earlier = model.by_label[model.labels[place]]
        own = _for_label(extended, model, place)
        rows = level_rows(dataset.in_cache(own), dataset.for_label(place), outcome.scorer.features)
        rows = _usual_traffic(rows, earlier)
        gap = level_gap(earlier.scorer, rows, earlier.schema) if len(rows) else 0.0
        levelled = own.map(
            partial(_without_gap, gap=gap, target=earlier.schema.target, spread=outcome.standardisation.spread)
        )
        learn(outcome.scorer.members, outcome.scorer.views, levelled, outcome.sampling, earlier.schema.target, seed)
        return rows

    samples = [with_rows(*each) for each in enumerate(outcomes)]
    learn_jointly(networks_of([outcome.scorer for outcome in outcomes]), extended, AllLabels.of(outcomes), seed)
    held = [
        replace(outcome, scorer=at_level_of(earlier.scorer, outcome.scorer, rows, earlier.schema))
        for outcome, earlier, rows in zip(outcomes, model.by_label.values(), samples, strict=True)
    ]
    return model.with_outcomes(held)


def _without_gap(rows: Rows, gap: float, target: Target, spread: float) -> Rows:
    """The rows as they would be if their level were not `gap` above the model's."""
    if target.objective == "binary":  # the odds of a click fall as the other rows weigh more
        return rows.but(weight=np.where(rows.label > 0, rows.weight, rows.weight * np.float32(np.exp(gap))))
    return rows.but(label=rows.label - np.float32(gap / spread))


def _with_current_rows(model: TrainedModel, dataset: Dataset) -> TrainedModel:
    enough = int(np.clip(model.record.rows // 2, _FEWEST_ROWS_TO_CALIBRATE, _ROWS_TO_CALIBRATE))
    outcomes, extended = _after_learning(model, dataset, enough)

    def calibrated(place: int, outcome: Outcome) -> Outcome:
        rows = level_rows(_for_label(extended, model, place), dataset.for_label(place), outcome.scorer.features)
        earlier = model.by_label[model.labels[place]]
        outcome = replace(outcome, scorer=_steadied(rows, outcome.scorer, earlier))
        if outcome.waiting is not None and dataset.known(place).sum() < enough:
            rows = Rows.chain([outcome.waiting, rows])
        if len(rows) < enough:
            return replace(outcome, waiting=rows)
        return replace(outcome, scorer=_with_level_of(rows, outcome.scorer, earlier), waiting=None)

    return model.with_outcomes([calibrated(*each) for each in enumerate(outcomes)])


def _seed(model: TrainedModel) -> int:
    return model.record.options.get("seed", 0) + 2 * len(model.record.updates)


def _after_learning(model: TrainedModel, dataset: Dataset, enough: int) -> tuple[list[Outcome], Stream[Rows]]:
    """For each label, a scorer that has learned the rows. And the cache's rows with their features.

    A slope needs rows that are still unseen, so it is fitted on the latest, before they too are learned.
    """
    outcomes = _own_copies(model.outcomes)
    features, networks = outcomes[0].scorer.features, networks_of([outcome.scorer for outcome in outcomes])
    seed = _seed(model)
    rows = _standardised(model, dataset)

    def for_all_labels(extended: Stream[Rows]) -> Stream[Rows]:
        return kept(extended) if model.schema.is_multi_task else extended

    def learn_from(part: Stream[Rows], seed: int) -> Stream[Rows]:
        extended = for_all_labels(features.update(part))
        for place, (outcome, target) in enumerate(zip(outcomes, model.schema.targets, strict=True)):
            own = _for_label(extended, model, place)
            learn(outcome.scorer.members, outcome.scorer.views, own, outcome.sampling, target, seed)
        learn_jointly(networks, extended, AllLabels.of(outcomes), seed)
        return dataset.in_cache(extended)

    last, is_last = _latest_rows(dataset, seed)
    if len(dataset) < enough or last.all() or not last.any():
        return outcomes, learn_from(rows, seed)
    first_part = learn_from(rows.where(lambda chunk: ~is_last(chunk)), seed)
    rest = rows.where(is_last)
    unseen = for_all_labels(dataset.in_cache(rest).map(features.extend))

    def with_slope(place: int, outcome: Outcome) -> Outcome:
        if dataset.known(place).sum() < enough or not dataset.known(place)[last].any():
            return outcome
        own = _for_label(unseen, model, place)
        raw = raw_scores(outcome.scorer, _usual_traffic(level_rows(own, dataset.for_label(place)), model))
        calibration = with_fitted_slope(outcome.scorer.calibration, raw, outcome.standardisation.spread)
        return replace(outcome, scorer=replace(outcome.scorer, calibration=calibration))

    sloped = [with_slope(*each) for each in enumerate(outcomes)]
    return sloped, first_part + learn_from(rest, seed + 1)


def _steadied(rows: Rows, scorer: Scorer, earlier: TrainedModel) -> Scorer:
    """By this update's own rows. Those that have waited hold the features of their day, so they show no drift."""
    rows = _usual_traffic(rows, earlier)
    if len(rows) < _FEWEST_ROWS_TO_CALIBRATE:
        return scorer
    return without_idle_drift(scorer, earlier.scorer, rows, earlier.schema)


def _with_level_of(rows: Rows, scorer: Scorer, model: TrainedModel) -> Scorer:
    rows = _usual_traffic(rows, model)
    if len(rows) < _FEWEST_ROWS_TO_CALIBRATE:
        return scorer
    level = level_of(scorer, rows, model.schema, _LEVEL_SPREADS, model.outcomes[0].standardisation.spread)
    scorer = with_segments(level, scorer, rows, model.schema).given_to(scorer)
    weekend = level.weekend or _first_weekend(rows, model)
    return with_weekend_followed(model.scorer, scorer, weekend, rows, model.schema) if weekend else scorer


def _first_weekend(rows: Rows, model: TrainedModel) -> Weekend | None:
    """One that is no different yet, if these rows are all of a weekend and the model has met none."""
    time = model.schema.time
    if time is None or model.schema[time].unit == STEPS:
        return None
    weekend = usual_weekend(model.schema)
    now, earlier = (weekend.holds(part.number_column(time)) for part in (rows, model.reference.rows))
    return weekend if now.all() and not earlier.any() else None


def _usual_traffic(rows: Rows, model: TrainedModel) -> Rows:
    """Without the rows of an ad, or of any new value, that fills most of them. Those say nothing of other ads."""
    _, ad_columns = user_and_ad_columns(model.schema)
    wanted = np.ones(len(rows), bool)
    for name in model.schema.inputs.categories if len(rows) else ():
        keys, usual = rows.key_column(name), model.reference.rows.key_column(name)
        commonest, share = _commonest(keys)
        dominates = share > max(_MOST_OF_AN_UPDATE, 2 * _commonest(usual)[1])
        if dominates and (name in ad_columns or commonest not in usual):
            wanted &= keys != commonest
    return rows if wanted.all() else rows.take(np.flatnonzero(wanted))


def _commonest(keys: Keys) -> tuple[np.uint64, float]:
    """The key, and its share."""
    values, counts = np.unique(keys, return_counts=True)
    return values[counts.argmax()], counts.max() / len(keys)


def _own_copies(outcomes: list[Outcome]) -> list[Outcome]:
    """With copies of all that learning changes. Labels go on sharing what they shared. Trees are not copied."""
    copied: dict[int, Any] = {}
    for member, _ in networks_of([outcome.scorer for outcome in outcomes]):
        copied[id(member.model)] = member.model.copy()

    def own_model(model: Model) -> Model:
        if isinstance(model, TaskOutput):
            return replace(model, network=copied[id(model.network)])
        return model.copy() if model.learns_online else model

    def own(scorer: Scorer) -> Scorer:
        learning = {member.view for member in scorer.members if _learns(member.model)}
        return replace(
            scorer,
            features=copy.deepcopy(scorer.features, copied),
            views=[copy.deepcopy(view, copied) if at in learning else view for at, view in enumerate(scorer.views)],
            members=[replace(member, model=own_model(member.model)) for member in scorer.members],
        )

    return [replace(outcome, scorer=own(outcome.scorer)) for outcome in outcomes]


def _learns(model: Model) -> bool:
    return model.learns_online or isinstance(model, TaskOutput)


def _latest_rows(dataset: Dataset, seed: int) -> tuple[Array, Rule]:
    """Or without times, random ones: which they are in the cache, and among all rows."""
    held = latest(dataset.times, _SHARE_FOR_THE_SLOPE) if dataset.schema.time else None
    if held is not None:
        return held, dataset.rule(held, others=False, by_time=True)
    held = dataset.dealt(lambda labels: random_share(labels, _SHARE_FOR_THE_SLOPE, seed))
    return held, dataset.rule(held, others=False)


def _recorded(
    outcome: Outcome, dataset: Dataset, before: dict[str, float | None], findings: Sequence[Finding]
) -> Record:
    record = outcome.record
    frozen = list(dict.fromkeys(member.name for member in outcome.scorer.members if not _learns(member.model)))
    times = [time for time in (record.latest_time, dataset.latest_time) if time is not None]
    return replace(
        record,
        rows=record.rows + dataset.total,
        updates=[*record.updates, {"before": before, "frozen": frozen, "findings": list(map(asdict, findings))}],
        fingerprints=[*record.fingerprints, *dataset.fingerprints],
        latest_time=max(times, default=None),
    )


def admitted(model: TrainedModel, dataset: Dataset) -> tuple[TrainedModel, Dataset]:
    """A model whose ranges and funnel allow the rows' labels, and the rows with weights on the model's scale."""

    def allowing(place: int, outcome: Outcome) -> Outcome:
        own = dataset.for_label(place)
        calibration = outcome.scorer.calibration.widened(own.labels[own.weights > 0])
        outcome = replace(outcome, scorer=replace(outcome.scorer, calibration=calibration))
        return without_broken_order(outcome, place, dataset)

    outcomes = [allowing(*each) for each in enumerate(model.outcomes)]
    return model.with_outcomes(outcomes), as_in_training(dataset, model.outcomes[0].standardisation)
