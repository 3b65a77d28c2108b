"""Sums of forecasts, with intervals that allow for ads and days moving together."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.findings import warn
from adcast.core.saved import saved
from adcast.core.schema import find_name, plain_name
from adcast.exposure.forecasting.distribution import DECILE
from adcast.exposure.history import MEASURES, MONEY, History
from adcast.exposure.learning.calibrating import SIZEABLE

# A forecast's error is a sum of parts. Each is common to the rows that agree in these columns: the account's, a
# campaign's, a day's, an ad's, and the row's own.
_PARTS = ((), ("family",), ("day",), ("family", "ad"), ("family", "ad", "day"))
_LARGEST_ERROR = 2.5  # in half widths of the interval; one wild day counts for no more
_LEAST_SHARE = 1e-3
# The weeks of trials that the usual shares and widths count as. A tail takes longer to show than a variance.
_SHARES_PRIOR = 4
_WIDTHS_PRIOR = 10
_USUAL_WIDTH = 1.2  # above one, since jumps in level make a total's tails heavier than its days'
_HELD_IN_TRIALS = 0.83  # more than is promised, since the blend was tuned on those same trials
_WIDTH_RANGE = (0.5, 2.5)
_PERIODS = ("day", "week", "month")
_TRIED = ((), ("week",), ("day",), ("family", "week"))  # the totals of several ads on which widths are set


@saved("exposure.dependence")
@dataclass(frozen=True)
class Dependence:
    """Widths are factors on the distance to `low` and to `high`."""

    shares: tuple[float, ...] = (0.2, 0.1, 0.1, 0.25, 0.35)  # of an error's variance, for each of _PARTS
    widths_for_one_ad: tuple[float, float] = (_USUAL_WIDTH, _USUAL_WIDTH)
    widths_for_several: tuple[float, float] = (_USUAL_WIDTH, _USUAL_WIDTH)

    @classmethod
    def fit(cls, trials: pl.DataFrame) -> "Dependence":
        """From forecasts that were made on earlier mornings, with their origin and their actual."""
        sizeable = trials.filter(pl.col("expected") >= SIZEABLE).with_columns(
            week=(pl.col("day") - pl.col("origin")) // 7
        )
        if sizeable.is_empty():
            return cls()
        weeks = sizeable["day"].n_unique() / 7
        trust = weeks / (weeks + _SHARES_PRIOR)
        shares = _shares(sizeable).clip(_LEAST_SHARE) ** trust * np.array(cls.shares) ** (1 - trust)
        plain = cls(tuple((shares / shares.sum()).tolist()))
        for_one_ad = plain._widths(sizeable, [("family", "ad", "week"), ("family", "ad")], several=False, weeks=weeks)
        for_several = plain._widths(sizeable, _TRIED, several=True, weeks=weeks)
        return replace(plain, widths_for_one_ad=for_one_ad, widths_for_several=for_several)

    def add_up(self, rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """The totals of `rows`, which have family, ad and day, for each value of `keys`."""
        totals = self._distances(rows, keys)
        is_one_row = pl.col("rows") == 1
        below, above = (
            pl.col(side) * pl.when(is_one_row).then(1).when(pl.col("ads") == 1).then(one).otherwise(several)
            for side, one, several in zip(
                ("below", "above"), self.widths_for_one_ad, self.widths_for_several, strict=True
            )
        )
        bounds = {"low": (pl.col("expected") - below).clip(0), "high": pl.col("expected") + above}
        if rows.schema["low"].is_integer():  # they are counts, not money
            bounds = {name: bound.round().cast(pl.Int64) for name, bound in bounds.items()}
        totals = totals.with_columns(**bounds)
        sums = [name for name in (*MEASURES, "actual") if name in rows.columns]
        return totals.select(*keys, "ads", "days", "expected", "low", "high", *sums)

    def _distances(self, rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """Sums, and how far `below` and `above` them the bounds lie. Each side adds up apart, as errors are skewed."""
        rows = rows.with_columns(*_sides(), everything=0)
        keys = ["everything", *keys]
        amounts = pl.col(name for name in ("expected", *MEASURES, "actual") if name in rows.columns)
        sums = pl.when(amounts.count() > 0).then(amounts.sum())  # what is known of no row is not zero
        counts = {"rows": pl.len(), "ads": pl.col("ad").n_unique(), "days": pl.col("day").n_unique()}
        sides = pl.col("below", "above")
        variances = pl.concat(
            rows.group_by(*dict.fromkeys([*keys, *part])).agg(sides.sum() ** 2 * share).select(*keys, sides)
            for part, share in zip(_PARTS, self.shares, strict=True)
        )
        distances = variances.group_by(keys).agg(sides.sum().sqrt())
        return rows.group_by(keys).agg(sums, **counts).join(distances, on=keys, nulls_equal=True)

    def _widths(
        self, trials: pl.DataFrame, groupings: Sequence[Sequence[str]], several: bool, weeks: float
    ) -> tuple[float, float]:
        """Those that leave as many totals out below as above, on average over the groupings."""
        found = []
        for keys in groupings:
            totals = self._distances(trials, ["origin", *keys]).filter(
                pl.col("rows") > 1, (pl.col("ads") > 1) == several
            )
            if len(totals):
                error = pl.col("actual") - pl.col("expected")
                sides = (-error / pl.col("below")).alias("below"), (error / pl.col("above")).alias("above")
                found.append(
                    totals.select(side.fill_nan(0).quantile(0.5 + _HELD_IN_TRIALS / 2) for side in sides).row(0)
                )
        seen = np.log(np.clip(found or [(_USUAL_WIDTH, _USUAL_WIDTH)], *_WIDTH_RANGE)).mean(axis=0)
        below, above = np.exp((weeks * seen + _WIDTHS_PRIOR * np.log(_USUAL_WIDTH)) / (weeks + _WIDTHS_PRIOR))
        return float(below), float(above)


def _sides() -> tuple[pl.Expr, pl.Expr]:
    """How far a row's bounds lie from its mean. An interval of 0 to 0 still has the noise of counting."""
    mean = pl.col("expected")
    counting = pl.when(pl.col("high") == 0).then(DECILE * mean.sqrt()).otherwise(0)
    return (mean - pl.col("low")).clip(0).alias("below"), pl.max_horizontal(pl.col("high") - mean, counting).alias(
        "above"
    )


