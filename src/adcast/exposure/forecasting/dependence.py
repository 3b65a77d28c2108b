"""How forecast errors move together, which gives totals their intervals and measures their joint draws.

A row's error is a sum of parts, each common to some rows: all of them, a campaign's, a day's, an ad's, or the row
alone. Each part has a share of the variance. Totals of different measures are joined by a Gaussian copula.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.saved import saved
from adcast.exposure.forecasting.budget_response import BUDGET_DOUBT, doubted_sides
from adcast.exposure.forecasting.distribution import COVERAGE, DECILE, SIZEABLE
from adcast.exposure.history import RANGES

RATIOS = {"cpc": ("spend", "clicks"), "cpa": ("spend", "conversions"), "roas": ("revenue", "spend")}

_PARTS = ((), ("family",), ("day",), ("family", "ad"), ("family", "ad", "day"))  # the columns that each is common to
_PRIOR_SHARES = np.array([0.2, 0.1, 0.1, 0.25, 0.35])
_PRIOR_WIDTH = 1.2  # above one, since jumps in level make a total's tails heavier than its days'
_PRIOR_CORRELATION = 0.7
# The weeks of trials that those count as. A tail takes longer to show than a variance.
_SHARES_PRIOR = 4
_WIDTHS_PRIOR = 10
_LARGEST_ERROR = 2.5  # in half widths of the interval; one wild day counts for no more
_LEAST_SHARE = 1e-3
_HELD_IN_TRIALS = 0.85  # more than is promised, since the ensembles were tuned on those same trials
_WIDTH_RANGE = (0.8, 2.5)  # a side that trials seldom reach more often shows a passing bias than a narrow range
_MOST_CORRELATION = 0.99
_LONG = 10  # days, past which a total has widths of its own
_KINDS = 4  # of total: one ad and then several, each over a few days and then over many
_TRIED = (("week",), ("ad", "week"), ("day",), ("month",), ("family", "week"), ("ad", "month"))
_DRAWS = 400
_DRAWN_AT_ONCE = 5000  # totals, which bounds memory


class _Totals(NamedTuple):
    groups: Indices  # each row's total
    rows: Indices  # the rest has a row for each total
    ads: Indices
    days: Indices
    sides: Doubles  # (totals, 2, measures): the distances to the lower and the upper bound, before any width

    @property
    def kinds(self) -> Indices:
        return 2 * (self.ads > 1) + (self.days > _LONG)


@saved("exposure.dependence")
@dataclass(frozen=True)
class Dependence:
    """Dicts are by the column of means. One that they lack has the priors."""

    shares: dict[str, Doubles] = field(default_factory=dict)  # of an error's variance, for each of _PARTS
    widths: dict[str, Doubles] = field(default_factory=dict)  # (_KINDS, 2): factors on the distance to each bound
    correlations: dict[tuple[str, str], float] = field(default_factory=dict)

    @classmethod
    @np.errstate(invalid="ignore", divide="ignore")
    def fit(cls, trials: pl.DataFrame) -> "Dependence":
        """From forecasts that were made at earlier origins, beside what came of each."""
        horizon = pl.col("day") - pl.col("origin")
        trials = trials.filter(pl.col("expected") >= SIZEABLE).with_columns(week=horizon // 7, month=horizon // 30)
        if trials.is_empty():
            return cls()
        names, codes = _measures(trials), _codes(trials, ["origin", "week", "month", *_PARTS[-1]])
        actual = _numbers(trials, ["actual" if name == "expected" else f"actual_{name}" for name in names])
        errors = actual - _numbers(trials, names)
        sides = _sides(trials) * np.isfinite(errors)[:, None]
        weeks = trials["day"].n_unique() / 7
        trust = weeks / (weeks + _SHARES_PRIOR)
        shares = _shares(_scaled(errors, sides), codes).clip(_LEAST_SHARE) ** trust * _PRIOR_SHARES ** (1 - trust)
        plain = cls(dict(zip(names, shares / shares.sum(axis=1, keepdims=True), strict=True)))

        tried = [plain._totals(names, sides, _grouped(codes, "origin", *keys), codes) for keys in _TRIED]
        missed = [_sums(totals.groups, errors) for totals in tried]
        # Those of the weeks of all ads, and of each.
        weekly = [_scaled(own, totals.sides) for own, totals in zip(missed[:2], tried, strict=False)]
        correlations = {
            (names[first], names[second]): _correlation([own[:, [first, second]] for own in weekly], trust)
            for first, second in itertools.combinations(range(len(names)), 2)
        }
        widths = dict(zip(names, _widths(tried, missed, weeks).transpose(2, 0, 1), strict=True))
        return replace(plain, widths=widths, correlations=correlations)

    def add_up(self, rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """The totals of `rows`, which have family, ad and day, in order of `keys`. An ad below zero is not counted."""
        names, codes = _measures(rows), _codes(rows, [*keys, *_PARTS[-1]])
        # A wrong response to a budget is wrong on every day alike, so that part of the rows' intervals adds up whole.
        doubted = _doubted_sides(rows)
        totals = self._totals(names, np.sqrt((_sides(rows) ** 2 - doubted**2).clip(0)), _grouped(codes, *keys), codes)
        doubted = _sums(totals.groups, doubted)
        others = [name for name in rows.columns if name.removesuffix("_new") in names or name.startswith("actual")]
        summed = [name for name in dict.fromkeys((*names, *others)) if name not in keys]
        amounts = _numbers(rows, summed)
        # What is known of no row is not zero.
        sums = np.where(_sums(totals.groups, np.isfinite(amounts)) > 0, _sums(totals.groups, amounts), np.nan).T

        firsts = np.unique(totals.groups, return_index=True)[1]
        is_an_ad = rows["ad"].to_numpy() >= 0
        ads = _distinct(totals.groups[is_an_ad], codes["ad"][is_an_ad], len(firsts))
        columns: dict[str, Array | pl.Series] = {key: rows[key][firsts] for key in keys}
        columns |= {"ads": ads, "days": totals.days}
        for place, name in enumerate(names):
            widths = self.widths.get(name, np.full((_KINDS, 2), _PRIOR_WIDTH))[totals.kinds]
            sides = totals.sides[..., place] * np.where(totals.rows[:, None] > 1, widths, 1)
            below, above = np.hypot(sides, doubted[..., place]).T
            low, high = RANGES[name]
            columns |= {name: sums[place], low: np.maximum(sums[place] - below, 0), high: sums[place] + above}
        found = pl.DataFrame(columns | dict(zip(summed, sums, strict=True)), nan_to_null=True)
        are_counts = rows.schema["low"].is_integer()
        return found.with_columns(pl.col("low", "high").round().cast(pl.Int64)) if are_counts else found

    def draws(self, totals: pl.DataFrame, count: int = _DRAWS) -> dict[str, Doubles]:
        """By measure, (totals, count): joint draws. One in ten of each measure's falls past each of its bounds."""
        names = _measures(totals)
        matrix = np.eye(len(names))
        for (row, first), (column, second) in itertools.combinations(enumerate(names), 2):
            matrix[row, column] = matrix[column, row] = self.correlations.get((first, second), _PRIOR_CORRELATION)
        sizes, axes = np.linalg.eigh(matrix)
        normal = np.random.default_rng(0).standard_normal((count // 2, len(names))) @ (axes * np.sqrt(sizes.clip(0))).T
        deciles = np.vstack((normal, -normal)) / np.sqrt((normal**2).mean(axis=0)) / DECILE
        found = {}
        for name, own in zip(names, deciles.T, strict=True):
            mean, low, high = _numbers(totals, [name, *RANGES[name]]).T[:, :, None]
            found[name] = np.maximum(mean + own * np.where(own < 0, mean - low, high - mean), 0)
        return found

    @np.errstate(invalid="ignore", divide="ignore")
    def with_ratios(self, totals: pl.DataFrame) -> pl.DataFrame:
        """With those of RATIOS that the totals allow. A bound that may be a division by zero is null."""
        if len(totals) > _DRAWN_AT_ONCE:
            return pl.concat(map(self.with_ratios, totals.iter_slices(_DRAWN_AT_ONCE)))
        draws, tail = self.draws(totals), round(_DRAWS * (1 - COVERAGE) / 2)
        columns: dict[str, Doubles] = {}
        for ratio, (top, bottom) in RATIOS.items():
            if top in draws and bottom in draws:
                mean = totals[top].to_numpy() / totals[bottom].to_numpy()
                ordered = np.sort(draws[top] / draws[bottom], axis=1)
                low, high = np.minimum(ordered[:, tail], mean), np.maximum(ordered[:, -tail], mean)
                columns |= {ratio: mean, f"{ratio}_low": low + 0 * mean, f"{ratio}_high": high}
        return totals.with_columns(
            pl.Series(name, np.where(np.isfinite(own), own, np.nan), nan_to_null=True) for name, own in columns.items()
        )

    def _totals(self, names: list[str], sides: Doubles, groups: Indices, codes: dict[str, Indices]) -> _Totals:
        """Each side adds up apart, as errors are skewed."""
        rows = np.bincount(groups)
        shares = np.array([self.shares.get(name, _PRIOR_SHARES) for name in names]).T
        variances = np.zeros((len(rows), *sides.shape[1:]))
        for part, share in zip(_PARTS, shares, strict=True):
            cells = _grouped(codes | {"total": groups}, "total", *part)
            owners = np.zeros(cells.max(initial=-1) + 1, np.int64)
            owners[cells] = groups
            variances += share * _sums(owners, _sums(cells, sides) ** 2)
        ads, days = (_distinct(groups, codes[name], len(rows)) for name in ("ad", "day"))
        return _Totals(groups, rows, ads, days, np.sqrt(variances))


def _measures(rows: pl.DataFrame) -> list[str]:
    return [name for name in RANGES if name in rows.columns]


def _numbers(rows: pl.DataFrame, names: Sequence[str]) -> Doubles:
    return np.column_stack([rows[name].cast(pl.Float64).to_numpy() for name in names])


def _codes(rows: pl.DataFrame, names: Sequence[str]) -> dict[str, Indices]:
    """Each column as whole numbers, in the order of its values."""
    return {name: rows[name].rank("dense").fill_null(0).to_numpy().astype(np.int64) for name in names}


def _grouped(codes: dict[str, Indices], *names: str) -> Indices:
    """A number from zero on for each row, the same for those that agree in these columns."""
    groups = np.zeros(len(codes["day"]), np.int64)
    for name in names:
        groups = pl.Series(groups * (codes[name].max(initial=0) + 1) + codes[name]).rank("dense").to_numpy() - 1
        groups = groups.astype(np.int64)
    return groups


def _sums(groups: Indices, values: Array) -> Doubles:
    """Of the rows of each group, leaving out NaN."""
    columns = np.nan_to_num(values.reshape(len(values), np.prod(values.shape[1:], dtype=int))).T
    sums = np.column_stack([np.bincount(groups, column) for column in columns])
    return sums.reshape(-1, *values.shape[1:]).astype(np.float64)


def _distinct(groups: Indices, codes: Indices, count: int) -> Indices:
    size = codes.max(initial=0) + 1
    return np.bincount(np.unique(groups * size + codes) // size, minlength=count)


def _sides(rows: pl.DataFrame) -> Doubles:
    """(rows, 2, measures): how far the bounds lie from the mean. An interval of 0 to 0 still has counting's noise."""
    names = _measures(rows)
    means = _numbers(rows, names)
    lows, highs = (_numbers(rows, [RANGES[name][side] for name in names]) for side in (0, 1))
    highs[:, 0] = np.where(highs[:, 0] == 0, means[:, 0] + DECILE * np.sqrt(means[:, 0]), highs[:, 0])
    return np.nan_to_num(np.stack((means - lows, highs - means), axis=1)).clip(0)


def _doubted_sides(rows: pl.DataFrame) -> Doubles:
    """The part of `_sides` that comes from changes of budget."""
    names = _measures(rows)
    if BUDGET_DOUBT not in rows.columns:
        return np.zeros((len(rows), 2, len(names)))
    doubt, *means = np.nan_to_num(_numbers(rows, [BUDGET_DOUBT, *names])).T
    return np.array([doubted_sides(name, own, doubt) for name, own in zip(names, means, strict=True)]).T


def _scaled(errors: Doubles, sides: Doubles) -> Doubles:
    """In distances to the bound on their side."""
    return np.nan_to_num(errors / np.where(errors > 0, sides[:, 1], sides[:, 0])).clip(-_LARGEST_ERROR, _LARGEST_ERROR)


def _shares(errors: Doubles, codes: dict[str, Indices]) -> Doubles:
    """(measures, _PARTS): the shares that best explain the product of every two errors that were made at one origin."""
    from scipy.optimize import nnls

    unions = {frozenset(first + second) for first in _PARTS for second in _PARTS}
    groups = {columns: _grouped(codes, "origin", *columns) for columns in unions}
    counts = {columns: np.sum(np.bincount(own).astype(float) ** 2) for columns, own in groups.items()}
    pairs = np.array([[counts[frozenset(first + second)] for second in _PARTS] for first in _PARTS])
    products = np.array([(_sums(groups[frozenset(part)], errors) ** 2).sum(axis=0) for part in _PARTS])
    scale = pairs.diagonal()
    shares = np.array([nnls(pairs / scale[:, None], own / scale)[0] for own in products.T])
    return shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-9)


def _widths(tried: list[_Totals], missed: list[Doubles], weeks: float) -> Doubles:
    """(_KINDS, 2, measures): those that leave as many totals out below as above, on average over the groupings.

    Those of long totals start from those of short ones.
    """
    logs = np.full((_KINDS, *tried[0].sides.shape[1:]), np.log(_PRIOR_WIDTH))
    for kind in range(_KINDS):
        seen = []
        for totals, errors in zip(tried, missed, strict=True):
            if (own := (totals.kinds == kind) & (totals.rows > 1)).any():
                beyond = np.nan_to_num(np.stack((-errors[own], errors[own]), axis=1) / totals.sides[own])
                bounds = np.quantile(beyond, 0.5 + _HELD_IN_TRIALS / 2, axis=0, method="nearest")
                seen.append(np.log(bounds.clip(*_WIDTH_RANGE)))
        is_long = kind % 2
        evidence = weeks / (1 + is_long)
        logs[kind] = logs[kind - is_long]
        if seen:
            logs[kind] += (np.mean(seen, axis=0) - logs[kind]) * evidence / (evidence + _WIDTHS_PRIOR)
    return np.exp(logs)


def _correlation(pairs: list[Doubles], trust: float) -> float:
    """The mean of several, each from two columns of errors, drawn toward its prior."""
    found = [np.asarray(np.corrcoef(own.T))[0, 1] for own in pairs if own.std(axis=0).all()] or [_PRIOR_CORRELATION]
    seen = np.arctanh(np.clip(found, 0, _MOST_CORRELATION)).mean()
    return float(np.tanh(trust * seen + (1 - trust) * np.arctanh(_PRIOR_CORRELATION)))
