"""Results as text."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

_HEADLINES = ("auc", "group_auc", "log_loss", "calibration", "rmse", "r2", "pinball_loss", "coverage")
_PLAUSIBLE_TIMES = (1e8, 1e10)


def as_json(result: Any) -> None:
    print(json.dumps(result, indent=2))


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Text to the left, and numbers to the right."""
    lines = [[_cell(value) for value in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    numeric = [any(isinstance(value, int | float) for value in column) for column in zip(*rows, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=False)
        print("  ".join(text.rjust(width) if right else text.ljust(width) for text, width, right in cells).rstrip())


def metrics(values: dict[str, Any]) -> None:
    table((), [(name, "undefined" if value is None else value) for name, value in values.items() if name != "unseen"])
    if unseen := [f"{_cell(name)} {share:.1%}" for name, share in values.get("unseen", {}).items() if share]:
        print("rare or unseen values:", ", ".join(unseen[:5]))


def training(found: dict[str, Any]) -> None:
    print(f"trained {found['model']} on {found['rows']:,} rows in {found['seconds']:.1f} s")
    dropped = [f"{_cell(column['name'])} ({column['dropped']})" for column in found["columns"] if column["dropped"]]
    for line in [f"left out: {', '.join(dropped)}"] * bool(dropped) + found["choices"]:
        print(line)
    shown = [name for name in _HEADLINES if found["validation"].get(name) is not None]
    if len(found["members"]) > 1:
        names = ["name", "weight", *(name for name in shown if name != "calibration")]
        table(["member", *names[1:]], [[member.get(name) for name in names] for member in found["members"]])
    if found["held_out"]:
        scores = ", ".join(f"{name} {_cell(found['validation'][name])}" for name in shown)
        print(f"validation on {found['held_out']}: {scores}")


def inspection(found: dict[str, Any]) -> None:
    if "model" in found:
        training(found)
    else:
        sampled = f"; the figures below are from {found['sampled']:,} of them" * (found["sampled"] < found["rows"])
        print(f"{found['rows']:,} rows{sampled}")
    for role in ("label", "time", "weight", "group"):
        mean = f" (mean {found['mean_label']:.4g})" if role == "label" and "mean_label" in found else ""
        if found[role]:
            print(f"{role}: {_cell(found[role])}{mean}")
    header = ["column", "type"] + ["missing", "distinct", "range"] * ("model" not in found) + ["note"]
    described = [_column(column) for column in found["columns"]]
    print()
    table(header, [[column.get(name) for name in header] for column in described])


def _column(column: dict[str, Any]) -> dict[str, Any]:
    notes = [column["dropped"] and f"left out: {column['dropped']}", column["table"] and f"from {column['table']}"]
    shown = column | {"column": column["name"], "note": "; ".join(filter(None, notes))}
    if "missing" in column:
        shown["missing"] = f"{column['missing']:6.1%}"
    if "min" in column:
        shown["range"] = " to ".join(_bound(column[end], column["type"]) for end in ("min", "max"))
    return shown


def _bound(value: float, kind: str) -> str:
    if kind == "time" and _PLAUSIBLE_TIMES[0] < value < _PLAUSIBLE_TIMES[1]:
        return f"{datetime.fromtimestamp(value, UTC):%Y-%m-%d %H:%M}"
    return f"{value:.7g}"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if not 0 < abs(value) < 0.01 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)
