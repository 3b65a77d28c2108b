"""The gate, `replay` and drift have the error rates that they claim, on data with no effect and with a plain one."""

import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train
from sklearn.metrics import log_loss, roc_auc_score

import adcast
from adcast.click.gate import Duel, failed_segments, verdict
from adcast.click.users import renumbered
from adcast.core.rows import Scored
from adcast.core.schema import Target
from adcast.metrics.gaps import Estimates
from adcast.metrics.scores import sigmoid
from adcast.report.replay import replay_verdict

START = 1_767_225_600
# Rows, the log-odds of a click, rows for each user, and the weight of a thinned non-click.
TRAFFIC = {"plain": (2000, -2, 1, 1), "rare": (800, -4, 1, 1), "users": (2000, -2, 40, 1), "thinned": (8000, -4, 1, 20)}


def duel_on(random, rows, shift, per_user, thinning, noises=(0.4, 0.4)):
    """Each model errs about each user. Users also differ in a way that neither knows."""
    users = np.arange(rows) // per_user

    def by_user(spread):
        return random.normal(0, spread, users[-1] + 1)[users]

    known = shift + by_user(0.7) + random.normal(0, 0.5, rows)
    labels = (random.random(rows) < sigmoid(known + by_user(0.5))).astype(np.float32)
    kept, weights = (labels > 0) | (random.random(rows) < 1 / thinning), np.where(labels > 0, 1.0, thinning)
    models = (Scored(sigmoid(known + by_user(noise))[kept], labels[kept], weights[kept]) for noise in noises)
    return Duel(*models, renumbered(users[kept]), Target("click"))


@pytest.mark.slow
def test_a_gaps_error_is_that_of_a_bootstrap_of_users():
    random = np.random.default_rng(0)
    duel = duel_on(random, 6000, -2, 20, 3)
    old, new = (Estimates.of(one, duel.users, duel.target) for one in (duel.champion, duel.challenger))

    def gaps(weights):
        both = [
            [
                metric(one.labels, one.scores, sample_weight=one.weights * weights)
                for metric in (roc_auc_score, log_loss)
            ]
            for one in (duel.champion, duel.challenger)
        ]
        return np.diff(both, axis=0)[0]

    found = [new.auc.less(old.auc), new.loss.less(old.loss)]
    assert [gap.value for gap in found] == pytest.approx(gaps(1))
    resampled = [gaps(random.poisson(1, duel.users.max() + 1)[duel.users]) for _ in range(120)]
    assert [gap.error for gap in found] == pytest.approx(np.std(resampled, axis=0), rel=0.2)


@pytest.mark.parametrize(
    "traffic", ["users", *(pytest.param(n, marks=pytest.mark.slow) for n in ("plain", "rare", "thinned"))]
)
def test_a_challenger_that_is_worse_by_just_the_margin_passes_one_time_in_twenty(traffic):
    random, noises = np.random.default_rng(0), (0.4, 0.55)
    margin = duel_on(random, 400_000, TRAFFIC[traffic][1], 1, 1, noises).harms["loss_added"].value
    verdicts = [verdict(duel_on(random, *TRAFFIC[traffic], noises), margin) for _ in range(300)]
    assert 0.02 < np.mean([one["loss_added"] <= margin for one in verdicts]) < 0.085
    assert not any(one["passed"] for one in verdicts if one["loss_added"] > margin)


def test_a_plainly_better_challenger_passes_unless_there_are_hardly_any_clicks():
    random = np.random.default_rng(0)
    assert all(verdict(duel_on(random, 4000, -2, 1, 1, (1.0, 0.1)), 0.005)["passed"] for _ in range(20))
    scores = [Scored(np.full(200, score), np.zeros(200), np.ones(200)) for score in (0.01, 0.001)]
    assert not verdict(Duel(*scores, np.arange(200), Target("click")), 0.005)["passed"]


def test_a_better_ranking_does_not_excuse_a_wrong_level():
    duel = duel_on(np.random.default_rng(0), 20_000, -3, 1, 1, (0, 0))
    blind = duel.champion.but(scores=np.full(20_000, duel.champion.labels.mean()))
    found = verdict(Duel(blind, duel.challenger.but(scores=0.75 * duel.challenger.scores), duel.users, duel.target), 0)
    assert found["loss_added"] < 0
    assert (found["passed"], found["miscalibrated"]) == (False, True)


