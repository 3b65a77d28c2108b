"""The bidder: from an auction's value to a bid that the budget can bear."""

import copy
import math
import threading
import time
from bisect import bisect_left, bisect_right, insort
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar
from uuid import UUID

import numpy as np

from adcast.bidding.ledger import ROUNDING, BidId, BudgetLedger
from adcast.bidding.model import MarketModel, PriceCurves
from adcast.bidding.pacing import Experience, Pacer, binned, largest_within
from adcast.bidding.terms import LARGEST_AMOUNT, BiddingTerms, amount, instant
from adcast.bidding.unnamed import NoticeHabit
from adcast.core.errors import AdcastError, quoted_cell
from adcast.core.findings import warn
from adcast.core.io import storage
from adcast.core.io.locations import Location, located
from adcast.core.saved import saved

LONGEST_ID = 200
_LARGE_BID = 0.01  # of what is left. Winning with such a bid would raise the price of the rest
_NEXT_TO_NONE = 1e-9  # auctions after the last
_PRIOR_AUCTIONS = 2  # the log's rate of auctions counts as so many, since this bidder may get quite another share
_SWEEPS = 16  # for bids that have timed out, within one timeout


@saved("bidding.bidder")
@dataclass(slots=True)
class BidderState:
    """All that a bidder has to remember. Amounts are in the unit of prices."""

    kind: ClassVar[str] = "bidder"

    terms: BiddingTerms
    ledger: BudgetLedger
    first_budget: float  # so that a process which joins late is known for the same bidder
    experience: Experience = field(default_factory=Experience)
    # For the rate of auctions, with the past fading. Times are on the clock of `Traffic.elapsed`.
    arrivals: float = 0.0
    watched: float = 0.0
    last_lesson: float | None = None
    next_sweep: float = 0.0
    open_zeros: int = 0  # bids of zero that have no id, and have had no notice

    @classmethod
    def opening(
        cls,
        model: MarketModel,
        budget: Any,
        auctions: Any = None,
        max_bid: Any = None,
        until: Any = None,
        cost_cap: Any = None,
        shade: bool | None = None,
        notice_timeout: Any = None,
    ) -> "BidderState":
        """From the arguments of `market.bidder`."""
        ledger = BudgetLedger(amount(budget, "budget") * model.price_unit)
        if shade and model.auction != "first":
            raise AdcastError("shading gains nothing in second-price auctions; fit the market with auction='first'")
        shade = model.auction == "first" and shade is not False
        max_bid = model.landscape.prices[-1] if max_bid is None else max_bid
        terms = BiddingTerms.of(max_bid, auctions, until, cost_cap, shade, notice_timeout, model.zone)
        return cls(terms, ledger, ledger.budget)


