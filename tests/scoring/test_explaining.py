"""Reasons add up to the score, and are near the Shapley values that trying every set of columns gives."""

import itertools
import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train

from adcast.core.key_table import ABSENT
from adcast.scoring.scorer import Scorer

LOG = click_log(4000).drop("truth")
LATER = click_log(12, seed=1).drop("truth", "click")


def log_odds(model, rows):
    scores = model.predict(rows)
    return np.log(scores / (1 - scores))


def exact_shapley(score, rows, training, players, count=600):
    """(rows, players). A column outside a set takes values from training, drawn apart from those of other columns."""
    usual = pl.DataFrame([training[name].sample(count, shuffle=True, seed=at) for at, name in enumerate(players)])
    pairs = rows.join(usual, how="cross", suffix="'", maintain_order="left_right")
    sets = [own for size in range(len(players) + 1) for own in itertools.combinations(players, size)]
    mixed = pl.concat(pairs.select(**{n: n if n in own else f"{n}'" for n in players}) for own in sets)
    worth = dict(zip(map(frozenset, sets), score(mixed).reshape(len(sets), len(rows), count).mean(axis=2), strict=True))

    def value(name):
        gains = ((len(own), worth[own | {name}] - worth[own]) for own in worth if name not in own)
        return sum(gain / (len(players) * math.comb(len(players) - 1, size)) for size, gain in gains)

    return np.column_stack([value(name) for name in players])


def assert_near(found, exact, share):
    assert np.sqrt(np.mean((np.asarray(found) - exact) ** 2)) < share * np.sqrt(np.mean(exact**2))


@pytest.mark.parametrize(("name", "options"), [("lr", {}), ("ffm", {}), ("lightgbm", {"trees": 40})])
def test_effects_are_near_exact_shapley_values_and_add_up(name, options):
    model = train(LOG, name, **options)
    effects = model.explain(LATER)
    assert_near(effects, exact_shapley(lambda rows: log_odds(model, rows), LATER, LOG, effects.columns), 0.12)
    usual = log_odds(model, LATER) - effects.to_numpy().sum(axis=1)
    np.testing.assert_allclose(usual, usual[0], atol=1e-5)
    assert usual[0] == pytest.approx(log_odds(model, LOG).mean(), abs=0.06)


@pytest.mark.slow
def test_columns_that_only_act_together_share_the_credit_in_the_labels_unit():
    cells = np.random.default_rng(0).integers(2, size=(3000, 4))
    log = pl.DataFrame(np.array(["no", "yes"])[cells], ["a", "b", "c", "idle"], orient="row")
    log = log.with_columns(amount=20 + 100.0 * cells[:, :3].prod(axis=1))
    model = train(log, "lightgbm", label="amount", objective="regression", trees=150)
    rows = log.drop("amount").unique().sort(pl.all())
    effects = model.explain(rows)
    assert_near(effects, exact_shapley(model.predict, rows, log, effects.columns), 0.2)


@pytest.fixture(scope="module")
def feed():
    """Keen users like more of what they watch, the old click more, and so does anyone on a video that they know."""
    random, count = np.random.default_rng(0), 6000
    keenness, age = random.uniform(0.1, 0.9, 400), random.uniform(18, 70, 400).round(1)
    watched = [random.choice(60, random.integers(5, 25), replace=False) for _ in range(400)]
    liked = [own[random.random(len(own)) < keen] for own, keen in zip(watched, keenness, strict=True)]
    users = pl.DataFrame({"user_id": [f"u{n}" for n in range(400)], "age": age, "height": random.normal(170, 9, 400)})
    lists = {"watched": watched, "liked": liked}
    pasts = users.select("user_id", **{n: pl.Series([[f"v{v}" for v in own] for own in lists[n]]) for n in lists})
    videos = pl.DataFrame({"video_id": [f"v{n}" for n in range(60)], "length": random.uniform(-1, 1, 60)})
    user, video, slot = (
        random.integers(400, size=count),
        random.integers(60, size=count),
        random.integers(3, size=count),
    )
    knows = np.array([one in watched[who] for who, one in zip(user, video, strict=True)])
    truth = 3 * keenness[user] + age[user] / 25 + videos["length"].to_numpy()[video] + knows - 0.5 * slot - 3.5
    log = pl.DataFrame({"user_id": users["user_id"][user], "video_id": videos["video_id"][video], "slot": slot})
    log = log.with_columns(click=random.random(count) < 1 / (1 + np.exp(-truth)))
    joins = [(users, "user_id"), (pasts, "user_id"), (videos, "video_id")]
    return train(log, "lightgbm", join=joins, histories="watched:video_id,liked:video_id", trees=60), log.drop("click")


def test_a_key_and_its_joined_columns_add_up_to_the_keys_exact_shapley_value(feed):
    model, log = feed
    effects = model.explain(log[:40])
    totals = effects.select(
        user=pl.sum_horizontal("user_id", "age", "height", "watched", "liked"),
        video=pl.sum_horizontal("video_id", "length"),
        slot="slot",
    )
    assert_near(totals, exact_shapley(lambda rows: log_odds(model, rows), log[:40], log, log.columns), 0.2)


