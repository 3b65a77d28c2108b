"""The market price as a yes/no question that any click model can learn: a discrete hazard over bands of price.

    h(k | x) = P(price is in band k | it is not below band k, x)
    W(top of band k | x) = 1 - prod over j <= k of (1 - h(j | x))

So the win rate W cannot fall as the bid rises. An auction gives one row for each band that it is known to have reached,
and a lost one simply stops at its bid. Band 0 is the floor itself, on which prices pile up. Within a band, prices are
spread as they are in the whole log, which keeps the piles on round numbers.

A first-price log shows no prices, so there an auction is one row, that asks whether its bid won. The answers at the
bands' tops are then put in rising order.

Shapes: a row's hazards are (bands,), and its curve is (prices,) over the prices of the log's landscape.
Source: Ren and others, 2019, "Deep Landscape Forecasting for Real-time Bidding Advertising", for the hazard; and
Chernozhukov and others, 2009, "Improving Point and Interval Estimators of Monotone Functions by Rearrangement".
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcast.bidding.auctions import Auctions
from adcast.bidding.landscape import Landscape, kaplan_meier
from adcast.core.arrays import Array, Doubles, Indices, Keys
from adcast.core.compute.kernel import exact_kernel
from adcast.core.keys import draws, keys_of_values
from adcast.core.rows import Layout, Rows, for_latest_layout
from adcast.core.saved import saved
from adcast.core.schema import Column

BANDS = 8  # each costs a row to score, and more were no more accurate
BAND, _FLOOR_SHARE = "(price band)", "(floor over band)"
BAND_COLUMNS = (Column(BAND, "both", optional=True), Column(_FLOOR_SHARE, "number", optional=True))
_CENSORING_SALT = -31  # keeps these draws apart from others of the same rows
_EVEN_SHARE = 1e-3  # of a band's prices are spread evenly, so that every part of it has some


@saved("bidding.bands")
@dataclass(frozen=True)
class PriceBands:
    shape: Landscape  # of the prices above their floors
    tops: Doubles  # of each band; that of band 0 is zero, and stands for the floor
    is_hazard: bool
    has_floors: bool

    @classmethod
    def of(cls, auctions: Auctions, whole: Landscape) -> "PriceBands":
        """Each band holds about as many prices."""
        prices, rates = whole.prices, whole.win_rates
        if auctions.shows_prices and auctions.floor.any():
            rates = kaplan_meier(auctions, auctions.price > auctions.floor).at(prices)
        rates = rates + _EVEN_SHARE * prices / prices[-1]
        inner = prices[np.searchsorted(rates, np.arange(1, BANDS) / BANDS * rates[-1])]
        tops = np.union1d(inner, [0.0, prices[-1]])
        return cls(Landscape(prices, rates), tops, auctions.shows_prices, bool(auctions.floor.any()))

    def examples(self, rows: Rows, auctions: Auctions, whole: Landscape, layout: Layout) -> Rows:
        """The labelled rows to learn from, for these auctions and their features."""
        if self.is_hazard:
            asked, labels = self._reached(auctions, whole, draws(rows.index, _CENSORING_SALT))
            owners, bands = map(np.ascontiguousarray, np.nonzero(asked))
            amounts, labels = self.tops[bands], labels[asked]
        else:
            owners = np.flatnonzero((auctions.bid > 0) & (auctions.bid >= auctions.floor))
            amounts, labels = auctions.bid[owners], auctions.won[owners]
            bands = np.searchsorted(self._middles, amounts) + 1
        examples = self._with_bands(rows, auctions.floor, owners, bands, amounts, layout)
        return examples.labelled(labels[:, None], np.ones(len(owners))).but(origin=rows.index[owners])

    def _reached(self, auctions: Auctions, whole: Landscape, luck: Doubles) -> tuple[Array, Array]:
        """(auctions, bands): whether each is asked about each band, and whether its price is there."""
        floor, price, bid = auctions.floor[:, None], auctions.price[:, None], auctions.bid[:, None]
        tops = np.maximum(self.tops, floor)
        bottoms = np.column_stack((np.full(len(tops), -np.inf), tops[:, :-1]))
        bottoms[floor[:, 0] == 0, :2] = -np.inf  # with no floor, a price of zero is in band 1
        is_open = np.column_stack((floor > 0, self.tops[1:] > floor))
        is_seen = ~np.isnan(price)
        # A bid that lost inside a band could have won only the share F of the band's prices that lie below it. Kept
        # with the chance F (1 - h) / (1 - F h), such rows leave the hazard h as it would be with no censoring.
        below, within, whole_band = (whole.at(np.maximum(at, 0)) for at in (bottoms, np.clip(bid, bottoms, tops), tops))
        with np.errstate(invalid="ignore", divide="ignore"):
            share, hazard = (within - below) / (whole_band - below), (whole_band - below) / (1 - below)
            is_kept = luck[:, None] < share * (1 - hazard) / (1 - share * hazard)
        is_kept[:, 0] = False
        asked = np.where(is_seen, price > bottoms, (bid >= tops) | is_kept)
        return asked & is_open, price <= tops

    def questions(self, rows: Rows, floors: Doubles, layout: Layout) -> Rows:
        """A row for each band of each of these rows, but for the floor's band where that is never asked about."""
        each = self._of_one_row if len(floors) == 1 else self._each_band(len(floors))
        return self._with_bands(rows, floors, *each, layout)

    def win_rates(self, answers: Doubles, floors: Doubles) -> Doubles:
        """(rows, prices), from the scores of `questions`. Below a row's floor is the rate of a bid at that floor."""
        answers = answers.reshape(len(floors), len(self._asked))
        if not self.is_hazard:
            answers.sort(axis=1)
        return _spread(answers, floors, self.tops, self.shape.prices, self.shape.win_rates, self.is_hazard)

    def _with_bands(
        self, rows: Rows, floors: Doubles, owners: Indices, bands: Indices, amounts: Doubles, layout: Layout
    ) -> Rows:
        """A copy of row `owners[i]` for each i, that asks about `bands[i]` up to `amounts[i]`."""
        keys, numbers = _copies(
            np.ascontiguousarray(rows.keys),
            np.ascontiguousarray(rows.numbers),
            floors,
            owners,
            self._keys[bands],
            amounts,
            *self._places(layout),
        )
        return Rows(layout, keys, numbers, rows.lists.take(owners) if rows.lists.width else rows.lists)

    @for_latest_layout
    def _places(self, layout: Layout) -> tuple[int, int, int]:
        """Of the band among the categories and the numbers, and of the floor's share. The rest keep their order."""
        return layout.categories.index(BAND), layout.numbers.index(BAND), layout.numbers.index(_FLOOR_SHARE)

    def _each_band(self, rows: int) -> tuple[Indices, Indices, Doubles]:
        bands = np.tile(self._asked, rows)
        return np.arange(rows).repeat(len(self._asked)), bands, self.tops[bands]

    @cached_property
    def _of_one_row(self) -> tuple[Indices, Indices, Doubles]:
        return self._each_band(1)

    @cached_property
    def _asked(self) -> Indices:
        return np.arange(0 if self.has_floors and self.is_hazard else 1, len(self.tops))

    @cached_property
    def _keys(self) -> Keys:
        return keys_of_values(list(range(len(self.tops))))

    @cached_property
    def _middles(self) -> Doubles:
        """Between the bands' tops, so that a bid is asked about under the nearest."""
        return (self.tops[1:-1] + self.tops[2:]) / 2


