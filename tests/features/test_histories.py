"""Histories against SQL, the ways in which the future could leak into them, and their life in a model."""

import itertools
import warnings
from dataclasses import dataclass

import duckdb
import numpy as np
import polars as pl
import pytest
from helpers import assert_same_scores, train
from hypothesis import given
from hypothesis import strategies as st

import adcast
from adcast.core.ragged import Ragged
from adcast.core.rows import Rows
from adcast.core.stream import Stream
from adcast.extend import Added, Feature, Layout, saved
from adcast.features.histories import distinct, past
from adcast.features.histories.distinct import DistinctHistories
from adcast.training.options.settings import read_settings
from adcast.training.planning.histories import with_histories
from adcast.training.planning.plans import choose_plan
from adcast.training.planning.survey import Survey
from adcast.training.reading import read_unchecked
from adcast.training.splitting import split

USERS, ITEMS, BRANDS = 60, 40, 5
PRODUCTS = pl.DataFrame(
    {
        "item": [f"i{n}" for n in range(ITEMS)],
        "brand": [f"b{n % BRANDS}" for n in range(ITEMS)],
        "tags": [[f"t{n % 3}", f"t{3 + n % 4}"][: n % 3] for n in range(ITEMS)],
        "price": [None if n == 7 else 1.5 + n * 7 % 23 for n in range(ITEMS)],
    }
)
TREES = {"model": "lightgbm", "trees": 30, "leaves": 4}


def shop_log(rows=500, seed=0, users=USERS, start=0):
    """Each user clicks mostly on one brand. Times repeat, and are in no order."""
    random = np.random.default_rng(seed)
    user, item = random.integers(users, size=rows), random.integers(ITEMS, size=rows)
    click = random.random(rows) < np.where(user % BRANDS == item % BRANDS, 0.9, 0.15)
    ids = {"user": [f"u{n}" for n in user], "item": [f"i{n}" for n in item]}
    return pl.DataFrame(ids | {"t": start + random.integers(100, size=rows), "click": click.astype(int)})


def lists_from(log):
    by_user = log.sort("t", maintain_order=True).group_by("user", maintain_order=True)
    return by_user.agg(seen="item", bought=pl.col("item").filter(click=1))


def planned(log, **options):
    settings = read_settings({"label": "click", "time": "t", "model": "lr", "join": {"item": PRODUCTS}} | options)
    dataset = read_unchecked(log, settings)
    survey = with_histories(Survey(dataset, split(dataset, settings), settings))
    return [step.with_tables(dataset.sides) for step in survey.histories], dataset


def columns_of(log, **options):
    """Fitted in small chunks, whose edges must not matter."""
    [feature], dataset = planned(log, **options)
    whole = dataset.rows.spool()
    rows = feature.fit(Stream(lambda: whole.chunks(64))).spool()
    return {name: rows.number_column(name) for name in feature.adds.numbers}


ORACLE = """
WITH aged AS (
    SELECT *, row_number() OVER (PARTITION BY n, list ORDER BY place DESC) AS age,
        row_number() OVER (PARTITION BY n, list, item ORDER BY place DESC) AS repeat
    FROM ({entries}) QUALIFY age <= {length}
), entries AS (
    SELECT e.*, price, (o.n IS NOT NULL)::INT AS mark FROM aged e LEFT JOIN products USING (item)
    LEFT JOIN aged o ON (o.n, o.list, o.item, o.repeat) = (e.n, 1, e.item, e.repeat) AND e.list = 0
), traits AS (
    SELECT item, 'item' AS trait, item AS value FROM products UNION ALL SELECT item, 'brand', brand FROM products
    UNION ALL SELECT item, 'tags', unnest(tags) FROM products
), pairs AS (
    SELECT e.*, a.trait FROM entries e JOIN log USING (n) JOIN traits a ON a.item = log.item
    JOIN traits b ON (b.item, b.trait, b.value) = (e.item, a.trait, a.value)
)
SELECT {columns} FROM log a LEFT JOIN products p USING (item) ORDER BY n
"""


