"""Arguments and flags that several commands share."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from adcast.core.errors import AdcastError, quoted


def _text(flag: str, metavar: str, text: str) -> Any:
    return Option(flag, metavar=metavar, help=text, show_default=False)


Data = Annotated[list[str], Argument(metavar="DATA", help="Files, folders or globs.", show_default=False)]
Model = Annotated[Path, Argument(metavar="MODEL", help="A saved model.", show_default=False)]
Output = Annotated[Path, Option("--output", "-o", metavar="PATH", help="Where to write.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Label = Annotated[str | None, _text("--label", "COL", "The column to predict.")]
ModelName = Annotated[str | None, _text("--model", "NAME", "auto (the default), ffm, lightgbm, finalmlp...")]
Valid = Annotated[str | None, _text("--valid", "DATA", "Validate on this, not on held-out rows.")]
Time = Annotated[str | None, _text("--time", "COL", "The column that orders the rows.")]
Weight = Annotated[str | None, _text("--weight", "COL", "The column of row weights.")]
Group = Annotated[str | None, _text("--group", "COL", "Also report the mean AUC within its values.")]
Join = Annotated[list[str] | None, _text("--join", "FILE:KEY", "A side table. KEY is a, a,b or log=side.")]
Refresh = Annotated[list[str] | None, _text("--join", "FILE:KEY", "A newer copy of one of the model's side tables.")]
Ignore = Annotated[list[str] | None, _text("--ignore", "COL", "A column that models must not see.")]
Type = Annotated[list[str] | None, _text("--type", "COL=KIND", "category, number, both, list or time.")]
Positive = Annotated[str | None, _text("--positive", "VALUE", "The label that counts as a click.")]
Objective = Annotated[str | None, _text("--objective", "NAME", "binary (the default), regression or quantile.")]
Format = Annotated[str | None, _text("--format", "NAME", "criteo, libffm or libsvm.")]
Config = Annotated[Path | None, _text("--config", "FILE.toml", "Options, which flags and --set override.")]
Set = Annotated[list[str] | None, _text("--set", "KEY=VALUE", "Any option, such as dim=8.")]
TimeLimit = Annotated[float | None, _text("--time-limit", "S", "Stop early to finish in this many seconds.")]
Seed = Annotated[int | None, _text("--seed", "N", "Seeds every random choice.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="By default, one for each core.")]
Device = Annotated[str | None, _text("--device", "NAME", "Where networks train: cpu (the default) or cuda.")]
Keep = Annotated[list[str] | None, _text("--keep", "COL", "Copy this column to the output.")]


def options_of(parameters: dict[str, Any], *own: str) -> dict[str, Any]:
    """A command's flags as options, with `--set` laid over them. Those in `own` are the command's alone."""
    options = {name: value for name, value in parameters.items() if name not in own and value not in (None, [], ())}
    if "type" in options:
        options["type"] = dict(_pair(text, "--type", "COL=KIND") for text in options["type"])
    for key, text in (_pair(text, "--set", "KEY=VALUE") for text in options.pop("set", ())):
        options[key.replace("-", "_") if "." not in key else key] = _value(text)
    return options


def check_output(output: Path, inputs: list[str]) -> None:
    from adcast.core.files import check_writable

    check_writable(output)
    if output.exists() and any(Path(path).exists() and output.samefile(path) for path in map(os.fspath, inputs)):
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
    except tomllib.TOMLDecodeError:
        return text.strip("[]")
