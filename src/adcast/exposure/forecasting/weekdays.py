"""What weekdays and public holidays do to each ad, as far as the days before a forecast origin show it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.exposure.averages import known_mean, known_median, moving_mean
from adcast.exposure.history import LONGEST_HORIZON, History, windows

_WEEKS = 12  # that a weekday's lift is learned from
_HALF_WEEK = 3  # a day is compared with the week around it, so the last three days cannot be yet
_LARGEST_LIFT = 2.0  # in logs; one wild day counts for no more
_LARGEST_SHARE = 4  # likewise, for a day against the mean of its week
_LEAST_VARIANCE = 1e-4
_SIZEABLE = 20  # impressions a day at which an ad has half of a large one's say in the account's pattern
_SUNDAY = 6
_SUNDAY_LIKENESS = 0.5  # until the history shows otherwise, a holiday is half way from its weekday to a Sunday
_PRIOR_HOLIDAYS = 0.5  # that likeness counts as this many holidays
_ACCOUNT_HOLIDAYS = 1.0  # and the account's lift as this many of an ad's own


@dataclass
class Weekdays:
    """An ad's pattern is drawn toward its account's, and that of another measure toward that of impressions."""

    history: History
    daily: dict[str, Array]
    country: str | None
    _deviations: dict[str, tuple[Array, Array]] = field(default_factory=dict)

    @cached_property
    def holidays(self) -> Array:
        """Whether each day is one, from the history's first to the furthest that can be forecast."""
        dates = np.arange(self.history.days + LONGEST_HORIZON) + self.history.first_day
        if self.country is None:
            return np.zeros(len(dates), bool)
        import holidays

        country, _, region = self.country.partition("-")
        listed = holidays.country_holidays(country, region or None)
        return np.array([date in listed for date in dates.astype("datetime64[D]").tolist()])

    def lifts(self, measure: str, ads: Indices, origins: Indices) -> Doubles:
        """(ads, 14), in logs: the lift of each weekday from Monday on, and then of a holiday that falls on each."""
        shares = 1 + sum(self._pattern(name, ads, origins) for name in dict.fromkeys(("exposure", measure)))
        weekdays = np.log(np.maximum(shares, np.exp(-_LARGEST_LIFT)))
        if self.country is None:
            return np.hstack((weekdays, weekdays))
        assumed = _SUNDAY_LIKENESS * (weekdays[:, [_SUNDAY]] - weekdays)
        return np.hstack((weekdays, weekdays + self._holiday_lifts(ads, origins, assumed)))

    def kinds(self, days: Indices) -> Indices:
        """Each day's column in `lifts`."""
        return self.history.weekday(days) + 7 * self.holidays[days.clip(0)]

    def _pattern(self, measure: str, ads: Indices, origins: Indices) -> Doubles:
        """(ads, 7): how far each weekday is above its week, as a share. For another measure, beyond impressions."""
        own, account = self._deviations_of(measure)
        distinct, places = np.unique(origins, return_inverse=True)
        of_account = _shrunk(self._by_weekday(account, np.zeros_like(distinct), distinct), 0)
        return _shrunk(self._by_weekday(own, ads, origins), of_account[places])

    @np.errstate(invalid="ignore", divide="ignore")
    def _deviations_of(self, measure: str) -> tuple[Array, Array]:
        """Each ordinary day with impressions against the week around it, for each ad and for the account."""
        if measure not in self._deviations:
            exposure = self.daily["exposure"]
            is_usable = (exposure > 0) & ~self.holidays[: self.history.days]
            values = np.where(is_usable, self.daily[measure], np.nan)
            own = np.minimum(values / moving_mean(values, 7, fewest=_HALF_WEEK + 1), _LARGEST_SHARE) - 1
            own[:, :_HALF_WEEK] = np.nan
            if measure != "exposure":
                own -= self._deviations_of("exposure")[0]
            self._deviations[measure] = own, _of_account(own, moving_mean(exposure, 7))[None]
        return self._deviations[measure]

    def _by_weekday(self, deviations: Array, rows: Indices, origins: Indices) -> Doubles:
        """(rows, weeks, 7), from Monday on."""
        known_until = origins - _HALF_WEEK
        weeks = windows(deviations, rows, known_until, 7 * _WEEKS).reshape(len(rows), _WEEKS, 7)
        lags = (self.history.weekday(known_until - 1)[:, None] - np.arange(7)) % 7
        return np.take_along_axis(weeks, lags[:, None], axis=2)

    @cached_property
    def _past_holidays(self) -> tuple[Indices, Array, Array]:
        """Those on working days, with each ad's lift and the account's against that weekday in the two weeks before."""
        is_holiday = self.holidays[: self.history.days]
        days = np.flatnonzero(is_holiday)
        days = days[(days >= 14) & (self.history.weekday(days) < _SUNDAY - 1)]
        logs = np.log1p(self.daily["exposure"])
        base = known_mean(np.where(is_holiday, np.nan, logs)[:, days[:, None] - np.array([7, 14], np.int64)], axis=2)
        seen = np.where(base > 0, (logs[:, days] - base).clip(-_LARGEST_LIFT, _LARGEST_LIFT), np.nan)
        return days, seen, _of_account(seen, np.expm1(base))

    def _holiday_lifts(self, ads: Indices, origins: Indices, assumed: Doubles) -> Doubles:
        """An ad's past holidays, drawn toward the account's, and those toward `assumed`."""
        days, of_ads, of_account = self._past_holidays
        is_past = days < origins[:, None]

        def drawn(values: Array, prior: Doubles, weight: float) -> Doubles:
            past = np.where(is_past, values, np.nan)
            count = np.isfinite(past).sum(axis=1, keepdims=True)
            return (np.nansum(past, axis=1, keepdims=True) + weight * prior) / (count + weight)

        learned = drawn(of_ads[ads], drawn(of_account, assumed, _PRIOR_HOLIDAYS), _ACCOUNT_HOLIDAYS)
        return np.where(np.arange(7) >= _SUNDAY - 1, assumed, learned)


@np.errstate(invalid="ignore", divide="ignore")
def weekday_shares(values: Doubles) -> Doubles:
    """(rows, 7): a typical day against its week, for each weekday from that of the first column on."""
    shares = np.pad(values / moving_mean(values, 7, fewest=7), ((0, 0), (0, 7)), constant_values=np.nan)
    typical = np.nan_to_num(np.column_stack([known_median(shares[:, day::7]) for day in range(7)]), nan=1)
    return np.nan_to_num(typical / typical.mean(axis=1, keepdims=True), nan=1)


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