@pytest.mark.parametrize(("traffic", "count"), [("plain", 5), ("plain", 40), ("users", 5), ("thinned", 10)])
def test_equal_models_seldom_fail_on_any_segment(traffic, count):
    random = np.random.default_rng(0)

    def fails(duel):
        segment = random.integers(count, size=duel.users.max() + 1)[duel.users]
        return bool(failed_segments(duel, [(n, np.flatnonzero(segment == n)) for n in set(segment)], 0.005, 0.05))

    assert sum(fails(duel_on(random, *TRAFFIC[traffic])) for _ in range(60)) <= 3


@pytest.fixture(scope="module")
def auction():
    """80 advertisers, of which `small` has the fewest rows. The new scores are better than the old."""
    random, count = np.random.default_rng(0), 40_000
    advertiser = np.where(
        np.arange(count) < 300, "small", np.char.add("a", random.integers(79, size=count).astype(str))
    )
    truth = random.normal(-2.3, 0.7, count)
    scores = {"old": sigmoid(truth + random.normal(0, 0.4, count) - 0.06), "new": sigmoid(truth)}
    return pl.DataFrame(
        {"advertiser": advertiser, "click": (random.random(count) < sigmoid(truth)).astype(int)} | scores
    )


@pytest.mark.parametrize(
    ("wrong", "fault"),
    [
        (pl.col("new") / 5, "mean score"),
        ((pl.col("new") * 3).clip(0, 0.99), "mean score"),
        (0.6 - pl.col("new"), "auc lost"),
    ],
)
def test_the_gate_names_a_segment_that_is_worse_however_small(auction, wrong, fault, run):
    auction.with_columns(new=pl.when(advertiser="small").then(wrong.clip(0.01)).otherwise("new")).write_csv("log.csv")
    out = run("compare log.csv --label click --models column:old,column:new --gate --by advertiser", status=1)[0]
    overall, segment = out.splitlines()[-2:]
    assert overall.startswith("gate failed: at worst, auc lost -0.0")
    assert segment.startswith("worse on small: ")
    assert fault in segment


def test_the_gate_passes_a_challenger_that_is_good_in_every_segment(auction):
    found = adcast.compare(auction, "click", models="column:old,column:new", gate=True, by="advertiser")
    assert (found["passed"], found["failed_segments"]) == (True, {})


@pytest.mark.slow
def test_the_gate_guards_the_level_of_amounts_which_a_few_large_ones_make_uncertain():
    random, segments = np.random.default_rng(0), [(n, np.arange(400 * n, 400 * (n + 1))) for n in range(20)]

    def failed(factor):
        means = random.lognormal(0, 0.5, 8000)
        labels = means * (random.random(8000) < 0.3) * random.lognormal(-0.5, 1, 8000) / 0.3
        old, new = (Scored(means * random.lognormal(0, 0.3, 8000), labels, np.ones(8000)) for _ in range(2))
        new.scores[:400] *= factor
        return list(failed_segments(Duel(old, new, np.arange(8000), Target("y", "regression")), segments, 0.005, 0.05))

    assert sum(bool(failed(1)) for _ in range(30)) <= 2
    assert sum(failed(factor) == [0] for factor in (0.2, 3) * 5) >= 9


@pytest.mark.parametrize("ignored", [(), pytest.param("user_id", marks=pytest.mark.slow)])
def test_copies_of_a_users_row_narrow_no_interval(ignored):
    log = click_log(1000).with_columns(user_id=pl.int_range(1000) % 200)
    models = [train(log, ignore=ignored), train(log.drop("price"), ignore=ignored)]
    later = click_log(300, seed=1).with_columns(user_id=pl.int_range(300))
    once, often = (adcast.compare(rows, models=models)["models"][1] for rows in (later, pl.concat([later] * 10)))
    assert often["auc_gap"] == pytest.approx(once["auc_gap"])