def test_joined_columns_get_their_own_credit_which_is_nothing_on_average(feed):
    model, log = feed
    effects = model.explain(log[:400])
    assert np.abs(effects.mean().row(0)).max() < 0.08
    sizes = effects.select(pl.all().abs().mean()).row(0, named=True)
    assert min(sizes["age"], sizes["liked"], sizes["length"]) > 2.5 * sizes["height"]


@pytest.mark.parametrize("user", [None, "a newcomer"])
def test_a_missing_user_gives_their_history_no_credit(feed, user):
    model, log = feed
    rows = log[:20].with_columns(user_id=pl.lit(user, pl.String)).to_dicts()
    effects = model.trained.explainer.effects(
        model.trained.parse([*rows, rows[0] | {"age": 69}, log.row(0, named=True)])
    )
    named = dict(zip(model.trained.explainer.names, effects.T, strict=True))
    assert not np.any([named[name][:20] for name in ("watched", "liked", "age", "height")])
    assert named["age"][20] > 0.2  # a cell that the row itself fills
    usual = log_odds(model, [*rows, rows[0] | {"age": 69}, log.row(0, named=True)]) - effects.sum(axis=1)
    np.testing.assert_allclose(usual, usual[0], atol=1e-5)


def test_no_impossible_row_is_scored(feed, monkeypatch):
    model, scored, extended = feed[0].trained, [], Scorer.extended
    monkeypatch.setattr(Scorer, "extended", lambda self, rows: scored.append(rows) or extended(self, rows))
    replace(model.explainer).effects(model.parse(feed[1][:20].to_dicts()))
    users = model.sides[0]
    for rows in scored:
        known = users.find(rows) != ABSENT
        stored = users.rows.number_column("age")[users.find(rows)]
        np.testing.assert_array_equal(rows.number_column("age")[known], stored[known])
        watched, liked = (rows.list_column(name) for name in ("watched", "liked"))
        assert np.isin(*(own.values + own.cells.astype(np.uint64) for own in (liked, watched))).all()
    assert sum(map(len, scored)) > 1000


@pytest.mark.slow
def test_a_history_built_from_the_log_is_credited_to_its_user():
    random, count = np.random.default_rng(0), 4000
    user, keenness = random.integers(80, size=count), random.uniform(0.05, 0.9, 80)
    log = pl.DataFrame({"who": user, "item": random.integers(30, size=count), "slot": random.integers(3, size=count)})
    timed = log.with_columns(click=random.random(count) < keenness[user], time=1_767_225_600 + 300 * np.arange(count))
    model = train(timed, "lightgbm", user="who", item="item", time="time", trees=40)
    rows = timed.drop("click")[-30:]
    effects = model.explain(rows)
    assert_near(effects, exact_shapley(lambda rows: log_odds(model, rows), rows, timed, effects.columns, 300), 0.25)
    assert np.corrcoef(effects["who"], keenness[user[-30:]])[0, 1] > 0.8


def test_tables_that_are_joined_in_a_chain_or_on_two_keys_add_up_and_pass_absence_to_the_first_key():
    ads = pl.DataFrame({"ad": [f"a{n}" for n in range(12)], "brand": [f"b{n % 4}" for n in range(12)]})
    brands = pl.DataFrame({"brand": [f"b{n}" for n in range(4)], "fame": [0.5, 1.5, 2.5, 3.5]})
    pairs = LOG.select("ad", "site_id").unique().sort(pl.all()).with_columns(fit=pl.int_range(60) % 7 / 3)
    model = train(LOG, "ffm", join=[(ads, "ad"), (brands, "brand"), (pairs, "ad,site_id")])
    rows = pl.concat([LATER, LATER[:1].with_columns(ad=pl.lit("new"))])
    effects = model.explain(rows)
    usual = log_odds(model, rows) - effects.to_numpy().sum(axis=1)
    np.testing.assert_allclose(usual, log_odds(model, LOG).mean(), atol=0.06)
    assert effects.select("brand", "fame", "fit").row(-1) == (0, 0, 0)
    assert effects["fame"][:-1].abs().min() > 0


def test_a_given_column_is_no_reason_and_sets_what_is_usual():
    ads = pl.DataFrame({"ad": [f"a{n}" for n in range(12)], "size": [n % 4 + 0.5 for n in range(12)]})
    model = train(LOG, "ffm", join={"ad": ads}).trained
    explainer = replace(model.explainer, given="ad")
    assert sorted(explainer.names) == ["noise", "price", "site_id", "tags"]
    rows = pl.concat(LOG[:600].with_columns(ad=pl.lit(ad)) for ad in ("a0", "a3"))
    means = explainer.effects(model.parse(rows.to_dicts())).reshape(2, 600, -1).mean(axis=1)
    assert np.abs(means).max() < 0.08
