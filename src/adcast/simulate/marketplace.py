"""The users and advertisers of the simulated auction, day by day."""

import numpy as np

from adcast.core.arrays import Array, Indices
from adcast.simulate.auction import Ads
from adcast.simulate.world import zipf

ATTRIBUTES = {"age": 8, "gender": 2, "area": 30, "behavior": 40}
STATUS, BID, TARGETING, PERIODS = 1, 2, 3, 4
_POSITIONS, _SIZES, _ANY, _ALL_DAY = 12, 4, 2**62 - 1, 2**48 - 1
_HOURS = 1.2 + np.sin((np.arange(24) - 9) * np.pi / 12)


class Marketplace:
    def __init__(self, random: np.random.Generator, ads: int, users: int, days: int) -> None:
        self.random = random
        values = {name: 1 << zipf(random, size, users, 0.5) for name, size in ATTRIBUTES.items()}
        for _ in range(3):
            values["behavior"] |= 1 << zipf(random, ATTRIBUTES["behavior"], users, 0.5)
        self.users = np.column_stack(list(values.values()))
        self.account, self.size = zipf(random, max(ads // 6, 2), ads, 0.6), random.integers(_SIZES, size=ads)
        self.industry = random.integers(15, size=ads)[self.account]
        self.product = 3 * self.account + random.integers(3, size=ads)
        # Six in ten are there from the start. The rest come day by day, and many on the test day.
        self.born = np.where(
            random.random(ads) < 0.6, -1, np.minimum(random.integers(days * 5 // 4 + 1, size=ads), days)
        )
        level = np.log(12) + 0.3 * random.normal(size=15)[self.industry] + 0.2 * random.normal(size=ads)[self.account]
        fits = np.arange(_POSITIONS) % _SIZES == self.size[:, None]
        self.pctr = fits * np.exp(level[:, None] + random.normal(0, 0.25, (ads, 1)) + random.normal(0, 0.3, _POSITIONS))
        self.entry, self.quality = random.beta(2, 10, ads), random.choice([20.0, 40.0], ads)
        self.bid = np.exp(np.log(100) - 0.5 * (level - np.log(12)) + random.normal(0, 0.4, ads)).round()
        self.wanted, self.periods = self._targeting(ads), self._periods(ads)
        self.live = self.born < 0

    def next_day(self, day: int, at_midnight: bool) -> tuple[Ads, Indices]:
        """The day's ads, and the field that each edits, or 0."""
        random, count = self.random, len(self.bid)
        before = self.bid * self.live, self.wanted.copy(), self.periods.copy()
        field = random.choice(5, count, p=[0.86, 0.015, 0.1, 0.02, 0.005]) * (self.born < day) * self.live
        field[~self.live & (self.born < day) & (random.random(count) < 0.1)] = STATUS
        self.live = (self.live ^ (field == STATUS)) | (self.born == day)
        self.bid = np.where(field == BID, np.maximum(self.bid * random.lognormal(0, 0.35, count), 5).round(), self.bid)
        self.wanted = np.where(field[:, None] == TARGETING, self._targeting(count), self.wanted)
        self.periods = np.where(field == PERIODS, self._periods(count), self.periods)
        self.pctr = self.pctr * random.lognormal(0, 0.03, (count, 1))
        edited = random.integers(86_400, size=count) * (random.random(count) < 0.5) * (not at_midnight)
        settings = (
            np.stack(pair, axis=1)
            for pair in zip(before, (self.bid * self.live, self.wanted, self.periods), strict=True)
        )
        return Ads(
            self.pctr, self.entry * random.lognormal(0, 0.15, count), self.quality, edited.astype(float), *settings
        ), field

    def requests(self, usual: int, weekday: int) -> tuple[Indices, Indices, Indices]:
        """Their users, positions and seconds of the day."""
        random = self.random
        count = int(usual * (1.15 if weekday >= 5 else 0.95) * random.lognormal(0, 0.03))
        seconds = 3600 * random.choice(24, count, p=_HOURS / _HOURS.sum()) + random.integers(3600, size=count)
        return zipf(random, len(self.users), count, 0.5), zipf(random, _POSITIONS, count, 0.6), seconds

    def _targeting(self, count: int) -> Indices:
        random, masks = self.random, []
        for size in ATTRIBUTES.values():
            bits = ((random.random((count, size)) < random.uniform(0.05, 0.6, (count, 1))) << np.arange(size)).sum(
                axis=1
            )
            masks.append(np.where(random.random(count) < 0.4, bits | 1 << random.integers(size, size=count), _ANY))
        return np.column_stack(masks)

    def _periods(self, count: int) -> Indices:
        start, stop = self.random.integers(24, size=count), self.random.integers(30, 49, count)
        return np.where(self.random.random(count) < 0.6, _ALL_DAY, (1 << stop) - (1 << start))


def values_text(bits: int) -> str:
    return ",".join(str(value + 1) for value in range(bits.bit_length()) if bits >> value & 1)


def targeting_text(wanted: Array) -> str:
    clauses = zip(ATTRIBUTES, wanted.tolist(), strict=True)
    return "|".join(f"{name}:{values_text(bits)}" for name, bits in clauses if bits != _ANY) or "all"
