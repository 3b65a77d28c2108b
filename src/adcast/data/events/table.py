"""What a table of events holds, and which columns are made of it. A saved model keeps this."""

from dataclasses import dataclass, field
from functools import cached_property

from adcast.core.arrays import Keys
from adcast.core.errors import listing, quoted
from adcast.core.saved import saved
from adcast.core.schema import Column, Schema, find_name
from adcast.data.cells.times import STEPS
from adcast.data.join import SideTable

RECENT_DAYS = (7, 30)


@saved("event_table")
@dataclass(frozen=True)
class EventTable:
    name: str
    user: str  # the column of user ids
    schema: Schema
    sides: list[SideTable]
    amounts: tuple[str, ...]  # each gets a sum, a mean and a largest value
    counted: tuple[str, ...]  # each gets the number of its distinct values
    mixed: tuple[str, ...]  # of those, the ones that also get each value's share of the events
    end: float | None = None  # of the events that the model learned from
    left_out: dict[str, Keys] = field(default_factory=dict)  # values, as a mix has them, whose events do not count

    @property
    def time(self) -> str | None:
        return self.schema.time

    @property
    def has_dates(self) -> bool:
        """Whether its times are on the calendar, and are not mere steps."""
        return self.time is not None and self.schema[self.time].unit != STEPS

    @property
    def zone(self) -> str:
        """That in which its days begin."""
        return self.schema.conventions.timezone

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that an event brings, beside its user's id."""
        return [
            name for name in self.schema.layout.names if not (self.schema[name].side or find_name(name, [self.user]))
        ]

    def named(self, measure: str, column: str | None = None) -> str:
        """Such as `orders: count`, or `orders: sum(price)`."""
        return f"{self.name}: {measure}({column})" if column else f"{self.name}: {measure}"

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """Those of the summary."""
        measures = ["count"]
        if self.has_dates:
            measures += ["days active", "days since first", "days since last", "share of days active", "count a day"]
            measures += [f"count in {days} days" for days in RECENT_DAYS]
        elif self.time:
            measures += ["steps since first", "steps since last"]
        numbers = [self.named(measure) for measure in measures]
        numbers += [self.named(measure, name) for name in self.amounts for measure in ("sum", "mean", "max")]
        numbers += [self.named("distinct", name) for name in self.counted]
        mixes = [Column(self.named("mix", name), "list", weights=self.named("shares", name)) for name in self.mixed]
        # Sums depend on the order of the events in their last bits, which the narrower float drops.
        return (*(Column(name, "number", bits=32) for name in numbers), *mixes)

    def made_of(self, name: str) -> tuple[str, ...]:
        """The summary's columns that come from this one of the events."""
        return tuple(column.name for column in self.columns if column.name.endswith(f"({name})"))

    @property
    def in_words(self) -> str:
        """What is made of it."""
        made = [f"counts, recency and frequency by {quoted(self.time)}" if self.time else "counts"]
        if self.amounts:
            made.append(f"the sum, mean and largest of {listing(self.amounts)}")
        if self.mixed:
            made.append(f"the variety and mix of {listing(self.mixed)}")
        if only_counted := [name for name in self.counted if name not in self.mixed]:
            made.append(f"the number of distinct {listing(only_counted)}")
        return "; ".join(made)
