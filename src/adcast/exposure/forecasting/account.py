"""The account's own forecast, to which its ads' are reconciled, and the part of it that is of ads yet to be created.

A sum of ads' forecasts runs low: it knows that ads end but not that others replace them, and each leans toward its
median. So each pool's total is also forecast as one series, from its recent level, its long one and last year's. From
rolling origins comes the share of it that went to ads that were not yet running. The rest is what today's ads share.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.saved import saved
from adcast.exposure.averages import fading_mean, jumping_mean, known_mean, known_median, moving_mean, robust_spread
from adcast.exposure.forecasting.ad_model import AdModel
from adcast.exposure.forecasting.evidence import Evidence
from adcast.exposure.forecasting.examples import running
from adcast.exposure.forecasting.rules import FEW_DAYS, known_first
from adcast.exposure.forecasting.seasons import Seasons
from adcast.exposure.forecasting.weekdays import weekday_shares
from adcast.exposure.history import LONGEST_HORIZON, carried_forward, windows

_WEEKS = 13  # that are tried; later ones are like the last
_ALL_WEEKS = LONGEST_HORIZON // 7 + 1
_LONG_DAYS = 91
_GROWTH_DAYS = 182
_SETTLING_DAYS = 11  # a new level has settled once it has held for most of these
_ORIGIN_STEP = 4  # days
_MOST_ORIGINS = 120
# The weights of the last few days, the level since the last jump, the last week, the last quarter and last year: for
# the first week, the second, and later ones. One account has too few independent weeks to learn them from.
_WEIGHTS = np.array([[0.2, 0.25, 0.1, 0.15, 0.3], [0.1, 0.2, 0.1, 0.2, 0.4], [0.1, 0.15, 0.1, 0.25, 0.4]])
# A gap from the long level of this many times its ordinary size is taken as half a lasting change.
_LASTING_GAP = 5
_LARGEST_SURPRISE = 2  # a week above this many times its forecast counts for no more in the growth
# Against the sum of the ads, for the same weeks. That knows the next few days better, and the total the long run.
_SAY_OF_TOTAL = (0.1, 0.35, 0.7)
_FACTOR_RANGE = (1 / 3, 3)
_FEWEST_INDEPENDENT = 1.5  # trials of a week
_MEAN_TO_MEDIAN = 2  # the most that growth's mean may be of its median
_LEAST_NEW_SHARE = 0.005
_MOST_ADS = 600  # whose forecasts are added up; more are sampled by their size
NEW_RANGE = (0.3, 1.9)  # the bounds of the part of new ads, as factors on its mean


@saved("exposure.account")
@dataclass(frozen=True)
class AccountForecast:
    """By measure, (pools, horizon). A log has none, since it is of a whole market."""

    factors: dict[str, Doubles] = field(default_factory=dict)  # on the forecasts of ads that have run
    new: dict[str, Doubles] = field(default_factory=dict)  # the means of the ads that are yet to be created

    @classmethod
    @np.errstate(invalid="ignore", divide="ignore")
    def fit(cls, evidence: Evidence, model: AdModel, seed: int) -> "AccountForecast":
        history = evidence.history
        is_running = running(history)
        if not history.is_report or not is_running[:, -1].any():
            return cls()
        of_ads = _sums_of_ads(evidence, model, np.flatnonzero(is_running[:, -1]), seed)
        say = np.array(_SAY_OF_TOTAL)[np.arange(_WEEKS).clip(0, 2)]
        factors: dict[str, Doubles] = {}
        new: dict[str, Doubles] = {}
        for name in [name for name in of_ads if name not in ("conversions", "revenue")]:
            total, new_share = _total(evidence, name, is_running)
            of_old = _by_week(total * (1 - new_share))[:, :_WEEKS]
            weekly = _by_week(of_ads[name])
            ratios = np.nan_to_num(of_old / weekly, nan=1, posinf=1).clip(*_FACTOR_RANGE)
            # What ads that have all but stopped cannot bring is left to those that will take their place.
            beyond = np.nan_to_num(say * (of_old - _FACTOR_RANGE[1] * weekly)).clip(0) * (new_share[:, -1:] > 0)
            factors[name], new[name] = _by_day(ratios**say), np.nan_to_num(total * new_share) + _by_day(beyond)
        cause = "spend" if "spend" in factors else "exposure"
        for name in [
            name for name in of_ads if name not in factors
        ]:  # they are too few to show more than what buys them does
            rates = np.nan_to_num(of_ads[name].sum(axis=1) / of_ads[cause].sum(axis=1), posinf=0)
            factors[name], new[name] = factors[cause], new[cause] * rates[:, None]
        return cls(factors, new)


class _Tried(NamedTuple):
    """(pools, origins, weeks): a day's mean in each week after each origin."""

    actual: Doubles
    of_new_ads: Doubles


