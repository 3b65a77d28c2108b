"""Models that are fitted by a team, whose members here are threads. test_cluster.py has real workers."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import click_log
from sklearn.metrics import log_loss, roc_auc_score
from stand_in import in_threads

from adcast.models.base import Task
from adcast.models.registry import model_class
from adcast.training import steps
from adcast.training.options.settings import read_settings


@pytest.fixture(scope="module")
def rows():
    settings = read_settings({"label": "click", "model": "blend", "members": "lr,lightgbm", "valid_share": 0.4})
    dataset = steps.read(click_log(10_000).drop("truth"), settings)
    holdout = steps.split(dataset, settings)
    [plan] = steps.choose_plans(dataset, holdout, settings)
    fold = steps.prepare(dataset, holdout, plan, settings).validating[0]
    return [fold.encoded_for(candidate) for candidate in plan.candidates]


def fitted(name, options, task, size):
    kind = model_class(name)

    def member(team):
        train, valid = (batch.take(np.arange(team.rank, len(batch), size)) for batch in (task.train, task.valid))
        model = kind(kind.options_type(**options))
        model.fit(replace(task, train=train, valid=valid, team=team))
        return model

    return in_threads(member, size)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lr", {"epochs": 4}),
        ("lr", {"epochs": 4, "optimizer": "ftrl"}),
        ("ffm", {"epochs": 4}),
        ("lightgbm", {"trees": 30, "leaves": 6, "learning_rate": 0.2}),
    ],
)
def test_a_team_ends_with_one_model_that_is_as_good_as_one_machines(name, options, rows):
    own = rows[name == "lightgbm"]
    labels, auc_gaps, loss_ratios = own.valid.label, [], []
    for seed in range(4 if name == "lightgbm" else 1):  # trees draw rows and columns, which moves their AUC by 0.003
        task = Task(own.train, own.valid, own.space, seed=seed)
        [alone], team = fitted(name, options, task, 1), fitted(name, options, task, 3)
        scores = team[0].predict(task.valid)
        for member in team[1:]:
            np.testing.assert_array_equal(member.predict(task.valid), scores)
        loss = log_loss(labels, 1 / (1 + np.exp(-scores)))
        assert min(entry["valid_loss"] for entry in team[0].history) == pytest.approx(loss, abs=1e-4)
        auc_gaps.append(roc_auc_score(labels, scores) - roc_auc_score(labels, alone.predict(task.valid)))
        loss_ratios.append(loss / min(entry["valid_loss"] for entry in alone.history))
    assert np.mean(auc_gaps) > -0.001
    assert np.mean(loss_ratios) < 1.002


def test_a_team_stops_together_when_the_first_members_time_is_up(rows):
    task = Task(rows[0].train, rows[0].valid, rows[0].space, deadline=0.0)
    first, second = fitted("lr", {}, task, 2)
    assert first.cut_short
    assert (first.cut_short, first.history) == (second.cut_short, second.history)
