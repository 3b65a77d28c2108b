"""The ledger of a budget. It keeps spent + reserved <= budget, whatever order notices come in.

A bid reserves all that it could cost until its notice comes. So a notice that is late, or lost, cannot make the bidder
overspend, and a repeated one finds nothing left to settle.
"""

import itertools
import math
from dataclasses import dataclass, field

from adcast.core.errors import AdcastError
from adcast.core.saved import saved

BidId = str | int
OpenBid = tuple[float, float, int, float]  # the bid, the auction's value, its number if pacing counts it, and the time

MOST_EXPIRED = 1_000_000  # bids that are remembered after their timeout, so that a late win is still charged
ROUNDING = 1e-6  # the share by which a price may pass its bid, as when it has been through a 32-bit float


@saved("bidding.ledger")
@dataclass(slots=True)
class BudgetLedger:
    budget: float
    spent: float = 0.0
    reserved: float = 0.0
    auctions: int = 0
    wins: int = 0
    value: float = 0.0  # of the wins
    open: dict[BidId, OpenBid] = field(default_factory=dict)  # oldest first
    expired: dict[BidId, OpenBid] = field(default_factory=dict)

    def affordable(self) -> float:
        """The highest bid that may be made now."""
        most = self.budget - self.spent - self.reserved
        while most > 0 and self.spent + self.reserved + most > self.budget:
            most -= math.ulp(self.budget)
        return max(most, 0.0)

    def reserve(self, id: BidId, bid: OpenBid) -> None:
        self.open[id] = bid
        self.reserved += bid[0]

    def check(self, id: BidId, price: float | None) -> bool:
        """Whether the bid awaits a notice. Raises if it cannot have cost this price."""
        bid = self.open.get(id) or self.expired.get(id)
        if bid and price is not None and price > bid[0] * (1 + ROUNDING):
            raise AdcastError(f"the price {price:g} is above the bid of {bid[0]:g}; are both in one unit?")
        return bid is not None

    def settle(self, id: BidId, price: float | None) -> OpenBid:
        """With the price of a win, or None for a loss."""
        bid = self.open.pop(id, None)
        if bid is None:
            bid = self.expired.pop(id)
        else:
            self.reserved = self.reserved - bid[0] if self.open else 0.0  # so that rounding does not add up
        if price is not None:
            self.spent += price if price < bid[0] else bid[0]
            self.wins += 1
            self.value += bid[1]
        return bid

    def expire(self, before: float) -> int:
        """Release the bids that were made before this time, and say how many there were."""
        old = list(itertools.takewhile(lambda id: self.open[id][3] < before, self.open))
        for id in old:
            self.expired[id] = self.settle(id, None)
        if len(self.expired) > MOST_EXPIRED:
            self.expired = dict(itertools.islice(self.expired.items(), MOST_EXPIRED // 4, None))
        return len(old)