def _sums_of_ads(evidence: Evidence, model: AdModel, ads: Indices, seed: int) -> dict[str, Doubles]:
    """By measure, (pools, days): the running ads' forecasts added up, whatever their statuses, as the totals are."""
    history = evidence.history
    pools = history.pools.max() + 1
    exposure = history.daily["exposure"][ads]
    origins = history.days - np.isfinite(exposure)[:, ::-1].argmax(axis=1)
    lately = {
        name: np.nansum(windows(evidence.daily[name], ads, origins, 14), axis=1)
        for name in ("exposure", *model.amounts)
    }
    shares = sum(
        np.nan_to_num(own / np.bincount(history.pools[ads], own)[history.pools[ads]]) for own in lately.values()
    )
    chances = np.minimum(_MOST_ADS * shares / np.sum(shares) + (len(ads) <= _MOST_ADS), 1)
    drawn = np.flatnonzero(np.random.default_rng(seed).random(len(ads)) < chances)
    rows, days = np.repeat(drawn, 7 * _WEEKS), np.tile(history.days + np.arange(7 * _WEEKS), len(drawn))
    described = evidence.describe(ads[rows], origins[rows], days)
    described["exposure"] = model.learners.added_to(described["exposure"], history)
    found = model.of_days(described, dict.fromkeys(described, np.zeros(len(rows))))
    sums = {}
    for name, own in lately.items():
        means = np.nan_to_num(found["expected" if name == "exposure" else name]).reshape(len(drawn), -1)
        in_sample = np.bincount(history.pools[ads[drawn]], own[drawn] / chances[drawn], pools)
        to_whole = np.nan_to_num(np.bincount(history.pools[ads], own, pools) / in_sample, nan=1, posinf=1)
        sums[name] = np.zeros((pools, 7 * _WEEKS))
        np.add.at(sums[name], history.pools[ads[drawn]], means / chances[drawn, None])
        sums[name] *= to_whole[:, None]
    return sums


def _total(evidence: Evidence, measure: str, is_running: Array) -> tuple[Doubles, Doubles]:
    """(pools, horizon): each pool's forecast as one series, and the share of it that is of new ads."""
    history, values = evidence.history, evidence.daily[measure]
    totals = history.by_pool(values)
    days = np.arange(history.days + 7 * _ALL_WEEKS)
    season = np.pad(evidence.seasons.of_pools(measure), ((0, 0), (0, 7)), mode="edge")[:, days]
    shape = np.exp(season) * weekday_shares(totals)[:, days % 7]

    origins = np.arange(history.days - 7, 6, -_ORIGIN_STEP)[:_MOST_ORIGINS]
    plain = totals / np.where(shape > 0, shape, np.nan)[:, : history.days]
    at_present = plain.copy()  # as the last days would have been at today's bids and budgets
    recent = days[max(history.days - _LONG_DAYS, 0) : history.days]
    gains = evidence.log_gain(measure, np.arange(len(values))[:, None], recent, np.array(history.days - 1))
    at_present[:, recent] *= np.nan_to_num(
        history.by_pool(values[:, recent] * np.exp(gains)) / totals[:, recent], nan=1
    )
    members = np.concatenate(
        (
            _members(evidence, plain, totals, season, origins),
            _members(evidence, at_present, totals, season, days[[history.days]]),
        ),
        axis=1,
    )
    members = _unless_lasting(members)
    members[..., :3] *= _toward_pace(evidence.seasons, season, np.append(origins, history.days))[..., None]
    shapes = _weeks_after(shape, origins, _WEEKS)
    past, coming = members[:, :-1, :_WEEKS] * shapes[..., None], members[:, -1]
    tried = _tried(evidence, values, totals, is_running, origins)
    weights = _WEIGHTS[np.arange(_ALL_WEEKS).clip(0, len(_WEIGHTS) - 1)]
    forecasts = (past * weights[:_WEEKS]).sum(axis=3)
    say = _say_of_origins(forecasts)
    growth = _growth(tried.actual / forecasts, say)
    level = _by_day((coming * weights).sum(axis=2)) * _by_day(growth)
    shares = _new_shares(tried, say, level[:, 3 : 7 * _WEEKS : 7][:, None] * shapes)
    return level * shape[:, history.days :][:, :LONGEST_HORIZON], _by_day(shares)


