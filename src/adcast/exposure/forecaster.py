"""The saved exposure model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field

from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError, note, warn
from adcast.core.io import storage
from adcast.core.io.files import replacing
from adcast.core.io.locations import Location, located
from adcast.core.options import Options, several
from adcast.core.saved import saved
from adcast.data.source import Data
from adcast.exposure.describing.as_of import PlansAsOf
from adcast.exposure.describing.response import Response
from adcast.exposure.history import History
from adcast.exposure.learning.examples import at_usual_bids, learned_horizon
from adcast.exposure.learning.learners import Learners, is_new
from adcast.exposure.plans import read_plans, refuse_bids
from adcast.exposure.targeting import periods_of

MOST_FORECASTS = 20_000_000
_AT_ONCE = 20_000  # plans that are described together, which bounds memory
# An ad's own rate counts as much as that of all ads once it has had this many impressions.
_COST_PRIOR_IMPRESSIONS = 20
_CLICK_PRIOR_IMPRESSIONS = 200
_PRICE_ELASTICITY = 0.5  # between paying one's bid and paying a price that the bid does not move


class _Question(Options):
    days: int = Field(ge=1, le=366)
    bids: Annotated[tuple[Annotated[float, Field(gt=0)], ...], BeforeValidator(several)] = Field(max_length=1000)


@saved("exposure.forecaster")
@dataclass(repr=False)
class Forecaster:
    """What `fit` and `load` return."""

    history: History
    response: Response
    learners: Learners
    replays: bool
    record: dict[str, Any]

    def __repr__(self) -> str:
        return f"<adcast exposure model of {self.record['ads']:,} ads and {self.record['days']:,} days>"

    def forecast(
        self, plans: Data, days: int = 1, bids: str | Sequence[float] = (), *, encoding: str | None = None
    ) -> pl.DataFrame:
        """A row for each plan, each of `bids`, and each day from the one after the history ends, in that order.

        `exposure` minimises SMAPE, `expected` is the mean, and `low` and `high` bound an 80% interval.
        """
        asked = _Question.parse({"days": days, "bids": bids}, "forecast")
        read = read_plans(plans, self.history, encoding, with_other_bids=bool(asked.bids))
        if (count := len(read) * asked.days * max(len(asked.bids), 1)) > MOST_FORECASTS:
            raise AdcastError(f"that asks for {count:,} forecasts, and the limit is {MOST_FORECASTS:,}")
        if new := int((read["ad"] < 0).sum()):
            note(f"{new:,} of {len(read):,} plans are for ads that the history does not have")
        if asked.bids:
            refuse_bids(self.history)
            read = _for_each(read.drop("bid"), bid=asked.bids)
        if asked.days > (horizon := learned_horizon(self.history)):
            warn(f"the model learned to look only as far as day {horizon}; later intervals may be too narrow")
        if off := len(read) - int(read["live"].sum()):
            warn(f"{off:,} plans are for ads that are off, and get nothing; a bid or a status turns one on")
        read = _for_each(read, day=self.history.days + np.arange(asked.days))
        found = self.answers(read).drop("rising")
        keys = read.select("ad_id", date=(pl.col("day") + self.history.first_day).cast(pl.Date))
        return keys.hstack(found if self.history.has_bids else found.drop("bid"))

    def write_submission(self, plans: Data, output: Location, *, encoding: str | None = None) -> None:
        """The contest's file: `sample_id,exposure`, with no header. Its forecast rises strictly with the bid."""
        read = read_plans(plans, self.history, encoding).with_columns(day=self.history.days)
        ids = read["sample_id"] if "sample_id" in read.columns else pl.int_range(1, len(read) + 1, eager=True)
        with replacing(located(output)) as draft:
            pl.DataFrame([ids, self.answers(read)["rising"]]).write_csv(draft, include_header=False, float_precision=4)

    def save(self, path: Location) -> None:
        """As one file, atomically."""
        storage.write(self, located(path))

    def answers(self, plans: pl.DataFrame) -> pl.DataFrame:
        """Forecasts for plans that have a day and every setting. `rising` is the contest's."""
        return pl.concat(pl.DataFrame(self._answers(part)) for part in plans.iter_slices(_AT_ONCE))

    def _answers(self, plans: pl.DataFrame) -> dict[str, Array]:
        known = PlansAsOf(self.history, self.history.days, plans, self.replays)
        cost = known.ratio("spend", "exposure", _COST_PRIOR_IMPRESSIONS)
        budget = np.where(plans["budget"].to_numpy() > 0, plans["budget"].to_numpy(), np.inf)
        cap = self._cap(plans, budget, cost)
        answers = {name: np.minimum(counts, cap) for name, counts in self._uncapped(known).items()}
        answers |= {name: answers[name].astype(np.int64) for name in ("exposure", "low", "high")}
        if "clicks" in self.history.daily:
            answers["clicks"] = answers["expected"] * known.ratio("clicks", "exposure", _CLICK_PRIOR_IMPRESSIONS)
        if "spend" in self.history.daily:
            price = cost * (known.bids / known.usual_bids) ** _PRICE_ELASTICITY
            answers["spend"] = np.minimum(answers["expected"] * price, budget)
        return answers | {"bid": known.bids}

    def _uncapped(self, known: PlansAsOf) -> dict[str, Doubles]:
        """Each forecast of impressions, were the ad on and its budget unlimited."""
        learners = self.learners
        rows, shift = at_usual_bids(known, self.response)
        found = learners.distribution(rows, learners.levels(rows, known.plans, self.history), shift)
        new = is_new(rows)
        point = found.point(learners.threshold)
        low, high = found.interval(np.array(learners.widths)[new])
        return {
            "exposure": point,
            "expected": found.mean * np.array(learners.mean_scales)[new],
            "low": np.minimum(low, point),
            "high": np.maximum(high, point),
            "rising": found.rising,
        }

    def _cap(self, plans: pl.DataFrame, budget: Doubles, cost: Doubles) -> Doubles:
        """The most impressions that each plan can get.

        A budget buys them at their recent cost whatever the bid, so a higher bid never lowers the cap.
        """
        cap = np.divide(budget, cost, out=np.full(len(plans), np.inf), where=cost > 0)
        if self.history.versions:
            days = zip(plans["periods"], self.history.weekday(plans["day"]), strict=True)
            cap[[not periods_of(periods)[weekday] for periods, weekday in days]] = 0
        return np.where(plans["live"].to_numpy(), cap, 0)


def _for_each(plans: pl.DataFrame, **values: Sequence[float] | Array) -> pl.DataFrame:
    """Repeat each plan for each of the values, as a new column."""
    return plans.join(pl.DataFrame(values), how="cross", maintain_order="left_right")


def load(path: Location) -> Forecaster:
    """Open a saved exposure model."""
    forecaster = storage.read(located(path))[0]
    if not isinstance(forecaster, Forecaster):
        raise AdcastError(f"{path} is a click model, not an exposure model")
    return forecaster
