"""The compiled call against the general path, and against the scores that the released models were saved with."""

import copy
import json
import time
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import RELEASED, assert_same_scores, click_log, train

import adcast
from adcast.core.replay.native import CAN_REPLAY
from adcast.extend import Added, Feature, Layout, saved
from adcast.models.multi_task import TaskOutput
from adcast.models.neural import shared_fields

pytestmark = pytest.mark.skipif(not CAN_REPLAY, reason="tapes are replayed on Linux")

# Between them, every kind of kernel that scores.
TRACED = ["auto", "lr", "fm", "ffm", "hashed", "lightgbm", "xgboost", "regression", "finalmlp", "din", "mmoe"]
TRACED += ["histories", "outcomes"]


def released(name):
    path = RELEASED / "format-3" / f"{name}.model"
    return adcast.load(path), json.loads(path.with_suffix(".json").read_text())


@pytest.mark.parametrize("name", TRACED)
def test_single_rows_are_replayed_with_their_recorded_scores(name):
    model, recorded = released(name)
    trained, rows = model.trained, recorded["rows"]
    trained.score.record(trained.unjoined(rows[:1]))
    first_scores = np.reshape(recorded["scores"], (len(rows), -1))[:, 0]
    for row, score in zip(rows, first_scores, strict=True):
        parsed = trained.unjoined([row])
        replayed = trained.score.replayed(parsed)
        np.testing.assert_allclose(replayed, trained.score.general(parsed), rtol=1e-12)
        assert replayed[0, 0] == pytest.approx(score, rel=1e-4)


def test_the_default_model_never_goes_back_to_python():
    model, recorded = released("auto")
    for _ in range(3):
        model.predict(recorded["rows"][0])
    tape = model.trained.score.tapes[1]
    assert (tape.hits, tape.python_calls) == (2, 0)


@pytest.mark.parametrize("name", ["auto", "ffm", "finalmlp", "din", "features", "histories", "outcomes"])
@pytest.mark.parametrize("count", [2, 40, 140])
def test_ranking_equals_scoring_each_merged_row_whichever_columns_are_shared(name, count):
    model, recorded = released(name)
    rows, random = recorded["rows"], np.random.default_rng(count)
    for share in (0, 0.2, 0.5, 0.8, 1):
        own = [column for column in rows[0] if random.random() < share]
        context = rows[random.integers(len(rows))]
        picks = random.integers(len(rows), size=count)
        alone = np.array([model.predict(context | {column: row[column] for column in own}) for row in rows])
        candidates = [{column: rows[pick][column] for column in own} for pick in picks]
        np.testing.assert_allclose(model.rank(context, candidates), alone[picks], rtol=1e-5)


@pytest.mark.parametrize("name", ["finalmlp", "mmoe", "din", "deepfm"])
@pytest.mark.parametrize("own", [0, 1, 2], ids="{} fields vary".format)
def test_a_networks_graph_for_ranking_gives_the_same_scores(name, own, monkeypatch):
    monkeypatch.setattr(shared_fields, "_FEWEST_WEIGHTS", 0)
    model, recorded = released(name)
    scorer, rows = model.scorer, recorded["rows"]
    [member] = scorer.members
    network = member.model.network if isinstance(member.model, TaskOutput) else member.model
    batch = scorer.views[0].encode(scorer.extended(model.trained.parse(rows[:1] * 100)))
    batch.ids[:, :own] = np.random.default_rng(own).integers(network.space.size, size=(100, own))
    alone = np.concatenate([network.predict(batch.take(slice(row, row + 1))) for row in range(100)])
    monkeypatch.setattr(shared_fields, "_MOST_THAT_VARY", 2)
    np.testing.assert_allclose(network.predict(batch), alone, atol=1e-5)
    assert vars(network.session)["_ranking_session"] is not network.session._session


def test_a_later_candidates_keys_are_read_as_the_first_ones_are():
    model, recorded = released("ffm")
    context = recorded["rows"][0]
    expected = model.rank(context, [{"ad": "a1"}, {"ad": "a2"}, {"ad": "a1", "price": 99}])
    assert len(set(expected)) == 3
    assert_same_scores(model.rank(context, [{"ad": "a1"}, {"AD": "a2"}]), expected[:2])
    assert_same_scores(model.rank(context, [{"ad": "a1"}, {"ad": "a1", "Price": 99}]), expected[::2])


def test_updates_and_copies_have_tapes_of_their_own():
    model, later = train(click_log(500), "lr"), click_log(500, seed=1, shift=1.0)
    row = later.row(0, named=True)
    before = [model.predict(row) for _ in range(3)][-1]
    assert copy.deepcopy(model.trained.score).tapes == {}
    model.update(later)
    after = [model.predict(row) for _ in range(3)]
    assert after == pytest.approx([model.predict(later)[0]] * 3)
    assert after[0] != pytest.approx(before)


@saved("price_by_the_clock")
@dataclass
class PriceByTheClock(Feature):
    @property
    def adds(self):
        return Layout(numbers=("moved",))

    def transform(self, rows):
        return Added(numbers=rows.number_column("price").reshape(-1, 1) + time.time())


def test_a_users_own_feature_is_run_for_each_request(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0.0)
    model, row = train(click_log(500), "lr", features=[PriceByTheClock()]), click_log(1).row(0, named=True)
    before = [model.predict(row) for _ in range(3)][-1]
    monkeypatch.setattr(time, "time", lambda: -1000.0)
    assert model.predict(row) != pytest.approx(before)
