"""What each feature family and each member adds to `auto`, in validation AUC on the five public sets."""

from dataclasses import replace

import numpy as np
from harness import CLICK_SETS, click_files, report

from adcast.click.job import Job, settings_of
from adcast.metrics.scores import auc
from adcast.pipeline.blending import blend_weights

FAMILIES = {
    "counts": lambda name: name.startswith("count("),
    "rates": lambda name: name.startswith("rate("),
    "crosses": lambda name: "*" in name,
}


def blended(validation, fits: list) -> float:
    raw, truth = validation.held_out(fits)
    return auc(raw @ blend_weights(raw, truth.labels, truth.weights, validation.data.schema.target), truth.labels)


def without(validation, fits: list, family) -> list:
    """Only trees read these columns, so only they are fitted again."""
    trees = [own[0].candidate for own in fits if own[0].candidate.model == "lightgbm"]
    columns = trees[0].dense_columns.without(list(filter(family, trees[0].dense_columns.names)))
    validation.plan = replace(validation.plan, candidates=[replace(one, dense_columns=columns) for one in trees])
    return validation.run(0, np.inf, False) + [own for own in fits if own[0].candidate not in trees]


changes = {}
for name, options in CLICK_SETS.items():
    validation = Job.read(click_files(name)[0], *settings_of(None, options)).fitting().validation
    fits = validation.run(0, np.inf, False)
    variants = {own[0].candidate.name: [other for other in fits if other is not own] for own in fits}
    variants |= {title: without(validation, fits, family) for title, family in FAMILIES.items()}
    whole = blended(validation, fits)
    for title, rest in variants.items():
        changes.setdefault(title, {"part": title})[name] = whole - blended(validation, rest)
    print(name, {title: round(row[name], 4) for title, row in changes.items() if name in row}, flush=True)
report("Validation AUC lost without each part; none where auto left the part out", list(changes.values()))
