"""Whether a report's last day is partial: exported before it ended, or before some ads' figures came in.

Each day's volume is set against what the days before it made usual. A partial day lowers all ads alike, or cuts
several at once; an account's own falls mostly come one ad at a time. The earlier days, which are whole, show how often
this account looks like that by itself.
"""

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.findings import note
from adcast.exposure.averages import known_mean, known_median

_SIZEABLE = 10  # impressions; a smaller ad's day says little about whether the day was whole
_LARGEST_ADS = 100  # that are judged
_MOST_DAYS = 180  # that show what whole days look like
_WEEKS = 4  # that show what a weekday adds
_NOTICEABLE = 0.9  # of the usual total; a day with more does no harm
_PRIOR_ODDS = 0.2  # of a partial last day against a whole one
# However restless the account, a partial day is lower than all but this share of whole days. Since an outage or a
# holiday may be lower still, it may instead be this many median absolute deviations down.
_RAREST, _FAR = 0.01, 7
_SILVERMAN = 1.33  # his rule for a kernel's width, in median absolute deviations
_LEAST_WIDTH = 0.02  # in shares of the usual
_PRIOR_WIDTH = 0.2  # is added, divided by the number of days, since a few can be alike by chance
_WIDENING = 0.25  # of an unusual day's distance from the others: its like may be that much larger or smaller
_FALLEN = 0.6  # of an ad's usual
_BEYOND_OTHER_DAYS = 1.5  # times the most that several ads have lost at once before


def leave_out_partial_day(daily: dict[str, Array], is_excused: Array, title: str, last_day: int) -> None:
    """Make a partial last day unknown, for all ads or for those that fell.

    `is_excused` marks the ads whose fall has a cause, such as a pause. A bid or budget that was just cut is one too.
    """
    for setting in (daily[name] for name in ("bid", "budget") if name in daily and daily[name].shape[1] > 1):
        is_excused = is_excused | (setting[:, -1] < setting[:, -2])
    exposure = daily["exposure"]
    judged = np.flatnonzero(~is_excused & ~np.isnan(exposure[:, -1]))
    if not len(judged):
        return
    recent = exposure[judged, -_MOST_DAYS:]
    totals = np.where(np.isnan(recent).all(axis=0), np.nan, np.nansum(recent, axis=0, dtype=np.float64))
    of_total = totals / _usual(totals[None])[0]
    if not of_total[-1] < _NOTICEABLE:
        return
    largest = judged[np.argsort(-np.nansum(exposure[judged, -8:-1], axis=1), kind="stable")[:_LARGEST_ADS]]
    volumes = exposure[largest, -_MOST_DAYS:].astype(np.float64)
    usual = _usual(volumes)
    day = f"{title}: the last day, {np.datetime64(last_day, 'D')}, has {of_total[-1]:.0%} of the usual"
    # Ads that give way to others leave the total as it was, so a day is only as low as both show.
    if _ends_likelier_partial(np.maximum(_typical(volumes / usual), of_total)):
        partial = np.arange(len(exposure))
        note(f"{day}, so it is left out as a partial day")
    elif _ends_with_several_fallen(volumes, usual):
        weeks = recent[:, -7 * (_WEEKS + 1) - 1 :].astype(np.float64)
        partial = judged[weeks[:, -1] < _FALLEN * _usual(weeks)[:, -1]]
        note(f"{day}; it is left out as a partial day for the {len(partial):,} ads that fell")
    else:
        return
    for role in daily.keys() - {"bid", "budget"}:
        daily[role][partial, -1] = np.nan


def _usual(volumes: Doubles) -> Doubles:
    """From earlier days alone, and NaN where it is small.

    It is the lesser of two levels, each with what the weekday adds: the last week's, so that a spike yesterday makes
    no fall today; and yesterday's, so that a fall which began earlier is none either.
    """
    logs = np.log1p(volumes)
    last_week = known_mean(np.stack([_lagged(logs, days) for days in range(1, 8)]), axis=0)
    expected = []
    for level in (last_week, _lagged(logs, 1)):
        steps = np.stack([_lagged(logs - level, 7 * weeks).ravel() for weeks in range(1, _WEEKS + 1)], axis=1)
        expected.append(level + np.nan_to_num(known_median(steps)).reshape(logs.shape))
    usual = np.expm1(np.fmin(*expected))
    return np.where(usual >= _SIZEABLE, usual, np.nan)


def _lagged(values: Doubles, days: int) -> Doubles:
    return np.pad(values, ((0, 0), (days, 0)), constant_values=np.nan)[:, :-days]


def _typical(shares: Doubles) -> Doubles:
    """Each day's median over the ads. Of two in the middle it is the higher, so that most ads must fall to lower it."""
    middles = (~np.isnan(shares)).sum(axis=0) // 2
    return np.sort(shares, axis=0)[middles, np.arange(shares.shape[1])]


def _ends_likelier_partial(shares: Doubles) -> bool:
    """By Bayes' rule. A partial day may have any share of the usual, so its density is about one.

    That of whole days is a kernel density estimate from the earlier ones, with the heavy tails of Student's t.
    """
    earlier = shares[:-1][~np.isnan(shares[:-1])]
    earlier = earlier[7:] if len(earlier) >= 14 else earlier  # the first week's usual knows no weekdays
    if len(earlier) < 2:
        return False
    distances = np.abs(earlier - np.median(earlier))
    unusual = max(np.quantile(earlier, _RAREST), np.median(earlier) - _FAR * np.median(distances))
    if not shares[-1] < min(_NOTICEABLE, unusual):
        return False
    width = _SILVERMAN * np.median(distances) * len(earlier) ** -0.2
    width = max(width, _LEAST_WIDTH) + _PRIOR_WIDTH / len(earlier)
    widths = np.maximum(width, _WIDENING * distances)
    densities = 3 / 8 * (1 + ((shares[-1] - earlier) / widths) ** 2 / 4) ** -2.5 / widths  # four degrees of freedom
    return bool(densities.mean() < _PRIOR_ODDS)


@np.errstate(invalid="ignore")
def _ends_with_several_fallen(volumes: Doubles, usual: Doubles) -> bool:
    """Whether the ads that fell took more of the total than ever. The largest may have been paused, so it is spared."""
    losses = np.where(volumes < _FALLEN * usual, usual - volumes, 0)
    lost = np.nan_to_num((losses.sum(axis=0) - losses.max(axis=0)) / np.nansum(usual, axis=0))
    return bool(lost[-1] > max(1 - _NOTICEABLE, _BEYOND_OTHER_DAYS * lost[:-1].max(initial=0)))
