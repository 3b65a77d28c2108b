"""Programs keep working, and saved models keep opening. `released/record.py` adds to what is pinned."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors
from helpers import assert_same_scores, click_log
from released import record

import adcast
from adcast.models.registry import MODEL_NAMES

RELEASED = Path(__file__).parent / "released"
SAVED = sorted(RELEASED.glob("format-*/*.model"))
# Exposure models of these formats are fitted afresh as they open, and exposure/test_released.py checks them.
REFITTED = {*RELEASED.glob("format-[12]/exposure*.model")}
OUR_MODELS = [name for name in MODEL_NAMES if not name.startswith("tests-")]


def test_every_released_name_is_still_there_and_every_new_one_is_pinned():
    pinned, present = set((RELEASED / "interface.txt").read_text().splitlines()), set(record.interface())
    now_optional = {re.sub(r"=\S+", "", line) for line in present}  # a parameter may gain a default
    assert pinned - present - now_optional == set(), "these were promised"
    assert present - pinned == set(), "run tests/released/record.py"
    assert set(OUR_MODELS) <= {path.stem for path in SAVED}


@pytest.mark.parametrize("path", sorted({*SAVED} - REFITTED), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_model_gives_its_recorded_scores(path):
    recorded = json.loads(path.with_suffix(".json").read_text())
    np.testing.assert_allclose(record.scores(path, recorded["rows"]), recorded["scores"], rtol=1e-4)


@pytest.mark.parametrize("name", ["ffm", "finalmlp", "deepgbm", "features"])
def test_a_released_model_still_learns_and_explains(name):
    model = adcast.load(RELEASED / "format-1" / f"{name}.model")
    log = click_log(300, seed=3).with_columns(time=1_770_000_000 + pl.int_range(300))
    before = model.predict(log)
    assert not np.allclose(model.update(log).predict(log), before)
    assert model.explain(log[:2])["price"].is_finite().all()


def test_a_released_target_encoding_of_amounts_goes_on_at_its_own_scale():
    model = adcast.load(RELEASED / "format-2-1a8ec10" / "amounts.model")
    log = click_log(1000, seed=3)

    def mean_rate():
        return model.scorer.extended(model.trained.parse(log)).number_column("rate(ad)").mean()

    before = mean_rate()
    model.update(log)
    assert mean_rate() == pytest.approx(before, abs=0.2)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("format-*/*.pickle")), ids=lambda path: path.parent.name)
def test_a_pickled_estimator_gives_its_recorded_scores(path):
    recorded = json.loads(path.with_suffix(".json").read_text())
    estimator = pickle.loads(path.read_bytes())
    for same in (estimator, pickle.loads(pickle.dumps(estimator))):
        assert_same_scores(same.predict_proba(pl.DataFrame(recorded["rows"]))[:, 1], recorded["scores"])


def test_a_model_of_format_1_keeps_the_scale_of_its_label_when_saved_again(tmp_path):
    with safetensors.safe_open(RELEASED / "format-1" / "regression.model", "numpy") as file:
        before = json.loads(file.metadata()["manifest"])["fields"]["scaling"]["fields"]
    adcast.load(RELEASED / "format-1" / "regression.model").save(tmp_path / "m")
    after = adcast.load(tmp_path / "m").trained.outcomes[0]
    assert vars(after.standardisation) | {"negatives": after.sampling.share} == before | {"offset": 0}
