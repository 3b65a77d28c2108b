"""DeepGBM's variants, and what it says of its trees."""

import pytest
from helpers import assert_near_the_truth, click_log, train

import adcast


@pytest.mark.parametrize(
    "options", [{"variant": "d1"}, {"variant": "d2"}, {"network": "finalmlp", "grouping": "sequential"}]
)
def test_deepgbm_variants_learn(options):
    assert_near_the_truth(train(click_log(), "deepgbm", refit=False, **options))


def test_deepgbm_warns_when_it_falls_far_behind_its_trees():
    with pytest.warns(
        adcast.AdcastWarning, match=r"far worse than its trees: validation loss 0\.\d+ against the trees' 0\.\d+"
    ):
        model = train(click_log(), "deepgbm", epochs=1, learning_rate=1e-6, refit=False)
    assert "correlation" in model.record.choices[-1]
