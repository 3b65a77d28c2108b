"""`adcast.bidding.fit`, and the market that it returns."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from adcast.bidding import evaluation
from adcast.bidding.auctions import AuctionColumns, AuctionKind
from adcast.bidding.bidder import Bidder, BidderState
from adcast.bidding.journal import SharedBidder
from adcast.bidding.logs import AuctionLog
from adcast.bidding.model import MarketModel, PriceCurves
from adcast.bidding.terms import amount
from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import collected, warn
from adcast.core.io import storage
from adcast.core.io.config import Config, merged
from adcast.core.io.locations import Location, full_name, located
from adcast.core.rows import Rows
from adcast.core.saved import reduced, saved
from adcast.data.chunk import Chunk
from adcast.data.chunk_parser import parse_chunk
from adcast.data.declarations import Reading
from adcast.data.join import joined
from adcast.data.labels.labelling import kept_column
from adcast.data.source import Data, Source
from adcast.data.writer import write_table
from adcast.scoring.model import TrainedModel, open_model
from adcast.scoring.scorer import BLOCK_ROWS

_QUARTILES = {"low": 0.25, "median": 0.5, "high": 0.75}
_SEEN_ENOUGH = 0.99  # of prices; where more than the rest lie above the log's bids, a higher bid gets a warning


@saved("bidding.market")
@dataclass(repr=False, eq=False)
class AuctionMarket:
    """What auctions cost, by their features. It makes bidders."""

    kind: ClassVar[str] = "market"

    model: MarketModel  # each method reads this once, and an update replaces it whole

    __reduce__ = reduced

    def __post_init__(self) -> None:
        self._files: dict[str, str] = {}  # those that it was opened from or saved to, each with its checksum then
        self._changing = threading.Lock()

    def __repr__(self) -> str:
        return f"<adcast market of {self.model.auction}-price auctions, fitted on {self.model.rows:,}>"

    def win_rate(self, rows: Data = None, bid: Any = None, *, encoding: str | None = None) -> Any:
        """Each row's chance of being won with this bid, which is one number or one for each row.

        One dict gives one number, or one for each bid of a list. With no rows, it is for the log as a whole.
        """
        return self._at_bids(rows, bid, encoding, PriceCurves.win_rate)

    def expected_cost(self, rows: Data = None, bid: Any = None, *, encoding: str | None = None) -> Any:
        """What this bid pays on average, in the unit of prices, counting a loss as nothing. As `win_rate`."""
        return self._at_bids(rows, bid, encoding, self.model.expected_cost)

    def quantile(self, rows: Data = None, q: Any = 0.5, *, encoding: str | None = None) -> Any:
        """The least bid that wins with chance `q`, or NaN if no bid in the log did. A list gives a column for each."""
        shares = _amounts(q, "quantile")
        if not ((shares > 0) & (shares <= 1)).all():
            raise AdcastError("a quantile is above 0 and at most 1, such as 0.5 for the median")
        each = (
            np.column_stack([curves.quantile(share) for share in shares.ravel()])
            for curves in self._curves(rows, encoding)
        )
        found = np.concatenate(list(each)).reshape(-1, *shares.shape)
        return _plain(found[0]) if _is_one(rows) else found

    def write_prices(
        self,
        data: Data,
        output: Location,
        bids: Sequence[float] = (),
        keep: Sequence[str] = (),
        *,
        encoding: str | None = None,
    ) -> None:
        """Write the columns in `keep`, the price's quartiles, and each bid's win rate and cost."""
        model, amounts = self.model, _bids(self.model, list(bids))

        def columns(curves: PriceCurves) -> pl.DataFrame:
            found = {name: curves.quantile(share) for name, share in _QUARTILES.items()}
            for bid in amounts:
                each = np.full(len(curves.floors), bid)
                found |= {
                    f"win_rate_{bid:g}": curves.win_rate(each),
                    f"cost_{bid:g}": model.expected_cost(curves, each),
                }
            return pl.DataFrame(found, nan_to_null=True)

        def frame(chunk: Chunk) -> pl.DataFrame:
            rows = joined(parse_chunk(chunk, model.schema), model.sides)
            own = pl.concat(columns(model.curves(block)) for block in rows.chunks(BLOCK_ROWS))
            if clash := set(own.columns) & set(keep):
                raise AdcastError(f"cannot keep a column named {quoted(clash.pop())}, since the output has its own")
            return pl.DataFrame({name: kept_column(chunk, name) for name in keep} | own.to_dict())

        write_table(map(frame, Source.of(data, model.format, encoding)), located(output))

    def bidder(
        self,
        budget: float | None = None,
        auctions: int | None = None,
        max_bid: float | None = None,
        *,
        until: Any = None,
        cost_cap: float | None = None,
        shade: bool | None = None,
        notice_timeout: Any = None,
        shared: Location | None = None,
    ) -> Bidder:
        """A bidder that spreads `budget` over so many `auctions`, or over those that come `until` a time.

        `max_bid` is by default the highest price that the log shows. `cost_cap` is the most to pay for a unit of
        value, such as a click. It shades its bids if the market is first-price, unless `shade` is False. A bid with no
        notice stays reserved, unless `notice_timeout` says how long the exchange may take to report a win.
        `shared` is the path of a journal: all processes that name it are one bidder, which outlives them.
        """
        model = self.model
        state = BidderState.opening(model, budget, auctions, max_bid, until, cost_cap, shade, notice_timeout)
        return Bidder(model, state) if shared is None else SharedBidder.opened(model, Path(shared), state)

    def restore(self, path: Location, *, spent: float | None = None) -> Bidder:
        """The bidder that was saved there. If it went on bidding afterwards, say what it has now `spent` in all."""
        state = storage.read(located(path))[0]
        if not isinstance(state, BidderState):
            raise AdcastError(f"{path} is not a saved bidder")
        if spent is not None:
            state.ledger.spent = max(state.ledger.spent, amount(spent, "amount spent") * self.model.price_unit)
        return Bidder(self.model, state)

    def evaluate(
        self, log: Data, *, since: Any = None, until: Any = None, encoding: str | None = None
    ) -> dict[str, Any]:
        """On a later log: the Brier score of the win rates, that with no features, and a verdict."""
        model = self.model
        read = AuctionLog.like(model, log, Reading(since=since, until=until, encoding=encoding), value=None)
        if model.learned.overlap(read.hashes(), np.nan).rows.any():
            warn("the market learned from these auctions, which flatters it; evaluate on later ones")
        return evaluation.measure(model, read)

    def update(
        self, log: Data, *, force: bool = False, since: Any = None, until: Any = None, encoding: str | None = None
    ) -> "AuctionMarket":
        """Learn from further auctions, in place, and return this market. Bidders that were made earlier keep theirs."""
        from adcast.bidding.fitting import updated  # a program that only bids never loads training

        reading = Reading(since=since, until=until, encoding=encoding)
        with self._changing, collected() as findings:
            read = AuctionLog.like(self.model, log, reading, needs_bids=True)  # its wins alone would look cheap
            read = read.valued_by(self.model.values, log, reading)
            self.model = updated(self.model, read, force, findings)
        return self

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """As one file, atomically. As a `Pipeline` does, it refuses to undo what another has saved there since."""
        target = located(path)
        with self._changing:
            earlier = None if overwrite else self._files.get(full_name(target))
            self._files[full_name(target)] = storage.write(self, target, in_place_of=earlier)

    @property
    def record(self) -> dict[str, Any]:
        """What `adcast.inspect` gives."""
        return self.described()

    def opened_from(self, files: Mapping[str, str]) -> "AuctionMarket":
        self._files = dict(files)
        return self

    def warm_up(self) -> None:
        model = self.model
        blank = dict.fromkeys(model.schema.layout.names)
        for count in (1, 1, 2):  # the quick path for a number of rows is made when that comes again
            model.curves(model.parse([blank] * count))
            if model.values:
                model.value_of(dict.fromkeys(model.values.schema.layout.names))

    def described(self) -> dict[str, Any]:
        """What it reads, what it learned from, and the prices of its log as a whole."""
        model, schema = self.model, self.model.schema
        common = model.hazard.trained.reference.common_values if model.hazard else {}
        columns = [
            {"name": name, "type": schema[name].kind, "required": not (schema[name].optional or schema[name].side)}
            | {"values": common.get(name, [])}
            for name in schema.layout.names
        ]
        quartiles = {name: self.quantile(q=share) for name, share in _QUARTILES.items()}
        return {
            "auction": model.auction,
            "rows": model.rows,
            "cpm": model.cpm,
            "floor": model.columns.floor,
            "columns": columns,
            "prices": {name: None if np.isnan(price) else price for name, price in quartiles.items()},
            "highest_price": float(model.landscape.prices[-1]),
            "members": [member.name for member in model.hazard.trained.scorer.members] if model.hazard else [],
            "findings": [asdict(finding) for finding in model.findings],
        }

    def _at_bids(
        self, rows: Data, bid: Any, encoding: str | None, answer: Callable[[PriceCurves, Doubles], Doubles]
    ) -> Any:
        bids = _bids(self.model, bid)
        if _is_one(rows):
            one, count = next(self._curves(rows, encoding)), bids.size
            curves = PriceCurves(one.prices, one.win_rates.repeat(count, axis=0), one.floors.repeat(count))
            return _plain(answer(curves, bids.ravel()).reshape(bids.shape))
        answers, done = [], 0
        for curves in self._curves(rows, encoding):
            count = len(curves.floors)
            own = bids[done : done + count] if bids.ndim else np.full(count, bids)
            done += count
            if len(own) == count:
                answers.append(answer(curves, own))
        if bids.ndim and done != len(bids):
            raise AdcastError(f"there are {len(bids):,} bids for {done:,} rows; give one bid, or one for each row")
        return np.concatenate(answers)

    def _curves(self, data: Data, encoding: str | None) -> Iterator[PriceCurves]:
        model = self.model
        if data is None:
            yield PriceCurves(model.landscape.prices, model.landscape.win_rates[None], np.zeros(1))
            return
        for rows in _parsed(model, data, encoding):
            yield from map(model.curves, rows.chunks(BLOCK_ROWS))


def fit(
    log: Data,
    price: str | None = None,
    bid: str | None = None,
    *,
    won: str | None = None,
    floor: str | None = None,
    value: Any = None,
    auction: AuctionKind | None = None,
    cpm: bool = False,
    config: Config = None,
    **options: Any,
) -> AuctionMarket:
    """Learn the market price from a log of auctions: a file, a folder, a glob or a frame.

    `price` is the column of prices, which is blank where the `bid` lost. Without `bid`, all rows were won. `won` is a
    column that says which were, and `floor` that of reserve prices. `value` is the column of each auction's value, or
    a click model that gives it. `auction` is "first" or "second" price; by default, the log shows which. With `cpm`,
    prices are for a thousand impressions, and budgets are in money. The other columns are features, and the options
    are those of `adcast.train`.
    """
    from adcast.bidding.fitting import fit_market  # a program that only bids never loads training

    column, values = value_source(value)
    columns = named_columns(AuctionColumns(price, bid, won, floor, column), auction)
    return AuctionMarket(fit_market(log, columns, auction, cpm, values, merged(config, options)))


def load(path: Location) -> AuctionMarket:
    """Open a saved market, as `adcast.load` does too."""
    market, checksum = storage.read(located(path))
    if not isinstance(market, AuctionMarket):
        raise AdcastError(f"{path} is not a market; make one with `adcast bid fit`")
    return market.opened_from({full_name(located(path)): checksum})


def named_columns(columns: AuctionColumns, auction: str | None) -> AuctionColumns:
    """With the column called `price`, unless the bids and their results are named in its place."""
    if auction not in (None, "first", "second"):
        raise AdcastError(f"auction is 'first' or 'second', not {quoted(auction)}")
    if wrong := [role for role, name in vars(columns).items() if not isinstance(name, str | None)]:
        raise AdcastError(f"`{wrong[0]}` takes the name of a column")
    if columns.price is None and not (columns.won and columns.bid):
        columns = replace(columns, price="price")
    named = [name for name in vars(columns).values() if name]
    if twice := [name for name in named if named.count(name) > 1]:
        raise AdcastError(f"column {quoted(twice[0])} cannot have two roles; if wins paid their bids, name bid and won")
    return columns


def value_source(value: Any) -> tuple[str | None, TrainedModel | None]:
    """The column of values, or else the click model that gives them."""
    if value is None or (isinstance(value, str) and not storage.is_model(located(value))):
        return value, None
    if isinstance(value, str | os.PathLike):
        return None, open_model(value)[0]
    if not isinstance(trained := getattr(value, "trained", None), TrainedModel):
        raise AdcastError("value takes the name of a column, a click model, or the path of one")
    return None, trained


def _parsed(model: MarketModel, data: Data, encoding: str | None) -> Iterator[Rows]:
    if isinstance(data, Mapping):
        yield model.parse((data,))
    elif isinstance(data, list | tuple) and all(isinstance(item, Mapping) for item in data):
        yield model.parse(data)
    else:
        for chunk in Source.of(data, model.format, encoding):
            yield joined(parse_chunk(chunk, model.schema), model.sides)


def _is_one(rows: Data) -> bool:
    return rows is None or isinstance(rows, Mapping)


def _bids(model: MarketModel, given: Any) -> Doubles:
    bids, known = _amounts(given, "bid"), model.landscape
    if known.win_rates[-1] < _SEEN_ENOUGH and (bids > known.prices[-1]).any():
        warn(f"no bid above {known.prices[-1]:g} was tried, so a higher one is said to win only what that does")
    return bids


def _amounts(given: Any, what: str) -> Doubles:
    """One number, or a list of them."""
    if np.ndim(given) == 0:
        return np.array(amount(given, what))
    amounts = np.asarray(given)
    if amounts.ndim > 1 or amounts.dtype.kind not in "iuf":
        raise AdcastError(f"the {what} must be a number, or a flat list of numbers with none missing")
    for extreme in (amounts.min(initial=0), amounts.max(initial=0)):
        amount(extreme, what)
    return amounts.astype(np.float64)


def _plain(answer: Any) -> Any:
    return answer if answer.ndim else answer.item()
