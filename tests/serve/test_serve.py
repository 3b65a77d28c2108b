import io
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from fastapi.testclient import TestClient
from helpers import click_log, daily_report, server, train, wait_until
from hypothesis import given
from hypothesis import strategies as st
from shops import shop_audience

import adcast
from adcast.cli.main import main
from adcast.core.findings import Finding
from adcast.core.io import storage
from adcast.serve import app, launch
from adcast.serve.served import ServedModels

ROW = {"ad": "a3", "site_id": 571, "price": 1.5, "tags": "cars|pets", "<b>noise": "n1"}
LOG = click_log(500).rename({"noise": "<b>noise"})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    train(LOG, "ffm").save(folder / "click.model")
    adcast.exposure.fit(daily_report(days=30)).save(folder / "reach.model")
    return folder


@pytest.fixture
def client(folder, tmp_path):
    with TestClient(
        app.create(sorted(folder.iterdir()), tmp_path, "secret"), headers={"Authorization": "Bearer secret"}
    ) as client:
        yield client


def test_routes_answer_and_name_the_checksum(client, folder):
    schema = client.get("/v1/models/click").json()
    ranked = client.post(
        "/v1/models/click/rank", json={"context": ROW, "candidates": [{"ad": "a0"}, {"ad": "zz"}, {"ad": "a3"}]}
    ).json()
    assert (ranked["order"], ranked["checksum"]) == ([2, 1, 0], schema["checksum"])
    assert {column["name"] for column in schema["columns"]} == ROW.keys()
    forecasts = client.post("/v1/models/reach/forecast", json={"plans": [{"ad_id": "ad9"}], "bids": [1, 2]}).json()[
        "forecasts"
    ]
    expected = adcast.exposure.load(folder / "reach.model").forecast({"ad_id": "ad9"}, bids=[1, 2])["expected"]
    assert [forecast["expected"] for forecast in forecasts] == pytest.approx(expected.to_list())
    assert 'adcast_unseen_rate{column="ad",model="click"} 0.' in client.get("/metrics").text
    assert "rows" in str(client.get("/openapi.json").json()["paths"]["/v1/models/{name}/predict"])


def test_reasons_are_the_strongest_effects_with_the_values_that_were_sent(client, folder):
    candidates = [{"AD": "a0"}, {"price": None, "tags": ["cars"]}]
    rows = [ROW | {"ad": "a0"}, ROW | candidates[1]]
    ranked = client.post("/v1/models/click/rank", json={"context": ROW, "candidates": candidates, "explain": True})
    predicted = client.post("/v1/models/click/predict", json={"rows": rows, "explain": True})
    effects = adcast.load(folder / "click.model").explain(rows).to_dicts()
    expected = [
        [
            {"column": name, "effect": pytest.approx(own[name], abs=1e-4), "value": row[name]}
            for name in sorted(own, key=lambda name: -abs(own[name]))[:3]
        ]
        for row, own in zip(rows, effects, strict=True)
    ]
    assert ranked.json()["reasons"] == predicted.json()["reasons"] == expected
    assert "reasons" not in client.post("/v1/models/click/predict", json={"rows": rows}).json()
    assert client.post("/v1/models/click/predict", json={"rows": [], "explain": True}).json()["reasons"] == []


def test_a_reason_from_a_side_table_names_it(tmp_path):
    ads = pl.DataFrame(
        {"ad": [f"a{n}" for n in range(50)], "size": [n / 4 for n in range(50)], "brand": ["x", "y"] * 25}
    )
    train(LOG.select("ad", "click"), "lr", join={"ad": ads}).save(tmp_path / "joined.model")
    with TestClient(app.create([tmp_path / "joined.model"], tmp_path)) as client:
        body = {"rows": [{"ad": "a3"}, {"ad": "a3", "brand": "x"}], "explain": True}
        answer = client.post("/v1/models/joined/predict", json=body).json()
    stored, overridden = ({r["column"]: (r["value"], r.get("table")) for r in row} for row in answer["reasons"])
    assert stored == {"ad": ("a3", None), "size": (0.75, "ad"), "brand": (None, "ad")}
    assert overridden["brand"] == ("x", None)


