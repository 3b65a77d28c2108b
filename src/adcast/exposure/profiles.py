"""The winner's most-frequent lists, and its Word2Vec and DeepWalk vectors, as they stood on one day."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from adcast.core.arrays import Floats, Keys
from adcast.core.key_table import KeyTable
from adcast.core.keys import MISSING
from adcast.core.saved import saved
from adcast.data.cells.categories import keys_of
from adcast.exposure.history import History

TOP = 5
_WALKS, _WALK_LENGTH, _MOST_ROWS = 10_000, 10, 150_000


@saved("exposure.profile")
@dataclass
class Profile:
    """Of ads, or of the values of one attribute. Each array ends in a row of zeros, for unknown ones."""

    table: KeyTable
    lists: dict[str, Keys]
    vectors: dict[str, Floats]


@dataclass
class Profiler:
    """It is fed the days in order. Vectors carry on from their last values, so that all snapshots share one space."""

    history: History
    dim: int
    seed: int
    _day: int = 0
    _models: dict[tuple[str, str], Any] = field(default_factory=dict)

    def until(self, day: int) -> dict[str, Profile]:
        history, ads = self.history, self.history.ads.frame
        kinds = ["ad_id", *sorted(history.attributes, key=lambda name: -ads[name].n_unique())[:2]]
        seen = history.sample.filter(pl.col("day") < day).tail(_MOST_ROWS)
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
        listed = (
            ["user"]
            if kind == "ad_id"
            else ["position", "half_hour", "weekday", *(f"of {other}" for other in kinds[1:] if other != kind)]
        )
        lists = {column: _most_frequent(seen, token, column, names) for column in listed if column in seen.columns}
        fresh = seen.filter(pl.col("day") >= self._day)
        sentences = fresh.group_by("user", "day", maintain_order=True).agg(token)[token].to_list()
        vectors = {"word2vec": self._vectors((kind, "word2vec"), sentences, names, sg=0, window=10)}
        if kind in kinds[:2]:
            vectors["deepwalk"] = self._vectors((kind, "deepwalk"), self._walks(fresh, token), names, sg=1, window=4)
        return Profile(KeyTable.of(keys_of(names)), lists, vectors)

    def _walks(self, seen: pl.DataFrame, token: str) -> list[list[str]]:
        """Random walks between users and tokens. Only the tokens are kept, since only they get vectors."""
        if seen.is_empty():
            return []
        random, sides = (
            np.random.default_rng(self.seed),
            [seen[name].rank("dense").to_numpy() - 1 for name in ("user", token)],
        )
        orders, counts = [np.argsort(side, kind="stable") for side in sides], [np.bincount(side) for side in sides]
        edges, steps = random.integers(len(seen), size=min(_WALKS, len(seen))), []
        for _ in range(_WALK_LENGTH):
            for side, order, count in zip(sides, orders, counts, strict=True):
                edges = order[(np.cumsum(count) - count)[side[edges]] + random.integers(count[side[edges]])]
            steps.append(edges)
        return seen[token].to_numpy()[np.column_stack(steps)].tolist()

    def _vectors(self, name: tuple[str, str], sentences: list[list[str]], tokens: pl.Series, **method: int) -> Floats:
        from gensim.models import Word2Vec

        model = self._models.setdefault(
            name, Word2Vec(vector_size=self.dim, min_count=1, workers=1, seed=self.seed, **method)
        )
        if sentences:
            model.build_vocab(sentences, update=len(model.wv) > 0)
            model.alpha, model.min_alpha_yet_reached = 0.025, 0.025
            model.train(sentences, total_examples=len(sentences), epochs=2)
        vectors = np.zeros((len(tokens) + 1, self.dim), np.float32)
        for vector, token in zip(vectors, tokens, strict=False):
            if token in model.wv:
                vector[:] = model.wv.get_vector(token, norm=False)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)


def _most_frequent(seen: pl.DataFrame, token: str, column: str, names: pl.Series) -> Keys:
    counts = seen.group_by(token, column).len().sort(token, "len", column, descending=[False, True, False])
    top = counts.with_columns(rank=pl.int_range(pl.len()).over(token)).filter(pl.col("rank") < TOP)
    keys = np.full((len(names) + 1, TOP), MISSING, np.uint64)
    keys[names.search_sorted(top[token]).to_numpy(), top["rank"].to_numpy()] = keys_of(top[column])
    return keys
