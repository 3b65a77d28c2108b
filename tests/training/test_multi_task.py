"""Several labels in one model."""

import json
import pickle
import warnings

import duckdb
import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from helpers import assert_same_scores, click_log, read, saved_arrays, train
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import adcast
from adcast import AdcastError, AdcastWarning
from adcast.core.stream import Stream
from adcast.features.lists import Lengths
from adcast.features.out_of_fold import Timing
from adcast.features.target_encoding import TargetEncoding
from adcast.models.neural.model import Network
from adcast.scoring.value import formula
from adcast.serve.app import create
from adcast.training.multi_task.funnel import leaders_of
from adcast.training.options.settings import read_settings
from adcast.training.planning.plans import choose_plans
from adcast.training.splitting import split

LABELS = ["click", "purchase", "amount"]
SMALL = {"hidden": (16,), "tower": (8,), "experts": 2, "epochs": 6, "learning_rate": 0.01}


def shop_log(rows, seed):
    """A purchase only follows a click, and only a purchase has an amount."""
    log, random = click_log(rows, seed), np.random.default_rng([seed, 1])
    chance = 0.1 + 0.18 * (log["site_id"] - 570)
    return log.with_columns(
        time=1_770_000_000 + seed * 10**6 + 60 * pl.int_range(rows),
        purchase=log["click"] * (chance > random.random(rows)),
        truth=chance / (1 + np.exp(-log["truth"])),
    ).with_columns(amount=pl.when(purchase=1).then(500 + 40 * pl.col("price").log1p() + random.normal(0, 3, rows)))


LOG, LATER = shop_log(2500, 0), shop_log(1500, 1)
ROW = LATER.drop(*LABELS, "truth").row(0, named=True)


@pytest.fixture(scope="module")
def model():
    """With a network that all labels share, beside trees of their own."""
    options = {"members": "mmoe,lightgbm", "rates": "ad", "mmoe": SMALL, "lightgbm": {"trees": 40}}
    return train(LOG, "blend", label=LABELS, **options)


@pytest.fixture(scope="module")
def linear():
    return train(LOG, label=LABELS)


def test_each_label_is_learned_and_measured_on_the_rows_that_have_it(model):
    scores, metrics = model.scores(LATER), model.evaluate(LATER, by="site_id")
    assert scores.columns == ["score", "score_click", "score_purchase", "score_amount"]
    assert scores["score"].equals(scores["score_click"])
    purchase, amount = metrics["labels"]["purchase"], metrics["labels"]["amount"]
    assert metrics["auc"] == pytest.approx(roc_auc_score(LATER["click"], scores["score"]))
    assert purchase["auc"] == pytest.approx(roc_auc_score(LATER["purchase"], scores["score_purchase"]))
    assert purchase["auc"] > roc_auc_score(LATER["purchase"], LATER["truth"]) - 0.04
    assert purchase["calibration"] == pytest.approx(1, abs=0.15)
    bought = LATER.hstack(scores).filter(purchase=1)
    assert amount["rows"] == len(bought) == sum(part["rows"] for part in amount["by"].values())
    assert amount["rmse"] == pytest.approx(root_mean_squared_error(bought["amount"], bought["score_amount"]), rel=1e-4)
    assert amount["r2"] > 0.7