def test_effects_do_not_depend_on_how_many_rows_are_explained_together(folder):
    model, rows = adcast.load(folder / "click.model"), pl.concat([LOG, LOG])
    together = model.explain(rows)
    for place in (0, 999):
        assert model.explain(rows.row(place, named=True)).row(0) == pytest.approx(together.row(place), abs=1e-5)


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("click/predict", {"rows": [{}] * 1001, "explain": True}, 422, "up to 1,000 rows"),
        ("click/predict", {"rows": [ROW, ROW | {"price": "dear"}]}, 422, "row 2, column 'price'"),
        ("click/predict", {"rows": [ROW | {"ad": {"a": 1}}]}, 422, "row 1, column 'ad'"),
        ("click/predict", {"rows": [{"ad": "a1"}]}, 422, "no column"),
        ("click/predict", {"rows": [ROW, 5]}, 422, "row 2"),
        ("click/predict", {"rows": "log.csv"}, 422, "'rows'"),
        ("click/predict", {"rows": [{}] * 10_001}, 413, "10000"),
        ("click/predict", b"[" * 100_000, 422, "the body"),
        ("click/predict", b" " * (app.MOST_BYTES + 1), 413, "limit"),
        ("click/rank", {"context": ROW, "candidates": [{}, {"price": [1]}]}, 422, "row 2, column 'price'"),
        ("clik/predict", {}, 404, "did you mean 'click'"),
        ("reach/predict", {}, 400, "exposure"),
        ("reach/forecast", {"plans": [{"ad_id": "ad1", "bid": -1}]}, 422, "row 1, column 'bid'"),
        ("reach/forecast", {"plans": [{"ad_id": "ad1"}], "days": 10**6}, 422, "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_a_4xx_that_says_why(client, route, body, status, message):
    response = client.post(f"/v1/models/{route}", **{"content" if isinstance(body, bytes) else "json": body})
    assert response.status_code == status
    assert message in response.json()["error"]


def test_a_misspelt_override_is_named_in_the_answer(tmp_path):
    sites = [{"site_id": 570 + n, "region": f"r{n % 2}"} for n in range(5)]
    train(LOG, join=[(sites, "site_id")]).save(tmp_path / "m.model")
    with TestClient(app.create([tmp_path / "m.model"], tmp_path)) as client:
        assert "warnings" not in client.post("/v1/models/m/predict", json={"rows": [ROW]}).json()
        for route, body in (
            ("predict", {"rows": [ROW | {"regoin": "r0"}]}),
            ("rank", {"context": ROW, "candidates": [{"regoin": "r0"}]}),
        ):
            (warning,) = client.post(f"/v1/models/m/{route}", json=body).json()["warnings"]
            assert warning.endswith("did you mean 'region'?")


def test_the_token_guards_all_but_the_health_check_and_the_page(client):
    wrong = {"Authorization": "Bearer guess"}
    assert [client.get(path, headers=wrong).status_code for path in ("/v1/models", "/metrics", "/healthz", "/")] == [
        401,
        401,
        200,
        200,
    ]
    assert client.post("/v1/models/click/predict", json={"rows": [ROW]}, headers=wrong).status_code == 401


@pytest.mark.parametrize(
    ("flags", "environment", "starts"),
    [
        ("--host 0.0.0.0", {}, False),
        ("--host ::", {"ADCAST_TOKEN": " ", "ADCAST_NO_TOKEN": "0"}, False),
        ("--host localhost.example", {}, False),
        ("--host 0.0.0.0 --no-token", {"ADCAST_TOKEN": "secret"}, False),
        ("--host 0.0.0.0", {"ADCAST_TOKEN": "secret"}, True),
        ("--host 0.0.0.0", {"ADCAST_NO_TOKEN": "1"}, True),
        ("--host 0.0.0.0 --no-token", {}, True),
        ("--host 127.0.0.2", {}, True),
        ("", {}, True),
    ],
)
def test_only_the_loopback_is_served_with_no_token_unless_that_is_asked_for(
    flags, environment, starts, folder, monkeypatch, capsys
):
    listened = []  # nothing is really bound
    monkeypatch.setattr(os, "environ", {n: v for n, v in os.environ.items() if "TOKEN" not in n} | environment)
    monkeypatch.setattr(launch, "listening", lambda host, _: listened.append(host) or io.BytesIO())
    monkeypatch.setattr("uvicorn.run", lambda *_, host, **__: listened.append(host))
    with pytest.raises(SystemExit) as ended:
        main(["serve", str(folder / "click.model"), *flags.split()])
    assert (ended.value.code, len(listened)) == ((0, 2) if starts else (2, 0))
    assert ("--no-token" in capsys.readouterr().err) != starts


def test_a_models_findings_are_served_with_its_schema(tmp_path):
    model = train(LOG).trained
    storage.write(model.recording(findings=[Finding("warning", "few rows matched")]), tmp_path / "m.model")
    with TestClient(app.create([tmp_path / "m.model"], tmp_path)) as client:
        assert client.get("/v1/models/m").json()["findings"] == [{"level": "warning", "message": "few rows matched"}]
    assert json.dumps(adcast.inspect(tmp_path / "m.model")["findings"][0]).startswith('{"level": "warning"')


def test_a_user_has_one_score_from_their_id_or_their_events(tmp_path):
    users, orders, audience = shop_audience()
    audience.model.save(tmp_path / "m.model")
    user = users.filter(user_id=audience.table["user_id"][0]).row(0, named=True)
    events = orders.filter(user_id=user["user_id"])
    forms = [
        [{"user_id": user["user_id"]}],
        [user | {"user_id": "new", "events": events.drop("user_id").to_dicts()}],
        [user | event for event in events.to_dicts()],
    ]
    with TestClient(app.create([tmp_path / "m.model"], tmp_path)) as client:
        answers = [
            client.post("/v1/models/m/predict", json={"rows": rows, "explain": True, "compare": True}).json()
            for rows in forms
        ]
        stranger = client.post("/v1/models/m/predict", json={"rows": [{"user_id": "new"}]})
        (table,) = client.get("/v1/models/m").json()["events"]["tables"]
    for answer in answers:
        assert answer["scores"][0] == pytest.approx(audience.model.predict(users, events=orders)[user["user_id"]])
        assert answer["comparisons"][0]["share_above"] < 0.1
        assert {"column": "events: mix(product)", "value": None, "table": "events"}.items() < answer["reasons"][0][
            0
        ].items()
    assert stranger.status_code == 422
    assert "Green Tea" in next(column["values"] for column in table["columns"] if column["name"] == "product")


def test_overload_is_shed_while_health_checks_answer(client, monkeypatch):
    started, release = threading.Event(), threading.Event()
    monkeypatch.setattr(app, "MOST_WAITING", 1)
    monkeypatch.setattr(app, "_answer", lambda *_: started.set() or (release.wait(60) and b"{}"))
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(client.post, "/v1/models/click/predict", json={"rows": [ROW] * 100})
        started.wait(60)
        statuses = (
            client.post("/v1/models/click/predict", json={"rows": [ROW]}).status_code,
            client.get("/healthz").status_code,
        )
        release.set()
    assert (*statuses, slow.result().status_code) == (503, 200, 200)


def test_workers_reload_with_no_failed_request_and_outlive_a_damaged_file(folder, tmp_path):
    live, newer = shutil.copy(folder / "click.model", tmp_path), train(LOG, "lr")
    with server(live, "--workers", 2) as client:

        def score():
            return client.post("/v1/models/click/predict", json={"rows": [ROW]}).raise_for_status().json()["scores"][0]

        first = score()
        (tmp_path / "click.model").write_bytes(b"written over, in place")
        wait_until(lambda: score() == first and 'outcome="refused"' in client.get("/metrics").text)
        assert score() == first
        newer.save(live)
        wait_until(lambda: score() == pytest.approx(newer.predict(ROW)))


def test_a_worker_that_starts_beside_a_damaged_file_serves_what_the_others_do(folder, tmp_path):
    live, scratch = tmp_path / "click.model", tmp_path / "scratch"
    scratch.mkdir()
    live.write_bytes(b"damaged")
    with pytest.raises(adcast.AdcastError, match=r"click\.model"):
        ServedModels([live], scratch)
    shutil.copy(folder / "click.model", live)
    earlier = ServedModels([live], scratch)
    train(LOG, "lr").save(live)
    earlier.refresh()
    live.write_bytes(b"damaged")
    later = ServedModels([live], scratch)
    assert later.models["click"].checksum == earlier.models["click"].checksum
    shutil.copy(folder / "click.model", live)
    later.refresh()
    assert later.models["click"].checksum == storage.read(live)[1]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from([*ROW, "ad_id", "bid", "budget", "status", "brand"]), VALUES)
def test_any_value_in_a_known_column_is_scored_or_refused(client, name, value):
    for route, body in (
        ("click/predict", {"rows": [ROW | {name: value}]}),
        ("reach/forecast", {"plans": [{"ad_id": "ad1", name: value}]}),
    ):
        response = client.post(f"/v1/models/{route}", content=json.dumps(body))
        assert response.status_code in (200, 422)
        assert None not in response.json().get("scores", ())