def oracle(log, names, entries, length, usual=0.0, **tables):
    """`entries` gives (n, list, place, item) for the whole history of each row n."""
    seen, bought = names

    def over(table, select, which, more=""):
        return f"(SELECT {select} FROM {table} e WHERE e.n = a.n AND list = {which} {more})"

    columns = {}
    for trait in ("item", "brand", "tags"):
        own = f"AND trait = '{trait}'"
        for which, name in enumerate(names):
            columns[f"matches({trait} in {name})"] = over("pairs", "count(*)", which, own)
            columns[f"nearness({trait} in {name})"] = over("pairs", "coalesce(1 / min(age), 0)", which, own)
        at_the_usual_share = f"{over('pairs', 'count(*)', 0, own)} * {over('entries', 'avg(mark)', 0)}"
        surplus = f"{over('pairs', 'sum(mark)', 0, own)} - {at_the_usual_share}"
        columns[f"affinity({trait} in {bought})"] = (
            f"coalesce(({surplus}) / {over('pairs', 'count(*) + 2', 0, own)}, 0)"
        )
    for which, name in enumerate(names):
        columns[f"length({name})"] = over("entries", "count(*)", which)
        columns[f"median(price in {name})"] = over("entries", "median(e.price)", which)
        columns[f"rank(price in {name})"] = over("entries", "avg((e.price < p.price)::INT)", which)
    lengths = over("entries", f"count(*) + 2 * {usual}", 1), over("entries", "count(*) + 2", 0)
    faded = "coalesce(sum(0.85 ** (age - 1) {}), 0)".format
    columns |= {
        f"share({bought} of {seen})": over("entries", f"(coalesce(sum(mark), 0) + 2 * {usual}) / (count(*) + 2)", 0),
        f"recent share({bought} of {seen})": over("entries", f"({faded('* mark')} + {usual}) / ({faded('')} + 1)", 0),
        f"length({bought} per {seen})": " / ".join(lengths),
    }
    query = ORACLE.format(entries=entries, length=length, columns=", ".join(columns.values()))
    with duckdb.connect(config={"threads": 1}) as connection:
        for name, table in {"log": log.with_row_index("n"), "products": PRODUCTS, **tables}.items():
            connection.register(name, table)
        return dict(zip(columns, np.array(connection.execute(query).fetchall(), np.float64).T, strict=True))


