"""A tour of the jobs, on made-up data."""

import shlex
from pathlib import Path

import typer

from adcast.cli import flags

# Each command is shown and then run as it stands. @ is the folder.
_JOBS = {
    "Will this user click?": [
        "simulate click --rows 20000 -o @",
        "train @/train.csv --label click -o @/click.model",
        "evaluate @/click.model @/test.csv --report @/click.html",
        "predict @/click.model @/test.csv --keep ad_id -o @/scores.csv",
    ],
    "Who else resembles these customers?": [
        "simulate lookalike --users 2000 -o @/shop",
        "lookalike @/shop/users.csv --events @/shop/orders.csv --join @/shop/products.csv:product_id"
        " --seeds @/shop/seeds.csv --id user_id --size 10% -o @/audience.csv --save @/audience.model"
        " --report @/audience.html",
    ],
    "What will these ads get, and where should the budget go?": [
        "simulate exposure --ads 30 --days 56 -o @",
        "exposure fit @/report.csv -o @/exposure.model",
        "exposure forecast @/exposure.model --report @/forecast.html",
        "exposure allocate @/exposure.model --report @/split.html",
    ],
    "What should I bid?": [
        "simulate bidding --rows 8000 -o @/auctions",
        "bid fit @/auctions/train.csv --bid bid --floor floor --value pctr -o @/market.model",
        "bid replay @/auctions/test.csv --market @/market.model --report @/bidding.html",
    ],
    "Did the ads work, and on whom?": [
        "simulate lift --users 12000 -o @/offers",
        "lift @/offers/test.csv --outcome purchase --outcome revenue --cost coupon=2 --cost reminder=0.5"
        " -o @/treat.csv --save @/uplift.model --report @/lift.html",
    ],
}
_REPORTS = {
    "click.html": "how well the click model does",
    "audience.html": "who is in the audience",
    "forecast.html": "the next two weeks",
    "split.html": "how to divide next week's budget",
    "bidding.html": "what a bidder would have won",
    "lift.html": "what two offers changed, and for whom",
}
_NEXT = {
    "Plan in the browser, with report.csv from that folder or your own exports:": "app",
    "Try the models in a page of their own:": "serve @/click.model @/audience.model @/exposure.model",
    "Then see how a log of your own would be read:": "inspect YOUR_LOG.csv --label YOUR_LABEL",
}


def demo(context: typer.Context, output: flags.Output = Path("adcast-demo")) -> None:
    """Run the jobs on made-up data: clicks, an audience, a forecast and a split, bids and a test of lift."""

    def words(command: str) -> list[str]:
        return [word.replace("@", str(output)) for word in command.split()]

    for number, (question, commands) in enumerate(_JOBS.items(), 1):
        print(f"\n{number}. {question}")
        for command in commands:
            print("\n$ adcast", shlex.join(words(command)), flush=True)
            if status := context.find_root().command.main(words(command), "adcast", standalone_mode=False):
                raise typer.Exit(status)
    print("\nOpen these in a browser:")
    for name, what in _REPORTS.items():
        print(f"  {output / name}: {what}")
    for advice, command in _NEXT.items():
        print(f"\n{advice}\n  adcast {shlex.join(words(command))}")
