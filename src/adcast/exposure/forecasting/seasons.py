"""Seasonality: the shape of the year and its peaks, from earlier years, and the user's own calendar of sales.

A day's season is how far that day of earlier years stood above the year around it, in logs. What stands far out of a
series' ordinary ups and downs is taken to come again. The rest counts as far as such wiggles have been seen to repeat.
It is learned for each pool of ads, and a large ad that has run for a year may differ from its pool.
"""

from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Indices
from adcast.exposure.averages import known_mean, known_median, moving_mean, robust_spread
from adcast.exposure.forecasting.weekdays import weekday_shares
from adcast.exposure.history import LONGEST_HORIZON, History

_YEAR_WEIGHTS = (4, 2, 1)  # of last year, and of those before it
_HALF_YEAR = 182
_LEVEL_STEP = 14  # days between those at which the year's level is worked out
_FEWEST_DAYS_OF_A_POOL, _FEWEST_DAYS_OF_AN_AD = 56, 170  # known within half a year of a day, for it to have a season
_MOST_ADS = 200  # the largest, that may have a season of their own
# Times a series' ordinary change, at which half of a deviation is taken to come again. Black Friday needs less.
_STANDING_OUT, _STANDING_OUT_IN_SEASON = 6, 2
_RESTLESS = 0.15  # the ordinary change of a pool, in logs, at which its season is half in doubt
_DOUBT_HALF_LIFE = 21  # days
_BLUR_DAYS = 11  # two moving means of this length move a day by about five, and seldom by ten
_LEAST_CHANGE = 0.02
_DEEPEST_DIP = -1.0  # a deeper one is more likely an outage than a season
_SURE_OF_A_DIP = 0.6
_REPEAT_IN_A_POOL, _REPEAT_BEYOND = 0.25, 0.1  # priors: the share of a small deviation that comes again
_REPEAT_SPREAD = 0.25
_REPEAT_DAYS = 21  # changes over this many days show it
# Days around a movable feast, which are matched with the same days around it in earlier years.
_AROUND_BLACK_FRIDAY, _AROUND_EASTER = np.arange(-21, 11), np.arange(-7, 4)
_SHOPPING_SEASON = np.arange(-21, 22)
_PEAK_WEEK = np.arange(-4, 5)  # around Black Friday; until a history has seen one, nothing says how high it goes
_DAYS_BEFORE_A_SALE = 28  # that it is set against


