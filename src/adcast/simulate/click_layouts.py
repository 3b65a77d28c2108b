"""The simulated click logs: each makes a chunk's columns, and its log-odds up to a constant."""

from collections.abc import Collection

import numpy as np
import polars as pl
import pyarrow as pa

from adcast.core.arrays import Doubles, Indices
from adcast.simulate.world import Field, interaction, zipf

_START = np.datetime64("2026-01-05T00:00:00", "ms")
_DAYS = 30
_SIZES = {"advertiser": 60, "category": 14, "site": 400, "region": 25, "device": 4, "slot": 6, "interest": 120}
_MOST_INTERESTS = 5  # of one user
# The standard deviation of each field's own effect on the log-odds.
_STRENGTHS = {"user": 0.3, "ad": 0.45, "advertiser": 0.25, "site": 0.35, "device": 0.15, "slot": 0.25}
_TURNOVERS = 3  # when ads drift, each place in their ranking passes to a new ad this many times
_GOLDEN_RATIO = 0.618  # its multiples spread evenly, which gives each place moments of its own

_CRITEO_COUNTS = 13
_CRITEO_SIZES = (
    *(1460, 583, 10_131_227, 2_202_608, 305, 24, 12_517, 633, 3, 93_145, 5683, 8_351_593, 3194),
    *(27, 14_992, 5_461_306, 10, 5652, 2173, 4, 7_046_547, 18, 15, 286_181, 105, 142_572),
)
# The places of the categories that interact.
_CRITEO_PAIRS = ((0, 1), (4, 5), (7, 13), (16, 24), (21, 22), (1, 18), (5, 12), (8, 10))
_CRITEO_TRIPLES = ((8, 16, 19), (5, 13, 22), (19, 21, 24))
_SCRAMBLER = 2_654_435_761  # Knuth's multiplicative hash, so that ids look hashed and stay distinct


