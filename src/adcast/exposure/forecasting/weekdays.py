"""What weekdays and public holidays do to each ad, as far as the days before an origin show it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from adcast.core.arrays import Array, Doubles, Indices
from adcast.exposure.averages import known_mean
from adcast.exposure.history import History, windows

_WEEKS = 12  # that a weekday's lift is learned from
_HALF_WEEK = 3  # a day is compared with the week around it, so the last three days cannot be yet
_LARGEST_LIFT = 2.0  # in logs; one wild day counts for no more
_LEAST_VARIANCE = 1e-4
_SIZEABLE = 20  # impressions a day at which an ad has half of a large one's say in the account's pattern
_FURTHEST_DAY = 366
_SUNDAY = 6
_SUNDAY_LIKENESS = 0.5  # until the history shows otherwise, a holiday is half way from its weekday to a Sunday
_PRIOR_HOLIDAYS = 0.5  # that likeness counts as this many holidays
_ACCOUNT_HOLIDAYS = 1.0  # and the account's lift as this many of an ad's own


@dataclass
class Calendar:
    """Lifts are in logs."""

    history: History
    country: str | None

    @cached_property
    def holidays(self) -> Array:
        """Whether each day is one, from the history's first to the furthest that can be forecast."""
        dates = np.arange(self.history.days + _FURTHEST_DAY) + self.history.first_day
        if self.country is None:
            return np.zeros(len(dates), bool)
        import holidays

        country, _, region = self.country.partition("-")
        listed = holidays.country_holidays(country, region or None)
        return np.array([date in listed for date in dates.astype("datetime64[D]").tolist()])

    def lifts(self, ads: Indices, origins: Indices) -> Doubles:
        """(ads, 14): the lift of each weekday from Monday on, and then of a holiday that falls on each."""
        own, account = self._deviations
        of_account = _shrunk(self._by_weekday(account, np.zeros_like(ads), origins), 0)
        weekdays = _shrunk(self._by_weekday(own, ads, origins), of_account)
        if self.country is None:
            return np.hstack((weekdays, weekdays))
        assumed = _SUNDAY_LIKENESS * (weekdays[:, [_SUNDAY]] - weekdays)
        return np.hstack((weekdays, weekdays + self._holiday_lifts(ads, origins, assumed)))

    def kinds(self, days: Indices) -> Indices:
        """Each day's column in `lifts`."""
        return self.history.weekday(days) + 7 * self.holidays[days.clip(0)]

    @cached_property
    def _deviations(self) -> tuple[Array, Array]:
        """Each ordinary day against the week around it, for each ad and for the account."""
        exposure = self.history.daily["exposure"]
        logs = np.where(self.holidays[: self.history.days], np.nan, np.log1p(exposure))
        padded = np.pad(logs, ((0, 0), (_HALF_WEEK,) * 2), constant_values=np.nan)
        around = sliding_window_view(padded, 7, axis=1).mean(axis=2)
        running = sliding_window_view(padded > 0, 7, axis=1).sum(axis=2, dtype=np.int8) > _HALF_WEEK
        own = np.where(running, (logs - around).clip(-_LARGEST_LIFT, _LARGEST_LIFT), np.nan)
        return own, _of_account(own, np.expm1(around))[None]

    def _by_weekday(self, deviations: Array, rows: Indices, origins: Indices) -> Doubles:
        """(rows, weeks, 7), from Monday on."""
        known_until = origins - _HALF_WEEK
        weeks = windows(deviations, rows, known_until, 7 * _WEEKS).reshape(len(rows), _WEEKS, 7)
        lags = (self.history.weekday(known_until - 1)[:, None] - np.arange(7)) % 7
        return np.take_along_axis(weeks, lags[:, None], axis=2)

    def _holiday_lifts(self, ads: Indices, origins: Indices, assumed: Doubles) -> Doubles:
        """Past holidays against the same weekday of the two weeks before, drawn toward the account's and `assumed`."""
        is_holiday = self.holidays[: self.history.days]
        days = np.flatnonzero(is_holiday)
        days = days[(days >= 14) & (self.history.weekday(days) < _SUNDAY - 1)]
        logs = np.log1p(self.history.daily["exposure"])
        usual = known_mean(np.where(is_holiday, np.nan, logs)[:, days[:, None] - np.array([7, 14], np.int64)], axis=2)
        seen = np.where(usual > 0, (logs[:, days] - usual).clip(-_LARGEST_LIFT, _LARGEST_LIFT), np.nan)
        is_past = days < origins[:, None]

        def drawn(values: Array, prior: Doubles, weight: float) -> Doubles:
            past = np.where(is_past, values, np.nan)
            count = np.isfinite(past).sum(axis=1, keepdims=True)
            return (np.nansum(past, axis=1, keepdims=True) + weight * prior) / (count + weight)

        of_account = drawn(_of_account(seen, np.expm1(usual)), assumed, _PRIOR_HOLIDAYS)
        is_weekend = np.arange(7) >= _SUNDAY - 1
        return np.where(is_weekend, assumed, drawn(seen[ads], of_account, _ACCOUNT_HOLIDAYS))


@np.errstate(invalid="ignore")
def _of_account(values: Array, sizes: Array) -> Array:
    """Each day's mean over the ads, in which small ones count for less."""
    weights = np.where(np.isnan(values), 0, sizes / (sizes + _SIZEABLE))
    return np.nansum(values * weights, axis=0) / weights.sum(axis=0)


def _shrunk(weeks: Doubles, prior: Doubles | float) -> Doubles:
    """Each weekday's mean, drawn toward `prior` by as much as noise explains the gap between them."""
    counts = np.isfinite(weeks).sum(axis=1)
    means = known_mean(weeks, axis=1)
    freedom = np.maximum(counts - 1, 0).sum(axis=1)
    variance = np.nansum((weeks - means[:, None]) ** 2, axis=(1, 2)) / np.maximum(freedom, 1) + _LEAST_VARIANCE
    noise = variance[:, None] / np.maximum(counts, 1)
    gaps = np.nan_to_num(means - prior)
    signal = np.maximum((gaps**2 - noise).mean(axis=1), 0) * (freedom > 0)
    return prior + gaps * signal[:, None] / (signal[:, None] + noise)
