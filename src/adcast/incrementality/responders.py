"""Who responds: a treatment's effect among the users of each segment, for the traits by which it differs the most."""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from adcast.incrementality.experiment import Experiment
from adcast.incrementality.segments import Segments, segments_of
from adcast.incrementality.uplift import TreatmentUplift
from adcast.metrics.effects import Z_95

_MOST_TRAITS, _MOST_SEGMENTS = 4, 8
_LEAST_SHARE = 0.02  # of the users, in a segment
_FALSE_ALARMS = 0.05


def responders(experiment: Experiment, uplifts: list[TreatmentUplift]) -> list[dict[str, Any]]:
    """A row for each treatment and segment. Effects are measured, not modelled. Where users do not differ, none."""
    differing = [one for one in uplifts if one.differs]
    found: dict[str, list[tuple[float, list[dict[str, Any]]]]] = {one.treatment: [] for one in differing}
    for segments in segments_of(experiment.users, {}) if differing else ():
        for one in differing:
            found[one.treatment].append(_by_segment(segments, one))
    return [
        row
        for traits in found.values()
        for chance, rows in sorted(traits, key=lambda trait: trait[0])[:_MOST_TRAITS]
        for row in rows
        if chance * len(traits) < _FALSE_ALARMS
    ]


def _by_segment(segments: Segments, uplift: TreatmentUplift) -> tuple[float, list[dict[str, Any]]]:
    """The p-value of Cochran's Q, that all have one effect, and a row for each that is large enough and has a name."""
    users, sums, squares = (
        np.bincount(segments.codes, uplift.scores**power, len(segments.names)) for power in range(3)
    )
    largest = np.sort(np.argsort(-users, kind="stable")[:_MOST_SEGMENTS])
    kept = [place for place in largest if users[place] >= _LEAST_SHARE * users.sum() and segments.names[place]]
    if len(kept) < 2:
        return 1.0, []
    if not segments.is_ordered:
        kept.sort(key=lambda place: -sums[place] / users[place])
    effects = sums[kept] / users[kept]
    # A segment in which nobody happened to do anything is not certain for that.
    variances = np.maximum(squares[kept] / users[kept] - effects**2, uplift.scores.var() / 4) / users[kept]
    spread = ((effects - np.average(effects, weights=1 / variances)) ** 2 / variances).sum()
    rows = [
        {"treatment": uplift.treatment, "trait": segments.column, "segment": segments.names[place]}
        | {"users": int(users[place]), "effect": effect, "low": effect - reach, "high": effect + reach}
        for place, effect, reach in zip(kept, effects.tolist(), (Z_95 * np.sqrt(variances)).tolist(), strict=True)
    ]
    return float(chdtrc(len(kept) - 1, spread)), rows
