import hashlib
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, click_log
from scipy.special import expit

import adcast
from adcast.audience.matching.directory import Directory
from adcast.audience.matching.people import find_people
from adcast.audience.quality import quality
from adcast.metrics.scores import group_auc

USERS = click_log(3000, shift=-2).with_columns(email=pl.format("User{}@Example.com", pl.int_range(pl.len())))
SEEDS = USERS.filter(click=1)["email"].head(120).to_list()
TABLE = USERS.drop("click", "truth")
QUICK = {"id": "email", "size": 200, "model": "lr", "folds": 3}


def test_an_audience_finds_hidden_customers_and_keeps_its_promises(run):
    TABLE.write_csv("users.csv")
    Path("seeds.txt").write_text("\n".join(SEEDS))
    USERS.sort("truth").tail(20).select("email").write_csv("out.csv")
    flags = "--id email --size 10% --exclude out.csv --keep ad --holdout 10% --explain --save m --report r.html"
    out, err = run("lookalike users.csv --seeds seeds.txt -o audience.csv", flags)
    audience = pl.read_csv("audience.csv")
    assert audience.columns[:3] == ["email", "score", "rank"]
    assert audience["rank"].to_list() == list(range(1, 301))
    assert audience["score"].is_sorted(descending=True)
    assert audience["holdout"].sum() == 30
    assert not set(audience["email"]) & {*SEEDS, *pl.read_csv("out.csv")["email"]}
    # By the users' true chances: the clicks that 300 of them happen to draw move the lift by 0.11 either way.
    found = audience.join(USERS, on="email")
    assert expit(found["truth"].to_numpy()).mean() > 2 * USERS["click"].mean()
    assert found["click"].mean() > 1.8 * USERS["click"].mean()
    assert audience["reason_1"].mode()[0] in ("ad", "price")
    assert "120 of 120" in err
    assert out.startswith("Someone in this audience of 300 is ")
    assert "recall" in out
    assert "price: up to" in Path("r.html").read_text()
    assert adcast.load("m").predict(TABLE.drop("email")).mean() == pytest.approx(120 / 3000, rel=0.3)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(SEEDS),
        "\ufeffE-mail address\r\n"
        + "\r\n".join(f" {seed.upper()} " for seed in SEEDS * 2)
        + "\r\nnobody@example.com\r\n\r\n",
        "sha\n" + "\n".join(hashlib.sha256(seed.lower().encode()).hexdigest().upper() for seed in SEEDS),
        "name;contact\n" + "\n".join(f"x;{seed}" for seed in SEEDS),
    ],
    ids=["bare", "untidy", "hashed", "table"],
)
def test_seeds_match_as_marketers_bring_them(text, tmp_path):
    (tmp_path / "seeds.csv").write_text(text)
    users = find_people(Directory(USERS.select("email")), tmp_path / "seeds.csv").users
    assert set(USERS["email"][users[users >= 0]]) == set(SEEDS)


def test_too_few_matches_is_an_error():
    with pytest.raises(adcast.AdcastError, match=r"3 of 4 distinct seeds are users.*'s\*+'"):
        adcast.lookalike(TABLE, [*SEEDS[:3], "stranger"], **QUICK)


def test_columns_that_give_the_seeds_away_are_left_out():
    seed, number = pl.col("email").is_in(SEEDS), pl.int_range(pl.len())
    marks = {
        "customer_no": pl.when(seed).then(number + 1000).otherwise(0),
        "tier": pl.when(seed).then(pl.lit("gold")).otherwise(pl.lit("none")),
        "bought_on": pl.when(USERS["click"] == 1).then(pl.date(2026, 1, 1) + pl.duration(days=number % 90)),
    }
    with pytest.warns(adcast.AdcastWarning, match="give the seeds away"):
        audience = adcast.lookalike(TABLE.with_columns(**marks), SEEDS, **QUICK)
    assert set(audience.left_out) == set(marks)
    assert audience.table.equals(adcast.lookalike(TABLE, SEEDS, **QUICK).table)


