"""What steps in spend brought in three real reports, beside the budget response's priors and the square-root rule.

These reports hold no edit of a budget, so a step stands in for one: a steady week of spend, and then a steady week at
another level. Demand makes such steps too, and the priors were set with these figures in view, so this is no test.
"""

import warnings

import numpy as np
from harness import DATA, report
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d

from adcast.exposure.forecasting.budget_response import BudgetResponse
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources import read_history

STEADY = 0.25  # the most that a week's days vary, as a share of their mean
LEAST_STEP = 0.22  # in logs
LEAST_SPEND = 10  # a day
warnings.simplefilter("ignore")


def weeks(values: np.ndarray) -> np.ndarray:
    """(ads, days, 2, 7): each run of two weeks."""
    return sliding_window_view(values, 14, axis=1).reshape(len(values), -1, 2, 7)


def steps_in(spend: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which runs of two weeks have the clearest step of those around them, and the log of each one's size."""
    means = weeks(spend).mean(axis=3)
    sizes, noise = np.log(means[..., 1] / means[..., 0]), (weeks(spend).std(axis=3) / means).max(axis=2)
    is_step = (noise < STEADY) & (np.abs(sizes) > np.maximum(LEAST_STEP, 2 * noise)) & (means.min(axis=2) > LEAST_SPEND)
    clearness = np.where(is_step, np.abs(sizes) / noise, 0)
    is_step &= clearness == maximum_filter1d(clearness, 13, axis=1)
    return is_step, sizes[is_step]


table = []
for name in ("google_ads.csv", "meta_ads.csv", "advertisers_daily.csv.gz"):
    daily = read_history(DATA / "exposure" / name, ExposureOptions()).daily
    is_step, sizes = steps_in(daily["spend"])
    for measure in (measure for measure in ("exposure", "clicks", "conversions") if measure in daily):
        before, after = weeks(daily[measure])[is_step].sum(axis=2).T + 1
        changes = np.log(after / before)
        row = {"report": name, "measure": measure, "steps": len(sizes)}
        for kind, own in (("raises", sizes > 0), ("cuts", sizes < 0)):
            row[f"elasticity of {kind}"] = changes[own] @ sizes[own] / (sizes[own] @ sizes[own])
        priors = BudgetResponse().power(measure, np.zeros(len(sizes), int), sizes < 0)
        ours, rule = (np.abs(changes - power * sizes).mean() for power in (priors, 0.5))
        table.append(row | {"the priors' error over the rule's": ours / rule})
report("The week after a step in spend; errors are in logs", table)
