"""What is saved of a market. It never changes, and scoring with it needs no training code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from adcast.bidding.auctions import AuctionColumns, AuctionKind, Auctions
from adcast.bidding.bands import PriceBands
from adcast.bidding.landscape import Landscape
from adcast.bidding.pacing import binned
from adcast.bidding.spend_curves import SpendCurves
from adcast.bidding.terms import amount
from adcast.bidding.traffic import Traffic
from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import Finding, warn
from adcast.core.rows import Rows
from adcast.core.saved import saved
from adcast.core.schema import Column, Schema
from adcast.data.binding import Tell
from adcast.data.join import SideTable, joined
from adcast.data.record_parser import RecordParser
from adcast.scoring.learned import LearnedRows
from adcast.scoring.model import TrainedModel

_LATEST_VALUES = 10_000
_MOST_SPEND_CURVES = 64  # that are kept, one for each highest bid


@dataclass(slots=True)
class PriceCurves:
    """For some rows, the chance of winning at each price. A price below a row's floor stands for that floor."""

    prices: Doubles
    win_rates: Doubles  # (rows, prices)
    floors: Doubles

    def win_rate(self, bids: Doubles) -> Doubles:
        return self._at(self.win_rates, bids)

    def second_price_cost(self, bids: Doubles) -> Doubles:
        """What a bid pays on average, counting a loss as nothing."""
        chances = np.diff(self.win_rates, axis=1, prepend=0)
        return self._at(np.cumsum(chances * np.maximum(self.prices, self.floors[:, None]), axis=1), bids)

    def quantile(self, share: float) -> Doubles:
        """NaN where it lies above all that is known."""
        reached = self.win_rates >= share
        return np.where(reached[:, -1], np.maximum(self.prices[reached.argmax(axis=1)], self.floors), np.nan)

    def _at(self, curves: Doubles, bids: Doubles) -> Doubles:
        places = np.searchsorted(self.prices, bids, side="right") - 1
        return np.where(bids >= self.floors, curves[np.arange(len(curves)), places], 0.0)


@saved("bidding.hazard")
@dataclass(frozen=True)
class HazardModel:
    """How the price depends on a request's features."""

    bands: PriceBands
    trained: TrainedModel

    def curves(self, rows: Rows, floors: Doubles) -> PriceCurves:
        answers = self.trained.score(self.bands.questions(rows, floors, self.trained.schema.layout))
        return PriceCurves(self.bands.shape.prices, self.bands.win_rates(answers, floors), floors)


@saved("bidding.model")
@dataclass(frozen=True, repr=False)
class MarketModel:
    columns: AuctionColumns
    auction: AuctionKind
    cpm: bool  # prices are for a thousand impressions, while budgets are in money
    schema: Schema  # of a request: its features and its floor
    format: str | None
    sides: list[SideTable]
    landscape: Landscape
    recent: Auctions  # a sample in the log's order, without times or clicks, for pacing to start from
    traffic: Traffic
    hazard: HazardModel | None = None  # None for a log with no features
    values: TrainedModel | None = None  # the click model that gives each auction's value
    rows: int = 0
    learned: LearnedRows = field(default_factory=LearnedRows)
    findings: list[Finding] = field(default_factory=list)

    @property
    def price_unit(self) -> float:
        """How many times a price is larger than what an impression costs."""
        return 1000.0 if self.cpm else 1.0

    @property
    def zone(self) -> str:
        return self.schema.conventions.timezone

    @cached_property
    def value_shares(self) -> dict[int, float]:
        """The share of the log's latest values in each of pacing's bins."""
        latest = self.recent.value[-_LATEST_VALUES:]
        return {place: count / len(latest) for place, count in binned(latest).items()}

    def parse(self, records: Any, tell: Tell = warn) -> Rows:
        return joined(self._parser(records, tell), self.sides)

    def floors(self, rows: Rows) -> Doubles:
        if not self.columns.floor:
            return np.zeros(len(rows))
        return _checked_floors(rows.number_column(self.columns.floor), self.columns.floor)

    def floor_of(self, request: Mapping[str, Any]) -> float:
        """Without reading the request's other columns."""
        name = self.columns.floor
        if name is None:
            return 0.0
        cell = request.get(name)
        if isinstance(cell, (int, float)) and cell == cell:
            return amount(cell, "floor")
        rows = self.parse([request]) if self.schema[name].side else self._number_parser(name)([request])
        return float(self.floors(rows)[0])

    def value_of(self, request: Mapping[str, Any]) -> float:
        """By the click model, or else from the column of values."""
        if self.values:
            return self.values.score_first(self.values.unjoined((request,))).item()
        if self.columns.value:
            return float(self._number_parser(self.columns.value)([request]).numbers[0, 0])
        raise AdcastError("the value is missing; give one, or fit the market with a column of values or a click model")

    def curves(self, rows: Rows) -> PriceCurves:
        floors = self.floors(rows)
        if self.hazard:
            return self.hazard.curves(rows, floors)
        prices, rates = self.landscape.prices, self.landscape.win_rates
        return PriceCurves(prices, np.maximum(rates, self.landscape.at(floors)[:, None]), floors)

    def expected_cost(self, curves: PriceCurves, bids: Doubles) -> Doubles:
        return bids * curves.win_rate(bids) if self.auction == "first" else curves.second_price_cost(bids)

    def spend_curves(self, max_bid: float, shades: bool) -> SpendCurves:
        known = self._spend_curves
        if (max_bid, shades) not in known:
            if len(known) >= _MOST_SPEND_CURVES:
                known.clear()
            known[max_bid, shades] = SpendCurves.of(self.landscape, self.recent, self.auction, max_bid, shades)
        return known[max_bid, shades]

    @cached_property
    def _spend_curves(self) -> dict[tuple[float, bool], SpendCurves]:
        return {}

    @cached_property
    def _parser(self) -> RecordParser:
        return RecordParser(self.schema)

    def _number_parser(self, name: str) -> RecordParser:
        if name not in self._number_parsers:
            schema = Schema((Column(name, "number"),), conventions=self.schema.conventions)
            self._number_parsers[name] = RecordParser(schema)
        return self._number_parsers[name]

    @cached_property
    def _number_parsers(self) -> dict[str, RecordParser]:
        return {}


def _checked_floors(floors: Doubles, name: str) -> Doubles:
    if len(floors) == 1 and floors.item() >= 0:  # as one request has it, which should not wait for NumPy
        return floors
    if (floors < 0).any():
        raise AdcastError(f"row {np.argmax(floors < 0) + 1}, column {quoted(name)}: a floor cannot be negative")
    return np.fmax(floors, 0.0)
