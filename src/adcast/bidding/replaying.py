"""`adcast.bidding.replay`: what the bidder would have won and spent on a log, beside simple strategies."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from adcast.bidding.auctions import AuctionColumns, AuctionKind, Auctions
from adcast.bidding.bidder import Bidder, BidderState
from adcast.bidding.logs import AuctionLog
from adcast.bidding.market import AuctionMarket, load, named_columns, value_source
from adcast.bidding.model import MarketModel, PriceCurves
from adcast.bidding.strategies import Played, hindsight, paced, tuned, unpaced
from adcast.bidding.terms import amount, positive
from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError, listing
from adcast.core.findings import collected, note, warn
from adcast.core.io.config import Config, merged
from adcast.core.io.locations import Location, located
from adcast.core.io.progress import progress
from adcast.core.schema import find_name
from adcast.data.declarations import Reading
from adcast.data.source import Data, Source
from adcast.metrics.effects import Z_95
from adcast.scoring.row_hashes import reordered
from adcast.scoring.scorer import BLOCK_ROWS

PACED, UNSHADED, LINEAR, FIXED, HINDSIGHT = "adcast", "unshaded", "linear", "fixed bid", "hindsight"
_IN_WORDS = {UNSHADED: "unshaded bidding", LINEAR: "linear bidding", FIXED: "a fixed bid"}
_SHARE_TO_LEARN = 0.2  # of a log, where no market is given
_USUAL_BUDGET = 1 / 8  # of what the log spent: low enough that most bids are below those that it shows
_FEWEST_AUCTIONS = 50
_LATEST_VALUES = 10_000  # on which the simple strategies are tuned
_STRETCHES = 100  # of the log, for charts, and so that running out early does not count as chance
_FEW_UNKNOWN, _MOSTLY_UNKNOWN = 0.01, 0.25  # of the auctions: enough to mention, and enough to withhold a verdict


def replay(
    log: Data,
    budget: float | None = None,
    *,
    market: AuctionMarket | Location | None = None,
    price: str | None = None,
    bid: str | None = None,
    won: str | None = None,
    floor: str | None = None,
    value: Any = None,
    click: str | None = None,
    auction: AuctionKind | None = None,
    cpm: bool = False,
    max_bid: float | None = None,
    cost_cap: float | None = None,
    episode: int | None = None,
    report: Location | None = None,
    config: Config = None,
    **options: Any,
) -> dict[str, Any]:
    """Bid on a log's auctions in order, with `budget` for all of them, or for each `episode` of so many.

    With a `market`, the log is read as that one's was. Without, one is fitted on the log's first fifth, with the
    columns and options of `fit`. `click` is the column of clicks; by default, any that is called so.
    """
    if budget is not None:
        budget = amount(budget, "budget")
    if episode is not None and positive(episode, "length of an episode") % 1:
        raise AdcastError("the length of an episode is a whole number of auctions")
    column, values = value_source(value)
    given = merged(config, options)
    columns = AuctionColumns(price, bid, won, floor, column, click)
    with collected() as findings, progress("replaying"):
        if market is None:
            model, read = _learned_from_the_start(log, named_columns(columns, auction), auction, cpm, values, given)
        else:
            model = (market if isinstance(market, AuctionMarket) else load(market)).model
            if auction not in (None, model.auction) or floor not in (None, model.columns.floor) or cpm > model.cpm:
                raise AdcastError("the kind of auction, the floor and cpm are the market's own; leave them out")
            read = _read_like(model, log, columns, values, given)
        if np.isnan(read.auctions.value).any():
            note("no value was named, so every impression is worth 1; name a column or a click model with --value")
            read = replace(read, auctions=replace(read.auctions, value=np.ones(len(read))))
        result = _replayed(model, read, budget, episode, max_bid, cost_cap)
    result["findings"] = [asdict(finding) for finding in findings]
    if report is not None:
        from adcast.report.bidding import write_bidding

        write_bidding(result, findings, located(report))
    return result


def _learned_from_the_start(
    data: Data, columns: AuctionColumns, kind: AuctionKind | None, cpm: bool, values: Any, given: dict[str, Any]
) -> tuple[MarketModel, AuctionLog]:
    from adcast.bidding.fitting import fitted, read_log, settings_of  # with a market, replay needs no training

    settings = settings_of(given)
    with settings.applied():
        columns = _with_clicks(columns, Source.of(data, settings.format, settings.encoding))
        log, columns = read_log(data, columns, kind, settings)
        log = _in_order(log.valued_by(values, data, settings.reading()))
        if len(log) < _FEWEST_AUCTIONS:
            raise AdcastError(f"{log.features.name} has too few auctions to learn from some and replay the rest")
        early = np.arange(len(log)) < _SHARE_TO_LEARN * len(log)
        note(f"the first {early.sum():,} auctions teach the market's prices, and the budget is for the rest")
        with collected(silently=True):  # only shading reads a request's features
            model = fitted(log.subset(early), columns, cpm, values, settings, features=log.kind == "first")
    later = log.subset(~early)
    return model, replace(later, features=replace(later.features, schema=model.schema, sides=model.sides))


def _read_like(
    model: MarketModel, data: Data, columns: AuctionColumns, values: Any, given: dict[str, Any]
) -> AuctionLog:
    if idle := [name for name, own in given.items() if name not in ("since", "until", "encoding") and own is not None]:
        raise AdcastError(f"the log is read as the market's own was, so replay cannot take {listing(idle)}")
    reading = Reading(**given)
    columns = _with_clicks(columns, Source.of(data, model.format, reading.encoding))
    roles = {role: name for role, name in vars(columns).items() if name} | ({"value": None} if values else {})
    log = AuctionLog.like(model, data, reading, needs_bids=False, **roles)
    if model.learned.overlap(log.hashes(), np.nan).rows.any():
        warn("the market learned from these auctions, which flatters every strategy; replay later ones")
    return _in_order(log.valued_by(None if columns.value else values or model.values, data, reading))


def _with_clicks(columns: AuctionColumns, source: Source) -> AuctionColumns:
    header = source.sample()[0].frame.columns
    usual = (find_name(name, header) for name in ("click", "clicked", "is_click"))
    unused = (name for name in usual if name and name not in vars(columns).values())
    return replace(columns, click=columns.click or next(unused, None))


def _in_order(log: AuctionLog) -> AuctionLog:
    order = np.argsort(log.auctions.time, kind="stable")
    if (np.diff(order) == 1).all():
        return log
    return replace(log, features=reordered(log.features, order), auctions=log.auctions.take(order))


def _replayed(
    model: MarketModel, log: AuctionLog, budget: float | None, episode: int | None, max_bid: Any, cost_cap: Any
) -> dict[str, Any]:
    auctions, length = log.auctions, min(int(episode or len(log)), len(log))
    if budget is None:
        paid = auctions.sure_bid[auctions.won].sum() / model.price_unit
        budget = float(_USUAL_BUDGET * paid * length / len(log))
        note(f"the budget is {budget:,.6g}, an eighth of what the log's wins cost; set another with --budget")
    terms = BidderState.opening(model, budget, length, max_bid, cost_cap=cost_cap).terms
    episodes = list(auctions.chunks(length))
    budgets = [budget * len(one) / length for one in episodes]  # a last, shorter one gets its share
    is_first, unit = model.auction == "first", model.price_unit

    def bidding(shade: bool) -> Played:
        curves = _curves_of_each(model, log) if shade and model.hazard else itertools.repeat(None)
        parts = []
        for one, own in zip(episodes, budgets, strict=True):
            state = BidderState.opening(model, own, len(one), max_bid, cost_cap=cost_cap, shade=shade)
            parts.append(paced(Bidder(model, state), one, is_first, curves))
        return Played.chain(parts)

    known = model.recent.value[-_LATEST_VALUES:]
    known = known if not np.isnan(known).any() else auctions.value[:_LATEST_VALUES]
    spend = budget * unit / length

    def simple(bids: Doubles) -> Played:
        each = np.split(np.minimum(bids, terms.max_bid), range(length, len(bids), length))
        parts = zip(each, episodes, budgets, strict=True)
        return Played.chain([unpaced(wanted, one, own * unit, is_first) for wanted, one, own in parts])

    cap = terms.cost_cap and terms.cost_cap * unit
    played = {PACED: bidding(is_first)} | ({UNSHADED: bidding(False)} if is_first else {})
    played[LINEAR] = simple(tuned(model, known, known, spend, terms) * auctions.value)
    played[FIXED] = simple(np.full(len(log), tuned(model, np.ones(len(known)), known, spend, terms)))
    played[HINDSIGHT] = Played.chain(
        [hindsight(one, own * unit, terms.max_bid, cap) for one, own in zip(episodes, budgets, strict=True)]
    )
    lines = [_line(name, own, played, auctions, unit) for name, own in played.items()]
    limits = _limits(auctions, lines[0]["unknown"])
    return {
        "auctions": len(log),
        "episodes": len(episodes),
        "auction": model.auction,
        "budget": sum(budgets),
        "max_bid": terms.max_bid,
        "cost_cap": terms.cost_cap,
        "strategies": lines,
        "progress": _progress(played, auctions, unit),
        "verdict": _verdict(lines, sum(budgets)),
        "limits": limits,
    }


def _curves_of_each(model: MarketModel, log: AuctionLog) -> Iterator[PriceCurves]:
    for rows in log.features.rows:
        for curves in map(model.curves, rows.chunks(BLOCK_ROWS)):
            for row in range(len(curves.floors)):
                yield PriceCurves(curves.prices, curves.win_rates[row : row + 1], curves.floors[row : row + 1])


def _line(name: str, own: Played, played: dict[str, Played], auctions: Auctions, unit: float) -> dict[str, Any]:
    """`gain` is how much more value the paced bidder wins than this strategy, as a share of this one's."""
    gained, ours, best = (one.won * auctions.value for one in (own, played[PACED], played[HINDSIGHT]))
    value, spent = float(gained.sum()), float(own.paid.sum()) / unit
    line: dict[str, Any] = {"strategy": name, "wins": round(own.won.sum()), "spent": spent, "value": value}
    line["cost_per_value"] = spent / value if value else None
    line["share_of_optimum"], line["share_interval"] = _ratio(gained, best)
    ratio, interval = _ratio(ours, gained) if name in _IN_WORDS else (None, [])
    line["gain"], line["gain_interval"] = (None, None) if ratio is None else (ratio - 1, [end - 1 for end in interval])
    if not np.isnan(auctions.click).any():
        clicks = round(float(own.won @ auctions.click))
        line["clicks"], line["clicks_interval"] = clicks, _poisson_interval(clicks)
    unknown = _could_have_won(own.bids, auctions) & (own.won == 0)
    return line | {"unknown": float(unknown.mean())}


