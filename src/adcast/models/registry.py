"""Every model, by name. A module is imported when its model is first wanted.

To add a model, write its file and give it a line in `_MODULES`. The file saves the model under its name, and its
options under `NAME.options`; for a network, `saved_network` does both. `tests/models/test_contract.py` then finds it.
"""

from adcast.core.saved import USERS, class_tagged, is_tag, saved_in
from adcast.models.base import Model

_MODULES = {
    "lr": "sparse.lr",
    "fm": "sparse.fm",
    "ffm": "sparse.ffm",
    "lightgbm": "trees.lightgbm",
    "xgboost": "trees.xgboost",
    "deepgbm": "deepgbm.model",
    "mlp": "neural.networks.mlp",
    "fnn": "neural.networks.fnn",
    "pnn": "neural.networks.pnn",
    "wide-deep": "neural.networks.wide_deep",
    "deepfm": "neural.networks.deepfm",
    "afm": "neural.networks.afm",
    "dcn": "neural.networks.dcn",
    "dcnv2": "neural.networks.dcnv2",
    "xdeepfm": "neural.networks.xdeepfm",
    "finalmlp": "neural.networks.finalmlp",
    "finalnet": "neural.networks.finalnet",
    "din": "neural.networks.din",
    "mmoe": "neural.networks.mmoe",
}
# Audiences and tests of lift choose these for themselves, so a user cannot name them.
_UNLISTED = {
    "additive": "additive.model",
    "additive.grouped": "additive.grouped",
    "glm": "uplift.glm",
    "contrast": "uplift.contrast",
}

for _name, _module in (_MODULES | _UNLISTED).items():
    saved_in(f"adcast.models.{_module}", _name, f"{_name}.options")

MODEL_NAMES = list(_MODULES)  # users' own networks are appended


def model_class(name: str) -> type[Model]:
    """A user's own comes first, so that no later one of ours displaces it."""
    return class_tagged(USERS + name if is_tag(USERS + name) or not is_tag(name) else name)


def is_network(name: str) -> bool:
    return name in MODEL_NAMES and model_class(name).is_network


def is_multi_task(name: str) -> bool:
    """Whether one such model learns several labels at once."""
    return name in MODEL_NAMES and model_class(name).multi_task