def test_every_way_of_scoring_agrees_and_reads_no_label(model, tmp_path):
    scores = model.scores(LATER)
    model.save(tmp_path / "m")
    for same in (adcast.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(same.scores(LATER.drop(LABELS)), scores, rtol=1e-5)
    for label in LABELS:
        np.testing.assert_allclose(model.predict(LATER, label=label), scores[f"score_{label}"], rtol=1e-5)
    assert model.scores(ROW) == pytest.approx(scores.row(0, named=True), rel=1e-5)
    assert model.predict(ROW) == pytest.approx(scores["score"][0], rel=1e-5)
    assert model.scores([]).shape == (0, 4)
    with pytest.raises(AdcastError, match="did you mean 'purchase'"):
        model.predict(ROW, label="purchse")


def test_a_label_gets_the_model_that_it_would_get_alone():
    together = train(LOG.drop("click"), label=["amount", "purchase"])  # with its click, a purchase would be capped
    alone = train(LOG.drop("click", "amount"), label="purchase")
    assert_same_scores(together.predict(LATER, label="purchase"), alone.predict(LATER))


def test_a_cycle_or_a_cross_that_shows_in_one_label_is_kept():
    random = np.random.default_rng(0)
    hours, (a, b) = np.arange(3000) // 6, random.integers(6, size=(2, 3000))
    log = pl.DataFrame({"time": 1_770_000_000 + 3600 * hours, "a": a, "b": b, "first": random.random(3000) < 0.4})
    log = log.with_columns(second=random.random(3000) < 0.1 + 0.3 * (hours % 24 < 8) + 0.4 * (a % 2 == b % 2))
    options = {"crosses": "found", "search": 2, "type": {"a": "category", "b": "category"}}
    choices = " ".join(train(log, label=["first", "second"], **options).record.choices)
    assert "a*b" in choices
    assert "left out weekday(time):" in choices


def test_one_label_in_a_list_is_one_label():
    one = train(LOG.drop("purchase", "amount"), label=["click"])
    assert one.scores(LATER).columns == ["score"]
    assert one.record.options["label"] == "click"
    assert "labels" not in one.evaluate(LATER) | adcast.inspect(one)


def counted(monkeypatch, owner, method):
    calls, original = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *given: calls.append(given) or original(*given))
    return calls


def test_shared_parts_are_fitted_saved_and_run_once(model, tmp_path, monkeypatch):
    model.save(tmp_path / "m")
    opened = adcast.load(tmp_path / "m").update(LATER)
    features, passes = counted(monkeypatch, TargetEncoding, "transform"), counted(monkeypatch, Network, "predict")
    opened.scores(ROW)
    assert (len(features), len(passes)) == (1, 1)

    fits, lengths = counted(monkeypatch, Network, "fit"), counted(monkeypatch, Lengths, "transform")
    work = []
    for labels in (LABELS[:2], LABELS):
        data = LOG[:600].drop(set(LABELS) - set(labels))
        train(data, "mmoe", label=labels, lengths="tags", **SMALL | {"epochs": 1})
        work.append((len(fits), len(lengths)))
        fits.clear(), lengths.clear()
    assert work[0] == work[1]
    assert work[0][0] == 2  # to validate, and then on all rows


