"""The commands of `adcast bid`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import adcast
from adcast.cli import flags, show
from adcast.core.io.files import exclusive
from adcast.core.io.text import shown

app = typer.Typer(help="Learn what auctions cost, and replay bids.", no_args_is_help=True, rich_markup_mode=None)

Log = Annotated[list[str], Argument(metavar="LOG", help="Auctions: files, folders or globs.", show_default=False)]
Cpm = Annotated[bool, Option("--cpm", help="Prices are for a thousand impressions, and budgets are in money.")]

_COLUMN_FLAGS: dict[str, Any] = {
    "price": Annotated[str | None, flags.text("--price", "COL", "The price, blank for a loss. By default, price.")],
    "bid": Annotated[str | None, flags.text("--bid", "COL", "Your bid. Without it, all rows were won.")],
    "won": Annotated[str | None, flags.text("--won", "COL", "Whether the bid won.")],
    "floor": Annotated[str | None, flags.text("--floor", "COL", "The floor, or reserve price.")],
    "value": Annotated[str | None, flags.text("--value", "COL|MODEL", "Each auction's value, or a click model.")],
    "auction": Annotated[str | None, flags.text("--auction", "KIND", "first or second. By default, as the log shows.")],
}
_READING = ("time", "join", "ignore", "type", "known", "since", "until", "format", "encoding", "config", "set")
_LOG_FLAGS = _COLUMN_FLAGS | {name: flags.DATA_FLAGS[name] for name in _READING}
_LOG_FLAGS |= {name: flags.RUN_FLAGS[name] for name in ("time_limit", "seed", "threads", "memory")}


@app.command()
@flags.taking(_LOG_FLAGS | {"model": flags.ModelName})
def fit(log: Log, output: flags.Output, cpm: Cpm = False, **options: Any) -> None:
    """Learn the market price of auctions, and save it as one file."""
    flags.check_output(output, [*log, str(options.get("value"))], flags.tables_in(options))
    market = adcast.bidding.fit(log, cpm=cpm, **options)
    with exclusive(output):
        market.save(output)
    show_market(market.described())
    print(f"saved {output}")


@app.command()
def prices(
    model: flags.Model,
    data: flags.Data,
    output: flags.Output,
    bid: Annotated[list[float] | None, flags.amount("--bid", "PRICE", "Add its win rate and cost. Repeat it.")] = None,
    keep: flags.Keep = None,
    encoding: flags.Encoding = None,
) -> None:
    """Write each request's quartiles of the price, and what some bids would win and cost."""
    flags.check_output(output, [*data, str(model)])
    adcast.bidding.load(model).write_prices(data, output, bid or (), keep or (), encoding=encoding)
    print(f"saved {output}")


@app.command()
@flags.taking(_LOG_FLAGS)
def replay(
    log: Log,
    budget: Annotated[
        float | None, flags.amount("--budget", "AMOUNT", "For each episode. By default, an eighth of the log's spend.")
    ] = None,
    market: Annotated[Path | None, flags.path("--market", "MODEL", "By default, the log's first fifth.")] = None,
    max_bid: Annotated[float | None, flags.amount("--max-bid", "PRICE", "By default, the log's highest.")] = None,
    cost_cap: Annotated[float | None, flags.amount("--cost-cap", "AMOUNT", "The most to pay for a click.")] = None,
    episode: Annotated[int | None, flags.text("--episode", "N", "Start afresh after each N auctions.")] = None,
    click: Annotated[str | None, flags.text("--click", "COL", "The column of clicks. By default, click.")] = None,
    cpm: Cpm = False,
    report: flags.Report = None,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Show what the bidder would have won and spent, beside a fixed bid, linear bidding and hindsight."""
    from adcast.report.bidding_table import strategy_table

    flags.check_output(report, [*log, str(market), str(options.get("value"))], flags.tables_in(options))
    options |= {"max_bid": max_bid, "cost_cap": cost_cap, "episode": episode}
    result = adcast.bidding.replay(log, budget, market=market, click=click, cpm=cpm, report=report, **options)
    if json:
        show.as_json(result)
        return
    episodes = f" in {result['episodes']:,} episodes" if result["episodes"] > 1 else ""
    budget_of = f"with a budget of {shown(result['budget'])} and bids up to {result['max_bid']:g}"
    print(f"replayed {result['auctions']:,} {result['auction']}-price auctions{episodes}, {budget_of}")
    show.records(strategy_table(result))
    print(result["verdict"], *result["limits"], sep="\n")


def show_market(about: dict[str, Any]) -> None:
    print(f"a market of {about['auction']}-price auctions, from {about['rows']:,} of them")
    above = f"above {about['highest_price']:g}"
    low, median, high = (above if price is None else f"{price:g}" for price in about["prices"].values())
    print(f"prices: median {median}, quartiles {low} and {high}")
    features = ", ".join(shown(column["name"]) for column in about["columns"])
    print(f"features: {features}" if about["members"] else "it has no features, so all requests get these prices")


def show_evaluation(metrics: dict[str, Any]) -> None:
    show.metrics({name: figure for name, figure in metrics.items() if name != "verdict"})
    print(metrics["verdict"])
