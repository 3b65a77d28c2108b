"""Nothing that adcast saves, serves or says identifies a person, whatever their columns are called."""

import json
import logging
import shutil
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from fastapi.testclient import TestClient
from helpers import RELEASED, daily_report, train

import adcast
from adcast.core.errors import masked, quoted_cell
from adcast.core.io import storage
from adcast.core.personal import are_identifiers, may_show
from adcast.serve import app

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")

ORDINARY = {"site": ["news", "sport", "games"], "device": ["phone", "tablet"], "ad": [f"ad{n}" for n in range(8)]}
NUMBERS = ("mobile", "customer_number")


def people(count):
    random = np.random.default_rng(count)

    def words(letters="bdfgklmnprstaeiou", size=8):
        return ["".join(word) for word in random.choice(list(letters), (count, size))]

    def numbers(low, high):
        return random.integers(low, high, count).tolist()

    return pl.DataFrame(
        {
            "email": [f"{word}@example.com" for word in words()],
            "phone": [f"+44 7700 {number}" for number in numbers(10**5, 10**6)],
            "name": [f"{a.title()} {b.title()}" for a, b in zip(words(), words(), strict=True)],
            "ip": [f"10.{a}.{b}.7" for a, b in zip(numbers(0, 255), numbers(0, 255), strict=True)],
            "address": [f"{n} {word.title()} Road" for n, word in zip(numbers(1, 99), words(), strict=True)],
            "login": words(),
            "氏名": words("山田川本村井上小林太郎花子一美", 4),
            "device_id": ["-".join(parts) for parts in zip(*(words("0123456789abcdef", n) for n in (8, 4, 4, 4, 12)))],  # noqa: B905
            "mobile": numbers(2 * 10**9, 10**10),
            "customer_number": numbers(10**7, 10**8),
        }
    )


def log_of(everyone, rows=3000):
    """A few people make most of the rows, as in a real log."""
    random = np.random.default_rng(0)
    chances = 1 / np.arange(1, len(everyone) + 1)
    who = random.choice(len(everyone), rows, p=chances / chances.sum())
    ordinary = {name: random.choice(values, rows) for name, values in ORDINARY.items()}
    click = random.random(rows) < np.where(who % 2, 0.1, 0.3) + 0.2 * (ordinary["site"] == "news")
    return everyone[who].with_columns(**ordinary, time=1_770_000_000 + 60 * np.arange(rows), click=click.astype(int))


def found_in(text, everyone):
    """The columns of which some person's value can be read in the text."""
    spellings = {cells.name: [s for c in cells for s in (str(c), json.dumps(str(c))[1:-1])] for cells in everyone}
    return [name for name, texts in spellings.items() if any(one in text for one in texts)]


def found_in_file(path, everyone):
    arrays = safetensors.numpy.load_file(path)
    stored = np.concatenate(
        [[], *(array.ravel().astype(float) for array in arrays.values() if array.dtype.kind in "fi")]
    )
    as_numbers = [name for name in NUMBERS if name in everyone and np.isin(everyone[name].to_numpy(), stored).any()]
    return found_in(path.read_bytes().decode(errors="ignore"), everyone) + as_numbers


def schema_served(path):
    with TestClient(app.create([path], path.parent)) as client:
        return client.get(f"/v1/models/{path.stem}").json()


def offered(schema):
    return {column["name"]: sorted(column["values"]) for column in schema["columns"] if column["values"]}


@pytest.mark.parametrize(
    ("count", "names"),
    [
        (300, "telling"),
        (4, "misleading"),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in [(4, "plain"), (300, "plain"), (300, "misleading")]),
    ],
)
def test_a_logs_people_are_in_no_file_route_or_message(count, names, tmp_path, caplog):
    everyone = people(count)
    others = {
        "telling": everyone.columns,
        "plain": [f"c{place}" for place in range(everyone.width)],
        "misleading": ["publisher", "tier", "segment", "network", "store", "channel", "kind", "app", "page", "slot"],
    }
    log = log_of(everyone).rename(dict(zip(everyone.columns, others[names], strict=True)))
    with caplog.at_level(logging.INFO, "adcast"), warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        model = train(log)
        model.save(path := tmp_path / "m.model")
        model.evaluate(log, report=tmp_path / "report.html")
        shown = [adcast.inspect(path), adcast.inspect(log, "click"), adcast.inspect(log, against=path)]
    schema = schema_served(path)
    assert found_in_file(path, everyone) == []
    assert found_in(str([schema, shown, caplog.text, [str(one.message) for one in told]]), everyone) == []
    assert found_in((tmp_path / "report.html").read_text(), everyone.drop("氏名")) == []
    assert {name: offered(schema)[name] for name in ORDINARY} == {name: sorted(own) for name, own in ORDINARY.items()}


