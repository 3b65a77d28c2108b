"""`adcast.simulate_exposure`: an auction's logs in the layouts of Tencent's 2019 contest, dirt included."""

import os
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError
from adcast.core.io.files import replacing
from adcast.core.io.progress import progress
from adcast.simulate.auction import Ads, run_auctions
from adcast.simulate.daily_report import write_daily_report
from adcast.simulate.marketplace import (
    BID,
    DAY_SECONDS,
    PERIODS,
    STATUS,
    TARGETING,
    Marketplace,
    targeting_text,
    values_text,
)

_START = datetime(2019, 2, 16, tzinfo=ZoneInfo("Asia/Shanghai"))
_BID_FACTORS = np.array([1, 0.5, 0.7, 0.85, 1.2, 1.5, 2])  # each plan's real bid comes first
_CANDIDATES = 12  # that the final round's log lists for a request
_NOISE_VALUES = 4093  # the factors on pctr, one of which each ad draws in each auction
_REQUEST_IDS_A_DAY = 10**7
_MODIFIES, _CREATES = 1, 2  # the contest's kinds of operation

# The dirt that the contest's files are known for. A pair (n, k) flaws the k-th of every n ads.
_REPEATED_ROWS = 0.01
_NO_CREATE_ROWS = (50, 7)
_NOT_IN_STATIC_FILE = (60, 11)
_NO_CREATION_TIME = (40, 3)
_LIST_OF_INDUSTRIES = (45, 5)
_FIRST_OF_MARCH = "20190301000000"
_THIRTIETH_OF_FEBRUARY = "20190230000000"


