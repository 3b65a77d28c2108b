"""Kills, a full disk and two writers: no saved model is lost, and no partial output looks whole."""

import os
import random
import shutil
import time

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train
from processes import Command

import adcast

LOG = click_log(3000).drop("truth")
KILLS = int(os.environ.get("ADCAST_KILLS", 7))  # of each command; 34 make the full hundred
JOBS = {
    "train": ("train log.parquet --label click --model ffm --set dim=8 --threads 1 -o m", "m"),
    "update": ("update m new.parquet --threads 1", "m"),
    "predict": ("predict m new.parquet --keep ad -o scores.csv", "scores.csv"),
}


@pytest.fixture
def folder(tmp_path):
    LOG.write_parquet(tmp_path / "log.parquet")
    click_log(3000, seed=1).write_parquet(tmp_path / "new.parquet")
    train(LOG, "ffm").save(tmp_path / "m")
    (tmp_path / "scores.csv").write_text("score\n0.5\n")
    return tmp_path


def content(path):
    return path.read_bytes() if path.suffix else adcast.load(path).predict(LOG[:50]).tobytes()


def drafts(folder):
    return list(folder.glob(".*.partial"))


@pytest.mark.parametrize("job", [pytest.param(job, marks=pytest.mark.slow) if job == "train" else job for job in JOBS])
def test_a_kill_at_any_moment_leaves_the_old_file_or_the_new(job, folder):
    line, target = JOBS[job][0], folder / JOBS[job][1]
    original, chance, outcomes, caught_writing = target.read_bytes(), random.Random(0), [content(target)], 0
    for _ in range(2):  # the first also starts the fork server
        target.write_bytes(original)
        started = time.monotonic()
        assert Command(line, folder).finish()[0] == 0
    seconds, outcomes = time.monotonic() - started, [*outcomes, content(target)]
    assert outcomes[0] != outcomes[1]
    for attempt in range(KILLS):
        target.unlink()
        target.write_bytes(original)
        command = Command(line, folder)
        # Writing takes a millisecond, which a random moment would hardly ever hit.
        while attempt % 3 == 0 and command.process.is_alive() and not drafts(folder):
            pass
        command.finish(chance.uniform(0, seconds) if attempt % 3 else 0)
        assert content(target) in outcomes
        caught_writing += len([draft.unlink() for draft in drafts(folder)])
    assert caught_writing


@pytest.mark.parametrize(
    ("line", "output"),
    [
        *JOBS.values(),
        ("predict m new.parquet -o scores.parquet", "scores.parquet"),
        ("encode m new.parquet -o x.ffm", "x.ffm"),
    ],
)
def test_a_full_disk_is_a_clear_error_and_changes_nothing(line, output, folder):
    assert (
        Command(line.replace(f"-o {output}", f"-o warm-{output}") + " -o warm" * ("-o" not in line), folder).finish()[0]
        == 0
    )
    before = {path: path.read_bytes() for path in folder.iterdir()}
    status, errors = Command(line, folder, RLIMIT_FSIZE=2000).finish()
    assert status == 2, errors
    assert f"cannot write {output}" in errors
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_full_disk_under_the_row_cache_names_the_folder(folder):
    click_log(140_000).drop("truth").write_parquet(folder / "log.parquet")
    status, errors = Command(JOBS["train"][0], folder, RLIMIT_FSIZE=500_000).finish()
    assert (status, "TMPDIR" in errors) == (2, True)


def test_two_updates_at_once_are_both_learned(folder):
    click_log(3000, seed=2).write_parquet(folder / "other.parquet")
    commands = [Command(f"update m {name}.parquet", folder) for name in ("new", "other")]
    assert [command.finish()[0] for command in commands] == [0, 0]
    assert adcast.load(folder / "m").record.rows == 9000


def test_two_writers_of_one_table_leave_one_whole(folder):
    shutil.copy(folder / "m", folder / "copy")
    commands = [Command(f"predict {name} log.parquet -o scores.csv", folder) for name in ("m", "copy")]
    assert [command.finish()[0] for command in commands] == [0, 0]
    np.testing.assert_allclose(pl.read_csv(folder / "scores.csv")["score"], adcast.load(folder / "m").predict(LOG))
