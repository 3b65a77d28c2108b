"""`adcast.lift`"""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from adcast.audience.output import output_path
from adcast.click.pipeline import Pipeline
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import Finding, collected, note
from adcast.core.io.config import Config, merged
from adcast.core.io.locations import Location, located
from adcast.core.io.progress import progress
from adcast.data.declarations import Labels
from adcast.data.source import Data
from adcast.incrementality.adjustment import adjusted, can_learn
from adcast.incrementality.audience import UpliftAudiences
from adcast.incrementality.checks import ArmCheck, check_arms, check_expectations, enforced
from adcast.incrementality.costs import costs_of, value_of
from adcast.incrementality.cross_fitting import CrossFitter
from adcast.incrementality.effects import effects_of, for_people, verdict_on
from adcast.incrementality.experiment import read_experiment
from adcast.incrementality.options import LiftOptions, Stakes, models_for_uplift
from adcast.incrementality.responders import responders
from adcast.incrementality.targeting import Targeting, differences_in_words
from adcast.incrementality.uplift import TreatmentUplift, learn_uplift
from adcast.metrics.uplift import uplift_curve
from adcast.training.options.settings import Settings, read_settings


@dataclass(repr=False)
class Lift:
    effects: pl.DataFrame  # a row for each treatment and outcome
    verdict: str  # on the first outcome, with a sentence for each treatment
    checks: list[ArmCheck]  # whether the test was fair: each has a `name`, `passed` and a `message`
    findings: list[Finding]  # the notes and warnings of the run
    uplift_verdict: str  # whether users differ, or why there is no model
    model: Pipeline | None = None  # scores each user's uplift in the first outcome
    uplift: list[dict[str, Any]] = field(default_factory=list)  # how the model did on held-out users
    responders: pl.DataFrame = field(default_factory=pl.DataFrame)  # the effect in the segments where it differs
    targeting: Targeting | None = None  # whom to treat, at the cost or size that was given
    power: str | None = None  # what the audience's own control group can detect
    files: dict[Path, int] = field(default_factory=dict)  # the files that were written, with the rows in each
    _audiences: UpliftAudiences | None = None

    def target(
        self, *, cost: Any = None, value: float | None = None, size: Any = None, users: Data = None
    ) -> Targeting:
        """Whom to treat at another cost or size, or among other `users`. Cost and value default to the test's."""
        if self._audiences is None:
            raise AdcastError(self.uplift_verdict)
        stakes = Stakes.parse({"cost": cost, "value": value, "size": size}, "target")
        with self._audiences.settings.applied():
            return self._audiences.choose(stakes, users).targeting

    def __repr__(self) -> str:
        return f"{self.verdict}\n{pl.DataFrame(for_people(self.effects.to_dicts()))}"


def lift(
    data: Data,
    outcome: Labels = None,
    *,
    output: Location | None = None,
    report: Location | None = None,
    config: Config = None,
    **options: Any,
) -> Lift:
    """What a randomised test says that each treatment changed, and for whom. `data` has each user's arm and traits.

    Options are as in docs/options.md. The result has the `effects`, a `verdict`, the `checks` of the arms, the uplift
    `model` with its `uplift_verdict` and `responders`, and the `targeting`, whose users are written to `output`.
    """
    given = merged(config, {"outcome": outcome, **options})
    path = output_path(output, given.get("platform"))
    asked = LiftOptions.parse({name: given.pop(name) for name in LiftOptions.model_fields if name in given}, "lift")
    settings = read_settings(given, models_for_uplift)
    # Folds are fitted side by side, and their matrices are so narrow that more threads of BLAS mostly wait.
    with settings.applied(), threadpool_limits(1, "blas"), collected() as findings, progress("measuring lift"):
        result = _measure(data, asked, settings, findings, path)
    if report is not None:
        from adcast.report.lift import write_lift

        write_lift(_for_report(result), findings, located(report))
    return result


