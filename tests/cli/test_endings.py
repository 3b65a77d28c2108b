"""Interruptions, forks, busy ports and stores that fail: each ends plainly, and leaves nothing behind."""

import errno
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time

import pytest
from helpers import assert_same_scores, click_log, daily_report, train

import adcast
from adcast.cli import main as cli
from adcast.core.compute import threads
from adcast.core.io.files import replacing
from adcast.core.io.locations import located
from adcast.data.source import Source
from adcast.data.writer import write_table
from adcast.sklearn import AdcastClassifier

LOG = click_log(1500).drop("truth")


def python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=120, check=False, **options)


def test_a_script_that_catches_a_bad_line_keeps_its_exit_code(tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n" + "1,2\n" * 300 + "3\n" + "1,2\n" * 100)
    script = """
import sys, adcast
from adcast.data.source import Source
try:
    list(Source.of(sys.argv[1]))
except adcast.AdcastError:
    sys.exit(7)
"""
    assert [python(script, tmp_path / "x.csv").returncode for _ in range(3)] == [7] * 3


def test_the_next_writer_clears_what_a_killed_one_left_but_not_a_live_draft(tmp_path):
    script = """
import os, pathlib, sys
from adcast.core.io.files import replacing
from adcast.core.io.locations import located
with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    draft.with_name(".tmpOfALibrary").touch()
    os._exit(9)
"""
    target = tmp_path / "out[1].csv"
    assert python(script, target).returncode == 9
    assert list(tmp_path.rglob(".tmpOfALibrary"))
    with replacing(target) as slow:
        slow.write_text("slow")
        with replacing(target) as quick:
            quick.write_text("quick")
        assert target.read_text() == "quick"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {target.name: "slow"}


@pytest.fixture
def foreground():
    """A shell starts a background job with SIGINT ignored, and adcast leaves it so."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


def test_ctrl_c_stops_the_calls_in_other_threads(foreground):
    together, finished = threading.Barrier(2), []

    def work(number):
        together.wait(30)
        if number == 0:
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for _ in range(2000):
            time.sleep(0.01)
        finished.append(number)

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt), threads.limit(2):
        threads.each(work, range(4))
    assert (finished, threading.active_count()) == ([], before)


def disguised():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ImportError("a library's own account of it") from None


def swallowed():
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    Finalised()
    time.sleep(20)


@pytest.mark.parametrize("work", [disguised, swallowed])
def test_ctrl_c_is_status_130_whatever_a_library_does_with_it(work, run, monkeypatch, foreground):
    monkeypatch.setattr(cli, "app", lambda *_, **__: work())
    assert run("train", status=130) == ("", "")


def test_a_background_job_is_not_stopped_by_ctrl_c(run, monkeypatch, foreground):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    monkeypatch.setattr(cli, "app", lambda *_, **__: sys.exit(signal.raise_signal(signal.SIGINT)))
    assert run("train", status=0) == ("", "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_standard_output_is_one_message():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        ended = python("from adcast.cli.main import main; main()", "--version", stdout=full)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)
    assert "standard output" in ended.stderr


def test_a_full_temporary_disk_is_not_blamed_on_the_output(tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_table([LOG], tmp_path / "log.parquet.gz")
    (tmp_path / "small").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "small"))
    monkeypatch.setattr("shutil.copyfileobj", no_room)
    with pytest.raises(adcast.AdcastError, match=r"^cannot keep a temporary file in .*small: No space.*TMPDIR"):
        write_table((chunk.frame for chunk in Source.of(tmp_path / "log.parquet.gz")), tmp_path / "out.csv")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["log.parquet.gz", "small"]


def test_a_busy_port_is_one_message(tmp_path):
    train(LOG).save(tmp_path / "m")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ended = python("from adcast.cli.main import main; main()", "serve", tmp_path / "m", "--port", port)
    assert ended.returncode == 2
    assert ended.stderr == f"error: port {port} of 127.0.0.1 is already in use; choose another with --port\n"


def in_a_fork(work):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def answer():
        try:
            theirs.send(work())
        except adcast.AdcastError as error:
            theirs.send(str(error))

    child = context.Process(target=answer)
    child.start()
    try:
        assert ours.poll(60), "the child hangs"
        return ours.recv()
    finally:
        child.kill()
        child.join()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems spawn")
@pytest.mark.parametrize("name", ["ffm", "lightgbm", "xgboost", "mlp"])
def test_a_forked_child_scores_dicts_and_refuses_what_would_hang(name, tmp_path):
    model, records = train(LOG, name, threads=2), LOG.to_dicts()
    model.save(tmp_path / "m")
    LOG.write_csv(tmp_path / "log.csv")
    scores = model.predict(records)
    assert_same_scores(in_a_fork(lambda: model.predict(records)), scores)
    assert_same_scores(in_a_fork(lambda: adcast.load(tmp_path / "m").predict(records)), scores)
    for data in (LOG, tmp_path / "log.csv"):
        assert "spawn" in in_a_fork(lambda data=data: model.predict(data))
    assert "spawn" in in_a_fork(lambda: model.rank({}, LOG))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems spawn")
def test_a_forked_child_refuses_the_other_jobs_too():
    forecaster = adcast.exposure.fit(daily_report(6, 20), parts="rule")
    for work in (
        lambda: forecaster.forecast([{"ad_id": "ad1"}]),
        lambda: adcast.lookalike(LOG, ["a1"], id="ad", size=1),
        lambda: AdcastClassifier("lr").fit([[0], [1]], [0, 1]),
    ):
        assert "spawn" in in_a_fork(work)


@pytest.fixture
def store(tmp_path):
    """A file system in memory that answers for s3:// addresses, so that nothing reaches a network."""
    fsspec = pytest.importorskip("fsspec")
    s3fs = pytest.importorskip("s3fs")

    class Download(fsspec.spec.AbstractBufferedFile):
        def _fetch_range(self, start, end):
            if Store.failure and end > Store.served:
                raise Store.failure
            return Store.objects[self.path][start : min(end, Store.served)]

    class Store(fsspec.AbstractFileSystem):
        protocol = "s3"
        cachable = False
        objects = {f"ads/days/{day}/part.csv": LOG.write_csv().encode() for day in (1, 2)}  # noqa: RUF012
        served = sys.maxsize
        failure = unreachable = None

        def ls(self, path, detail=True, **_):
            return [{"name": name, "type": "file"} for name in self.find(path)]

        def find(self, path, detail=False, **_):
            if self.unreachable == "listing":
                raise ConnectionError("the store hung up")
            names = [name for name in self.objects if name.startswith(path)]
            return {name: {"name": name, "type": "file"} for name in names} if detail else names

        def info(self, path, **_):
            path = self._strip_protocol(path)
            if path == self.unreachable:
                raise ConnectionError("the store hung up")
            if path in self.objects:
                return {"name": path, "type": "file", "size": len(self.objects[path])}
            if any(name.startswith(f"{path}/") for name in self.objects):
                return {"name": path, "type": "directory", "size": 0}
            raise FileNotFoundError(path)

        def _open(self, path, mode="rb", **_):
            return Download(self, path, mode)

    fsspec.register_implementation("s3", Store, clobber=True)
    assert isinstance(located("s3://ads/x").fs, Store)
    yield Store
    fsspec.register_implementation("s3", s3fs.S3FileSystem, clobber=True)


def rows_at(address):
    return sum(map(len, Source.of(address)))


@pytest.mark.parametrize("address", ["s3://ads/days", "s3://ads/days/*/part.csv"])
@pytest.mark.parametrize("unreachable", ["listing", "ads/days/2/part.csv"])
def test_a_listing_that_fails_half_way_is_an_error(address, unreachable, store):
    assert rows_at(address) == 2 * len(LOG)
    store.unreachable = unreachable
    with pytest.raises(adcast.AdcastError, match=r"cannot read s3://ads/days.*hung up"):
        rows_at(address)


@pytest.mark.parametrize("name", ["x.csv", "x.jsonl", "x.csv.zst", "x.csv.zip", "x.parquet"])
def test_a_download_that_fails_half_way_is_an_error(name, store, tmp_path):
    from aiohttp import ClientPayloadError

    write_table([LOG], tmp_path / name)
    content = store.objects[f"ads/{name}"] = (tmp_path / name).read_bytes()
    assert rows_at(f"s3://ads/{name}") == len(LOG)
    store.served = content.find(b"\n", len(content) // 2) + 1  # at the end of a row, where it looks whole
    for store.failure in (None, ClientPayloadError("the store hung up")):
        with pytest.raises(adcast.AdcastError, match=f"cannot read s3://ads/{name}"):
            rows_at(f"s3://ads/{name}")
