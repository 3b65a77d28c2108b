"""The features that a user can ask for."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from adcast.core.options import Duration, Names, Options


def _starred(value: Any) -> Any:
    """A cross may also be given as a list of its columns."""
    if not isinstance(value, list | tuple):
        return value
    return ["*".join(map(str, item)) if isinstance(item, list | tuple) else item for item in value]


Groups = Annotated[Names, BeforeValidator(_starred)]


class FeatureOptions(Options):
    crosses: Groups = ()
    """Crosses to use as ids, such as `user*ad`. `found` stands for those that the search finds."""
    counts: Groups = ()
    """Columns and crosses to count the rows of. `all` stands for every category column; `found` works too."""
    rates: Groups = ()
    """Likewise, for the smoothed mean of the label."""
    recency: Groups = ()
    """Likewise, for the time since the value was last seen."""
    distinct: Names = ()
    """Distinct counts, such as `ad per user`."""
    lengths: Names = ()
    """Lists whose lengths all models see. Trees see every list's."""
    tfidf: Names = ()
    """Lists to weight by TF-IDF."""
    svd: Names = ()
    """Lists whose TF-IDF weights are reduced to a few numbers."""
    histories: Names = ()
    """Lists that are histories, as `LIST:COLUMN`, or `none` for no histories. By default, values show which are."""
    traits: Names = ()
    """The columns of an item by which a history is compared with it. By default, up to five that describe it."""
    history_length: int = Field(100, ge=1, le=1000)
    """How many of a history's latest items are read, and kept."""
    terms: int = Field(10_000, ge=1)
    """The size of TF-IDF's vocabulary."""
    components: int = Field(8, ge=1, le=512)
    """How many numbers `svd` gives for each list."""
    search: int = Field(24, ge=0, le=500)
    """The most crosses to find."""
    smoothing: float | None = Field(None, gt=0)
    """The prior's weight in a rate, in rows. By default 1 / (p (1 - p)), for a click rate p."""
    delay: Duration | None = None
    """How stale counts, rates, recency and histories will be in use, such as `1d`. By default, as in validation."""
    select: bool = False
    """Drop added numbers that have no LightGBM gain, and then the weaker of each highly correlated pair."""
    features: tuple[Any, ...] = ()
    """Features of your own, from Python."""
