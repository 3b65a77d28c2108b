"""Finding models by name, without the libraries that train them."""

import subprocess
import sys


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
