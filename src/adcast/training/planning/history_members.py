"""How `auto`'s candidates change where there are histories."""

from dataclasses import replace

import numpy as np

from adcast.scoring.plan import Candidate
from adcast.training.planning.columns import Columns
from adcast.training.planning.survey import Survey

_COLUMNS_FOR_A_TREE, _SHARES_OF_COLUMNS = 40, (0.15, 0.4)
_SHARE_OF_A_LEAF, _SIZES_OF_A_LEAF = 1 / 800, (20, 200)  # at the least, of the rows
# Attention costs more than a label's other members together. Shared by several labels, it is always tried from here on.
_ROWS_FOR_SHARED_ATTENTION = 30_000
_INIT_SCALE = 0.01  # attention multiplies vectors, so they may not start near zero


def suited_to_histories(candidate: Candidate, survey: Survey, columns: Columns, rows: float) -> Candidate:
    if candidate.model == "lightgbm":
        return _trees(candidate, survey, rows)
    return _attending(candidate, survey, columns, rows) if candidate.model == "finalmlp" else candidate


def _trees(candidate: Candidate, survey: Survey, rows: float) -> Candidate:
    """Histories give many columns that say much the same, so each tree needs few of them, and larger leaves."""
    share = float(np.clip(_COLUMNS_FOR_A_TREE / len(candidate.dense_columns.names), *_SHARES_OF_COLUMNS))
    smallest_leaf = int(np.clip(rows * _SHARE_OF_A_LEAF, *_SIZES_OF_A_LEAF))
    suited = {"feature_fraction": share, "max_bin": 63, "min_leaf": max(smallest_leaf, candidate.options.min_leaf)}  # type: ignore[attr-defined]
    given = survey.settings.model_options[candidate.model].model_fields_set
    return replace(candidate, options=candidate.options.but(**{name: suited[name] for name in suited.keys() - given}))


def _attending(candidate: Candidate, survey: Survey, columns: Columns, rows: float) -> Candidate:
    """In place of the usual network: `din`, or for several labels one `mmoe`, which attends in the same way."""
    model = "mmoe" if survey.dataset.schema.is_multi_task else "din"
    chosen = {name: getattr(candidate.options, name) for name in ("numbers", "patience")}
    options = survey.settings.model_options[model].with_defaults(chosen | {"init_scale": _INIT_SCALE})
    read = columns.read_by(model, candidate.id_columns)
    on_trial = model == "din" or rows < _ROWS_FOR_SHARED_ATTENTION
    return Candidate(model, model, options, read, read, candidate.cost, on_trial)