@pytest.mark.parametrize("delay", [0, 7200])
def test_rates_of_each_label_match_sql(delay):
    log = LOG[:400].with_columns(pl.col("time") // 600 * 600)
    dataset = read(log.drop("truth"), label=LABELS)
    rates = TargetEncoding((("ad",),), Timing("time", delay), smoothing=5).for_labels(dataset.schema.targets)
    rows = rates.fit(dataset.rows).spool()
    numbered = log.with_row_index("n")  # noqa: F841
    for label, name, half in (
        ("click", "rate(ad)", 0.5),
        ("purchase", "rate(purchase by ad)", 0.5),
        ("amount", "rate(amount by ad)", 0),
    ):
        expected = duckdb.sql(f"""
            select (coalesce(sum(b.{label}) filter (a.ad = b.ad), 0)
                    + 5 * (coalesce(sum(b.{label}), 0) + {half}) / (count(b.{label}) + 1))
                   / (count(b.{label}) filter (a.ad = b.ad) + 5) as rate
            from numbered a left join numbered b on b.time < a.time and b.time <= a.time - {delay}
            group by a.n order by a.n""").fetchnumpy()["rate"]
        np.testing.assert_allclose(rows.number_column(name), expected.astype(float), rtol=1e-5)


@pytest.mark.parametrize("timing", [Timing("time"), None])
def test_no_label_reaches_the_features_of_its_own_row(timing):
    dataset = read(LOG[:300].drop("truth"), label=LABELS)

    def features_of_row_150(outcomes):
        rows = dataset.rows.spool()
        changed = rows.outcomes.copy()
        changed[150] = outcomes
        rates = TargetEncoding((("ad",),), timing).for_labels(dataset.schema.targets)
        return rates.fit(Stream(rows.but(outcomes=changed).chunks)).spool().numbers

    before, after = features_of_row_150([0, 0, np.nan]), features_of_row_150([1, 1, 900])
    np.testing.assert_allclose(before[150], after[150], rtol=1e-6)
    assert not np.allclose(before, after)


def test_one_labels_past_informs_another():
    """Purchases are too few to tell 300 ads apart, and clicks are not."""
    random = np.random.default_rng(0)
    ad = random.integers(300, size=9000)
    click = random.random(len(ad)) < random.beta(1, 2, 300)[ad]
    log = pl.DataFrame({"ad": [f"a{n}" for n in ad], "click": click, "buy": click & (random.random(len(ad)) < 0.08)})
    options = {"rates": "ad", "max_categories": 0, "trees": 60, "leaves": 4}
    both = train(log[:5000], "lightgbm", label=["click", "buy"], **options).evaluate(log[5000:])["labels"]["buy"]
    alone = train(log[:5000].drop("click"), "lightgbm", label="buy", **options).evaluate(log[5000:])
    assert both["auc"] > alone["auc"] + 0.05


def test_auto_gives_trees_the_other_labels_rates_of_single_columns():
    log = LOG[:600].with_columns(user=pl.format("u{}", pl.int_range(600) % 50))
    auto = train(log, "auto", label=LABELS, rates="ad*noise", search=0, trees=5)
    dataset = auto.trained.read(log)
    settings = read_settings(auto.record.options)
    for label, plan in zip(LABELS, choose_plans(dataset, split(dataset, settings), settings), strict=True):
        read_rates = {name for name in plan.candidates[-1].columns if name.startswith("rate")}
        own_cross = "rate(ad*noise)" if label == "click" else f"rate({label} by ad*noise)"
        assert read_rates == {"rate(user)", "rate(purchase by user)", "rate(amount by user)", own_cross}
    assert auto.evaluate(LATER.with_columns(user=None))["labels"]["purchase"]["auc"] > 0.6


def test_a_purchase_is_found_to_follow_a_click(model):
    assert "mmoe learns p(purchase) as p(click) x p(purchase | click)" in model.record.choices
    log = LOG.drop("truth").with_columns(
        hide=pl.int_range(pl.len()) % 7 == 0, again=pl.col("purchase") & (pl.col("price") > 1).cast(int)
    )
    dataset = read(log, label=["again", "click", "purchase", "hide", "amount"])
    assert [leaders_of(place, dataset) for place in range(5)] == [(2, 1), (), (1,), (), ()]


def test_sampled_negatives_leave_every_label_calibrated():
    options = {"members": "mmoe,lr", "mmoe": SMALL, "negatives": 0.4, "refit": False}
    sampled = train(LOG.drop("amount"), "blend", label=LABELS[:2], **options)
    for own in adcast.inspect(sampled)["labels"].values():
        assert [member["calibration"] for member in own["members"]] == pytest.approx([1, 1], abs=0.25)


def test_an_update_moves_every_label_and_leaves_the_old_model(model, tmp_path):
    model.save(tmp_path / "before")
    dearer = LATER.with_columns(pl.col("amount") + 100, pl.col("ad").replace({"a0": "new"}))
    more = pl.concat([dearer, shop_log(6000, 2).with_columns(pl.col("amount") + 100)])
    updated = adcast.Pipeline(model.trained).update(more)
    model.save(tmp_path / "after")
    assert saved_arrays(tmp_path / "after") == saved_arrays(tmp_path / "before")
    labels = updated.evaluate(shop_log(1000, 3).with_columns(pl.col("amount") + 100))["labels"]
    assert labels["amount"]["calibration"] == pytest.approx(1, abs=0.02)
    assert labels["purchase"]["auc"] > 0.72
    assert updated.evaluate(shop_log(99, 3).with_columns(ad=pl.lit("new")))["unseen"]["ad"] == 0
    record = adcast.inspect(updated)["labels"]["amount"]["updates"]
    assert (record[0]["before"]["rows"], record[0]["frozen"]) == (more["amount"].count(), ["lightgbm"])


def test_rows_that_all_lack_a_label_still_update_and_measure_the_others(model, tmp_path):
    unbought = LATER.filter(purchase=0)
    with pytest.warns(AdcastWarning, match="one class of 'purchase' only"):
        metrics = model.evaluate(unbought, by="ad", report=tmp_path / "page.html")
    assert metrics["labels"]["amount"] == {"rows": 0, "by": {}}
    assert "click: ROC" in (tmp_path / "page.html").read_text()
    updated = adcast.Pipeline(model.trained).update(unbought)
    assert np.isfinite(updated.scores(LATER).to_numpy()).all()
    assert updated.predict(ROW) != model.predict(ROW)


def test_a_label_that_is_not_known_yet_for_the_latest_rows_trains_without_validation():
    log = LOG.with_columns(purchase=pl.when(pl.int_range(pl.len()) < 2000).then("purchase")).drop("amount")
    with pytest.warns(AdcastWarning, match="'purchase' is trained with no validation"):
        late = train(log, label=["purchase", "click"])
    assert late.evaluate(LATER)["auc"] > 0.7
    assert adcast.inspect(late)["labels"]["click"]["validation"]["rows"] == 375


@pytest.mark.parametrize("options", [{"folds": 2}, {"valid": LATER}, {"early_stopping": False}], ids=list)
def test_every_kind_of_holdout(options):
    data = LOG.drop("time") if "folds" in options else LOG
    trained = train(data, "mmoe", label=LABELS, **SMALL | options)
    labels = trained.evaluate(shop_log(1000, 3))["labels"]
    assert labels["purchase"]["auc"] > 0.7
    assert labels["amount"]["r2"] > 0.3


def test_the_gate_needs_every_label(linear):
    rows = shop_log(3000, 2)
    shuffled = LOG.with_columns(pl.col("purchase").shuffle(0))
    found = adcast.compare(rows, models=[linear, train(shuffled, label=LABELS[::-1])], gate=True)
    assert {label: own["passed"] for label, own in found["labels"].items()} == {
        "click": True,
        "purchase": False,
        "amount": True,
    }
    assert not found["passed"]
    only_clicks = train(LOG.drop("purchase", "amount"))
    assert adcast.compare(rows, models=[only_clicks, linear], gate=True)["passed"]
    with pytest.raises(AdcastError, match="does not predict 'purchase', 'amount'"):
        adcast.compare(rows, models=[linear, only_clicks], gate=True)


def test_reasons_are_those_of_the_label(linear):
    def strongest(label):
        effects = linear.explain(LATER[:200], label=label).select(pl.all().abs().mean()).row(0, named=True)
        return sorted(effects, key=effects.get)[-3:]

    assert "site_id" in strongest("purchase")
    assert "site_id" not in strongest("click")


def test_rank_by_value(linear):
    candidates = [{"ad": "a3", "price": 0.5, "max bid": "2"}, {"ad": "a0", "price": 9.0}, {"ad": "a1", "max bid": 4}]
    context = ROW | {"max bid": 30}
    scores = linear.scores([context | candidate for candidate in candidates])
    for given_as in (
        candidates,
        iter(candidates),
        pl.DataFrame([context | one | {"max bid": bid} for one, bid in zip(candidates, (2, 30, 4), strict=True)]),
    ):
        values = linear.rank(context, given_as, value="'max bid' * score - price / 10")
        np.testing.assert_allclose(
            values, scores["score"].to_numpy() * [2, 30, 4] - np.array([0.5, 9, ROW["price"]]) / 10, rtol=1e-5
        )
    values = linear.rank(context, candidates, value="score_purchase * score_amount")
    np.testing.assert_allclose(values, scores["score_purchase"] * scores["score_amount"], rtol=1e-5)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("bid * score", "candidate 2 has no 'bid'"),
        ("cpc * score", "no column 'cpc'"),
        ("score * score_sale", "no column 'score_sale'.*scores are .*'score_purchase'"),
        ("amount * score", "write 'score_amount'"),
        ("price", "uses none of the model's scores"),
        ("score / 0", "candidate 1 is infinite"),
        ("score ** 2", "cannot read the value"),
        ("abs(score)", "cannot read the value"),
        ("bid x score", "cannot read the value"),
        ("score" + " + 1" * 100, "the limit"),
    ],
)
def test_a_value_that_cannot_be_worked_out_says_why(linear, value, message):
    with pytest.raises(AdcastError, match=message):
        linear.rank(ROW, [{"bid": 1}, {"bid": None}], value=value)