def _members(evidence: Evidence, plain: Doubles, totals: Doubles, season: Doubles, origins: Indices) -> Doubles:
    """(pools, origins, weeks, members): the level of each week without its season, and fourth the settled level."""
    pools, count = len(plain), len(origins)
    rows, starts = np.repeat(np.arange(pools), count), np.tile(origins, pools)
    days = known_first(windows(plain, rows, starts, _LONG_DAYS))
    week = known_mean(days[:, :7], axis=1)
    jumped = np.exp(jumping_mean(np.log(np.maximum(days[:, :56], week[:, None] / 100))))
    quarter = known_median(np.where(days > 0, days, np.nan))
    settled = known_median(days[:, :_SETTLING_DAYS])
    levels = np.column_stack((fading_mean(days, FEW_DAYS), jumped, week, settled, quarter)).reshape(pools, count, 1, 5)

    weekly = moving_mean(np.where(totals > 0, totals, np.nan), 7, fewest=3)
    last_year = np.pad(evidence.seasons.last_year(weekly), ((0, 0), (0, 7)), mode="edge")[:, : season.shape[1]]
    last_year /= moving_mean(np.exp(season), 7)
    gaps = windows(np.log(moving_mean(plain, 7) / last_year[:, : plain.shape[1]]), rows, starts - 3, _GROWTH_DAYS)
    gaps[np.isinf(gaps)] = np.nan
    growth = known_median(gaps)
    growth *= growth**2 / (growth**2 + robust_spread(gaps - growth[:, None]) ** 2)  # as far as it has been steady
    grown = _weeks_after(last_year, origins, _ALL_WEEKS) * np.exp(np.nan_to_num(growth)).reshape(pools, count, 1)
    return np.concatenate((np.repeat(levels, _ALL_WEEKS, axis=2), grown[..., None]), axis=3)


def _unless_lasting(members: Doubles) -> Doubles:
    """A level that has settled further from the quarter's or last year's than it ever was will not go back to it."""
    recent, settled, long = members[..., :3], np.maximum(members[..., [3]], 1e-12), members[..., 4:]
    gaps = np.log(long / settled)
    tried = gaps[:, :, :_WEEKS].transpose(0, 3, 1, 2).reshape(len(gaps) * gaps.shape[3], -1)
    ordinary = robust_spread(tried).reshape(len(gaps), 1, 1, -1)
    kept = 1 / (1 + (gaps / (_LASTING_GAP * ordinary + 1e-9)) ** 4)
    long = np.where(np.isnan(long), recent[..., [2]], settled * np.exp(np.nan_to_num(gaps * kept)))
    return np.concatenate((recent, long), axis=3)


def _toward_pace(seasons: Seasons, season: Doubles, origins: Indices) -> Doubles:
    """(pools, origins, weeks): a factor that undoes as much of the change of season as is in doubt."""
    doubt = seasons.doubt(np.arange(len(season))[:, None, None], 7 * np.arange(_ALL_WEEKS))
    lifts = np.exp(season)
    lifts[:, np.flatnonzero(seasons.is_sale)] = np.nan
    undone = _weeks_after(lifts, (origins - 7).clip(0), 1) / _weeks_after(lifts, origins, _ALL_WEEKS)
    return np.nan_to_num(undone, nan=1) ** doubt


def _tried(evidence: Evidence, values: Array, totals: Doubles, is_running: Array, origins: Indices) -> _Tried:
    history = evidence.history
    of_new = np.zeros((len(totals), len(origins), 7 * _WEEKS))
    for place, origin in enumerate(origins):
        new = np.flatnonzero(~is_running[:, origin] & is_running[:, origin : origin + 7 * _WEEKS + 1].any(axis=1))
        later = np.nan_to_num(values[new, origin : origin + 7 * _WEEKS])
        np.add.at(of_new[:, place, : later.shape[1]], history.pools[new], later)
    has_ads = history.by_pool(is_running[:, origins] * 1.0) > 0
    actual = _weeks_after(totals, origins, _WEEKS, whole=True)
    return _Tried(np.where(has_ads[..., None], actual, np.nan), of_new.reshape(*actual.shape, 7).mean(axis=3))


