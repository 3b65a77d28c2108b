"""What learning three labels together adds, in validation AUC on KuaiRand with its user and video tables.

Words after the script's name choose among the lines, as in `outcomes_ablation.py extra-trees`.
"""

import math
import sys
import time
from dataclasses import replace

from harness import DATA, report

from adcast.features.target_encoding import TargetEncoding
from adcast.metrics.scores import auc
from adcast.training.cross_validation import cross_validate
from adcast.training.ensemble import weigh_members
from adcast.training.folds import prepare
from adcast.training.multi_task.folds import folds_by_label
from adcast.training.multi_task.networks import sharing_networks
from adcast.training.options.settings import read_settings
from adcast.training.planning.plans import choose_plans
from adcast.training.reading import read
from adcast.training.splitting import split

FOLDER = DATA / "click" / "kuairand"
LABELS = ["is_click", "long_view", "is_like"]
JOINS = [f"{FOLDER}/users.parquet:user_id", f"{FOLDER}/videos.csv.gz:video_id"]

settings = read_settings({"label": LABELS, "time": "time_ms", "join": JOINS})
dataset = read(FOLDER / "train.parquet", settings)
holdout = split(dataset, settings)
plans = choose_plans(dataset, holdout, settings)
shared, labels = folds_by_label(prepare(dataset, holdout, plans[0], settings), plans)
labels = sharing_networks(labels, shared, plans)
rates = next(step for step in shared.features.steps if isinstance(step, TargetEncoding))


def candidate_named(name: str, place: int = 0):
    return next(replace(one, on_trial=False) for one in plans[place].candidates if one.name == name)


def trees_with_own_rates(place: int):
    trees = candidate_named("extra-trees", place)
    others = [column for other in range(len(LABELS)) if other != place for column in rates.of_label(other)]
    return replace(trees, dense_columns=trees.dense_columns.without([column.name for column in others]))


def fitted(candidate, place: int, jointly: bool = True):
    folds = labels[place].unencoded()
    if not jointly:
        folds = replace(folds, validating=[replace(fold, fit_jointly=None) for fold in folds.validating])
    return cross_validate([candidate], folds, settings, math.inf)


def line(title: str, trials_of) -> dict:
    started, figures = time.process_time(), {}
    for place, label in enumerate(LABELS):
        held_out = weigh_members(trials_of(place), labels[place], settings.for_model("blend")).held_out
        figures[label] = auc(held_out.scores, held_out.labels)
    return {"model": title} | figures | {"processor seconds": round(time.process_time() - started)}


mmoe = candidate_named("mmoe")
without_funnel = replace(mmoe, options=mmoe.options.but(funnel=False))
variants = {
    "extra-trees, with its own label's rates": lambda place: fitted(trees_with_own_rates(place), place),
    "extra-trees, with the others' too": lambda place: fitted(candidate_named("extra-trees", place), place),
    "an mmoe for each label": lambda place: fitted(mmoe, place, jointly=False),
    "one mmoe for all, with no funnel": lambda place: fitted(without_funnel, place),
    "one mmoe for all": lambda place: fitted(mmoe, place),
}
if __name__ == "__main__":
    wanted = [title for title in variants if all(word in title for word in sys.argv[1:])]
    report("Validation AUC", [line(title, variants[title]) for title in wanted])
