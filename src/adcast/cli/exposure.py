"""The exposure commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

import adcast
from adcast.cli import flags, show, show_exposure
from adcast.cli.flags import text
from adcast.core.errors import AdcastError
from adcast.core.findings import collected
from adcast.core.io.locations import located

app = typer.Typer(
    help="Forecast impressions and money, and try bids and budgets.", no_args_is_help=True, rich_markup_mode=None
)

Source = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...", help="Daily reports or folders of them, a Tencent 2019 folder, or a log's TOML."
    ),
]
Plans = Annotated[
    str | None,
    typer.Argument(metavar="[PLANS]", help="A table with ad_id, or the contest's test file. By default, all live ads."),
]
Days = Annotated[int | None, text("--days", "N", "How many days, from the one after the history ends. By default 14.")]
Month = Annotated[str | None, text("--month", "YYYY-MM", "The days of this month, in place of --days.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="PATH", parser=located, help="Where to write.")]
Ad = Annotated[str | None, text("--ad", "ID", "Only this ad, in place of a file of plans.")]
Campaign = Annotated[str | None, text("--campaign", "NAME", "Only this campaign's live ads, likewise.")]
Platform = Annotated[str | None, text("--platform", "NAME", "Only this platform's live ads, likewise.")]
_FLAGS: dict[str, Any] = {
    role: Annotated[
        str | None, text(f"--{role.replace('_', '-')}", "COL", f"A report's {role} column, if it has an unusual name.")
    ]
    for role in (
        "date",
        "ad_id",
        "impressions",
        "bid",
        "budget",
        "clicks",
        "spend",
        "conversions",
        "revenue",
        "campaign",
    )
}
_FLAGS |= {
    "ignore": Annotated[list[str] | None, text("--ignore", "COL", "A column that is not to be read.")],
    "platform": Annotated[str | None, text("--platform", "NAME", "Whose report it is, if its headers do not show.")],
    "unit": Annotated[list[str] | None, text("--unit", "COL=UNIT", "A column of money in whole, cents or micros.")],
    "currency": Annotated[str | None, text("--currency", "CODE", "That of reports that do not state theirs.")],
    "rate": Annotated[list[str] | None, text("--rate", "CODE=RATE", "Convert a currency, as in JPY=0.0067.")],
    "status": Annotated[list[str] | None, text("--status", "WORD=on|off", "What a status of your own means.")],
    "repeats": Annotated[str | None, text("--repeats", "add|latest", "For rows that no column tells apart.")],
}
_FLAGS["country"] = Annotated[
    str | None, text("--country", "CODE", "Whose public holidays count, such as US or DE-BY.")
]
_FLAGS["calendar"] = Annotated[str | None, text("--calendar", "FILE", "Your own sales: start, end, name and lift.")]
_FLAGS["timezone"] = Annotated[str | None, text("--timezone", "ZONE", "Where days begin, such as Europe/Paris.")]
_FLAGS["encoding"] = flags.Encoding
_FLAGS |= {"config": flags.Config, "set": flags.Set, "seed": flags.Seed, "threads": flags.Threads}


@app.command()
@flags.taking(_FLAGS)
def fit(source: Source, output: flags.Output, json: flags.Json = False, **options: Any) -> None:
    """Learn from a history, and save the model as one file."""
    flags.check_output(output, source)
    with collected(silently=True):  # the model keeps them, and they are shown with it
        model = adcast.exposure.fit(source, **options)
    model.save(output)
    if json:
        show.as_json(model.record)
        return
    show_exposure.forecaster(model.record)
    print(f"saved {output}")


@app.command()
def ads(model: flags.Model, output: Output = None) -> None:
    """List a model's ads: whether each is live, its bid and budget, and its last week."""
    _check_outputs([str(model)], output)
    table = adcast.exposure.load(model).ads()
    print(f"{table['live'].sum():,} of {len(table):,} ads are live; amounts are for a day")
    _write_or_show(table, output)


