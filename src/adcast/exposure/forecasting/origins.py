"""What is known about some plans at a forecast origin: nothing from that day or later."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Floats, Indices
from adcast.exposure.forecasting.peers import Peers
from adcast.exposure.forecasting.weekdays import weekday_shares
from adcast.exposure.history import History
from adcast.exposure.market import PRICES, RECENT_DAYS, REPLAYED_DAYS
from adcast.exposure.replay import replayed_reach

LAGS = 28  # the past days that a plan is described by
_MOST_PEERS = 20_000  # more recent ads are thinned evenly

# The shapes that the bid response is a weighted sum of.
TERMS = ("sharp replay", "soft replay", "log bid", "low saturation", "high saturation")
_REPLAY_SPREADS = (0.15, 0.45)  # sharp and soft: how much a log eCPM varies from auction to auction
_UNKNOWN_PCTR_SPREAD = 0.2  # what an ad with no past adds to those
# The bids, as multiples of the median ad's, around which the two saturating terms level off.
_LOW_SATURATION = 0.5
_HIGH_SATURATION = 2

_ECPM_DECAY = 0.8  # what a day counts for, against the day after it
_EDITED_DAY_WEIGHT = 0.2  # its bid held for part of the day
_PRIOR_DAYS = 0.05  # the peers' requests count as this much of a day of the ad's own
_LEAST_COVER = 1e-3  # so that the share of a day has a logarithm


class _Ecpm(NamedTuple):
    """For each plan, what turns its bid into an eCPM: pctr x (bid + boost)."""

    pctr: Doubles
    boost: Doubles
    uncertainty: Doubles  # from 0 to 1, which is for an ad with no past


@dataclass
class PlansAsOf:
    """`plans` has ad (-1 if new), day, settings and attributes. `hidden` ads are treated as unknown."""

    history: History
    origin: int
    plans: pl.DataFrame
    replays: bool = True
    hidden: Array | None = None

    @cached_property
    def ads(self) -> Indices:
        ads = self.plans["ad"].to_numpy()
        return ads if self.hidden is None else np.where(self.hidden[ads], -1, ads)

    @cached_property
    def recent_ads(self) -> Indices:
        """Those that were live in the last week."""
        live = ~np.isnan(self.history.daily["exposure"][:, max(self.origin - 7, 0) : self.origin]).all(axis=1)
        ads = np.flatnonzero(live if self.hidden is None else live & ~self.hidden)
        return ads[:: max(1, math.ceil(len(ads) / _MOST_PEERS))]

    @cached_property
    def peers(self) -> Peers:
        return Peers.of(self.history.ads.frame[self.recent_ads], self.plans, self.history.attributes)

    @cached_property
    def recent(self) -> "PlansAsOf":
        """The same for the recent ads, with their settings of the day before."""
        plans = self.history.plans(self.recent_ads, np.full(len(self.recent_ads), self.origin - 1))
        return PlansAsOf(self.history, self.origin, plans, self.replays, self.hidden)

    @cached_property
    def alike(self) -> Indices:
        """For each plan, some ad of its pool, which has its platform, currency and volume."""
        return np.unique(self.history.pools, return_index=True)[1][self.pools]

    def past(self, name: str, length: int = LAGS) -> Floats:
        """(plans, length): a daily measure of each plan's ad, latest first."""
        return self.history.window(name, self.ads, self.origin, length)

    def latest(self, name: str) -> Doubles:
        """Each ad's last known value of a daily measure."""
        window = self.past(name)
        return window[np.arange(len(window)), np.isnan(window).argmin(axis=1)].astype(np.float64)

    @cached_property
    def base_bids(self) -> Doubles:
        """Those that a bid is set against: the ad's last, or else its peers'. The plan's own has no say."""
        if not self.history.has_bids:
            return np.ones(len(self.plans))
        own = self.latest("bid")
        if np.isnan(own).any():
            return np.where(np.isnan(own), np.exp(self.peers.estimate(np.log(self.recent.latest("bid")))), own)
        return own

    @cached_property
    def bids(self) -> Doubles:
        """The plan's own bid, if it has one that counts, or else the base one."""
        planned = self.plans["bid"].to_numpy()
        return np.where(np.isnan(planned) | self.has_fixed_bid, self.base_bids, planned)

    @cached_property
    def has_fixed_bid(self) -> Array:
        """Whether no bid can move each plan's ad, as under automated bidding."""
        ads = self.history.ads.frame
        if not self.history.has_bids or "fixed_bid" not in ads.columns:
            return np.full(len(self.plans), not self.history.has_bids)
        return ads["fixed_bid"].is_not_null().to_numpy()[self.ads] & (self.ads >= 0)

    @cached_property
    def pools(self) -> Indices:
        """Each plan's among the history's `pools`. A new ad's is the largest with its account and currency."""
        pools = self.history.pools
        if not pools.any() or (self.ads >= 0).all():
            return pools[self.ads]
        ads = self.history.ads.frame
        names = ("platform", "account_id", "account", "currency")
        stated = [name for name in names if name in ads.columns and name in self.plans.columns]
        pooled = ads.select(*stated, pool=pools, has_volume=self.history.has_volume)
        sizes = pooled.group_by(pl.all()).len().sort("has_volume", "len", "pool")
        of_new = pl.lit(sizes["pool"][-1])
        for row in sizes.iter_rows(named=True):
            fits = pl.all_horizontal(True, *((pl.col(name) == row[name]).fill_null(True) for name in stated))
            of_new = pl.when(fits).then(row["pool"]).otherwise(of_new)
        return np.where(self.ads >= 0, pools[self.ads], self.plans.with_columns(pool=of_new)["pool"].to_numpy())

    @cached_property
    def _ecpm(self) -> _Ecpm:
        """The ad's own, drawn toward its peers' as far as it has few auctions behind it."""
        own_log_pctr, own_boost, auctions = self._measured_ecpm()
        recent_log_pctr, recent_boost, _ = self.recent._measured_ecpm()
        uncertainty = 1 / (1 + auctions)

        def blended(own: Doubles, recent: Doubles) -> Doubles:
            return uncertainty * self.peers.estimate(recent) + (1 - uncertainty) * np.nan_to_num(own)

        pctr = np.exp(blended(own_log_pctr, recent_log_pctr))
        return _Ecpm(pctr, np.maximum(blended(own_boost, recent_boost), 0), uncertainty)

    @cached_property
    def reach(self) -> Floats:
        """(plans, PRICES): the impressions that each plan can bid on."""
        market = self.history.market
        assert market
        if "requests" not in self.history.daily:
            days = market.recent_days(self.origin)
            return replayed_reach(market, self.history, self.plans, days) * self._traffic_against(days)[:, None]
        # A log of candidates cannot be replayed, so the plan's requests are spread over its ad's last week of prices.
        last_week = market.reach[self._cells[:, :7]].sum(axis=1) + market.usual
        scale = self._requests() / last_week.sum(axis=1)
        return (last_week * scale[:, None]).astype(np.float32).reshape(-1, PRICES)

    def _requests(self) -> Doubles:
        """The auctions that each plan enters: as it says, or else as its ad lately did in a whole day."""
        entered = np.nan_to_num(self.past("requests", RECENT_DAYS)).sum(axis=1)
        days_live = np.nan_to_num(self.past("cover", RECENT_DAYS)).sum(axis=1)
        of_peers = np.expm1(self.peers.estimate(np.log1p(self.recent.latest("requests"))))
        estimated = (entered + _PRIOR_DAYS * np.maximum(of_peers, 0)) / (days_live + _PRIOR_DAYS)
        estimated *= self._traffic_against(range(max(self.origin - RECENT_DAYS, 0), self.origin))
        given = self.plans["requests"].to_numpy()
        return np.where(np.isnan(given), estimated, given)

    def _traffic_against(self, days: Sequence[int]) -> Floats:
        """The whole market's on each plan's weekday, as a share of that on the weekdays of some past days."""
        totals = np.nansum(self.history.daily["exposure"][:, : self.origin], axis=0, dtype=np.float64)
        shares = weekday_shares(np.where(totals > 0, totals, np.nan)[None])[0]
        return (shares[self.plans["day"].to_numpy() % 7] / shares[np.array(days) % 7].mean()).astype(np.float32)

    def planned_terms(self, bids: Doubles) -> tuple[Doubles, Doubles]:
        """The log of each plan's reach, and (plans, TERMS) that all rise with the bid."""
        if not self.has_market:
            return np.zeros(len(bids)), self._terms(None, None, bids[:, None])[:, 0]
        terms = self._terms(self.reach, np.arange(len(bids))[:, None], bids[:, None])[:, 0]
        return np.log1p(self.reach.sum(axis=1, dtype=np.float64)), terms

    def past_terms(self) -> tuple[Doubles, Doubles]:
        """As `planned_terms`, for each recent day as it was. Days too long ago to be replayed are NaN."""
        bids = self.past("bid").astype(np.float64)
        bids = np.where(np.isnan(bids), self.base_bids[:, None], bids)
        if not (self.has_market and self.history.market):
            return np.log(np.nan_to_num(self.past("cover"), nan=1).clip(_LEAST_COVER)), self._terms(None, None, bids)
        reach = self.history.market.reach
        log_reach = np.log1p(reach[self._cells[:, :REPLAYED_DAYS]].sum(axis=2, dtype=np.float64))
        log_reach = np.pad(log_reach, ((0, 0), (0, LAGS - REPLAYED_DAYS)), constant_values=np.nan)
        return log_reach, self._terms(reach, self._cells, bids)

    @property
    def has_market(self) -> bool:
        return self.replays and self.history.market is not None

    @cached_property
    def _cells(self) -> Indices:
        """(plans, LAGS): each past day's row in the market's reach, or -1."""
        cells = np.full((len(self.ads), LAGS), -1)
        days = min(REPLAYED_DAYS, self.origin)
        cells[:, :days] = self.history.daily["cell"][self.ads, self.origin - days : self.origin][:, ::-1]
        cells[self.ads < 0] = -1
        return cells

    def _terms(self, reach: Floats | None, rows: Indices | None, bids: Doubles) -> Doubles:
        """(plans, days, TERMS) for (plans, days) of bids. The replay terms are zero without rows of reach."""
        terms = np.zeros((*bids.shape, len(TERMS)))
        if not self.history.has_bids:
            return terms
        market = self.history.market
        if market and reach is not None and rows is not None:
            pctr, boost, uncertainty = self._ecpm
            ecpms = np.log(pctr[:, None] * (bids + boost[:, None])).ravel()
            for place, spread in enumerate(_REPLAY_SPREADS):
                spreads = np.repeat(np.sqrt(spread**2 + uncertainty * _UNKNOWN_PCTR_SPREAD**2), bids.shape[1])
                terms[..., place] = np.log(market.win_shares(reach, rows.ravel(), ecpms, spreads)).reshape(bids.shape)
        return terms + bid_terms(bids, self.typical_bids[self.pools, None])

    @cached_property
    def typical_bids(self) -> Doubles:
        """For each of the history's `pools`, that of its median recent ad."""
        bids, pools = self.recent.latest("bid"), self.recent.pools
        own = [bids[np.isfinite(bids) & (pools == pool)] for pool in range(self.history.pools.max() + 1)]
        return np.array([np.median(known) if len(known) else 1.0 for known in own])

    def _measured_ecpm(self) -> tuple[Doubles, Doubles, Doubles]:
        """The log of pctr, the boost, and the number of logged auctions behind them."""
        quality = np.nan_to_num(self.past("quality", REPLAYED_DAYS))
        counts = self.past("requests" if "requests" in self.history.daily else "exposure", REPLAYED_DAYS)
        with np.errstate(invalid="ignore", divide="ignore"):
            pctr = (self.past("price", REPLAYED_DAYS) - quality) / self.past("bid", REPLAYED_DAYS)
            usable = (pctr > 0) & (counts > 0)
            weights = np.where(usable, np.sqrt(counts), 0) * _ECPM_DECAY ** np.arange(REPLAYED_DAYS)
            weights *= np.where(self.past("clean", REPLAYED_DAYS) == 0, _EDITED_DAY_WEIGHT, 1)

            def averaged(values: Array) -> Doubles:
                return (np.where(usable, values, 0) * weights).sum(axis=1) / weights.sum(axis=1)

            log_pctr = averaged(np.log(pctr))
            boost = averaged(quality / pctr)
        return log_pctr, boost, np.where(usable, counts, 0).sum(axis=1)


def bid_terms(bids: Doubles, typical_bid: float | Doubles) -> Doubles:
    """(..., TERMS): the shapes that need no replay. The others are zero."""
    relative = bids / typical_bid
    terms = np.zeros((*bids.shape, len(TERMS)))
    terms[..., TERMS.index("log bid")] = np.log(relative)
    terms[..., TERMS.index("low saturation")] = -np.log1p(_LOW_SATURATION / relative)
    terms[..., TERMS.index("high saturation")] = -np.log1p((_HIGH_SATURATION / relative) ** 2) / 2
    return terms
