"""The one form that every source is brought to: a matrix of ads by days for each measure."""

import io
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from adcast.core.arrays import Array, Doubles, Floats, Indices
from adcast.core.errors import AdcastError
from adcast.core.saved import saved
from adcast.core.schema import DecimalMark
from adcast.exposure.market import Market

FEWEST_DAYS = 4
MOST_DAYS = 1100  # three years; older days are dropped
LONGEST_HORIZON = 366
DEFAULT_HORIZON = 14  # the days that are forecast unless others are asked for
MOST_CELLS = 200_000_000  # ads times days
MOST_ATTRIBUTES = 12
IDLE_DAYS = 14  # an ad of a report that has had no impression for this long has ended
BINDING = 0.85  # an ad that spends this share of its budget is held back by it
OVERSPENT = 1.5  # one that spends this many times its budget, day after day, was not under that budget
DAYS_OF_SPEND = 7  # the latest, over which both are judged
SETTINGS = ("bid", "budget", "targeting", "periods", "live")
LIMITED = "limited_by_budget"  # a plan's word that its ad spends the budget that it is given, and no more
# Our own columns beside the attributes, so no attribute may have one of these names.
RESERVED = {"ad_id", "ad", "day", "date", "origin", "hidden", "requests", "row", "actual", "status", *SETTINGS}
RESERVED |= {"own_id", "first_day", "last_shown", "off", "volume", "fixed_bid", "budget_group"}
RESERVED |= {"note", "plan_number", "was_live", "woken", "asked_bid", "family", "sharing", "outspent", "bid_ignored"}
RESERVED |= {"exposure", "expected", "low", "high", "rising", "held", "binds", "base_bid", "base_budget"}
MEASURES = ("clicks", "spend", "conversions", "revenue")  # that are forecast beside impressions
# For each column of means in a forecast, those that bound its 80% interval.
RANGES = {"expected": ("low", "high")} | {name: (f"{name}_low", f"{name}_high") for name in MEASURES}
RESERVED |= {
    "future",
    "from",
    "to",
    "unseen",
    "budget_doubt",
    LIMITED,
    *(bound for bounds in RANGES.values() for bound in bounds),
}
MONEY = ("spend", "revenue", "bid", "budget")
VOLUMES = ("impressions", "clicks", "spend")  # say how much an ad ran; the first that a report has is forecast
SCHEDULE = ("start_date", "end_date")
# Coarsest first.
LEVELS = ("platform", "account_id", "account", "campaign_id", "campaign", "ad_group_id", "ad_group", "ad_name")
_MOST_MISSED = 0.02  # of a day's sum
_WEEKDAY_OF_DAY_ZERO = 3  # 1 January 1970 was a Thursday

Days = TypeVar("Days", int, Array, pl.Series, pl.Expr)
Selection = int | slice | Array


@saved("table")
@dataclass
class SavedFrame:
    """A frame that can be saved."""

    arrow: Array

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "SavedFrame":
        return cls(np.frombuffer(frame.write_ipc(None, compression="zstd").getvalue(), np.uint8))

    @cached_property
    def frame(self) -> pl.DataFrame:
        return pl.read_ipc(io.BytesIO(self.arrow.tobytes()))


