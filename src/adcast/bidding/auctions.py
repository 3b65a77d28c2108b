"""What a log says of each auction: the bid, whether it won, and the price if that was seen.

A lost auction shows only that the price was above the bid: it is right-censored. In a first-price log the winner pays
its own bid, so even a win shows only that the market price was at most that.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.findings import note, warn
from adcast.core.rows import Block
from adcast.core.saved import saved
from adcast.core.schema import Column, Conventions, Schema, Target
from adcast.data.cells.labels import NotYesOrNo, labels_of
from adcast.data.cells.numbers import numbers_of
from adcast.data.cells.texts import canonical_texts
from adcast.data.cells.typed import plain_cells
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import number_column
from adcast.data.period import Period
from adcast.data.source import Source

AuctionKind = Literal["first", "second"]

_ROUNDING = 1e-3  # the share by which a price may pass its bid in a log that rounds them
_NEARLY_ALL = 0.95
_MANY = 0.3  # of the wins. Ties of price and bid are far rarer in a second-price auction
_FEW = 0.02
_RESULTS = {"won": "1", "win": "1", "lost": "0", "loss": "0", "lose": "0"}


@saved("bidding.columns")
@dataclass(frozen=True)
class AuctionColumns:
    """The columns of a log that have a role."""

    price: str | None = None
    bid: str | None = None
    won: str | None = None
    floor: str | None = None
    value: str | None = None
    click: str | None = None

    @property
    def not_features(self) -> list[str]:
        return [name for name in (self.price, self.bid, self.won, self.value, self.click) if name]


@saved("bidding.auctions")
@dataclass(slots=True)
class Auctions(Block):
    won: Array
    price: Doubles  # the market price, which is the least bid that wins; NaN where it was not seen
    bid: Doubles  # infinite in a log of wins with no bids
    floor: Doubles  # zero for none
    value: Doubles  # NaN for none, as in the next two
    click: Doubles
    time: Doubles

    def __len__(self) -> int:
        return len(self.won)

    @property
    def shows_prices(self) -> bool:
        """False for a first-price log that says only which bids won."""
        return not np.isnan(self.price[self.won]).any()

    @property
    def sure_bid(self) -> Doubles:
        """The least bid that is known to win each auction. Infinite where none is."""
        least = np.where(np.isnan(self.price), np.where(self.won, self.bid, np.inf), self.price)
        return np.maximum(least, self.floor)

    @property
    def bid_spread(self) -> float:
        """How many times the high bids are the low ones. Wins and losses alone show prices only where bids vary."""
        made = self.bid[self.bid > 0]
        low, high = np.quantile(made, [0.05, 0.95]) if len(made) else (1.0, 1.0)
        return float(high / low)

    @property
    def highest(self) -> float:
        """The highest price of which the log says anything."""
        return float(np.where(np.isnan(self.price), self.bid, self.price).max())


def read_auctions(
    source: Source, schema: Schema, columns: AuctionColumns, kind: AuctionKind | None, period: Period
) -> tuple[Auctions, AuctionKind]:
    """One for each row in the period, and the kind of auction, which the log shows if `kind` is None."""
    chunks = (_of_chunk(chunk, schema, columns) for chunk in source.within(period, schema.conventions.timezone))
    parts = [part.take(np.flatnonzero(period.holds(part.time))) if period else part for part in chunks]
    auctions = _with_zeros_as_losses(Auctions.chain(parts), columns, source.name)
    _check_floors(auctions, columns, source.name)
    return _by_kind(auctions, columns, kind, source.name)


def _of_chunk(chunk: Chunk, schema: Schema, columns: AuctionColumns) -> Auctions:
    named = [name for name in (columns.price, columns.bid, columns.floor, columns.value) if name]
    chunk.learn_decimals(named)

    def amounts(name: str | None, otherwise: float) -> Doubles:
        return _amounts(chunk, name, schema.conventions) if name else np.full(len(chunk), otherwise)

    def refuse(name: str | None, wrong: Array, problem: str) -> None:
        if wrong.any():
            raise chunk.error(str(name), int(wrong.argmax()), problem)

    price, bid, value = amounts(columns.price, np.nan), amounts(columns.bid, np.inf), amounts(columns.value, np.nan)
    said = _yes(chunk, columns.won) if columns.won else None
    if columns.value:
        refuse(columns.value, np.isnan(value), "the value is missing")
    too_high = price > bid * (1 + _ROUNDING)
    if said is None:
        won = ~np.isnan(price) & ~too_high
    else:
        won = said
        refuse(columns.price, won & too_high, "the price of a win is above its bid; are both in one unit?")
        price = np.where(won | (price > bid), price, np.nan)  # a loss often has zero, or the bid, for a price
    if not columns.bid:
        refuse(columns.price, np.isnan(price), "there is no price; if the auction was lost, name the column of bids")
    refuse(columns.bid, won & np.isnan(bid) & np.isnan(price), "a win needs a price or a bid")
    bid = np.where(np.isnan(bid), np.where(won, np.inf, 0.0), bid)  # with no bid, a row tells nothing of the price
    return Auctions(
        won,
        np.where(won, np.minimum(price, bid), price),
        bid,
        np.nan_to_num(amounts(columns.floor, 0.0)),
        value,
        _yes(chunk, columns.click).astype(np.float64) if columns.click else np.full(len(chunk), np.nan),
        number_column(chunk, schema[schema.time], schema.conventions) if schema.time else np.full(len(chunk), np.nan),
    )


def _cells(chunk: Chunk, name: str) -> pl.Series:
    if (cells := chunk.raw(name)) is None:
        if chunk.origin.omits_empty:
            return pl.repeat(None, len(chunk), dtype=pl.String, eager=True)
        raise AdcastError(f"{chunk.origin.name} has no column {quoted(name)}; {suggestion(name, chunk.frame.columns)}")
    return cells


def _amounts(chunk: Chunk, name: str, conventions: Conventions) -> Doubles:
    """NaN for an empty cell. Unlike a feature, an amount of money is never guessed to be missing."""
    column = Column(name, "number", optional=True)
    with chunk.reading(name):
        infinite = np.isinf(numbers_of(plain_cells(_cells(chunk, name)), chunk.decimal(column, conventions)))
    if infinite.any():
        raise chunk.error(name, int(infinite.argmax()), "the amount is infinite")
    amounts = number_column(chunk, column, conventions)
    if (negative := amounts < 0).any():
        raise chunk.error(name, int(negative.argmax()), "the amount is negative; leave an unknown one blank")
    return amounts


def _yes(chunk: Chunk, name: str) -> Array:
    """An empty cell is a no, as when wins are joined to a log of bids."""
    with chunk.reading(name):
        texts = canonical_texts(plain_cells(_cells(chunk, name))).str.to_lowercase().replace(_RESULTS)
        try:
            return labels_of(texts, Target(name), ".") == 1
        except NotYesOrNo as error:
            raise chunk.error(name, error.index, "write it as 1 or 0, true or false, or won or lost") from None


def _with_zeros_as_losses(auctions: Auctions, columns: AuctionColumns, name: str) -> Auctions:
    """Some logs write zero for the price of a loss. Read as wins, those would make the market look cheap."""
    zero = auctions.price == 0
    if columns.won or zero.sum() <= _FEW * len(auctions):
        return auctions
    other_losses = np.count_nonzero(~auctions.won & (auctions.bid > 0))
    if other_losses or not columns.bid:
        if zero.sum() > max(other_losses, _MANY * auctions.won.sum()):
            remedy = "leave the price of every loss blank" if columns.bid else "if they lost, name the column of bids"
            raise AdcastError(
                f"{zero.sum():,} prices in {name} are zero, which may be losses or free wins; {remedy}, "
                "or name a column that says which won with --won"
            )
        return auctions
    note(f"no bid in {name} has a blank price, so its {zero.sum():,} prices of zero are read as lost auctions")
    return replace(auctions, won=auctions.won & ~zero, price=np.where(zero, np.nan, auctions.price))


def _check_floors(auctions: Auctions, columns: AuctionColumns, name: str) -> None:
    below = np.count_nonzero(auctions.price < auctions.floor * (1 - _ROUNDING)) / max(auctions.won.sum(), 1)
    problem = f"{below:.0%} of the prices in {name} are below their floor in {quoted(columns.floor)}"
    if below > _MANY:
        raise AdcastError(f"{problem}; are both in one unit?")
    if below > _FEW:
        warn(f"{problem}, so they are taken to be at it")


def _by_kind(
    auctions: Auctions, columns: AuctionColumns, kind: AuctionKind | None, name: str
) -> tuple[Auctions, AuctionKind]:
    """Where a win's price is its own bid, it is no market price, and is blanked."""
    priced = auctions.won & ~np.isnan(auctions.price)
    lost_unseen, lost_seen = (np.sum(~auctions.won & (np.isnan(auctions.price) == blank)) for blank in (True, False))
    if not columns.won and lost_unseen and lost_seen > auctions.won.sum():
        raise AdcastError(f"most prices in {name} are above their bids; are both in one unit?")
    if not columns.price:
        return auctions, kind or "first"
    unpriced = np.count_nonzero(auctions.won & ~priced)
    is_own_bid = auctions.price[priced] >= auctions.bid[priced] * (1 - _ROUNDING)
    own_bids = float(is_own_bid.mean()) if priced.any() else 0.0
    if own_bids >= _NEARLY_ALL or (unpriced and not priced.any()):
        if kind is None:
            note(f"the wins in {name} paid their own bids, so it is read as a log of first-price auctions")
        return replace(auctions, price=np.full(len(auctions), np.nan)), kind or "first"
    if own_bids > _MANY and kind is None:
        raise AdcastError(
            f"{own_bids:.0%} of the wins in {name} paid their own bids, as if it mixed first-price and second-price "
            "auctions; fit a market to each kind. If those rows were lost, name the column that says so with --won, "
            "and if they are true ties, say --auction second"
        )
    if unpriced > _FEW * auctions.won.sum():
        raise AdcastError(f"{unpriced:,} wins in {name} have no price in {quoted(columns.price)}")
    if unpriced:
        warn(f"{unpriced:,} wins in {name} have no price, so they are taken to have paid their bids")
    return replace(auctions, price=np.where(auctions.won & ~priced, auctions.bid, auctions.price)), kind or "second"
