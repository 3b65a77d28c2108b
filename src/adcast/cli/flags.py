"""Arguments and flags that several commands share."""

import functools
import tomllib
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import adcast
from adcast.core.errors import AdcastError, quoted
from adcast.core.io.files import check_writable
from adcast.core.io.locations import is_remote, located

Command = Callable[..., None]


def path(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, parser=located, help=help, show_default=False)


def text(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help, show_default=False)


def amount(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, parser=read_amount, help=help, show_default=False)


def read_amount(typed: str) -> float:
    """As a planner types one: 35000, 35,000, $35k or 20%."""
    from adcast.data.cells.numbers import typed_amount

    if not (number := typed_amount(typed)) >= 0:
        raise AdcastError(f"{quoted(typed)} is not an amount such as 35000, 35,000 or 1250.50")
    return number


Data = Annotated[list[str], Argument(metavar="DATA", help="Files, folders or globs.", show_default=False)]
Model = Annotated[Path, Argument(metavar="MODEL", parser=located, help="A saved model.", show_default=False)]
Output = Annotated[
    Path, Option("--output", "-o", metavar="PATH", parser=located, help="Where to write.", show_default=False)
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Explain = Annotated[bool, Option("--explain", help="Add each row's three strongest reasons.")]

Label = Annotated[list[str] | None, text("--label", "COL", "The column to predict. Repeat it for several.")]
ModelName = Annotated[str | None, text("--model", "NAME", "auto (the default), ffm, lightgbm, finalmlp...")]
Valid = Annotated[str | None, text("--valid", "DATA", "Validate on this, not on held-out rows.")]
Time = Annotated[str | None, text("--time", "COL", "The column that orders the rows.")]
User = Annotated[str | None, text("--user", "COL", "The column of user ids, to learn from their histories.")]
Item = Annotated[str | None, text("--item", "COL", "What a history holds. By default, the likeliest column.")]
Weight = Annotated[str | None, text("--weight", "COL", "The column of row weights.")]
NegativesKept = Annotated[float | None, text("--negatives-kept", "SHARE", "Of the non-clicks, in a thinned log.")]
CalibrateBy = Annotated[str | None, text("--calibrate-by", "COL", "Give each of its values a level of its own.")]
Group = Annotated[str | None, text("--group", "COL", "Also report the mean AUC within its values.")]
Join = Annotated[
    list[str] | None, text("--join", "FILE:KEY", "A side table. KEY is a, a,b, log=side or 'a as of TIME'.")
]
Refresh = Annotated[list[str] | None, text("--join", "FILE:KEY", "A newer copy of one of the model's side tables.")]
Events = Annotated[list[str] | None, text("--events", "FILE", "A table of the users' events, for an audience.")]
Ignore = Annotated[list[str] | None, text("--ignore", "COL", "A column that models must not see.")]
Known = Annotated[list[str] | None, text("--known", "COL", "Keep a column that seems to be known only afterwards.")]
Type = Annotated[list[str] | None, text("--type", "COL=KIND", "category, number, both, list, vector or time.")]
Positive = Annotated[str | None, text("--positive", "VALUE", "The label that counts as a click.")]
Objective = Annotated[str | None, text("--objective", "NAME", "binary (the default), regression or quantile.")]
Format = Annotated[str | None, text("--format", "NAME", "criteo, libffm, libsvm or tencent2018.")]
Encoding = Annotated[str | None, text("--encoding", "NAME", "That of every text file, such as shift_jis.")]
Config = Annotated[Path | None, text("--config", "FILE.toml", "Options, which flags and --set override.")]
Set = Annotated[list[str] | None, text("--set", "KEY=VALUE", "Any option, such as dim=8.")]
TimeLimit = Annotated[str | None, text("--time-limit", "SPAN", "Stop early to finish in time: seconds, or 30m.")]
Seed = Annotated[int | None, text("--seed", "N", "Seeds every random choice.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="By default, one for each core.")]
Memory = Annotated[str | None, text("--memory", "SIZE", "The memory budget, such as 8GB.")]
Cluster = Annotated[str | None, text("--cluster", "ADDRESS", "A Ray cluster to work on.")]
Device = Annotated[str | None, text("--device", "NAME", "Where networks train: cpu (the default) or cuda.")]
Clicks = Annotated[str | None, text("--clicks", "FILE:KEY", "A separate log of clicks, to make the label from.")]
Window = Annotated[str | None, text("--window", "SPAN", "How long after an impression its click counts: 1h.")]
Trials = Annotated[str | None, text("--trials", "COL", "Impressions of an aggregated row, whose label is its clicks.")]
Position = Annotated[str | None, text("--position", "COL", "Learn with the slot's position, and score without it.")]
Since = Annotated[str | None, text("--since", "TIME", "Use rows from this date or time on.")]
Until = Annotated[str | None, text("--until", "TIME", "Use rows before this date or time.")]
By = Annotated[str | None, text("--by", "COL", "Also measure within each value of this column.")]
Report = Annotated[Path | None, path("--report", "FILE.html", "Also write a page with charts.")]
Keep = Annotated[list[str] | None, text("--keep", "COL", "Copy this column to the output.")]


DATA_FLAGS: dict[str, Any] = {"label": Label, "time": Time, "weight": Weight, "group": Group, "join": Join}
DATA_FLAGS |= {"ignore": Ignore, "type": Type, "positive": Positive, "objective": Objective, "format": Format}
DATA_FLAGS |= {"clicks": Clicks, "window": Window, "trials": Trials, "position": Position, "since": Since}
DATA_FLAGS |= {"until": Until, "encoding": Encoding, "user": User, "item": Item, "known": Known}
DATA_FLAGS |= {"negatives_kept": NegativesKept, "calibrate_by": CalibrateBy, "config": Config, "set": Set}
RESOURCE_FLAGS: dict[str, Any] = {"threads": Threads, "memory": Memory, "cluster": Cluster}
RUN_FLAGS = {"time_limit": TimeLimit, "seed": Seed, "device": Device} | RESOURCE_FLAGS
TRAINING_FLAGS = DATA_FLAGS | {"valid": Valid} | RUN_FLAGS


def taking(shared: dict[str, Any]) -> Callable[[Command], Command]:
    """Give a command these flags too. It gets those that were used as options, in its `**options`."""

    def extend(command: Command) -> Command:
        @functools.wraps(command)
        def extended(**given: Any) -> None:
            options = _options_of({name: given.pop(name, None) for name in shared})
            command(**given | options)

        own = [part for part in signature(command).parameters.values() if part.kind != Parameter.VAR_KEYWORD]
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flag) for name, flag in shared.items()
        ]
        extended.__signature__ = Signature(own + added)  # type: ignore[attr-defined]
        extended.__annotations__ = {part.name: part.annotation for part in own + added}
        return extended

    return extend


def limited(command: Command) -> Command:
    """Run a command within the resource flags. It has to be `taking` them."""

    @functools.wraps(command)
    def within_limits(**given: Any) -> None:
        with adcast.resources(**{name: given.pop(name, None) for name in RESOURCE_FLAGS}):
            command(**given)

    return within_limits


def _options_of(flags: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in flags.items() if value not in (None, [], ())}
    if "type" in options:
        options["type"] = dict(_pair(item, "--type", "COL=KIND") for item in options["type"])
    for key, value in (_pair(item, "--set", "KEY=VALUE") for item in options.pop("set", ())):
        options[key.replace("-", "_") if "." not in key else key] = _value(value)
    return options


def tables_in(options: dict[str, Any]) -> list[str]:
    """The side tables, tables of events and logs of clicks that flags name."""
    given = [options.get(name) or () for name in ("join", "events", "clicks")]
    return [table for one in given for table in ([one] if isinstance(one, str) else one) if isinstance(table, str)]


def check_output(output: Path | None, inputs: list[str], tables: Sequence[str] | None = None) -> None:
    """`tables` are inputs too, and may be written FILE:KEY."""
    if output is None:
        return
    inputs = [*inputs, *(name for table in tables or () for name in (table, table.rpartition(":")[0]) if name)]
    check_writable(output)
    local = not is_remote(output) and output.exists()
    if str(output) in inputs or (local and any(Path(given).exists() and output.samefile(given) for given in inputs)):
        raise AdcastError(f"cannot write {output}: it is also an input")


def _pair(text: str, flag: str, shape: str) -> tuple[str, str]:
    key, mark, value = text.partition("=")
    if not mark:
        raise AdcastError(f"{flag} takes {shape}, not {quoted(text)}")
    return key.strip(), value.strip()


def _value(text: str) -> Any:
    """Lists and tables are TOML. The rest stays text, which each option reads by its own type."""
    try:
        return tomllib.loads(f"value = {text}")["value"] if text.startswith(("[", "{")) else text
    except (tomllib.TOMLDecodeError, RecursionError):
        return text.strip("[]")
