"""The lift command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import adcast
from adcast.cli import flags, lookalike, show
from adcast.cli.flags import text
from adcast.core.io.locations import located

_Output = Annotated[
    Path | None, Option("--output", "-o", metavar="PATH", parser=located, help="Write the users to treat.")
]
_OF_DATA = ("join", "ignore", "known", "type", "positive", "encoding", "config", "set")
_FLAGS: dict[str, Any] = {
    "outcome": Annotated[list[str] | None, text("--outcome", "COL", "What should have moved. Repeat it for several.")],
    "group": Annotated[str | None, text("--group", "COL", "The column with each user's arm.")],
    "control": Annotated[str | None, text("--control", "VALUE", "The arm that got nothing.")],
    "split": Annotated[list[str] | None, text("--split", "A/B", "The sizes that were meant, such as 10/90.")],
    "id": Annotated[str | None, text("--id", "COL", "The column of user ids.")],
    "orders": Annotated[str | None, text("--orders", "FILE", "Take the outcomes from a file of orders.")],
    "since": Annotated[str | None, text("--since", "TIME", "When the test began: earlier orders are no outcomes.")],
    "until": Annotated[str | None, text("--until", "TIME", "Count orders before this date or time.")],
    "time": Annotated[str | None, text("--time", "COL", "The orders' column of dates.")],
    "cost": Annotated[list[str] | None, text("--cost", "AMOUNT", "Of treating one user. Or repeat ARM=AMOUNT.")],
    "total_cost": Annotated[list[str] | None, text("--total-cost", "AMOUNT", "Of treating all who were treated.")],
    "value": Annotated[str | None, text("--value", "AMOUNT", "What a conversion is worth, or revenue's margin.")],
    "size": Annotated[str | None, text("--size", "N|P%", "The most users to treat.")],
    "users": Annotated[str | None, text("--users", "FILE", "Choose whom to treat among these, not the test's.")],
    "platform": lookalike.Platform,
    "country": lookalike.Country,
    "holdout": lookalike.Holdout,
    "keep": flags.Keep,
} | {name: flags.DATA_FLAGS[name] for name in _OF_DATA}


@flags.taking(_FLAGS | {name: flags.RUN_FLAGS[name] for name in ("seed", "threads", "memory")})
def lift(
    data: flags.Data,
    output: _Output = None,
    save: Annotated[Path | None, flags.path("--save", "MODEL", "Keep the uplift model, to score users later.")] = None,
    report: flags.Report = None,
    force: Annotated[bool, Option("--force", help="Go on though a check of the arms fails.")] = False,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Measure what a randomised test changed, and find whom to treat."""
    from adcast.incrementality.effects import for_people
    from adcast.incrementality.lift import summary_of

    tables = [*flags.tables_in(options), *(options[name] for name in ("orders", "users") if name in options)]
    for path in (output, save, report):
        flags.check_output(path, data, tables)
    result = adcast.lift(data, output=output, report=report, force=force or None, **options)
    if json:
        show.as_json(summary_of(result))
    else:
        print(result.verdict, end="\n\n")
        show.records(for_people(result.effects.to_dicts()))
        print()
        for check in result.checks:
            if check.passed:
                print(f"checked: {check.message}")
        sentences = result.uplift_verdict, result.targeting and result.targeting.verdict, result.power
        print("", *filter(None, sentences), sep="\n")
        lookalike.show_files(result.files, has_holdout=bool(result.power))
    if save:
        if result.model is None:
            raise adcast.AdcastError(f"cannot save {save}. {result.uplift_verdict}")
        result.model.save(save)
        if not json:
            print(f"saved {save}")
