"""The exposure commands."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import adcast
from adcast.cli import flags, show, show_exposure
from adcast.cli.flags import amount, read_amount, text
from adcast.core.errors import AdcastError
from adcast.core.findings import Finding, collected
from adcast.core.io.locations import located

app = typer.Typer(
    help="Forecast ads, split and pace budgets, and see what broke.", no_args_is_help=True, rich_markup_mode=None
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
PlansOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="PATH", parser=located, help="Where to write; .xlsx gives a workbook."),
]
Google = Annotated[Path | None, flags.path("--google", "FILE.csv", "Write the changes for Google Ads Editor.")]
Meta = Annotated[Path | None, flags.path("--meta", "FILE.csv", "Write the changes for Meta's Ads Manager.")]
_FLAGS: dict[str, Any] = {
    role: Annotated[
        list[str] | None,
        text(
            f"--{role.replace('_', '-')}",
            "COL",
            f"A report's {role} column, if it has an unusual name. Repeat it for files that differ.",
        ),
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
    budget: Annotated[float | None, amount("--budget", "AMOUNT", "A daily budget for that ad or campaign.")] = None,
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
    goal: Annotated[float, typer.Argument(metavar="GOAL", parser=read_amount, help="The total to reach.")],
    plans: Plans = None,
    days: Days = None,
    month: Month = None,
    of: Annotated[
        str | None, text("--of", "MEASURE", "impressions (the default), clicks, spend, conversions or revenue.")
    ] = None,
    change: Annotated[
        str | None, text("--change", "SETTING", "bid or budget; by default, whichever each ad needs, or both.")
    ] = None,
    ad: Ad = None,
    campaign: Campaign = None,
    platform: Platform = None,
    output: PlansOutput = None,
    google: Google = None,
    meta: Meta = None,
    json: flags.Json = False,
    encoding: flags.Encoding = None,
) -> None:
    """Find the bids and budgets that reach a total."""
    files = _plan_files([str(model), plans or ""], output, google, meta)
    forecaster = adcast.exposure.load(model)
    asked = _plans(plans, ad, campaign, platform)
    found = forecaster.target(goal, asked, days, of, change, month=month, encoding=encoding)
    show_exposure.decision(found, json)
    _write_plans(forecaster, found, files, json)


@app.command()
def allocate(
    model: flags.Model,
    total: Annotated[
        float | None,
        typer.Argument(metavar="[TOTAL]", parser=read_amount, help="To spend over all the days. By default, today's."),
    ] = None,
    days: Annotated[int | None, text("--days", "N", "How many days the total is for. By default 7.")] = None,
    month: Month = None,
    maximize: Annotated[
        str | None, text("--maximize", "MEASURE", "conversions, revenue or clicks; by default, the first known.")
    ] = None,
    cpa: Annotated[
        float | None, amount("--cpa", "AMOUNT", "A target cost of a conversion, in place of a total.")
    ] = None,
    roas: Annotated[float | None, amount("--roas", "RATIO", "A target for revenue over spend: 4, or 400%.")] = None,
    bounds: Annotated[str | None, text("--bounds", "FILE", "Daily budgets' limits: campaign, min and max.")] = None,
    max_change: Annotated[
        float | None, amount("--max-change", "SHARE", "How far a campaign's spend may move: 0.2, or 20%.")
    ] = None,
    platform: Annotated[str | None, text("--platform", "NAME", "Only this platform's campaigns.")] = None,
    account: Annotated[str | None, text("--account", "NAME", "Only this account's campaigns.")] = None,
    output: PlansOutput = None,
    google: Google = None,
    meta: Meta = None,
    report: flags.Report = None,
    json: flags.Json = False,
    encoding: flags.Encoding = None,
) -> None:
    """Split a total across campaigns and platforms, so that it brings the most."""
    from adcast.exposure.decisions.pages import write_allocation_page

    files = _plan_files([str(model), bounds or ""], output, google, meta, report)
    forecaster = adcast.exposure.load(model)
    limits: dict[str, Any] = {"cpa": cpa, "roas": roas, "bounds": bounds, "max_change": max_change}
    limits |= {"platform": platform, "account": account}
    with collected() as findings:
        found = forecaster.allocate(total, days, maximize, month=month, encoding=encoding, **limits)
        show_exposure.decision(found, json)
        _write_plans(forecaster, found, files, json)
    if report:
        write_allocation_page(found, _with_those_of_fit(forecaster, findings), report)
        _saved(report, json)


@app.command()
def pace(
    model: flags.Model,
    budget: Annotated[
        str, typer.Argument(metavar="BUDGET", help="An amount, or a file with budget and campaign, platform, from, to.")
    ],
    start: Annotated[str | None, text("--from", "DATE", "Its first day; by default, the first of the month.")] = None,
    stop: Annotated[str | None, text("--to", "DATE", "Its last day.")] = None,
    month: Annotated[str | None, text("--month", "YYYY-MM", "This month, in place of --from and --to.")] = None,
    campaign: Annotated[str | None, text("--campaign", "NAME", "The campaign that the amount is for.")] = None,
    platform: Annotated[str | None, text("--platform", "NAME", "The platform that the amount is for.")] = None,
    account: Annotated[str | None, text("--account", "NAME", "The account that the amount is for.")] = None,
    output: PlansOutput = None,
    google: Google = None,
    meta: Meta = None,
    report: flags.Report = None,
    json: flags.Json = False,
    encoding: flags.Encoding = None,
) -> None:
    """See where the month's spend is heading, and get the daily budgets that land on its budget."""
    from adcast.exposure.decisions.pages import write_pace_page

    files = _plan_files([str(model), budget], output, google, meta, report)
    given = read_amount(budget) if re.fullmatch(r"\W?[\d.,_ ]+[kK]?", budget) else budget
    forecaster = adcast.exposure.load(model)
    with collected() as findings:
        found = forecaster.pace(
            given, start, stop, month=month, campaign=campaign, platform=platform, account=account, encoding=encoding
        )
        show_exposure.decision(found, json)
        _write_plans(forecaster, found, files, json)
    if report:
        write_pace_page(found, _with_those_of_fit(forecaster, findings), report)
        _saved(report, json)