@dataclass
class Seasons:
    """Days run from the history's first to the furthest that can be forecast."""

    history: History
    daily: dict[str, Array]
    calendar: pl.DataFrame | None  # name, start and end in days since 1970, and lift
    _of_pools: dict[str, Doubles] = field(default_factory=dict)

    def lifts(self, measure: str, ads: Indices, days: Indices) -> Doubles:
        """In logs, for each ad's day."""
        rows, own = self._of_ads
        return self.of_pools(measure)[self.history.pools[ads], days] + own[rows[ads], days]

    def of_pools(self, measure: str) -> Doubles:
        """(pools, days). Conversions and revenue are often few, so they start from the season of what buys them."""
        if measure not in self._of_pools:
            totals = self.history.by_pool(self.daily[measure])
            prior = None
            if measure in ("conversions", "revenue"):
                prior = self.of_pools("spend" if "spend" in self.daily else "exposure")
            self._of_pools[measure] = self._learned(totals, prior, _FEWEST_DAYS_OF_A_POOL)
        return self._of_pools[measure]

    def doubt(self, pools: Indices, horizons: Indices) -> Doubles:
        """The share of a change of season that is not counted on, so many days from the origin.

        A restless account's peak may come a week sooner or later than last year's, and for near days that is all the
        difference. A steady account's is not doubted.
        """
        return self._restlessness_of_pools[pools] * 0.5 ** (horizons / _DOUBT_HALF_LIFE)

    @cached_property
    @np.errstate(invalid="ignore", divide="ignore")
    def _restlessness_of_pools(self) -> Doubles:
        totals = self.history.by_pool(self.daily["exposure"])
        logs = np.log(moving_mean(np.where(totals > 0, totals, np.nan), 7))
        return _restlessness(robust_spread(logs - np.roll(logs, _LEVEL_STEP, axis=1)))

    def last_year(self, values: Doubles) -> Doubles:
        """For each day, the value that each row had on the matching day a year before."""
        return self._on(values, self._earlier_days[0])

    @cached_property
    def unseen(self) -> Array:
        """(pools, days): whether a day may be a peak of which the history has seen nothing."""
        has_last_year = self.last_year(self.history.by_pool(self.daily["exposure"])) > 0
        is_peak = self._near_black_friday(_PEAK_WEEK)
        is_unseen = is_peak.copy()
        seen = {name for name, _, days in self._sales if days[0] < self.history.days}
        for name, lift, days in self._sales:
            is_unseen[days] = lift is None and name not in seen
        return is_unseen & ~(has_last_year & is_peak)

    @cached_property
    def is_sale(self) -> Array:
        """For each day, whether the user's calendar has it. Its date is known, so its lift is not in doubt."""
        return np.isin(self._days, [day for _, _, days in self._sales for day in days])

    @property
    def unlearned_sales(self) -> list[str]:
        """Those that state no lift, in a calendar that has no sale within the history."""
        if any(days[0] < self.history.days for _, _, days in self._sales):
            return []
        return [name for name, lift, _ in self._sales if lift is None]

    @cached_property
    def _of_ads(self) -> tuple[Indices, Doubles]:
        """Each ad's row, and those rows: what its season adds to its pool's. The last, for most ads, adds nothing."""
        exposure = self.daily["exposure"]
        largest = np.argsort(-np.nansum(exposure[:, -2 * _HALF_YEAR :], axis=1))[:_MOST_ADS]
        rows = np.full(len(exposure), -1)
        rows[largest] = np.arange(len(largest))
        prior = self.of_pools("exposure")[self.history.pools[largest]]
        own = self._learned(exposure[largest].astype(np.float64), prior, _FEWEST_DAYS_OF_AN_AD) - prior
        return rows, np.vstack((own, np.zeros(len(self._days))))

    @np.errstate(invalid="ignore", divide="ignore")
    def _learned(self, values: Doubles, prior: Doubles | None, fewest: int) -> Doubles:
        """The lifts of some series, as far as their own days move them from a `prior`, if there is one."""
        lifts = np.zeros((len(values), len(self._days))) if prior is None else prior
        has_a_year = (self._earlier_days[0] >= 0).any() and self.history.days >= fewest
        if not (has_a_year or self._sales):
            return lifts
        shares = weekday_shares(values)[:, np.arange(values.shape[1]) % 7]
        plain = np.where((values > 0) & (shares > 0), values / shares, np.nan)
        is_sale = self.is_sale
        if has_a_year:
            repeat = _REPEAT_IN_A_POOL if prior is None else _REPEAT_BEYOND
            ordinary = np.where(is_sale[: self.history.days], np.nan, plain)
            lifts = lifts + self._of_year(ordinary, np.where(is_sale, np.nan, lifts), fewest, repeat)
        return self._with_sales(plain, lifts, is_sale, prior is None)

    def _of_year(self, values: Doubles, prior: Doubles, fewest: int, repeat: float) -> Doubles:
        """What earlier years add to a prior."""
        smooth = np.log(moving_mean(values, 7, fewest=3))
        daily = np.log(values) - smooth
        logs = smooth + np.nan_to_num(
            _standing_out(daily, robust_spread(daily), _STANDING_OUT)
        )  # a peak keeps its edges
        deviations = np.maximum(logs - _level_of_year(smooth, fewest), _DEEPEST_DIP)
        change = robust_spread(smooth[:, _LEVEL_STEP:] - smooth[:, :-_LEVEL_STEP])
        years = np.array([self._on(deviations, days) for days in self._earlier_days])
        weights = np.reshape(_YEAR_WEIGHTS, (-1, 1, 1)) * np.isfinite(years)

        def over_years(parts: Doubles) -> Doubles:
            return np.nan_to_num(np.nansum(parts * weights, axis=0) / weights.sum(axis=0))

        gaps = years - np.nan_to_num(prior)
        in_season = self._near_black_friday(_SHOPPING_SEASON)
        large = _standing_out(gaps, change, np.where(in_season, _STANDING_OUT_IN_SEASON, _STANDING_OUT))
        large = over_years(large * np.where(years < -np.abs(gaps) / 2, _SURE_OF_A_DIP, 1))
        small = over_years(gaps) - large
        known = slice(self.history.days)
        lifts = np.where(in_season, large, 0)
        for part, share in ((large - lifts, 1.0), (small, repeat)):
            lifts += part * _repeating_shares(part[:, known], smooth - (prior + lifts)[:, known], share)
        return self._blurred(lifts, _restlessness(change)[:, None])

    def _blurred(self, lifts: Doubles, share: Doubles) -> Doubles:
        """With a `share` of each day spread over those around it, as it may come sooner or later than last year's.

        Black Friday's own week does not move.
        """
        factors = np.where(self._near_black_friday(_PEAK_WEEK), np.nan, np.exp(lifts))
        spread = moving_mean(moving_mean(factors, _BLUR_DAYS) + 0 * factors, _BLUR_DAYS)
        return np.where(np.isnan(factors), lifts, np.log((1 - share) * factors + share * spread))

    def _with_sales(self, values: Doubles, lifts: Doubles, is_sale: Array, is_first: bool) -> Doubles:
        """A sale adds what those of its name did, or else what all did. `is_first` says that no prior has done so."""
        known = slice(self.history.days)
        plain = values / np.exp(lifts[:, known])
        gaps = np.full(plain.shape, np.nan)  # of each day of a sale, against the weeks before it
        noise = np.full(plain.shape, np.nan)
        for _, _, days in self._sales:
            before = np.flatnonzero(~is_sale[known] & (self._days[known] < days[0]))[-_DAYS_BEFORE_A_SALE:]
            if len(before) and len(past := days[days < self.history.days]):
                base = known_median(plain[:, before])[:, None]
                gaps[:, past] = plain[:, past] / base
                noise[:, past] = robust_spread(np.log(plain[:, before] / base))[:, None]

        def seen_on(days: Array) -> Doubles:
            lift = np.log(known_mean(gaps[:, days], axis=1))
            error = known_mean(noise[:, days] ** 2, axis=1) / np.sqrt(np.isfinite(gaps[:, days]).sum(axis=1))
            return lift * lift**2 / (lift**2 + error * (1 if is_first else _STANDING_OUT) ** 2)

        of_all = np.nan_to_num(seen_on(is_sale[known]))
        found = lifts.copy()
        for name, stated, days in self._sales:
            namesakes = np.concatenate([own for other, _, own in self._sales if other == name])
            learned = seen_on(namesakes[namesakes < self.history.days])
            if stated is None or days[-1] < self.history.days:
                found[:, days] = lifts[:, days] + np.where(np.isnan(learned), of_all, learned)[:, None]
            elif is_first:
                found[:, days] = np.log(stated)
        return found

    @cached_property
    def _sales(self) -> list[tuple[str, float | None, Indices]]:
        """Each one's name, its stated lift, and its days."""
        sales = []
        for name, start, end, lift in () if self.calendar is None else self.calendar.iter_rows():
            dates = self._days + self.history.first_day
            if len(days := np.flatnonzero((start <= dates) & (dates <= end))):
                sales.append((name, lift, days))
        return sales

    @cached_property
    def _earlier_days(self) -> list[Indices]:
        """For each earlier year, the day that matches each day; -1 if the history does not have it."""
        found = []
        for back in range(1, len(_YEAR_WEIGHTS) + 1):
            earlier = self._days - round(365.25 * back)
            for year in self._years:
                for feast, around in ((_black_friday, _AROUND_BLACK_FRIDAY), (_easter, _AROUND_EASTER)):
                    now, then = self._day(feast(year)), self._day(feast(year - back))
                    days = np.isin(self._days, now + around)
                    earlier[np.isin(earlier, then + around) & ~days & (feast is _easter)] = -1  # it was Easter then
                    earlier[days] = self._days[days] + then - now
            found.append(np.where((earlier >= 0) & (earlier < self.history.days), earlier, -1))
        return found

    def _near_black_friday(self, around: Indices) -> Array:
        return np.isin(self._days, np.add.outer([self._day(_black_friday(year)) for year in self._years], around))

    @cached_property
    def _days(self) -> Indices:
        return np.arange(self.history.days + LONGEST_HORIZON)

    @property
    def _years(self) -> range:
        first, last = (date(1970, 1, 1) + timedelta(self.history.first_day + day) for day in (0, len(self._days)))
        return range(first.year, last.year + 1)

    def _day(self, when: date) -> int:
        return (when - date(1970, 1, 1)).days - self.history.first_day

    @staticmethod
    def _on(values: Doubles, days: Indices) -> Doubles:
        return np.where(days >= 0, values[:, days], np.nan)


