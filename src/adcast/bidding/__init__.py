"""From a score to a bid: the market price of an auction, bids that pace a budget, and replay."""

from adcast.bidding.bidder import Bidder
from adcast.bidding.market import AuctionMarket, fit, load
from adcast.bidding.replaying import replay

__all__ = ["AuctionMarket", "Bidder", "fit", "load", "replay"]
