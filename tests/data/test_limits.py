"""Each limit in docs/limits.md, under a cap on memory and processor time. The server's are in test_serve.py."""

import polars as pl
import pytest
from helpers import click_log, daily_report
from processes import Command

import adcast

CAPS = {"RLIMIT_DATA": 3 << 30, "RLIMIT_CPU": 60}


def wide(columns):
    rows = [[f"c{n}" for n in range(columns)], *([str(row % 2)] * columns for row in range(4))]
    return "\n".join(map(",".join, rows))


def report(ads, days):
    rows = [f"2026-01-01,a{n},5" for n in range(ads)]
    return "\n".join(
        ["date,ad_id,impressions", *rows, f"{pl.select(pl.date(2026, 1, 1) + pl.duration(days=days)).item()},a0,5"]
    )


CASES = {
    "columns": ("x.csv", lambda: wide(10_001), "inspect x.csv", "the limit is 10,000"),
    "a row": ("x.csv", lambda: "a,b\n1,2\n" * 300 + "3," + "x" * (20 << 20), "inspect x.csv", "the limit on a row"),
    "a line": ("x.ffm", lambda: "1" + " 1:2:1" * (4 << 20), "inspect x.ffm --format libffm", "the limit on a row"),
    "fields": (
        "x.ffm",
        lambda: "1 " + " ".join(f"{n}:1:1" for n in range(2001)),
        "inspect x.ffm --format libffm",
        "more than 2,000 fields",
    ),
    "nested JSON": ("x.jsonl", lambda: '{"a":' + "[" * 10**5 + "]" * 10**5 + "}", "inspect x.jsonl", "x.jsonl"),
    "nested TOML": ("x.toml", lambda: "a=" + "[" * 10**5, "inspect log.csv --config x.toml", "not valid TOML"),
    "nested flags": ("x", str, "inspect log.csv --set ignore=" + "[" * 10**4 + "1", "error"),
    "weights": ("x", str, "train log.csv --label click --model ffm --set hash_bits=30 --memory 2GB -o m", "needs"),
    "periods": ("x", str, "replay log.csv --label click --time time --models lr --period 1s", "the limit is 2,000"),
    "campaigns": (
        "x.csv",
        lambda: "id,campaign\n" + "".join(f"{n},c{n}\n" for n in range(1001)),
        "lookalike log.csv --id id --seeds x.csv --size 5 -o out.csv",
        "the limit is 1,000",
    ),
    "ad-days": ("x.csv", lambda: report(510_000, 399), "exposure fit x.csv -o m", "200,000,000 ad-days"),
}


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused(case, tmp_path):
    name, text, line, message = CASES[case]
    (tmp_path / name).write_text(text())
    click_log().drop("truth").with_row_index("id").with_columns(time=pl.col("id") * 60 + 1_767_225_600).write_csv(
        tmp_path / "log.csv"
    )
    status, errors = Command(line, tmp_path, **CAPS).finish()
    assert (status, message in errors) == (2, True), errors[-2000:]


def test_too_many_forecasts_are_refused(tmp_path):
    adcast.exposure.fit(report := daily_report(days=20), parts="response,rule").save(tmp_path / "m")
    report.select("ad_id").write_csv(tmp_path / "plans.csv")
    bids = ",".join(map(str, range(1, 101)))
    status, errors = Command(
        f"exposure forecast m plans.csv --days 366 --bids {bids} -o x.csv", tmp_path, **CAPS
    ).finish()
    assert (status, "the limit is 20,000,000" in errors) == (2, True)


@pytest.mark.parametrize(
    "text",
    [wide(500), pytest.param("a,b\n1,2\n2,3\n3," + "x" * (7 << 20), marks=pytest.mark.slow)],
    ids=["columns", "a row"],
)
def test_input_within_a_limit_is_read(text, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    status, errors = Command("inspect x.csv", tmp_path, **CAPS).finish()
    assert status == 0, errors[-2000:]
