"""The commands that try several models or settings."""

from pathlib import Path
from typing import Annotated, Any

import typer

import adcast
from adcast.cli import flags, show


@flags.taking(flags.TRAINING_FLAGS)
def compare(
    data: flags.Data,
    models: Annotated[str, flags.text("--models", "A,B,...", "Names to train, saved models, or column:NAME.")],
    by: flags.By = None,
    gate: Annotated[bool, typer.Option("--gate", help="Exit with 1 unless B is no worse than A.")] = False,
    margin: Annotated[float, typer.Option(help="The AUC, and the share of loss, that the gate forgives.")] = 0.005,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Rank models on the same unseen rows, with paired intervals."""
    found = adcast.compare(data, models=models, by=by, gate=gate, margin=margin, **options)
    if json:
        show.as_json(found)
    else:
        show.comparison(found)
    if gate and not found["passed"]:
        raise typer.Exit(1)


@flags.taking(flags.TRAINING_FLAGS)
def tune(
    data: flags.Data,
    model: Annotated[str | None, flags.text("--model", "NAME", "ffm, lightgbm, finalmlp...")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.toml")] = Path("tuned.toml"),
    tries: Annotated[int, typer.Option(help="How many settings to try.")] = 30,
    **options: Any,
) -> None:
    """Search a model's options on a sample, and write the best for --config."""
    flags.check_output(output, data, flags.tables_in(options))
    found = adcast.tune(data, model=model, output=output, tries=tries, **options)
    print(f"{found['tries']} tries on {found['rows']:,} rows; on the validation rows that chose among them:")
    for name in ("default", "tuned"):
        print(f"{name:8} {show.in_line(found[name])}")
    print(f"saved {output}")


@flags.taking(flags.TRAINING_FLAGS)
def replay(
    data: flags.Data,
    models: Annotated[str, flags.text("--models", "A,B,...", "The models to train.")],
    start: Annotated[float, typer.Option(help="The share of rows to train on first.")] = 0.3,
    period: Annotated[str | None, flags.text("--period", "SPAN", "Such as 1d. By default, ten equal parts.")] = None,
    report: flags.Report = None,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Train on the start of a log, then predict and learn period by period."""
    from adcast.report.replay import replay_table, replay_verdict

    flags.check_output(report, data, flags.tables_in(options))
    results = adcast.replay(data, models=models, start=start, period=period, report=report, **options)
    if json:
        show.as_json(results)
    else:
        show.records(replay_table(results))
        print(replay_verdict(results))
