"""What a served model says of itself: enough to call it, and for the page to build its controls."""

from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from adcast.core.personal import rounded
from adcast.core.schema import Column
from adcast.data.events.table import EventTable
from adcast.scoring.model import TrainedModel
from adcast.scoring.outcomes import Outcome
from adcast.serve.served import SelfDescribing, Served

_FAR_OUT = 5  # times the range of a sample of the training rows
_LISTED_ADS = 200  # the largest; any other is asked for by its id


def described(served: Served) -> dict[str, Any]:
    about = {"model": served.name, "checksum": served.checksum, "kind": served.kind}
    if isinstance(served.model, SelfDescribing):
        return about | served.model.described()
    return about | (_of_scores(served.model) if served.kind == "click" else _of_forecasts(served.model))


def _of_scores(model: TrainedModel) -> dict[str, Any]:
    about: dict[str, Any] = {
        "label": model.schema.target.column,
        "columns": [_of_column(model, model.schema[name]) for name in model.schema.layout.names],
        "outcomes": [
            {"label": target.column, "objective": target.objective, "mean": one.record.validation.get("mean_label")}
            | ({"quantile": target.quantile} if target.objective == "quantile" else {})
            | (_of_uplift(target.uplift_in, one) if target.uplift_in else {})
            for target, one in zip(model.schema.targets, model.outcomes, strict=True)
        ],
        "findings": [asdict(finding) for finding in model.record.findings],
    }
    if model.schema.is_multi_task:
        about["labels"] = model.labels
    if ranking := model.ranking:
        about["audience"] = {"users": ranking.users, "column": ranking.campaign_column, "campaigns": ranking.campaigns}
    if recipe := model.events:
        tables = [_of_events(model, table) for table in recipe.tables]
        about["events"] = {"user": recipe.user, "remembers": recipe.known is not None, "tables": tables}
    return about


def _of_events(model: TrainedModel, table: EventTable) -> dict[str, Any]:
    common = model.reference.common_values
    columns = [
        {"name": name, "type": table.schema[name].kind, "values": common.get(table.named("mix", name), [])}
        for name in table.inputs
    ]
    return {"name": table.name, "columns": columns}


def events_behind(model: TrainedModel, name: str) -> str | None:
    """The table of events that a column is a summary of, if it is one."""
    tables = model.events.tables if model.events else []
    return next((table.name for table in tables if any(column.name == name for column in table.columns)), None)


def _of_uplift(name: str, outcome: Outcome) -> dict[str, Any]:
    """Only the uplift in a yes/no outcome has bounds."""
    is_binary, differ = outcome.scorer.calibration.bounds is not None, outcome.record.validation["users_differ"]
    return {"uplift": {"outcome": name, "binary": is_binary, "users_differ": differ}}


def _of_column(model: TrainedModel, column: Column) -> dict[str, Any]:
    about: dict[str, Any] = {
        "name": column.name,
        "type": column.kind,
        "required": not (column.optional or column.side),
        "weights": column.weights,
        "values": model.reference.common_values.get(column.name, []),
    }
    if table := events_behind(model, column.name):
        about |= {"required": False, "summary_of": table}
    if column.kind == "list":
        about["separator"] = column.separators[:1] or "|"
    if column.kind in ("number", "both") and column.name in model.reference.amounts:
        numbers = model.reference.rows.number_column(column.name)
        if len(known := numbers[np.isfinite(numbers)]):
            quantiles = np.quantile(known, [0.05, 0.5, 0.95], method="nearest").tolist()
            about["usual"] = dict(zip(("low", "median", "high"), map(rounded, quantiles), strict=True))
            # To one digit, since each is one row's. The sample is small, and tails are long, hence the margin.
            margin = _FAR_OUT * (np.ptp(known) or abs(known[0]) or 1)
            about["plausible"] = [float(f"{end:.1g}") for end in (known.min() - margin, known.max() + margin)]
    return about


def _of_forecasts(model: Any) -> dict[str, Any]:
    history = model.history
    settings = ["budget"] if "spend" in history.daily else []
    if history.versions:
        settings += ["targeting", "periods"]
    ads, attributes = history.ads.frame, list(history.attributes)
    listed = model.ads()
    largest = listed.head(_LISTED_ADS)
    return {
        "bids": history.has_bids,
        "settings": settings + attributes,
        "values": {
            name: ads[name].drop_nulls().unique(maintain_order=True).head(_LISTED_ADS).to_list() for name in attributes
        },
        "ads": largest["ad_id"].to_list(),
        "ad_count": len(ads),
        "name_column": history.name_level,
        "has_campaigns": bool({"campaign", "campaign_id"} & {*history.levels}) and history.name_level != "campaign",
        "first_date": str(np.datetime64(history.first_day, "D")),
        "last_date": model.record["last_day"],
        "last_week": _last_week(listed),
        "standing": largest.to_dicts(),
        "findings": model.record["findings"],
    }


def _last_week(ads: pl.DataFrame) -> list[dict[str, Any]]:
    """Totals for each platform and currency, from ads' daily means."""
    keys = [name for name in ("platform", "currency") if name in ads.columns]
    measures = [name for name in ("impressions", "clicks", "spend", "conversions", "revenue") if name in ads.columns]
    sums = [pl.when(pl.col(name).count() > 0).then(7 * pl.sum(name)).alias(name) for name in measures]
    return (ads.group_by(keys).agg(sums).sort(keys) if keys else ads.select(sums)).to_dicts()
