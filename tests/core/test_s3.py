"""Data and models in a real S3 server of the test's own, on the loopback."""

import json
import os
import shutil
import socket
import subprocess

import numpy as np
import polars as pl
import pytest
from helpers import click_log, free_port, train, wait_until

import adcast
from adcast.core.io import storage
from adcast.core.io.files import replacing

s3fs = pytest.importorskip("s3fs")
UPath = pytest.importorskip("upath").UPath
LOG = click_log().drop("truth")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed; conda-forge has it")
    folder = tmp_path_factory.mktemp("store")
    user = {"name": "test", "credentials": [{"accessKey": "dummy", "secretKey": "dummy"}], "actions": ["Admin"]}
    keys = [{"accessKey": "team", "secretKey": "team"}]
    team = {"name": "team", "credentials": keys, "actions": ["Read:ads/team/*", "Write:ads/team/*"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user, team]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = [
        "weed",
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-dir={folder}",
        "-s3.config=users.json",
    ]
    command += ["-master.volumeSizeLimitMB=16", "-volume.max=50", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with (
        subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        settings = {"ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}", "DEFAULT_REGION": "us-east-1"}
        settings |= {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "EC2_METADATA_DISABLED": "true"}
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("no_proxy", "127.0.0.1")
        try:
            wait_until(lambda: server.poll() is not None or is_listening(ports["s3.port"]))
            (files := s3fs.S3FileSystem(use_listings_cache=False)).mkdir("ads")
            yield files
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.parquet", "log.jsonl"])
def test_a_file_reads_as_it_does_locally(name, store, tmp_path):
    from adcast.data.writer import write_table

    write_table([LOG], tmp_path / name)
    store.put_file(str(tmp_path / name), f"ads/{name}")
    np.testing.assert_array_equal(train(f"s3://ads/{name}").predict(LOG), train(tmp_path / name).predict(LOG))


def test_commands_take_folders_globs_side_tables_models_and_outputs(store, run):
    for day, part in enumerate(LOG.iter_slices(1000), 1):
        store.pipe(f"ads/days/{day}/part.csv", part.write_csv().encode())
    store.pipe("ads/days/_SUCCESS", b"")
    store.pipe("ads/brands.csv", b"ad,brand\n" + b"".join(b"a%d,b%d\n" % (ad, ad % 4) for ad in range(12)))
    out, _ = run("train s3://ads/days --label click --model lr --join s3://ads/brands.csv:ad -o s3://ads/m/click.model")
    assert "saved s3://ads/m/click.model" in out
    run("predict s3://ads/m/click.model s3://ads/days/*/part.csv -o s3://ads/scores.csv")
    scores = pl.read_csv(store.cat("ads/scores.csv"))["score"]
    np.testing.assert_allclose(scores, adcast.load("s3://ads/m/click.model").predict(LOG))
    assert "brand" in run("inspect s3://ads/m/click.model")[0]


def test_credentials_that_are_limited_to_a_prefix_write_there(store):
    limited = UPath("s3://ads/team/scores.csv", key="team", secret="team", use_listings_cache=False)
    with pytest.raises(PermissionError):
        limited.fs.call_s3("head_bucket", Bucket="ads")
    with replacing(limited) as draft:
        draft.write_text("score\n1\n")
    assert store.cat("ads/team/scores.csv") == b"score\n1\n"


def test_what_is_absent_is_named(store, run):
    assert "no file found at s3://ads/none.csv" in run("inspect s3://ads/none.csv", status=2)[1]
    assert "s3://ads/none: it does not exist" in run("evaluate s3://ads/none log.csv", status=2)[1]
    assert "no such bucket" in run("train log.csv --label click -o s3://none/m", status=2)[1]


@pytest.mark.parametrize("during_the_upload", [False, True])
def test_a_save_that_would_undo_anothers_update_is_refused(during_the_upload, store, monkeypatch):
    train(LOG).save("s3://ads/shared.model")
    first, second = (adcast.load("s3://ads/shared.model").update(click_log(100 * n, n)) for n in (1, 2))
    if during_the_upload:

        def overtaken(path):
            monkeypatch.undo()
            checksum = storage._checksum_at(path)
            first.save(path)
            return checksum

        monkeypatch.setattr(storage, "_checksum_at", overtaken)
    else:
        first.save("s3://ads/shared.model")
    with pytest.raises(adcast.AdcastError, match="saved by another since"):
        second.save("s3://ads/shared.model")
    assert adcast.load("s3://ads/shared.model").record.rows == len(LOG) + 100
