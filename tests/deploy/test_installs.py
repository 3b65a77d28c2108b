"""The dependencies that are declared, and what the slim install does with only its own."""

import ast
import json
import re
import sys
from importlib import metadata

import polars as pl
import pytest
from helpers import click_log, train
from installs import FULL, ROOT, SLIM, brought_by, name_of, slim_python
from packaging.requirements import Requirement
from packaging.version import Version

import adcast
from adcast.core.errors import FULL_ONLY

RELEASED = ROOT / "tests" / "released" / "format-1"
USERS_OWN = {"pandas"}  # imported only to read what a user has made with it

IN_THE_SLIM_INSTALL = """
import contextlib, importlib.util, io, json, sys
import adcast
from adcast.cli.main import main

outcomes = []
for line in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            main(line.split())
        except SystemExit as stopped:
            outcomes.append([stopped.code or 0, errors.getvalue()])

import adcast.serve.app, uvicorn
assert importlib.util.find_spec("torch") is None
try:
    import torch
except ModuleNotFoundError as error:
    assert not isinstance(error, adcast.AdcastError), "only adcast's own imports are explained"
print(json.dumps([outcomes, adcast.load("mlp.model").predict(json.loads(sys.argv[2]))]))
"""


@pytest.fixture(scope="module")
def providers():
    installed = {module: set(map(name_of, names)) for module, names in metadata.packages_distributions().items()}
    for_other_pythons = (
        one for one in map(Requirement, FULL["dependencies"]) if one.marker and not one.marker.evaluate()
    )
    return installed | {one.name: {one.name} for one in for_other_pythons}


def imported_libraries():
    nodes = [node for path in (ROOT / "src").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"adcast"}


def test_every_imported_library_is_declared(providers):
    extras = [line for extra, lines in FULL["optional-dependencies"].items() if extra != "dev" for line in lines]
    declared = set(map(name_of, FULL["dependencies"] + extras))
    assert {library for library in imported_libraries() if not providers[library] & declared} == USERS_OWN


def test_every_library_that_make_installs_is_pinned():
    lines = [line for lines in FULL["optional-dependencies"].values() for line in lines] + FULL["dependencies"]
    # PyTorch is pinned in the Makefile, and what it brings depends on its build.
    wanted = brought_by(line for line in lines if name_of(line) not in ("adcast", "torch"))
    pinned = {name_of(line) for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"}
    assert wanted - pinned == set()


def test_no_library_may_be_older_than_the_release_that_is_tested():
    extras = [line for extra, lines in FULL["optional-dependencies"].items() if extra != "dev" for line in lines]
    wanted = [Requirement(line) for line in FULL["dependencies"] + extras]
    for one in (one for one in wanted if not one.marker or one.marker.evaluate()):
        (lowest,) = (Version(bound.version) for bound in one.specifier if bound.operator == ">=")
        assert (*lowest.release, 0)[:2] == Version(metadata.version(one.name)).release[:2], one.name


@pytest.mark.parametrize(
    ("library", "private", "module"),
    [("numba", r"numba\.core.*(caching|runtime)|\._cache\b", "kernel_cache.py"), ("ray", r"ray\._", "local.py")],
)
def test_a_librarys_private_names_are_in_one_module_and_its_version_is_bounded(library, private, module):
    users = [path.name for path in (ROOT / "src").rglob("*.py") if re.search(private, path.read_text())]
    assert users == [module]
    lines = FULL["dependencies"] + FULL["optional-dependencies"]["ray"]
    [allowed] = (Requirement(line).specifier for line in lines if name_of(line) == library)
    major, minor = Version(metadata.version(library)).release[:2]
    assert f"{major}.{minor + 1}" not in allowed


def test_the_slim_install_explains_exactly_what_it_leaves_out(providers):
    assert set(SLIM["left-out"]) < set(map(name_of, FULL["dependencies"]))
    assert set().union(*(providers[library] for library in FULL_ONLY)) == set(SLIM["left-out"])


def test_the_slim_install_scores_and_refuses_the_rest(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kinds = ["ffm", "lightgbm", "mlp", "features", "lookalike", "exposure-log"]
    recorded = {kind: json.loads((RELEASED / f"{kind}.json").read_text()) for kind in kinds}
    scoring = []
    for kind in kinds:
        is_exposure = kind.startswith("exposure")
        (adcast.exposure if is_exposure else adcast).load(RELEASED / f"{kind}.model").save(f"{kind}.model")
        pl.DataFrame(recorded[kind]["rows"], strict=False).write_csv(f"{kind}.csv")
        if is_exposure:  # it was fitted afresh
            recorded[kind]["scores"] = (
                adcast.exposure.load(f"{kind}.model").forecast(f"{kind}.csv")["expected"].to_list()
            )
        scoring.append(f"{'exposure forecast' if is_exposure else 'predict'} {kind}.model {kind}.csv -o {kind}.parquet")
    (tmp_path / "old.model").write_bytes((RELEASED / "mlp.model").read_bytes())
    (tmp_path / "forecast.model").write_bytes((RELEASED / "exposure-report.model").read_bytes())
    (tmp_path / "xgboost.model").write_bytes((RELEASED / "xgboost.model").read_bytes())
    pl.read_csv("ffm.csv").head(4).with_columns(click=pl.Series([0, 1, 0, 1])).write_csv("new.csv")
    refused = {
        "train new.csv --label click --model lr -o new.model": "cannot train or update",
        "update ffm.model new.csv": "cannot train or update",
        "lookalike new.csv --seeds new.csv --id id --size 1 -o users.csv": "cannot train or update",
        "evaluate ffm.model new.csv --report report.html": "this needs matplotlib",
        "predict old.model mlp.csv -o old.csv": "this needs torch",
        "predict xgboost.model ffm.csv -o old.csv": "pip install 'adcast-slim[xgboost]'",
        "exposure forecast forecast.model": "has to be fitted afresh",
        "compile": "adcast compile MODEL",
    }

    python = slim_python(tmp_path_factory.mktemp("libraries"))
    done = python("-c", IN_THE_SLIM_INSTALL, json.dumps([*scoring, *refused]), json.dumps(recorded["mlp"]["rows"][0]))
    assert done.returncode == 0, done.stderr
    outcomes, score = json.loads(done.stdout.splitlines()[-1])

    assert score == pytest.approx(recorded["mlp"]["scores"][0], abs=1e-6)
    for kind, (status, errors) in zip(kinds, outcomes[: len(kinds)], strict=True):
        assert status == 0, errors
        scores = pl.read_parquet(f"{kind}.parquet")["expected" if kind.startswith("exposure") else "score"]
        assert scores.to_list() == pytest.approx(recorded[kind]["scores"], rel=1e-5, abs=1e-6)
    for message, (status, errors) in zip(refused.values(), outcomes[len(kinds) :], strict=True):
        assert status == 2, errors
        assert message in errors.splitlines()[-1]
        assert "slim" in errors.splitlines()[-1]


@pytest.mark.parametrize("name", ["lightgbm", "auto"])
def test_lightgbm_without_openmp_says_what_to_install(name, tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("import ctypes; ctypes.cdll.LoadLibrary('libomp.absent.dylib')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    with pytest.raises(adcast.AdcastError, match=r"brew install libomp.*libomp.absent.dylib"):
        train(click_log(300), name)
