"""The users and advertisers of the simulated auction, day by day."""

import numpy as np

from adcast.core.arrays import Array, Indices
from adcast.simulate.auction import Ads
from adcast.simulate.world import zipf

ATTRIBUTES = {"age": 8, "gender": 2, "area": 30, "behavior": 40}  # and how many values each has
STATUS, BID, TARGETING, PERIODS = 1, 2, 3, 4  # the contest's codes of the fields that an edit can change
DAY_SECONDS = 86_400

_POSITIONS = 12
_SIZES = 4  # of creatives; each position takes one
_INDUSTRIES = 15
_PRODUCTS_PER_ACCOUNT = 3
_MORE_BEHAVIORS = 3  # draws for each user, beyond the first
_USUAL_PCTR = 12  # x1000
_USUAL_BID = 100
_LEAST_BID = 5
_TRAFFIC_BY_HOUR = 1.2 + np.sin((np.arange(24) - 9) * np.pi / 12)  # it peaks at 15:00

# Bit masks.
_ANY = 2**62 - 1
_ALL_DAY = 2**48 - 1

# Shares of ads.
_THERE_FROM_THE_START = 0.6  # the rest come day by day, and many on the test day
_TARGETS_AN_ATTRIBUTE = 0.4
_RUNS_ALL_DAY = 0.6
_EDIT_CHANCES = (0.86, 0.015, 0.1, 0.02, 0.005)  # on one day: of no edit, and then of each field by its code
_SWITCHED_ON_AGAIN = 0.1  # on one day, of those that are off
_EDITS_IN_MID_DAY = 0.5  # the others are made at midnight


class Marketplace:
    """Users, as a bit for each value of each attribute, and ads with their settings as they stand."""

    def __init__(self, random: np.random.Generator, ads: int, users: int, days: int) -> None:
        self.random = random
        values = {name: 1 << zipf(random, size, users, 0.5) for name, size in ATTRIBUTES.items()}
        for _ in range(_MORE_BEHAVIORS):
            values["behavior"] |= 1 << zipf(random, ATTRIBUTES["behavior"], users, 0.5)
        self.users = np.column_stack(list(values.values()))

        self.account = zipf(random, max(ads // 6, 2), ads, 0.6)
        self.size = random.integers(_SIZES, size=ads)
        self.industry = random.integers(_INDUSTRIES, size=ads)[self.account]
        self.product = _PRODUCTS_PER_ACCOUNT * self.account + random.integers(_PRODUCTS_PER_ACCOUNT, size=ads)
        from_the_start = random.random(ads) < _THERE_FROM_THE_START
        first_day = np.minimum(random.integers(days * 5 // 4 + 1, size=ads), days)
        self.born = np.where(from_the_start, -1, first_day)
        self.live = self.born < 0

        of_industry = 0.3 * random.normal(size=_INDUSTRIES)[self.industry]
        of_account = 0.2 * random.normal(size=ads)[self.account]
        log_pctr = np.log(_USUAL_PCTR) + of_industry + of_account
        of_ad = random.normal(0, 0.25, (ads, 1))
        of_position = random.normal(0, 0.3, _POSITIONS)
        fits = np.arange(_POSITIONS) % _SIZES == self.size[:, None]
        self.pctr = fits * np.exp(log_pctr[:, None] + of_ad + of_position)
        self.entry = random.beta(2, 10, ads)
        self.quality = random.choice([20.0, 40.0], ads)
        # Advertisers whose ads are clicked more bid less.
        log_bid = np.log(_USUAL_BID) - 0.5 * (log_pctr - np.log(_USUAL_PCTR)) + random.normal(0, 0.4, ads)
        self.bid = np.exp(log_bid).round()
        self.wanted = self._targeting(ads)
        self.periods = self._periods(ads)

    def next_day(self, day: int, at_midnight: bool) -> tuple[Ads, Indices]:
        """Make the day's edits. Return the day's ads, and the field that each edits, or 0."""
        random = self.random
        count = len(self.bid)
        before = self.bid * self.live, self.wanted.copy(), self.periods.copy()
        field = random.choice(len(_EDIT_CHANCES), count, p=_EDIT_CHANCES) * (self.born < day) * self.live
        field[~self.live & (self.born < day) & (random.random(count) < _SWITCHED_ON_AGAIN)] = STATUS
        self.live = (self.live ^ (field == STATUS)) | (self.born == day)
        new_bid = np.maximum(self.bid * random.lognormal(0, 0.35, count), _LEAST_BID).round()
        self.bid = np.where(field == BID, new_bid, self.bid)
        self.wanted = np.where(field[:, None] == TARGETING, self._targeting(count), self.wanted)
        self.periods = np.where(field == PERIODS, self._periods(count), self.periods)
        self.pctr = self.pctr * random.lognormal(0, 0.03, (count, 1))
        second = random.integers(DAY_SECONDS, size=count)
        in_mid_day = (random.random(count) < _EDITS_IN_MID_DAY) & (not at_midnight)
        edited = np.where(in_mid_day, second, 0).astype(float)
        entry = self.entry * random.lognormal(0, 0.15, count)
        after = self.bid * self.live, self.wanted, self.periods
        settings = (np.stack(pair, axis=1) for pair in zip(before, after, strict=True))
        return Ads(self.pctr, entry, self.quality, edited, *settings), field

    def requests(self, usual: int, weekday: int) -> tuple[Indices, Indices, Indices]:
        """Their users, positions and seconds of the day."""
        random = self.random
        count = int(usual * (1.15 if weekday >= 5 else 0.95) * random.lognormal(0, 0.03))
        hours = random.choice(24, count, p=_TRAFFIC_BY_HOUR / _TRAFFIC_BY_HOUR.sum())
        seconds = 3600 * hours + random.integers(3600, size=count)
        return zipf(random, len(self.users), count, 0.5), zipf(random, _POSITIONS, count, 0.6), seconds

    def _targeting(self, count: int) -> Indices:
        """(count, attributes): a bit for each value that is wanted."""
        random = self.random
        masks = []
        for size in ATTRIBUTES.values():
            wanted = random.random((count, size)) < random.uniform(0.05, 0.6, (count, 1))
            bits = (wanted << np.arange(size)).sum(axis=1)
            targets = random.random(count) < _TARGETS_AN_ATTRIBUTE
            at_least_one = 1 << random.integers(size, size=count)
            masks.append(np.where(targets, bits | at_least_one, _ANY))
        return np.column_stack(masks)

    def _periods(self, count: int) -> Indices:
        """A bit for each half hour: all of them, or from before noon until 15:00 or later."""
        start = self.random.integers(24, size=count)
        stop = self.random.integers(30, 49, count)
        return np.where(self.random.random(count) < _RUNS_ALL_DAY, _ALL_DAY, (1 << stop) - (1 << start))


def values_text(bits: int) -> str:
    return ",".join(str(value + 1) for value in range(bits.bit_length()) if bits >> value & 1)


def targeting_text(wanted: Array) -> str:
    clauses = zip(ATTRIBUTES, wanted.tolist(), strict=True)
    return "|".join(f"{name}:{values_text(bits)}" for name, bits in clauses if bits != _ANY) or "all"
