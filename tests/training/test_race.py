"""How auto chooses its members: the race, and the limits on the dearest."""

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import adcast
from adcast.models.neural.trainer import Trainer
from adcast.models.trees.lightgbm import LightGBM
from adcast.training.budget import sampled_rows
from adcast.training.folds import prepare
from adcast.training.options.settings import read_settings
from adcast.training.planning.plans import choose_plan
from adcast.training.race import Race, Showing, heats_of
from adcast.training.reading import read
from adcast.training.splitting import split

SMALL_NETWORK = {"finalmlp": {"hidden": 32, "hidden2": 32}}


def planned(log, **options):
    settings = read_settings({"label": "click", "search": 0} | options)
    dataset = read(log, settings)
    holdout = split(dataset, settings)
    plan = choose_plan(dataset, holdout, settings)
    return {one.name: one for one in plan.candidates}, prepare(dataset, holdout, plan, settings)


def clicked(log, truth, seed=0):
    return log.with_columns(click=np.random.default_rng(seed).random(len(log)) < 1 / (1 + np.exp(-truth)))


def signed(rows):
    """Three columns of two values. No pair of them says anything of their product, so ffm cannot learn it."""
    signs = np.random.default_rng(3).choice([-1, 1], size=(rows, 3))
    return pl.DataFrame(signs, ["a", "b", "c"]).select(pl.format("v{}", name).alias(name) for name in "abc"), signs


@pytest.fixture(scope="module")
def course():
    """Candidates, a fold, and three parts of its validation rows' true log-odds: two large and one slight."""
    parts = np.random.default_rng(1).normal(size=(60_000, 3)) * [1, 0.7, 0.04]
    log = clicked(pl.DataFrame(parts, ["a", "b", "c"]), parts.sum(axis=1))
    candidates, folds = planned(log, valid_share=0.5)
    fold = folds.validating[0]
    return candidates, fold, parts[fold.valid.column(lambda rows: rows.index)].T


def race_of(course):
    candidates, fold, (known, _, _) = course
    return Race([candidates["lightgbm"], candidates["extra-trees"]], [Showing(known, 10)], fold)


def test_a_gain_is_the_loss_that_a_calibrated_blend_saves(course):
    race, (known, new, _) = race_of(course), course[2]
    labels = race.judge.labels

    def loss(*columns):
        inputs = np.column_stack(columns)
        return log_loss(labels, LogisticRegression(C=1e6).fit(inputs, labels).predict_proba(inputs))

    gain, error = race.judge.gain(Showing(0.7 * new + 3, 10), race.blend)
    assert gain == pytest.approx(1 - loss(known, new) / loss(known), rel=0.01)
    assert 0 < error < gain / 10


def test_of_two_that_add_the_same_the_better_stays(course):
    race, (known, new, _) = race_of(course), course[2]
    blurred = known + new + np.random.default_rng(2).normal(size=len(new))
    race.decide({"lightgbm": Showing(blurred, 10), "extra-trees": Showing(known + new, 10)}, 1 / 16, "early")
    assert (race.running, list(race.dropped)) == ([], ["lightgbm"])


def test_a_slight_gain_is_enough_on_a_sample_and_not_on_all_rows(course):
    race, (known, _, slight) = race_of(course), course[2]
    showings = {"lightgbm": Showing(known + 10 * slight, 10)}
    race.decide(showings, 1 / 64, "early")
    assert (race.running, race.dropped) == (["lightgbm"], {})  # and the one that showed nothing is not held to it
    race.finish(showings)
    assert list(race.dropped) == ["lightgbm"]


def test_samples_are_sized_by_their_events(monkeypatch):
    monkeypatch.setattr("adcast.training.race._FEWEST_ROWS", 100)
    monkeypatch.setattr("adcast.training.race._FEWEST_EVENTS", 50)
    for every, shares in ((2, [1 / 64, 1 / 16, 1 / 4]), (8, [1 / 16, 1 / 4]), (100, [])):
        log = click_log(8000).drop("truth").with_columns(click=pl.int_range(8000) % every == 0)
        candidates, folds = planned(log)
        assert [heat.share_of_rows for heat in heats_of(candidates["lightgbm"], folds)] == shares
    assert sampled_rows(folds.dataset, 0.5) == (80 + 7920 / 2, 80)
    assert not heats_of(planned(log, max_latency="1ms")[0]["finalmlp"], folds)


@pytest.mark.parametrize("trees_help", [False, True])
def test_trees_see_all_rows_only_where_they_add_to_the_blend(trees_help, monkeypatch):
    monkeypatch.setattr("adcast.training.race._FEWEST_ROWS", 1000)
    monkeypatch.setattr("adcast.training.race._FEWEST_EVENTS", 100)
    monkeypatch.setattr("adcast.training.planning.auto._FEWEST_ROWS_FOR_A_NETWORK", np.inf)
    seen, fit = [], LightGBM.fit
    monkeypatch.setattr(LightGBM, "fit", lambda model, task: seen.append(len(task.train)) or fit(model, task))
    log, signs = signed(80_000)
    truth = signs.prod(axis=1) if trees_help else signs[:, 0]
    model = train(clicked(log, truth), "auto", search=0, valid_share=0.5, feature_fraction=1)
    assert min(seen) == pytest.approx(40_000 / 64, rel=0.1)
    assert (max(seen) >= 40_000) == trees_help
    assert any(isinstance(member.model, LightGBM) for member in model.scorer.members) == trees_help


