"""The id under which a shop files everyone who bought with no account. It is a crowd, and not a user."""

import numpy as np
import polars as pl

from adcast.audience.matching.contacts import texts_of
from adcast.core.arrays import Array
from adcast.core.errors import listing
from adcast.core.findings import warn
from adcast.data.events.histories import Histories

_WORDS = r"(?i)^\(?(?:guest|gast|anonymous|anon|unknown|undefined|not set|walk.?in)(?: customer| user| checkout)?\)?$"
_NUMBERS = r"^(?:0|-1|[0-]{8,})$"  # which may also be someone's id,
_TIMES_THE_BUSIEST = 2  # unless it has this many times the events of any other


def guests_among(ids: pl.Series, histories: Histories, name: str) -> Array:
    """Whether each of the users' ids is such a one."""
    texts = texts_of(ids)
    is_word, is_number = (texts.str.contains(pattern).fill_null(False).to_numpy() for pattern in (_WORDS, _NUMBERS))
    if not (histories.logs and (is_word | is_number).any()):
        return is_word
    counts = np.sum([log.counts(histories.users) for log in histories.logs], axis=0)
    is_guest = is_word | (is_number & (counts > _TIMES_THE_BUSIEST * counts[~(is_word | is_number)].max(initial=0)))
    if is_guest.any():
        warn(
            f"{name}: left out {listing(texts.filter(is_guest))}, with {counts[is_guest].sum():,} events, as the id of "
            "all guests; to count each of them, name a column of e-mail addresses with --id"
        )
    return is_guest
