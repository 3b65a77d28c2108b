"""Old trees and histories have today's shape once they are opened. `test_promises.py` checks their scores."""

import json

import numpy as np
import pytest
from helpers import RELEASED

import adcast
from adcast.core.keys import keys_of_values
from adcast.features.histories.logged import LoggedHistories


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_trees_of_format_1_are_saved_again_as_a_forest(name, tmp_path):
    old = RELEASED / "format-1" / f"{name}.model"
    recorded = json.loads(old.with_suffix(".json").read_text())
    adcast.load(old).save(tmp_path / "m")
    assert b"dumps" in old.read_bytes()
    assert b"dumps" not in (tmp_path / "m").read_bytes()
    np.testing.assert_allclose(adcast.load(tmp_path / "m").predict(recorded["rows"]), recorded["scores"], rtol=1e-4)


def test_items_saved_without_ages_stay_before_those_of_an_update():
    path = RELEASED / "format-2" / "histories.model"
    model, row = adcast.load(path), json.loads(path.with_suffix(".json").read_text())["rows"][0]

    def seen():
        [feature] = [step for step in model.scorer.features.steps if isinstance(step, LoggedHistories)]
        lists = feature.past.with_ages(keys_of_values([row["user"]]), len(feature.lists))
        return lists.select(np.array([0]))

    before = seen()
    assert len(before.values) and np.isinf(before.weights).all()
    model.update([row | {"ad": "fresh", "time": row["time"] + 60}])
    np.testing.assert_array_equal(seen().values, [*before.values, *keys_of_values(["fresh"])])