def assert_same_columns(found, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(("delay", "length"), [(0, 100), (7, 4)])
def test_histories_from_the_log_match_sql(delay, length):
    log = shop_log(300, users=12).with_columns(user=pl.when(pl.col("t") != 50).then("user"))
    entries = f"""SELECT a.n, list, b.t * 1000 + b.n AS place, b.item FROM log a, log b, range(2) lists(list)
        WHERE a.user = b.user AND b.t < a.t AND b.t <= a.t - {delay} AND b.click >= list"""
    found = columns_of(log, user="user", delay=delay, history_length=length)
    expected = oracle(log, ("past_item", "past_item_click"), entries, length)
    assert found.keys() == expected.keys()
    assert_same_columns(found, expected)


def test_histories_from_a_table_match_sql_and_a_loop():
    log, lists = shop_log(200), lists_from(shop_log(600, seed=1, users=USERS - 5))
    entries = " UNION ALL ".join(
        f"SELECT n, {which} AS list, generate_subscripts({name}, 1) AS place, unnest({name}) AS item "
        "FROM log JOIN lists USING (user)"
        for which, name in enumerate(("seen", "bought"))
    )
    usual = lists["bought"].list.len().sum() / lists["seen"].list.len().sum()
    found = columns_of(log, join=[(PRODUCTS, "item"), (lists, "user")])
    assert_same_columns(found, oracle(log, ("seen", "bought"), entries, 100, usual, lists=lists))

    seen, bought = (
        np.array([[own.count(item) for item in PRODUCTS["item"]] for own in lists[name].to_list()])
        for name in ("seen", "bought")
    )
    of_users = np.zeros(len(lists))
    for _ in range(3):
        of_items = (bought - seen * (usual + of_users[:, None])).sum(axis=0) / (seen.sum(axis=0) + 10)
        of_users = (bought - seen * (usual + of_items)).sum(axis=1) / (seen.sum(axis=1) + 3)
    item = log["item"].str.slice(1).cast(int).to_numpy()
    keenness = log["user"].replace_strict(lists["user"], of_users, default=0.0).to_numpy()
    expected = {
        "popularity(item in seen)": seen.sum(axis=0)[item],
        "popularity(item in bought per seen)": ((bought.sum(axis=0) + 3 * usual) / (seen.sum(axis=0) + 3))[item],
        "appeal(item in bought)": usual + of_items[item],
        "keenness(bought)": keenness,
        "expected(item in bought)": usual + of_items[item] + keenness,
    }
    assert_same_columns(found, expected)


def test_likeness_is_high_for_items_that_the_same_users_have():
    lists = lists_from(
        shop_log(4000, seed=1).filter(
            pl.col("user").str.slice(1).cast(int) % 2 == pl.col("item").str.slice(1).cast(int) % 2
        )
    )
    log = shop_log(300)
    likeness = columns_of(log, join=[(lists.drop("bought"), "user")])["likeness(item to seen)"]
    alike = (log["user"].str.slice(1).cast(int) % 2 == log["item"].str.slice(1).cast(int) % 2).to_numpy()
    assert likeness[alike].min() > 0.3 > np.abs(likeness[~alike]).max()


@pytest.mark.parametrize("joined", [True, False])
@pytest.mark.parametrize("delay", [0, 10])
def test_changing_later_rows_changes_no_earlier_row(delay, joined):
    log, other = shop_log(), shop_log(seed=1).drop("t")
    is_later = pl.col("t") >= 60
    changed = log.with_columns(
        pl.when(is_later).then(other[name]).otherwise(name).alias(name) for name in other.columns
    )
    relabelled = log.with_columns(click=pl.when(is_later).then(1 - pl.col("click")).otherwise("click"))

    def columns(rows):
        own = {} if joined else {"join": (), "item": "item"}
        rows = rows if joined else rows.join(PRODUCTS, "item", maintain_order="left")
        return np.column_stack([*columns_of(rows, user="user", delay=delay, **own).values()])

    before, times = columns(log), log["t"].to_numpy()
    np.testing.assert_array_equal(columns(changed)[times < 60], before[times < 60])
    blind, after = times < 60 + max(delay, 1), columns(relabelled)  # to those labels, their own among them
    np.testing.assert_array_equal(after[blind], before[blind])
    assert not np.array_equal(after[~blind], before[~blind], equal_nan=True)


@given(
    st.lists(st.lists(st.lists(st.integers(1, 3), max_size=4), min_size=2, max_size=2), min_size=1), st.integers(1, 4)
)
def test_rows_share_a_history_only_if_its_latest_items_are_the_same(rows, length):
    values = np.array([item for row in rows for cell in row for item in cell], np.uint64)
    lists = Ragged.of(values, np.ones(len(values), np.float32), np.array([[*map(len, row)] for row in rows]))
    found, latest = (
        DistinctHistories.among(lists, np.arange(2), length),
        [[cell[-length:] for cell in row] for row in rows],
    )
    assert len(found.lists.lengths) == len(set(map(str, latest)))
    again = found.lists.take(found.owners)
    assert [cell.tolist() for cell in np.split(again.values, again.offsets[1:-1])] == [*itertools.chain(*latest)]


def recognised(log, **options):
    return [(step.lists, step.items.column) for step in planned(log, **options)[0]]


def test_a_list_of_another_columns_ids_is_a_history_and_lists_of_other_codes_are_not():
    random = np.random.default_rng(0)
    log = pl.DataFrame({"t": range(3000), "click": random.integers(2, size=3000)}).with_columns(
        user_id=random.integers(20_000, size=3000),
        video_id=random.integers(2500, size=3000),
        cate=random.integers(40, size=3000),
        region=random.integers(40, size=3000),
        **{
            name: pl.Series(random.integers(size, size=(3000, 4)).tolist())
            for name, size in {"earlier": 2500, "hist_cate": 40, "interests": 40, "words": 10**6}.items()
        },
    )
    assert sorted(recognised(log, join=())) == [(("earlier",), "video_id"), (("hist_cate",), "cate")]
    assert recognised(log, join=(), histories="interests:region") == [(("interests",), "region")]
    assert recognised(log, join=(), histories="none", user="user_id") == []


def test_the_item_is_the_likeliest_column_and_its_traits_are_those_that_it_decides():
    log = shop_log(2000).join(PRODUCTS, "item", maintain_order="left").rename({"item": "thing"})
    log = log.with_columns(
        session=pl.format("{}-{}", "user", pl.col("t") // 20), slot=pl.format("s{}", pl.col("t") % 7)
    )
    [feature], _ = planned(log, user="user", join=())
    assert (feature.items.column, feature.items.described_by) == ("thing", Layout(("brand",), ("price",), ("tags",)))
    [feature], _ = planned(log, user="user", join=(), item="brand", traits="slot")
    assert (feature.items.column, feature.items.described_by) == ("brand", Layout(("slot",)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"user": "usr"}, "no user column 'usr'; did you mean 'user'"),
        ({"user": "click"}, "cannot be the label and also have another role"),
        ({"item": "item"}, "needs --user"),
        ({"user": "user", "item": "price"}, "column 'price' cannot be the item"),
        ({"histories": "tags"}, "a history is written LIST:COLUMN"),
        ({"histories": "brand:item"}, "cannot use 'brand': there is no such list"),
        ({"user": "user", "traits": "brnad"}, "did you mean 'brand'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(adcast.AdcastError, match=message):
        planned(shop_log(), **options)


def test_a_newer_table_brings_newer_histories_and_leaves_the_crowd_as_it_was_learned():
    lists, newer = (lists_from(shop_log(1500, seed=seed)) for seed in (1, 2))
    model = train(shop_log(600), **TREES, join=[(lists, "user")])
    brings_them = LATER.join(newer, "user", "left", maintain_order="left")
    before, expected = model.predict(LATER), model.predict(brings_them)
    assert_same_scores(model.join([(newer, "user")]).predict(LATER), expected)
    assert not np.allclose(before, expected)


def test_a_user_with_no_time_warns():
    with pytest.warns(adcast.AdcastWarning, match="no histories are built for 'user'.*--time"):
        train(shop_log().drop("t"), user="user")


LOG, LATER = shop_log(3000), shop_log(600, seed=1, start=100)
ROW = {"user": "u1", "item": "i1", "t": 200}


@pytest.fixture(scope="module")
def model():
    """It cannot tell users apart, except by their histories."""
    return train(LOG, **TREES, user="user", time="t", ignore="user", join={"item": PRODUCTS})


def kept_lists(model, user):
    [feature] = [step for step in model.scorer.features.steps if hasattr(step, "past")]
    lists = feature.past.lists_of(model.trained.parse([ROW | {"user": user}]).key_column("user"), 2)
    return [part.tolist() for part in np.split(lists.values, lists.offsets[1:-1])]


def brought(log, user):
    own = lists_from(log).filter(user=user).row(0, named=True)
    return {"past_item": own["seen"], "past_item_click": own["bought"]}


def test_a_model_learns_from_histories_says_so_and_keeps_them(model, tmp_path):
    assert model.evaluate(LATER)["auc"] > 0.74
    assert "built each user's history of item from the log" in model.record.choices[0]
    model.save(tmp_path / "m")
    scores = adcast.load(tmp_path / "m").predict(LATER)
    assert_same_scores(scores, model.predict(LATER))
    assert_same_scores([model.predict(row) for row in LATER.head(20).to_dicts()], scores[:20])


def test_a_request_may_bring_its_own_history(model, tmp_path):
    stranger = ROW | {"user": "new"}
    assert model.predict(stranger | brought(LOG, "u1")) == model.predict(ROW) > model.predict(stranger)
    rows = [ROW | brought(LOG, "u2"), ROW, ROW | {"past_item": ["i1", "i6"]}]
    expected = model.predict([ROW | {"user": "u2"}, ROW, stranger | {"past_item": "i1, i6"}])
    pl.DataFrame(rows).write_parquet(tmp_path / "rows.parquet")
    for same in (rows, tmp_path / "rows.parquet"):
        assert_same_scores(model.predict(same), expected)


def test_a_misspelt_history_is_named(model):
    for rows in ([ROW | {"pst_item": ["i1"]}], pl.DataFrame([ROW | {"pst_item": ["i1"]}])):
        with pytest.warns(adcast.AdcastWarning, match="did you mean 'past_item'"):
            model.predict(rows)


def test_ranking_works_out_one_history(model, monkeypatch):
    candidates = [{"item": f"i{n % 50}"} for n in range(100)]
    expected, marked, marks = model.predict([ROW | one for one in candidates]), [], distinct._marks
    monkeypatch.setattr(distinct, "_marks", lambda values, *rest: marked.append(len(values)) or marks(values, *rest))
    assert_same_scores(model.rank(ROW, candidates), expected)
    assert marked == [sum(map(len, kept_lists(model, "u1")))]


def test_an_update_moves_histories_on_in_a_copy(model):
    before = kept_lists(model, "u1")
    moved = adcast.Pipeline(model.trained).update(LATER.filter(pl.col("user") != "u2"))
    everything = pl.concat([LOG, LATER])
    assert moved.predict(ROW) == moved.predict(ROW | {"user": "new"} | brought(everything, "u1"))
    assert len(kept_lists(moved, "u1")[0]) == len(everything.filter(user="u1")) > len(before[0])
    assert kept_lists(moved, "u2") == kept_lists(model, "u2")
    assert kept_lists(model, "u1") == before


def test_kept_histories_are_bounded_and_the_latest_users_stay(monkeypatch):
    monkeypatch.setattr(past, "MOST_ITEMS", 100)
    log = shop_log(1000).with_columns(t=pl.int_range(pl.len()))
    model = train(log, user="user", time="t", history_length=5)
    lists = [kept_lists(model, user) for user in log["user"].reverse().unique(maintain_order=True)]
    sizes = [len(seen) + len(clicked) for seen, clicked in lists]
    assert 90 < sum(sizes) == sum(sizes[: np.count_nonzero(sizes)]) <= 100
    assert max(len(seen) for seen, _ in lists) == 5


def test_a_newer_table_describes_the_items_of_histories_too(model):
    row = ROW | {"past_item": ["fresh"] * 4 + ["i0"] * 9, "past_item_click": ["fresh"] * 4}
    fresh = PRODUCTS.filter(item="i6").with_columns(item=pl.lit("fresh"))
    refreshed = adcast.Pipeline(model.trained).join({"item": pl.concat([PRODUCTS, fresh])})
    as_known = {name: [item.replace("fresh", "i6") for item in row[name]] for name in ("past_item", "past_item_click")}
    assert refreshed.predict(row) == model.predict(row | as_known) > model.predict(row)


def test_each_yes_or_no_label_has_a_list():
    log = LOG.with_columns(buy=pl.col("click") * (pl.col("t") % 2), spend=pl.col("click") * 2.5 * pl.col("t"))
    [feature], dataset = planned(log, label=["click", "spend", "buy"], user="user", delay=0)
    assert feature.lists == ("past_item", "past_item_click", "past_item_buy")
    rows = feature.fit(dataset.rows).spool()
    earlier = [len(log.filter(pl.col("t") < t, user=user, buy=1)) for user, t in log["user", "t"].head(50).rows()]
    np.testing.assert_array_equal(rows.number_column("length(past_item_buy)")[:50], earlier)


def test_auto_attends_over_histories_and_keeps_what_the_user_set():
    for label, network in (("click", "din"), (["click", "buy"], "mmoe")):
        log = LOG.with_columns(buy=pl.col("click") * (pl.col("t") % 2))
        settings = read_settings({"label": label, "time": "t", "user": "user", "max_bin": 15, "search": 1})
        dataset = read_unchecked(log, settings)
        *_, trees, last = choose_plan(dataset, split(dataset, settings), settings).candidates
        assert (last.model, last.id_columns.lists[0], trees.options.max_bin) == (network, "history(past_item)", 15)


@pytest.mark.slow
def test_din_finds_the_candidate_in_a_history_through_shared_ids(tmp_path):
    random = np.random.default_rng(0)
    ids, lists = random.integers(12, size=3500), random.integers(12, size=(3500, 5))
    is_last_kind = (lists % 3 == ids[:, None] % 3).sum(axis=1) >= 2  # no feature tells this: items have no traits
    log = pl.DataFrame({"item": [f"i{n}" for n in ids], "seen": [[f"i{n}" for n in own] for own in lists]})
    log = log.with_columns(click=is_last_kind.astype(int))
    model = train(log.head(3000), "din", hidden=(32,), epochs=6, learning_rate=0.01, refit=False)
    assert model.record.choices[0] == "'seen' is a history of item"
    [view], scores = model.scorer.views, model.predict(log.tail(500))
    batch = view.encode(model.scorer.extended(model.trained.parse([{"item": "i3", "seen": ["i3"]}])))
    assert batch.bags.values[view.space.bag_fields.index("history(seen)")] == batch.ids[0, 0]
    assert model.evaluate(log.tail(500))["auc"] > 0.97
    model.save(tmp_path / "m")
    loaded = adcast.load(tmp_path / "m")
    assert loaded.scorer.members[0].model.graph is not None
    assert_same_scores(loaded.predict(log.tail(500)), scores)
    with warnings.catch_warnings(action="error"):
        assert 0 <= loaded.update(log.tail(500)).predict({"item": "new", "seen": []}) <= 1


@saved("tests.first_tag")
@dataclass
class FirstTag(Feature):
    @property
    def adds(self):
        return Layout(categories=("first tag",))

    def transform(self, rows: Rows):
        tags = rows.list_column("tags")
        first = np.append(tags.values, np.uint64(0))[tags.offsets[:-1]]
        return Added(keys=np.where(tags.lengths > 0, first[:, None], np.uint64(0)))


def test_a_users_feature_reads_lists():
    log = pl.DataFrame({"tags": [["a", "b"], ["b", "a"], []] * 100, "click": [1, 0, 0, 1, 0, 1] * 50})
    scores = train(log, features=[FirstTag()]).predict(log.head(3))
    assert scores[0] > 0.9 > 0.1 > scores[1]
