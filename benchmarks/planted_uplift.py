"""Made-up tests whose effects are known: linear in the traits, stepped, or the same for all."""

import numpy as np
import polars as pl
from scipy.special import expit

TRAITS = [f"x{number}" for number in range(10)]
SHAPES = ("linear", "stepped", "absent")


def planted(users: int, shape: str, binary: bool, seed: int, treated: float = 0.5) -> pl.DataFrame:
    """Ten traits, the `arm`, the outcome `y`, and each user's `truth`."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(users, len(TRAITS)))
    x[:, 3], x[:, 4] = random.uniform(-1.7, 1.7, users), random.random(users) < 0.4
    baseline = 0.6 * x[:, 0] + 0.4 * np.abs(x[:, 1]) + 0.3 * x[:, 2] * x[:, 4] + 0.3 * x[:, 5]
    effect = {
        "linear": 0.6 * x[:, 2] - 0.5 * x[:, 3] + 0.3 * x[:, 0] + 0.2 * x[:, 6],
        "stepped": 1.2 * (x[:, 2] > 0.5) + 1.6 * (x[:, 3] < 0) * x[:, 4] - 0.7,
        "absent": np.zeros(users),
    }[shape]
    arm = random.random(users) < treated
    if binary:
        chance = 0.1 + 0.5 * expit(baseline - 1.5)
        truth = np.clip(chance + 0.04 + 0.05 * effect, 0, 1) - chance
        y = (random.random(users) < chance + arm * truth).astype(np.int8)
    else:
        truth = 0.1 + 0.15 * effect
        y = baseline + arm * truth + random.normal(size=users)
    return pl.DataFrame(x, TRAITS).with_columns(arm=np.where(arm, "treated", "control"), y=y, truth=truth)
