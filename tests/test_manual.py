"""Every `sh` and `python` block of the manual runs, page by page, beside the files that its reader would have.

A `text` block that follows one, in the same section, shows its output, and has to be an excerpt of what it printed.
`pytest tests/test_manual.py -k PAGE --rewrite-outputs` rewrites those that are not.
"""

import contextlib
import difflib
import io
import re
import shlex
import subprocess
from pathlib import Path

import make_reference
import numpy as np
import polars as pl
import pytest
from excerpts import is_excerpt, rewritten
from helpers import click_log, daily_report, server

from adcast.cli.main import main
from adcast.models import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")


BLOCK_OR_HEADING = re.compile(r"^```(\w*)\n(.*?)^```|^#", re.MULTILINE | re.DOTALL)


def has_examples(page):
    return any(block[1] in ("sh", "python") for block in BLOCK_OR_HEADING.finditer(page.read_text()))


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
    def __init__(self):
        super().__init__()
        self.address, self.scope = "", {"__name__": __name__}

    def run(self, language, code):
        """What the block prints, or None if it is not one that runs."""
        if language == "toml":
            Path(code.split()[1]).write_text(code)
        if language not in ("sh", "python"):
            return None
        screen = io.StringIO()
        try:
            with contextlib.redirect_stdout(screen), contextlib.redirect_stderr(screen):
                if language == "python":
                    exec(code, self.scope)
                else:
                    for line in code.splitlines():
                        self.enter(line)
        finally:
            print(screen.getvalue())  # for pytest to show if the page fails
        return screen.getvalue()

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
            done = subprocess.run(line, shell=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            assert done.returncode == 0, done.stdout
            print(done.stdout, end="")


@pytest.mark.parametrize("page", [page for page in PAGES if has_examples(page)], ids=lambda page: page.stem)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    names = list(registry.MODEL_NAMES)
    request.addfinalizer(lambda: registry.MODEL_NAMES.__setitem__(slice(None), names))
    FILES.get(page.stem, lambda: None)()
    text = current = page.read_text()
    printed, stale = None, []
    with Terminal() as terminal:
        for block in BLOCK_OR_HEADING.finditer(text):
            language, content = block.groups()
            if language == "text" and printed is not None and not is_excerpt(content, printed):
                stale.append((block.span(2), rewritten(content, printed)))
            printed = terminal.run(language, content)
    for (start, end), output in reversed(stale):
        current = current[:start] + output + current[end:]
    if stale and request.config.getoption("rewrite_outputs"):
        page.write_text(current)
    elif stale:
        changes = difflib.unified_diff(text.splitlines(), current.splitlines(), "shown", "printed", n=0, lineterm="")
        pytest.fail("\n".join([f"{page.name} shows other outputs; see --rewrite-outputs", *changes]), pytrace=False)


PRINTED = """\
trained ffm on 8,000 rows in 4.0 s, up to 2026-01-28
[0:00:30] learning
model     auc  seconds  gap
ffm    0.6777      0.3  -0.0515 to +0.0022
lr     0.6475     10.2
saved click.model
"""


@pytest.mark.parametrize(
    ("shown", "is_true"),
    [
        ("trained ffm on 8,000 rows in 61.5 s, up to 2026-01-28\nmodel auc  seconds  gap", True),
        ("model     auc  seconds  gap\nffm    0.6779      7.0  -0.0511 to +0.0020\n...\nsaved click.model", True),
        ("trained ffm on 8,000 rows ...", True),
        ("trained ffm on 9,000 rows ...", False),
        ("trained fm on 8,000 rows ...", False),
        ("... up to 2026-01-29", False),
        ("model     auc  seconds  gap\nffm    0.6877      0.3  -0.0515 to +0.0022", False),
        ("model     auc  seconds  gap\nffm    0.6777      0.3  +0.0515 to +0.0022", False),
        ("model     auc  seconds  gap\nlr     0.6475     10.2", False),
        ("saved click.model\n...\nmodel auc  seconds  gap", False),
    ],
)
def test_a_shown_output_may_differ_only_in_times_last_digits_and_marked_gaps(shown, is_true):
    assert is_excerpt(shown, PRINTED) == is_true
    assert is_excerpt(rewritten(shown, PRINTED), PRINTED)


def test_a_rewritten_output_is_shortened_as_it_was():
    shown = "trained ffm ...\n...\nlr     0.5000      1.0\nwrote click.model\n"
    assert rewritten(shown, PRINTED) == "trained ffm ...\n...\nlr     0.6475     10.2\nsaved click.model\n"


@pytest.mark.parametrize("page", [make_reference.reference, make_reference.options])
def test_the_reference_is_current(page):
    assert (ROOT / "docs" / f"{page.__name__}.md").read_text() == page(), "run docs/make_reference.py"


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [
        (page.parent / file if file else page, anchor)
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert any(anchor for _, anchor in links)
    assert [target for target, _ in links if not target.exists()] == []
    assert [(target.name, anchor) for target, anchor in links if anchor and anchor not in anchors(target)] == []
