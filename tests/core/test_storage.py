import copy
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors
from helpers import click_log, train

import adcast
from adcast.core.io.files import replacing
from adcast.core.saved import rebuild

LOG = click_log(500)
NEVER_LOADED = {"torch", "adcast.training"}


@pytest.fixture
def saved(tmp_path):
    train(LOG, "ffm").save(tmp_path / "m")
    return tmp_path / "m"


def test_the_file_is_plain_safetensors(saved):
    with safetensors.safe_open(saved, "numpy") as file:
        assert json.loads(file.metadata()["manifest"])["class"] == "pipeline"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-100], "is damaged"),
        (lambda data: data[:-3000] + bytes([data[-3000] ^ 1]) + data[-2999:], "is damaged"),
        (lambda data: data.replace(b"price", b"prize"), "is damaged"),
        (lambda data: data.replace(b'"adcast_format":"3"', b'"adcast_format":"9"'), "newer adcast"),
        (lambda data: b"", "not an adcast model"),
        (lambda data: b"ad,click\n" * 9, "not an adcast model"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(saved, change, message):
    saved.write_bytes(change(saved.read_bytes()))
    with pytest.raises(adcast.AdcastError, match=message):
        adcast.load(saved)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(saved):
    before = saved.read_bytes()
    with pytest.raises(adcast.AdcastError, match="No space"), replacing(saved) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def score_in_a_new_process(saved, **environment):
    row = LOG.row(0, named=True)
    code = f"import adcast, sys; print(adcast.load({str(saved)!r}).predict({row!r}))"
    code += f"; assert not {NEVER_LOADED} & sys.modules.keys()"
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.splitlines()[-1]) == pytest.approx(adcast.load(saved).predict(LOG)[0], abs=1e-6)
    return done.stdout


def test_a_new_process_compiles_nothing_again(saved):
    score_in_a_new_process(saved)
    cache_log = score_in_a_new_process(saved, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in cache_log
    assert "data saved" not in cache_log


@pytest.mark.slow
def test_scoring_needs_no_writable_folder(saved):
    # Root may write anywhere, so Numba is told to consider only a folder that cannot be made.
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": f"{saved}/cache"}
    assert "[cache]" not in score_in_a_new_process(saved, HOME=f"{saved}/home", NUMBA_DEBUG_CACHE="1", **nowhere)


def test_a_field_from_a_later_release_says_to_upgrade():
    with pytest.raises(adcast.AdcastError, match="newer adcast"):
        rebuild({"class": "calibration", "fields": {"objective": "binary", "bend": 1}}, [])


def test_commands_import_the_users_own_code(tmp_path):
    code = """
from dataclasses import dataclass
from adcast.extend import Added, Feature, Layout, saved

@saved("rates")  # also the name of one of adcast's
@dataclass
class Twice(Feature):
    adds = Layout(numbers=("twice",))

    def transform(self, rows):
        return Added(numbers=2 * rows.number_column("price")[:, None])
"""
    (tmp_path / "own.py").write_text(code)
    LOG.drop("truth").write_csv(tmp_path / "log.csv")
    script = (
        "import adcast, own; adcast.train('log.csv', 'click', model='lr', rates='ad', features=[own.Twice()]).save('m')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    command = [sys.executable, "-m", "adcast", "predict", "m", "log.csv", "-o", "scores.csv"]
    assert "ADCAST_IMPORT" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"ADCAST_IMPORT": "own"}, check=True)


@pytest.mark.parametrize("other", [b"", bytes(100_000)], ids=["shorter", "longer"])
def test_a_loaded_model_outlives_its_file_being_written_over(saved, other):
    model = adcast.load(saved)
    before = model.predict(LOG)
    saved.write_bytes(other)
    assert model.predict(LOG).tolist() == before.tolist()


def test_a_save_that_would_undo_anothers_update_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (trained := train(click_log(500))).save("m")
    first, second = adcast.load("m"), adcast.load(tmp_path / "m")
    first.update(click_log(300, 1)).save("m")
    first.update(click_log(300, 2)).save("m")
    for stale in (second.update(click_log(200, 3)), trained, copy.deepcopy(trained)):
        with pytest.raises(adcast.AdcastError, match=r"saved by another since.*overwrite=True"):
            stale.save("./m")
    assert adcast.load("m").record.rows == 1100
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
    second.save("other")
    second.save("m", overwrite=True)
    assert adcast.load("m").record.rows == 700


def test_of_many_saves_at_once_exactly_one_is_kept(tmp_path):
    train(click_log(500)).save(tmp_path / "m")
    models = [adcast.load(tmp_path / "m").update(click_log(10 + seed, seed)) for seed in range(1, 7)]
    with ThreadPoolExecutor(6) as pool:
        saves = [pool.submit(model.save, tmp_path / "m") for model in models]
    kept = [model.record.rows for model, save in zip(models, saves, strict=True) if not save.exception()]
    assert kept == [adcast.load(tmp_path / "m").record.rows]
