"""What planning finds out about the training rows, such as the crosses to make. Each part is found on demand."""

import copy
import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError
from adcast.core.io.progress import progress
from adcast.core.keys import composite
from adcast.core.rows import Layout, Rows, places
from adcast.core.schema import Schema
from adcast.core.stream import Stream, sample_of
from adcast.data.cells.times import STEPS
from adcast.data.dataset import Dataset
from adcast.data.inference.redundancy import decides
from adcast.features.base import Feature, Features
from adcast.features.clock import Clock
from adcast.features.cross_search import search_crosses
from adcast.features.crosses import Binned
from adcast.features.derived import Derived, Group
from adcast.features.histories.given import Histories
from adcast.scoring.presentation import Standardisation
from adcast.scoring.row_weights import tempered
from adcast.training.options.settings import Settings
from adcast.training.splitting import Holdout

_SEARCH_ROWS = 200_000  # the search passes over them once for each cross that it tries
_MOST_VALUES_OF_A_CATEGORY = 64  # whole numbers with more may be amounts, so crosses also try their bins

_MOST_VALUES = 64  # with more, a user has too few rows of each
_MOST_SETTINGS, _MOST_KINDS = 3, 2


@dataclass(frozen=True)
class Survey:
    dataset: Dataset
    holdout: Holdout
    settings: Settings
    histories: tuple[Histories, ...] = ()  # unfitted

    def first_features(self) -> list[Feature]:
        """Unfitted copies of those that others build on: hours and weekdays, and the user's own."""
        schema, own = self.dataset.schema, self.settings.features
        if not all(isinstance(step, Feature) and not step.fold_bound for step in own):
            raise AdcastError("features takes instances of adcast.extend.Feature that do not read labels")
        times = tuple(n for n in schema.inputs.numbers if schema[n].kind == "time" and schema[n].unit != STEPS)
        clock = [Clock(times, self.settings.timezone)] if times else []
        return [*clock, *copy.deepcopy(own)]

    @cached_property
    def columns(self) -> Layout:
        """Those that crosses, counts and rates can be made of."""
        return self.dataset.schema.inputs + Features(self.first_features()).adds

    @cached_property
    def bins(self) -> dict[str, str]:
        """For each number, the category that stands for it in a cross."""
        return {name: Derived.of("bin", name).name for name in self.columns.numbers}

    def sample_with(self, features: list[Feature], size: int) -> Rows:
        """About that many of the rows on which features may be chosen, extended by these features."""
        rows = self._tempered.rows.where(self.holdout.chooses_features).map(Standardisation.of(self.dataset).apply)
        return Features(features).with_tables(self.dataset.sides).fit(Stream(sample_of(rows, size=size).chunks)).spool()

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The distinct values of each category column, in a sample."""
        return {name: len(np.unique(self.sample.key_column(name))) for name in self.columns.categories}

    @cached_property
    def found(self) -> list[Group]:
        """The crosses that the search finds, best first. Several labels take turns."""
        schema, settings = self.dataset.schema, self.settings
        amounts = [name for name in self.columns.numbers if self.sizes.get(name, np.inf) > _MOST_VALUES_OF_A_CATEGORY]
        columns = self.columns.categories + tuple(self.bins[name] for name in amounts if name != schema.time)
        if len(columns) < 2 or len(self.sample) < 2 or not settings.search:
            return []
        samples, personal = self.samples, []
        if schema.item and self.histories:
            columns = without_users(columns, schema, self.sample, self.sizes)
            samples = [without_repeats(sample, schema) for sample in samples]
            personal = personal_crosses(schema, self.sample, self.sizes)
        with progress("searching for crosses"):
            each = [
                search_crosses(sample, columns, target.objective == "binary", settings.search, settings.seed)
                for sample, target in zip(samples, schema.targets, strict=True)
                if len(sample) > 1 and len(columns) > 1
            ]
        in_turn = filter(None, itertools.chain(*itertools.zip_longest(*each)))
        return list(dict.fromkeys([*personal, *in_turn]))[: settings.search]

    @cached_property
    def sample(self) -> Rows:
        """With the first features, and with the bins of every number."""
        return self.sample_with([*self.first_features(), Binned(self.columns.numbers)], _SEARCH_ROWS)

    @cached_property
    def samples(self) -> list[Rows]:
        """For each label, the rows of the sample that have it."""
        places = range(len(self.dataset.schema.targets))
        return [
            _with_label(self.sample, self._tempered.for_label(place), self.dataset.known(place)) for place in places
        ]

    @cached_property
    def _tempered(self) -> Dataset:
        return tempered(self.dataset)


def _with_label(sample: Rows, own: Dataset, known: Array) -> Rows:
    rows = sample if known.all() else sample.take(np.flatnonzero(known[sample.index]))
    return Standardisation.of(own).apply(rows.but(label=own.labels[rows.index], weight=own.weights[rows.index]))


def personal_crosses(schema: Schema, sample: Rows, sizes: dict[str, int]) -> list[Group]:
    """The user with each setting, such as a slot, and with each kind of item; and the item with each setting.

    These are chosen by rule. A user's rows of one sitting agree with each other, and a search would take that for
    something to learn from, though a rate that is hours old cannot show it.
    """
    user, item = str(schema.user), str(schema.item)
    users, items = sample.key_column(user), sample.key_column(item)
    others = schema.inputs.without([user, item, schema.position or ""]).categories
    few = sorted((name for name in others if 1 < sizes[name] <= _MOST_VALUES), key=lambda name: -sizes[name])
    varying = [name for name in few if not decides(users, sample.key_column(name))]
    kinds = [name for name in varying if decides(items, sample.key_column(name))]
    settings = [name for name in varying if name not in kinds][:_MOST_SETTINGS]
    crosses = [(user, name) for name in settings + kinds[:_MOST_KINDS]] + [(item, name) for name in settings]
    return [cross for cross in crosses if cross[0] in sizes]


def without_users(columns: tuple[str, ...], schema: Schema, sample: Rows, sizes: dict[str, int]) -> tuple[str, ...]:
    """Nor those of a user's own that have so many values that two of them would single the user out."""
    users = sample.key_column(str(schema.user))
    many = (name for name in columns if sizes.get(name, 0) > _MOST_VALUES)
    telling = {schema.user, *(name for name in many if decides(users, sample.key_column(name)))}
    return tuple(name for name in columns if name not in telling)


def without_repeats(sample: Rows, schema: Schema) -> Rows:
    """With one row for each user and item, for a search among the other columns."""
    pairs = composite(sample.keys, places((schema.user, schema.item), sample.layout.categories))
    return sample.take(np.sort(np.unique(pairs, return_index=True)[1]))
