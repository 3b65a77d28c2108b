"""Writes reference.md and options.md from the code. What they list is public."""

import inspect
import re
import typing
from collections.abc import Iterator
from pathlib import Path

import typer.main

import adcast
import adcast.extend
import adcast.nn
import adcast.sklearn
from adcast.audience.lookalike import Audience
from adcast.audience.options import AudienceOptions
from adcast.cli.main import app
from adcast.core.findings import Finding
from adcast.core.options import DenseEncoding, IdEncoding
from adcast.core.ragged import Ragged
from adcast.core.saved import USERS, is_tag
from adcast.data.declarations import Declarations
from adcast.exposure.options import ExposureOptions
from adcast.incrementality.lift import Lift
from adcast.incrementality.options import LiftOptions
from adcast.incrementality.targeting import Targeting
from adcast.metrics.effects import Interval
from adcast.models.neural.options import NetworkOptions
from adcast.models.registry import MODEL_NAMES, model_class
from adcast.training.options.features import FeatureOptions
from adcast.training.options.resources import Resources
from adcast.training.options.settings import TrainingOptions

NOTICE = "Written from the code by `python docs/make_reference.py`."
MODULES = (adcast, adcast.exposure, adcast.bidding, adcast.sklearn, adcast.nn, adcast.extend)
METHODS = {
    "Pipeline": "predict scores rank explain write_scores encode evaluate update join save",
    "Forecaster": "ads forecast totals allocate pace check target write_plans write_submission save",
    "AuctionMarket": "win_rate expected_cost quantile write_prices bidder restore evaluate update save",
    "Bidder": "bid record set_budget status save",
    "Feature": "transform fit update",
    "Rows": "number_column key_column list_column",
    "Lift": "target",
}
# Classes that a program meets only as results, each with what gives it.
RESULTS = {
    Audience: "`adcast.lookalike`",
    Lift: "`adcast.lift`",
    Targeting: "`Lift.target` and `Lift.targeting`",
    Interval: "the gains of a `Targeting`",
    Finding: "`Forecaster.findings` and `Lift.findings`",
    Ragged: "`Rows.list_column`",
}
ATTRIBUTES = {
    "Pipeline": "labels",
    "Forecaster": "findings",
    "Bidder": "budget spent reserved remaining",
    "Embedding": "width",
    "Feature": "adds",
    "Audience": "table model verdict quality match_rate matching left_out power files",
    "Lift": "effects verdict checks findings model uplift_verdict uplift responders targeting power files",
    "Targeting": "table share gain over_nobody over_random verdict",
    "Interval": "estimate low high",
    "Finding": "level message",
    "Ragged": "values weights offsets cells",
}
# The keys or columns of results that are dicts or frames, each with the part of a guide that explains them.
FIELDS = {
    "Pipeline.scores": ("score score_LABEL", "outcomes.md#score-and-measure"),
    "Pipeline.evaluate": (
        "rows auc log_loss group_auc normalized_entropy calibration mean_label rmse unseen labels",
        "click.md#metrics",
    ),
    "Forecaster.forecast": (
        "ad_id date exposure expected low high clicks spend conversions revenue MEASURE_low MEASURE_high "
        "currency bid note",
        "exposure.md#fit-and-look-ahead",
    ),
    "Forecaster.totals": (
        "ads days expected low high clicks spend conversions revenue cpc cpa roas MEASURE_low MEASURE_high "
        "expected_new MEASURE_new currency",
        "exposure.md#fit-and-look-ahead",
    ),
    "Forecaster.allocate": (
        "verdict reached plans campaigns totals rule gain gain_low gain_high marginal_cost today least most curve",
        "planning.md#from-python",
    ),
    "Forecaster.pace": ("verdict reached plans campaigns totals budgets days", "planning.md#from-python"),
    "Forecaster.pace, in its totals": (
        "spent projected projected_low projected_high chance_of_overspending straight_line planned",
        "planning.md#from-python",
    ),
    "Forecaster.check": (
        "fault name level since days money share cause measure expected actual",
        "planning.md#from-python",
    ),
    "Forecaster.target": ("verdict reached plans campaigns totals rule", "planning.md#from-python"),
    "Audience.table": ("score rank holdout", "lookalike.md#find-the-audience"),
    "Lift.effects": (
        "treatment outcome kind direction effect low high extra lift lift_low lift_high significant among_all "
        "detectable users mean control_users control_mean plain_effect plain_error cost cost_per_conversion "
        "cost_per_conversion_low cost_per_conversion_high iroas iroas_low iroas_high",
        "lift.md#in-python",
    ),
}
ENVIRONMENT = {
    "ADCAST_TOKEN": "The token that [callers of the server](serving.md#who-can-call-it) have to send.",
    "ADCAST_NO_TOKEN": "As `serve --no-token`.",
    "ADCAST_BIDDERS": "As `serve --bidders`.",
    "ADCAST_IMPORT": "The module that defines [features](features.md#your-own) or networks of your own.",
}
BUILT_BY_ADCAST = {*METHODS, *(kind.__name__ for kind in RESULTS), "AdcastError", "AdcastWarning", "NetworkOptions"}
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
    exported = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}
    for name, found in (exported | {kind.__name__: kind for kind in RESULTS}).items():
        if not inspect.ismodule(found):
            yield name, found
            for method in METHODS.get(found.__name__, "").split():
                yield f"{found.__name__}.{method}", getattr(found, method)


def attributes(found: object) -> dict[str, str]:
    """A class's public attributes, each with its property's docstring or the comment beside its field."""
    meanings = {}
    for name in ATTRIBUTES.get(found.__name__, "").split():
        if isinstance(member := getattr(found, name, None), property):
            meanings[name] = " ".join((member.__doc__ or "").split())
        elif field := re.search(
            rf"^ +(?:{name}:|self\.{name} =).*?(?:  # (.*))?$", inspect.getsource(found), re.MULTILINE
        ):
            meanings[name] = f"{field[1][0].upper()}{field[1][1:]}." if field[1] else ""
        else:
            raise AttributeError(f"{found.__name__} has no attribute {name}")
    return meanings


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
        parts += [f"### `{name}{'' if given is None else inspect.Signature(given)}`"]
        parts += [f"From {RESULTS[found]}." if found in RESULTS else inspect.getdoc(found) or ""]
        if rows := [(f"`{attribute}`", meaning) for attribute, meaning in attributes(found).items()]:
            parts += [table(("Attribute", "Meaning"), rows)]
    rows = [(f"[{result}]({guide})", f"`{'` `'.join(names.split())}`") for result, (names, guide) in FIELDS.items()]
    parts += ["## Keys and columns of results", "Each link explains them. Some appear only where they apply."]
    parts += [
        table(("Result", "Keys or columns"), rows),
        "## HTTP",
        "[Serving](serving.md#over-http) lists the routes.",
    ]
    parts += [
        "## Environment",
        table(("Variable", "Meaning"), [(f"`{name}`", use) for name, use in ENVIRONMENT.items()]),
    ]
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
