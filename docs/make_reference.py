"""Writes reference.md and options.md from the code. What they list is public."""

import inspect
import typing
from collections.abc import Iterator
from pathlib import Path

import typer.main

import adcast
import adcast.extend
import adcast.nn
import adcast.sklearn
from adcast.audience.options import AudienceOptions
from adcast.cli.main import app
from adcast.core.options import DenseEncoding, IdEncoding
from adcast.core.saved import USERS, is_tag
from adcast.data.declarations import Declarations
from adcast.exposure.options import ExposureOptions
from adcast.incrementality.options import LiftOptions
from adcast.models.neural.options import NetworkOptions
from adcast.models.registry import MODEL_NAMES, model_class
from adcast.training.options.features import FeatureOptions
from adcast.training.options.resources import Resources
from adcast.training.options.settings import TrainingOptions

NOTICE = "Written from the code by `python docs/make_reference.py`."
MODULES = (adcast, adcast.exposure, adcast.bidding, adcast.sklearn, adcast.nn, adcast.extend)
METHODS = {
    "Pipeline": "predict rank explain write_scores encode evaluate update join save",
    "Forecaster": "ads forecast totals allocate pace check target write_plans write_submission save",
    "AuctionMarket": "win_rate expected_cost quantile write_prices bidder restore evaluate update save",
    "Bidder": "bid record set_budget status save",
    "Feature": "transform fit update",
    "Rows": "number_column key_column",
}
BUILT_BY_ADCAST = {*METHODS, "AdcastError", "AdcastWarning", "NetworkOptions"}
SHARED = {
    "Data": Declarations,
    "Features": FeatureOptions,
    "Resources": Resources,
    "Training": TrainingOptions,
    "Lookalike": AudienceOptions,
    "Lift": LiftOptions,
    "Exposure": ExposureOptions,
    "Ids, for sparse models and networks": IdEncoding,
    "Matrices, for trees and deepgbm": DenseEncoding,
    "Networks": NetworkOptions,
}


def public_objects() -> Iterator[tuple[str, object]]:
    for module in MODULES:
        for name in module.__all__:
            if not inspect.ismodule(found := getattr(module, name)):
                yield f"{module.__name__}.{name}", found
                yield from ((f"{name}.{method}", getattr(found, method)) for method in METHODS.get(name, "").split())


def parameters(found: object) -> list[inspect.Parameter] | None:
    if found.__name__ in BUILT_BY_ADCAST:
        return None
    own = (part for part in inspect.signature(found).parameters.values() if part.name != "self")
    return [part.replace(annotation=part.empty) for part in own]


def commands(command=None, name: str = "adcast") -> Iterator[tuple[str, object]]:
    command = command or typer.main.get_command(app)
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")
    if not hasattr(command, "commands"):
        yield name, command


def option_classes() -> dict[str, type]:
    names = [name for name in MODEL_NAMES if not is_tag(USERS + name)]
    return SHARED | {name: model_class(name).options_type for name in names}


def table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = (header, ("---",) * len(header), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def reference() -> str:
    parts, users = ["# Reference", NOTICE, "## Commands"], {}
    for name, command in commands():
        arguments = [part.metavar for part in command.params if part.param_type_name == "argument"]
        flags = [part for part in command.params if part.param_type_name == "option"]
        parts += [f"### `{' '.join([name, *arguments])}`", command.help]
        parts += [" ".join(f"`{flag.opts[0]}`" for flag in flags)]
        for flag in flags:
            spelled = " ".join([", ".join(flag.opts), flag.metavar or ""]).strip()
            users.setdefault((f"`{spelled}`", flag.help or ""), []).append(name.removeprefix("adcast "))
    rows = [(*flag, ", ".join(names) if len(names) < 4 else "several") for flag, names in sorted(users.items())]
    parts += ["## Flags", table(("Flag", "Meaning", "Commands"), rows), "## Python"]
    for name, found in public_objects():
        given = parameters(found)
        parts += [f"### `{name}{'' if given is None else inspect.Signature(given)}`", inspect.getdoc(found) or ""]
    return "\n\n".join(filter(None, parts)) + "\n"


def options() -> str:
    parts, classes = ["# Options", f"Each has one name in TOML, `--set` and Python. {NOTICE}"], option_classes()
    for title, kind in classes.items():
        bases = {name: base for name, base in SHARED.items() if base is not kind and issubclass(kind, base)}
        listed = {(name, repr(field.default)) for base in bases.values() for name, field in base.model_fields.items()}
        rows = [
            (f"`{name}`", _default(field), " ".join(filter(None, [field.description, _choices(field)])))
            for name, field in kind.model_fields.items()
            if (name, repr(field.default)) not in listed
        ]
        also = ", ".join(name.split(",")[0] for name in bases)
        parts += [f"## {title}", also and f"It takes the options under {also}{', and these' if rows else ''}."]
        parts += [table(("Option", "Default", "Meaning"), rows) if rows else ""]
    return "\n\n".join(filter(None, parts)) + "\n"


def _default(field) -> str:
    value = field.default
    if field.is_required() or field.default_factory or value in (None, ()):
        return ""
    text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return f"`{text.lower() if isinstance(value, bool) else text}`"


def _choices(field) -> str:
    if typing.get_origin(field.annotation) is not typing.Literal:
        return ""
    return f"One of {', '.join(f'`{choice}`' for choice in typing.get_args(field.annotation))}."


if __name__ == "__main__":
    for page in (reference, options):
        Path(__file__).with_name(f"{page.__name__}.md").write_text(page())
