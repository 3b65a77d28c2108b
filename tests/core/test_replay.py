"""A tape against the function that it was traced from, run plainly."""

import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from adcast.core.key_table import KeyTable
from adcast.core.ragged import Ragged
from adcast.core.replay.native import CAN_REPLAY
from adcast.core.replay.tape import Untraceable
from adcast.core.replay.tracing import entries, in_python, record
from adcast.scoring.calibration import Calibration

pytestmark = pytest.mark.skipif(not CAN_REPLAY, reason="tapes are replayed on Linux")

TABLE = KeyTable.of(np.arange(1, 30, 3, dtype=np.uint64))
AMOUNTS = np.linspace(-2, 2, TABLE.size + 1)


def mixed(scores, keys, numbers):
    """It has kernels, NumPy's functions with and without kernels of their own, and views."""
    amounts = entries(AMOUNTS, TABLE.find(keys[:, 1]))
    picked = numbers[np.arange(len(numbers))[::-1].copy()][:, np.array([2, 0])]
    wider = np.concatenate((numbers, np.tanh(picked) * 2), axis=1)
    raw = np.dot(np.column_stack([amounts, wider]), np.arange(6.0) - 3)
    np.copyto(scores, Calibration("binary", 0.5, 0.1)(raw))


def arguments(seed, rows=5):
    random = np.random.default_rng(seed)
    return np.empty(rows), random.integers(30, size=(rows, 2), dtype=np.uint64), random.normal(size=(rows, 3))


def test_replays_give_what_the_function_does_on_any_thread():
    tape = record(mixed, *arguments(0))

    def check(seed):
        replayed, plain = arguments(seed), arguments(seed)
        assert tape(*replayed)
        mixed(*plain)
        np.testing.assert_allclose(replayed[0], plain[0], rtol=1e-12)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(200)))
    assert tape.python_calls == 2  # tanh, and the product


def test_a_size_that_was_read_is_guarded():
    assert not record(mixed, *arguments(0))(*arguments(0, rows=6))


@pytest.mark.parametrize("rows", [2000, 2001], ids=["finished", "ended by a guard"])
def test_a_replay_keeps_no_memory(rows):
    tape, given = record(mixed, *arguments(0, 2000)), arguments(1, rows)
    tape(*given)
    tracemalloc.start()
    for _ in range(200):
        tape(*given)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 8 * rows < peak


def test_a_tape_is_freed_as_soon_as_it_is_dropped():
    tape = record(mixed, *arguments(0))
    reference = weakref.ref(tape)
    del tape
    assert reference() is None


def test_an_error_in_python_reaches_the_caller():
    @in_python
    def checked(numbers):
        if np.isnan(numbers).any():
            raise KeyboardInterrupt
        return numbers + 1

    tape = record(lambda scores, keys, numbers: np.copyto(scores, checked(numbers)[:, 0]), *arguments(0))
    scores, keys, numbers = arguments(1)
    with pytest.raises(KeyboardInterrupt):
        tape(scores, keys, numbers * np.nan)
    assert tape(scores, keys, numbers)
    np.testing.assert_array_equal(scores, numbers[:, 0] + 1)


@pytest.mark.parametrize(
    "use",
    [
        lambda numbers: bool(numbers > 0),
        lambda numbers: numbers.any(),
        lambda numbers: np.sum(numbers),
        lambda numbers: list(numbers),
        lambda numbers: np.asarray(numbers),
        lambda numbers: np.add(numbers, 1, out=np.empty((5, 3))),
        lambda numbers: KeyTable().add(numbers.view(np.uint64)),
    ],
)
def test_what_a_tape_could_not_repeat_is_refused(use):
    with pytest.raises(Untraceable):
        record(lambda scores, keys, numbers: use(numbers), *arguments(0))


@pytest.mark.parametrize("seed", range(5))
def test_lists_side_by_side(seed):
    random = np.random.default_rng(seed)
    lengths = [random.integers(4, size=(6, width)) for width in random.integers(1, 4, size=3)]
    parts = [
        Ragged.of(random.integers(99, size=own.sum(), dtype=np.uint64), random.random(own.sum(), np.float32), own)
        for own in lengths
    ]

    def cells(lists, row):
        spans = [slice(*lists.offsets[cell : cell + 2]) for cell in range(row * lists.width, (row + 1) * lists.width)]
        return [(lists.values[span].tolist(), lists.weights[span].tolist()) for span in spans]

    for row in range(6):
        assert cells(Ragged.beside(parts), row) == [cell for part in parts for cell in cells(part, row)]