@pytest.mark.parametrize("column", people(1).columns)
def test_a_column_of_people_is_not_kept_where_nothing_else_tells_them_apart(column, tmp_path):
    everyone = people(12).select(column)
    sessions = pl.Series("session_id", [f"s{row // 2}" for row in range(600)])  # one person has many
    log = log_of(everyone, 600).rename({column: "spalte"}).with_columns(sessions)
    train(log).save(tmp_path / "m")
    assert found_in_file(tmp_path / "m", everyone) == []


def test_a_value_that_many_people_share_is_kept_under_any_name_unless_it_is_someones(tmp_path):
    everyone, agents = people(300), people(3)
    log = log_of(everyone.select("email")).rename({"site": "ressort"})
    place = np.arange(len(log)) % 3
    log = log.with_columns(betreuer=agents["name"].gather(place), kopie=agents["email"].gather(place))
    log = log.with_columns(tags=pl.format("cars|{}", "email"), born=pl.date(1960 + pl.Series(place), 5, 17))
    train(log).save(path := tmp_path / "m.model")
    values = offered(schema_served(path))
    assert (values["ressort"], values["tags"]) == (sorted(ORDINARY["site"]), ["cars"])
    assert not {"betreuer", "kopie", "born"} & values.keys()


def test_side_tables_histories_and_checkpoints_hold_nobodys_details(tmp_path, monkeypatch):
    everyone = people(60)
    users = everyone.with_columns(income=np.arange(60) * 1000.5)
    written, write = [], storage.write

    def recording(value, path, **options):
        result = write(value, path, **options)
        written.append(found_in_file(path, everyone))
        return result

    monkeypatch.setattr(storage, "write", recording)
    options = {"user": "email", "item": "ad", "checkpoints": tmp_path / "c", "checkpoint_every": 0}
    log = log_of(everyone.select("email"), 1000)
    train(log, "lightgbm", trees=5, join={"email": users}, **options).save(path := tmp_path / "m.model")
    assert len(written) > 1
    assert not any(written)
    with TestClient(app.create([path], tmp_path)) as client:
        answer = client.post("/v1/models/m/predict", json={"rows": log[:50].to_dicts(), "explain": True}).json()
    assert {reason["value"] for row in answer["reasons"] for reason in row if "table" in reason} == {None}


def test_an_older_file_shows_nobody(tmp_path):
    everyone, path = people(30), RELEASED / "format-2-1a8ec10" / "people.model"
    assert "email" in found_in_file(path, everyone)
    path = Path(shutil.copy(path, tmp_path))
    schema = schema_served(path)
    assert found_in(str([schema, adcast.inspect(path)]), everyone) == []
    assert "usual" not in next(column for column in schema["columns"] if column["name"] == "mobile")
    assert offered(schema)["site"] == sorted(ORDINARY["site"])