@saved("exposure.history")
@dataclass
class History:
    """Days count from `first_day`. In `daily`, exposure is NaN if not live or not known. Any other may be absent:

    bid, budget, clicks, spend, conversions, revenue: as their names say
    cover: the share of the day for which it was live;  clean: whether one version ran all day
    version: its row in `versions`;  cell: its row in the market's `reach`
    price, quality: the means of its eCPM and of that part which no bid buys;  requests: the auctions that it entered

    The `ads` of daily reports also have own_id, last_shown, and `off`: why one is not live. They may have:

    volume: which of VOLUMES its exposure is made from;  currency: that of its amounts
    start_date, end_date: if they lie ahead;  fixed_bid: why a plan's bid cannot move it
    budget_group: the same for ads that share a budget
    """

    first_day: int  # since 1970
    ads: SavedFrame  # ad_id, attributes, and the settings as they stand
    attributes: tuple[str, ...]
    daily: dict[str, Array]
    cleaning: dict[str, int]
    versions: SavedFrame | None = None  # targeting and periods
    market: Market | None = None
    names: dict[str, str] = field(default_factory=dict)  # the source's own names of columns, by role
    sample: pl.DataFrame | None = None  # of impressions, for the winner's lists and vectors; not saved
    # The rest is of daily reports.
    levels: tuple[str, ...] = ()  # those of LEVELS that `ads` has
    budget_level: str | None = None  # the column of `ads` in which those that share a budget agree
    left_out: tuple[str, ...] = ()  # the columns that are not used
    decimal: DecimalMark | None = None  # as the source wrote numbers
    volume: str = "impressions"  # what forecasts count. An ad whose own volume is another gets no such forecast
    units: dict[str, float] = field(default_factory=dict)  # by the source's column, how many of its units make one
    last_week: SavedFrame | None = None  # each ad's daily means as its report has them, with any partial day

    @property
    def days(self) -> int:
        return self.daily["exposure"].shape[1]

    @property
    def has_bids(self) -> bool:
        return "bid" in self.daily

    @property
    def is_report(self) -> bool:
        """Whether it is of daily reports, not of a log."""
        return self.versions is None

    @property
    def measures(self) -> list[str]:
        """Those of MEASURES that it has."""
        return [name for name in MEASURES if name in self.daily]

    @property
    def name_level(self) -> str | None:
        """The level that names each ad itself, as `campaign` does in a report by campaign."""
        own = next((level for level in self.levels if self.names[level] == self.names.get("ad_id")), "ad_name")
        return name if (name := own.removesuffix("_id")) in self.levels else None

    @property
    def titles(self) -> pl.Series:
        """What a message calls each ad: its name with its id, if the report has both."""
        name = self.name_level
        named = pl.when(pl.col(name) != pl.col("own_id")).then(pl.format("{} ({})", name, "ad_id")) if name else "ad_id"
        return self.ads.frame.select(title=pl.coalesce(named, "ad_id")).to_series()

    @property
    def counted(self) -> str:
        """The matrix of `daily` that has the `volume` in its own unit."""
        return "exposure" if self.volume == "impressions" else self.volume

    @property
    def has_volume(self) -> Array:
        """For each ad, whether its report has the `volume`."""
        ads = self.ads.frame
        return (ads["volume"] == self.volume).to_numpy() if "volume" in ads.columns else np.ones(len(ads), bool)

    @property
    def has_currencies(self) -> bool:
        """Whether amounts are in several, and so cannot all be added."""
        return "currency" in self.ads.frame.columns and self.ads.frame["currency"].n_unique() > 1

    @cached_property
    def pools(self) -> Indices:
        """A number for each ad, the same for those whose prices compare: of one account, currency and volume."""
        ads = self.ads.frame
        if "volume" not in ads.columns:
            return np.zeros(len(ads), np.int64)
        names = ("platform", "account_id", "account", "currency", "volume")
        kinds = [pl.col(name).fill_null("") for name in names if name in ads.columns]
        return ads.select(pl.struct(kinds).rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()

    def by_pool(self, values: Array) -> Doubles:
        """(pools, days): the sums of (ads, days). One is unknown if no ad's day is known, or a large ad's is not."""
        sums = np.full((self.pools.max() + 1, values.shape[1]), np.nan)
        for pool, row in enumerate(sums):
            own = values[self.pools == pool]
            is_unknown = np.isnan(own)
            row[:] = np.nansum(own, axis=0, dtype=np.float64)
            missed = np.nansum(np.where(is_unknown[:, 1:], own[:, :-1], 0), axis=0)  # by the day before
            is_partial = np.append(False, missed > _MOST_MISSED * row[:-1])
            row[is_unknown.all(axis=0) | is_partial] = np.nan
        return sums

    @cached_property
    def budget_groups(self) -> Indices:
        """A number for each ad, the same for those that share a budget."""
        ads = self.ads.frame
        if not self.budget_level:
            return np.arange(len(ads))
        shared = ads[self.budget_level]
        first = pl.when(shared.is_null()).then("ad").otherwise(pl.min("ad").over(shared))
        return ads.with_row_index("ad").select(first.cast(pl.Int64)).to_series().to_numpy()

    def weekday(self, day: Days) -> Days:
        """Monday is 0."""
        return (self.first_day + day + _WEEKDAY_OF_DAY_ZERO) % 7

    def labelled(self, day: Selection, ads: Selection = slice(None)) -> Array:
        """Whether each ad-day can be learned from: the ad was live, in one version."""
        live = ~np.isnan(self.daily["exposure"][ads, day])
        return live & self.daily["clean"][ads, day] if "clean" in self.daily else live

    def window(self, name: str, ads: Indices, origin: int, length: int) -> Floats:
        """The days before `origin`, latest first. An unknown ad is -1."""
        window = np.full((len(ads), length), np.nan, np.float32)
        days = min(length, origin)
        if name in self.daily:
            window[:, :days] = self.daily[name][ads, origin - days : origin][:, ::-1]
            window[ads < 0] = np.nan
        return window

    def idle_days(self) -> Indices:
        """For each ad, the known days since it last had an impression."""
        exposure = self.daily["exposure"][:, ::-1]
        return ((exposure == 0) & ~np.logical_or.accumulate(exposure > 0, axis=1)).sum(axis=1)

    def plans(self, ads: Indices, days: Indices) -> pl.DataFrame:
        """Past days, with the settings that the ads then had."""
        columns = {name: self.daily[name][ads, days] for name in ("bid", "budget", "requests") if name in self.daily}
        plans = pl.DataFrame({"ad": ads, "day": days} | dict.fromkeys(("bid", "budget", "requests"), np.nan) | columns)
        plans = plans.with_columns(
            pl.col("bid", "budget", "requests").cast(pl.Float64),
            *(self.ads.frame[name][ads] for name in self.attributes),
        )
        return plans.with_columns(self.versions.frame[self.daily["version"][ads, days]]) if self.versions else plans

    def span(self, start: int, stop: int) -> "History":
        daily = {name: matrix[:, start:stop] for name, matrix in self.daily.items()}
        market = self.market and self.market.span(start, stop)
        return replace(self, first_day=self.first_day + start, daily=daily, market=market)

    def for_forecasts(self, days: int) -> "History":
        """With only what forecasts read. A report's years show its seasons, so it keeps them all."""
        if self.is_report:
            return self
        kept = replace(self.span(max(self.days - days, 0), self.days), sample=None)
        if kept.market:
            kept.market, kept.daily["cell"] = kept.market.compacted(kept.daily["cell"])
        return kept


def windows(values: Array, ads: Indices, origins: Indices, length: int) -> Doubles:
    """(ads, length): each ad's days before its own origin, latest first. Days before the history are NaN."""
    days = origins[:, None] - 1 - np.arange(length)
    return np.where(days >= 0, values[ads[:, None], days.clip(0)], np.nan).astype(np.float64)


def counts_per_unit(volume: str) -> int:
    """Exposure is a count, so money stands in for it in hundredths."""
    return 100 if volume in MONEY else 1


def same_weekday_lag(horizon: Array) -> Array:
    """The column of a `window` that holds the latest day of the same weekday as one `horizon` days from the origin."""
    return 6 - horizon % 7


def matrix(ads: int, days: int, fill: float = np.nan, dtype: DTypeLike = np.float32) -> Array:
    if ads * days > MOST_CELLS:
        raise AdcastError(f"{ads:,} ads over {days:,} days pass the limit of {MOST_CELLS:,} ad-days; give fewer days")
    return np.full((ads, days), fill, dtype)


def carried_forward(values: Array) -> Array:
    """Fill each NaN with the latest value before it in its row."""
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1], dtype=np.int16)), axis=1)
    return np.take_along_axis(values, latest, axis=1)
