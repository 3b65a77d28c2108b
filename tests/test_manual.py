"""Every `sh` and `python` block of the manual runs, page by page, beside the files that its reader would have."""

import contextlib
import re
import shlex
import subprocess
from pathlib import Path

import make_reference
import numpy as np
import polars as pl
import pytest
from helpers import click_log, daily_report, server

from adcast.cli.main import main
from adcast.models import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")


def blocks(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def write_users():
    users = click_log(2000, shift=-3).with_row_index("user_id")
    users.drop("click", "truth").write_csv("users.csv")
    users.filter(click=1).select("user_id").write_csv("customers.csv")


def write_exposure():
    """The reader's own log of impressions, and of edits."""
    small = daily_report(days=35).filter(pl.col("impressions") < 30)
    small.select("ad_id", shown_at=pl.format("{} 12:00", "date"))[
        np.repeat(np.arange(len(small)), small["impressions"])
    ].write_csv("impressions.csv")
    small.select("ad_id", "bid", time="date").write_csv("edits.csv")


def write_logs():
    """Nine days. On the fifth, prices are in cents; from the sixth on, people want other ads."""
    clicks = []
    for day in range(1, 10):
        seconds = 1_772_323_200 + (day - 1) * 86_400 + np.linspace(0, 86_399, 3000).astype(int)
        log = click_log(3000, seed=day).with_columns(
            impression_id=pl.format(f"i{day}-{{}}", pl.int_range(3000)), time=seconds
        )
        if day == 5:
            log = log.with_columns(pl.col("price") * 100)
        if day >= 6:
            log = log.with_columns(pl.col("ad").replace({"a0": "a3", "a3": "a0"}))
        clicks.append(log.filter(click=1).select("impression_id", pl.col("time") + 60))
        log.drop("click", "truth").write_parquet(f"logs/day=2026-03-{day:02}/part.parquet", mkdir=True)
    pl.concat(clicks).write_csv("clicks.csv")


FILES = {"lookalike": write_users, "exposure": write_exposure, "production": write_logs}


class Terminal(contextlib.ExitStack):
    address = ""

    def enter(self, line):
        words, status = shlex.split(line, comments=True), int(line.endswith("# exits with 1"))
        if words[:2] == ["adcast", "serve"]:
            client = self.enter_context(server(*(word for word in words if word.endswith(".model"))))
            self.address = str(client.base_url)
        elif words[0] == "adcast":
            with pytest.raises(SystemExit) as stopped:
                main(words[1:])
            assert (stopped.value.code or 0) == status, line
        else:
            line = line.replace("localhost:8000", self.address).replace("curl ", "curl --noproxy '*' ")
            subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    names, scope = list(registry.MODEL_NAMES), {"__name__": __name__}
    request.addfinalizer(lambda: registry.MODEL_NAMES.__setitem__(slice(None), names))
    FILES.get(page.stem, lambda: None)()
    with Terminal() as terminal:
        for language, code in blocks(page):
            if language == "toml":
                Path(code.split()[1]).write_text(code)
            elif language == "python":
                exec(code, scope)
            else:
                for line in code.splitlines():
                    terminal.enter(line)


@pytest.mark.parametrize("page", [make_reference.reference, make_reference.options])
def test_the_reference_is_current(page):
    assert (ROOT / "docs" / f"{page.__name__}.md").read_text() == page(), "run docs/make_reference.py"


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#]+)", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
