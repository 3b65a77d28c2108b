"""A user's own impression log, with the tables that a TOML file names."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.io.config import merged
from adcast.core.schema import Conventions
from adcast.data.chunk import Chunk
from adcast.data.source import Source
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources.columns import Columns, as_texts
from adcast.exposure.sources.log import EDIT_COLUMNS, Impressions, Log

_SETTINGS = "bid budget status targeting periods"
_ROLES = {
    "impressions": ("time ad_id", "request_id user_id position bid price pctr quality clicks spend"),
    "ads": ("ad_id", f"created {_SETTINGS}"),
    "edits": ("ad_id time", f"field value {_SETTINGS}"),
    "users": ("user_id", ""),
}


def read_log(path: Path, options: ExposureOptions) -> Log:
    mapping = merged(path, {})
    for name in mapping.keys() - {*_ROLES, "timezone", "decimal", "day_first"}:
        raise AdcastError(f"{path} has no use for {quoted(name)}; {suggestion(name, [*_ROLES, 'timezone'])}")
    given = {name: value for name, value in mapping.items() if name not in _ROLES}
    options = ExposureOptions.parse(given | options.model_dump(exclude_none=True), str(path))
    if "impressions" not in mapping or not options.timezone:
        raise AdcastError(f'{path} needs a timezone, such as "Europe/Paris", and an [impressions] table with a file')
    conventions, cleaning = Conventions(options.decimal, options.day_first, options.timezone), Counter[str]()

    def parts(table: str) -> Iterator[tuple[Chunk, Columns]]:
        if table in mapping:
            source, roles = _source(path, table, mapping[table]), _ROLES[table]
            columns = Columns.find(
                source.sample(10)[0], *roles, mapping[table], conventions, f"{{role}} under [{table}]"
            )
            yield from ((chunk, columns) for chunk in source)

    ads, edits = list(parts("ads")), [pl.DataFrame(schema=EDIT_COLUMNS)]
    edits += [frame for chunk, columns in (*ads, *parts("edits")) for frame in _edits(chunk, columns)]
    return Log(
        str(path),
        options.timezone,
        Impressions.read(
            parts("impressions"),
            str(mapping["impressions"].get("file")) if isinstance(mapping["impressions"], dict) else "",
            cleaning,
        ),
        cleaning,
        pl.concat([_ads(*part) for part in ads]) if ads else None,
        pl.concat(edits),
        (_with_others(chunk, columns, "user_id") for chunk, columns in parts("users")),
    )


def _source(path: Path, table: str, given: Any) -> Source:
    known = ["file", *" ".join(_ROLES[table]).split()]
    if not isinstance(given, dict) or "file" not in given or not all(isinstance(name, str) for name in given.values()):
        raise AdcastError(f'{path}: [{table}] needs file = "...", and takes only the names of columns beside it')
    for name in given.keys() - set(known):
        raise AdcastError(f"{path}: [{table}] has no use for {quoted(name)}; {suggestion(name, known)}")
    return Source.of(path.parent / Path(given["file"]).expanduser())


def _with_others(chunk: Chunk, columns: Columns, key: str) -> pl.DataFrame:
    return pl.DataFrame(
        [columns.texts(chunk, key), *(as_texts(chunk.frame[name]) for name in columns.others(chunk) if name != key)]
    )


def _ads(chunk: Chunk, columns: Columns) -> pl.DataFrame:
    created = (
        pl.Series(columns.times(chunk, "created"), nan_to_null=True)
        if "created" in columns
        else pl.lit(None, pl.Float64)
    )
    return _with_others(chunk, columns, "ad_id").with_columns(created=created)


def _edits(chunk: Chunk, columns: Columns) -> Iterator[pl.DataFrame]:
    """A table has a column for each setting, or a field and a value. An ad's own row holds from its creation."""
    times = pl.Series(columns.times(chunk, "time"), nan_to_null=True) if "time" in columns else pl.lit(None, pl.Float64)
    frame = columns.texts(chunk, "ad_id").to_frame().with_columns(time=times)
    if "field" in columns and "value" in columns:
        fields, values = columns.texts(chunk, "field").str.to_lowercase(), columns.texts(chunk, "value")
        amounts = fields.is_in(["bid", "budget"]).fill_null(False)
        own = Chunk(
            values.zip_with(amounts, values.clear(len(values))).to_frame(columns.names["value"]),
            chunk.origin,
            chunk.row_numbers,
        )
        numbers = pl.Series(columns.numbers(own, "value"), nan_to_null=True).cast(pl.String)
        yield frame.with_columns(field=fields, value=numbers.zip_with(amounts, values))
    for role in (role for role in _SETTINGS.split() if role in columns):
        amount = role in ("bid", "budget")
        values = pl.Series(columns.numbers(chunk, role), nan_to_null=True) if amount else columns.texts(chunk, role)
        yield frame.with_columns(field=pl.lit(role), value=values.cast(pl.String)).drop_nulls("value")
