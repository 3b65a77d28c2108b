"""The files of an audience: a plain table, or a platform's lists with the record of who was held out."""

from pathlib import Path

import numpy as np
import polars as pl

from adcast.audience.matching.contacts import addresses
from adcast.audience.matching.digests import digest
from adcast.audience.upload import Upload, beside, check_upload_name
from adcast.core.arrays import Indices
from adcast.core.errors import AdcastError
from adcast.core.io.locations import Location, located
from adcast.data.writer import check_table_name, write_table


def output_path(output: Location | None, platform: str | None) -> Path | None:
    """A name that will not do is refused here, before anything is learned."""
    if output is None:
        if platform:
            raise AdcastError("platform says how to write the output, so name a file with output")
        return None
    path = located(output)
    (check_upload_name if platform else check_table_name)(path)
    return path


def written(table: pl.DataFrame, path: Path | None) -> dict[Path, int]:
    if path is None:
        return {}
    write_table([table], path)
    return {path: len(table)}


def uploaded(upload: Upload, users: Indices, table: pl.DataFrame, path: Path) -> dict[Path, int]:
    """A control group must see no ads, so it goes in a plain table. Both groups go in the file for `lift`."""
    held = table["holdout"].to_numpy() if "holdout" in table else np.zeros(len(table), bool)
    files = upload.write(users[~held], path)
    if held.any():
        files |= written(table.filter(held), beside(path, "holdout"))
        files |= written(_with_hashed_address(table, upload, users), beside(path, "test"))
    return files


def _with_hashed_address(table: pl.DataFrame, upload: Upload, users: Indices) -> pl.DataFrame:
    """Orders often name a buyer by their address alone."""
    column = next((one for one in upload.columns if one.kind == "email"), None)
    if column is None or column.name in table or "email_sha256" in table:
        return table
    own = upload.directory.without_fillers(column, users)
    return table.with_columns(email_sha256=own.digests.fill_null(digest(addresses(own.texts))))
