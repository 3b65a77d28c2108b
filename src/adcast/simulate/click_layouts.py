"""The simulated click logs: each makes a chunk's columns, and its log-odds up to a constant."""

from collections.abc import Collection

import numpy as np
import polars as pl
import pyarrow as pa

from adcast.core.arrays import Doubles, Indices
from adcast.simulate.world import Field, interaction, zipf

_START, _DAYS = np.datetime64("2026-01-05T00:00:00", "ms"), 30


class AdLog:
    """Named columns in time order, with a list. `phase` runs from 0 to 1 over thirty days."""

    def __init__(self, random: np.random.Generator, rows: int, drift: Collection[str]) -> None:
        self.drift, users, self.live_ads = drift, max(rows // 8, 50), int(np.clip(rows**0.5, 20, 3000))
        sizes = {"user": users, "ad": 8 * self.live_ads, "advertiser": 60, "category": 14, "site": 400}
        sizes |= {"region": 25, "device": 4, "slot": 6, "interest": 120}
        self.fields = {name: Field.draw(random, size) for name, size in sizes.items()}
        self.age, self.region = random.integers(18, 75, users), zipf(random, 25, users)
        self.interests = zipf(random, 120, 5 * users).reshape(users, 5)
        self.interest_count = random.integers(0, 6, users)
        self.advertiser, self.category = zipf(random, 60, sizes["ad"]), zipf(random, 14, sizes["ad"])

    def chunk(self, random: np.random.Generator, phase: Doubles) -> tuple[pl.DataFrame, Doubles]:
        count, fields = len(phase), self.fields
        ids = {name: zipf(random, fields[name].size, count) for name in ("site", "device", "slot")}
        user, ad = zipf(random, fields["user"].size, count, 0.7), self._ads(random, phase)
        ids |= {"user": user, "ad": ad, "region": self.region[user]}
        ids |= {"advertiser": self.advertiser[ad], "category": self.category[ad]}
        trait = {name: fields[name].trait(values) for name, values in ids.items()}
        held = np.arange(5) < self.interest_count[user, None]
        taste = (fields["interest"].trait(self.interests[user]) * held[..., None]).sum(axis=1) / 2
        price, quality = random.lognormal(3, 0.8, count).round(2), random.beta(4, 3, count).round(3)
        views, age = random.geometric(0.25, count) - 1, self.age[user]

        strengths = {"user": 0.3, "ad": 0.45, "advertiser": 0.25, "site": 0.35, "device": 0.15, "slot": 0.25}
        logits = sum(strength * fields[name].effect(ids[name]) for name, strength in strengths.items())
        logits += 0.35 * interaction(trait["site"], trait["category"]) + 0.3 * interaction(taste, trait["category"])
        logits += 0.25 * interaction(trait["region"], trait["advertiser"])
        logits += 0.3 * interaction(trait["device"], trait["slot"], trait["category"])
        logits += 0.25 * (age - 46) / 16 * trait["category"][:, 0] + 0.15 * np.sin(2 * np.pi * _DAYS * phase)
        turn = 0.6 * np.pi * phase if "numbers" in self.drift else 0 * phase
        cheap, good = -np.tanh(np.log(price) - 3), (quality - 0.57) / 0.17
        logits += 0.5 * np.cos(turn) * cheap + 0.3 * np.cos(turn - 0.6) * good - 0.25 * np.log1p(views)
        logits += 0.5 * ((price < 15) & (quality > 0.6))
        if "rate" in self.drift:
            logits += 0.5 * np.sin(3 * np.pi * phase)

        interests = pl.Series(self.interests[user]).arr.to_list().list.head(pl.lit(self.interest_count[user]))
        columns = {
            "time": pl.Series(_START + (phase * _DAYS * 86_400).astype("timedelta64[s]")).dt.to_string("%F %T"),
            "user_id": _named("u", user),
            "user_age": age,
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

    def _ads(self, random: np.random.Generator, phase: Doubles) -> Indices:
        places = zipf(random, self.live_ads, len(phase), 0.8)
        if "ads" not in self.drift:
            return places
        # Each place in the ranking passes to a new ad three times, at moments of its own.
        return places + self.live_ads * (3 * phase + places * 0.618 % 1).astype(np.int64)


class CriteoLog:
    """13 counts and 26 hashed categories, with as many values as Criteo's have."""

    SIZES = (1460, 583, 10_131_227, 2_202_608, 305, 24, 12_517, 633, 3, 93_145, 5683, 8_351_593, 3194)
    SIZES += (27, 14_992, 5_461_306, 10, 5652, 2173, 4, 7_046_547, 18, 15, 286_181, 105, 142_572)  # type: ignore[assignment]
    PAIRS = ((0, 1), (4, 5), (7, 13), (16, 24), (21, 22), (1, 18), (5, 12), (8, 10))
    TRIPLES = ((8, 16, 19), (5, 13, 22), (19, 21, 24))

    def __init__(self, random: np.random.Generator, rows: int, drift: Collection[str]) -> None:
        self.fields = [Field.draw(random, size) for size in self.SIZES]
        self.spreads, self.bends = random.uniform(0.8, 2, 13), random.uniform(0, 2 * np.pi, 13)

    def chunk(self, random: np.random.Generator, phase: Doubles) -> tuple[pl.DataFrame, Doubles]:
        count, columns = len(phase), {}
        logits = np.zeros(count)
        for index, (spread, bend) in enumerate(zip(self.spreads, self.bends, strict=True)):
            counts, known = (np.floor(random.lognormal(1.5, spread, count)), random.random(count) > index % 3 / 8)
            logits += 0.2 * np.sin(np.log1p(counts) + bend) * known
            columns[f"I{index + 1}"] = pl.Series(np.where(known, counts, np.nan), nan_to_null=True).cast(pl.Int64)
        ids = [zipf(random, field.size, count) for field in self.fields]
        for index, (field, values) in enumerate(zip(self.fields, ids, strict=True)):
            logits += 0.13 * field.effect(values)
            columns[f"C{index + 1}"] = _hexadecimal(values * 2_654_435_761 + index)
        for group in self.PAIRS + self.TRIPLES:
            strength = 0.22 if len(group) == 2 else 0.3
            logits += strength * interaction(*(self.fields[index].trait(ids[index]) for index in group))
        return pl.DataFrame(columns), logits


def _named(prefix: str, ids: Indices) -> pl.Series:
    return prefix + pl.Series(ids).cast(pl.String)


def _hexadecimal(values: Indices) -> pl.Series:
    return pl.Series(pa.array(values.astype(">u4").view("S4"), pa.binary(4))).bin.encode("hex")
