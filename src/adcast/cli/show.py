"""Results as text."""

import json
from collections.abc import Sequence
from typing import Any

from adcast.core.io.text import headlines, moment, shown, side_by_side

_MOST_UNSEEN_COLUMNS = 5  # that are named on one line
_KINDS = {"binary": "yes or no", "regression": "an amount", "quantile": "a quantile of an amount"}


def as_json(result: object) -> None:
    print(json.dumps(result, indent=2))


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Text to the left, and numbers to the right."""
    lines = [[shown(value) for value in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    numeric = [any(isinstance(value, int | float) for value in column) for column in zip(*rows, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=False)
        print("  ".join(text.rjust(width) if right else text.ljust(width) for text, width, right in cells).rstrip())


def records(rows: Sequence[dict[str, Any]]) -> None:
    table(list(rows[0]), [[row.get(name) for name in rows[0]] for row in rows])


def metrics(values: dict[str, Any]) -> None:
    """With a column for each label, if there are several."""
    labels = values.get("labels", {"": values})
    names = dict.fromkeys(name for own in labels.values() for name in own if name not in ("unseen", "by"))
    lines = [[name, *(_figure(own.get(name, "")) for own in labels.values())] for name in names]
    table(["", *labels] if "labels" in values else (), lines)
    if unseen := [f"{shown(name)} {share:.1%}" for name, share in values.get("unseen", {}).items() if share]:
        print("rare or unseen values:", ", ".join(unseen[:_MOST_UNSEEN_COLUMNS]))
    for label, own in labels.items():
        if own.get("by"):
            print(f"\n{shown(label)}" if label else "")
            records(side_by_side(own["by"], "value"))


def evaluation(values: dict[str, Any]) -> None:
    from adcast.metrics.summary import verdict  # `adcast --help` loads no numerical library

    metrics(values)
    for label, own in values.get("labels", {"": values}).items():
        print(f"{shown(label)}: " * bool(label) + verdict(own))


def _figure(value: Any) -> Any:
    return "undefined" if value is None else value


def training(found: dict[str, Any]) -> None:
    print(f"trained {found['model']} on {found['rows']:,} rows in {found['seconds']:.1f} s")
    dropped = [f"{shown(column['name'])} ({column['dropped']})" for column in found["columns"] if column["dropped"]]
    if dropped:
        print(f"left out: {', '.join(dropped)}")
    labels = found.get("labels", {})
    common = [choice for choice in found["choices"] if all(choice in own["choices"] for own in labels.values())]
    for choice in common:
        print(choice)
    if not labels:
        _members(found)
    for label, own in labels.items():
        print(f"\n{shown(label)} ({_KINDS[own['objective']]})")
        for choice in own["choices"]:
            if choice not in common:
                print(choice)
        _members(own)


def _members(found: dict[str, Any]) -> None:
    """Those of one label, and how well they did."""
    if len(found["members"]) > 1:
        records(
            [{"member": member["name"], "weight": member["weight"]} | headlines(member) for member in found["members"]]
        )
    if len(found["tradeoff"]) > 1:
        print("time for one row against accuracy; --max-latency chooses among these:")
        records(
            [
                {"members": " + ".join(line["members"]), "microseconds": line["microseconds"]} | headlines(line)
                for line in found["tradeoff"]
            ]
        )
    if found["held_out"]:
        print(f"validation on {found['held_out']}: {in_line(found['validation'])}")
    if found["updates"]:
        print(f"updated {len(found['updates']):,} times; before the last: {in_line(found['updates'][-1]['before'])}")


def update(found: dict[str, Any]) -> None:
    """The latest update of a model."""
    labels = found.get("labels", {"": found})
    for label, own in labels.items():
        before = own["updates"][-1]["before"]
        line = f"before learning from {before['rows']:,} new rows: {in_line(before)}"
        print(f"{shown(label)}: {line}" if label else line)
    if frozen := dict.fromkeys(name for own in labels.values() for name in own["updates"][-1]["frozen"]):
        print(f"trees stay frozen ({', '.join(frozen)}); their counts, rates and calibration follow")


def in_line(values: dict[str, Any]) -> str:
    if values == {"rows": 0}:
        return "no row had this label"
    return ", ".join(
        f"{name} {'undefined' if value is None else shown(value)}" for name, value in headlines(values).items()
    )


def comparison(found: dict[str, Any]) -> None:
    print(f"tested on {found['tested_on']}; gaps to {shown(found['models'][0]['against'])} are 95% paired intervals")
    if "labels" not in found:
        _leaderboard(found)
        return
    for label, own in found["labels"].items():
        print(f"\n{shown(label)}; gaps are to {shown(own['models'][0]['against'])}")
        _leaderboard(own)
    if "passed" in found:
        failed = [shown(label) for label, own in found["labels"].items() if not own["passed"]]
        print(f"\ngate failed on {', '.join(failed)}" if failed else "\ngate passed on every label")


def _leaderboard(found: dict[str, Any]) -> None:
    rows = []
    for model in found["models"]:
        gaps = {name: f"{gap[0]:+.4f} to {gap[1]:+.4f}" for name, gap in model.items() if name.endswith("_gap") and gap}
        seconds = None if model["seconds"] is None else f"{model['seconds']:7.1f}"
        rows.append({"model": model["model"]} | headlines(model) | {"seconds": seconds} | gaps)
    records(rows)
    if "by" in found:
        print()
        parts = ((value, name, part) for value, models in found["by"].items() for name, part in models.items())
        records(
            [{"value": value, "model": name, "rows": part["rows"]} | headlines(part) for value, name, part in parts]
        )
    if "passed" in found:
        _gate(found)


def _gate(found: dict[str, Any]) -> None:
    worst = _harms(found)
    print(f"gate {'passed' if found['passed'] else 'failed'}: at worst, {worst}; the margin is {found['margin']:g}")
    if found["too_few_events"]:
        from adcast.metrics.gaps import FEWEST_EVENTS  # `adcast --help` loads no numerical library

        print(f"too few events to tell: it takes {FEWEST_EVENTS} users or rows of each outcome; give it more rows")
    if found["miscalibrated"]:
        print("the challenger's mean score is much further from the mean label than the champion's")
    for value, faults in found.get("failed_segments", {}).items():
        reasons = [_harms(faults)]
        if "mean_score" in faults:
            reasons.append(
                f"mean score {shown(faults['mean_score'])} for a mean label of {shown(faults['mean_label'])}"
            )
        print(f"worse on {shown(value)}: {', '.join(filter(None, reasons))}")


def _harms(found: dict[str, Any]) -> str:
    names = (name for name in ("auc_lost", "loss_added") if found.get(name) is not None)
    return ", ".join(f"{name.replace('_', ' ')} {found[name]:+.4f}" for name in names)


def drift(found: dict[str, Any]) -> None:
    scores = found["scores"]
    means = f"{shown(scores['mean'])}, from {shown(scores['mean_before'])}"
    print(f"{found['rows']:,} rows; mean score {means} (drift {scores['drift']:.2f})\n")
    records(
        [
            {"column": column["name"], "drift": f"{column['drift']:5.2f}"}
            | {name: f"{column[name]:6.1%} from {column[name + '_before']:.1%}" for name in ("missing", "unseen")}
            | {"note": "drifted" if column["drifted"] else ""}
            for column in found["columns"]
        ]
    )


def inspection(found: dict[str, Any]) -> None:
    """What `inspect` found of drift, of a click model, or of data."""
    if "drifted" in found:
        drift(found)
        return
    if "model" in found:
        training(found)
    else:
        sampled = f"; the figures below are from {found['sampled']:,} of them"
        print(f"{found['rows']:,} rows{sampled if found['sampled'] < found['rows'] else ''}")
    if "model" not in found:
        for label, own in found.get("labels", {}).items():
            level = f"mean {own['mean_label']:.4g} in {own['rows']:,} rows"
            print(f"label: {shown(label)} ({_KINDS[own['objective']]}; {level})")
    for role in ("time", "weight", "group") if "labels" in found else ("label", "time", "weight", "group"):
        mean = f" (mean {found['mean_label']:.4g})" if role == "label" and "mean_label" in found else ""
        if found[role]:
            print(f"{role}: {shown(found[role])}{mean}")
    figures = [] if "model" in found else ["missing", "distinct", "range"]
    header = ["column", "type", *figures, "note"]
    described = [_column(column) for column in found["columns"]]
    print()
    table(header, [[column.get(name) for name in header] for column in described])


def _column(column: dict[str, Any]) -> dict[str, Any]:
    notes = [column["dropped"] and f"left out: {column['dropped']}", column["table"] and f"from {column['table']}"]
    notes.append(column.get("built") and "built from the log, unless a row brings it")
    described = column | {"column": column["name"], "note": "; ".join(filter(None, notes))}
    if "missing" in column:
        described["missing"] = f"{column['missing']:6.1%}"
    if "min" in column:
        described["range"] = " to ".join(
            moment(column[end]) if column["type"] == "time" else f"{column[end]:.7g}" for end in ("min", "max")
        )
    return described
