"""The saved exposure model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import Finding, warn
from adcast.core.io import storage
from adcast.core.io.files import replacing
from adcast.core.io.locations import Location, located
from adcast.core.options import Names, Options, several
from adcast.core.saved import saved
from adcast.data.source import Data
from adcast.exposure.ad_states import listed
from adcast.exposure.answering import answers
from adcast.exposure.forecasting.bid_response import Response
from adcast.exposure.forecasting.budget_response import Budgets
from adcast.exposure.history import MEASURES, History
from adcast.exposure.learning.examples import learned_horizon
from adcast.exposure.learning.learners import Learners
from adcast.exposure.outlook.outlook import Outlook
from adcast.exposure.outlook.rules import Past
from adcast.exposure.planning.notes import notes, warn_of_states
from adcast.exposure.planning.plans import read_plans, refuse_bids
from adcast.exposure.planning.targets import Target, reach
from adcast.exposure.planning.totals import Dependence, summable, totals_of

MOST_FORECASTS = 20_000_000


class _Question(Options):
    days: int = Field(ge=1, le=366)
    bids: Annotated[tuple[Annotated[float, Field(gt=0)], ...], BeforeValidator(several)] = Field((), max_length=1000)
    by: Names = ()


@saved("exposure.forecaster")
@dataclass(repr=False)
class Forecaster:
    """What `fit` and `load` return."""

    history: History
    response: Response
    learners: Learners  # forecast unless there is an `outlook`
    replays: bool
    record: dict[str, Any]
    outlook: Outlook | None = None  # of a daily report
    budgets: Budgets | None = None  # None in models of the first release
    dependence: Dependence = Dependence()  # noqa: RUF009

    def __repr__(self) -> str:
        return f"<adcast exposure model of {self.record['ads']:,} ads and {self.record['days']:,} days>"

    @property
    def findings(self) -> list[Finding]:
        """What `fit` found in its files and decided, in order. Each has a `level`, note or warning, and a `message`."""
        return findings_of(self.record)

    def ads(self) -> pl.DataFrame:
        """A row for each ad as it stands, largest first.

        It has the `ad_id`, the names of its platform, campaign and ad group, whether it is `live`, why it is `off` if
        not, its `bid` and `budget`, and its daily `impressions` and other measures over its report's last week.
        """
        return listed(self.history)

    def forecast(
        self, plans: Data = None, days: int = 1, bids: str | Sequence[float] = (), *, encoding: str | None = None
    ) -> pl.DataFrame:
        """A row for each plan, each of `bids`, and each day from the one after the history ends, in that order.

        With no plans, every live ad as it stands. `exposure` minimises SMAPE, `expected` is the mean, and `low` and
        `high` bound an 80% interval. `note` says why a forecast is zero, or what it assumes.
        """
        return self.shown(self.rows(self.planned(plans, days, bids, encoding)))

    def totals(
        self,
        plans: Data = None,
        days: int = 14,
        by: str | Sequence[str] = "account",
        bids: str | Sequence[float] = (),
        *,
        encoding: str | None = None,
    ) -> pl.DataFrame:
        """Forecasts added up, with 80% intervals that allow for ads and days moving together.

        `by` is any of platform, account, campaign, ad_group, ad, an attribute, day, week and month. Each currency
        has totals of its own.
        """
        return self.added_up(self.rows(self.planned(plans, days, bids, encoding)), by)

    def target(
        self,
        goal: float,
        plans: Data = None,
        days: int = 14,
        of: str | None = None,
        change: str | None = None,
        *,
        encoding: str | None = None,
    ) -> dict[str, Any]:
        """The least bids or budgets, all moved by one factor, at which the plans are expected to total `goal`.

        `of` is impressions, clicks, spend, conversions or revenue; by default, the first that is known. `change` is bid
        or budget; by default, whichever reaches the goal. The result has a `verdict`, whether the goal is `reached`,
        and the `plans` to forecast.
        """
        target = Target.parse({"goal": goal, "of": of or self.history.volume, "change": change}, "target")
        return reach(self, target, self.planned(plans, days, (), encoding))

    def write_submission(self, plans: Data, output: Location, *, encoding: str | None = None) -> None:
        """The contest's file: `sample_id,exposure`, with no header. Its forecast rises strictly with the bid."""
        read = read_plans(plans, self.history, encoding).with_columns(day=self.history.days)
        ids = read["sample_id"] if "sample_id" in read.columns else pl.int_range(1, len(read) + 1, eager=True)
        with replacing(located(output)) as draft:
            pl.DataFrame([ids, self.answers(read)["rising"]]).write_csv(draft, include_header=False, float_precision=4)

    def save(self, path: Location) -> None:
        """As one file, atomically."""
        storage.write(self, located(path))

    # The steps of those calls, for the commands and the server, which ask several things of one forecast.

    def planned(
        self, plans: Data, days: int, bids: str | Sequence[float], encoding: str | None, most: int = MOST_FORECASTS
    ) -> pl.DataFrame:
        """A row for each plan, bid and day, with every setting."""
        asked = _Question.parse({"days": days, "bids": bids}, "forecast")
        read = read_plans(plans, self.history, encoding, with_other_bids=bool(asked.bids)).with_row_index("plan_number")
        if (count := len(read) * asked.days * max(len(asked.bids), 1)) > most:
            raise AdcastError(f"that asks for {count:,} forecasts, and the limit is {most:,}")
        if asked.days > (horizon := self.outlook.horizon if self.outlook else learned_horizon(self.history)):
            warn(f"the model learned to look only as far as day {horizon}; later intervals may be too narrow")
        warn_of_states(read)
        if asked.bids:
            refuse_bids(self.history)
            read = _for_each(read, asked_bid=asked.bids).with_columns(bid="asked_bid")
        return _for_each(read, day=self.history.days + np.arange(asked.days))

    def answers(self, plans: pl.DataFrame) -> pl.DataFrame:
        """Forecasts for plans that have a day and every setting."""
        return answers(self, plans)

    def rows(self, planned: pl.DataFrame) -> pl.DataFrame:
        """The plans beside their dates, answers and notes."""
        rows = planned.with_columns(self.answers(planned), date=(pl.col("day") + self.history.first_day).cast(pl.Date))
        return rows.with_columns(notes(rows, self.history, self.response, self.budgets)) if self.budgets else rows

    def shown(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The columns of `rows` that a forecast has."""
        measures = [name for name in MEASURES if name in self.history.daily]
        last = (
            ["currency"] * self.history.has_currencies
            + ["bid"] * self.history.has_bids
            + ["note"] * (self.budgets is not None)
        )
        return rows.select("ad_id", "date", "exposure", "expected", "low", "high", *measures, *last)

    def added_up(self, rows: pl.DataFrame, by: str | Sequence[str]) -> pl.DataFrame:
        return totals_of(rows, _Question.parse({"days": 1, "by": by}, "totals").by, self.history, self.dependence)

    def summary(self, rows: pl.DataFrame) -> dict[str, Any]:
        """The grand `total`, that of each of the `days`, and that of each of the `currencies`.

        There is no grand total where the volume is unknown, or is spend in several currencies.
        """
        known = summable(rows.drop_nulls("expected"))
        totals = self.added_up(known, ()).to_dicts()
        total, days = (totals[0], self.added_up(known, "day").to_dicts()) if len(totals) == 1 else (None, [])
        return {"total": total, "days": days, "currencies": self.added_up(rows, ()).to_dicts()}

    @cached_property
    def past(self) -> Past:
        return Past(
            self.history, self.response, self.budgets or Budgets(), self.outlook.country if self.outlook else None
        )


def findings_of(record: dict[str, Any]) -> list[Finding]:
    """A model that was saved before findings were kept has only its columns and its counts."""
    if "findings" in record:
        return [Finding(**fields) for fields in record["findings"]]
    columns = ", ".join(f"{role} from {quoted(name)}" for role, name in record.get("columns", {}).items())
    return [Finding("note", message) for message in filter(None, [columns, *counts_in_words(record["cleaning"])])]


def counts_in_words(cleaning: dict[str, int]) -> list[str]:
    return [f"{what}: {count:,}" for what, count in cleaning.items()]


def _for_each(plans: pl.DataFrame, **values: Sequence[float] | Array) -> pl.DataFrame:
    """Repeat each plan for each of the values, as a new column."""
    return plans.join(pl.DataFrame(values), how="cross", maintain_order="left_right")


def load(path: Location) -> Forecaster:
    """Open a saved exposure model."""
    forecaster = storage.read(located(path))[0]
    if not isinstance(forecaster, Forecaster):
        raise AdcastError(f"{path} is a click model, not an exposure model")
    return forecaster
