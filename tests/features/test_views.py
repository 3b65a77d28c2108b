"""How numbers, categories and lists become ids."""

import numpy as np
import polars as pl
import pytest
from helpers import click_log, train
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from adcast.features.views.numbers import Bins, Memory, long_tail_edges, quantile_edges

LOG, TEST = click_log(), click_log(seed=1)


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=80),
    st.integers(2, 9),
    st.sampled_from(["quantile", "uniform", "long-tail"]),
)
def test_bins_are_a_search_of_their_edges(values, count, method):
    bins, probes = Bins.fit(np.array(values)[:, None], count, method), np.array([*values, -1e300, 1e300, np.nan])
    ids = bins.ids(probes[:, None].copy(), np.array([0]))[:, 0]
    assert ids.tolist() == [*(1 + np.searchsorted(bins.edges[0], probes[:-1], "right")), 0]
    assert ids.max() < bins.size <= count + 1


def test_a_spike_or_a_tail_takes_one_bin():
    spiked = np.concatenate((np.zeros(900), np.arange(1.0, 101)))
    assert len(quantile_edges(spiked, 10)) >= 8
    assert long_tail_edges(np.concatenate((np.arange(100.0), [1e3, 1e5, 1e7])), 8)[-1] == 1e3


@pytest.mark.parametrize("temperature", [None, 1.0])
def test_memory_weights_centre_on_the_quantile(temperature):
    bags = Memory.fit(np.arange(1001.0)[:, None], 21, temperature).bags(np.array([[500.0], [np.nan]]))
    keys, weights = bags.values.reshape(2, -1), bags.weights.reshape(2, -1)
    np.testing.assert_allclose(weights.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose((keys * weights).sum(axis=1), [11, 0], atol=0.05)


def test_rare_values_share_the_unseen_slot_and_missing_has_its_own():
    model = train(pl.concat([LOG, LOG[0].with_columns(ad=pl.lit("once"))]))
    once, never, missing, known = model.predict(
        [LOG.row(0, named=True) | {"ad": ad} for ad in ("once", "never", None, "a1")]
    )
    assert once == never
    assert len({never, missing, known}) == 3


@pytest.mark.parametrize(
    "options",
    [
        *({"numbers": numbers} for numbers in ("uniform", "long-tail", "scaled", "memory")),
        *({"pooling": pooling} for pooling in ("mean", "weight")),
        *({"hash_bits": 12}, {"max_length": 2}),
    ],
    ids=str,
)
def test_each_encoding_learns(options):
    scores = train(LOG, "ffm", **options).predict(TEST)
    assert np.corrcoef(scores, TEST["truth"])[0, 1] > 0.8
    assert not np.array_equal(scores, train(LOG, "ffm").predict(TEST))


def test_under_a_cap_on_ids_all_that_stays_visible_is_learned():
    """The cap pools half of the ads. Even the true model, given only their mean effect, then reaches just 0.86."""
    model = train(LOG, "ffm", max_ids=25)
    scores = model.predict(TEST)
    pooled = np.isclose(scores, model.predict(TEST.with_columns(ad=pl.lit("never seen"))), rtol=0, atol=1e-12)
    assert TEST.filter(pooled)["ad"].n_unique() == 6
    ad, site = TEST["ad"].str.slice(1).cast(int).to_numpy(), TEST["site_id"].to_numpy()
    effect = (ad % 4 - 1.5) * 0.8 + 0.6 * (ad % 2 == site % 2)
    visible = TEST["truth"].to_numpy() - np.where(pooled, effect - effect[pooled].mean(), 0)
    assert np.corrcoef(expit(visible), TEST["truth"])[0, 1] == pytest.approx(0.86, abs=0.01)
    assert np.corrcoef(scores, visible)[0, 1] > 0.8
