"""A control group, which is kept from an audience at random so that the ads' lift can be measured."""

from typing import Any

import numpy as np

from adcast.audience.matching.directory import Directory
from adcast.core.arrays import Array, Indices
from adcast.core.keys import draws
from adcast.metrics.effects import detectable_lift

_LOW_RATE, _RATES = 0.01, (0.001, 0.5)  # of buying with no ads: one that is always quoted, and the bounds of a guess


def control_group(directory: Directory, users: Indices, share: float, seed: int) -> Indices:
    """That share of these users, with their other accounts. One draw serves all campaigns, so none reaches them."""
    users = np.unique(users)
    drawn = users[draws(users, seed + 1).argsort()[: round(share * len(users))]]
    return directory.with_other_accounts(drawn) if len(drawn) else drawn


def power_of(is_held: Array, rate: float) -> dict[str, Any]:
    """What a test with this control group can detect. `rate` is the share of the audience that may buy with no ads."""
    held, treated = int(is_held.sum()), int((~is_held).sum())
    rate = float(f"{np.clip(rate, *_RATES):.2g}")
    if not (held and treated):
        verdict = "This audience is too small to have a control group, so it can show no lift."
        return {"users": held, "rate": rate, "detectable_lift": None, "verdict": verdict}
    lift = detectable_lift(rate, treated, held)
    other = _LOW_RATE if rate > 2 * _LOW_RATE else 5 * _LOW_RATE
    verdict = (
        f"With {held:,} held out, a test can detect a lift of {lift:,.0%} or more if {100 * rate:g}% of such users "
        f"buy with no ads, and one of {detectable_lift(other, treated, held):,.0%} if {other:.0%} do."
    )
    return {"users": held, "rate": rate, "detectable_lift": lift, "verdict": verdict}
