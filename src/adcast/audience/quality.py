"""How good an audience is, judged by where held-out seeds rank among everyone else."""

from statistics import NormalDist
from typing import Any

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import listing
from adcast.core.findings import warn
from adcast.metrics.effects import Z_95
from adcast.metrics.scores import auc

_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)  # of all users: the sizes that are reported beside the one asked for
_LEAST_GAIN = 0.02  # of AUC over a half, for seeds to be distinct however many they are
_FALSE_ALARMS = 0.05  # the most of the runs with random seeds in which any audience may be called better than chance
_BLENDS_TRIED = 7  # the held-out scores also choose among the blends of three members, which gives luck more tries
# In cross-validation two seeds that are alike by chance each raise the other's score, which doubles the AUC's variance.
_CROSS_VALIDATED = 2
_TOO_GOOD = 0.97  # an AUC that leaves no room for unknown customers among the other users
_DOUBT = " That is too good to trust: with no dates for the seeds, it may come from what they did as customers."
_CLEARLY_LARGER = 1.5  # a size is worth a mention if it is this many times the one before


def quality(
    seeds: Array, others: Array, size: int, everyone: int, campaigns: int = 1, may_leak: bool = False
) -> dict[str, Any]:
    """From scores, of which `others` stand for `everyone` who could be chosen, for one of so many `campaigns`.

    With `may_leak`, the scores may come from what seeds did as customers.
    """
    ordered = np.sort(others)
    size = min(size, everyone)
    counts = sorted({size, *(max(1, round(share * everyone)) for share in _SHARES)})
    area = auc(np.concatenate((seeds, others)), np.arange(len(seeds) + len(others)) < len(seeds))
    error = np.sqrt(_CROSS_VALIDATED * (1 / len(seeds) + 1 / len(others)) / 12)  # of an AUC, were the seeds random
    significant = NormalDist().inv_cdf(1 - _FALSE_ALARMS / (_BLENDS_TRIED * campaigns))  # Bonferroni's correction
    found = {
        "size": size,
        "users": everyone,
        "seeds": len(seeds),
        "auc": area,
        "distinct": bool(area > 0.5 + max(_LEAST_GAIN, significant * error)),
        "too_good": bool(may_leak and area >= _TOO_GOOD),
        "sizes": [{"size": count} | _at_share(seeds, ordered, count / everyone) for count in counts],
    }
    return found | {"verdict": _verdict(found) + (_DOUBT if found["too_good"] else "")}


def warn_of_doubts(qualities: list[dict[str, Any]]) -> None:
    def whose(some: list[dict[str, Any]]) -> str:
        return "the seeds" if len(qualities) == 1 else f"the seeds of {listing(found['campaign'] for found in some)}"

    if alike := [found for found in qualities if not found["distinct"]]:
        warn(f"{whose(alike)} look no different from everyone else, so the audience may be no better than random")
    if plain := [found for found in qualities if found["too_good"]]:
        warn(
            f"{whose(plain)} stand out almost perfectly, so the model may have learned what they did as customers, "
            "and find few new ones; give the seeds a column with the dates on which they became customers"
        )


def overall_verdict(qualities: list[dict[str, Any]]) -> str:
    """For one campaign or for several."""
    if len(qualities) == 1:
        return qualities[0]["verdict"]
    lifts = [lift for found in qualities if found["distinct"] and (lift := at_own_size(found)["lift"]) > 1]
    if not lifts:
        return f"None of these {len(qualities):,} audiences is better than chance, as far as their seeds can show."
    rest = "; the rest are no better than chance" if len(lifts) < len(qualities) else ""
    times = " to ".join(dict.fromkeys(f"{lift:.1f}" for lift in (min(lifts), max(lifts))))
    return (
        f"In {len(lifts):,} of these {len(qualities):,} audiences, someone is {times} times as likely as a random user "
        f"to be that campaign's customer{rest}.{_DOUBT if any(found['too_good'] for found in qualities) else ''}"
    )


def at_own_size(found: dict[str, Any]) -> dict[str, Any]:
    return next(part for part in found["sizes"] if part["size"] == found["size"])


def _at_share(seeds: Array, ordered: Array, share: float) -> dict[str, float]:
    """Recall is the share of seeds that this share of the users would have reached. Lift is their ratio."""
    count = share * len(ordered)
    cut = ordered[-max(round(count), 1)]
    above, tied = (ordered > cut).sum(), (ordered == cut).sum()
    recall = float((seeds > cut).mean() + (seeds == cut).mean() * min((count - above) / tied, 1))
    low, high = _wilson_range(recall, len(seeds)) if share < 1 else (recall, recall)
    return {"recall": recall, "lift": recall / share, "lift_low": low / share, "lift_high": high / share}


def _wilson_range(share: float, count: int) -> tuple[float, float]:
    pull = Z_95**2 / count
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    return max(share + pull / 2 - reach, 0) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)


def _verdict(found: dict[str, Any]) -> str:
    """In words for a marketer."""
    audience = f"audience of {found['size']:,}"
    if not found["distinct"]:
        return (
            f"This {audience} is no better than chance, as far as {found['seeds']:,} seeds can show: "
            "nothing in the data sets them apart from other users."
        )
    own = at_own_size(found)
    if own["size"] == found["users"]:
        best = max(found["sizes"], key=lambda part: part["lift_low"])
        return (
            f"This {audience} is everyone who could be chosen, so it is no better than chance; "
            f"its best {best['size']:,} are {best['lift']:.1f} times as likely as a random user to be a customer."
        )
    doubt = ", so chance is not ruled out" if own["lift_low"] <= 1 else ""
    words = (
        f"Someone in this {audience} is {own['lift']:.1f} times as likely as a random user to be a customer "
        f"(probably {own['lift_low']:.1f} to {own['lift_high']:.1f}{doubt})"
    )
    larger = [part for part in found["sizes"] if part["size"] >= _CLEARLY_LARGER * own["size"]]
    if not larger:
        return f"{words}."
    steps = [f"{part['lift']:.1f} times at {part['size']:,} users" for part in larger[:: max(len(larger) - 1, 1)]]
    falls = round(larger[0]["lift"], 1) < round(own["lift"], 1)
    return f"{words}; that {'falls to' if falls else 'is'} {', and '.join(steps)}."