TERMS = st.recursive(
    st.sampled_from(["a", "b", "2", "0.5"]),
    lambda term: st.builds("({} {} -{})".format, term, st.sampled_from("+-*"), term),
    max_leaves=8,
)


@given(TERMS)
def test_a_formula_is_worked_out_as_python_would(text):
    columns = {"a": np.array([1.5, -2]), "b": np.array([3.0, 0.25])}
    np.testing.assert_allclose(formula(text).of(columns), eval(text, {}, columns))


def test_the_server_gives_every_label_and_orders_by_value(model, tmp_path):
    model.save(tmp_path / "shop.model")
    candidates = [{"ad": "a3", "bid": 0.01}, {"ad": "a0", "bid": 5}]
    with TestClient(create([tmp_path / "shop.model"], tmp_path)) as client:

        def ranked(**more):
            return client.post("/v1/models/shop/rank", json={"context": ROW, "candidates": candidates} | more)

        assert client.get("/v1/models/shop").json()["labels"] == LABELS
        plain, by_value = ranked().json(), ranked(value="bid * score_purchase", explain=True).json()
        assert ranked(value="bid * nothing * score").status_code == 422
        assert ranked(candidates=[], value="score").json()["scores_by_label"]["amount"] == []
    assert (plain["order"], by_value["order"]) == ([0, 1], [1, 0])
    expected = model.scores([ROW | candidate for candidate in candidates])
    for label in LABELS:
        np.testing.assert_allclose(plain["scores_by_label"][label], expected[f"score_{label}"], rtol=1e-5)
    np.testing.assert_allclose(by_value["values"], expected["score_purchase"].to_numpy() * [0.01, 5], rtol=1e-5)
    assert by_value["reasons"] == by_value["reasons_by_label"]["click"] != by_value["reasons_by_label"]["amount"]


