"""What each feature family and each member adds to `auto`, in validation AUC on the five public sets."""

import math
from dataclasses import replace

from harness import CLICK_SETS, click_files, report

from adcast.metrics.scores import auc
from adcast.training.cross_validation import cross_validate
from adcast.training.ensemble import weigh_members
from adcast.training.folds import prepare
from adcast.training.options.settings import read_settings
from adcast.training.planning.plans import choose_plan
from adcast.training.reading import read
from adcast.training.splitting import split

FAMILIES = {
    "counts": lambda column: column.kind == "count",
    "rates": lambda column: column.kind == "rate",
    "crosses": lambda column: column.crossed,
}


def blended_auc(trials: list, folds, settings) -> float:
    held_out = weigh_members(trials, folds, settings).held_out
    return auc(held_out.scores, held_out.labels)


def without(family, trials: list, folds, settings) -> list:
    """Only trees read these columns, so only they are fitted again."""
    dropped = [column.name for column in folds.features.derived if family(column)]
    trees = [trial.candidate for trial in trials if trial.candidate.model == "lightgbm"]
    narrower = [replace(one, dense_columns=one.dense_columns.without(dropped)) for one in trees]
    return cross_validate(narrower, folds, settings, math.inf) + [
        trial for trial in trials if trial.candidate not in trees
    ]


changes = {}
for name, options in CLICK_SETS.items():
    settings = read_settings(options)
    dataset = read(click_files(name)[0], settings)
    holdout = split(dataset, settings)
    plan = choose_plan(dataset, holdout, settings)
    folds = prepare(dataset, holdout, plan, settings)
    trials = [trial for trial in cross_validate(plan.candidates, folds, settings, math.inf) if trial.fits]
    variants = {trial.candidate.name: [other for other in trials if other is not trial] for trial in trials}
    variants |= {title: without(family, trials, folds, settings) for title, family in FAMILIES.items()}
    whole = blended_auc(trials, folds, settings)
    for title, rest in variants.items():
        changes.setdefault(title, {"part": title})[name] = whole - blended_auc(rest, folds, settings)
    print(name, {title: round(row[name], 4) for title, row in changes.items() if name in row}, flush=True)
report("Validation AUC lost without each part; none where auto left the part out", list(changes.values()))