def _could_have_won(bids: Doubles, auctions: Auctions) -> Array:
    """Where the log does not show that these bids lose."""
    above_a_loss = np.where(auctions.won, bids > 0, bids > auctions.bid)
    return np.isnan(auctions.price) & above_a_loss & (bids >= auctions.floor)


def _ratio(tops: Doubles, bottoms: Doubles) -> tuple[Any, Any]:
    """Of two sums over the same auctions, with its paired interval by the delta method."""
    if not bottoms.any():
        return None, None
    ratio = float(tops.sum() / bottoms.sum())
    stretches = np.array_split(tops - ratio * bottoms, min(_STRETCHES, max(len(tops) // _FEWEST_AUCTIONS, 1)))
    margin = Z_95 * math.sqrt(sum(len(own) * own.var() for own in stretches)) / float(bottoms.sum())
    return ratio, [max(ratio - margin, 0.0), ratio + margin]


def _poisson_interval(count: int) -> list[float]:
    """The score interval."""
    centre, margin = count + Z_95**2 / 2, Z_95 * math.sqrt(count + Z_95**2 / 4)
    return [max(centre - margin, 0.0), centre + margin]


def _progress(played: dict[str, Played], auctions: Auctions, unit: float) -> dict[str, Any]:
    """Running totals at up to a hundred points."""
    ends = np.unique(np.linspace(0, len(auctions), _STRETCHES + 1).astype(np.int64))

    def running(amounts: Doubles) -> list[float]:
        return np.append(0, np.cumsum(amounts))[ends].tolist()

    return {
        "auctions": ends.tolist(),
        "spent": {name: running(own.paid / unit) for name, own in played.items()},
        "value": {name: running(own.won * auctions.value) for name, own in played.items()},
    }


def _verdict(lines: list[dict[str, Any]], budget: float) -> str:
    own, rivals = lines[0], [line for line in lines if line["strategy"] in _IN_WORDS]
    if own["share_of_optimum"] is None:
        return (
            "No strategy could have won anything: the log shows no auction that the budget and the highest bid reach."
        )
    if (unknown := max(line["unknown"] for line in lines)) > _MOSTLY_UNKNOWN:
        return (
            f"This log cannot rank the strategies: in up to {unknown:.0%} of its auctions, it does not show whether a "
            "bid would have won. Replay a smaller budget, or a log that shows the least bid to win."
        )
    best = max(rivals, key=lambda line: line["value"])
    name, share_spent = _IN_WORDS[best["strategy"]], own["spent"] / budget if budget else 0.0
    start = (
        f"The bidder spends {share_spent:.1%} of the budget and wins {own['share_of_optimum']:.1%} of the hindsight "
        "optimum's value"
    )
    if best["gain"] is None:
        return f"{start}; the simple strategies win nothing."
    low, high = best["gain_interval"]
    size = (
        f"{abs(best['gain']):.1%} {'more' if low > 0 else 'less'} than"
        if low * high > 0
        else "no clear difference from"
    )
    return f"{start}: {size} {name}, the best simple strategy (95% interval {low:+.1%} to {high:+.1%})."


def _limits(auctions: Auctions, unknown: float) -> list[str]:
    """What this log cannot show."""
    limits = []
    if auctions.won.all():
        limits.append(
            "The log holds only wins. It cannot show the auctions that its own bidder lost or never entered, so a live "
            "market has more to win, and at higher prices."
        )
    if unknown > _FEW_UNKNOWN:
        limits.append(
            f"In {unknown:.0%} of the auctions, the log does not show whether the bidder's bid would have won. "
            "They count as lost for every strategy, which favours those that bid as the log's own bidder did."
        )
    return [*limits, "Rivals are taken to bid as they did, and values to be right."]