def test_saved_models_are_judged_under_the_same_weights_in_any_order():
    def weighed(seed):
        return click_log(1500, seed).with_columns(w=1.0 + 9 * (pl.col("price") > 1), v=2.0 - pl.col("click"))

    log, later = weighed(0), weighed(1)
    plain, by_w, by_v = (train(log, weight=name, ignore=[n for n in "wv" if n != name]) for name in (None, "w", "v"))

    def assert_judged_by(column, models, **options):
        found = sorted(line["auc"] for line in adcast.compare(later, models=models, **options)["models"])
        aucs = (roc_auc_score(later["click"], model.predict(later), sample_weight=later[column]) for model in models)
        assert found == pytest.approx(sorted(aucs))

    assert_judged_by("w", [plain, by_v], weight="w")
    assert_judged_by("v", [by_w, plain], weight="v")
    assert_judged_by("w", [plain, by_w])
    assert_judged_by("w", [by_w, plain])
    with pytest.raises(adcast.AdcastError, match="different weights, 'v', 'w'; choose with --weight"):
        adcast.compare(later, models=[by_w, by_v])


def test_options_of_training_may_be_repeated_for_saved_models_but_not_changed():
    model, later = train(click_log(500), ignore="noise"), click_log(500, seed=1)
    assert "group_auc" in adcast.compare(later, "click", models=[model], ignore="noise", group="ad")["models"][0]
    for options, message in (({"ignore": "price"}, "ignore is an option of training"), ({"label": "ad"}, "'ad'")):
        with pytest.raises(adcast.AdcastError, match=message):
            adcast.compare(later, models=[model], **options)


def test_no_model_is_ranked_on_rows_that_it_has_learned():
    log = click_log(1500).drop("truth").with_columns(time=START + 60 * pl.int_range(1500))
    found = adcast.compare(log, models=[train(log[:600]), train(log[:1000])])
    assert (found["rows"], found["tested_on"]) == (500, "the rows after 2026-01-01 16:39")
    with pytest.raises(adcast.AdcastError, match="learned from these rows, which flatters it"):
        adcast.compare(log, "click", models=[train(log), "lr"])


def stream(seed, rows=2000, change=None):
    """Labels are noise, unless from the middle on they follow the `ad`, or their `rate` doubles."""
    random = np.random.default_rng(seed)
    ad, later = random.integers(20, size=rows), np.arange(rows) > 0.4 * rows
    chance = np.where(later, {None: 0.2, "rate": 0.4, "ad": 0.05 + 0.3 * (ad % 2)}[change], 0.2)
    columns = {"ad_id": ad, "site_id": random.integers(30, size=rows), "time": START + 60 * np.arange(rows)}
    return pl.DataFrame(columns | {"click": (random.random(rows) < chance).astype(int)})


def replayed(log, **options):
    return replay_verdict(adcast.replay(log, "click", time="time", **{"models": "lr", "threads": 1} | options))


def test_replay_finds_no_difference_on_noise():
    assert [replayed(stream(seed))[:20] for seed in range(2)] == ["No difference found:"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"models": "lr,ffm"}, {"period": "20m"}])
def test_replay_finds_a_difference_on_noise_no_more_than_one_time_in_twenty(options):
    assert sum(not replayed(stream(seed), **options).startswith("No difference") for seed in range(60)) <= 5


@pytest.mark.parametrize(("change", "measure"), [("ad", "auc"), ("rate", "log_loss")])
def test_replay_finds_that_updates_follow_a_change(change, measure):
    assert replayed(stream(0, 6000, change)).startswith(f"Updates help: lr has a mean {measure}")


def test_a_replays_page_says_what_the_terminal_says(run):
    stream(0).with_columns(click=pl.when(pl.int_range(2000) >= 7).then("click")).write_csv("log.csv")
    out, errors = run("replay log.csv --label click --time time --models lr --report r.html")
    page = Path("r.html").read_text()
    assert out.splitlines()[-1] in page
    assert all("left out 7 rows with no label" in text for text in (errors, page))


def visits(seed, users, per_user, shift=0.0):
    """A returning crowd, with traits and tastes. `rare` has hundreds of values, and `flag` is seldom set."""
    crowd, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    traits = {f"trait{n}": crowd.normal(size=400) for n in range(8)} | {"flag": (crowd.random(400) < 0.03).astype(str)}
    traits |= {"city": crowd.integers(25, size=400).astype(str), "user_id": [f"u{n}" for n in range(400)]}
    traits["tastes"] = [[f"t{n}" for n in crowd.choice(40, 6, replace=False)] for _ in range(400)]
    rows = pl.DataFrame(traits)[random.choice(400, users, replace=False).repeat(per_user)]
    count = len(rows)
    own = {f"x{n}": random.normal(size=count) for n in range(20)} | {"price": random.normal(10 + shift, 1, count)}
    rare = pl.Series([f"r{n}" for n in random.integers(300, size=count)])
    return rows.with_columns(**own, rare=rare, click=random.random(count) < 0.3)


