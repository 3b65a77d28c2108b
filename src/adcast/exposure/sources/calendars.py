"""The user's own calendar of sales, past and future."""

import numpy as np
import polars as pl

from adcast.core.errors import AdcastError, listing
from adcast.core.schema import Conventions, find_name
from adcast.data.chunk import Chunk
from adcast.data.source import Data, Source
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources.columns import RoleColumns
from adcast.exposure.sources.reports.dates import local_times

_HEADERS = {
    "starts": ("start", "start_date", "from", "date"),
    "ends": ("end", "end_date", "to"),
    "name": ("name", "event", "sale"),
    "lift": ("lift",),
}


def read_calendar(data: Data, options: ExposureOptions) -> pl.DataFrame:
    """Each sale's name, its first and last day since 1970, and the factor on an ordinary day if that is stated."""
    source = Source.of([data] if isinstance(data, dict) else data, encoding=options.encoding)
    sales = [_sales(chunk, Conventions(options.decimal, options.day_first)) for chunk in source]
    if not sum(map(len, sales)):
        raise AdcastError(f"the calendar {source.name} has no sales")
    return pl.concat(sales).sort("start")


def _sales(chunk: Chunk, conventions: Conventions) -> pl.DataFrame:
    headers = chunk.frame.columns
    found = {
        role: next(filter(None, (find_name(own, headers) for own in known)), None) for role, known in _HEADERS.items()
    }
    columns = RoleColumns({role: name for role, name in found.items() if name}, conventions)
    if "starts" not in columns:
        raise AdcastError(f"the calendar {chunk.origin.name} has no column start among {listing(headers)}")
    start = local_times(chunk, columns, "starts", converts=False)["day"]
    end = local_times(chunk, columns, "ends", converts=False)["day"].fill_null(start) if "ends" in columns else start
    lift = columns.numbers(chunk, "lift") if "lift" in columns else np.full(len(chunk), np.nan)
    is_change = columns.texts(chunk, "lift").str.contains(r"^\+|%$") if "lift" in columns else start.is_null()
    faults = (
        ("starts", start.is_null(), "a sale needs the day on which it starts"),
        ("ends", end < start, "a sale cannot end before it starts"),
        ("lift", pl.Series(lift <= 0) | is_change, "a lift is a factor above zero, such as 1.5"),
    )
    for role, is_faulty, message in faults:
        if len(rows := is_faulty.arg_true()):
            raise chunk.error(columns.names[role], rows[0], message)
    name = (
        columns.texts(chunk, "name").fill_null("sale")
        if "name" in columns
        else pl.repeat("sale", len(chunk), eager=True)
    )
    sales = {"name": name.str.to_lowercase(), "start": start.cast(pl.Int64), "end": end.cast(pl.Int64), "lift": lift}
    return pl.DataFrame(sales, nan_to_null=True)
