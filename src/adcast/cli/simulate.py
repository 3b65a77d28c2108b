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
    campaigns: int = 20,
    seed: int = 0,
    layout: Annotated[str, typer.Option(help="contest (Tencent's of 2018) or shop (with orders).")] = "contest",
) -> None:
    """Write users and seeds, with the customers who are still to be found."""
    print("saved", *adcast.simulate_lookalike(output, users, campaigns=campaigns, seed=seed, layout=layout).values())


@app.command("exposure")
def simulate_exposure(
    output: flags.Output,
    rows: Annotated[int, typer.Option(help="Requests in all.")] = 300_000,
    ads: int = 600,
    days: int = 21,
    layout: Annotated[str, typer.Option(help="preliminary or final (Tencent's of 2019), or report.")] = "preliminary",
    seed: int = 0,
) -> None:
    """Write an auction's logs and the true exposure at other bids, or an ad platform's daily report."""
    paths = adcast.simulate_exposure(output, rows, ads=ads, days=days, layout=layout, seed=seed)
    print("saved", paths.get("report", output))
