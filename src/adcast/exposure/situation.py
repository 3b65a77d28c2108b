"""What is known about some plans on the morning of one day: nothing from that day or later."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Floats, Indices
from adcast.exposure.history import History
from adcast.exposure.market import PRICES, RECENT_DAYS, REPLAYED_DAYS
from adcast.exposure.peers import Peers
from adcast.exposure.sources.log_market import replayed

LAGS = 28
TERMS = ("sharp replay", "soft replay", "log bid", "low saturation", "high saturation")
_SPREADS, _UNKNOWN_PCTR_SPREAD = (0.15, 0.45), 0.2
_MOST_PEERS = 20_000


@dataclass
class Situation:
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
        return ads[:: max(1, -(-len(ads) // _MOST_PEERS))]

    @cached_property
    def peers(self) -> Peers:
        return Peers.of(self.history.ads.frame[self.recent_ads], self.plans, self.history.attributes)

    @cached_property
    def everyone(self) -> "Situation":
        """That of the recent ads, as they last were."""
        plans = self.history.plans(self.recent_ads, np.full(len(self.recent_ads), self.origin - 1))
        return Situation(self.history, self.origin, plans, self.replays, self.hidden)

    def past(self, name: str, length: int = LAGS) -> Floats:
        return self.history.window(name, self.ads, self.origin, length)

    def latest(self, name: str) -> Doubles:
        window = self.past(name)
        return window[np.arange(len(window)), np.isnan(window).argmin(axis=1)].astype(np.float64)

    def ratio(self, name: str, per: str, prior: float, default: float = 0.0) -> Doubles:
        """One measure for each unit of another over recent days, drawn toward all ads' by `prior` units."""
        decay = 0.85 ** np.arange(LAGS)
        sums = [np.nan_to_num(side.past(measure)) @ decay for side in (self, self.everyone) for measure in (name, per)]
        usual = sums[2].sum() / sums[3].sum() if sums[3].sum() else default
        return (sums[0] + prior * usual) / (sums[1] + prior)

    @cached_property
    def usual_bids(self) -> Doubles:
        """The ad's last bid, or else what its peers bid. It does not depend on the plan's own bid."""
        if not self.history.has_bids:
            return np.ones(len(self.plans))
        own = self.latest("bid")
        if np.isnan(own).any():
            return np.where(np.isnan(own), np.exp(self.peers.estimate(np.log(self.everyone.latest("bid")))), own)
        return own

    @cached_property
    def bids(self) -> Doubles:
        planned = self.plans["bid"].to_numpy()
        return np.where(np.isnan(planned) | (not self.history.has_bids), self.usual_bids, planned)

    @cached_property
    def appeal(self) -> tuple[Doubles, Doubles, Doubles]:
        """pctr and a boost, with eCPM = pctr x (bid + boost), and how unsure the pctr is, from 0 to 1."""
        own, others = self._measured_appeal(), self.everyone._measured_appeal()
        unsure = 1 / (1 + own[2])
        log_pctr, boost = (
            unsure * self.peers.estimate(others[part]) + (1 - unsure) * np.nan_to_num(own[part]) for part in (0, 1)
        )
        return np.exp(log_pctr), np.maximum(boost, 0), unsure

    @cached_property
    def reach(self) -> Floats:
        """(plans, PRICES): the impressions that each plan can bid on."""
        market = self.history.market
        assert market
        if "requests" not in self.history.daily:
            return replayed(market, self.history, self.plans, market.recent_days(self.origin))
        recent = market.reach[self._cells[:, :7]].sum(axis=1) + market.usual
        counts = (
            np.nan_to_num(self.past("requests", RECENT_DAYS)).sum(axis=1),
            np.nan_to_num(self.past("cover", RECENT_DAYS)).sum(axis=1),
        )
        usual = np.expm1(self.peers.estimate(np.log1p(self.everyone.latest("requests"))))
        given = self.plans["requests"].to_numpy()
        requests = np.where(np.isnan(given), (counts[0] + 0.05 * np.maximum(usual, 0)) / (counts[1] + 0.05), given)
        return (recent * (requests / recent.sum(axis=1))[:, None]).astype(np.float32).reshape(-1, PRICES)

    def planned_terms(self, bids: Doubles) -> tuple[Doubles, Doubles]:
        """The log of each plan's reach, and (plans, TERMS) that all rise with the bid."""
        if not self.has_market:
            return np.zeros(len(bids)), self._terms(None, None, bids[:, None])[:, 0]
        terms = self._terms(self.reach, np.arange(len(bids))[:, None], bids[:, None])[:, 0]
        return np.log1p(self.reach.sum(axis=1, dtype=np.float64)), terms

    def past_terms(self) -> tuple[Doubles, Doubles]:
        """As `planned_terms`, for each recent day as it was. Days too long ago to be replayed are NaN."""
        bids = self.past("bid").astype(np.float64)
        bids = np.where(np.isnan(bids), self.usual_bids[:, None], bids)
        if not (self.has_market and self.history.market):
            return np.log(np.nan_to_num(self.past("cover"), nan=1).clip(1e-3)), self._terms(None, None, bids)
        reach = self.history.market.reach
        sizes = np.log1p(reach[self._cells[:, :REPLAYED_DAYS]].sum(axis=2, dtype=np.float64))
        sizes = np.pad(sizes, ((0, 0), (0, LAGS - REPLAYED_DAYS)), constant_values=np.nan)
        return sizes, self._terms(reach, self._cells, bids)

    @property
    def has_market(self) -> bool:
        return self.replays and self.history.market is not None

    @cached_property
    def _cells(self) -> Indices:
        cells = np.full((len(self.ads), LAGS), -1)
        days = min(REPLAYED_DAYS, self.origin)
        cells[:, :days] = self.history.daily["cell"][self.ads, self.origin - days : self.origin][:, ::-1]
        cells[self.ads < 0] = -1
        return cells

    def _terms(self, reach: Floats | None, rows: Indices | None, bids: Doubles) -> Doubles:
        terms, market = np.zeros((*bids.shape, len(TERMS))), self.history.market
        if not self.history.has_bids:
            return terms
        if market and reach is not None and rows is not None:
            pctr, boost, unsure = self.appeal
            ecpms = np.log(pctr[:, None] * (bids + boost[:, None])).ravel()
            for place, spread in enumerate(_SPREADS):
                spreads = np.repeat(np.sqrt(spread**2 + unsure * _UNKNOWN_PCTR_SPREAD**2), bids.shape[1])
                terms[..., place] = np.log(market.win_shares(reach, rows.ravel(), ecpms, spreads)).reshape(bids.shape)
        known = self.everyone.latest("bid")
        relative = bids / (np.nanmedian(known) if np.isfinite(known).any() else 1.0)
        terms[..., 2], terms[..., 3], terms[..., 4] = (
            np.log(relative),
            -np.log1p(0.5 / relative),
            -np.log1p((2 / relative) ** 2) / 2,
        )
        return terms

    def _measured_appeal(self) -> tuple[Doubles, Doubles, Doubles]:
        """The log of pctr, the boost, and the impressions behind them."""
        quality = np.nan_to_num(self.past("quality", REPLAYED_DAYS))
        counts = self.past("requests" if "requests" in self.history.daily else "exposure", REPLAYED_DAYS)
        with np.errstate(invalid="ignore", divide="ignore"):
            pctr = (self.past("price", REPLAYED_DAYS) - quality) / self.past("bid", REPLAYED_DAYS)
            usable = (pctr > 0) & (counts > 0)
            weights = np.where(usable, np.sqrt(counts), 0) * 0.8 ** np.arange(REPLAYED_DAYS)
            weights *= np.where(self.past("clean", REPLAYED_DAYS) == 0, 0.2, 1)  # its bid held for part of the day
            log_pctr, boost = (
                (np.where(usable, part, 0) * weights).sum(axis=1) / weights.sum(axis=1)
                for part in (np.log(pctr), quality / pctr)
            )
        return log_pctr, boost, np.where(usable, counts, 0).sum(axis=1)
