"""Typed options. Each has one name in TOML, `--set` and Python, and an unknown one is an error."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.saved import saved


def several(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | float) else value


def _seconds(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, str) and (parts := re.fullmatch(r"\s*([\d.]+)\s*([a-z]+)\s*", value.lower())):
        for unit, seconds in _SECONDS_IN.items():
            if unit.startswith(parts[2].removesuffix("s") or "s"):
                return float(parts[1]) * seconds if parts[2] != "ms" else float(parts[1]) / 1000
        raise ValueError("write it as seconds, or as 30m, 6h, 1d or 2w")
    return value


_SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}


def _known_zone(zone: str) -> str:
    if zone != "UTC" and zone not in available_timezones():
        raise ValueError("it is not a time zone such as Europe/Paris")
    return zone


TimeZone = Annotated[str, AfterValidator(_known_zone)]
Duration = Annotated[float, BeforeValidator(_seconds), Field(ge=0)]
# One value, a list, or text with commas.
Names = Annotated[tuple[str, ...], BeforeValidator(several)]
Sizes = Annotated[tuple[Annotated[int, Field(ge=1, le=65_536)], ...], BeforeValidator(several)]
Part = TypeVar("Part", bound="Options")


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], owner: str) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(str(part) for part in problem["loc"][:1])
            if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
                hint = suggestion(name, cls.model_fields)
                raise AdcastError(f"{owner} has no option {quoted(name)}; {hint}") from None
            reason = problem["msg"].removeprefix("Value error, ")
            where = f"option {name} = {quoted(problem['input'])}: " if name else ""
            raise AdcastError(where + reason[0].lower() + reason[1:]) from None

    def unused(self) -> dict[str, str]:
        """The options that have no effect, given the others, each with the reason. Giving one is an error."""
        return {}

    def is_set(self, name: str) -> bool:
        """To another value than its default."""
        return bool(getattr(self, name) != type(self).model_fields[name].default)

    def refuse(self, name: str, reason: str) -> None:
        """For an option that has no effect here: stop, unless it is at its default."""
        if self.is_set(name):
            raise AdcastError(f"option {name} has no effect: {reason}")

    def but(self, **changes: Any) -> Self:
        return type(self)(**dict(self) | changes)

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """With these in place of the usual defaults. What the user gave stays."""
        return self.but(**{name: value for name, value in defaults.items() if name not in self.model_fields_set})

    def only(self, kind: type[Part]) -> Part | None:
        """The part of these options that `kind` declares, or None if they do not extend it."""
        if not isinstance(self, kind):
            return None
        return kind(**{name: getattr(self, name) for name in kind.model_fields})


@saved("id_encoding")
class IdEncoding(Options):
    """How rows become fields of ids, for sparse models and networks."""

    min_count: int | None = Field(None, ge=1)
    """Values seen fewer times share a slot with unseen ones. By default 2 to 10, as the rows grow."""
    max_ids: int = Field(20_000_000, ge=1, le=2**30)
    """The most values that get an id of their own; the most frequent are kept."""
    hash_bits: int | None = Field(None, ge=1, le=30)
    """Hash values into 2^hash_bits slots, and keep no vocabulary."""
    numbers: Literal["quantile", "uniform", "long-tail", "scaled", "memory"] = "quantile"
    """Three kinds of bins, one vector times the scaled value, or key-value memory."""
    bins: int = Field(32, ge=2, le=4096)
    """Bins, or memory keys, for each number."""
    temperature: float | None = Field(None, gt=0)
    """Memory weighs keys by softmax(1 / (temperature x distance)). Unset, it interpolates between two."""
    pooling: Literal["unit", "mean", "weight", "attention"] = "unit"
    """A list's weights: as given, or else of unit length (unit); equal (mean); or summing to one."""
    max_length: int | None = Field(None, ge=1)
    """Keep only the first values of each list."""

    def unused(self) -> dict[str, str]:
        unused = dict.fromkeys(("min_count", "max_ids") if self.hash_bits else (), "hash_bits keeps no vocabulary")
        return unused | ({} if self.numbers == "memory" else {"temperature": "it needs numbers=memory"})


@saved("dense_encoding")
class DenseEncoding(Options):
    """How rows become a matrix, for trees."""

    max_categories: int = Field(64, ge=0, le=100_000)
    """A column's most frequent values get a code each, and the rest share one."""
    max_tokens: int = Field(1000, ge=0)
    """A list's most frequent values get a sparse column each."""
