"""One bidder for many processes of a machine, through a journal: a write-ahead log that also outlives a crash.

Each process holds a whole bidder. Under a lock on the file, it first applies the lines that others have added, then
decides, and writes its own line before it acts on it. So all ledgers are the same, and a notice may reach any process.
The first line is the state from which the others start. When the journal is long, it starts again from the present.
"""

import json
import os
import threading
from pathlib import Path
from typing import Any

from adcast.bidding.bidder import Bidder, BidderState
from adcast.bidding.ledger import BidId
from adcast.bidding.model import MarketModel
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.io.files import replacing
from adcast.core.io.locations import failing_to
from adcast.core.saved import flatten, rebuild

_MOST_LINES = 20_000  # a process that has been idle catches up with so many in a tenth of a second
_MARK_BYTES = 16
_NEEDS_ID = "a shared bidder needs an `id` for each auction, since its notice may reach another process"


class SharedBidder(Bidder):
    def __init__(self, model: MarketModel, path: Path, opening: BidderState | None = None) -> None:
        """The bidder whose journal is at `path`. If there is none, it starts from `opening`."""
        self._model = model
        self._lock = self._journal = _Journal(path, self, opening)
        with self._lock:
            pass

    @classmethod
    def opened(cls, model: MarketModel, path: Path, opening: BidderState) -> "SharedBidder":
        """One that is there already goes on, with the budget that it has, if it has the same terms."""
        with failing_to(f"make a folder for the bidder's journal {path}"):
            path.parent.mkdir(parents=True, exist_ok=True)
        bidder = cls(model, path, opening)
        asked, own = vars(opening.terms) | {"budget": opening.first_budget}, vars(bidder._terms)
        own = own | {"budget": bidder._state.first_budget}
        if other := [name for name in asked if asked[name] != own[name]]:
            raise AdcastError(
                f"the bidder {quoted(path.stem)} was opened with another {listing(other)}; "
                "name a new one, or change only its budget, with set_budget"
            )
        return bidder

    def bid(self, value: Any = None, request: Any = None, *, id: BidId | None = None, now: Any = None) -> float:
        if id is None:
            raise AdcastError(_NEEDS_ID)
        return super().bid(value, request, id=id, now=now)

    def record(self, won: Any, price: Any = None, *, id: BidId | None = None) -> bool:
        if id is None:
            raise AdcastError(_NEEDS_ID)
        return super().record(won, price, id=id)

    def _place(self, id: BidId, bid: float, value: float, worth: float, chance: float, now: float) -> None:
        self._journal.write("bid", id, bid, value, worth, chance, now)

    def _settle(self, id: BidId, price: float | None) -> None:
        self._journal.write("notice", id, price)

    def _resize(self, budget: float) -> None:
        self._journal.write("budget", budget)


_CHANGES: dict[str, Any] = {"bid": Bidder._place, "notice": Bidder._settle, "budget": Bidder._resize}


class _Journal:
    """A lock, on entering which the bidder is brought up to date."""

    def __init__(self, path: Path, bidder: Bidder, opening: BidderState | None) -> None:
        self.path, self.bidder, self.opening = path, bidder, opening
        self.guard_path = path.with_name(f".{path.name}.lock")
        self.among_threads = threading.Lock()
        self.guard = self.file = -1  # descriptors, which are open only within the lock
        self.start = b""  # the journal's first bytes, which are new each time that it starts again
        self.size = self.lines = 0  # that have been applied

    def __enter__(self) -> None:
        import fcntl

        self.among_threads.acquire()
        try:
            with failing_to(f"use the bidder's journal {self.path}"):
                self.guard = os.open(self.guard_path, os.O_RDONLY | os.O_CREAT, 0o666)
                fcntl.flock(self.guard, fcntl.LOCK_EX)
                if self.opening and not self.path.exists():
                    self._start_from(self.opening)
                self.opening = None
                self._catch_up()
                ledger = self.bidder._ledger
                if self.lines > _MOST_LINES + len(ledger.open) + len(ledger.expired):
                    self._start_from(self.bidder._state)
                    self._catch_up()
        except BaseException:
            self.start = b""  # so that all is read afresh
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        for descriptor in (self.file, self.guard):
            if descriptor >= 0:
                os.close(descriptor)
        self.guard = self.file = -1
        self.among_threads.release()

    def write(self, change: str, *details: Any) -> None:
        line = json.dumps([change, *details]).encode() + b"\n"
        with failing_to(f"write the bidder's journal {self.path}"):
            if os.pwrite(self.file, line, self.size) < len(line):
                raise OSError("the disk is full")
        start, self.start = self.start, b""  # if this is interrupted, all is read afresh
        _CHANGES[change](self.bidder, *details)
        self.start, self.size, self.lines = start, self.size + len(line), self.lines + 1

    def _start_from(self, state: BidderState) -> None:
        with replacing(self.path) as draft:
            draft.write_text(json.dumps([os.urandom(_MARK_BYTES).hex(), flatten(state, [])]) + "\n")

    def _catch_up(self) -> None:
        if self.file >= 0:
            os.close(self.file)
            self.file = -1
        self.file = os.open(self.path, os.O_RDWR)
        start = os.pread(self.file, 2 * _MARK_BYTES, 0)
        if start != self.start or not start:
            self.size = self.lines = 0
        unread = os.pread(self.file, os.fstat(self.file).st_size - self.size, self.size)
        *lines, torn = unread.split(b"\n")
        try:
            if not self.size:
                self.bidder._adopt(rebuild(json.loads(lines.pop(0))[1], []))
            for change, *details in map(json.loads, lines):
                _CHANGES[change](self.bidder, *details)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise AdcastError(f"{self.path} is not a bidder's journal, or is damaged") from None
        self.start, self.size, self.lines = start, self.size + len(unread) - len(torn), self.lines + len(lines)
        if torn:  # its writer died, and so never acted on it
            os.ftruncate(self.file, self.size)
