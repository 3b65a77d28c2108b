"""The workspace, used in a browser as a planner or a marketer would, and over HTTP as a stranger's page would."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection

import httpx
import numpy as np
import polars as pl
import pytest
import typer.main
from browser import PHONE, chromium, clipped, opened
from helpers import daily_report, wait_until
from playwright.sync_api import expect

import adcast
from adcast.app import workspace as limits
from adcast.app.columns import reading_of
from adcast.app.tasks import TASKS
from adcast.app.workspace import Workspace
from adcast.cli.main import app
from adcast.exposure.fitting import read
from adcast.exposure.options import ExposureOptions

REPORT = daily_report(ads=4, days=30).drop("brand").with_columns(outlay=pl.col("spend") * 2)
MARKUP = "--help <img src=x>"
LONG = 240_000  # milliseconds for a command, on a busy machine


@contextmanager
def started(folder):
    """A client of the workspace. It is closed with Ctrl-C."""
    command = [sys.executable, "-m", "adcast", "app", folder, "--no-browser"]

    def heed_ctrl_c():  # a background job's children ignore it
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
        try:
            with httpx.Client(base_url=process.stdout.readline().split()[-1], trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.send_signal(signal.SIGINT)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with started(tmp_path_factory.mktemp("workspace")) as client:
        yield client


def add(page, label, *paths):
    page.get_by_label(label, exact=True).set_input_files(paths)
    expect(page.get_by_role("button", name=f"Remove {paths[-1].name}")).to_be_visible()


def go_to(page, tab):
    page.get_by_role("link", name=tab, exact=True).click()
    expect(page).to_have_title(re.compile(tab))


def verdict(page, action):
    page.get_by_role("button", name=action).click()
    expect(page.locator("iframe, #answer .error:not(:empty)")).to_be_visible(timeout=LONG)
    expect(page.locator("#answer .error")).to_be_hidden()
    return page.frame_locator("iframe").locator(".verdict").inner_text()


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    return download.value.path()


def test_a_report_is_corrected_and_planned_and_all_of_it_survives_a_restart(tmp_path):
    REPORT.rename({"bid": MARKUP}).write_csv(report := tmp_path / "-report [1].csv", separator=";")
    with chromium() as browser:
        with started(tmp_path / "work") as client, opened(browser, str(client.base_url)) as page:
            add(page, "Daily reports", report)
            page.get_by_role("button", name="Cancel").click()
            expect(page.locator("#answer")).to_have_text("The result will be here.")
            page.get_by_text("How its columns are read").click()
            expect(page.get_by_label(f"spend of {report.name}")).to_have_value("spend")
            outlay = page.get_by_label(f"outlay of {report.name}")
            for _ in range(outlay.locator("option").all_inner_texts().index("Spend")):  # no role on the way is taken
                outlay.press("ArrowDown")
            outlay.press("Enter")
            expect(page.get_by_label(f"spend of {report.name}")).not_to_have_value("spend")
            page.get_by_label(f"{MARKUP} of {report.name}").select_option("bid")
            under_way = tmp_path / "work" / "running" / "fit" / ".run.json"
            wait_until(lambda: under_way.exists() and MARKUP in under_way.read_text())
        assert not (tmp_path / "work" / "results").exists()

        with started(tmp_path / "work") as client, opened(browser, str(client.base_url), PHONE) as page:
            expect(page.locator(".headline")).to_have_text("4 ads, 2026-01-01 to 2026-01-30", timeout=LONG)
            last_week = REPORT.filter(pl.col("date") > pl.date(2026, 1, 23))["outlay"].sum()
            expect(page.locator("td[data-name=spend]")).to_have_text(f"{last_week:,.0f}")
            assert clipped(page) == []
            assert page.locator("img").count() == 0
            model = adcast.exposure.load(downloaded(page, "account.model"))

            go_to(page, "Plan")
            page.get_by_label("Running of ad3").uncheck()
            expected = model.totals([{"ad_id": f"ad{ad}"} for ad in range(3)])["expected"].item()
            expect(page.locator(".headline")).to_have_text(f"{expected:,.0f} impressions")
            page.reload()
            expect(page.locator(".headline")).to_have_text(f"{expected:,.0f} impressions")
            edits = [{"ad_id": "ad3", "status": "off"}, {"ad_id": "gone", "budget": 50}]
            plan = client.post("v1/models/account/plan", json={"edits": edits}).json()
            assert plan["plan"]["total"]["expected"] == pytest.approx(expected)
            assert "the reports have no 'gone', so the changes to those are left out" in plan["warnings"]

            go_to(page, "Split")
            page.get_by_label("Total to spend").fill("1,5")
            page.get_by_label("Days", exact=True).fill("3")
            verdict(page, "Split the budget")
            in_words = model.allocate(1.5, 3)["verdict"].replace(
                "--max-change", "“Largest change” (under More settings)"
            )
            expect(page.frame_locator("iframe").locator(".verdict")).to_have_text(in_words)
            assert clipped(page) == []
            client.put("workspace/files/reports/more.csv", content=b"not,a\nreport,at all\n")
            expect(page.locator("#notice")).to_contain_text("from before the reports changed")
            go_to(page, "Reports")
            expect(page.locator(".files .error")).to_contain_text(re.compile("more.csv has no date column.*“Date”"))


def test_only_the_address_with_the_token_gets_in_and_no_other_sites_page_does(client):
    port, root = client.base_url.port, client.base_url.path
    assert client.base_url.host == "127.0.0.1"
    for path in ("/", "/workspace", "/v1/models", f"{root[:-2]}/workspace", f"{root[:-1]}x/workspace"):
        assert client.get(f"http://127.0.0.1:{port}{path}").status_code == 403
    for headers in ({"Host": f"example.com:{port}"}, {"Origin": "http://localhost:1"}, {"Sec-Fetch-Site": "same-site"}):
        assert client.get("workspace", headers=headers).status_code == 403
        assert client.put("workspace/files/users/a.csv", headers=headers, content=b"a").status_code == 403
    page = client.get("", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert page.headers["referrer-policy"] == "no-referrer"
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]


def test_an_upload_past_the_limit_or_with_a_path_for_a_name_is_refused_and_leaves_nothing(client):
    for name in ("..%5Cout.csv", ".hidden", "a%00.csv", "x" * 300):
        assert "cannot be a file's name" in client.put(f"workspace/files/test/{name}", content=b"a").json()["error"]
    assert client.put("workspace/files/elsewhere/a.csv", content=b"a").status_code == 404
    connection = HTTPConnection("127.0.0.1", client.base_url.port)
    headers = {"Content-Length": str(limits.MOST_FILE_BYTES + 1)}
    connection.request("PUT", f"{client.base_url.path}workspace/files/test/a.csv", headers=headers)
    assert json.load(connection.getresponse())["error"] == "the limit is 4,096 MB"
    connection.close()
    assert client.get("workspace/state").json()["files"]["test"] == []


def test_a_customer_files_columns_are_shown_without_its_cells_and_a_new_file_takes_its_place(client):
    people = pl.DataFrame({"email": [f"user{n}@example.com" for n in range(300)], "age": list(range(300))})
    for name in ("old.csv", "users.csv"):
        client.put(f"workspace/files/users/{name}", content=people.write_csv())
    assert [file["name"] for file in client.get("workspace/state").json()["files"]["users"]] == ["users.csv"]
    read = client.post("workspace/files/users/users.csv/columns", json={"ignore": ["EMAIL"], "type": ["age=category"]})
    assert read.json()["columns"] == [{"name": "email", "role": "ignored"}, {"name": "age", "role": "category"}]
    assert "example.com" not in read.text


def test_each_report_keeps_its_own_correction_and_a_column_that_the_fit_leaves_out_is_shown_so(tmp_path):
    REPORT.with_columns(conversions=pl.col("clicks") * 3.14).write_csv(one := tmp_path / "one.csv")
    REPORT.with_columns(pl.col("date") + pl.duration(days=30)).rename({"outlay": "paid, net"}).write_csv(
        two := tmp_path / "two.csv"
    )

    def roles(file, **answers):
        return {column["name"]: column["role"] for column in reading_of(file, "reports", answers)["columns"]}

    spend = ["outlay", "paid, net"]
    assert roles(one, spend=spend)["outlay"] == roles(two, spend=spend)["paid, net"] == "spend"
    assert roles(one)["conversions"] == ""
    assert roles(one, conversions=["conversions"])["conversions"] == "conversions"
    history, _ = read([one, two], ExposureOptions(spend=spend))
    assert np.nansum(history.daily["spend"]) == pytest.approx(2 * REPORT["outlay"].sum(), rel=1e-4)


@pytest.mark.parametrize(
    ("task", "answers", "error"),
    [
        ("check", {}, "first add your reports"),
        ("lift", {}, "first add a file under The test"),
        ("fit", {"output": "elsewhere"}, "Reports has no setting 'output'"),
    ],
)
def test_a_run_that_cannot_start_says_why(client, task, answers, error):
    assert client.post(f"workspace/runs/{task}", json=answers).json() == {"error": error}


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_every_field_is_a_flag_of_the_tasks_command(task):
    command = typer.main.get_command(app)
    for word in task.command:
        command = getattr(command, "commands", {}).get(word, command)
    flags = {flag for parameter in command.params for flag in parameter.opts}
    used = {field.flag_for(name).split()[0] for name, field in task.fields.items() if not field.argument}
    used |= {shelf.flag for shelf in task.shelves.values() if shelf.flag}
    assert used | {word.split("=")[0] for word in task.command if word.startswith("--")} <= flags


def test_a_folder_that_is_open_or_holds_other_files_is_refused(tmp_path):
    with Workspace.opened(tmp_path / "work") as workspace:
        assert workspace.folder.stat().st_mode & 0o077 == 0
        with pytest.raises(adcast.AdcastError, match="already open"), Workspace.opened(tmp_path / "work"):
            pass
    with pytest.raises(adcast.AdcastError, match="holds other files"), Workspace.opened(tmp_path):
        pass


@pytest.mark.slow
def test_the_real_exports_of_google_and_meta_give_a_plan_a_split_a_pace_and_a_check(shared_data, tmp_path):
    with chromium() as browser, started(tmp_path) as client, opened(browser, str(client.base_url)) as page:
        add(page, "Daily reports", *(shared_data / "exposure" / f"{name}_ads.csv" for name in ("google", "meta")))
        expect(page.locator("td[data-name=spend]")).to_have_text(["7,944", "766"], timeout=LONG)
        model = adcast.exposure.load(downloaded(page, "account.model"))
        go_to(page, "Plan")
        expect(page.locator(".headline")).to_have_text(f"{model.totals()['expected'].item():,.0f} impressions")
        with page.expect_download() as plan:
            page.get_by_role("button", name="Download this plan").click()
        assert "bid" not in pl.read_csv(plan.value.path()).columns  # these exports have none
        go_to(page, "Split")
        page.get_by_label("Total to spend").fill("9,000")
        assert verdict(page, "Split the budget") == model.allocate(9000)["verdict"]
        assert len(pl.read_excel(downloaded(page, "plan.xlsx")))
        go_to(page, "Pace")
        page.get_by_label("Budget for the month").fill("35,000")
        assert verdict(page, "Check the pace") == model.pace(35_000)["verdict"]
        go_to(page, "Check")
        assert verdict(page, "Check last week")
        assert len(pl.read_csv(downloaded(page, "faults.csv"))) == len(model.check())


@pytest.mark.slow
def test_customer_files_give_an_audience_and_a_test_gives_its_lift(shared_data, tmp_path):
    adcast.simulate_lookalike(shop := tmp_path / "shop", users=1000)
    with chromium() as browser, started(tmp_path / "work") as client, opened(browser, str(client.base_url)) as page:
        go_to(page, "Audience")
        add(page, "Users", shop / "users.csv")
        add(page, "Customers", shop / "seeds.csv")
        add(page, "Their orders or visits", shop / "orders.csv")
        page.get_by_label("Column of user ids").select_option("user_id")
        page.get_by_label("Size", exact=True).fill("50")
        assert verdict(page, "Find the audience")
        assert len(pl.read_csv(downloaded(page, "audience.csv"))) == 50
        assert str(tmp_path) not in downloaded(page, "report.html").read_text()

        go_to(page, "Lift")
        add(page, "The test", shared_data / "experiments" / "hillstrom.csv.gz")
        page.get_by_label("Column of groups").select_option("segment")
        page.get_by_label("The group that got nothing").fill("No E-Mail")
        page.get_by_label("What should have moved").press_sequentially("vis")
        assert "visit" in verdict(page, "Measure the lift")
