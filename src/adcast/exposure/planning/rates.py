"""Clicks, spend, conversions and revenue, each as a recent rate for a unit of the measure before it."""

from typing import NamedTuple

import numpy as np

from adcast.core.arrays import Doubles
from adcast.exposure.forecasting.origins import PlansAsOf

_DAYS = 56


class _Rate(NamedTuple):
    per: tuple[str, ...]  # the first of these that is known of the ad
    half_life: float  # days
    prior: float  # an ad's own rate counts as much as that of its pool once it has had this many units
    late_days: int = 0  # are left out, since platforms go on adding to them


_RATES = {
    "clicks": _Rate(("exposure",), 3, 100),
    "spend": _Rate(("exposure",), 3, 20),
    "conversions": _Rate(("clicks", "exposure"), 14, 100, late_days=3),
    "revenue": _Rate(("clicks", "exposure"), 14, 100, late_days=3),
}


def per_impression(known: PlansAsOf) -> dict[str, Doubles]:
    """For each plan, how much of each measure an impression brings at the ad's usual bid. NaN if that is unknown."""
    rates = {"exposure": np.ones(len(known.plans))}
    has_past = ~np.isnan(known.past("exposure", _DAYS)).all(axis=1)
    for name, rate in _RATES.items():
        if name in known.history.daily:
            rates[name] = np.full(len(known.plans), np.nan)
            for per in (measure for measure in rate.per if measure in rates):
                if (lacking := np.isnan(rates[name])).any():
                    rates[name][lacking] = (_shrunken(known, name, per) * rates[per])[lacking]
            rates[name][has_past & np.isnan(known.past(name, _DAYS)).all(axis=1)] = np.nan
    del rates["exposure"]
    return rates


def _shrunken(known: PlansAsOf, name: str, per: str) -> Doubles:
    """Each ad's own rate, drawn toward that of the recent ads whose prices compare with its own."""
    count = known.history.pools.max() + 1
    all_amounts, all_units = (np.bincount(known.recent.pools, sums, count) for sums in _faded(known.recent, name, per))
    usual = np.divide(all_amounts, all_units, out=np.zeros(count), where=all_units > 0)[known.pools]
    amounts, units = _faded(known, name, per)
    return (amounts + _RATES[name].prior * usual) / (units + _RATES[name].prior)


def _faded(known: PlansAsOf, name: str, per: str) -> tuple[Doubles, Doubles]:
    """Sums over the days that have both measures. Late days keep a trace of weight, for an ad with no others."""
    rate = _RATES[name]
    days = np.arange(_DAYS)
    weights = np.where(days < rate.late_days, 1e-3, 0.5 ** (days / rate.half_life))
    amounts, units = known.past(name, _DAYS), known.past(per, _DAYS)
    has_both = ~np.isnan(amounts + units)
    return np.where(has_both, amounts, 0) @ weights, np.where(has_both, units, 0) @ weights