@pytest.mark.parametrize("events", [pytest.param(False, marks=pytest.mark.slow), True])
def test_an_audiences_model_and_report_name_nobody(events, tmp_path):
    everyone, agents = people(300), people(3)
    place = np.arange(300)
    users = everyone.with_columns(
        betreuer=agents["name"].gather(place // 100), kopie=agents["email"].gather(place // 100)
    )
    orders = log_of(everyone.select("login", "address", "mobile")).drop("click") if events else None
    seeds = [*everyone["login"][:60], agents["login"][0]]
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        options = {"events": orders, "size": 50, "model": "lr", "folds": 2, "report": tmp_path / "a.html"}
        audience = adcast.lookalike(users, seeds, id="login", **options)
    audience.model.save(path := tmp_path / "m.model")
    everyone = pl.concat([everyone, agents]).drop("氏名")
    assert found_in_file(path, everyone) == []
    said = [schema_served(path), audience.matching, [str(one.message) for one in told]]
    assert found_in(str(said) + (tmp_path / "a.html").read_text(), everyone) == []


def test_a_forecasts_model_names_nobody_who_looks_after_the_ads(tmp_path):
    staff, report = people(3).select("name", "email"), daily_report(ads=9, days=30)
    place = report["ad_id"].rank("dense") % 3
    adcast.exposure.fit(report.with_columns(owner=staff["name"].gather(place), c1=staff["email"].gather(place))).save(
        path := tmp_path / "m.model"
    )
    assert found_in_file(path, staff) + found_in(str(schema_served(path)), staff) == []


@pytest.mark.parametrize("column", ["email", "phone", "name", "ip", "address", "氏名", "device_id"])
def test_an_error_does_not_quote_a_person(column, tmp_path):
    everyone = people(5)
    log = log_of(everyone, 60)
    lines = log.write_csv().splitlines()
    (tmp_path / "ragged.csv").write_text("\n".join([*lines[:30], lines[30] + ",x,y", *lines[31:]]))
    (tmp_path / "headless.csv").write_text("\n".join(lines[1:]))
    mistakes = [
        lambda: adcast.train(log, column),
        lambda: train(log, time=column),
        lambda: train(log, weight=column),
        lambda: train(log.select(column, "click"), join={column: log.select(column, "site")}),
        lambda: train(tmp_path / "ragged.csv"),
        lambda: train(tmp_path / "headless.csv"),
    ]
    for mistake in mistakes:
        with pytest.raises(adcast.AdcastError) as error:
            mistake()
        assert found_in(str(error.value), everyone) == []


def test_a_column_named_for_a_thing_still_keeps_nothing_that_is_written_like_an_identifier():
    personal = ["9774d56d682e549c", "2001:db8::8a2e:370", "/cart?uid=jo", "0171 2345678", "12 Elm Road", "jo@work"]
    ordinary = ["Galaxy S24", "news.example.com", "300x250", "17.4.1"]
    assert [text for text in personal + ordinary if may_show("device", text)] == ordinary
    assert may_show("ad_id", "23851234567890123")


def test_a_masked_cell_keeps_its_shape_and_a_harmless_one_stays_whole():
    cells = ["jane@example.com", "+44 207 9460958", "Ann Lee", "山田太郎", 7]
    assert list(map(masked, cells)) == ["j***@e***.com", "+4* *** *******", "A*** ***", "山***", "*"]
    harmless = ["dear", "#REF", "1,5 kg", "31/02/2026", "2026-02-31 10:00"]
    assert list(map(quoted_cell, harmless)) == list(map(repr, harmless))


@pytest.mark.parametrize(
    ("name", "low", "high", "are_ids"),
    [
        ("phone", 2 * 10**9, 10**10, True),
        ("Kundennummer", 10**4, 10**5, True),
        ("customer", 1, 300, True),
        ("c7", 2 * 10**9, 10**10, False),
        ("income", 3 * 10**6, 9 * 10**6, False),
        ("fans_user_num", 0, 5000, False),
        ("birth", 1940, 2008, False),
        ("last_login", 16 * 10**8, 17 * 10**8, False),
        ("mobile", 1000, 90_000, False),
    ],
)
def test_numbers_that_name_people_are_told_from_amounts(name, low, high, are_ids):
    assert are_identifiers(name, np.random.default_rng(0).integers(low, high, 1000) * 1.0) == are_ids


@pytest.mark.parametrize("name", ["c7", "loan", "phone_last_used"])
def test_long_numbers_that_may_be_amounts_are_learned_from_and_not_kept_whole(name, tmp_path):
    random = np.random.default_rng(0)
    numbers = random.integers(3 * 10**9, 10**10, 2000)
    log = pl.DataFrame({name: numbers, "click": random.random(2000) < (numbers - 3e9) / 7e9})
    model = adcast.train(log[:1500], label="click", model="lightgbm", trees=20)
    assert model.evaluate(log[1500:])["auc"] > 0.78
    model.save(tmp_path / "m")
    held = (tmp_path / "m").read_bytes()
    assert not any(np.float64(number).tobytes() in held or str(number).encode() in held for number in numbers)


def test_a_thing_that_is_named_after_a_person_is_not_shown_where_people_cannot_be_counted():
    for column, text in (("device", "Anna's iPhone"), ("page", "/profile/anna"), ("segment", "Anna-Berg")):
        assert not may_show(column, text)
    assert may_show("device", "iPhone") and may_show("campaign", "Summer Sale") and may_show("page", "/home")
