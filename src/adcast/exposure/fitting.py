"""`adcast.exposure.fit`"""

import time
from dataclasses import replace
from typing import Any

from adcast.core.compute import threads
from adcast.core.errors import AdcastError
from adcast.core.io.config import Config, merged
from adcast.data.source import Data
from adcast.exposure.describing.features import LONG_DAYS
from adcast.exposure.describing.response import Response
from adcast.exposure.forecaster import Forecaster
from adcast.exposure.history import History
from adcast.exposure.learning.blending import weigh
from adcast.exposure.learning.calibrating import calibrate
from adcast.exposure.learning.examples import Examples, split
from adcast.exposure.learning.learners import Learners
from adcast.exposure.learning.members import choose_members, fit_learners, validation_levels
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources import read_history


def fit(source: Data, *, config: Config = None, **options: Any) -> Forecaster:
    """Learn from a daily report, a folder of Tencent's 2019 files, or a TOML file that maps a log."""
    started = time.monotonic()
    asked = ExposureOptions.parse(merged(config, options), "exposure")
    with threads.limit(asked.threads):
        forecaster = fit_history(read_history(source, asked), asked)
    return replace(forecaster, record=forecaster.record | {"seconds": time.monotonic() - started})


def fit_history(history: History, options: ExposureOptions) -> Forecaster:
    """Fit on the early days, weigh and calibrate on the late ones, and refit on all of them."""
    _refuse_if_never_shown(history)
    replays = "replay" in options.parts
    response = _fit_response(history, options, replays)
    examples = Examples.of(history, response, replays, options.seed)
    fold = split(examples, history.days)
    members = choose_members(history, fold.train, options)

    trial = fit_learners(members, fold.train, fold.valid, options)
    levels = validation_levels(trial, members, fold.valid)
    weights = weigh(levels, fold.valid, options.blend)
    calibrated, validation_smape = calibrate(Learners(trial, weights), levels, fold.valid)

    kept = members.among(calibrated.members)
    refitted = fit_learners(kept, examples, None, options, like=trial)
    learners = replace(calibrated, fitted=refitted, profiles=kept.latest_profiles)

    record = {
        "ads": len(history.ads.frame),
        "days": history.days,
        "cleaning": history.cleaning,
        "bid_edits": response.edits,
        "validation_days": fold.validation_days,
        "validation": {"examples": len(fold.valid.plans), "smape": validation_smape},
        "weights": weights[0],
    }
    return Forecaster(history.for_forecasts(LONG_DAYS), response, learners, replays, record)


def _refuse_if_never_shown(history: History) -> None:
    """The first day has no past to be forecast from, so it does not count."""
    shown = history.daily["exposure"][:, 1:] > 0
    if not shown[history.labelled(slice(1, None))].any():
        raise AdcastError("no ad has a whole day with impressions, so there is nothing to learn")


def _fit_response(history: History, options: ExposureOptions, replays: bool) -> Response:
    """The bid response, or a flat one if that part is left out."""
    response = Response.fit(history, replays)
    return response if "response" in options.parts else Response(0 * response.weights)
