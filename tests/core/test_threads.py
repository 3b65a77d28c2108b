"""How many threads other libraries get."""

import sys

import pytest

from adcast.core.compute import threads

TORCHS = {"prefix": "libomp", "filepath": "/site-packages/torch/lib/libomp.dylib"}
HOMEBREWS = {"prefix": "libomp", "filepath": "/opt/homebrew/lib/libomp.dylib"}
BLAS = {"prefix": "libopenblas", "filepath": "/site-packages/numpy/libopenblas.dylib"}


@pytest.mark.parametrize(
    ("system", "loaded", "expected"),
    [("darwin", [TORCHS, HOMEBREWS], 1), ("darwin", [HOMEBREWS, BLAS], 4), ("linux", [TORCHS, HOMEBREWS], 4)],
)
def test_two_copies_of_openmp_on_macos_start_no_threads(monkeypatch, system, loaded, expected):
    monkeypatch.setattr(threads, "threadpool_info", lambda: loaded)
    monkeypatch.setattr(threads, "count", lambda: 4)
    monkeypatch.setitem(sys.modules, "torch", sys.modules.get("torch"))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        found = threads.for_openmp()
    assert found == expected
