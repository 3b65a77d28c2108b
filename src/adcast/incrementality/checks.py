"""Whether the arms were drawn at random. If they were not, their difference is no lift.

Each check is made to fail at most one fair test in a thousand.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import warn
from adcast.data.cells.numbers import typed_number
from adcast.incrementality.arms import Arms
from adcast.incrementality.experiment import Experiment
from adcast.incrementality.options import for_each_arm
from adcast.incrementality.segments import Segments, segments_of
from adcast.metrics.uplift import shares_below

_FALSE_ALARMS = 0.001
_CROSS_FITTED = 2.0  # the most by which a variance grows when users who are alike by chance raise each other's scores
_FEWEST_EXPECTED = 5  # users in a cell, for a chi-squared test to hold
_USUAL_HOLDOUTS = (0.01, 0.02, 0.025, 0.03, 0.04, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 1 / 3, 0.4, 0.5)
_NEARLY_EVEN = (
    1.45  # the largest arm over the smallest. Up to here, an even split that lost users is the likelier story
)


@dataclass(frozen=True)
class ArmCheck:
    name: str
    passed: bool | None  # None if it could not be made
    message: str


def check_arms(experiment: Experiment, split: Any) -> Iterator[ArmCheck]:
    yield _sizes(experiment.arms, split)
    yield _traits(segments_of(experiment.users, experiment.earlier), experiment.arms)
    for outcome in experiment.outcomes:
        if np.isnan(outcome.values).any():
            yield _attrition(outcome.name, np.isnan(outcome.values), experiment.arms)


def enforced(checks: Iterable[ArmCheck], force: bool) -> list[ArmCheck]:
    done = []
    for check in checks:
        if check.passed is False and not force:
            raise AdcastError(check.message)
        if check.passed is False:
            warn(check.message)
        done.append(check)
    return done


def _sizes(arms: Arms, split: Any) -> ArmCheck:
    """For a sample ratio mismatch. Without the split that was meant, a usual one will do."""
    name, sizes = "sizes of the arms", arms.sizes
    named = zip(arms.names, sizes, strict=True)
    found = ", ".join(f"{quoted(arm)} {size:,} ({size / sizes.sum():.1%})" for arm, size in named)
    options = [_shares_in(split, arms)] if split is not None else _usual_splits(len(sizes))
    fitting = [shares for shares in options if _fit(sizes, shares) >= _FALSE_ALARMS]
    if fitting:
        best = max(fitting, key=lambda shares: _fit(sizes, shares))
        return ArmCheck(name, True, f"the arms fit a split of {_in_words(best)}: {found}")
    if split is None and sizes.max() > _NEARLY_EVEN * sizes.min():
        message = f"the arms fit no usual split, so their sizes are not checked: {found}; name it with --split"
        warn(message)
        return ArmCheck(name, None, message)
    way_out = f". If this split was meant, say --split {_in_words(sizes / sizes.sum())}" if split is None else ""
    return ArmCheck(
        name,
        False,
        f"the arms are of the wrong size for a split of {_in_words(options[0])}, by more than chance: {found}. "
        f"Users were lost or added unevenly, so the arms cannot be compared{way_out}",
    )


def _shares_in(split: Any, arms: Arms) -> Doubles:
    if isinstance(split, dict):
        parts = for_each_arm(split, arms.names, "split")
    else:
        parts = list(split) if isinstance(split, list | tuple) else re.split("[/:]", str(split))
    shares = np.array([typed_number(str(part).strip().removesuffix("%")) for part in parts])
    if len(parts) == 1 and 0 < (held := typed_number(parts[0])) < 1:
        return _with_holdout(held, len(arms.names))
    if len(shares) != len(arms.names) or not (shares > 0).all():
        raise AdcastError(
            f"split has a share for each of the {len(arms.names)} arms, the control's first, such as "
            f"{_in_words(_with_holdout(0.1, len(arms.names)))}; not {quoted(split)}"
        )
    shares /= shares.sum()
    if not isinstance(split, dict):  # people write 90/10 as often as 10/90, so the largest goes to the largest arm
        shares = np.sort(shares)[arms.sizes.argsort().argsort()]
    return shares


def _with_holdout(share: float, count: int) -> Doubles:
    return np.append(share, np.full(count - 1, (1 - share) / (count - 1)))


def _usual_splits(count: int) -> list[Doubles]:
    """The even one comes first. Three arms may have any whole tenths."""
    holdouts = [_with_holdout(own, count) for share in _USUAL_HOLDOUTS for own in (share, 1 - share)]
    cuts = itertools.combinations(range(1, 10), 2) if count == 3 else ()
    return [np.full(count, 1 / count), *holdouts, *(np.diff([0, *cut, 10]) / 10 for cut in cuts)]


def _fit(sizes: Indices, shares: Doubles) -> float:
    expected = shares * sizes.sum()
    return float(chdtrc(len(sizes) - 1, ((sizes - expected) ** 2 / expected).sum()))


def _in_words(shares: Doubles) -> str:
    return "/".join(f"{100 * share:.{3 if np.ptp(shares) < 1e-9 else 4}g}" for share in shares)


def _traits(all_segments: Iterable[Segments], arms: Arms) -> ArmCheck:
    """Each trait against the arms, with Bonferroni's correction for their number."""
    name, tests, columns = "traits of the arms", 0, set()
    least, example = 1.0, ("", "")
    for segments in all_segments:
        counts = _counts(segments.codes, len(segments.names), arms)
        chances = [_independence(counts)]
        if segments.is_ordered:
            chances.append(_equal_means(segments.codes.astype(np.float64), arms))
        tests += len(chances)
        columns.add(segments.column)
        if min(chances) < least:
            least, example = min(chances), (segments.column, _largest_gap(counts, segments, arms))
    if not tests:
        return ArmCheck(name, None, "there are no earlier traits to compare the arms by")
    if least * tests >= _FALSE_ALARMS:
        return ArmCheck(name, True, f"the arms are alike in {len(columns):,} earlier trait{'s' * (len(columns) > 1)}")
    column, gap = example
    return ArmCheck(
        name,
        False,
        f"{quoted(column)} predicts the arm{gap}. So the arms were not drawn at random, and their difference is no "
        f"lift. If that column was measured after the test began, leave it out with --ignore {quoted(column)}",
    )