def simulate_exposure(
    output: str | os.PathLike[str],
    rows: int | None = None,
    *,
    ads: int = 600,
    days: int = 21,
    layout: str = "report",
    seed: int = 0,
) -> dict[str, Path]:
    """Write an ad platform's daily report, `report.csv`.

    The layouts `preliminary` and `final` are those of Tencent's contest of 2019: a log of about `rows` requests
    (300,000 by default), the next day's plans at seven bids, and their true exposure.
    """
    if layout == "report" and rows is not None:
        raise AdcastError(
            "a report has a row for each ad and day; for a log of requests, ask for the layout preliminary"
        )
    rows = 300_000 if rows is None else rows
    if layout not in ("preliminary", "final", "report") or not (
        days >= 4 and ads >= 20 and rows >= 10 * days and seed >= 0
    ):
        raise AdcastError(
            "layout is preliminary, final or report; there must be at least 4 days, 20 ads and 10 rows a day"
        )
    if layout == "report":
        Path(output).mkdir(parents=True, exist_ok=True)
        write_daily_report(path := Path(output) / "report.csv", ads, days, seed)
        return {"report": path}
    market = Marketplace(np.random.default_rng(seed), ads, max(rows // 40, 100), days)
    with ExitStack() as stack:
        files = _ContestFiles(Path(output), stack, market, final=layout == "final")
        files.write_days(rows // days, days)
        files.write_tables(days)
    return files.paths


def _flawed(ad: int | pl.Expr, flaw: tuple[int, int]) -> bool | pl.Expr:
    every, place = flaw
    return ad % every == place


class _ContestFiles:
    """Writes a marketplace's days as they pass. Files appear, whole, when `stack` closes."""

    def __init__(self, folder: Path, stack: ExitStack, market: Marketplace, final: bool) -> None:
        self.folder = folder
        self.stack = stack
        self.market = market
        self.final = final
        self.paths: dict[str, Path] = {}
        self.open: dict[str, BinaryIO] = {}
        self.operations: list[tuple[int, str, int, int, str]] = []
        self.created = _START.timestamp() - market.random.integers(DAY_SECONDS, 30 * DAY_SECONDS, len(market.bid))

    def write_days(self, requests_a_day: int, days: int) -> None:
        """The log of each of `days`, and then the test day's plans and truth."""
        market = self.market
        noise = market.random.lognormal(0, 0.35, _NOISE_VALUES)
        kept = _CANDIDATES if self.final else 1
        self._record_creations(np.flatnonzero(market.born < 0))
        with progress("simulating", days + 1, "days") as advance:
            for day in range(days + 1):
                date = _START + timedelta(day)
                is_test = day == days
                ads, fields = market.next_day(day, at_midnight=is_test)
                users, positions, seconds = market.requests(requests_a_day, date.weekday())
                bids = (market.bid[:, None] * (_BID_FACTORS if is_test else np.empty(0))).round()
                salt = day << 32
                best, pctr, wins = run_auctions(ads, market.users[users], positions, seconds, noise, salt, kept, bids)
                requests = {
                    "request": np.arange(len(users)) + day * _REQUEST_IDS_A_DAY,
                    "time": seconds + int(date.timestamp()),
                    "position": positions + 1,
                    "uid": users + 1,
                }
                shown = self._candidates(pl.DataFrame(requests), ads, best, pctr, seconds)
                born = np.flatnonzero(market.born == day)
                self.created[born] = date.timestamp() + ads.edited[born]
                if is_test:
                    self._write_test(shown, bids, wins, date, days)
                else:
                    self._write_log(shown, date)
                    self._record_creations(born)
                    self._record_edits(fields, date, ads.edited)
                advance(1)

    def _candidates(self, requests: pl.DataFrame, ads: Ads, best: Array, pctr: Array, seconds: Array) -> pl.DataFrame:
        """A row for each of each request's best ads, the winner first."""
        request, rank = np.nonzero(best >= 0)
        ad = best[request, rank]
        own_pctr = pctr[request, rank].astype(np.float64).round(3)
        version = (seconds[request] >= ads.edited[ad]).astype(int)
        bid = ads.bid[ad, version]
        quality = own_pctr * ads.quality[ad]
        return requests[request].with_columns(
            ad=ad + 1,
            size=self.market.size[ad] + 1,
            bid=bid.astype(int),
            pctr=own_pctr,
            quality=quality.round(3),
            total=(bid * own_pctr + quality).round(3),
            exposed=(rank == 0).astype(int),
        )

    def _write_log(self, shown: pl.DataFrame, date: datetime) -> None:
        if self.final:
            candidate = pl.concat_str("ad", "bid", "pctr", "quality", "total", pl.lit(0), "exposed", separator=",")
            by_request = shown.group_by("request", "time", "uid", "position", maintain_order=True)
            rows = by_request.agg(candidate.str.join(";"))
        else:
            rows = shown.drop("exposed")
        rows = _shuffled(pl.concat([rows, rows.sample(fraction=_REPEATED_ROWS, seed=0)]))
        self._write(f"track_log_{date:%Y%m%d}.out" if self.final else "totalExposureLog.out", rows)

    def _record_creations(self, ads: Array) -> None:
        for ad in ads.tolist():
            if not _flawed(ad, _NO_CREATE_ROWS):
                self.operations += [(ad + 1, "0", _CREATES, *setting) for setting in self._settings(ad).items()]

    def _record_edits(self, fields: Array, date: datetime, seconds: Array) -> None:
        for ad in np.flatnonzero(fields).tolist():
            moment = f"{date + timedelta(seconds=seconds[ad]):%Y%m%d%H%M%S}"
            if moment == _FIRST_OF_MARCH:
                moment = _THIRTIETH_OF_FEBRUARY
            values = self._settings(ad) | {STATUS: str(int(self.market.live[ad]))}
            self.operations.append((ad + 1, moment, _MODIFIES, int(fields[ad]), values[fields[ad]]))

    def _settings(self, ad: int) -> dict[int, str]:
        market = self.market
        return {BID: f"{market.bid[ad]:.0f}", TARGETING: targeting_text(market.wanted[ad]), PERIODS: self._periods(ad)}

    def _periods(self, ad: int) -> str:
        return ",".join([str(self.market.periods[ad])] * 7)

    def _static(self) -> pl.DataFrame:
        market = self.market
        ids = {
            "account": market.account,
            "product": market.product,
            "type": market.product % 5,
            "industry": market.industry,
            "size": market.size,
        }
        return pl.DataFrame(
            {"ad": np.arange(len(market.bid)) + 1, "created": self.created.astype(int)}
            | {name: values + 1 for name, values in ids.items()}
        )

    def write_tables(self, days: int) -> None:
        """The ads, their operations and, in the preliminary round, the users."""
        ad, industry = pl.col("ad"), pl.col("industry")
        listed = self.final | (self.market.born < days)  # the preliminary round leaves the test day's new ads out
        static = self._static().filter(listed).remove(_flawed(ad, _NOT_IN_STATIC_FILE))
        static = static.with_columns(
            created=pl.when(_flawed(ad, _NO_CREATION_TIME)).then(0).otherwise("created"),
            industry=pl.when(_flawed(ad, _LIST_OF_INDUSTRIES))
            .then(pl.format("{},99", industry))
            .otherwise(industry.cast(pl.String)),
        )
        operations = _shuffled(pl.DataFrame(self.operations, ["ad", "time", "kind", "field", "value"], orient="row"))
        if self.final:
            bids = operations.filter(field=BID).select("ad", "time", "kind", objective=5, bid_type=1, bid="value")
            self._write("map_ad_static.out", static)
            self._write("final_map_bid_opt.out", bids)
        else:
            self._write("ad_static_feature.out", static)
            self._write("ad_operation.dat", operations)
            self._write("user_data", self._users())

    def _users(self) -> pl.DataFrame:
        age, gender, area, behavior = (list(map(values_text, column)) for column in self.market.users.T.tolist())
        unknown = dict.fromkeys(("status", "education", "consuptionAbility", "device", "work", "connectionType"), 0)
        users = pl.DataFrame({"uid": np.arange(len(age)) + 1, "age": age, "gender": gender, "area": area})
        return users.with_columns(**unknown, behavior=pl.Series(behavior))

    def _write_test(self, shown: pl.DataFrame, bids: Array, wins: Array, date: datetime, days: int) -> None:
        market = self.market
        ads = np.repeat(np.flatnonzero(market.live), len(_BID_FACTORS))
        truth = pl.DataFrame(
            {"ad_id": ads + 1, "bid": bids[market.live].ravel().astype(int), "exposure": wins[market.live].ravel()}
        )
        truth = truth.with_row_index("sample_id", 1).with_columns(
            real=np.tile(_BID_FACTORS == 1, market.live.sum()), new=market.born[ads] == days
        )
        self._write("truth.csv", truth)
        if self.final:
            self._write("Btest_sample_bid.out", truth.select("sample_id", "ad_id", objective=5, bid_type=1, bid="bid"))
            requests = shown.group_by("ad", maintain_order=True).agg(
                pl.format("{},{}", "request", "position").str.join("|")
            )
            self._write(f"Btest_select_request_{date:%Y%m%d}.out", requests)
            return
        settings = {
            "periods": [self._periods(ad) for ad in ads.tolist()],
            "targeting": [targeting_text(market.wanted[ad]) for ad in ads],
        }
        static = self._static()[ads].select("ad", "created", "size", "industry", "type", "product", "account")
        self._write("test_sample.dat", truth.select("sample_id", *static, *pl.DataFrame(settings), "bid"))

    def _write(self, name: str, rows: pl.DataFrame) -> None:
        """Append to a file. The contest's own have tabs and no header."""
        if name not in self.open:
            self.paths[name.split(".")[0]] = self.folder / name
            draft = self.stack.enter_context(replacing(self.folder / name))
            self.open[name] = self.stack.enter_context(draft.open("wb"))
        is_csv = name.endswith(".csv")
        rows.write_csv(self.open[name], separator="," if is_csv else "\t", include_header=is_csv, quote_style="never")


def _shuffled(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sample(fraction=1, shuffle=True, seed=0)