def test_random_seeds_are_not_memorised_and_get_a_warning():
    users = TABLE.with_columns(household=pl.format("h{}", pl.int_range(pl.len()) // 2))
    with pytest.warns(adcast.AdcastWarning, match="no different from everyone else"):
        audience = adcast.lookalike(users, USERS["email"].sample(200, seed=0), **QUICK, min_count=1)
    assert audience.quality[0]["auc"] == pytest.approx(0.5, abs=0.06)
    assert "no better than chance" in audience.verdict


def test_values_weigh_the_seeds():
    seeds = pl.concat(USERS.filter(ad=ad).head(40) for ad in ("a1", "a2")).select(
        "email", value=1 + 20 * (pl.col("ad") == "a2")
    )
    options = QUICK | {"size": 100, "keep": "ad"}
    assert set(adcast.lookalike(TABLE, seeds, value="value", **options).table["ad"]) == {"a2"}
    unnamed = seeds.with_columns(weight=pl.lit("heavy"))
    assert adcast.lookalike(TABLE, unnamed, **options).table.equals(
        adcast.lookalike(TABLE, seeds[:, 0], **options).table
    )


@pytest.mark.parametrize("seed_id", [None, "email"])
@pytest.mark.parametrize("people", [["ann.lee@example.org", "bob.ray@example.org"], ["C-70413", "C-81526"]])
def test_a_list_that_matches_nobody_is_not_shown(people, seed_id, tmp_path):
    (tmp_path / "seeds.txt").write_text("\n".join(people))
    with pytest.raises(adcast.AdcastError, match=r"0 of 2 distinct|has no column") as caught:
        adcast.lookalike(TABLE, tmp_path / "seeds.txt", seed_id=seed_id, **QUICK)
    assert not any(person[2:7] in str(caught.value) for person in people)


def test_nobodys_details_are_in_a_message_the_report_or_the_model(run):
    number = pl.int_range(pl.len())
    users = TABLE.with_columns(
        name=pl.format("Ann Lee{}", number % 1500),
        agent=pl.when(USERS["truth"] > -2).then(pl.lit("Bob Ray")).otherwise(pl.lit("Cy Fox")),
        customer=number + 7_300_100,
    )
    users.write_csv("users.csv")
    users.sample(6000, with_replacement=True, seed=0).select("customer", billed_to="name", to="agent").write_csv(
        "e.csv"
    )
    Path("seeds.txt").write_text("\n".join([*SEEDS, "zed.quill@example.org"]))
    flags = "--id customer --size 20 --model lr --set folds=2 --save m --report r.html -o a.csv"
    out, err = run("lookalike users.csv --events e.csv --seeds seeds.txt", flags)
    assert "1 are well formed, but not among the users" in Path("r.html").read_text()
    for shown in (out + err, Path("r.html").read_text(), Path("m").read_bytes().decode("latin-1")):
        assert not re.search(r"(?i)user\d+@|Ann Lee|Bob Ray|quill|\b730[0-3]\d{3}\b", shown)


def test_each_campaign_gets_its_own_audience():
    seeds = pl.concat(USERS.filter(ad=ad).head(count) for ad, count in (("a1", 60), ("a2", 15))).select(
        "email", campaign="ad"
    )
    table = adcast.lookalike(TABLE, seeds, id="email", size=50, keep="ad", folds=3, explain=True).table
    assert len(table) == 100
    assert "campaign" not in {*table["reason_1"], *table["reason_2"], *table["reason_3"]}
    assert (table["campaign"] == table["ad"]).mean() > 0.9


@pytest.mark.slow
def test_the_contests_folder_becomes_a_submission(run):
    run("simulate lookalike --layout contest --users 6000 --campaigns 3 -o sim")
    recipe = ROOT / "examples" / "tencent2018.toml"
    out, _ = run("lookalike sim --format tencent2018 --set trees=30 -o submission.csv --config", recipe)
    scores, truth = pl.read_csv("submission.csv"), pl.read_csv("sim/truth.csv")
    assert scores.columns == ["aid", "uid", "score"]
    assert scores[:, :2].equals(truth[:, :2])
    assert "group_auc" in out
    assert (
        group_auc(scores["score"].to_numpy(), truth["label"].to_numpy(), truth["aid"].to_numpy().astype(np.uint64))
        > 0.6
    )


def test_a_malformed_user_line_is_named(tmp_path):
    (tmp_path / "userFeature.data").write_text("uid 1|age 4|kw1 3 5\nuid 2|age four\n")
    with pytest.raises(adcast.AdcastError, match="line 2"):
        adcast.inspect(tmp_path / "userFeature.data")


def test_the_contests_real_joined_rows_are_read(shared_data):
    found = adcast.inspect(shared_data / "formats" / "tencent2018" / "joined.csv", format="tencent2018")
    kinds = {column["name"]: column["type"] for column in found["columns"]}
    assert (kinds["LBS"], kinds["kw1"], found["group"]) == ("category", "list", "aid")


@pytest.mark.parametrize("column", ["campaign_id", "Campaign Name", "campaign"])
def test_no_seed_is_in_an_audience_unless_campaigns_are_asked_for(column):
    seeds = pl.DataFrame({"email": SEEDS, column: ["spring", "autumn"] * 60})
    table = adcast.lookalike(TABLE, seeds, **QUICK).table
    assert len(table) == (400 if column == "campaign" else 200)
    assert not set(table["email"]) & set(SEEDS)


def test_lift_is_how_much_likelier_the_unknown_customers_are_in_the_audience():
    random = np.random.default_rng(0)
    scores = random.normal(size=200_000)
    is_customer = random.random(len(scores)) < expit(1.5 * scores - 2)
    is_seed = is_customer & (random.random(len(scores)) < 0.3)
    hidden = is_customer[~is_seed][np.argsort(-scores[~is_seed])]
    found = quality(scores[is_seed], scores[~is_seed], 5000, len(hidden))
    for part in found["sizes"]:
        assert part["lift"] == pytest.approx(hidden[: part["size"]].mean() / hidden.mean(), rel=0.06)
        assert part["lift_low"] < part["lift"] < part["lift_high"]
    lift = next(part["lift"] for part in found["sizes"] if part["size"] == 5000)
    assert found["verdict"].startswith(f"Someone in this audience of 5,000 is {lift:.1f} times as likely")
    assert "that falls to" in found["verdict"]