@exact_kernel
def _copies(
    keys: Keys,
    numbers: Doubles,
    floors: Doubles,
    owners: Indices,
    band_keys: Keys,
    amounts: Doubles,
    key_place: int,
    amount_place: int,
    share_place: int,
) -> tuple[Keys, Doubles]:
    all_keys = np.empty((len(owners), keys.shape[1] + 1), np.uint64)
    all_numbers = np.empty((len(owners), numbers.shape[1] + 2))
    for row, owner in enumerate(owners):
        for place in range(keys.shape[1]):
            all_keys[row, place + (place >= key_place)] = keys[owner, place]
        all_keys[row, key_place] = band_keys[row]
        taken = 0
        for place in range(all_numbers.shape[1]):
            if place != amount_place and place != share_place:
                all_numbers[row, place] = numbers[owner, taken]
                taken += 1
        top = max(amounts[row], floors[owner])
        all_numbers[row, amount_place], all_numbers[row, share_place] = top, floors[owner] / top if top else 0.0
    return all_keys, all_numbers


@exact_kernel
def _spread(answers: Doubles, floors: Doubles, tops: Doubles, prices: Doubles, shape: Doubles, hazard: bool) -> Doubles:
    """From the answer for each band to the win rate at each price, following `shape` within a band."""
    rates = np.empty((len(floors), len(prices)))
    first = len(tops) - answers.shape[1]
    for row in range(len(floors)):
        floor = floors[row]
        below = answers[row, 0] if first == 0 and floor > 0 else 0.0
        start, shape_below = 0, 0.0
        while hazard and floor > 0 and start < len(prices) and prices[start] <= floor:
            rates[row, start], shape_below = below, shape[start]
            start += 1
        for band in range(1, len(tops)):
            stop = start
            while stop < len(prices) and prices[stop] <= tops[band]:
                stop += 1
            if stop > start:
                answer = answers[row, band - first]
                at_top = below + (1 - below) * answer if hazard else answer
                slope = (at_top - below) / (shape[stop - 1] - shape_below)
                for place in range(start, stop):
                    rates[row, place] = min(below + slope * (shape[place] - shape_below), at_top)
                start, below, shape_below = stop, at_top, shape[stop - 1]
    return rates
