"""The options of a lookalike run."""

from typing import Any, Literal, Self

from pydantic import model_validator

from adcast.audience.matching.countries import region_of
from adcast.core.errors import AdcastError, quoted
from adcast.core.options import Names, Options
from adcast.data.cells.numbers import typed_amount, typed_number


class OutputOptions(Options):
    """How an audience is written, whichever job found it."""

    country: str | None = None
    """That of phone numbers written without their country's code, such as `GB`."""
    platform: Literal["google", "meta"] | None = None
    """Write the output as the file that this platform takes. The command's flag is `--for`."""
    keep: Names = ()
    """Columns of the user table to copy to the output."""
    holdout: str | float | None = None
    """The share of each audience, such as `10%`, to mark at random as a control group."""

    @model_validator(mode="after")
    def _values_can_be_read(self) -> Self:
        if not 0 <= self.held_share < 1:
            raise ValueError(f"holdout is a share below 100%, such as 10%; not {quoted(self.holdout)}")
        if self.country and not self.region:
            raise ValueError(f"country is a code or a name, such as US or GBR; not {quoted(self.country)}")
        return self

    @property
    def region(self) -> str | None:
        return region_of(self.country)

    @property
    def held_share(self) -> float:
        return typed_number(self.holdout or 0)


class AudienceOptions(OutputOptions):
    id: str
    """The column of user ids."""
    size: str | int | float
    """Users in each audience: a number, or a share of all users such as `5%`."""
    events: Any = None
    """Tables of the users' events, each as FILE, or as FILE:COL if its column of user ids has another name."""
    rows: Literal["auto", "users", "events"] = "auto"
    """What the main table's rows are. By default events, if more than one id in twenty has several."""
    seed_id: str | None = None
    """The one column to match seeds by. By default their ids, e-mail addresses, phone numbers and device ids."""
    seed_date: str | None = None
    """The seeds' column of the dates on which they became customers, or `none`. By default, their column of dates."""
    campaign: str | None = None
    """The seeds' column of campaigns. By default, one named `campaign`."""
    value: str | None = None
    """The seeds' column of weights, such as their revenue. Without it, all weigh the same."""
    exclude: Any = None
    """Users who must not be in an audience, listed as seeds are."""
    explain: bool = False
    """Add each user's three strongest reasons."""
    remember: bool = True
    """Whether a model of events keeps each user's summaries, under a hash of their id, to score them by id alone."""

    @model_validator(mode="after")
    def _the_audience_can_be_made(self) -> Self:
        audience_size(self.size, 1)
        if self.platform and self.explain:
            raise ValueError("a platform's file holds only contacts, so it has no room for explain")
        return self


def audience_size(size: str | float, everyone: int) -> int:
    """From a number of users, or a share of everyone."""
    amount = typed_amount(size)
    if "%" in str(size) and 0 < amount <= 1:
        return max(1, round(amount * everyone))
    if "%" not in str(size) and amount >= 1 and amount.is_integer():
        return int(amount)
    raise AdcastError(f"size is a number of users, such as 50000, or a share, such as 5%; not {quoted(size)}")
