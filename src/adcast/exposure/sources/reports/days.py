"""A report's rows as matrices of ads by days. A figure that is not known is NaN, never zero."""

from collections import Counter

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Indices
from adcast.core.findings import warn
from adcast.exposure.describing.averages import known_median
from adcast.exposure.history import MEASURES, carried_forward, matrix

_LONGEST_LOST_RUN = 28  # days; a longer run with no row is a time without ads
_FEWEST_TO_SHOW_A_LOSS = 3  # ads that ran on both sides of days with no row
_SIZEABLE = 10  # impressions; a smaller ad's day says little about whether the day was whole
_DAYS_TO_COMPARE = 28
_PARTIAL = 0.65  # of what the day should have had
_BELOW_OTHER_DAYS = 0.8  # and this much of what one day in ten has had


def spread_over_days(rows: pl.DataFrame, ads: pl.DataFrame, name: str, cleaning: Counter[str]) -> dict[str, Array]:
    """`rows` are in order of day. From an ad's first row on, a day with no row is a zero."""
    measures = [role for role in ("impressions", *MEASURES) if role in rows.columns and rows[role].count()]
    settings = [role for role in ("bid", "budget") if role in rows.columns and (rows[role] > 0).any()]
    days = rows.group_by("ad_id", "day").agg(
        pl.col(measures).sum().clip(0),
        *(pl.col(role).filter(pl.col(role) > 0).max() for role in settings),
        is_blank=pl.col("impressions").count() == 0,
    )
    first_day = rows["day"][0]
    day_count = rows["day"][-1] - first_day + 1
    places = ads["ad_id"].search_sorted(days["ad_id"]).to_numpy(), days["day"].to_numpy() - first_day
    daily = {role: matrix(len(ads), day_count) for role in dict.fromkeys(["impressions", *measures, *settings])}
    for role in measures + settings:
        daily[role][places] = days[role].to_numpy()

    known = np.arange(day_count) >= (ads["first_day"].to_numpy() - first_day)[:, None]
    lost = _lost_days(daily["impressions"], places[1], name)
    known[:, lost] = False
    cleaning["days with no row for any ad, taken as unknown"] = len(lost)
    cleaning["rows of one ad and day added together"] = len(rows) - len(days)
    cleaning["days with no row counted as zeros"] = int(known.sum()) - len(days)
    known[places] = ~days["is_blank"].to_numpy()
    cleaning["blank impressions taken as unknown"] = int(days["is_blank"].sum())
    daily |= {role: np.where(known, np.nan_to_num(daily[role]), np.float32(np.nan)) for role in measures}

    # Meta leaves a cell blank for no clicks or results, so only blanks after a measure's last figure are unknown.
    for role in (role for role in measures if role in MEASURES):
        daily[role][:, rows.drop_nulls(role)["day"][-1] - first_day + 1 :] = np.nan

    date = np.datetime64(rows["day"][-1], "D")
    if (share := _share_if_partial(daily["impressions"])) is not None:
        warn(f"{name}: the last day, {date}, has {share:.0%} of the usual impressions; it is left out as a partial day")
        cleaning["partial last day left out"] = 1
        for role in measures:
            daily[role][:, -1] = np.nan
    elif (share := _share_if_partial(np.nansum(daily["impressions"], axis=0, keepdims=True))) is not None:
        warn(
            f"{name}: the last day, {date}, has {share:.0%} of the usual impressions, since some large ads fell; "
            "forecasts take that for real, so remove the day if it was exported before it ended"
        )
    daily |= {role: carried_forward(daily[role]) for role in settings}
    daily["exposure"] = daily.pop("impressions")
    return daily


def _lost_days(impressions: Array, row_days: Indices, name: str) -> list[int]:
    """Days that an export missed: several ads ran on both sides of them, and their weekday usually has rows."""
    has_rows = np.bincount(row_days) > 0
    days = np.flatnonzero(has_rows)
    is_day_off = np.array([has_rows[weekday::7].mean() < 0.5 for weekday in range(min(7, len(has_rows)))])
    gaps = np.diff(days) - 1
    if (longest := gaps.max(initial=0)) > _LONGEST_LOST_RUN:
        warn(f"{name} has no row for {longest:,} days in a run, which count as zeros; check its dates")
    lost = []
    for before, after in zip(days[:-1][gaps > 0], days[1:][gaps > 0], strict=True):
        running = np.count_nonzero((impressions[:, before] >= _SIZEABLE) & (impressions[:, after] >= _SIZEABLE))
        if after - before <= _LONGEST_LOST_RUN and running >= _FEWEST_TO_SHOW_A_LOSS:
            lost += [day for day in range(before + 1, after) if not is_day_off[day % 7]]
    return lost


@np.errstate(invalid="ignore", divide="ignore")
def _share_if_partial(impressions: Array) -> float | None:
    """What the median ad's last day had of its usual impressions, if that is far less than on other days.

    The usual is the lesser of the same weekday a week before, and of that moved as the last days have moved.
    """
    recent = impressions[:, -_DAYS_TO_COMPARE - 10 :].astype(np.float64)
    padded = np.pad(recent, ((0, 0), (10, 0)), constant_values=np.nan)

    def before(days: int) -> Array:
        return padded[:, 10 - days : -days]

    moved = np.fmin((before(1) + before(2)) / (before(8) + before(9)), 1)
    usual = np.where(np.isnan(before(7)), before(1), before(7) * moved)
    *earlier, last = known_median(np.where(usual >= _SIZEABLE, recent / usual, np.nan).T)
    earlier = [share for share in earlier if np.isfinite(share)]
    is_partial = len(earlier) > 1 and last < min(_PARTIAL, _BELOW_OTHER_DAYS * np.quantile(earlier, 0.1))
    return float(last) if is_partial else None
