"""What a migration leaves of an exposure model whose method is gone. It opens as today's model of its history."""

from dataclasses import dataclass, replace
from typing import Any, get_args

from adcast.core.errors import AdcastError, can_train
from adcast.core.findings import collected, note
from adcast.core.migrations.exposure_models import findings_of, replayable, todays_history
from adcast.core.saved import saved
from adcast.exposure.fitting import fit_history
from adcast.exposure.forecaster import Forecaster
from adcast.exposure.history import History
from adcast.exposure.options import ExposureOptions, Part

_OF_THE_FIT = ("validation_days", "validation", "weights", "attributes")  # the rest of a record is kept


@saved("exposure.unfitted")
@dataclass
class Unfitted:
    history: History
    record: dict[str, Any]
    replays: bool
    country: str | None
    winner: bool  # whether it had the winner's fixed weights

    def unpacked(self) -> Forecaster:
        if not can_train():
            raise AdcastError(
                "this exposure model is of an earlier release, and has to be fitted afresh, which the slim install "
                "cannot do; open it and save it once in the full install, with adcast.exposure.load(path).save(path)"
            )
        # No file holds the impressions from which the network's vectors are learned.
        left_out = {"network", "vectors", *([] if self.replays else ["replay"])}
        parts = tuple(part for part in get_args(Part) if part not in left_out)
        options = ExposureOptions(country=self.country, blend="winner" if self.winner else "validated", parts=parts)
        history = todays_history(self.history)
        with collected(silently=True):
            fitted = fit_history(replayable(history), options)
        note("this exposure model is of an earlier release, so it was fitted afresh; save it to keep that")
        record = fitted.record | {"findings": findings_of(self.record)} | self.record
        record |= {name: fitted.record[name] for name in _OF_THE_FIT}
        return replace(fitted, history=fitted.history if history.is_report else history, record=record)
