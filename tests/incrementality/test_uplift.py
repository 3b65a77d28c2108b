import numpy as np
import polars as pl
import pytest
from browser import DESKTOP, PHONE, chromium, clipped, opened
from fastapi.testclient import TestClient
from sklearn.linear_model import LinearRegression, LogisticRegression

import adcast
from adcast import AdcastError
from adcast.core.ragged import Ragged
from adcast.core.rows import Batch, Space
from adcast.models.base import Task
from adcast.models.uplift.glm import BayesianGLM, GLMOptions
from adcast.serve import app

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")
TREATMENTS = ["coupon", "reminder"]
COSTS, VALUE = {"coupon": 2.0, "reminder": 0.5}, 40


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    adcast.simulate_lift(folder, 24_000)
    return folder


@pytest.fixture(scope="module")
def result(shop):
    outputs = {"output": shop / "list.csv", "platform": "google", "holdout": "10%", "report": shop / "lift.html"}
    found = adcast.lift(shop / "test.csv", "purchase", cost=COSTS, value=VALUE, folds=3, **outputs)
    found.model.save(shop / "uplift.model")
    return found


@pytest.fixture(scope="module")
def truth(shop):
    return pl.read_csv(shop / "truth.csv")


def test_traits_narrow_the_intervals_which_hold_the_truth(result, truth):
    for row in result.effects.to_dicts():
        assert row["low"] < truth[row["treatment"]].mean() < row["high"]
        assert row["high"] - row["low"] < 0.99 * 2 * 1.96 * row["plain_error"]


def test_the_model_has_each_users_uplift_for_each_treatment(result, shop, truth):
    uplifts = result.model.predict(shop / "test.csv")
    assert uplifts.columns == TREATMENTS
    for name, effect in zip(TREATMENTS, result.effects["effect"], strict=True):
        assert uplifts[name].mean() == pytest.approx(effect)
        assert (uplifts[name] - truth[name]).std() < 0.5 * truth[name].std()
    assert result.model.schema.inputs.names == ["channel", "months_away", "region", "past_spend"]
    assert [found["users_differ"] for found in result.uplift] == [True, True]
    strongest = result.responders.unique("treatment", keep="first", maintain_order=True)
    assert strongest["trait"].to_list() == ["past_spend", "months_away"]


def test_it_is_opened_scored_served_and_explained_like_any_model(result, shop, run, tmp_path):
    users = pl.read_csv(shop / "test.csv").head(30).drop("group", "purchase", "revenue", "email")
    expected, model, first = result.model.predict(users), adcast.load(shop / "uplift.model"), users.row(0, named=True)
    assert model.predict(users).equals(expected)
    assert model.predict(first) == pytest.approx(expected.row(0, named=True))
    users.write_csv("users.csv")
    run("predict", shop / "uplift.model", "users.csv --explain -o scores.csv")
    scores = pl.read_csv("scores.csv")
    assert scores["score_reminder"].to_numpy() == pytest.approx(expected["reminder"].to_numpy(), abs=1e-6)
    assert (scores["reason_1"].mode()[0], scores["reason_1_reminder"].mode()[0]) == ("past_spend", "months_away")
    assert "R-learner" in run("inspect", shop / "uplift.model")[0]
    assert "model of uplift" in run("evaluate", shop / "uplift.model", shop / "test.csv", status=2)[1]
    assert "model of uplift" in run("update", shop / "uplift.model", shop / "test.csv", status=2)[1]
    assert b"example.com" not in (shop / "uplift.model").read_bytes()
    with TestClient(app.create([shop / "uplift.model"], tmp_path, None)) as client:
        answer = client.post("/v1/models/uplift/predict", json={"rows": [first], "explain": True}).json()
    assert answer["scores_by_label"]["coupon"] == pytest.approx([expected["coupon"][0]])
    assert answer["reasons_by_label"].keys() == set(TREATMENTS)


def true_gain(table, truth):
    """For 1,000 users, over treating nobody."""
    chosen = table.cast({"user_id": pl.Int64}).join(truth, "user_id")
    gains = (VALUE * chosen.filter(treatment=name)[name] - COSTS[name] for name in TREATMENTS)
    return 1000 * sum(gain.sum() for gain in gains) / len(truth)


def test_the_gain_of_targeting_is_what_it_says(result, truth):
    targeting = result.targeting
    everyone = max(1000 * (VALUE * truth[name].mean() - COSTS[name]) for name in TREATMENTS)
    assert 0 < targeting.gain.low < true_gain(targeting.table, truth) - everyone < targeting.gain.high
    few = result.target(size="10%")
    assert len(few.table) == 2400
    assert few.over_random.low > 0
    assert f"would gain {-few.gain.estimate:,.0f} (" in few.verdict
    assert few.over_nobody.low < true_gain(few.table, truth) < few.over_nobody.high
    assert result.target(cost=50).verdict.startswith("Treat nobody")


def test_other_users_can_be_chosen_from(result, shop):
    users = pl.read_csv(shop / "test.csv").head(1000).drop("group", "purchase", "revenue")
    chosen = result.target(users=pl.concat([users, users.head(9)])).table
    expected = result.targeting.table.cast({"user_id": pl.Int64}).filter(pl.col("user_id") <= 1000)
    assert sorted(chosen.select("user_id", "treatment").rows()) == sorted(
        expected.select("user_id", "treatment").rows()
    )


