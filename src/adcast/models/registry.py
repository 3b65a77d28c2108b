"""Every model, by name. None of these imports loads PyTorch or LightGBM."""

from adcast.models.base import Model
from adcast.models.sparse.ffm import FFM
from adcast.models.sparse.fm import FM
from adcast.models.sparse.lr import LR
from adcast.models.trees.lightgbm import LightGBM

MODELS: dict[str, type[Model]] = {"lr": LR, "fm": FM, "ffm": FFM, "lightgbm": LightGBM}
