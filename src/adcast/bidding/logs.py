"""A log of auctions, read through the usual readers: each row's features, beside what happened in its auction."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adcast.bidding.auctions import AuctionColumns, AuctionKind, Auctions, read_auctions
from adcast.bidding.model import MarketModel
from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note
from adcast.core.keys import composite
from adcast.core.schema import find_name
from adcast.data.dataset import Dataset
from adcast.data.declarations import Reading
from adcast.data.period import Period
from adcast.data.source import Data, Source
from adcast.scoring import batch
from adcast.scoring.learned import LearnedRows
from adcast.scoring.model import TrainedModel
from adcast.scoring.row_hashes import RowHashes, hashes_of_values


@dataclass(frozen=True)
class AuctionLog:
    features: Dataset  # with no labels
    auctions: Auctions
    kind: AuctionKind

    @classmethod
    def beside(
        cls, features: Dataset, source: Source, columns: AuctionColumns, kind: AuctionKind | None, reading: Reading
    ) -> "AuctionLog":
        """For features that were read from this source."""
        period = Period.under(features.schema, reading.since, reading.until)
        return cls(features, *read_auctions(source, features.schema, columns, kind, period))

    @classmethod
    def like(
        cls, model: MarketModel, data: Data, reading: Reading, *, needs_bids: bool = False, **roles: Any
    ) -> "AuctionLog":
        """Read as the market's own log was, but for the columns in `roles`. One with every price may have no bids."""
        source = Source.of(data, model.format, reading.encoding)
        if (bid := model.columns.bid) and model.recent.shows_prices and not needs_bids and "bid" not in roles:
            header = source.sample()[0].frame.columns
            if not any(find_name(name, header) for name in (bid, model.columns.won) if name):
                note(f"{source.name} has no column {quoted(bid)}, so it is taken to show every auction's price")
                roles = {"bid": None, "won": None} | roles
        features = Dataset.read(source, model.schema, model.sides, reading)
        return cls.beside(features, source, replace(model.columns, **roles), model.auction, reading)

    def __len__(self) -> int:
        return len(self.auctions)

    def subset(self, wanted: Array) -> "AuctionLog":
        return replace(self, features=self.features.subset(wanted), auctions=self.auctions.take(np.flatnonzero(wanted)))

    def valued_by(self, model: TrainedModel | None, data: Data, reading: Reading) -> "AuctionLog":
        """With a click model's scores for values. `data` is what the log was read from."""
        if model is None:
            return self
        if reading.since is not None or reading.until is not None:
            unlabelled = replace(model.schema, targets=self.features.schema.targets, weight=None)
            rows = Dataset.read(model.source(data, reading.encoding), unlabelled, model.sides, reading).rows
            scores = rows.column(model.scorer)
        else:
            scores = batch.scores_of(model, model.source(data, reading.encoding))[:, 0]
        if len(scores) != len(self):
            raise AdcastError("the click model reads other rows from the log than the market does")
        return replace(self, auctions=replace(self.auctions, value=np.maximum(scores, 0.0)))

    def hashes(self) -> RowHashes:
        """Of the features and the auction together, since a log may have no features."""
        schema, auctions = self.features.schema, self.auctions
        of_features = self.features.rows.column(lambda rows: hashes_of_values(rows, schema))
        amounts = (np.fmin(own, np.inf).view(np.uint64) for own in (auctions.price, auctions.bid))
        values = composite(np.column_stack((of_features, *amounts)))
        return RowHashes(values, auctions.won.astype(np.uint64), auctions.time)

    def unlearned(self, learned: LearnedRows) -> tuple["AuctionLog", LearnedRows]:
        """Without the rows that were learned, or that an earlier file holds too. And what is learned with the rest."""
        hashes, repeated = self.hashes(), []
        by_file = itertools.groupby(self.features.parts, lambda part: part[0])
        ends = np.cumsum([0, *(sum(count for _, count in parts) for _, parts in by_file)])
        for start, stop in itertools.pairwise(ends):
            file = hashes.take(slice(start, stop))
            repeated.append(learned.overlap(file, np.nan).rows)
            learned = learned.with_hashes(file.take(np.flatnonzero(~repeated[-1])))
        left_out = np.concatenate(repeated)
        if left_out.all():
            raise AdcastError(f"the market has already learned from {self.features.name}; --force learns it again")
        if left_out.any():
            note(f"left out {left_out.sum():,} auctions that were learned already, or came twice")
        return self.subset(~left_out), learned
