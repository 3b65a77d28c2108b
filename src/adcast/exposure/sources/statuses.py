"""Whether a status says that an ad is on or off."""

import polars as pl

from adcast.exposure.sources.names import any_of

_OFF = rf"\b{any_of('off')}\b"
_ON = f"^{any_of('on')}$"


def is_live(statuses: pl.Series) -> pl.Series:
    """Null for what is no status. One that is paused by its budget is on, since it runs again the next day."""
    words = pl.first().cast(pl.String).str.replace_all("([a-z])([A-Z])", "$1 $2").str.replace_all("_", " ")
    meaning = pl.when(words.str.contains(_ON)).then(True).when(words.str.contains(_OFF)).then(False)
    return statuses.to_frame().select(meaning.alias(statuses.name)).to_series()