def _measure(data: Data, asked: LiftOptions, settings: Settings, findings: list[Finding], output: Path | None) -> Lift:
    """`findings` grows as the work goes on."""
    started = time.monotonic()
    experiment = read_experiment(data, asked, settings)
    arms, first = experiment.arms, experiment.outcomes[0]
    costs = costs_of(asked, arms, experiment.outcomes)
    checks = enforced(check_arms(experiment, asked.split), asked.force)

    can_adjust = experiment.has_traits and any(can_learn(one.values) for one in experiment.outcomes)
    fitter = CrossFitter.of(experiment, settings) if can_adjust else None
    outcomes = [adjusted(experiment, one, fitter, keep=one is first) for one in experiment.outcomes]
    for one in outcomes:
        checks += enforced(check_expectations(one.expected, one.outcome.name, arms, len(outcomes)), asked.force)
    effects = effects_of(arms, outcomes, not asked.adjust, costs, asked.value)
    verdict = verdict_on(effects, is_fair=all(check.passed is not False for check in checks))
    table = pl.DataFrame(effects, infer_schema_length=None).with_columns(pl.col(pl.Null).cast(pl.Float64))

    wants_audience = output is not None or asked.size is not None or asked.users is not None
    if not (fitter and outcomes[0].baselines):
        lack = (
            f"too few users differ in {quoted(first.name)}"
            if experiment.has_traits
            else "the table has no earlier traits"
        )
        result = Lift(table, verdict, checks, findings, f"There is no uplift model, since {lack}.")
        if wants_audience:
            raise AdcastError(f"cannot choose whom to treat, since {lack}")
        return result

    model, uplifts = learn_uplift(fitter, outcomes[0], arms.treatments)
    differences = differences_in_words(uplifts, first)
    value = asked.value or value_of(experiment.outcomes)
    audiences = UpliftAudiences(experiment, model, uplifts, costs, value, asked, settings)
    result = Lift(table, verdict, checks, findings, differences, _audiences=audiences)
    result.uplift = [_account(one, first.direction) for one in uplifts]
    result.responders = pl.DataFrame(responders(experiment, uplifts))
    if costs is not None and costs.any() and value is None and not wants_audience:
        note(f"to learn whom to treat at this cost, say what one {quoted(first.name)} is worth with --value")
    else:
        if costs is not None and value and not asked.value and first.kind != "money":
            note(f"each {quoted(first.name)} is taken to be worth {value:,.2f}, as in the test; or give --value")
        audience = audiences.choose(Stakes(size=asked.size), asked.users)
        result.targeting, result.power = audience.targeting, audience.power
        result.files = audience.write(output, asked.platform)
    told = [*findings, Finding("choice", f"scores are the uplift in {quoted(first.name)}")]
    told += [Finding("choice", line) for line in differences.splitlines()]
    result.model = Pipeline(model.with_findings(told).recording(seconds=time.monotonic() - started))
    return result


def _account(uplift: TreatmentUplift, direction: int) -> dict[str, Any]:
    found: dict[str, Any] = {"treatment": uplift.treatment, "users_differ": uplift.differs}
    found |= dict(zip(("area", "area_low", "area_high"), uplift.area, strict=True))
    curve = uplift_curve(uplift.held_out * direction, uplift.scores * direction)
    return found | {"learners": uplift.learners, "curve": curve}


def _for_report(result: Lift) -> dict[str, Any]:
    effects = result.effects.to_dicts()
    return summary_of(result) | {"table": for_people(effects)}


def summary_of(result: Lift) -> dict[str, Any]:
    """As plain values, with nothing about any one user. An endless limit is None, since JSON has no such number."""
    targeting = result.targeting and {name: value for name, value in vars(result.targeting).items() if name != "table"}
    finite = result.effects.with_columns(pl.col(pl.Float64).replace([np.inf], [None]))
    return {
        "verdict": result.verdict,
        "effects": finite.to_dicts(),
        "checks": [vars(check) for check in result.checks],
        "uplift_verdict": result.uplift_verdict,
        "uplift": result.uplift,
        "responders": result.responders.to_dicts(),
        "targeting": targeting,
        "findings": [vars(finding) for finding in result.findings],
    }
