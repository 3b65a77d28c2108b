"""A made-up ad auction. The highest eCPM, bid x pctr + quality, wins each request."""

from typing import NamedTuple

import numpy as np

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.compute.kernel import kernel
from adcast.core.keys import mix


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
    best, best_pctr = np.full((len(users), kept), -1, np.int32), np.zeros((len(users), kept), np.float32)
    wins, count = np.zeros(other_bids.shape, np.int64), len(ads.entry)
    entrants, pctrs, ecpms = np.empty(count, np.int64), np.empty(count), np.empty(count)
    fitting = [np.flatnonzero(ads.pctr[:, position]) for position in range(ads.pctr.shape[1])]
    for request in range(len(users)):
        entered, second = 0, seconds[request]
        for ad in fitting[positions[request]]:
            luck = mix(np.uint64(salt + request), np.uint64(ad))
            if (luck >> np.uint64(40)) * 2.0**-24 >= ads.entry[ad]:
                continue
            version = int(second >= ads.edited[ad])
            eligible = ads.bid[ad, version] > 0 and ads.periods[ad, version] >> (second // 1800) & 1 == 1
            for attribute in range(users.shape[1]):
                eligible &= ads.wanted[ad, version, attribute] & users[request, attribute] != 0
            if eligible:
                pctrs[entered] = ads.pctr[ad, positions[request]] * noise[luck % np.uint64(len(noise))]
                entrants[entered], ecpms[entered] = ad, pctrs[entered] * (ads.bid[ad, version] + ads.quality[ad])
                entered += 1
        order = np.argsort(-ecpms[:entered])
        for rank, place in enumerate(order):
            ad = entrants[place]
            if rank < kept:
                best[request, rank], best_pctr[request, rank] = ad, pctrs[place]
            to_beat = ecpms[order[0]] if rank else ecpms[order[1]] if entered > 1 else 0.0
            for other in range(other_bids.shape[1]):
                wins[ad, other] += pctrs[place] * (other_bids[ad, other] + ads.quality[ad]) > to_beat
    return best, best_pctr, wins
