"""Sharing a machine: threads, a container's limits, and lines of progress."""

import math
import os
import subprocess
import sys
import threading
import time

import pytest

from adcast.core.compute import container, memory, threads
from adcast.core.io import progress


@pytest.fixture
def control_group(tmp_path, monkeypatch):
    """Lay out the files that Linux shows a process, and forget what was read from the real ones."""

    def lay_out(memberships, files):
        for name, text in {"memberships": memberships, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(container, "_ROOT", tmp_path)
    monkeypatch.setattr(container, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(container, "cores", container.cores.__wrapped__)
    monkeypatch.setattr(container, "memory", container.memory.__wrapped__)
    monkeypatch.setattr(memory, "allowed", memory.allowed.__wrapped__)
    return lay_out


def test_the_tightest_limit_of_a_group_and_those_above_it_holds(control_group):
    files = {"pod/cpu.max": "50000 100000", "pod/job/cpu.max": "max 100000", "pod/job/memory.max": str(2**30)}
    control_group("0::/pod/job", files | {"pod/memory.max": str(2**31)})
    assert (container.cores(), container.memory()) == (0.5, 2**30)
    assert threads.count() == 1
    assert 0 < memory.budget() < 2**30


def test_the_older_control_groups_are_read_too(control_group):
    files = {"cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": "99"}
    control_group("4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f", files)
    assert (container.cores(), container.memory()) == (1.5, 99)


def test_no_quota_is_no_limit(control_group):
    control_group("4:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1", "memory.max": "max"})
    assert (container.cores(), container.memory()) == (math.inf, math.inf)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux pins a process to cores")
def test_threads_follow_the_affinity():
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(before)])
    try:
        assert threads.count() == 1
    finally:
        os.sched_setaffinity(0, before)


@pytest.mark.parametrize(("chosen", "policy"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")])
def test_idle_threads_sleep_unless_the_user_has_chosen(chosen, policy):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name and "BLAS" not in name}
    program = "import os, adcast; print(os.environ['OMP_WAIT_POLICY'])"
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment | chosen, text=True)
    assert printed.strip() == policy


def test_work_ahead_comes_in_order_and_never_far_ahead():
    drawn = []

    def items():
        for item in range(30):
            drawn.append(item)
            yield item

    def slow_if_even(item):
        time.sleep(0.002 * (item % 2 == 0))
        return item

    with threads.limit(3):
        for expected, result in enumerate(threads.ahead(slow_if_even, items())):
            assert result == expected
            assert len(drawn) <= expected + 4
    assert len(drawn) == 30


def test_of_two_errors_in_work_ahead_the_earlier_item_has_its_say():
    def items():
        yield from (1, 2, 0)
        raise OSError("a later block cannot be read")

    results = []
    running = threading.active_count()
    with threads.limit(3), pytest.raises(ZeroDivisionError):
        results.extend(threads.ahead(lambda item: 2 // item, items()))
    assert results == [2, 1]
    assert threading.active_count() <= running


def test_a_log_gets_the_stage_and_its_count_until_the_work_ends(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.01)
    printed, deadline = "", time.monotonic() + 10
    with progress.progress("training"), progress.progress("epoch 2", 5000) as advance:
        advance(1200)
        while "1,200" not in printed and time.monotonic() < deadline:
            time.sleep(0.01)
            printed += capsys.readouterr().err
    assert "] training; epoch 2: 1,200 of 5,000 rows\n" in printed
    assert progress._log.all_done.is_set()