def _restlessness(change: Doubles) -> Doubles:
    """From zero to one, for each series' ordinary change in logs."""
    return np.nan_to_num(change**2 / (change**2 + _RESTLESS**2))


def _black_friday(year: int) -> date:
    """The day after the fourth Thursday of November."""
    earliest = date(year, 11, 23)
    return earliest + timedelta((4 - earliest.weekday()) % 7)


def _easter(year: int) -> date:
    """The Sunday after the paschal full moon, by Gauss's rule for the years 1900 to 2199."""
    golden = year % 19
    moon = (19 * golden + 24) % 30  # days from 21 March
    moon -= moon == 29 or (moon == 28 and golden > 10)
    full_moon = date(year, 3, 21) + timedelta(moon)
    return full_moon + timedelta(7 - full_moon.isoweekday() % 7)


def _level_of_year(logs: Doubles, fewest: int) -> Doubles:
    """The median of the year around each day. It follows a trend or a lasting step, and no season."""
    levels = []
    for day in range(0, logs.shape[1] + _LEVEL_STEP, _LEVEL_STEP):
        year = logs[:, max(day - _HALF_YEAR, 0) : day + _HALF_YEAR]
        levels.append(np.where(np.isfinite(year).sum(axis=1) >= fewest, known_median(year), np.nan))
    before, after = (np.column_stack(levels)[:, np.arange(logs.shape[1]) // _LEVEL_STEP + step] for step in (0, 1))
    return np.where(np.abs(after - logs) < np.abs(before - logs), after, before)  # so that a step keeps its day


def _standing_out(deviations: Doubles, ordinary: Doubles, times: Array | float) -> Doubles:
    """Those far beyond so many `times` each row's `ordinary` size as they are, and those well within it as nothing."""
    odds = (deviations / (times * np.maximum(ordinary, _LEAST_CHANGE)[:, None])) ** 4
    return deviations * odds / (1 + odds)


def _repeating_shares(expected: Doubles, actual: Doubles, prior: float) -> Doubles:
    """(rows, 1): the slope of the changes that came in those that earlier years foretold, drawn toward a prior."""
    foretold, came = (own[:, _REPEAT_DAYS:] - own[:, :-_REPEAT_DAYS] for own in (expected, actual))
    foretold = np.where(np.isnan(came), 0, foretold)
    noise = np.fmax(robust_spread(came), _LEAST_CHANGE) ** 2 + np.max(foretold**2, axis=1) * _REPEAT_SPREAD**2
    weight = _REPEAT_DAYS * noise / _REPEAT_SPREAD**2  # that many changes overlap
    return ((np.nansum(foretold * came, axis=1) + weight * prior) / ((foretold**2).sum(axis=1) + weight)).clip(0, 1)[
        :, None
    ]
