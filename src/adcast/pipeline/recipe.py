"""From feature options to features."""

import copy
import dataclasses
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.rows import Layout, Rows
from adcast.core.schema import find_name
from adcast.core.stream import Stream, sample_of
from adcast.data.cells.times import STEPS
from adcast.data.dataset import Dataset
from adcast.features.base import Feature, Features
from adcast.features.clock import Clock
from adcast.features.cross_search import search_crosses
from adcast.features.crosses import Binned, Crosses, Group
from adcast.features.ledger import Timing
from adcast.features.lists import Lengths, TfIdf
from adcast.features.statistics import Counts, Distinct, Rates, Recency
from adcast.features.tally import Tally
from adcast.pipeline.holdout import Holdout
from adcast.pipeline.scaling import Scaling
from adcast.pipeline.settings import Settings

_SEARCH_ROWS = 200_000
_MOST_VALUES_OF_A_CATEGORY = 64  # whole numbers with more may be amounts, so crosses also try their bins
_ROWS_TO_DROP_SINGLES = 500_000


@dataclass
class Recipe:
    data: Dataset
    holdout: Holdout
    settings: Settings

    def features(self) -> list[Feature]:
        """Unfitted, in an order in which each finds the columns that it reads."""
        settings, lists = self.settings, self.data.schema.inputs.lists
        crosses = tuple(group for group in self.groups(settings.crosses) if len(group) > 1)
        steps: list[Feature] = [Lengths(lists)] if lists else []
        steps += [TfIdf(name, settings.terms) for name in self.lists(settings.tfidf)]
        steps += [TfIdf(name, settings.terms, settings.components, settings.seed) for name in self.lists(settings.svd)]
        steps += [Crosses(crosses)] if crosses else []
        steps += self._tallies()
        read = {name for step in steps for name in getattr(step, "read_columns", getattr(step, "columns", ()))}
        binned = tuple(name for name in self.base.numbers if f"bin({name})" in read)
        return [*self._first_steps(), *([Binned(binned)] if binned else []), *steps]

    @cached_property
    def base(self) -> Layout:
        """The columns that features are made of."""
        return self.data.schema.inputs + Features(self._first_steps()).adds

    def groups(self, names: tuple[str, ...]) -> tuple[Group, ...]:
        groups: list[Group] = []
        for name in names:
            if name in self.base.names or name not in ("all", "found"):
                parts = [name] if name in self.base.names else name.split("*")
                groups.append(tuple(self._category(part.strip()) for part in parts))
            else:
                groups += self.found if name == "found" else [(column,) for column in self.base.categories]
        return tuple({frozenset(group): group for group in groups}.values())

    def lists(self, names: tuple[str, ...]) -> list[str]:
        lists = self.data.schema.inputs.lists
        return list(lists) if names == ("all",) else [_known(name, lists, "list column") for name in names]

    @cached_property
    def sample(self) -> Rows:
        """Training rows with the first features, and with bins of all numbers."""
        features = Features([*self._first_steps(), Binned(self.base.numbers)])
        rows = self.data.rows.where(self.holdout.teaches).map(Scaling.of(self.data).scaled)
        return features.fit(Stream(sample_of(rows, size=_SEARCH_ROWS).chunks)).spool()

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The distinct values of each category column, in the sample."""
        return {name: len(np.unique(self.sample.key_column(name))) for name in self.base.categories}

    @cached_property
    def found(self) -> list[Group]:
        schema, base = self.data.schema, self.base
        amounts = [name for name in base.numbers if self.sizes.get(name, np.inf) > _MOST_VALUES_OF_A_CATEGORY]
        columns = base.categories + tuple(f"bin({name})" for name in amounts if name != schema.time)
        if len(columns) < 2 or len(self.sample) < 2 or not self.settings.search:
            return []
        binary = schema.target.objective == "binary"
        return search_crosses(self.sample, columns, binary, self.settings.search, self.settings.seed)

    @cached_property
    def timing(self) -> Timing | None:
        column, delay = self.data.schema.time, self.settings.delay
        if column is None and (delay is not None or self.settings.recency):
            raise AdcastError("delay and recency need a time column; name it with --time")
        if column is None:
            return None
        return Timing(column, self.holdout.staleness(self.data)) if delay is None else Timing(column, delay, True)

    def _first_steps(self) -> list[Feature]:
        schema = self.data.schema
        times = tuple(n for n in schema.inputs.numbers if schema[n].kind == "time" and schema[n].unit != STEPS)
        if not all(isinstance(step, Feature) and not step.fold_bound for step in self.settings.features):
            raise AdcastError("features takes instances of adcast.extend.Feature that do not read labels")
        return [*([Clock(times, self.settings.timezone)] if times else []), *copy.deepcopy(self.settings.features)]

    def _tallies(self) -> list[Tally]:
        settings, timing = self.settings, self.timing
        counts, rates = self.groups(settings.counts), self.groups(settings.rates)
        together = timing is not None and counts == rates
        min_count = 1 + (len(self.data) > _ROWS_TO_DROP_SINGLES)
        binary = self.data.schema.target.objective == "binary"
        pairs = [self._pair(text) for text in dict.fromkeys(settings.distinct)]
        tallies = [
            Counts(() if together else counts, timing, min_count),
            Rates(rates, timing, min_count, smoothing=settings.smoothing, binary=binary, with_counts=together),
            Recency(self.groups(settings.recency), timing),
            Distinct(tuple(group for _, group in pairs), timing, counted=tuple(other for other, _ in pairs)),
        ]
        return [tally for tally in tallies if tally.groups]

    def _pair(self, text: str) -> tuple[str, Group]:
        parts = re.split(r"\s+per\s+", text, maxsplit=1)
        if len(parts) < 2:
            raise AdcastError(f"a distinct count is written `ad per user`, not {quoted(text)}")
        return self._category(parts[0]), tuple(self._category(part.strip()) for part in parts[1].split("*"))

    def _category(self, name: str) -> str:
        bins = [f"bin({number})" for number in self.base.numbers]
        if find_name(name, self.base.lists):
            raise AdcastError(f"column {quoted(name)} is a list; crosses, counts and rates take categories and numbers")
        found = find_name(name, bins) or _known(name, tuple(self.base.names), "column")
        return found if found in self.base.categories or found in bins else f"bin({found})"


def narrowed(features: list[Feature], used: set[str]) -> list[Feature]:
    """Without the groups whose columns no model reads."""
    kept: list[Feature] = []
    for step in features:
        if isinstance(step, Counts | Rates | Recency | Crosses):
            names, count = step.adds.names, len(step.groups)
            groups = tuple(group for place, group in enumerate(step.groups) if used.intersection(names[place::count]))
            kept += [dataclasses.replace(step, groups=groups)] if groups else []
        elif used.intersection(step.adds.names) or not isinstance(step, Lengths | TfIdf | Distinct):
            kept.append(step)
    return kept


def _known(name: str, names: tuple[str, ...], what: str) -> str:
    if (found := find_name(name, names)) is None:
        raise AdcastError(
            f"features cannot use {quoted(name)}: the model has no such {what}; {suggestion(name, names)}"
        )
    return found