def _say_of_origins(forecasts: Doubles) -> Doubles:
    """(pools, origins, 1). Later ones count for more, and so do those at which the pool was no smaller than usual."""
    sizes = forecasts[:, :, :1]
    typical = known_median(sizes[..., 0])[:, None, None] if sizes.size else 1
    recency = 0.5 ** (np.arange(sizes.shape[1])[:, None] * _ORIGIN_STEP / _GROWTH_DAYS)
    return np.nan_to_num(np.minimum(sizes / typical, 1)) * recency


def _over_origins(values: Doubles, say: Doubles) -> Doubles:
    """(pools, weeks): the weighted mean; NaN for a week that was tried too seldom to tell a habit from one event."""
    weights = np.isfinite(values) * say
    mean = np.nansum(values * weights, axis=1) / weights.sum(axis=1)
    return np.where(_independent(weights) >= _FEWEST_INDEPENDENT, mean, np.nan)


def _independent(weights: Doubles) -> Doubles:
    """How many trials of each week do not overlap."""
    return weights.sum(axis=1) * _ORIGIN_STEP / 7 / (np.arange(_WEEKS) + 1)


def _growth(ratios: Doubles, say: Doubles) -> Doubles:
    """(pools, weeks): what actual over forecast has been, as far as that stands out of its noise."""
    gaps = np.minimum(ratios, _LARGEST_SURPRISE) - 1
    mean = _over_origins(gaps, say)
    variance = np.fmax.accumulate(_over_origins((gaps - mean[:, None]) ** 2, say), axis=1) + 1e-4
    # One step or launch moves the mean, but not the median.
    median = (
        known_median(gaps.transpose(0, 2, 1).reshape(len(gaps) * _WEEKS, -1)).reshape(mean.shape) if gaps.size else mean
    )
    mean = mean.clip(*np.sort([0 * median, _MEAN_TO_MEDIAN * median], axis=0))
    return 1 + _carried(mean * mean**2 / (mean**2 + 2 * variance / _independent(np.isfinite(gaps) * say)))


def _new_shares(tried: _Tried, say: Doubles, at_todays_size: Doubles) -> Doubles:
    """(pools, weeks). A share cannot fall with the horizon, and ads that all came in one week make no habit.

    New ads may grow with their account, or be of one size however large it gets. So what they brought is set against
    both the total of its day and that total `at_todays_size`, and the steadier of the two shares counts for more.
    """
    shares = np.minimum(tried.of_new_ads / tried.actual, 1)
    of_today = np.minimum(tried.of_new_ads / at_todays_size, 1) + 0 * shares
    means, steadiness = [], []
    for own in (shares, of_today):
        means.append(mean := _over_origins(own, say))
        scatter = np.nansum(_over_origins((own - mean[:, None]) ** 2, say), axis=1) / np.nansum(mean**2, axis=1)
        steadiness.append(1 / (np.nan_to_num(scatter)[:, None] + 1e-6) ** 2)
    blended = (means[0] * steadiness[0] + means[1] * steadiness[1]) / sum(steadiness)
    rising = np.maximum.accumulate(_carried(blended), axis=1)
    launches = np.sum(shares[:, :, :1] > 0, axis=1) / 2  # each is in the first week of about two origins
    rising *= 1 - 1 / np.maximum(launches, 1) ** 2
    return rising * (rising[:, -1:] >= _LEAST_NEW_SHARE)


def _carried(weeks: Doubles) -> Doubles:
    """Weeks that were never tried are like the last that was, or else zero."""
    return np.nan_to_num(carried_forward(weeks))


def _weeks_after(values: Doubles, origins: Indices, weeks: int, whole: bool = False) -> Doubles:
    """(pools, origins, weeks): the mean day of each week. With `whole`, one that the values do not reach is NaN."""
    days = origins[:, None] + np.arange(7 * weeks)
    padded = np.pad(values, ((0, 0), (0, 7 * weeks)), constant_values=np.nan)
    means = known_mean(padded[:, days].reshape(len(values), len(origins), weeks, 7), axis=3)
    return np.where(whole & (days[:, 6::7] >= values.shape[1]), np.nan, means)


def _by_week(days: Doubles) -> Doubles:
    return days[:, : 7 * _WEEKS].reshape(len(days), _WEEKS, 7).mean(axis=2)


def _by_day(weeks: Doubles) -> Doubles:
    """(pools, horizon), on a line through the middle of each week."""
    return np.array([np.interp(np.arange(LONGEST_HORIZON), 7 * np.arange(len(own)) + 3, own) for own in weeks])
