"""What the user says about their data: the roles and kinds of its columns, its labels, and which rows to use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from adcast.core.errors import AdcastError, quoted
from adcast.core.keys import canonical
from adcast.core.options import Duration, Names, Options, TimeZone
from adcast.core.schema import Objective, plain_name

Labels = str | Sequence[str] | None
MOST_LABELS = 32


def label_names(given: Any) -> Any:
    """The option `label`, with a list of one as that name. Text is never split, since a name may hold a comma."""
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        return given
    if len(given) > MOST_LABELS:
        raise ValueError(f"the limit is {MOST_LABELS} labels")
    return tuple(given) if len(given) > 1 else next(iter(given), None)


def check_distinct(labels: Sequence[str]) -> None:
    plain = [plain_name(name) for name in labels]
    for name in labels:
        if plain.count(plain_name(name)) > 1:
            raise AdcastError(f"the label {quoted(name)} is named twice")


@dataclass(frozen=True)
class Reading:
    """What a command may ask of labelled data, beyond its schema."""

    clicks: Any = None
    since: Any = None
    until: Any = None
    extras: tuple[str, ...] = ()  # columns to keep as they were written
    encoding: str | None = None  # of the data and of its log of clicks
    weight: str | None = None  # a column of row weights, in place of the schema's
    negatives_kept: float | None = None  # likewise

    def __post_init__(self) -> None:
        share = self.negatives_kept
        if share is not None and not (isinstance(share, int | float) and 0 < share <= 1):
            raise AdcastError(f"negatives_kept is a share above 0 and at most 1, not {quoted(share)}")


class Declarations(Options):
    label: Annotated[str | tuple[str, ...] | None, BeforeValidator(label_names)] = None
    """The column to predict, or a list of several."""
    positive: Annotated[str | None, BeforeValidator(lambda value: canonical(value) or None)] = None
    """The label that counts as a click, when labels are not a usual pair. All others are negative."""
    objective: Objective = "binary"
    """What to learn: a probability, a mean or a quantile."""
    quantile: float = Field(0.5, gt=0, lt=1)
    """Which one, for the quantile objective."""
    time: str | None = None
    """The column that orders the rows. By default, the likeliest time column."""
    user: str | None = None
    """The column of user ids. With a time column, each user's earlier rows make a history."""
    item: str | None = None
    """The column of ids that such a history holds, such as the ad's. By default, the likeliest."""
    weight: str | None = None
    """The column of row weights."""
    negatives_kept: float | None = Field(None, gt=0, le=1)
    """For a thinned log: the share of non-clicks that it holds. Scores and metrics are those of the whole."""
    calibrate_by: str | None = None
    """A column, such as the advertiser, whose values each get a level of their own, shrunk toward the whole."""
    group: str | None = None
    """A column within whose values AUC is also averaged."""
    position: str | None = None
    """The column of the slot's position. Scores are as if every ad were shown in the most common one."""
    trials: str | None = None
    """For aggregated rows: the column of impressions. The label is then the number of clicks."""
    clicks: Any = None
    """A separate log of clicks or conversions, as FILE:KEY, from which the label is made."""
    window: Duration | None = Field(None, gt=0)
    """How long after an impression its click counts. By default 1h, if both logs have times."""
    since: Any = None
    """Use only rows from this date or time on."""
    until: Any = None
    """Use only rows before this date or time."""
    ignore: Names = ()
    """Columns that models must not see."""
    type: dict[str, str] = Field(default_factory=dict)
    """Kinds for columns: category, number, both, list, time, vector, or weights:COL for the weights of a list."""
    placeholders: Names = ()
    """Values that stand for no id or item, as `COL:VALUE`, in place of those found. `COL:` or `none` means none."""
    format: str | None = None
    """A named file format: criteo, libffm, libsvm or tencent2018."""
    encoding: str | None = None
    """That of every text file, such as `shift_jis`. By default UTF-8, UTF-16 or Windows-1252, as each file shows."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for files in which every number could be read both ways."""
    day_first: bool | None = None
    """Whether 01/02/2026 is in February, for files in which no date shows it."""
    timezone: TimeZone = "UTC"
    """The zone of hours, weekdays, and times written without an offset."""

    @model_validator(mode="after")
    def _labels_have_one_source(self) -> Self:
        if (self.trials or self.clicks) and (
            self.objective != "binary" or self.positive or (self.trials and self.clicks)
        ):
            raise ValueError("trials and clicks each make a binary label, so they go with no other kind of label")
        if self.negatives_kept and self.objective != "binary":
            raise ValueError("negatives_kept is the share of non-clicks, so it needs a yes/no label")
        if self.calibrate_by and self.objective == "quantile":
            raise ValueError("quantiles are not calibrated, so calibrate_by would have no effect")
        if self.item and not self.user:
            raise ValueError("item names what a user's history holds, so it needs --user")
        if self.window and not self.clicks:
            raise ValueError("window needs a log of clicks; name it with --clicks FILE:KEY")
        if self.trials and len(self.labels) > 1:
            raise ValueError("trials takes one label, since counts do not tell which outcomes came together")
        return self

    @property
    def labels(self) -> tuple[str, ...]:
        return self.label if isinstance(self.label, tuple) else (self.label,) if self.label else ()

    def reading(self, extras: tuple[str, ...] = ()) -> Reading:
        """`extras` are columns to keep as they were written."""
        return Reading(self.clicks, self.since, self.until, extras, self.encoding, negatives_kept=self.negatives_kept)
