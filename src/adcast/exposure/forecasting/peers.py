"""What ads with the same attributes show, for an ad that has shown little or nothing itself."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles, Indices

_PRIOR_ADS = 3.0  # a group of this many ads keeps half of its effect


@dataclass
class Peers:
    """For each attribute, the group of each known ad and of each plan. Group 0 is for no value or an unknown one."""

    known: list[Indices]
    planned: list[Indices]
    plan_count: int

    @classmethod
    def of(cls, ads: pl.DataFrame, plans: pl.DataFrame, attributes: tuple[str, ...]) -> "Peers":
        known, planned = [], []
        for name in sorted(attributes, key=lambda name: ads[name].n_unique()):
            values = pl.Enum(ads[name].drop_nulls().unique().sort())
            known.append(_groups(ads[name], values))
            planned.append(_groups(plans[name], values))
        return cls(known, planned, len(plans))

    def estimate(self, values: Doubles, default: float = 0.0) -> Doubles:
        """For each plan: the mean of the known `values`, plus each attribute's shrunken effect, coarsest first."""
        usable = np.isfinite(values)
        estimates = np.full(self.plan_count, values[usable].mean() if usable.any() else default)
        rest = values[usable] - estimates[0]
        for known, planned in zip(self.known, self.planned, strict=True):
            size = max(known.max(initial=0), planned.max()) + 1
            effects = np.bincount(known[usable], rest, size) / (np.bincount(known[usable], minlength=size) + _PRIOR_ADS)
            effects[0] = 0
            estimates = estimates + effects[planned]
            rest = rest - effects[known[usable]]
        return estimates

    def statistics(self, values: Doubles) -> dict[str, Doubles]:
        """The winner's aggregates of `values` over each plan's groups."""
        found: dict[str, Doubles] = {}
        value = pl.col("value")
        kinds = {
            "mean": value.mean(),
            "median": value.median(),
            "std": value.std(),
            "min": value.min(),
            "max": value.max(),
            "ads": pl.len(),
        }
        for place, (known, planned) in enumerate(zip(self.known, self.planned, strict=True)):
            groups = (
                pl.DataFrame({"group": known, "value": values})
                .filter(value.is_finite(), pl.col("group") > 0)
                .group_by("group")
                .agg(**kinds)
            )
            table = np.full((max(known.max(initial=0), planned.max()) + 1, len(kinds)), np.nan)
            table[groups["group"].to_numpy()] = groups.drop("group").to_numpy()
            found |= {f"peers {place} {kind}": column for kind, column in zip(kinds, table[planned].T, strict=True)}
        return found


def _groups(cells: pl.Series, values: pl.Enum) -> Indices:
    places = cells.cast(values, strict=False).to_physical().cast(pl.Int64)
    return (places + 1).fill_null(0).to_numpy()
