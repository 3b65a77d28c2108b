"""The features that a user can ask for: the options of each one in the registry, and those that concern several."""

from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from adcast.core.options import Duration, Names
from adcast.features.registry import feature_classes

if TYPE_CHECKING:  # a type checker cannot read the registry, so it is told of those that training itself reads
    from adcast.features.count_encoding import CountOptions, RecencyOptions
    from adcast.features.crosses import CrossOptions
    from adcast.features.lists import LengthOptions, TfIdfOptions
    from adcast.features.target_encoding import RateOptions

    class _OfEachFeature(CountOptions, CrossOptions, LengthOptions, RateOptions, RecencyOptions, TfIdfOptions): ...

else:
    _own = [kind.options_type for kind in feature_classes().values() if kind.options_type]
    _OfEachFeature = create_model("_OfEachFeature", __base__=tuple(reversed(_own)))  # the last base's fields come first


class FeatureOptions(_OfEachFeature):
    histories: Names = ()
    """Lists that are histories, as `LIST:COLUMN`, or `none` for no histories. By default, values show which are."""
    traits: Names = ()
    """The columns of an item by which a history is compared with it. By default, up to five that describe it."""
    history_length: int = Field(100, ge=1, le=1000)
    """How many of a history's latest items are read, and kept."""
    search: int = Field(24, ge=0, le=500)
    """The most crosses to find."""
    delay: Duration | None = None
    """How stale counts, rates, recency and histories will be in use, such as `1d`. By default, as in validation."""
    select: bool = False
    """Drop added numbers that have no LightGBM gain, and then the weaker of each highly correlated pair."""
    features: tuple[Any, ...] = ()
    """Features of your own, from Python."""
