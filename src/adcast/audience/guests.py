"""The ids under which a shop files everyone who has no account. Each is a crowd, and not a user."""

import numpy as np
import polars as pl

from adcast.audience.matching.contacts import texts_of
from adcast.audience.matching.placeholders import are_placeholders
from adcast.core.arrays import Array, Indices
from adcast.core.errors import listing, masked
from adcast.core.findings import warn

_ROUND_NUMBER = r"^(?:0+|-1|-9+|9{3,}|2147483647|4294967295)$"  # which may also be someone's id
_TIMES_THE_BUSIEST = 2  # of the other users' rows, for such a number to be a crowd's
_GAPS_APART = 20  # or of the usual gaps between ids, by which it lies outside them
_TIMES_FOR_ANY_ID, _SHARE_FOR_ANY_ID = 10, 0.05  # so a till's own account, or a robot's, is one too


def guests_among(ids: pl.Series, rows: Indices, name: str) -> Array:
    """Whether each of the users' ids is such a one. `rows` counts each one's events, or its rows among the users."""
    texts = texts_of(ids)
    is_word = are_placeholders(texts).to_numpy()
    is_number = texts.str.contains(_ROUND_NUMBER).fill_null(False).to_numpy()
    ordinary = np.sort(rows[~(is_word | is_number)])
    if len(ordinary) < 2:
        return is_word
    is_plain = is_word | (is_number & ((rows > _TIMES_THE_BUSIEST * ordinary[-1]) | _lie_apart(texts, is_number)))
    is_guest = is_plain | ((rows > _TIMES_FOR_ANY_ID * max(ordinary[-2], 1)) & (rows > _SHARE_FOR_ANY_ID * rows.sum()))
    if is_guest.any():
        shown = dict.fromkeys([*texts.filter(is_plain), *map(masked, texts.filter(is_guest & ~is_plain))])
        warn(
            f"{name}: left out {listing(shown)}, with {rows[is_guest].sum():,} rows, as the id of all guests; "
            "to count each of them, name a column of e-mail addresses with --id"
        )
    return is_guest


def _lie_apart(texts: pl.Series, is_suspect: Array) -> Array:
    """Whether each id is unlike those that are not suspect: a number among words, below zero, or far from the rest."""
    if not is_suspect.any():
        return is_suspect
    numbers = texts.cast(pl.Float64, strict=False).to_numpy()
    others = np.unique(numbers[~is_suspect & ~np.isnan(numbers)])
    if 2 * len(others) < len(texts) - is_suspect.sum() - texts.null_count() or len(others) < 2:
        return is_suspect
    reach = _GAPS_APART * np.diff(others).mean()
    return (numbers < others[0] - reach) | (numbers > others[-1] + reach) | ((numbers < 0) & (others[0] >= 0))
