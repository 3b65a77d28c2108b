"""The options of `lift`."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from adcast.audience.options import OutputOptions, audience_size
from adcast.core.errors import AdcastError, quoted
from adcast.core.keys import canonical
from adcast.core.options import Options
from adcast.data.cells.numbers import typed_amount
from adcast.data.declarations import label_names
from adcast.training.options.settings import TrainingOptions

# The options of training that mean something for a test.
_OF_READING = {"join", "ignore", "known", "type", "placeholders", "positive", "encoding", "decimal", "day_first"}
_OF_ORDERS = {"time", "since", "until", "timezone"}
_OF_LEARNING = {"crosses", "search", "lengths", "features", "folds", "seed", "threads", "memory"}


def _by_name(given: Any) -> Any:
    """One value, or one for each arm: as a mapping, or as a list of `NAME=VALUE`."""
    if isinstance(given, Mapping):
        return {canonical(name): value for name, value in given.items()}
    parts = [given] if isinstance(given, str) else given
    if not isinstance(parts, list | tuple):
        return given
    if all(isinstance(part, str) and "=" in part for part in parts):
        return {canonical(name): value for name, _, value in (part.rpartition("=") for part in parts)}
    return parts[0] if len(parts) == 1 else given


def _as_tuple(given: Any) -> Any:
    return (given,) if isinstance(given, str) else given or ()


def _as_amount(given: Any) -> Any:
    """What is no amount stays as it was given, for the error to quote."""
    if isinstance(given, dict):
        return {name: _as_amount(value) for name, value in given.items()}
    return amount if isinstance(given, str) and not math.isnan(amount := typed_amount(given)) else given


Amount = Annotated[float, Field(ge=0)]
Costs = Annotated[Amount | dict[str, Amount] | None, BeforeValidator(_as_amount), BeforeValidator(_by_name)]


class Stakes(Options):
    """What decides whom to treat."""

    cost: Costs = None
    """What treating one user costs: a number, or one for each treatment as `NAME=COST`."""
    value: Annotated[float | None, BeforeValidator(_as_amount)] = Field(None, gt=0)
    """What one conversion is worth, or to prevent one where fewer are better. For money, the margin, such as 0.3."""
    size: str | int | float | None = None
    """The most users to treat: a number, or a share such as `20%`."""

    @model_validator(mode="after")
    def _size_can_be_read(self) -> Self:
        if self.size is not None:
            audience_size(self.size, 1)
        return self


class LiftOptions(OutputOptions, Stakes):
    outcome: Annotated[tuple[str, ...], BeforeValidator(_as_tuple), BeforeValidator(label_names)] = ()
    """The column that the treatment should move, or a list of several. The uplift model is of the first."""
    group: str | None = None
    """The column with each user's arm. By default, one named like `group`, `variant` or `holdout`."""
    control: Annotated[str | None, BeforeValidator(lambda value: None if value is None else canonical(value))] = None
    """The arm that got nothing. By default, one named like `control`."""
    split: Annotated[Any, BeforeValidator(_by_name)] = None
    """The sizes that the arms were meant to have, the control's first: `10/90`, `10%`, or each as `NAME=SHARE`."""
    id: str | None = None
    """The column of user ids. By default, one named like `user_id`."""
    orders: Any = None
    """A file of orders to take the outcomes from, as FILE, or as FILE:COL to name its column of user ids."""
    blank: Literal["auto", "zero", "missing"] = "auto"
    """What an empty outcome means. By default zero, if none is zero and it is money, all yes, or mostly empty."""
    better: Literal["auto", "more", "fewer"] = "auto"
    """Whether more or fewer of the first outcome is the aim. By default fewer, if it is named like `churned`."""
    total_cost: Costs = None
    """What a treatment cost for its whole arm, in place of `cost`."""
    users: Any = None
    """The users to choose an audience from. By default, those of the test."""
    adjust: bool = True
    """Narrow the intervals by earlier traits. When false, an effect is the plain difference of means."""
    force: bool = False
    """Go on though a check of the arms fails. The verdict then says that the test was not fair."""

    @model_validator(mode="after")
    def _nothing_is_idle(self) -> Self:
        if self.cost is not None and self.total_cost is not None:
            raise ValueError("cost is for each user and total_cost for the whole arm, so give only one")
        if not self.outcome and self.orders is None:
            raise ValueError("name the column that the treatment should move with --outcome, or give --orders FILE")
        return self


def models_for_uplift(options: TrainingOptions) -> tuple[str, ...]:
    """For `read_settings`. The meta-learners choose their own models, so this only refuses what has no effect."""
    if options.label:
        raise AdcastError("lift takes its label as --outcome")
    for name in sorted(options.model_fields_set - _OF_READING - _OF_ORDERS - _OF_LEARNING):
        options.refuse(name, "lift counts every user once, and chooses its own models")
    if options.folds is not None and options.folds < 3:
        raise AdcastError(f"lift weighs its models on held-out users, in three folds or more; not {options.folds}")
    return ()


def for_each_arm(given: Mapping[str, Any], arms: list[str], option: str) -> list[Any]:
    """The values of a mapping, in the order of the arms, which it may name in any letter case."""
    values = {name.casefold(): value for name, value in given.items()}
    if missing := [arm for arm in arms if arm.casefold() not in values]:
        raise AdcastError(f"{option} has no entry for {quoted(missing[0])}; give each as NAME=VALUE")
    if len(values) > len(arms):
        stranger = next(name for name in given if name.casefold() not in {arm.casefold() for arm in arms})
        raise AdcastError(f"{option} takes no entry for {quoted(stranger)}")
    return [values[arm.casefold()] for arm in arms]
