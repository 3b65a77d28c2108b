"""The lookalike command."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import adcast
from adcast.cli import flags, show
from adcast.cli.flags import text

Platform = Annotated[str | None, text("--for", "NAME", "Write the file that google or meta takes.")]
Country = Annotated[str | None, text("--country", "CODE", "That of phone numbers with no code, such as GB.")]
Holdout = Annotated[str | None, text("--holdout", "P%", "Mark this share as a random control group.")]

_OF_DATA = ("join", "time", "ignore", "known", "type", "format", "encoding", "config", "set")
_FLAGS: dict[str, Any] = {
    "id": Annotated[str | None, text("--id", "COL", "The column of user ids.")],
    "size": Annotated[str | None, text("--size", "N|P%", "Users in the audience.")],
    "seed_id": Annotated[str | None, text("--seed-id", "COL", "The one column to match seeds by.")],
    "seed_date": Annotated[str | None, text("--seed-date", "COL", "When each seed became a customer, or none.")],
    "events": flags.Events,
    "platform": Platform,
    "country": Country,
    "campaign": Annotated[str | None, text("--campaign", "COL", "The seeds' campaign: an audience for each.")],
    "value": Annotated[str | None, text("--value", "COL", "The seeds' value, which weights them.")],
    "exclude": Annotated[list[Path] | None, flags.path("--exclude", "FILE", "Users to leave out of the audience.")],
    "holdout": Holdout,
    "pairs": Annotated[str | None, text("--pairs", "FILE", "For tencent2018: the pairs to score.")],
    "keep": flags.Keep,
    "model": flags.ModelName,
} | {name: flags.DATA_FLAGS[name] for name in _OF_DATA}


@flags.taking(_FLAGS | flags.RUN_FLAGS)
def lookalike(
    users: Annotated[str, Argument(metavar="USERS", help="A table of users, or of their events.", show_default=False)],
    output: flags.Output,
    seeds: Annotated[str | None, text("--seeds", "FILE", "Customers: a list of ids, or a table.")] = None,
    save: Annotated[Path | None, flags.path("--save", "MODEL", "Keep the model, to score new users later.")] = None,
    report: flags.Report = None,
    explain: flags.Explain = False,
    **options: Any,
) -> None:
    """Rank the users who most resemble a list of customers."""
    inputs = [*filter(None, [users, seeds, *options.get("exclude", ())])]
    for path in (output, save, report):
        flags.check_output(path, inputs, flags.tables_in(options))
    audience = adcast.lookalike(users, seeds, output=output, report=report, explain=explain or None, **options)
    if save:
        audience.model.save(save)
    if audience.verdict:
        print(audience.verdict)
    if len(audience.quality) == 1:
        [found] = audience.quality
        print(f"on {found['seeds']:,} held-out seeds: AUC {found['auc']:.4f}, where chance has 0.5")
        show.records(list(map(_size_row, found["sizes"])))
    elif audience.quality:
        print("on held-out seeds:")
        show.records([_campaign_row(found) for found in audience.quality])
    else:
        show.training(adcast.inspect(audience.model))
    if audience.power:
        print(audience.power)
    show_files(audience.files, has_holdout=bool(audience.power))


def show_files(files: dict[Path, int], has_holdout: bool) -> None:
    """Those of an audience. The last one tells who was held out."""
    for path, rows in files.items():
        print(f"saved {rows:,} rows to {path}")
    if files and has_holdout:
        test = shlex.quote(str(list(files)[-1]))
        print(f"once the ads have run: adcast lift {test} --orders ORDERS --since FIRST_DAY")


def _size_row(measured: dict[str, Any]) -> dict[str, Any]:
    likely = f"{measured['lift_low']:.1f} to {measured['lift_high']:.1f}"
    return {name: measured[name] for name in ("size", "recall", "lift")} | {"probably": likely}


def _campaign_row(quality: dict[str, Any]) -> dict[str, Any]:
    from adcast.audience.quality import at_own_size

    return {name: quality[name] for name in ("campaign", "seeds", "auc")} | _size_row(at_own_size(quality))
