"""The commands that train a click model, and use it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import adcast
from adcast.cli import bid, flags, show, show_exposure
from adcast.core.io.files import exclusive
from adcast.core.io.locations import is_remote, located

_ROW_FLAGS = {"clicks": flags.Clicks, "since": flags.Since, "until": flags.Until, "weight": flags.Weight}
_ROW_FLAGS |= {"negatives_kept": flags.NegativesKept}


@flags.taking(flags.DATA_FLAGS)
def inspect(
    data: flags.Data,
    against: Annotated[Path | None, flags.path("--against", "MODEL", "Show drift from its training data.")] = None,
    gate: Annotated[bool, Option("--gate", help="With --against, exit with 1 if a column has drifted.")] = False,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Show how data would be read, how it has drifted, or what a model holds."""
    if gate and against is None:
        raise adcast.AdcastError("--gate needs a model to compare with; name it with --against")
    found = adcast.inspect(data[0] if len(data) == 1 else data, against=against, **options)
    if json:
        show.as_json(found)
    elif "cleaning" in found:
        show_exposure.forecaster(found)
    elif "auction" in found:
        bid.show_market(found)
    else:
        show.inspection(found)
    if gate and found["drifted"]:
        raise Exit(1)


@flags.taking(flags.TRAINING_FLAGS)
def train(
    data: flags.Data,
    output: flags.Output,
    model: flags.ModelName = None,
    like: Annotated[Path | None, flags.path("--like", "MODEL", "Repeat its schema, features and settings.")] = None,
    max_latency: Annotated[str | None, flags.text("--max-latency", "SPAN", "For one row, such as 1ms.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoints of a run that was stopped.")] = False,
    **options: Any,
) -> None:
    """Train a model, and save it as one file."""
    from adcast.click.training import train_as_given
    from adcast.core.io.config import merged
    from adcast.training.checkpoints import remove_checkpoints

    flags.check_output(output, [*data, *filter(None, [options.get("valid")])], flags.tables_in(options))
    own_folder = Path(f"{output.name if is_remote(output) else output}.checkpoints")
    options = {"model": model, "max_latency": max_latency, "resume": resume or None} | options
    given = {"checkpoints": own_folder} | merged(options.pop("config", None), options)
    pipeline = train_as_given(data, given, like)
    with exclusive(output):
        pipeline.save(output)
    remove_checkpoints(own_folder)
    show.training(adcast.inspect(pipeline))
    print(f"saved {output}")


@flags.taking(flags.RESOURCE_FLAGS)
@flags.limited
def predict(
    model: flags.Model,
    data: flags.Data,
    output: flags.Output,
    keep: flags.Keep = None,
    explain: flags.Explain = False,
    join: flags.Refresh = None,
    encoding: flags.Encoding = None,
    events: flags.Events = None,
) -> None:
    """Write each row's score for each label, in the rows' order."""
    flags.check_output(output, [*data, str(model)], [*(events or ()), *(join or ())])
    pipeline = _pipeline(adcast.load(model), model).join(join, encoding=encoding)
    pipeline.write_scores(data, output, keep or (), explain, encoding=encoding, events=events)
    print(f"saved {output}")


@flags.taking(_ROW_FLAGS | flags.RESOURCE_FLAGS)
@flags.limited
def evaluate(
    model: flags.Model,
    data: flags.Data,
    json: flags.Json = False,
    by: flags.By = None,
    report: flags.Report = None,
    join: flags.Refresh = None,
    encoding: flags.Encoding = None,
    **options: Any,
) -> None:
    """Measure a model on labelled rows."""
    flags.check_output(report, [*data, str(model)], join)
    opened = adcast.load(model)
    if _is_a_market(opened, by=by, report=report, join=join, **options):
        (show.as_json if json else bid.show_evaluation)(opened.evaluate(data, encoding=encoding, **options))
        return
    pipeline = _pipeline(opened, model).join(join, encoding=encoding)
    metrics = pipeline.evaluate(data, by=by, report=report, encoding=encoding, **options)
    (show.as_json if json else show.evaluation)(metrics)


@flags.taking(_ROW_FLAGS | flags.RESOURCE_FLAGS)
@flags.limited
def update(
    model: flags.Model,
    data: flags.Data,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="PATH", parser=located, help="By default, MODEL.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Learn even from rows that it has learned from.")] = False,
    join: flags.Refresh = None,
    encoding: flags.Encoding = None,
    **options: Any,
) -> None:
    """Score new rows, and then learn from them."""
    flags.check_output(output := output or model, data, join)
    with exclusive(output):
        opened = adcast.load(model)
        if not (is_a_market := _is_a_market(opened, join=join, **options)):
            opened = _pipeline(opened, model).join(join, encoding=encoding)
        opened.update(data, force=force, encoding=encoding, **options).save(output)
    if is_a_market:
        bid.show_market(opened.described())
    else:
        show.update(adcast.inspect(opened))
    print(f"saved {output}")


def encode(
    model: flags.Model,
    data: flags.Data,
    output: flags.Output,
    keep: flags.Keep = None,
    clicks: flags.Clicks = None,
    join: flags.Refresh = None,
    encoding: flags.Encoding = None,
) -> None:
    """Write a model's features for any rows, as a table (.parquet, .csv) or as libffm text (.ffm)."""
    flags.check_output(output, [*data, str(model)], join)
    pipeline = _pipeline(adcast.load(model), model).join(join, encoding=encoding)
    pipeline.encode(data, output, keep or (), clicks=clicks, encoding=encoding)
    print(f"saved {output}")


def _is_a_market(opened: Any, **given: Any) -> bool:
    """If it is, the flags that only a click model takes are refused."""
    if getattr(opened, "kind", None) != "market":
        return False
    if idle := [name for name, value in given.items() if value and name not in ("since", "until")]:
        raise adcast.AdcastError(f"--{idle[0].replace('_', '-')} is for click models, and has no effect on a market")
    return True


def _pipeline(opened: Any, path: Path) -> "adcast.Pipeline":
    if _is_a_market(opened):
        raise adcast.AdcastError(f"{path} is a market; `adcast bid prices` writes what it expects of requests")
    if not isinstance(opened, adcast.Pipeline):
        raise adcast.AdcastError(f"{path} holds a model of the kind {opened.kind!r}, which this command does not take")
    return opened