def _shares(trials: pl.DataFrame) -> Doubles:
    """The shares that best explain the product of every two errors that were made on one morning."""
    from scipy.optimize import nnls

    error = pl.col("actual") - pl.col("expected")
    scaled = error / (pl.when(error > 0).then("above").otherwise("below") + 1)
    errors = trials.with_columns(_sides()).with_columns(error=scaled.clip(-_LARGEST_ERROR, _LARGEST_ERROR))

    def squared(value: pl.Expr, *columns: str) -> float:
        return errors.group_by("origin", *dict.fromkeys(columns)).agg(sum=value.cast(pl.Float64) ** 2)["sum"].sum()  # type: ignore[return-value]

    pairs = np.reshape([squared(pl.len(), *a, *b) for a, b in itertools.product(_PARTS, repeat=2)], (len(_PARTS), -1))
    products = np.array([squared(pl.col("error").sum(), *part) for part in _PARTS])
    scale = pairs.diagonal()
    shares = nnls(pairs / scale[:, None], products / scale)[0]
    return shares / max(shares.sum(), 1e-9)


def totals_of(rows: pl.DataFrame, by: Sequence[str], history: History, dependence: Dependence) -> pl.DataFrame:
    """Of a forecast's rows, in order of their keys. Each currency has totals of its own, and so has each asked bid."""
    keys = _keys(by, history)
    if mixes_currencies(rows) and (history.volume in MONEY or {"spend", "revenue"} & {*rows.columns}):
        keys["currency"] = pl.col("currency")
    if "asked_bid" in rows.columns:
        keys["bid"] = pl.col("asked_bid")
    if rows.select(pl.struct("ad_id", "day", *(["bid"] if "bid" in keys else [])).is_duplicated().any()).item():
        warn("some ads have several plans, and the totals count each of them")
    rows = rows.with_columns(family_of(rows), ad="plan_number", **keys)
    amounts = [name for name in ("expected", "low", "high", *MEASURES, "actual") if rows.schema.get(name) != pl.String]
    totals = dependence.add_up(
        rows.select(pl.selectors.by_name(*keys, *_PARTS[-1], *amounts, require_all=False)), list(keys)
    )
    return totals.sort(list(keys)) if keys else totals


def mixes_currencies(rows: pl.DataFrame) -> bool:
    return "currency" in rows.columns and rows["currency"].n_unique() > 1


def summable(rows: pl.DataFrame) -> pl.DataFrame:
    """Without spend and revenue if they are in several currencies, so that the rest can make one total."""
    return rows.drop("spend", "revenue", strict=False) if mixes_currencies(rows) else rows


def family_of(plans: pl.DataFrame) -> pl.Series:
    """The campaign of each plan, or else its ad."""
    campaign = filter(None, (find_name(name, plans.columns) for name in ("campaign_id", "campaign")))
    parts = [*["platform"] * ("platform" in plans.columns), pl.coalesce(*campaign, "ad_id")]
    return plans.select(family=pl.concat_str(parts, separator=" / ", ignore_nulls=True)).to_series()


def _keys(by: Sequence[str], history: History) -> dict[str, pl.Expr]:
    """The columns to add up by. `account` is everything, unless the report has several."""
    columns = [*history.levels, *history.attributes, *["currency"] * ("currency" in history.ads.frame.columns)]
    sources = {plain_name(history.names[level]): level for level in history.levels}
    keys = {}
    for word in by:
        plain = plain_name(word)
        column = find_name(word, columns) or find_name(f"{word}_id", columns) or sources.get(plain)
        if plain in (*_PERIODS, "date"):
            period = {"week": "1w", "month": "1mo"}.get(plain)
            keys[plain if period else "date"] = pl.col("date").dt.truncate(period) if period else pl.col("date")
        elif column:
            keys |= {name: pl.col(name) for name in (*_owners(column, history), column)}
        elif plain in ("ad", "adid"):
            keys["ad_id"] = pl.col("ad_id")
        elif plain != "account":
            choices = dict.fromkeys(["account", *columns, "ad", *_PERIODS])
            raise AdcastError(f"cannot add up by {quoted(word)}; {suggestion(word, choices)}")
    return keys


def _owners(column: str, history: History) -> list[str]:
    """The platform or account that must stand beside a level, since one of its names is in several."""
    if column not in history.levels:
        return []
    ads = history.ads.frame.drop_nulls(column)
    above = {"platform": [], "account": ["platform"]}.get(column.removesuffix("_id"), ["platform", "account"])
    owners = [next((name for name in (level, f"{level}_id") if name in history.levels), None) for level in above]
    return [name for name in filter(None, owners) if ads.select(pl.col(name).n_unique().over(column).max()).item() > 1]
