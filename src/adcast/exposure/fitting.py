"""`adcast.exposure.fit`"""

import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from adcast.core.arrays import Array
from adcast.core.compute import threads
from adcast.core.errors import AdcastError
from adcast.core.findings import collected, note
from adcast.core.io.config import Config, merged
from adcast.data.source import Data
from adcast.exposure.ad_states import as_it_stands
from adcast.exposure.forecaster import Forecaster, counts_in_words
from adcast.exposure.forecasting.bid_response import Response
from adcast.exposure.forecasting.budget_response import Budgets
from adcast.exposure.forecasting.winner.features import LONG_DAYS
from adcast.exposure.history import History
from adcast.exposure.learning.blending import weigh
from adcast.exposure.learning.calibrating import calibrate, crossed_smape
from adcast.exposure.learning.examples import Examples, split
from adcast.exposure.learning.learners import Learners
from adcast.exposure.learning.members import choose_members, fit_learners, validation_levels
from adcast.exposure.metrics import accuracy, simple_rules
from adcast.exposure.options import ExposureOptions
from adcast.exposure.outlook.rolling import fit_outlook
from adcast.exposure.outlook.rules import Past
from adcast.exposure.planning.totals import Dependence, family_of
from adcast.exposure.sources import read_history


def fit(source: Data, *, config: Config = None, **options: Any) -> Forecaster:
    """Learn from daily reports, a folder of Tencent's 2019 files, or a TOML file that maps a log.

    Reports are a file, a folder, a frame, or a list of these, and may be of several platforms.
    """
    started = time.monotonic()
    asked = ExposureOptions.parse(merged(config, options), "exposure")
    with threads.limit(asked.threads), collected() as findings:
        forecaster = fit_history(read_history(source, asked), asked)
        for message in counts_in_words(forecaster.record["cleaning"]):
            note(message)
    kept = {"findings": list(map(asdict, findings)), "seconds": time.monotonic() - started}
    return replace(forecaster, record=forecaster.record | kept)


def fit_history(history: History, options: ExposureOptions) -> Forecaster:
    """A report has rules and trees that compete on rolling cut-offs. A log has the learners of the contest's winner."""
    history = as_it_stands(history) if history.is_report else history
    _refuse_if_never_shown(history)
    replays = "replay" in options.parts
    response = _fit_response(history, options, replays)
    budgets = Budgets.fit(history)
    record = {
        "ads": len(history.ads.frame),
        "live_ads": int(history.ads.frame["live"].sum()),
        "days": history.days,
        "last_day": str(np.datetime64(history.first_day + history.days - 1, "D")),
        "volume": history.volume,
        "columns": history.names,
        "attributes": list(history.attributes),
        "left_out": list(history.left_out),
        "cleaning": history.cleaning,
        "bid_edits": response.edits,
        "budget_raises": budgets.raises,
        "budget_level": history.budget_level,
    }
    model = Forecaster(history.for_forecasts(LONG_DAYS), response, Learners(), replays, record, budgets=budgets)
    if history.is_report and options.blend == "validated":
        return _with_outlook(model, Past(history, response, budgets, options.country), options)
    return _with_learners(model, history, options)


def _with_outlook(model: Forecaster, past: Past, options: ExposureOptions) -> Forecaster:
    rolled = fit_outlook(past, options)
    families = family_of(past.history.ads.frame)
    dependence = Dependence.fit(rolled.tuned_on.with_columns(families.gather(rolled.tuned_on["ad"])))
    judged = rolled.judged_on
    ads, origins, days = (judged[name].to_numpy() for name in ("ad", "origin", "day"))
    simple = simple_rules(past.history, ads, origins, days)
    validation = {"examples": len(judged), "smape": None}
    if len(judged):
        validation |= accuracy(judged.with_columns(**simple))
    record = {"validation_days": rolled.judging_days, "validation": validation, "weights": rolled.weights}
    return replace(model, outlook=rolled.outlook, dependence=dependence, record=model.record | record)


def _with_learners(model: Forecaster, history: History, options: ExposureOptions) -> Forecaster:
    """Fit on the early days, weigh and calibrate on the late ones, and refit on all of them."""
    if options.country:
        raise AdcastError("public holidays are used only with the usual blend, so country would change nothing")
    examples = Examples.of(history, model.response, model.replays, options.seed)
    fold = split(examples, history.days)
    members = choose_members(history, fold.train, options)
    trial = fit_learners(members, fold.train, fold.valid, options)
    levels = validation_levels(trial, members, fold.valid)

    def tuned(wanted: Array) -> Learners:
        own, valid = {name: level[wanted] for name, level in levels.items()}, fold.valid.where(wanted)
        return calibrate(Learners(trial, weigh(own, valid, options.blend)), own, valid)

    calibrated = tuned(np.ones(len(fold.valid.plans), bool))
    kept = members.among(calibrated.members)
    refitted = fit_learners(kept, examples, None, options, like=trial)
    record = {
        "validation_days": fold.validation_days,
        "validation": {"examples": len(fold.valid.plans), "smape": crossed_smape(tuned, levels, fold.valid)},
        "weights": calibrated.weights[0],
    }
    learners = replace(calibrated, fitted=refitted, profiles=kept.latest_profiles)
    return replace(model, learners=learners, record=model.record | record)


def _refuse_if_never_shown(history: History) -> None:
    """The first day has no past to be forecast from, so it does not count."""
    shown = history.daily["exposure"][:, 1:] > 0
    if not shown[history.labelled(slice(1, None))].any():
        raise AdcastError(f"no ad has a whole day with {history.volume}, so there is nothing to learn")


def _fit_response(history: History, options: ExposureOptions, replays: bool) -> Response:
    """The bid response, or a flat one if that part is left out."""
    response = Response.fit(history, replays)
    return response if "response" in options.parts else Response(0 * response.weights)
