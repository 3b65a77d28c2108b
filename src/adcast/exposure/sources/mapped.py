"""A user's own impression log, with the tables that a TOML file names."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.io.config import merged
from adcast.core.schema import Conventions
from adcast.data.chunk import Chunk
from adcast.data.source import Source
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources.columns import RoleColumns, as_texts
from adcast.exposure.sources.log import EDIT_COLUMNS, Impressions, Log

_SETTINGS = ("bid", "budget", "status", "targeting", "periods")
# For each table, the roles that it needs and those that it may have.
_ROLES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "impressions": (
        ("time", "ad_id"),
        ("request_id", "user_id", "position", "bid", "price", "pctr", "quality", "clicks", "spend"),
    ),
    "ads": (("ad_id",), ("created", *_SETTINGS)),
    "edits": (("ad_id", "time"), ("field", "value", *_SETTINGS)),
    "users": (("user_id",), ()),
}


def read_log(path: Path, options: ExposureOptions) -> Log:
    mapping = merged(path, {})
    for name in mapping.keys() - {*_ROLES, "timezone", "encoding", "decimal", "day_first"}:
        raise AdcastError(f"{path} has no use for {quoted(name)}; {suggestion(name, [*_ROLES, 'timezone'])}")
    given = {name: value for name, value in mapping.items() if name not in _ROLES}
    options = ExposureOptions.parse(given | options.model_dump(exclude_none=True), str(path))
    if "impressions" not in mapping or not options.timezone:
        raise AdcastError(f'{path} needs a timezone, such as "Europe/Paris", and an [impressions] table with a file')
    conventions = Conventions(options.decimal, options.day_first, options.timezone)
    cleaning = Counter[str]()

    def parts(table: str) -> Iterator[tuple[Chunk, RoleColumns]]:
        if table in mapping:
            source = _source(path, table, mapping[table], options.encoding)
            first = source.sample(10)[0]
            columns = RoleColumns.find(first, *_ROLES[table], mapping[table], conventions, f"{{role}} under [{table}]")
            yield from ((chunk, columns) for chunk in source)

    ads = list(parts("ads"))
    edits = [frame for chunk, columns in (*ads, *parts("edits")) for frame in _edits(chunk, columns)]
    file_name = str(mapping["impressions"].get("file")) if isinstance(mapping["impressions"], dict) else ""
    return Log(
        name=str(path),
        timezone=options.timezone,
        impressions=Impressions.read(parts("impressions"), file_name, cleaning),
        cleaning=cleaning,
        ads=pl.concat([_ads(*part) for part in ads]) if ads else None,
        edits=pl.concat([pl.DataFrame(schema=EDIT_COLUMNS), *edits]),
        users=(_with_others(chunk, columns, "user_id") for chunk, columns in parts("users")),
    )


def _source(path: Path, table: str, given: object, encoding: str | None) -> Source:
    """The file that a table of the TOML file names, once the table is checked."""
    needed, optional = _ROLES[table]
    known = ["file", *needed, *optional]
    if not isinstance(given, dict) or "file" not in given or not all(isinstance(name, str) for name in given.values()):
        raise AdcastError(f'{path}: [{table}] needs file = "...", and takes only the names of columns beside it')
    for name in given.keys() - set(known):
        raise AdcastError(f"{path}: [{table}] has no use for {quoted(name)}; {suggestion(name, known)}")
    return Source.of(path.parent / Path(given["file"]).expanduser(), encoding=encoding)


def _with_others(chunk: Chunk, columns: RoleColumns, key: str) -> pl.DataFrame:
    """The key and the columns that play no role, as texts."""
    others = (as_texts(chunk.frame[name]) for name in columns.others(chunk) if name != key)
    return pl.DataFrame([columns.texts(chunk, key), *others])


def _times_or_null(chunk: Chunk, columns: RoleColumns, role: str) -> pl.Series | pl.Expr:
    return pl.Series(columns.times(chunk, role), nan_to_null=True) if role in columns else pl.lit(None, pl.Float64)


def _ads(chunk: Chunk, columns: RoleColumns) -> pl.DataFrame:
    created = _times_or_null(chunk, columns, "created")
    return _with_others(chunk, columns, "ad_id").with_columns(created=created)


def _edits(chunk: Chunk, columns: RoleColumns) -> Iterator[pl.DataFrame]:
    """A table has a column for each setting, or a field and a value. An ad's own row holds from its creation."""
    times = _times_or_null(chunk, columns, "time")
    frame = columns.texts(chunk, "ad_id").to_frame().with_columns(time=times)
    if "field" in columns and "value" in columns:
        fields = columns.texts(chunk, "field").str.to_lowercase()
        values = columns.texts(chunk, "value")
        amounts = fields.is_in(["bid", "budget"]).fill_null(False)
        amounts_alone = values.zip_with(amounts, values.clear(len(values)))
        own = Chunk(amounts_alone.to_frame(columns.names["value"]), chunk.origin, chunk.row_numbers)
        numbers = pl.Series(columns.numbers(own, "value"), nan_to_null=True).cast(pl.String)
        yield frame.with_columns(field=fields, value=numbers.zip_with(amounts, values))
    for role in (role for role in _SETTINGS if role in columns):
        amount = role in ("bid", "budget")
        values = pl.Series(columns.numbers(chunk, role), nan_to_null=True) if amount else columns.texts(chunk, role)
        yield frame.with_columns(field=pl.lit(role), value=values.cast(pl.String)).drop_nulls("value")
