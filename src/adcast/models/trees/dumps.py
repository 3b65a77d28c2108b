"""Reading what LightGBM and XGBoost write about their trees. Neither library is needed for it."""

import json
import math
import re
from typing import Any

import numpy as np

from adcast.core.arrays import Array, Doubles, Floats
from adcast.models.trees.forest import Forest, Missing

# LightGBM's `decision_type`: two flags, and above them what counted as missing in training.
_CATEGORICAL, _DEFAULT_LEFT, _NAN_IS_MISSING = 1, 2, 8
_WORD_BITS = 32
_DOWN = np.float32(-np.inf)


def lightgbm_forest(text: str) -> Forest:
    """From `Booster.model_to_string`."""
    sizes = _numbers(text, "num_leaves", np.int64) - 1
    kinds = _numbers(text, "decision_type", np.int64)
    has_set = kinds & _CATEGORICAL > 0
    missing = np.select(
        [has_set, kinds & _NAN_IS_MISSING == 0, kinds & _DEFAULT_LEFT > 0],
        [Missing.LEFT, Missing.AS_ZERO, Missing.LEFT],
        Missing.RIGHT,
    )
    children = np.column_stack([_numbers(text, side, np.int64) for side in ("left_child", "right_child")])
    children[has_set] = children[has_set, ::-1]  # LightGBM sends a set's codes to the left
    set_sizes = np.zeros(len(kinds), np.int64)
    set_sizes[has_set], codes = _lightgbm_sets(text)

    # The first tree holds the mean score too. Leaves lose less in float32 without it.
    leaves = _numbers(text, "leaf_value", np.float64)
    base = float(leaves[0])
    leaves[: sizes[0] + 1] -= base
    thresholds = _single_precision(_numbers(text, "threshold", np.float64))
    columns = _numbers(text, "split_feature", np.int64)
    return Forest(sizes, columns, thresholds, missing, children, set_sizes, codes, leaves.astype(np.float32), base)


def lightgbm_gains(text: str) -> Doubles:
    """Each column's summed split gain."""
    width = _numbers(text, "max_feature_idx", np.int64)[0] + 1
    gains = np.bincount(_numbers(text, "split_feature", np.int64), _numbers(text, "split_gain", np.float64), width)
    return gains.astype(np.float64)


def _lines(text: str, name: str) -> list[str]:
    return re.findall(f"\n{name}=(.*)", text)


def _numbers(text: str, name: str, dtype: type) -> Array:
    """Those of all trees, end to end."""
    return np.array(" ".join(_lines(text, name)).split(), dtype)


def _lightgbm_sets(text: str) -> tuple[Array, Array]:
    """The size of each set, and all their codes. A set is written as a run of words, with a bit for each code."""
    runs = [np.diff(np.array(line.split(), np.int64)) for line in _lines(text, "cat_boundaries")]
    lengths = np.concatenate([np.empty(0, np.int64), *runs])
    starts = _WORD_BITS * (np.cumsum(lengths) - lengths)
    words = _numbers(text, "cat_threshold", np.uint32).astype("<u4")
    bits = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
    owners = np.searchsorted(starts, bits, side="right") - 1
    return np.bincount(owners, minlength=len(starts)), bits - starts[owners]


def _single_precision(thresholds: Doubles) -> Floats:
    """Thresholds that part float32 values just as LightGBM does with these."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        return np.where(nearest > thresholds, np.nextafter(nearest, _DOWN), nearest)


def xgboost_forest(text: str) -> Forest:
    """From `Booster.save_raw("json")`."""
    learner = json.loads(text)["learner"]
    base = float(np.float32(learner["learner_model_param"]["base_score"].strip("[]")))
    if learner["objective"]["name"] == "binary:logistic":
        base = math.log(base / (1 - base))
    first, *rest = learner["gradient_booster"]["model"]["trees"]
    return Forest.total([_xgboost_tree(first, base), *map(_xgboost_tree, rest)])


def _xgboost_tree(tree: dict[str, Any], base: float = 0.0) -> Forest:
    """XGBoost numbers splits and leaves together, and holds a leaf's value in the place of a threshold."""
    children = np.column_stack((tree["left_children"], tree["right_children"]))
    is_split = children[:, 0] >= 0
    numbers = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split, dtype=np.int64))
    conditions = np.array(tree["split_conditions"], np.float32)
    set_sizes = np.zeros(len(children), np.int64)
    set_sizes[tree["categories_nodes"]] = tree["categories_sizes"]
    return Forest(
        sizes=np.array([is_split.sum()]),
        columns=np.array(tree["split_indices"])[is_split],
        thresholds=np.nextafter(conditions[is_split], _DOWN),  # XGBoost sends an equal value to the right
        missing=np.where(tree["default_left"], Missing.LEFT, Missing.RIGHT)[is_split],
        children=numbers[children[is_split]],
        set_sizes=set_sizes[is_split],
        codes=np.array(tree["categories"], np.int64),
        leaves=conditions[~is_split],
        base=base,
        absent_is_missing=True,
    )
