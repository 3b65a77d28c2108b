"""`adcast compile`, and the cache that it fills."""

import importlib
import os
import re
import subprocess
import sys
import tempfile

import pytest
from installs import ROOT, slim_python
from numba.core import config

import adcast
from adcast.core.compute import kernel

RELEASED = ROOT / "tests" / "released" / "format-1"

LATER_WORK = """
import json, pathlib, sys, tempfile
import polars as pl
import adcast
from adcast.serve.answers import Predict, Rank
from adcast.serve.planning import Forecast
from adcast.serve.served import ServedModels

scratch = tempfile.TemporaryDirectory()
folder = pathlib.Path(scratch.name)
for path in map(pathlib.Path, sys.argv[2:]):
    rows = json.loads(pathlib.Path(sys.argv[1], path.stem + ".json").read_text())["rows"]
    served = ServedModels([path], folder).models[path.stem]
    if served.kind == "exposure":
        Forecast(plans=rows, days=3).answer(served)
        continue
    Predict(rows=rows).answer(served)
    Rank(context=rows[0], candidates=[{"ad": "a1"}, {"ad": "a2", "price": 2}] * 50).answer(served)
    model = adcast.load(path)
    model.predict(rows[0])
    model.explain(rows[0])
    pl.DataFrame(rows * 2000).write_csv(folder / "rows.csv")
    model.write_scores(folder / "rows.csv", folder / "scores.csv")
    model.write_scores(pl.DataFrame(rows), folder / "scores.csv", explain=True)
"""

LATER_TRAINING = """
import tempfile
import adcast
from helpers import click_log, daily_report, train

for name in ("auto", "lr", "fm", "deepfm"):
    model = train(click_log(1000), name)
    model.evaluate(click_log(300, seed=1))
    model.update(click_log(300, seed=1))
adcast.exposure.fit(daily_report(8, 20))
with tempfile.TemporaryDirectory() as folder:
    files = adcast.simulate_bidding(folder, 2000)
    adcast.bidding.fit(files["train"], bid="bid", floor="floor", model="lightgbm").win_rate(files["test"], bid=60)
"""


def kernels_used(done):
    """The cache's files that a process read or wrote. Unlike those written, they do not depend on earlier tests."""
    assert done.returncode == 0, done.stderr
    return set(re.findall(r"data (?:loaded from|saved to) '(.*)'", done.stdout))


def test_the_slim_install_compiles_all_that_its_models_score_with(tmp_path, tmp_path_factory):
    adcast.load(RELEASED / "mlp.model").save(tmp_path / "mlp.model")
    adcast.exposure.load(RELEASED / "exposure-log.model").save(tmp_path / "exposure-log.model")
    models = [RELEASED / "ffm.model", RELEASED / "features.model", *tmp_path.glob("*.model")]
    python = slim_python(tmp_path_factory.mktemp("libraries"))

    compiling = python("-m", "adcast", "compile", *models, NUMBA_DEBUG_CACHE="1")
    later = python("-c", LATER_WORK, RELEASED, *models, NUMBA_DEBUG_CACHE="1")
    assert set() < kernels_used(later) <= kernels_used(compiling)
    assert "data saved" not in later.stdout
    folder = re.search("the cache is under (.*)", compiling.stdout)[1]
    assert all(file.startswith(folder) for file in kernels_used(later))
    assert compiling.stderr == ""


@pytest.mark.slow
def test_with_no_model_it_compiles_training_and_every_kind():
    def python(*arguments):
        environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=environment, cwd=ROOT / "tests", capture_output=True, text=True)

    compiled = kernels_used(python("-m", "adcast", "compile"))
    assert set() < kernels_used(python("-c", LATER_TRAINING)) <= compiled
    assert set() < kernels_used(python("-c", LATER_WORK, RELEASED, *RELEASED.glob("*.model"))) <= compiled


@pytest.fixture
def doubling(tmp_path, monkeypatch):
    """A function that declares a small kernel anew, as a new process would, and says how it was had."""
    source = tmp_path / "doubling.py"
    source.write_text("from adcast.core.compute.kernel import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(config, "CACHE_DIR", "")

    def call():
        monkeypatch.setattr(kernel, "_declared", [])
        assert importlib.import_module("doubling").twice(21) == 42
        del sys.modules["doubling"]
        return {(1, 0): "compiled", (0, 1): "cached"}[kernel.kernels_in_use()]

    return call


def forbid_writing(monkeypatch, folder):
    """Root may write anywhere, so the refusal is made where Numba tries a folder."""
    usual = tempfile.TemporaryFile

    def refusing(*arguments, **options):
        if str(options.get("dir")).startswith(str(folder)):
            raise PermissionError
        return usual(*arguments, **options)

    monkeypatch.setattr(tempfile, "TemporaryFile", refusing)


@pytest.mark.parametrize("read_only", ["__pycache__", ""], ids=["the cache", "every folder"])
def test_a_cache_that_cannot_be_written_is_still_read(doubling, read_only, tmp_path, monkeypatch):
    assert doubling() == "compiled"
    forbid_writing(monkeypatch, tmp_path / read_only)
    assert doubling() == "cached"


def test_the_cache_goes_by_content_and_not_by_time(doubling, tmp_path):
    source = tmp_path / "doubling.py"
    assert doubling() == "compiled"
    os.utime(source, (0, 0))
    assert doubling() == "cached"
    source.write_text(source.read_text() + "# edited\n")
    assert doubling() == "compiled"


def test_compiling_with_no_writable_folder_is_refused(doubling, run, tmp_path, monkeypatch):
    forbid_writing(monkeypatch, tmp_path)
    assert doubling() == "compiled"
    assert "set NUMBA_CACHE_DIR" in run("compile", RELEASED / "ffm.model", status=2)[1]