@app.command()
@flags.taking({"encoding": flags.Encoding, "set": flags.Set})
def check(
    model: flags.Model,
    newer: Annotated[
        list[str] | None,
        typer.Argument(metavar="[REPORT]...", help="Newer reports to judge. By default, the model's own last week."),
    ] = None,
    days: Annotated[int | None, text("--days", "N", "Judge this many of the last days.")] = None,
    gate: Annotated[bool, typer.Option("--gate", help="Exit with 1 if there is a fault.")] = False,
    output: Output = None,
    report: flags.Report = None,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Find what broke: delivery that stopped, tracking that broke, prices that jumped, budgets that now bind."""
    from adcast.data.writer import write_table
    from adcast.exposure.decisions.pages import write_check_page
    from adcast.exposure.decisions.plan_files import is_workbook, sheets_of, write_workbook

    _plan_files([str(model), *(newer or ())], output, None, None, report)
    forecaster = adcast.exposure.load(model)
    with collected() as findings:
        checked = forecaster.checked(newer or None, days, options)
    show_exposure.faults(checked, json)
    if output:
        if is_workbook(output):
            write_workbook(sheets_of(checked.as_json()), output)
        else:
            write_table([checked.faults], output)
        _saved(output, json)
    if report:
        write_check_page(checked, findings if newer else _with_those_of_fit(forecaster, findings), report)
        _saved(report, json)
    if gate and len(checked.faults):
        raise typer.Exit(1)


@app.command()
def export(
    model: flags.Model,
    plans: Annotated[str, typer.Argument(metavar="PLANS", help="A table with ad_id or campaign, and new settings.")],
    output: PlansOutput = None,
    google: Google = None,
    meta: Meta = None,
    encoding: flags.Encoding = None,
) -> None:
    """Write a file of plans as the bulk files that Google Ads Editor and Meta import, or as a workbook."""
    if not (files := _plan_files([str(model), plans], output, google, meta)):
        raise AdcastError("say what to write, with --google, --meta or -o")
    _write_plans(adcast.exposure.load(model), plans, files, False, encoding)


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


def _plan_files(
    inputs: list[str], output: Path | None, google: Path | None, meta: Path | None, report: Path | None = None
) -> dict[Path, Any]:
    """The layout of each file that is asked for. They are checked before any work is done."""
    from adcast.exposure.decisions.plan_files import check_plans_name

    asked: list[tuple[Path | None, Any]] = [(output, None), (google, "google"), (meta, "meta")]
    files = {path: layout for path, layout in asked if path}
    paths = list(filter(None, (output, google, meta, report)))
    if len(set(paths)) < len(paths):
        raise AdcastError("two outputs have the same name; give each its own")
    for path, layout in files.items():
        check_plans_name(path, layout)
    _check_outputs(inputs, None, *paths)
    return files


def _write_plans(forecaster: Any, plans: Any, files: dict[Path, Any], json: bool, encoding: str | None = None) -> None:
    from adcast.exposure.decisions.plan_files import write_plans

    for path, layout in files.items():
        write_plans(forecaster, plans, path, layout, encoding)
        _saved(path, json)


def _saved(path: Path, json: bool) -> None:
    if not json:
        print("saved", path)


def _with_those_of_fit(forecaster: Any, findings: list[Finding]) -> list[Finding]:
    return list(dict.fromkeys([*findings, *forecaster.findings]))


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