@app.command()
def forecast(
    model: flags.Model,
    plans: Plans = None,
    output: Output = None,
    days: Days = None,
    month: Month = None,
    by: Annotated[
        str, text("--by", "A,B,...", "Add up by platform, campaign, ad, an attribute, day, week or month.")
    ] = "",
    ad: Ad = None,
    campaign: Campaign = None,
    platform: Platform = None,
    budget: Annotated[float | None, text("--budget", "AMOUNT", "A daily budget for that ad or campaign.")] = None,
    start: Annotated[str | None, text("--from", "DATE", "The first day on which that budget holds.")] = None,
    stop: Annotated[str | None, text("--to", "DATE", "The last day on which it holds.")] = None,
    bids: Annotated[str, text("--bids", "A,B,...", "Forecast each plan at each of these bids.")] = "",
    report: flags.Report = None,
    submission: Annotated[Path | None, flags.path("--submission", "FILE", "Also write the contest's file.")] = None,
    encoding: flags.Encoding = None,
) -> None:
    """Forecast impressions, clicks, spend, conversions and revenue, each with an 80% interval."""
    from adcast.exposure.summaries import forecast_verdict, write_forecast_page

    _check_outputs([str(model), plans or ""], output, report, submission)
    if submission and not plans:
        raise AdcastError("--submission needs the contest's test file as the plans")
    forecaster = adcast.exposure.load(model)
    asked = _plans(plans, ad, campaign, platform, budget)
    if dates := {name: day for name, day in (("from", start), ("to", stop)) if day}:
        if budget is None:
            raise AdcastError("--from and --to say when a --budget holds; in a file of plans, they are columns")
        asked |= dates
    with collected() as findings:
        rows = forecaster.forecast_rows(asked, days, bids, month, encoding)
    has_alternatives = rows.filter(future=False).select("ad_id", "day").is_duplicated().any()  # several bids or plans
    if report and has_alternatives:
        raise AdcastError("--report draws one forecast for each ad, so give each one plan and one bid")
    if not has_alternatives:
        print(forecast_verdict(forecaster, rows))
    if not (by or output):  # what is short enough to read
        by = "total" if bids else "" if has_alternatives else "month" if month else "week"
    table = forecaster.added_up(rows, by) if by else forecaster.shown(rows)
    _write_or_show(table, output)
    if report:
        write_forecast_page(forecaster, rows, findings, report)
        print("saved", report)
    if submission:
        forecaster.write_submission(plans, submission, encoding=encoding)
        print("saved", submission)


@app.command()
def target(
    model: flags.Model,
    goal: Annotated[float, typer.Argument(metavar="GOAL", help="The total to reach.")],
    plans: Plans = None,
    days: Days = None,
    month: Month = None,
    of: Annotated[
        str | None, text("--of", "MEASURE", "impressions (the default), clicks, spend, conversions or revenue.")
    ] = None,
    change: Annotated[
        str | None, text("--change", "SETTING", "bid or budget; by default, whichever is enough.")
    ] = None,
    ad: Ad = None,
    campaign: Campaign = None,
    platform: Platform = None,
    output: Output = None,
    json: flags.Json = False,
    encoding: flags.Encoding = None,
) -> None:
    """Find the bids or budgets that reach a total. What it writes is a file of plans."""
    import polars as pl

    from adcast.data.writer import write_table

    _check_outputs([str(model), plans or ""], output)
    found = adcast.exposure.load(model).target(
        goal, _plans(plans, ad, campaign, platform), days, of, change, month=month, encoding=encoding
    )
    settings = pl.DataFrame(found["plans"], {"ad_id": pl.String, found["change"]: pl.Float64})
    if json:
        show.as_json(found)
        if output:
            write_table([settings], output)
        return
    print(found["verdict"])
    show_exposure.frame(pl.DataFrame([found["totals"]]))
    _write_or_show(settings, output)


@app.command()
@flags.taking(_FLAGS)
def backtest(
    source: Source,
    days: Annotated[int | None, text("--days", "N", "How many days each forecast is of. By default 14.")] = None,
    cutoffs: Annotated[int, typer.Option(metavar="N", help="How many times to fit and forecast.")] = 4,
    of: Annotated[str | None, text("--of", "MEASURE", "The measure to judge first; by default, impressions.")] = None,
    by: Annotated[str, text("--by", "A,B,...", "The level to judge it at, such as total or campaign,week.")] = "ad,day",
    report: flags.Report = None,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Measure forecasts of the last days, beside simple rules."""
    from adcast.exposure.backtesting import backtest_tables

    flags.check_output(report, source)
    result = adcast.exposure.backtest(source, days, cutoffs, of=of, by=by, report=report, **options)
    if json:
        show.as_json(result)
        return
    print(result["verdict"])
    for title, table in backtest_tables(result).items():
        print(f"\n{title}")
        show.records(table)


def _plans(
    path: str | None, ad: str | None, campaign: str | None, platform: str | None, budget: float | None = None
) -> Any:
    """The file, or the one plan that flags give."""
    named = {
        name: value
        for name, value in (("ad_id", ad), ("campaign", campaign), ("platform", platform))
        if value is not None
    }
    if path and (named or budget is not None):
        raise AdcastError("give either a file of plans, or --ad, --campaign, --platform and --budget")
    if budget is None:
        return path or named or None
    if not named:
        raise AdcastError("--budget needs --ad or --campaign or --platform, to say whose it is")
    return named | {"budget": budget}


def _check_outputs(inputs: list[str], table: Path | None, *others: Path | None) -> None:
    from adcast.data.writer import check_table_name

    if table:
        check_table_name(table)
    for path in (table, *others):
        flags.check_output(path, list(filter(None, inputs)))


def _write_or_show(table: Any, output: Path | None) -> None:
    from adcast.data.writer import write_table

    if output:
        write_table([table], output)
        print("saved", output)
    else:
        show_exposure.frame(table)
