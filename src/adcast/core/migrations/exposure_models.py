"""The migration of a `Forecaster`. Formats 1 and 2 had other methods, so it is fitted afresh on its history.

The rule drops what was learned. `exposure.refitting` then fits, once the functions here have brought the built history
up to date.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from adcast.core.errors import quoted
from adcast.core.migrations.manifest import Fields, Manifest, Rules, tagged
from adcast.core.personal import is_personal

_REPLAYED_DAYS = 14  # a log's model kept its auctions for no more


def _forecaster_from_2(fields: Fields) -> Manifest:
    """All that was learned is dropped. What is kept is the history, the record, and the options that can be told."""
    for_old_ads, for_new_ads = fields["learners"]["fields"]["weights"]["tuple"]
    outlook = fields.get("outlook")
    kept = {name: fields[name] for name in ("history", "record", "replays")}
    options = {"country": outlook and outlook["fields"].get("country"), "winner": for_old_ads != for_new_ads}
    return tagged("exposure.unfitted", kept | options)


def todays_history(history: Any) -> Any:
    return _without_people(_as_a_report(history) if history.is_report else history)


def _as_a_report(history: Any) -> Any:
    """With the columns that the ads of a report have gained."""
    import polars as pl

    ads = history.ads.frame
    shown = history.daily["exposure"][:, ::-1] > 0
    last_shown = np.where(shown.any(axis=1), history.first_day + history.days - 1 - shown.argmax(axis=1), np.nan)
    gained = {
        "own_id": pl.col("ad_id"),
        "volume": pl.lit(history.volume),
        "last_shown": pl.Series(last_shown, nan_to_null=True).cast(pl.Int64).cast(pl.Date),
        "off": pl.when(~pl.col("live")).then(pl.lit("its status is off")),
    }
    ads = ads.with_columns(**{name: cells for name, cells in gained.items() if name not in ads.columns})
    return replace(history, ads=history.ads.of(ads))


def _without_people(history: Any) -> Any:
    """A column of people, such as the ads' owners, could be among the attributes."""
    ads = history.ads.frame
    others = [name for name in history.attributes if name not in (*history.levels, "account_id")]
    if not (people := [name for name in others if is_personal(name, ads[name].drop_nulls().unique().cast(str))]):
        return history
    attributes = tuple(name for name in history.attributes if name not in people)
    return replace(history, ads=history.ads.of(ads.drop(people)), attributes=attributes)


def replayable(history: Any) -> Any:
    """The last days of a log. Of the earliest of those no sample of auctions was kept, so the next stands in for it."""
    if history.market is None:
        return history
    history = history.span(max(history.days - _REPLAYED_DAYS, 0), history.days)
    pools = history.market.pools
    first = next((day for day, pool in enumerate(pools) if pool), 0)
    return replace(history, market=replace(history.market, pools=[pools[first]] * first + pools[first:]))


def findings_of(record: dict[str, Any]) -> list[dict[str, str]]:
    """For a record from before findings were kept, from its columns and its counts."""
    columns = ", ".join(f"{role} from {quoted(name)}" for role, name in record.get("columns", {}).items())
    counts = [f"{what}: {count:,}" for what, count in record["cleaning"].items()]
    return [{"level": "note", "message": message} for message in filter(None, [columns, *counts])]


RULES: Rules = {2: {"exposure.forecaster": _forecaster_from_2}}
