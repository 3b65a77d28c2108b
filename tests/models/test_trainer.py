"""The networks' trainer: its sparse steps against dense Adam, odd batches, and devices."""

import numpy as np
import pytest
import torch
from helpers import assert_near_the_truth, click_log, train

import adcast
from adcast.models.neural import hardware
from adcast.models.neural.table import EmbeddingTable, Pace


def test_sparse_steps_keep_the_effect_of_a_whole_table_penalty():
    """Ids from frequent to rare are pulled toward one, and the penalty holds the rare ones back."""
    random, shares = np.random.default_rng(0), 0.6 ** np.arange(12) / (0.6 ** np.arange(12)).sum()
    table, dense, pace = EmbeddingTable(12, 1), torch.zeros(12, 1, requires_grad=True), Pace(0.003, 0.01)
    table.reset(1e-4)
    table.begin(pace)
    adam = torch.optim.Adam([dense], pace.rate)
    for _ in range(2000):
        ids = random.choice(12, 16, p=shares).astype(np.int32)
        adam.zero_grad()
        ((dense[ids] - 1).square().mean() / 2 + pace.l2 / 2 * dense.square().sum()).backward()
        adam.step()
        rows, places = table(ids)
        ((rows[places] - 1).square().mean() / 2).backward()
        pace.steps += 1
        table.step()
    table.settle()
    assert dense[-1] < 0.3 < 0.9 < dense[0]
    np.testing.assert_allclose(table.weight, dense.detach(), atol=0.06)


def test_rare_clicks_and_a_last_batch_of_one_row():
    log = click_log(8000, shift=-8)
    assert 0 < log["click"].mean() < 0.002
    assert np.isfinite(train(log, "finalmlp", batch_size=64, epochs=1, hidden=16, hidden2=16).predict(log)).all()
    assert np.isfinite(train(click_log(257), "finalmlp", batch_size=256, early_stopping=False).predict(log)).all()


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_a_checkpoints_random_states_repeat_the_devices_draws(device):
    with hardware.seeded(1, device):
        states = hardware.random_states(torch.device(device))
        drawn = torch.rand(4, device=device)
        hardware.set_random_states(torch.device(device), states)
        assert torch.equal(torch.rand(4, device=device), drawn)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_missing_gpu_is_a_clear_error():
    with pytest.raises(adcast.AdcastError, match="no device cuda"):
        train(click_log(100), "mlp", device="cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("name", ["finalmlp", "deepgbm"])
def test_training_on_a_gpu(name):
    assert_near_the_truth(train(click_log(), name, device="cuda"))
