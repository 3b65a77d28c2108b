"""Keys never change, and a table of them behaves as a dict."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from adcast.core.key_table import ABSENT, KeyTable
from adcast.core.keys import MISSING, combine, key_of, keys_of_values


def test_one_id_in_three_spellings_and_long_ids_apart():
    assert key_of(576) == key_of("576") == key_of(576.0) == key_of(" 576.0") == key_of(np.int32(576))
    ids = [16777216, 16777217, 1234567890123456789, 1234567890123456788, None, "007", "7"]
    assert len(set(map(key_of, ids))) == len(ids)
    assert key_of("NA") != MISSING


def test_keys_and_crosses_never_change():
    a = key_of("a")
    assert a == 0xE6C632B61E964E1F  # XXH3 of "a", from its published test vectors
    pairs = np.array([[a, MISSING], [MISSING, a], [a, a]], np.uint64)
    assert len(set(combine(pairs, np.array([[0, 1]]), np.zeros(1, np.uint64)).flat)) == 3


@given(st.lists(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 40), max_size=50), max_size=4))
def test_a_key_table_is_a_dict(batches):
    table, oracle = KeyTable(), {}
    for batch in batches:
        keys = np.array(batch, np.uint64)
        assert table.find(keys).tolist() == [oracle.get(key, ABSENT) for key in batch]
        assert table.add(keys).tolist() == [oracle.setdefault(key, len(oracle)) for key in batch]
    assert table.keys().tolist() == list(oracle)


@given(st.lists(st.text("aT1. \n", max_size=3) | st.sampled_from(["True", None, 7, 7.0])))
def test_many_values_have_the_keys_of_each(values):
    assert keys_of_values(values).tolist() == list(map(key_of, values))
