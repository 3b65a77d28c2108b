"""A made-up ad auction. The highest eCPM, bid x pctr + quality, wins each request."""

from typing import NamedTuple

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute.kernel import kernel
from adcast.core.keys import mix

_HALF_HOUR = 1800  # seconds


class Ads(NamedTuple):
    """Settings have two columns: before the day's edit, and from `edited` on."""

    pctr: Doubles  # (ads, positions), x1000; zero where the ad does not fit
    entry: Doubles  # the share of its eligible auctions that it enters
    quality: Doubles  # for each unit of pctr
    edited: Doubles  # the second of the day
    bid: Doubles  # zero while it is off
    wanted: Indices  # (ads, 2, attributes): a bit for each value that it targets
    periods: Indices


@kernel
def run_auctions(
    ads: Ads,
    users: Indices,
    positions: Indices,
    seconds: Indices,
    noise: Doubles,
    salt: int,
    kept: int,
    other_bids: Doubles,
) -> tuple[Array, Array, Indices]:
    """`users` has a bit for each value of each request's user. Return each request's best ads and their pctr, and
    how often each ad would have won at each of `other_bids`, had nobody else changed."""
    best = np.full((len(users), kept), -1, np.int32)
    best_pctr = np.zeros((len(users), kept), np.float32)
    wins = np.zeros(other_bids.shape, np.int64)
    count = len(ads.entry)
    entrants, pctrs, ecpms = np.empty(count, np.int64), np.empty(count), np.empty(count)
    fitting = [np.flatnonzero(ads.pctr[:, position]) for position in range(ads.pctr.shape[1])]
    for request in range(len(users)):
        entered = 0
        second = seconds[request]
        for ad in fitting[positions[request]]:
            luck = mix(np.uint64(salt + request), np.uint64(ad))
            uniform = (luck >> np.uint64(40)) * 2.0**-24  # its top 24 bits
            if uniform >= ads.entry[ad]:
                continue
            version = int(second >= ads.edited[ad])
            eligible = ads.bid[ad, version] > 0 and ads.periods[ad, version] >> (second // _HALF_HOUR) & 1 == 1
            for attribute in range(users.shape[1]):
                eligible &= ads.wanted[ad, version, attribute] & users[request, attribute] != 0
            if eligible:
                pctrs[entered] = ads.pctr[ad, positions[request]] * noise[luck % np.uint64(len(noise))]
                entrants[entered] = ad
                ecpms[entered] = pctrs[entered] * (ads.bid[ad, version] + ads.quality[ad])
                entered += 1
        order = np.argsort(-ecpms[:entered])
        for rank, place in enumerate(order):
            ad = entrants[place]
            if rank < kept:
                best[request, rank] = ad
                best_pctr[request, rank] = pctrs[place]
            rival = 0 if rank else 1  # the rank of the best of the others
            to_beat = ecpms[order[rival]] if rival < entered else 0.0
            for other in range(other_bids.shape[1]):
                wins[ad, other] += pctrs[place] * (other_bids[ad, other] + ads.quality[ad]) > to_beat
    return best, best_pctr, wins
