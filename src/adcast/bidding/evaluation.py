"""How well a market foretells which bids win, beside the same log's prices with no features."""

from typing import Any

import numpy as np

from adcast.bidding.logs import AuctionLog
from adcast.bidding.model import MarketModel
from adcast.core.arrays import Doubles
from adcast.core.rows import Rows
from adcast.scoring.scorer import BLOCK_ROWS

_SHARES = np.arange(1, 10) / 10  # of the known prices, at which bids are tried
_CLEAR_GAIN = 0.01


def measure(model: MarketModel, log: AuctionLog) -> dict[str, Any]:
    """The Brier score is over nine trial bids, each on the auctions whose own bid was at least as high.

    Only those show how it would have fared whatever the price was. A first-price log is judged at its own bids.
    """
    whole, auctions = model.landscape, log.auctions
    trials = whole.prices[np.searchsorted(whole.win_rates, _SHARES * whole.win_rates[-1])]
    all_seen = not np.isnan(auctions.price).any()

    def sums(rows: Rows) -> Doubles:
        own, curves = auctions.take(rows.index), model.curves(rows)
        errors = np.zeros(3)
        for bids in [np.full(len(own), bid) for bid in trials] if auctions.shows_prices else [own.bid]:
            shown, won = all_seen | (own.bid >= bids), own.sure_bid <= bids
            chances = curves.win_rate(bids), whole.at(bids)
            errors += [shown.sum(), *(np.square(chance - won) @ shown for chance in chances)]
        return np.append(errors, curves.win_rate(own.bid).sum())

    blocks = (block for rows in log.features.rows for block in rows.chunks(BLOCK_ROWS))
    judged, error, plain_error, expected_wins = np.sum([sums(block) for block in blocks], axis=0).tolist()
    metrics: dict[str, Any] = {"rows": len(log)}
    if np.isfinite(auctions.bid).any():
        metrics |= {"win_rate": float(auctions.won.mean()), "expected_win_rate": expected_wins / len(log)}
    if not judged:
        return metrics | {"brier": None, "plain_brier": None, "verdict": "No bid was high enough to judge prices by."}
    metrics |= {"brier": error / judged, "plain_brier": plain_error / judged}
    return metrics | {"verdict": _verdict(metrics, model)}


def _verdict(metrics: dict[str, Any], model: MarketModel) -> str:
    gain = 1 - metrics["brier"] / metrics["plain_brier"] if metrics["plain_brier"] else 0.0
    if not model.hazard:
        words = "The market gives every request the same prices"
    elif abs(gain) < _CLEAR_GAIN:
        words = "The features make no clear difference to the error of the win rates"
    else:
        side = "below" if gain > 0 else "above"
        words = f"The error of the win rates is {abs(gain):.1%} {side} that of giving every request the same prices"
    if "win_rate" in metrics:
        words += (
            f"; it expected these bids to win {metrics['expected_win_rate']:.1%}, and {metrics['win_rate']:.1%} did"
        )
    return words + "."