def test_each_treatment_gets_an_upload_with_its_own_holdout(result, shop):
    for number, name in enumerate(TREATMENTS, 1):
        own = result.targeting.table.filter(treatment=name)
        assert len(pl.read_csv(shop / f"list-{number}-{name}.csv")) == (~own["holdout"]).sum()
        assert pl.read_csv(shop / f"list-{number}-{name}-test.csv")["holdout"].mean() == pytest.approx(0.1, abs=0.02)


def test_the_report_fits_a_desktop_and_a_phone(result, shop):
    with chromium() as browser:
        for width in (DESKTOP, PHONE):
            with opened(browser, (shop / "lift.html").as_uri(), width) as page:
                text = page.inner_text("body")
                assert clipped(page) == []
    for words in (*result.verdict.splitlines(), "Uplift curve of coupon", "Who responds to reminder: by months_away"):
        assert words in text


def test_users_who_do_not_differ_get_about_the_average(tmp_path):
    test = pl.read_csv(adcast.simulate_lift(tmp_path, 9000, effects="even")["test"]).filter(
        pl.col("group") != "reminder"
    )
    test = test.with_columns(
        pl.col("group").replace("coupon", "<b>$x$"), past_spend=pl.when(pl.col("user_id") % 5 > 0).then("past_spend")
    )
    found = adcast.lift(test, "purchase", folds=3, report=tmp_path / "lift.html")
    assert found.uplift_verdict.startswith("No difference between users was found")
    assert found.targeting.verdict.startswith("Treat everyone.")
    assert found.responders.is_empty()
    assert found.model.predict(test).std() < 0.01
    assert "<b>" not in (tmp_path / "lift.html").read_text()
    with pytest.raises(AdcastError, match="--value"):
        found.target(cost=1)


def test_against_churn_those_are_treated_whom_it_keeps():
    random = np.random.default_rng(0)
    monthly, treated = random.random((2, 1500)) < 0.5
    churned = random.random(1500) < 0.5 + treated * np.where(monthly, -0.35, 0.15)
    test = pl.DataFrame({"monthly": monthly, "treated": treated, "churned": churned})
    found = adcast.lift(test, "churned", cost=2, value=100, folds=3)
    assert sorted(found.targeting.table["row"]) == list(np.flatnonzero(monthly) + 1)
    assert found.targeting.over_nobody.low < 1000 * monthly.mean() * (35 - 2) < found.targeting.over_nobody.high
    assert found.uplift[0]["curve"]["gain"][-1] == pytest.approx(-found.effects["effect"].item())
    assert "'churned' is -" in found.uplift_verdict


def test_amounts_and_lists_have_uplift_too():
    random = np.random.default_rng(0)
    likes, treated = random.random((2, 3000)) < 0.5
    tags = [[f"t{n}" for n in random.choice(8, 2, replace=False)] + ["shoes"] * bool(own) for own in likes]
    spend = random.gamma(2, 5, 3000) + 8.0 * likes * treated
    test = pl.DataFrame({"tags": tags, "treated": treated, "spend": spend})
    assert adcast.lift(test, "spend", folds=3).model.predict(test) == pytest.approx(8.0 * likes, abs=2)


def test_traits_that_predict_the_arm_only_together_stop_it():
    random = np.random.default_rng(0)
    first, second = random.random((2, 3000)) < 0.5
    treated = random.random(3000) < np.where(first == second, 0.7, 0.3)
    test = pl.DataFrame(
        {"a": first, "b": second, "treated": treated, "y": (first == second) + random.normal(size=3000)}
    )
    with pytest.raises(AdcastError, match="together the traits predict the arm"):
        adcast.lift(test.with_columns(pl.col("y") + 0.3 * pl.col("a")), "y", folds=3)


@pytest.mark.parametrize("objective", ["binary", "regression"])
def test_with_a_strong_signal_the_linear_model_is_scikit_learns(objective):
    random, none = np.random.default_rng(0), Ragged.none(np.int32)
    codes, numbers = random.integers(3, size=8000), random.uniform(-2, 2, (8000, 2))
    line = np.array([-0.5, 0, 0.6])[codes] + numbers @ [0.4, -0.3]
    is_binary = objective == "binary"
    labels = (random.logistic(size=8000) < line if is_binary else line + 0.3 * random.normal(size=8000)).astype(
        np.float32
    )
    values = np.column_stack((codes, numbers)).astype(np.float32)
    batch = Batch(np.empty((8000, 0), np.int32), none, values, none, labels, np.ones(8000, np.float32))
    model = BayesianGLM(GLMOptions())
    model.fit(Task(batch, None, Space(value_names=("c", "x", "y"), category_count=1), objective))
    design = np.column_stack((np.eye(3)[codes], numbers))
    peer = (LogisticRegression() if is_binary else LinearRegression()).fit(design, labels)
    theirs = peer.decision_function(design) if is_binary else peer.predict(design)
    assert np.abs(model.predict(batch) - theirs).mean() < 0.03


@pytest.mark.slow
def test_tests_with_one_effect_for_all_are_seldom_said_to_differ(tmp_path):
    tests = (adcast.simulate_lift(tmp_path, 4000, effects="even", seed=seed)["test"] for seed in range(40))
    assert sum(any(one["users_differ"] for one in adcast.lift(test, "purchase").uplift) for test in tests) <= 3


@pytest.mark.slow
def test_hillstroms_effects_are_the_published_ones(shared_data):
    found = adcast.lift(
        shared_data / "experiments" / "hillstrom.csv.gz", outcome="visit", group="segment", control="No E-Mail"
    )
    assert found.effects["plain_effect"].to_list() == pytest.approx([0.183 - 0.106, 0.151 - 0.106], abs=0.001)
    assert {"conversion", "spend"}.isdisjoint(found.model.schema.inputs.names)