class Bidder:
    """Bids within a budget. Make one with `market.bidder`. Any number of threads may share it."""

    def __init__(self, model: MarketModel, state: BidderState) -> None:
        self._model, self._habit = model, NoticeHabit()
        self._lock: Any = threading.Lock()
        self._adopt(state)
        awaited = state.ledger.expired | state.ledger.open
        self._unnamed = sorted((bid[0], id) for id, bid in awaited.items() if isinstance(id, int))

    def _adopt(self, state: BidderState) -> None:
        model, terms = self._model, state.terms
        self._state, self._terms, self._ledger, self._met = state, terms, state.ledger, state.experience
        self._cap = terms.cost_cap and terms.cost_cap * model.price_unit
        self._curves = model.spend_curves(terms.max_bid, terms.shade)
        self._pacer = Pacer(self._curves, model.value_shares, self._cap, state.experience)
        self._needs_time = terms.until is not None or terms.notice_timeout is not None
        self._end = model.traffic.elapsed(terms.until or 0.0)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a copy of a bidder would spend its budget again; use `save`, or `shared` among processes")

    def __repr__(self) -> str:
        return f"<adcast bidder, which has spent {self.spent:,.6g} of {self.budget:,.6g}>"

    def bid(
        self, value: Any = None, request: Mapping[str, Any] | None = None, *, id: BidId | None = None, now: Any = None
    ) -> float:
        """The bid for an auction of this value, such as its chance of a click. Zero means: do not bid.

        The `request` gives the floor, the features to shade by, and the value if none is given. `id` names the auction
        for `record`; asked again while its bid is open, it gets the same bid. `now` stands in for the clock.
        """
        if request is None:
            return self.bid_on(value, 0.0, None, id, now)
        return self.bid_on(*self._read(value, request), id, now)

    def bid_on(
        self, value: Any, floor: float, curves: PriceCurves | None, id: BidId | None = None, now: Any = None
    ) -> float:
        """As `bid`, for a request that has been read, as replay reads thousands at once."""
        if type(value) is not float or not 0 <= value <= LARGEST_AMOUNT:
            value = amount(value, "value")
        if now is not None:
            now = now if type(now) is float and 0 <= now <= LARGEST_AMOUNT else instant(now, "now", self._model.zone)
        else:
            now = time.time() if self._needs_time else 0.0
        key: BidId = 0 if id is None else _key_of(id)
        with self._lock:
            ledger = self._ledger
            if id is None:
                key = ledger.auctions + 1
            elif key in ledger.open:
                return ledger.open[key][0]
            bid, worth, chance = self._decide(value, floor, curves, now)
            self._place(key, bid, value, worth, chance, now)
            if id is None:
                if self._habit.in_turn and (skipped := self._habit.bids(bid)):
                    for _ in range(skipped):
                        self._settle_unnamed(None)
                if bid:
                    insort(self._unnamed, (bid, ledger.auctions))
                else:
                    self._state.open_zeros += 1
        return bid

    def record(self, won: Any, price: Any = None, *, id: BidId | None = None) -> bool:
        """Settle a bid: with the price that a win paid, or `price=None` for a loss.

        Without `id`, it settles a bid that was made without one. Returns False, and changes nothing, if the bid is
        settled already, was zero, or was never made.
        """
        if won is not True and won is not False:
            won = _yes_or_no(won)
        if not won:
            if price is not None and price == price:
                amount(price, "price")
            price = None
        elif type(price) is not float or not 0 <= price <= LARGEST_AMOUNT:
            price = amount(price, "price of a win")
        with self._lock:
            if id is not None:
                return self._settle_if_open(_key_of(id), price)
            if not (self._unnamed or self._state.open_zeros) and self._ledger.open:
                raise AdcastError("the open bids were made with ids, so give `record` the `id` too")
            was_open = self._settle_unnamed(price)
            if self._habit.in_turn:
                self._habit.hears()
            return was_open

    def set_budget(self, budget: Any) -> float:
        """Change the budget, and return the new one. It is never less than what is spent and reserved."""
        wanted = amount(budget, "budget") * self._model.price_unit
        with self._lock:
            self._resize(max(wanted, self._ledger.spent + self._ledger.reserved))
            return self._ledger.budget / self._model.price_unit

    def status(self) -> dict[str, Any]:
        """The budget, what is spent, reserved and remaining, and the counts of auctions, wins and open bids."""
        with self._lock:
            ledger = self._ledger
            money = {"budget": ledger.budget, "spent": ledger.spent, "reserved": ledger.reserved}
            money["remaining"] = ledger.affordable()
            counts = {"auctions": ledger.auctions, "wins": ledger.wins, "open_bids": len(ledger.open)}
            unit = self._model.price_unit
            return {name: own / unit for name, own in money.items()} | counts | {"value": ledger.value}

    @property
    def budget(self) -> float:
        """The most that it may spend in all."""
        return self.status()["budget"]

    @property
    def spent(self) -> float:
        """What its wins have paid."""
        return self.status()["spent"]

    @property
    def reserved(self) -> float:
        """What is held by the bids that await their notices."""
        return self.status()["reserved"]

    @property
    def remaining(self) -> float:
        """Neither spent nor reserved."""
        return self.status()["remaining"]

    def save(self, path: Location) -> None:
        """Its state, atomically, with the open bids. `market.restore` goes on from it."""
        with self._lock:
            state = copy.deepcopy(self._state)
        storage.write(state, located(path))

    def _read(self, value: Any, request: Mapping[str, Any]) -> tuple[Any, float, PriceCurves | None]:
        """The auction's value, its floor, and its own prices if they are needed."""
        model = self._model
        if type(request) is not dict and not isinstance(request, Mapping):
            raise AdcastError(f"the request must be a dict of values by column name, not {type(request).__name__}")
        floor = model.floor_of(request)
        curves = model.curves(model.parse((request,))) if self._terms.shade and model.hazard else None
        return model.value_of(request) if value is None else value, floor, curves

    def _decide(self, value: float, floor: float, curves: PriceCurves | None, now: float) -> tuple[float, float, float]:
        """The bid, the auction's worth, and for a shaded bid its chance.

        A bid that the budget or the cost cap cut short is given no worth, so that pacing does not learn from it.
        """
        ledger, terms, pacer = self._ledger, self._terms, self._pacer
        later = self._auctions_after(now) if terms.auctions is None else terms.auctions - ledger.auctions - 1
        left = ledger.budget - ledger.spent - ledger.reserved
        if later < 0 or left <= 0 or not value:
            return 0.0, 0.0, 0.0
        if not pacer.multipliers:  # the log had no values, so the first one has to stand for all
            pacer = Pacer(self._curves, binned(np.array([value])), self._cap, Experience())
        later, most = later or _NEXT_TO_NONE, terms.max_bid
        worth = value * largest_within(pacer.spends, pacer.multipliers, left / later)
        if most > _LARGE_BID * left:
            most = min(most, ledger.affordable())
            if worth > _LARGE_BID * left:  # the price of the budget is then that halfway through paying
                worth = value * largest_within(pacer.spends, pacer.multipliers, (left - min(worth, most) / 2) / later)
        if cap := self._cap:
            slack = cap * ledger.value - ledger.spent
            capped = largest_within(pacer.excesses, pacer.multipliers, slack / later)
            worth = min(worth, value * max(capped, cap / self._met.level))
            most = min(most, cap * value + max(slack, 0.0))
        if worth > LARGEST_AMOUNT:
            worth = LARGEST_AMOUNT
        bid, chance = self._shaded(value, worth, floor, curves) if terms.shade else (worth, 0.0)
        if bid > most:
            bid, worth = most, worth if most == terms.max_bid else 0.0
            chance = chance if worth else 0.0
        return (bid, worth, chance) if bid >= floor else (0.0, worth, 0.0)

    def _shaded(self, value: float, worth: float, floor: float, curves: PriceCurves | None) -> tuple[float, float]:
        """The best bid at the log's prices, moved to the market's present level. And its chance of winning."""
        level = self._met.level
        if worth * level <= floor:
            return 0.0, 0.0
        bid, chance = self._curves.shaded(worth, bisect_right(self._pacer.group_starts, value))
        if curves is not None and bid <= curves.prices[-1]:  # above that, the request's own curve knows nothing
            bids = np.maximum(curves.prices, floor)
            best = ((worth - bids) * curves.win_rates[0]).argmax()
            bid, chance = bids.item(best), curves.win_rates.item(best)
        return max(bid * level, floor), chance

    def _auctions_after(self, now: float) -> float:
        """About how many are to come before the end time. Negative once that has passed, or until some have come."""
        state, traffic = self._state, self._model.traffic
        elapsed = traffic.elapsed(now)
        arrivals = state.arrivals + self._met.fresh - 1
        watched = 0.0 if state.last_lesson is None else state.watched + max(elapsed - state.last_lesson, 0.0)
        if traffic.per_second and arrivals < _PRIOR_AUCTIONS:
            arrivals, watched = _PRIOR_AUCTIONS, _PRIOR_AUCTIONS / traffic.per_second
        if elapsed >= self._end and not self._ledger.auctions:
            warn("the end time in `until` had passed before the first auction, so every bid is zero")
        if elapsed >= self._end or watched <= 0:
            return -1.0
        return (self._end - elapsed) * max(arrivals, 1.0) / watched

    def _place(self, id: BidId, bid: float, value: float, worth: float, chance: float, now: float) -> None:
        ledger, met = self._ledger, self._met
        ledger.auctions += 1
        met.fresh += 1
        met.unjudged += value, worth, chance
        if bid:
            ledger.reserve(id, (bid, value, ledger.auctions if worth else 0, now))
        if self._terms.notice_timeout and now >= self._state.next_sweep:
            self._sweep(now, self._terms.notice_timeout)
        if met.fresh >= met.next_lesson:
            self._learn(now)

    def _sweep(self, now: float, timeout: float) -> None:
        self._state.next_sweep = now + timeout / _SWEEPS
        if self._ledger.expire(now - timeout) and self._met.lag is None:
            self._met.hear(len(self._ledger.open))

    def _learn(self, now: float) -> None:
        state, auctions = self._state, self._terms.auctions
        if auctions is not None:
            self._pacer.learn(max(auctions - self._ledger.auctions, 0))
            return
        count, elapsed = self._met.fresh, self._model.traffic.elapsed(now)
        watched = 0.0 if state.last_lesson is None else max(elapsed - state.last_lesson, 0.0)
        kept = self._pacer.learn(max(self._auctions_after(now), 0.0))
        state.arrivals, state.watched = kept * state.arrivals + count, kept * state.watched + watched
        state.last_lesson = max(elapsed, state.last_lesson or -math.inf)

    def _settle_unnamed(self, price: float | None) -> bool:
        """The lowest bid that could have cost this price; `adcast.bidding.unnamed` says why."""
        bids, state = self._unnamed, self._state
        if state.open_zeros and not price:
            state.open_zeros -= 1
            return False
        if not bids:
            if price and state.open_zeros:
                raise AdcastError(f"the price {price:g} is above the bid of 0")
            return False
        place = min(bisect_left(bids, (price / (1 + ROUNDING / 2), 0)), len(bids) - 1) if price and len(bids) > 1 else 0
        was_open = self._settle_if_open(bids[place][1], price)
        del bids[place]
        return was_open

    def _settle_if_open(self, id: BidId, price: float | None) -> bool:
        if not self._ledger.check(id, price):
            return False
        self._settle(id, price)
        return True

    def _settle(self, id: BidId, price: float | None) -> None:
        ledger, met = self._ledger, self._met
        _, value, number, _ = ledger.settle(id, price)
        if not number:
            return
        if price is not None:
            met.paid += price
            met.gained += value
            met.wins += 1
        if (price is not None or not ledger.wins) and (lag := ledger.auctions - number) != met.lag:
            met.hear(lag)  # it is the wins that count, and losses may be told much later

    def _resize(self, budget: float) -> None:
        self._ledger.budget = budget


def _key_of(id: Any) -> str:
    """As text, so that an id is the same after a trip through a URL, and never that of an unnamed bid."""
    if type(id) is not str:
        if isinstance(id, bool | float) or not isinstance(id, int | np.integer | str | UUID):
            raise AdcastError(f"an id must be text or a whole number, not {quoted_cell(id)}")
        id = str(id)
    if len(id) > LONGEST_ID:
        raise AdcastError(f"the limit on an id is {LONGEST_ID} characters")
    return id


def _yes_or_no(won: Any) -> bool:
    if not isinstance(won, int | float | np.bool_ | np.number) or won not in (0, 1):
        raise AdcastError(f"`won` must be True or False, not {quoted_cell(won)}")
    return bool(won)
