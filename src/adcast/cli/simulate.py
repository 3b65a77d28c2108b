"""The commands that need no data of the user's."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import adcast
from adcast.cli import click, flags

_DEMO_ROWS = 20_000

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
    layout: Annotated[str, typer.Option(help="preliminary or final.")] = "preliminary",
    seed: int = 0,
) -> None:
    """Write an auction's logs in a layout of Tencent's 2019 contest, and the true exposure at other bids."""
    adcast.simulate_exposure(output, rows, ads=ads, days=days, layout=layout, seed=seed)
    print("saved", output)


def demo(output: flags.Output = Path("adcast-demo")) -> None:
    """Simulate a click log, then train, evaluate and score."""
    train, test, model, scores = (output / name for name in ("train.csv", "test.csv", "click.model", "scores.csv"))

    def announce(*words: object) -> None:
        print("\n$ adcast", shlex.join(map(str, words)))
        sys.stdout.flush()

    announce("simulate", "click", "--rows", _DEMO_ROWS, "-o", output)
    simulate_click(output, _DEMO_ROWS)
    announce("train", train, "--label", "click", "-o", model)
    click.train(data=[str(train)], output=model, label="click")
    announce("evaluate", model, test)
    click.evaluate(model=model, data=[str(test)])
    announce("predict", model, test, "--keep", "ad_id", "-o", scores)
    click.predict(model=model, data=[str(test)], output=scores, keep=["ad_id"])