def test_the_commands(run, tmp_path):
    LOG.drop("truth").write_csv(tmp_path / "log.csv")
    LATER[:300].write_csv(tmp_path / "later.csv")
    labels = "--label click --label purchase --label amount"
    assert "amount (an amount)" in run(f"train log.csv {labels} --model lr -o first")[0]
    run("train log.csv --like first -o m")
    run("predict m later.csv --explain -o scores.csv")
    scores = pl.read_csv("scores.csv")
    assert {"reason_1", "reason_3_purchase", "effect_1_amount"} <= set(scores.columns)
    np.testing.assert_allclose(scores[:, :4], adcast.load("first").scores("later.csv"), rtol=1e-5)
    assert run("evaluate m later.csv")[0].split()[:3] == LABELS
    assert run("update m later.csv")[0].startswith("click: before learning from 300 new rows")
    replayed = json.loads(run(f"replay log.csv {labels} --models lr --period 1d --json --report replay.html")[0])
    assert replayed[-1]["labels"]["purchase"]["updated"] != replayed[-1]["labels"]["purchase"]["frozen"]


def objectives(data, **declared):
    return [target.objective for target in read(data, **declared).schema.targets]


def test_each_labels_kind_follows_its_values(tmp_path):
    log = pl.DataFrame(
        {"x": [1.5, 2, 3] * 9, "a": ["Y", "n", None] * 9, "b": ["1,5", "0", "NA"] * 9, "c": [0, 1, 1] * 9}
    )
    assert objectives(log, label=["a", "b", "c"]) == ["binary", "regression", "binary"]
    assert objectives(log, label=["b", "c"], objective="quantile") == ["quantile", "binary"]
    assert objectives(log, label=["a", "c"], type={"c": "number"}) == ["binary", "regression"]
    late = np.zeros(70_000)
    late[-1] = 19.99
    pl.DataFrame({"x": np.arange(70_000) % 5, "a": np.arange(70_000) % 2, "b": late}).write_csv(tmp_path / "late.csv")
    assert objectives(tmp_path / "late.csv", label=["a", "b"]) == ["binary", "regression"]
    with pytest.warns(AdcastWarning, match="'c' is learned as an amount, since it holds 2"):
        adcast.inspect(log.with_columns(c=pl.Series([0, 1, 1] * 8 + [0, 1, 2])), ["a", "c"])


