"""A temporary folder that is in memory is passed over, or else counts toward the budget."""

import tempfile
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from adcast import AdcastError
from adcast.core.compute import memory
from adcast.core.compute.disk import scratch
from adcast.core.io import scratch as folders


@pytest.fixture
def in_memory(tmp_path, monkeypatch):
    """The system's temporary folder, with a disk beside it for large files."""
    usual, large = tmp_path.resolve() / "tmp", tmp_path.resolve() / "tmp-on-disk"
    usual.mkdir()
    large.mkdir()
    mounts = [SimpleNamespace(mountpoint="/", fstype="ext4"), SimpleNamespace(mountpoint=str(usual), fstype="tmpfs")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(tempfile, "tempdir", str(usual))
    monkeypatch.setattr(folders, "_FOR_LARGE_FILES", str(large))
    for name in ("TMPDIR", "TEMP", "TMP"):
        monkeypatch.delenv(name, raising=False)
    return usual


def test_large_files_go_to_a_disk(in_memory):
    with folders.temporary_folder("test") as folder:
        assert folder.parent.name == "tmp-on-disk"
    with memory.limit(10**6):
        assert scratch((10**6,)).nbytes > memory.budget() == 10**6


def test_files_in_a_chosen_folder_count_for_as_long_as_they_last(in_memory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(in_memory))
    with memory.limit(10**7):
        array = scratch((6 * 10**6,), np.uint8)
        assert memory.budget() == 4 * 10**6
        with pytest.raises(AdcastError, match="raise it, or point TMPDIR at a disk"):
            memory.require(5 * 10**6, "a table", "raise it")
        del array
        assert memory.budget() == 10**7
        with pytest.raises(AdcastError, match=r"which is in memory, needs .* point TMPDIR at a disk"):
            scratch((2 * 10**7,), np.uint8)