class AdLog:
    """Named columns in time order, with a list. `phase` runs from 0 to 1 over thirty days."""

    def __init__(self, random: np.random.Generator, rows: int, drift: Collection[str]) -> None:
        self.drift = drift
        self.live_ads = int(np.clip(rows**0.5, 20, 3000))
        users = max(rows // 8, 50)
        sizes = {"user": users, "ad": 8 * self.live_ads} | _SIZES
        self.fields = {name: Field.draw(random, size) for name, size in sizes.items()}
        self.age = random.integers(18, 75, users)
        self.region = zipf(random, sizes["region"], users)
        self.interests = zipf(random, sizes["interest"], _MOST_INTERESTS * users).reshape(users, _MOST_INTERESTS)
        self.interest_count = random.integers(0, _MOST_INTERESTS + 1, users)
        self.advertiser = zipf(random, sizes["advertiser"], sizes["ad"])
        self.category = zipf(random, sizes["category"], sizes["ad"])

    def chunk(self, random: np.random.Generator, phase: Doubles) -> tuple[pl.DataFrame, Doubles]:
        count = len(phase)
        fields = self.fields
        ids = {name: zipf(random, fields[name].size, count) for name in ("site", "device", "slot")}
        user = zipf(random, fields["user"].size, count, 0.7)
        ad = self._ads(random, phase)
        ids |= {"user": user, "ad": ad, "region": self.region[user]}
        ids |= {"advertiser": self.advertiser[ad], "category": self.category[ad]}
        price = random.lognormal(3, 0.8, count).round(2)
        quality = random.beta(4, 3, count).round(3)
        views = random.geometric(0.25, count) - 1
        logits = self._logits(ids, price, quality, views, phase)

        interests = pl.Series(self.interests[user]).arr.to_list().list.head(pl.lit(self.interest_count[user]))
        columns = {
            "time": pl.Series(_START + (phase * _DAYS * 86_400).astype("timedelta64[s]")).dt.to_string("%F %T"),
            "user_id": _named("u", user),
            "user_age": self.age[user],
            "user_region": _named("r", ids["region"]),
            "user_interests": interests.list.eval("t" + pl.element().cast(pl.String)).list.join("|"),
            "device": np.array(["phone", "desktop", "tablet", "tv"])[ids["device"]],
            "site": _named("s", ids["site"]),
            "slot": _named("p", ids["slot"]),
            "ad_id": _named("a", ad),
            "advertiser": _named("v", ids["advertiser"]),
            "ad_category": _named("c", ids["category"]),
        }
        return pl.DataFrame(columns | {"price": price, "quality": quality, "views": views}), logits

    def _logits(
        self, ids: dict[str, Indices], price: Doubles, quality: Doubles, views: Indices, phase: Doubles
    ) -> Doubles:
        """The planted effects. The first number of each term is its strength in log-odds."""
        fields = self.fields
        user = ids["user"]
        trait = {name: fields[name].trait(values) for name, values in ids.items()}
        held = np.arange(_MOST_INTERESTS) < self.interest_count[user, None]
        taste = (fields["interest"].trait(self.interests[user]) * held[..., None]).sum(axis=1) / 2

        logits = sum(strength * fields[name].effect(ids[name]) for name, strength in _STRENGTHS.items())
        logits += 0.35 * interaction(trait["site"], trait["category"]) + 0.3 * interaction(taste, trait["category"])
        logits += 0.25 * interaction(trait["region"], trait["advertiser"])
        logits += 0.3 * interaction(trait["device"], trait["slot"], trait["category"])
        age_by_category = 0.25 * (self.age[user] - 46) / 16 * trait["category"][:, 0]
        time_of_day = 0.15 * np.sin(2 * np.pi * _DAYS * phase)
        logits += age_by_category + time_of_day

        cheap = -np.tanh(np.log(price) - 3)
        good = (quality - 0.57) / 0.17
        turn = 0.6 * np.pi * phase if "numbers" in self.drift else 0 * phase
        fatigue = 0.25 * np.log1p(views)
        logits += 0.5 * np.cos(turn) * cheap + 0.3 * np.cos(turn - 0.6) * good - fatigue
        bargain = (price < 15) & (quality > 0.6)
        logits += 0.5 * bargain
        if "rate" in self.drift:
            logits += 0.5 * np.sin(3 * np.pi * phase)
        return logits

    def _ads(self, random: np.random.Generator, phase: Doubles) -> Indices:
        places = zipf(random, self.live_ads, len(phase), 0.8)
        if "ads" not in self.drift:
            return places
        generations = (_TURNOVERS * phase + places * _GOLDEN_RATIO % 1).astype(np.int64)
        return places + self.live_ads * generations


class CriteoLog:
    """13 counts and 26 hashed categories, with as many values as Criteo's have."""

    def __init__(self, random: np.random.Generator, rows: int, drift: Collection[str]) -> None:
        self.fields = [Field.draw(random, size) for size in _CRITEO_SIZES]
        self.spreads = random.uniform(0.8, 2, _CRITEO_COUNTS)
        self.bends = random.uniform(0, 2 * np.pi, _CRITEO_COUNTS)

    def chunk(self, random: np.random.Generator, phase: Doubles) -> tuple[pl.DataFrame, Doubles]:
        count = len(phase)
        columns = {}
        logits = np.zeros(count)
        for index, (spread, bend) in enumerate(zip(self.spreads, self.bends, strict=True)):
            counts = np.floor(random.lognormal(1.5, spread, count))
            missing_share = index % 3 / 8
            known = random.random(count) > missing_share
            logits += 0.2 * np.sin(np.log1p(counts) + bend) * known
            columns[f"I{index + 1}"] = pl.Series(np.where(known, counts, np.nan), nan_to_null=True).cast(pl.Int64)
        ids = [zipf(random, field.size, count) for field in self.fields]
        for index, (field, values) in enumerate(zip(self.fields, ids, strict=True)):
            logits += 0.13 * field.effect(values)
            columns[f"C{index + 1}"] = _hexadecimal(values * _SCRAMBLER + index)
        for group in _CRITEO_PAIRS + _CRITEO_TRIPLES:
            strength = 0.22 if len(group) == 2 else 0.3
            logits += strength * interaction(*(self.fields[index].trait(ids[index]) for index in group))
        return pl.DataFrame(columns), logits


def _named(prefix: str, ids: Indices) -> pl.Series:
    return prefix + pl.Series(ids).cast(pl.String)


def _hexadecimal(values: Indices) -> pl.Series:
    return pl.Series(pa.array(values.astype(">u4").view("S4"), pa.binary(4))).bin.encode("hex")