def check_expectations(expected: Doubles, outcome: str, arms: Arms, outcomes: int) -> Iterator[ArmCheck]:
    """Traits may be even one by one and uneven together. What matters is whether they foretell the same in each arm."""
    if _equal_means(shares_below(expected), arms, _CROSS_FITTED) * outcomes < _FALSE_ALARMS:
        yield ArmCheck(
            "traits of the arms, together",
            False,
            f"together the traits predict the arm: by them alone, one arm was bound to have more of {quoted(outcome)}. "
            "So the arms were not drawn at random, or a column was measured after the test began and needs --ignore",
        )


def _attrition(outcome: str, is_missing: Array, arms: Arms) -> ArmCheck:
    name, counts = f"missing values of {outcome}", _counts(is_missing.astype(np.int64), 2, arms)
    shares = ", ".join(
        f"{part:.1%} of {quoted(arm)}" for arm, part in zip(arms.names, counts[1] / arms.sizes, strict=True)
    )
    if _independence(counts) >= _FALSE_ALARMS:
        return ArmCheck(name, True, f"{quoted(outcome)} is missing about as often in each arm: {shares}")
    return ArmCheck(
        name,
        False,
        f"{quoted(outcome)} is missing more often in one arm: {shares}. Those who are left cannot be compared; "
        "if an empty cell means zero, say --set blank=zero",
    )


def _counts(codes: Array, segments: int, arms: Arms) -> Indices:
    """(segments, arms)"""
    count = len(arms.names)
    return np.bincount(codes * count + arms.of_users, minlength=segments * count).reshape(segments, count)


def _independence(counts: Indices) -> float:
    """Pearson's p-value, with the segments that are too small for it taken together."""
    shares = counts.sum(axis=0) / counts.sum()
    is_small = counts.sum(axis=1) * shares.min() < _FEWEST_EXPECTED
    counts = np.vstack((counts[~is_small], counts[is_small].sum(axis=0)))
    counts = counts[counts.sum(axis=1) * shares.min() >= _FEWEST_EXPECTED]
    if len(counts) < 2 or not counts.sum(axis=0).all():
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(chdtrc((len(counts) - 1) * (len(shares) - 1), ((counts - expected) ** 2 / expected).sum()))


def _equal_means(values: Doubles, arms: Arms, inflation: float = 1.0) -> float:
    """The p-value of an analysis of variance. It is 1 where too few users differ from the rest for that to hold."""
    unusual = np.mean(values != np.median(values)) * arms.sizes.min()
    if unusual < 2 * _FEWEST_EXPECTED:
        return 1.0
    totals = np.bincount(arms.of_users, values - values.mean())
    return float(chdtrc(len(arms.names) - 1, (totals**2 / arms.sizes).sum() / (inflation * values.var())))


def _largest_gap(counts: Indices, segments: Segments, arms: Arms) -> str:
    shares = counts / arms.sizes
    segment = int(np.ptp(shares, axis=1).argmax())
    most, least = int(shares[segment].argmax()), int(shares[segment].argmin())
    value = f"is {quoted(segments.names[segment])}" if segments.names[segment] else "has one value"
    return (
        f": it {value} for {shares[segment, most]:.1%} of {quoted(arms.names[most])}, "
        f"and for {shares[segment, least]:.1%} of {quoted(arms.names[least])}"
    )
