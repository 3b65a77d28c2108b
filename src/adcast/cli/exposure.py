"""The exposure commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

import adcast
from adcast.cli import flags, show
from adcast.cli.flags import text

app = typer.Typer(help="Forecast an ad's impressions at each bid.", no_args_is_help=True, rich_markup_mode=None)

Source = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A daily report, a Tencent 2019 folder, or a log's TOML file.")
]
Days = Annotated[int, typer.Option(metavar="N", help="How many days, from the one after the history ends.")]
_FLAGS: dict[str, Any] = {
    role: Annotated[
        str | None, text(f"--{role.replace('_', '-')}", "COL", f"A report's {role} column, if it has an unusual name.")
    ]
    for role in ("date", "ad_id", "impressions", "bid", "budget", "clicks", "spend")
}
_FLAGS["timezone"] = Annotated[str | None, text("--timezone", "ZONE", "Where days begin, such as Europe/Paris.")]
_FLAGS["encoding"] = flags.Encoding
_FLAGS |= {"config": flags.Config, "set": flags.Set, "seed": flags.Seed, "threads": flags.Threads}


@app.command()
@flags.taking(_FLAGS)
def fit(source: Source, output: flags.Output, **options: Any) -> None:
    """Learn from a history, and save the model as one file."""
    flags.check_output(output, [source])
    model = adcast.exposure.fit(source, **options)
    model.save(output)
    show.forecaster(model.record)
    print(f"saved {output}")


@app.command()
def forecast(
    model: flags.Model,
    plans: Annotated[str, typer.Argument(metavar="PLANS", help="A table with ad_id, or the contest's test file.")],
    output: flags.Output,
    days: Days = 1,
    bids: Annotated[str, text("--bids", "A,B,...", "Forecast each plan at each of these bids.")] = "",
    submission: Annotated[Path | None, flags.path("--submission", "FILE", "Also write the contest's file.")] = None,
    encoding: flags.Encoding = None,
) -> None:
    """Write each plan's impressions: a point, the mean, and an 80% interval."""
    from adcast.data.write import check_table_name, write_table

    check_table_name(output)
    for path in (output, submission):
        flags.check_output(path, [str(model), plans])
    forecaster = adcast.exposure.load(model)
    write_table([forecaster.forecast(plans, days, bids, encoding=encoding)], output)
    if submission:
        forecaster.write_submission(plans, submission, encoding=encoding)
    print("saved", *filter(None, (output, submission)))


@app.command()
@flags.taking(_FLAGS)
def backtest(
    source: Source,
    days: Days = 1,
    cutoffs: Annotated[int, typer.Option(metavar="N", help="How many times to fit and forecast.")] = 4,
    report: flags.Report = None,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Measure forecasts of the last days, beside naive rules."""
    from adcast.report.exposure import backtest_table

    flags.check_output(report, [source])
    result = adcast.exposure.backtest(source, days, cutoffs, report=report, **options)
    if json:
        show.as_json(result)
        return
    show.records(backtest_table(result["ads"], "ads"))
    print()
    show.records(backtest_table(result["cutoffs"], "cut-off"))
    print("the last three columns are naive rules' SMAPE")
