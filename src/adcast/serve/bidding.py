"""What the routes of a market take, and how they are answered. A bidder lives in a journal that all workers share."""

import uuid
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, StrictBool, StrictFloat, StrictInt

from adcast.bidding.bidder import Bidder, BidderState
from adcast.bidding.journal import SharedBidder
from adcast.bidding.terms import amount
from adcast.core.errors import AdcastError, quoted
from adcast.serve.answers import MOST_ROWS, Question, Row
from adcast.serve.served import Served

MOST_BIDDERS = 10_000
_BIDDERS_IN_MEMORY = 1000  # of each worker; another is read from its journal again
_SUFFIX = ".journal"

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$", description="Such as a campaign's id.")]


class _OfMarket(Question):
    kind = "market"


class Prices(_OfMarket):
    route: ClassVar[str] = "Predict"

    rows: list[Row] = Field(max_length=MOST_ROWS, description="Raw requests, by column name.")
    bid: StrictFloat | None = Field(None, description="Also give this bid's win rate and expected cost.")

    def answer(self, served: Served) -> dict[str, Any]:
        model, told = served.model.model, list[str]()
        curves = model.curves(model.parse(self.rows, told.append)) if self.rows else None
        answer: dict[str, Any] = {"medians": curves.quantile(0.5).tolist() if curves else []}
        if self.bid is not None:
            bids = np.full(len(self.rows), amount(self.bid, "bid"))
            answer["win_rates"] = curves.win_rate(bids).tolist() if curves else []
            answer["expected_costs"] = model.expected_cost(curves, bids).tolist() if curves else []
        return answer | ({"warnings": told} if told else {})


class _OfBidder(_OfMarket):
    bidder: Name

    @property
    def is_light(self) -> bool:
        return True

    def found(self, served: Served) -> Bidder:
        if (bidder := served.bidders.get(self.bidder)) is None:
            if not (path := served.journals / f"{self.bidder}{_SUFFIX}").is_file():
                raise AdcastError(
                    f"there is no bidder {quoted(self.bidder)}; open it with a budget at the route bidder"
                )
            if len(served.bidders) >= _BIDDERS_IN_MEMORY:
                served.bidders.clear()
            bidder = served.bidders[self.bidder] = SharedBidder(served.model.model, path)
        return bidder


class BidderStatus(_OfBidder):
    """With `auctions` or `until`, it opens the bidder if that is not open yet. A `budget` alone changes the budget."""

    route: ClassVar[str] = "Bidder"

    budget: StrictFloat | None = None
    auctions: StrictInt | None = Field(None, description="How many to spread the budget over.")
    until: StrictFloat | str | None = Field(None, description="Or the end: a date, a time, or Unix seconds.")
    max_bid: StrictFloat | None = None
    cost_cap: StrictFloat | None = Field(None, description="The most to pay for a unit of value, such as a click.")
    shade: StrictBool | None = None
    notice_timeout: StrictFloat | str | None = Field(None, description="After so long, a bid counts as lost.")

    def answer(self, served: Served) -> dict[str, Any]:
        terms, model = self.model_dump(exclude={"bidder", "budget"}, exclude_none=True), served.model.model
        if terms:
            opening = BidderState.opening(model, self.budget, **terms)
            path = served.journals / f"{self.bidder}{_SUFFIX}"
            if not path.exists() and sum(1 for _ in served.journals.glob(f"*{_SUFFIX}")) >= MOST_BIDDERS:
                raise AdcastError(
                    f"the limit is {MOST_BIDDERS:,} bidders; remove the journals of those that have ended"
                )
            _make_folder(served.journals)
            SharedBidder.opened(model, path, opening)
        bidder = self.found(served)
        if not terms and "budget" in self.model_fields_set:
            bidder.set_budget(self.budget)
        return {"bidder": self.bidder} | bidder.status()


class Bid(_OfBidder):
    id: StrictInt | str | None = Field(None, description="The auction's. By default one is made up, and given back.")
    request: Row | None = Field(None, description="Raw values, by column name.")
    value: StrictFloat | None = Field(None, description="By default, that of the request.")
    value_model: str | None = Field(None, description="A click model of this server, to score the request with.")

    def answer(self, served: Served) -> dict[str, Any]:
        bidder, value = self.found(served), self.value
        if self.value_model is not None:
            value = self._scored(served)
        elif value is None and self.request is not None:
            value = served.model.model.value_of(self.request)
        id = uuid.uuid4().hex if self.id is None else self.id
        return {"id": id, "bid": bidder.bid(value, self.request, id=id), "value": value}

    def _scored(self, served: Served) -> float:
        clicks = served.neighbours.get(str(self.value_model))
        if clicks is None or clicks.kind != "click":
            raise AdcastError(f"this server has no click model {quoted(self.value_model)}")
        if self.request is None or self.value is not None:
            raise AdcastError("value_model scores a request, in place of a value; send the request alone")
        return clicks.model.score_first(clicks.model.unjoined([self.request])).item()


class Settle(_OfBidder):
    id: StrictInt | str
    won: StrictBool
    price: StrictFloat | None = Field(None, description="What a win paid.")

    def answer(self, served: Served) -> dict[str, Any]:
        bidder = self.found(served)
        return {"settled": bidder.record(self.won, self.price, id=self.id)} | bidder.status()


def _make_folder(journals: Path) -> None:
    try:
        journals.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AdcastError(
            f"cannot make a folder for bidders' journals: {error.strerror}; start the server with --bidders FOLDER"
        ) from None
