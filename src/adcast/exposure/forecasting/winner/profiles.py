"""The winner's most-frequent lists, and its Word2Vec and DeepWalk vectors, as they stood on one day."""

import importlib.util
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from adcast.core.arrays import Floats, Keys
from adcast.core.errors import AdcastError
from adcast.core.findings import note
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING
from adcast.core.saved import saved
from adcast.data.cells.texts import keys_of
from adcast.exposure.history import History
from adcast.exposure.options import ExposureOptions

if TYPE_CHECKING:
    from gensim.models import Word2Vec

_SPANS = 4  # profiles are taken at the ends of this many equal spans of the history
_MOST_ROWS = 150_000  # the latest impressions that one profile reads
_PROFILED_ATTRIBUTES = 2  # those with the most values, as the winner's product and account
_TOP = 5  # the length of a most-frequent list

# Windows and the length of a walk are the winner's: CBOW over a user's day, and skip-gram over walks.
_METHODS = {"word2vec": {"sg": 0, "window": 10}, "deepwalk": {"sg": 1, "window": 4}}
_WALK_LENGTH = 10
_MOST_WALKS = 10_000
_EPOCHS = 2
_LEARNING_RATE = 0.025  # gensim's default, from which each span starts anew
_SHORTEST_VECTOR = 1e-6  # so that a vector of zeros stays one when lengths are made equal


@saved("exposure.profile")
@dataclass
class Profile:
    """Of ads, or of the values of one attribute. Each array ends in a row of zeros, for unknown ones."""

    table: KeyTable
    lists: dict[str, Keys]
    vectors: dict[str, Floats]


def profiles_by_day(history: History, options: ExposureOptions) -> dict[int, dict[str, Profile]]:
    """The profiles at a few origins, from the history's second day to the one after its end."""
    days = np.unique(np.linspace(1, history.days, _SPANS + 1).astype(int)).tolist()
    if "vectors" not in options.parts or history.sample is None or not _has_gensim(options):
        return {day: {} for day in days}
    profiler = _Profiler(history, history.sample, options.vector_dim, options.seed)
    return {day: profiler.until(day) for day in days}


def _has_gensim(options: ExposureOptions) -> bool:
    if importlib.util.find_spec("gensim"):
        return True
    reason = "they need gensim, which has no wheel for Python 3.14"
    if "parts" in options.model_fields_set:
        raise AdcastError(f"cannot learn vectors: {reason}; use Python 3.13, or leave them out of parts")
    note(f"the network has no Word2Vec or DeepWalk vectors, since {reason}")
    return False


@dataclass
class _Profiler:
    """It is fed the days in order. Vectors carry on from their last values, so that all snapshots share one space."""

    history: History
    impressions: pl.DataFrame
    dim: int
    seed: int
    _day: int = 0
    _models: dict[tuple[str, str], "Word2Vec"] = field(default_factory=dict)

    def until(self, day: int) -> dict[str, Profile]:
        """Profiles from the days before `day`, for ad_id and for each profiled attribute."""
        history = self.history
        ads = history.ads.frame
        finest_first = sorted(history.attributes, key=lambda name: -ads[name].n_unique())
        kinds = ["ad_id", *finest_first[:_PROFILED_ATTRIBUTES]]
        seen = self.impressions.filter(pl.col("day") < day).tail(_MOST_ROWS)
        seen = seen.with_columns(
            *(ads[kind][seen["ad"]].alias(f"of {kind}") for kind in kinds),
            weekday=history.weekday(pl.col("day").cast(pl.Int64)),
        )
        profiles = {kind: self._profile(kind, seen.drop_nulls(f"of {kind}"), kinds) for kind in kinds}
        self._day = day
        return profiles

    def _profile(self, kind: str, seen: pl.DataFrame, kinds: list[str]) -> Profile:
        token = f"of {kind}"
        names = seen[token].unique().sort()
        if kind == "ad_id":
            listed = ["user"]
        else:
            listed = ["position", "half_hour", "weekday", *(f"of {other}" for other in kinds[1:] if other != kind)]
        lists = {column: _most_frequent(seen, token, column, names) for column in listed if column in seen.columns}
        fresh = seen.filter(pl.col("day") >= self._day)
        sentences = fresh.group_by("user", "day", maintain_order=True).agg(token)[token].to_list()
        vectors = {"word2vec": self._vectors(kind, "word2vec", sentences, names)}
        if kind in kinds[:2]:  # ads and their finest attribute, as the winner walked ads and products
            vectors["deepwalk"] = self._vectors(kind, "deepwalk", self._walks(fresh, token), names)
        return Profile(KeyTable.of(keys_of(names)), lists, vectors)

    def _walks(self, seen: pl.DataFrame, token: str) -> list[list[str]]:
        """Random walks between users and tokens. Only the tokens are kept, since only they get vectors."""
        if seen.is_empty():
            return []
        random = np.random.default_rng(self.seed)
        # An impression is an edge. A step goes to another of the same user, and on to another of the same token.
        sides = [seen[name].rank("dense").to_numpy() - 1 for name in ("user", token)]
        orders = [np.argsort(side, kind="stable") for side in sides]
        degrees = [np.bincount(side) for side in sides]
        edges = random.integers(len(seen), size=min(_MOST_WALKS, len(seen)))
        steps = []
        for _ in range(_WALK_LENGTH):
            for side, order, degree in zip(sides, orders, degrees, strict=True):
                nodes = side[edges]
                first_edges = np.cumsum(degree) - degree
                edges = order[first_edges[nodes] + random.integers(degree[nodes])]
            steps.append(edges)
        return seen[token].to_numpy()[np.column_stack(steps)].tolist()

    def _vectors(self, kind: str, method: str, sentences: list[list[str]], tokens: pl.Series) -> Floats:
        """Train on the new sentences, and return each token's vector at unit length."""
        from gensim.models import Word2Vec

        untrained = Word2Vec(vector_size=self.dim, min_count=1, workers=1, seed=self.seed, **_METHODS[method])
        model = self._models.setdefault((kind, method), untrained)
        if sentences:
            model.build_vocab(sentences, update=len(model.wv) > 0)
            model.alpha = model.min_alpha_yet_reached = _LEARNING_RATE
            model.train(sentences, total_examples=len(sentences), epochs=_EPOCHS)
        vectors = np.zeros((len(tokens) + 1, self.dim), np.float32)
        for vector, token in zip(vectors, tokens, strict=False):
            if token in model.wv:
                vector[:] = model.wv.get_vector(token, norm=False)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), _SHORTEST_VECTOR)


def _most_frequent(seen: pl.DataFrame, token: str, column: str, names: pl.Series) -> Keys:
    counts = seen.group_by(token, column).len().sort(token, "len", column, descending=[False, True, False])
    top = counts.with_columns(rank=pl.int_range(pl.len()).over(token)).filter(pl.col("rank") < _TOP)
    keys = np.full((len(names) + 1, _TOP), MISSING, np.uint64)
    keys[names.search_sorted(top[token]).to_numpy(), top["rank"].to_numpy()] = keys_of(top[column])
    return keys