@pytest.fixture
def rates(monkeypatch):
    """The learning rate of each pass that a network makes."""
    passes, learn = [], Trainer.learn
    monkeypatch.setattr(Trainer, "learn", lambda one, *rest: passes.append(one.pace.rate) or learn(one, *rest))
    return passes


def test_a_network_that_adds_nothing_gets_two_epochs(rates, monkeypatch):
    monkeypatch.setattr("adcast.training.race._FEWEST_ROWS", 8000)
    values = np.random.default_rng(4).integers(4, size=8000)
    model = train(clicked(pl.DataFrame({"ad": [f"a{one}" for one in values]}), values - 1.5), "auto", **SMALL_NETWORK)
    assert "finalmlp was left out: after 2 epochs, it did not add enough to the blend" in model.record.choices
    assert len(rates) == 2


@pytest.mark.slow
def test_a_network_that_wins_is_kept_though_ffm_learns_nothing():
    log, signs = signed(5000)
    log = clicked(log, 3.0 * signs.prod(axis=1))
    model = train(log, "auto", search=0, leaves=2, valid_share=0.2, finalmlp={"batch_size": 32, "hidden": 32})
    assert max(model.scorer.members, key=lambda member: member.weight).name == "finalmlp"
    assert model.record.validation["auc"] > 0.9


def test_on_a_small_log_a_network_is_judged_by_a_whole_fit():
    """Two short epochs are fifty steps here, after which it has found nothing."""
    signs = np.random.default_rng(0).choice([-1, 1], size=(4000, 14))
    log = clicked(pl.DataFrame(np.where(signs > 0, "p", "q")), 1.5 * signs[:, :3].prod(axis=1) + 0.3 * signs[:, 3], 1)
    model = train(log, "auto", valid_share=0.2, refit=False)
    assert max(model.scorer.members, key=lambda member: member.weight).name == "finalmlp"


def test_held_out_rows_are_learned_at_the_lowered_rate(rates, monkeypatch):
    monkeypatch.setattr("adcast.training.budget._MOST_ROWS_TO_REFIT", 0)
    train(click_log(1000), "mlp", hidden=8, epochs=2, decay_after=1, batch_size=10)
    assert rates == pytest.approx([1e-3, 1e-4, 1e-4])


def test_dear_epochs_are_limited_unless_the_user_has_set_them(monkeypatch):
    log = click_log(2500).drop("truth")
    assert planned(log)[0]["finalmlp"].options.epochs is None
    monkeypatch.setattr("adcast.training.planning.limits._MOST_WORK", 1)
    limited, given = (planned(log, **options)[0]["finalmlp"].options for options in ({}, {"epochs": 9}))
    assert (limited.epochs, limited.decay_after, given.epochs, given.decay_after) == (3, (2,), 9, ())


def test_rare_values_give_way_to_keep_ffm_within_its_room(monkeypatch):
    monkeypatch.setattr("adcast.training.planning.limits._FACTOR_BYTES", 150 * 32)  # 150 ids of two fields
    monkeypatch.setattr("adcast.training.planning.limits._FACTOR_BYTES_FOR_A_ROW", 0)
    users = [f"u{user}" for user in range(400) for _ in range(10 if user < 100 else 3)]
    log = clicked(pl.DataFrame({"user_id": users}).with_columns(ad=pl.format("a{}", pl.int_range(1900) % 7)), 0.0)
    assert planned(log)[0]["ffm"].options.min_count == 4
    assert planned(log, min_count=2)[0]["ffm"].options.min_count == 2


def test_a_side_table_is_saved_small_and_whole(tmp_path):
    random = np.random.default_rng(6)
    traits = {f"t{place}": random.choice([-0.0, 0.5, 7.25, np.nan], 20_000) for place in range(10)}
    pl.DataFrame({"user_id": [f"u{user}" for user in range(20_000)]} | traits).write_parquet(tmp_path / "users.parquet")
    log = click_log(500).with_columns(user_id=pl.format("u{}", pl.int_range(500)))
    model = train(log, join=f"{tmp_path}/users.parquet:user_id")
    model.save(tmp_path / "m")
    before, after = (one.trained.sides[0].rows for one in (model, adcast.load(tmp_path / "m")))
    assert (before.numbers.tobytes(), before.keys.tobytes()) == (after.numbers.tobytes(), after.keys.tobytes())
    assert (tmp_path / "m").stat().st_size < before.numbers.nbytes / 2


@pytest.mark.slow
def test_a_dear_network_of_several_labels_is_fitted_once_and_then_updated(rates, monkeypatch):
    monkeypatch.setattr("adcast.training.planning.limits._MOST_WORK", 1)
    monkeypatch.setattr("adcast.training.ensemble.penalty", lambda fits, copies: 1 / len(fits))
    row = pl.int_range(2500)
    log = click_log(2500).with_columns(
        t=1_700_000_000 + 600 * row, user_id=row % 50, buy=pl.col("click") * (row % 3 > 0)
    )
    model = train(
        log, "auto", label=["click", "buy"], time="t", user="user_id", search=0, trees=5, hidden=8, batch_size=32
    )
    assert "mmoe" in [member.name for member in model.scorer.members]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4])
