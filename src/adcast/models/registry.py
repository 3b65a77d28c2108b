"""Every model, by name. A module is imported when its model is first wanted."""

from adcast.core.saved import USERS, class_tagged, is_tag, saved_in
from adcast.models.base import Model

_NETWORKS = "mlp fnn pnn wide-deep deepfm afm dcn dcnv2 xdeepfm finalmlp finalnet din mmoe"
_HOMES = {
    "lr": "sparse.lr",
    "fm": "sparse.fm",
    "ffm": "sparse.ffm",
    "lightgbm": "trees.lightgbm",
    "xgboost": "trees.xgboost",
    "deepgbm": "deepgbm.model",
    **dict.fromkeys(_NETWORKS.split(), "neural.catalogue"),
}
for _name, _home in _HOMES.items():
    saved_in(f"adcast.models.{_home}", _name, f"{_name}.options")
# Audiences choose these for themselves, so they are not among the names.
saved_in("adcast.models.additive.model", "additive", "additive.options")
saved_in("adcast.models.additive.grouped", "additive.grouped")

MODEL_NAMES = list(_HOMES)  # users' own networks are appended


def is_network(name: str) -> bool:
    """Without importing it."""
    return is_tag(USERS + name) or name in ("deepgbm", *_NETWORKS.split())


def is_joint(name: str) -> bool:
    """Whether one such model learns several labels at once."""
    return name == "mmoe" and not is_tag(USERS + name)


def model_class(name: str) -> type[Model]:
    """A user's own comes first, so that no later one of ours displaces it."""
    return class_tagged(USERS + name if is_tag(USERS + name) or not is_tag(name) else name)
