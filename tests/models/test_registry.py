"""Finding models and their options by name, without the libraries that train them."""

import subprocess
import sys

import pytest

import adcast
from adcast.training.options.settings import read_settings


def test_every_model_and_its_options_are_found_without_a_training_library():
    """The slim install has none of them. A network's file takes PyTorch from `neural/deferred.py`."""
    program = """
import sys
from adcast.models.registry import MODEL_NAMES, model_class
assert not [name for name in sys.modules if ".networks" in name]
for name in MODEL_NAMES:
    model_class(name).options_type()
print(*sys.modules.keys() & {"torch", "lightgbm", "xgboost", "sklearn"})
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []


@pytest.mark.parametrize(
    ("model", "unused", "others"),
    [
        ("lr", {"l1": 0.1}, {}),
        ("ffm", {"pooling": "attention"}, {}),
        ("fm", {"min_count": 3}, {"hash_bits": 10}),
        ("mlp", {"temperature": 1.0}, {}),
        ("lightgbm", {"row_fraction": 0.5}, {"boosting": "goss"}),
        ("afm", {"dropout": 0.1}, {}),
        ("deepgbm", {"groups": 2}, {"variant": "d1"}),
        ("deepgbm", {"network": "dcn"}, {"variant": "d2"}),
    ],
    ids=str,
)
def test_an_option_with_no_effect_is_refused(model, unused, others):
    read_settings({"model": model} | others)
    with pytest.raises(adcast.AdcastError, match=f"option {next(iter(unused))} has no effect"):
        read_settings({"model": model} | others | unused)


def test_an_option_that_any_member_uses_is_accepted():
    settings = read_settings({"model": "blend", "members": "afm,deepfm", "dropout": 0.1})
    assert settings.model_options["deepfm"].dropout == 0.1