def test_the_first_label_may_come_from_a_log_of_clicks():
    log = LOG[:300].with_row_index("id").drop("truth", "amount")
    dataset = read(log.drop("click"), label=["click", "purchase"], clicks=(log.filter(click=1).select("id"), "id"))
    np.testing.assert_array_equal(dataset.cache.outcomes, log.select("click", "purchase"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": ["click", "Click"]}, "named twice"),
        ({"label": ["click", "purchse"]}, "did you mean 'purchase'"),
        ({"label": ["click", "noise"]}, "column 'noise'.*not a usual label"),
        ({"label": ["click", "amount"], "weight": "amount"}, "another role"),
        ({"label": ["click", "purchase"], "join": {"purchase": pl.DataFrame({"purchase": [1], "x": [2]})}}, "role"),
        ({"label": ["click", "purchase"], "trials": "site_id"}, "trials takes one label"),
        ({"label": ["click", "blank"]}, "no row .* has a label in 'blank'"),
        ({"label": ["click", "zero"]}, "'zero' has one class"),
        ({"label": list(map(str, range(33)))}, "the limit is 32"),
    ],
)
def test_labels_that_cannot_be_learned_say_why(options, message):
    with pytest.raises(AdcastError, match=message):
        train(LOG[:200].with_columns(blank=pl.lit(None, pl.Int8), zero=0), **options)


def suspects(data, label=None, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        adcast.inspect(data, label, **options)
    return {str(one.message).split("'")[1] for one in caught if "not known before the event" in str(one.message)}


def test_other_outcomes_are_warned_of_whatever_their_names():
    log = LOG.drop("truth").rename({"click": "a", "purchase": "b", "amount": "c"})
    assert suspects(log, "a") == {"b", "c"}
    assert suspects(log.drop("c"), "b") == {"a"}
    assert suspects(log.drop("b").fill_null(0), "c", objective="regression") == {"a"}
    assert suspects(log, ["a", "b", "c"]) == set()


def test_a_loosely_tied_outcome_is_told_by_its_name_and_honest_columns_pass():
    log, random = LOG.drop("truth", "purchase", "amount"), np.random.default_rng(0)
    loose = log["click"] * 0.1 + 0.02 > random.random(len(log))
    bot = (log["click"] == 0) & pl.Series(random.random(len(log)) < 0.1)
    assert suspects(log.with_columns(is_like=loose, liked_before=loose, member=loose, bot=bot), "click") == {"is_like"}


@pytest.mark.slow
def test_real_outcomes_are_warned_of_and_the_click_sets_raise_no_alarm(shared_data):
    kuairand = shared_data / "click" / "kuairand" / "train.parquet"
    assert suspects(kuairand, "long_view") == {"is_click", "is_like"}
    labels = {"avazu": "click", "flights": "dep_delayed_15min", "amazon": "ACTION", "adult": "over_50k"}
    for name, label in labels.items():
        assert suspects(shared_data / "click" / name / "train.csv.gz", label) == set()
    assert suspects(shared_data / "click" / "criteo" / "train.tsv.gz", format="criteo") == set()


def test_a_first_label_that_is_too_rare_does_not_cost_the_others_their_validation():
    log = click_log(1000).with_columns(buy=pl.int_range(1000) == 7)
    with pytest.warns(adcast.AdcastWarning):
        model = train(log, label=["buy", "click"])
    assert adcast.inspect(model)["labels"]["click"]["validation"]["auc"] > 0.65
