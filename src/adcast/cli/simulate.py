"""The commands that need no data of the user's."""

from typing import Annotated

import typer

import adcast
from adcast.cli import flags

app = typer.Typer(help="Write a made-up log whose truth is known.", no_args_is_help=True, rich_markup_mode=None)


@app.command("click")
def simulate_click(
    output: flags.Output,
    rows: Annotated[int, typer.Option(help="Training rows. A quarter as many follow, to test on.")] = 100_000,
    layout: Annotated[str, typer.Option(help="log (named columns, in time order) or criteo.")] = "log",
    click_rate: Annotated[float, typer.Option(help="The share of rows that are clicked.")] = 0.1,
    drift: Annotated[list[str] | None, typer.Option(help="What changes with time: ads, numbers or rate.")] = None,
    seed: int = 0,
) -> None:
    """Write impressions with planted effects, and the test rows' true click probabilities."""
    kinds = [kind for given in drift or () for kind in given.split(",")]
    paths = adcast.simulate_click(output, rows, layout=layout, click_rate=click_rate, drift=kinds, seed=seed)
    print("saved", *paths.values())


@app.command("lookalike")
def simulate_lookalike(
    output: flags.Output,
    users: int = 50_000,
    campaigns: Annotated[int | None, typer.Option(help="For the layout contest. By default, 20.")] = None,
    seed: int = 0,
    layout: Annotated[str, typer.Option(help="shop (with orders) or contest (Tencent's of 2018).")] = "shop",
) -> None:
    """Write users and seeds, with the customers who are still to be found."""
    print("saved", *adcast.simulate_lookalike(output, users, campaigns=campaigns, seed=seed, layout=layout).values())


@app.command("lift")
def simulate_lift(
    output: flags.Output,
    users: int = 30_000,
    effects: Annotated[str, typer.Option(help="varied, even (the same for all users) or none.")] = "varied",
    seed: int = 0,
) -> None:
    """Write a randomised test of two offers, its orders, and each user's true uplifts."""
    print("saved", *adcast.simulate_lift(output, users, effects=effects, seed=seed).values())


@app.command("exposure")
def simulate_exposure(
    output: flags.Output,
    rows: Annotated[int | None, typer.Option(help="Requests in a contest's log. By default, 300,000.")] = None,
    ads: int = 600,
    days: int = 21,
    layout: Annotated[str, typer.Option(help="report, or preliminary or final (Tencent's of 2019).")] = "report",
    seed: int = 0,
) -> None:
    """Write an ad platform's daily report, or an auction's logs and the true exposure at other bids."""
    paths = adcast.simulate_exposure(output, rows, ads=ads, days=days, layout=layout, seed=seed)
    print("saved", paths.get("report", output))


@app.command("bidding")
def simulate_bidding(
    output: flags.Output,
    rows: Annotated[int, typer.Option(help="Auctions over four days. A fifth day follows, to test on.")] = 100_000,
    auction: Annotated[str, typer.Option(help="second or first, for the price that a winner pays.")] = "second",
    seed: int = 0,
) -> None:
    """Write a bidder's log, in which lost auctions have no price, and a later day with every price shown."""
    print("saved", *adcast.simulate_bidding(output, rows, auction=auction, seed=seed).values())
