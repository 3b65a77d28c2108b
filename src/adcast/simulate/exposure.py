"""`adcast.simulate_exposure`: an auction's logs in the layouts of Tencent's 2019 contest, dirt included."""

import os
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError
from adcast.core.io.files import replacing
from adcast.core.io.progress import progress
from adcast.simulate.auction import Ads, run_auctions
from adcast.simulate.marketplace import BID, PERIODS, STATUS, TARGETING, Marketplace, targeting_text, values_text

_START = datetime(2019, 2, 16, tzinfo=ZoneInfo("Asia/Shanghai"))
_BID_FACTORS = np.array([1, 0.5, 0.7, 0.85, 1.2, 1.5, 2])
_CANDIDATES = 12


def simulate_exposure(
    output: str | os.PathLike[str],
    rows: int = 300_000,
    *,
    ads: int = 600,
    days: int = 21,
    layout: str = "preliminary",
    seed: int = 0,
) -> dict[str, Path]:
    """Write about `rows` requests over `days`, the next day's plans at seven bids, and their true exposure."""
    if layout not in ("preliminary", "final") or not (days >= 4 and ads >= 20 and rows >= 10 * days and seed >= 0):
        raise AdcastError("layout is preliminary or final; there must be at least 4 days, 20 ads and 10 rows a day")
    with ExitStack() as files:
        writer = _Writer(
            Path(output),
            files,
            Marketplace(np.random.default_rng(seed), ads, max(rows // 40, 100), days),
            layout == "final",
        )
        writer.run(rows // days, days)
    return writer.paths


class _Writer:
    def __init__(self, folder: Path, files: ExitStack, market: Marketplace, final: bool) -> None:
        self.folder, self.files, self.market, self.final = folder, files, market, final
        self.random, self.paths = market.random, dict[str, Path]()
        self.open: dict[str, Any] = {}
        self.operations: list[tuple[int, str, int, int, str]] = []
        self.created = _START.timestamp() - self.random.integers(86_400, 30 * 86_400, len(market.bid))

    def run(self, requests_a_day: int, days: int) -> None:
        market, noise = self.market, self.random.lognormal(0, 0.35, 4093)
        self._record_edits(np.flatnonzero(market.born < 0), None, _START, np.zeros(0))
        with progress("simulating", days + 1, "days") as advance:
            for day in range(days + 1):
                date, is_test = _START + timedelta(day), day == days
                ads, fields = market.next_day(day, at_midnight=is_test)
                users, positions, seconds = market.requests(requests_a_day, date.weekday())
                bids = (market.bid[:, None] * _BID_FACTORS[: None if is_test else 0]).round()
                best, pctr, wins = run_auctions(
                    ads,
                    market.users[users],
                    positions,
                    seconds,
                    noise,
                    day << 32,
                    _CANDIDATES if self.final else 1,
                    bids,
                )
                requests = {"request": np.arange(len(users)) + day * 10**7, "time": seconds + int(date.timestamp())}
                shown = self._candidates(
                    pl.DataFrame(requests | {"position": positions + 1, "uid": users + 1}), ads, best, pctr, seconds
                )
                born = np.flatnonzero(market.born == day)
                self.created[born] = date.timestamp() + ads.edited[born]
                if is_test:
                    self._write_test(shown, bids, wins, date, days)
                else:
                    self._write_log(shown, date)
                    self._record_edits(born, None, date, ads.edited)
                    self._record_edits(np.flatnonzero(fields), fields, date, ads.edited)
                advance(1)
        self._write_tables(days)

    def _candidates(self, requests: pl.DataFrame, ads: Ads, best: Array, pctr: Array, seconds: Array) -> pl.DataFrame:
        request, rank = np.nonzero(best >= 0)
        ad, own = best[request, rank], pctr[request, rank].astype(np.float64).round(3)
        bid, quality = ads.bid[ad, (seconds[request] >= ads.edited[ad]).astype(int)], own * ads.quality[ad]
        columns = {"ad": ad + 1, "size": self.market.size[ad] + 1, "bid": bid.astype(int), "pctr": own}
        return requests[request].with_columns(
            **columns, quality=quality.round(3), total=(bid * own + quality).round(3), exposed=(rank == 0) * 1
        )

    def _write_log(self, shown: pl.DataFrame, date: datetime) -> None:
        if self.final:
            candidate = pl.concat_str("ad", "bid", "pctr", "quality", "total", pl.lit(0), "exposed", separator=",")
            rows = shown.group_by("request", "time", "uid", "position", maintain_order=True).agg(
                candidate.str.join(";")
            )
        else:
            rows = shown.drop("exposed")
        rows = pl.concat([rows, rows.sample(fraction=0.01, seed=0)]).sample(fraction=1, shuffle=True, seed=0)
        self._write(f"track_log_{date:%Y%m%d}.out" if self.final else "totalExposureLog.out", rows)

    def _record_edits(self, ads: Array, fields: Array | None, date: datetime, seconds: Array) -> None:
        """With no fields, the ads are being created."""
        for ad in ads.tolist():
            values = {
                BID: f"{self.market.bid[ad]:.0f}",
                TARGETING: targeting_text(self.market.wanted[ad]),
                PERIODS: self._periods(ad),
            }
            if fields is None:
                self.operations += [(ad + 1, "0", 2, field, value) for field, value in values.items()] * (ad % 50 != 7)
            else:
                moment = f"{date + timedelta(seconds=seconds[ad]):%Y%m%d%H%M%S}".replace(
                    "20190301000000", "20190230000000"
                )
                values[STATUS] = str(int(self.market.live[ad]))
                self.operations.append((ad + 1, moment, 1, int(fields[ad]), values[fields[ad]]))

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

    def _write_tables(self, days: int) -> None:
        ad, known = pl.col("ad"), self.final | (self.market.born < days)
        static = self._static().filter(known).filter(ad % 60 != 11).with_columns(pl.col("created") * (ad % 40 != 3))
        static = static.with_columns(
            pl.when(ad % 45 == 5)
            .then(pl.format("{},99", "industry"))
            .otherwise(pl.col("industry").cast(pl.String))
            .alias("industry")
        )
        operations = pl.DataFrame(self.operations, ["ad", "time", "kind", "field", "value"], orient="row").sample(
            fraction=1, shuffle=True, seed=0
        )
        if self.final:
            self._write("map_ad_static.out", static)
            self._write(
                "final_map_bid_opt.out",
                operations.filter(field=BID).select("ad", "time", "kind", objective=5, bid_type=1, bid="value"),
            )
            return
        age, gender, area, behavior = (
            [values_text(bits) for bits in column] for column in self.market.users.T.tolist()
        )
        users = pl.DataFrame({"uid": np.arange(len(age)) + 1, "age": age, "gender": gender, "area": area})
        self._write("ad_static_feature.out", static)
        self._write("ad_operation.dat", operations)
        self._write("user_data", users.with_columns(**dict.fromkeys("abcdef", 0), behavior=pl.Series(behavior)))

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
        if name not in self.open:
            self.paths[name.split(".")[0]] = self.folder / name
            self.open[name] = self.files.enter_context(
                self.files.enter_context(replacing(self.folder / name)).open("wb")
            )
        rows.write_csv(
            self.open[name],
            separator="," if name.endswith(".csv") else "\t",
            include_header=name.endswith(".csv"),
            quote_style="never",
        )
