"""Columns that plainly differ from training: now all missing, all unseen, or on another scale.

Such a column is a fault in how the rows were made, and not drift. Ordinary later rows must pass, and so must the
rows of one ad or one site, which may lie in any corner of what training saw.
"""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles, Keys
from adcast.core.errors import listing
from adcast.core.keys import MISSING
from adcast.core.rows import Rows, places
from adcast.core.schema import Schema
from adcast.scoring.scorer import Scorer

FEWEST_ROWS = 50  # with fewer, chance could do any of this
_SAMPLE_ROWS = 200  # of each chunk
_NEARLY_ALL = 0.98
_MOST = 0.5
_FEW_IN_COMMON = 0.1  # the share of values that training's rows also have, at most, if a column is spelled anew
# A number is on another scale if most values are beyond training's tails, and this many times from its median.
_TAIL = 0.025
_TIMES_THE_MEDIAN = 5
_TIMES_THE_EXTREME = 2  # in a slice, they must be this far beyond every value of training

_MISSING, _UNSEEN, _RESCALED = "all missing", "all unseen", "on another scale"


def spread_sample(rows: Rows) -> Rows:
    """Enough of a chunk's rows to tell, from all over it."""
    if len(rows) <= _SAMPLE_ROWS:
        return rows
    return rows.take(np.linspace(0, len(rows) - 1, _SAMPLE_ROWS).astype(np.int64))


def described(mismatches: dict[str, str]) -> str:
    names = {how: [name for name in mismatches if mismatches[name] == how] for how in mismatches.values()}
    return "; ".join(f"{listing(some)} {'is' if len(some) == 1 else 'are'} {how}" for how, some in names.items())


@dataclass(frozen=True)
class _Bounds:
    """For each number, the sizes between which most values should lie."""

    low: Doubles
    high: Doubles

    def passed_by(self, sizes: Doubles) -> Array:
        known = (sizes > 0).sum(axis=0)
        beyond = np.maximum((sizes < self.low).sum(axis=0), (sizes > self.high).sum(axis=0))
        return (known >= _MOST * FEWEST_ROWS) & (beyond > _MOST * known)


class Expectations:
    """What a model's sample of training rows says of later ones."""

    def __init__(self, scorer: Scorer, schema: Schema, reference: Rows) -> None:
        self.scorer = scorer
        self.reference = reference
        self.columns = schema.inputs.without([schema.position or ""])
        self.amounts = tuple(name for name in self.columns.numbers if schema[name].kind != "time")
        filled = self._filled(reference)
        self.share_missing = {name: 1 - count / max(len(reference), 1) for name, count in filled.items()}
        # A side table's columns are empty for any key that it lacks, which the share of matches reports.
        self.usually_filled = [name for name in filled if self.share_missing[name] < _MOST and not schema[name].side]
        # Whole numbers such as a day's move on to new values, so they are judged as amounts alone.
        unseen = scorer.unseen(reference)
        texts = (name for name in filled if name in unseen and schema[name].kind != "both")
        self.usually_known = [name for name in texts if unseen[name] < _MOST * filled[name]]
        least, low, median, high, most = _quantiles(self._sizes(reference), (0, _TAIL, 0.5, 1 - _TAIL, 1))
        self.usual = _Bounds(np.minimum(low, median / _TIMES_THE_MEDIAN), np.maximum(high, median * _TIMES_THE_MEDIAN))
        self.extreme = _Bounds(least / _TIMES_THE_EXTREME, most * _TIMES_THE_EXTREME)

    def mismatches(self, rows: Rows) -> dict[str, str]:
        """The columns that plainly differ, and how. The rows have been joined to the side tables."""
        if min(len(rows), len(self.reference)) < FEWEST_ROWS:
            return {}
        filled = self._filled(rows)
        missing = [name for name in self.usually_filled if not filled[name]]
        sizes = self._sizes(rows)
        rescaled = self.usual.passed_by(sizes)
        if (missing or rescaled.any()) and (share := self._share_of_slice(rows)) < _MOST:
            # Training's own rows of this slice may be the ones that lacked the column.
            missing = [name for name in missing if self.share_missing[name] <= _MOST * share]
            rescaled &= self.extreme.passed_by(sizes)
        found = dict.fromkeys(missing, _MISSING) | dict.fromkeys(self._all_unseen(rows, filled), _UNSEEN)
        return found | {self.amounts[place]: _RESCALED for place in np.flatnonzero(rescaled)}

    def _all_unseen(self, rows: Rows, filled: dict[str, int]) -> list[str]:
        unseen = self.scorer.unseen(rows) if self.usually_known else {}
        telling = (name for name in self.usually_known if filled[name] >= _MOST * FEWEST_ROWS)
        suspects = (name for name in telling if unseen[name] >= _NEARLY_ALL * filled[name])
        return [name for name in suspects if _are_replaced(_keys(self.reference, name), _keys(rows, name))]

    def _share_of_slice(self, rows: Rows) -> float:
        """If all the rows have one value of some category, its share in training. Otherwise 1."""
        shares = [1.0]
        for name in rows.layout.categories:
            keys = rows.key_column(name)
            if keys[0] != MISSING and (keys == keys[0]).all() and name in self.reference.layout.categories:
                shares.append(float(np.mean(self.reference.key_column(name) == keys[0])))
        return min(shares)

    def _filled(self, rows: Rows) -> dict[str, int]:
        """For each column, the rows that have a value."""
        rows = rows.select(self.columns)
        counts = [(rows.keys != MISSING).sum(axis=0), (~np.isnan(rows.numbers)).sum(axis=0)]
        if self.columns.lists:
            counts.append((rows.lists.lengths > 0).sum(axis=0))
        names = self.columns.categories + self.columns.numbers + self.columns.lists
        return dict(zip(names, np.concatenate(counts).tolist(), strict=True))

    def _sizes(self, rows: Rows) -> Doubles:
        """The amounts without their signs. Zero is the same on every scale, so it is NaN."""
        sizes = np.abs(rows.numbers[:, places(self.amounts, rows.layout.numbers)])
        return np.where(sizes > 0, sizes, np.nan)


def _quantiles(sizes: Doubles, shares: tuple[float, ...]) -> Doubles:
    """(shares, columns). NaN for a column with too few values."""
    found = np.full((len(shares), sizes.shape[1]), np.nan)
    enough = (sizes > 0).sum(axis=0) >= _MOST * FEWEST_ROWS
    if enough.any():
        found[:, enough] = np.nanquantile(sizes[:, enough], shares, axis=0)
    return found


def _keys(rows: Rows, name: str) -> Keys:
    if name in rows.layout.lists:
        return rows.list_column(name).values
    keys = rows.key_column(name)
    return keys[keys != MISSING]


def _are_replaced(before: Keys, after: Keys) -> bool:
    """Whether the values are new and about as varied as they were. Those of a few new ads are only new."""
    count = min(len(before), len(after))
    usual_variety = len(np.unique(before[:count]))
    is_varied = len(np.unique(after)) > max(_MOST * usual_variety, 1)
    return is_varied and bool(np.isin(after, before).mean() < _FEW_IN_COMMON)