def drifted(rows, model):
    with warnings.catch_warnings(action="ignore"):
        return adcast.inspect(rows, against=model)["drifted"]


@pytest.mark.parametrize("ignored", [(), pytest.param("user_id", marks=pytest.mark.slow)])
def test_drift_is_quiet_on_few_rows_and_few_users_and_finds_a_plain_shift_in_them(ignored):
    model = train(visits(0, 300, 10), ignore=ignored)
    for users, per_user in ((20, 1), (100, 1), (15, 60), (60, 20)):
        assert [drifted(visits(seed, users, per_user), model) for seed in (1, 2)] == [[], []]
    for users, per_user in ((80, 1), (60, 20)):
        assert drifted(visits(5, users, per_user, shift=1), model) == ["price"]
    older = visits(6, 60, 20).with_columns(pl.col("trait0") + 1.5)
    assert drifted(older, model) == ["trait0"]
    assert "price" in drifted(visits(7, 60, 20, shift=1).with_columns(user_id=pl.lit("0")), model)


@pytest.mark.slow
@pytest.mark.parametrize(("users", "per_user"), [(10, 1), (40, 1), (300, 1), (12, 100), (40, 30)])
def test_drift_is_found_in_unchanged_rows_no_more_than_one_time_in_a_hundred(users, per_user):
    model = train(visits(0, 300, 10))
    found = (adcast.inspect(visits(seed, users, per_user), against=model)["columns"] for seed in range(1, 201))
    assert sum(any(column["drift"] or column["drifted"] for column in columns) for columns in found) <= 5


def test_drift_sees_a_new_value_among_many_rare_ones():
    model, later = train(visits(0, 300, 10)), visits(1, 300, 3)
    later = later.with_columns(rare=pl.when(pl.col("x0") > 0.8).then(pl.lit("new")).otherwise("rare"))
    assert drifted(later, model) == ["rare"]


def test_new_sessions_and_days_are_no_drift_but_ids_that_are_spelled_anew_are():
    def days(first, count):
        row = first * 1000 + np.arange(count * 1000)
        ids = {
            "visit": row // 20,
            "batch": row // 1000,
            "ad": np.random.default_rng(first).integers(200, size=len(row)),
        }
        named = {name: np.char.add(name, numbers.astype(str)) for name, numbers in ids.items()}
        return pl.DataFrame(
            named | {"time": START + 86.4 * row, "click": np.random.default_rng(0).random(len(row)) < 0.3}
        )

    model, later = train(days(0, 6)), days(6, 1)
    assert drifted(later, model) == []
    assert drifted(later.with_columns(pl.col("ad").str.to_uppercase()), model) == ["ad"]
    assert drifted(later.with_columns(visit=None), model) == ["visit"]


def test_drift_compares_the_traffic_that_weights_and_counts_stand_for():
    def traffic(seed):
        random = np.random.default_rng(seed)
        price = random.normal(size=30_000)
        return pl.DataFrame({"price": price, "click": random.random(30_000) < sigmoid(2 * price - 5)})

    def thinned(log):
        return log.filter(pl.col("click") | (pl.int_range(30_000) % 30 == 0)).with_columns(w=30 - 29 * pl.col("click"))

    model = train(thinned(traffic(0)), weight="w")
    assert drifted(traffic(1), model) == drifted(thinned(traffic(1)), model) == []
    assert drifted(thinned(traffic(1)).with_columns(w=1), model) == ["price"]

    shown = np.geomspace(2, 2000, 40).astype(int)
    report = pl.DataFrame({"ad": [f"a{n}" for n in range(40)], "shown": shown, "click": shown // 10})
    model = train(report := pl.concat([report] * 10), trials="shown")
    assert drifted(report, model) == []
    assert drifted(report.with_columns(pl.col("shown").reverse()), model) == ["ad"]
