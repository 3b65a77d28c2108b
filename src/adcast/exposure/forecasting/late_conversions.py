"""Conversions that have yet to arrive. Platforms credit one to the day of its click, so a report's last days are low.

Each of those days is topped up with the share that is missing, at the ad's own earlier rate (the Bornhuetter-Ferguson
method). Days on which tracking seems to have broken are filled in the same way.
"""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.exposure.averages import known_mean
from adcast.exposure.history import History

_LATE_DAYS = 14
_SETTLED_DAYS = 42  # before those, which give the rate
_FEWEST_SETTLED_DAYS = 7
_SURELY_LATE = 2.5  # standard deviations by which days must fall short
# From the third latest day back, what may be missing falls by this factor a day. A longer shortfall is a real one.
_ARRIVAL = 0.7
_POWER_OF_MORE = 0.5  # a day above an ad's level brings fewer conversions for each unit, and that is no delay
SILENT_DAYS = 7
_STOPPED_DAYS = 3  # a silence this long is the ad's own, and says nothing of how late the others' conversions are
_SURELY_BROKEN = 8  # conversions that were to be expected, in units of their own noise, where none came


@dataclass(frozen=True)
class Settled:
    """A history's daily measures, as they will be once all conversions are in."""

    daily: dict[str, Array]
    untracked: Array  # for each ad, whether it ran for its last days with no conversion, where many were to be expected
    missing: float  # the share of the last week's conversions that is still to come


@np.errstate(invalid="ignore", divide="ignore")
def settled(history: History) -> Settled:
    late_days = min(_LATE_DAYS, history.days - _FEWEST_SETTLED_DAYS)
    found = Settled(history.daily, np.zeros(len(history.pools), bool), 0.0)
    # Conversions come last, so that they speak for both if there are both.
    for name in (name for name in ("revenue", "conversions") if name in history.daily and late_days > 0):
        seen = _latest(history, name, late_days)
        is_late = np.arange(seen.shape[1]) < late_days
        has_had_any = np.asarray((history.daily[name] > 0).any(axis=1))
        expected = _expected(history, name, late_days, is_late)
        missing, untracked = _missing(history, seen, expected, has_had_any, late_days)
        expected = _expected(history, name, late_days, is_late | (missing > 0))  # a long silence is no rate either
        added = np.nan_to_num(missing * expected)
        values = history.daily[name].copy()
        values[:, -added.shape[1] :] += added[:, ::-1]
        share = added[~untracked, :7].sum() / np.nansum(expected[~untracked, :7])
        found = Settled(found.daily | {name: values}, untracked, float(np.nan_to_num(share)))
    return found


def _missing(
    history: History, seen: Doubles, expected: Doubles, has_had_any: Array, late_days: int
) -> tuple[Doubles, Array]:
    """The share of each ad's day that is missing, and which ads are untracked.

    An ad that has never converted, beside others that still do, has lost nothing: it may simply not convert.
    """
    missing = np.zeros(seen.shape)
    untracked, has_stopped = (_is_silent(seen, expected, days) & has_had_any for days in (SILENT_DAYS, _STOPPED_DAYS))
    for pool in range(history.pools.max() + 1):
        ads = history.pools == pool
        untracked[ads] |= _is_silent(*_summed(seen[ads], expected[ads]), SILENT_DAYS)
        tracked = ads & has_had_any & ~untracked & ~has_stopped
        missing[tracked] = _missing_shares(*_summed(seen[tracked], expected[tracked]), late_days)
    untracked &= np.nansum(expected[:, :SILENT_DAYS], axis=1) > 0
    silent = untracked | has_stopped
    missing[silent] = ~np.logical_or.accumulate(seen[silent] > 0, axis=1)
    return missing, untracked


def _latest(history: History, name: str, late_days: int) -> Doubles:
    """(ads, days): the late days and the settled ones before them, latest first."""
    return history.daily[name][:, : -late_days - _SETTLED_DAYS - 1 : -1].astype(np.float64)


def _expected(history: History, name: str, late_days: int, is_unsettled: Array) -> Doubles:
    """What each day's clicks would bring at the settled days' rate, or its spend if that is less."""
    amounts = _latest(history, name, late_days)
    causes: list[str] = [cause for cause in ("clicks", "spend") if cause in history.daily] or ["exposure"]
    guesses = []
    for cause in causes:
        units = _latest(history, cause, late_days) + 0 * amounts
        level = known_mean(np.where(is_unsettled, np.nan, units), axis=1, keepdims=True)
        units = np.fmin(units, level * (units / level) ** _POWER_OF_MORE + np.where(level > 0, 0, np.nan))
        own, of_own = (np.nansum(values * ~is_unsettled, axis=1) for values in (amounts, units))
        of_pool = (np.bincount(history.pools, own) / np.bincount(history.pools, of_own))[history.pools]
        guesses.append(units * np.where(of_own > 0, own / of_own, of_pool)[:, None])
    return np.fmin.reduce(guesses)


def _summed(seen: Doubles, expected: Doubles) -> tuple[Doubles, Doubles]:
    return np.nansum(seen + 0 * expected, axis=0, keepdims=True), np.nansum(expected, axis=0, keepdims=True)


def _dispersion(seen: Doubles, expected: Doubles) -> Doubles:
    """For each row, a day's variance over its mean. That of counting alone is one."""
    return np.fmax(np.nansum((seen - expected) ** 2, axis=1) / np.nansum(expected, axis=1), 1)


def _is_silent(seen: Doubles, expected: Doubles, days: int) -> Array:
    is_silence = ~np.logical_or.accumulate(seen > 0, axis=1)
    lost = np.nansum(expected * is_silence, axis=1)
    dispersion = _dispersion(np.where(is_silence, np.nan, seen), np.where(is_silence, np.nan, expected))
    return (is_silence.sum(axis=1) >= days) & (lost >= _SURELY_BROKEN * dispersion)


def _missing_shares(seen: Doubles, expected: Doubles, late_days: int) -> Doubles:
    """For each day, latest first. Less is missing of each earlier one, and nothing where chance explains the gap."""
    from scipy.optimize import isotonic_regression

    missing = np.zeros(seen.shape[1])
    if not len(days := np.flatnonzero(expected[0, :late_days] > 0)):
        return missing
    due = expected[0, days]
    shares = 1 - isotonic_regression(seen[0, days] / due, weights=due).x
    shares = shares.clip(0, _ARRIVAL ** np.maximum(days - 2, 0))
    dispersion = _dispersion(seen[:, late_days:], expected[:, late_days:])[0]
    if shares**2 @ due > _SURELY_LATE**2 * dispersion:
        missing[days] = shares
    return missing
