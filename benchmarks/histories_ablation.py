"""What each part of the histories adds on the KuaiRand log: AUC on the latest quarter of the training rows.

python benchmarks/histories_ablation.py [LABEL...]

Features are made once, as `auto` plans them for the three labels. Each line is its LightGBM, on some of the columns.
"""

import sys
from dataclasses import replace

import lightgbm
import numpy as np
from harness import report
from histories import FOLDER, LABELS, options_for
from sklearn.metrics import roc_auc_score

from adcast.features.histories.logged import LoggedHistories
from adcast.training.folds import prepare
from adcast.training.options.settings import read_settings
from adcast.training.planning.plans import choose_plans
from adcast.training.reading import read_unchecked
from adcast.training.splitting import split

PARTS = {
    "no histories": "",
    "+ the user crossed with settings and kinds of item": "personal",
    "+ histories from the log": "logged",
    "+ ready-made histories: matches": "matches",
    "+ their lengths, shares and amounts": "summaries",
    "+ everyone's histories: popularity, appeal and tastes": "crowd",
}

settings = read_settings(options_for(LABELS) | {"valid_share": 0.25})
dataset = read_unchecked(FOLDER / "train.parquet", settings)
holdout = split(dataset, settings)
plan = choose_plans(dataset, holdout, settings)[0]
[fold] = prepare(dataset, holdout, plan, settings).validating
trees = next(candidate for candidate in plan.candidates if candidate.name == "lightgbm")
encoded = fold.encoded_for(trees)
labels = [rows.column(lambda chunk: chunk.outcomes).T.copy() for rows in (fold.train, fold.valid)]

part_of = {column.name: "personal" for column in fold.derived if column.crossed and "user_id" in column.sources}
for step in (step for step in plan.features if hasattr(step, "items")):
    own = replace(step, table=None).adds.numbers
    for column in step.derived:
        of_lists = "matches" if column.kind == "match" else "summaries" if column.name in own else "crowd"
        part_of[column.name] = "logged" if isinstance(step, LoggedHistories) else of_lists


def auc(parts: list[str], label: int) -> float:
    places = np.flatnonzero([part_of.get(name, "") in parts for name in encoded.space.value_names])
    train, valid = (batch.values.take(places, axis=1) for batch in (encoded.train, encoded.valid))
    options = {"objective": "binary", "metric": "auc", "num_leaves": 16, "lambda_l2": 10, "max_bin": 63, "verbose": -1}
    options |= {"feature_fraction": trees.options.feature_fraction, "min_data_in_leaf": trees.options.min_leaf}
    options |= {"bin_construct_sample_cnt": 20_000, "force_col_wise": True, "early_stopping_round": 30}
    rows = lightgbm.Dataset(train, labels[0][label], categorical_feature=[*range(encoded.space.category_count)])
    booster = lightgbm.train(options, rows, 500, [rows.create_valid(valid, labels[1][label])])
    return roc_auc_score(labels[1][label], booster.predict(valid))


table = []
for count, line in enumerate(PARTS, 1):
    parts = [*PARTS.values()][:count]
    table.append({"features": line} | {label: auc(parts, LABELS.index(label)) for label in sys.argv[1:] or LABELS})
report("Validation AUC", table)
