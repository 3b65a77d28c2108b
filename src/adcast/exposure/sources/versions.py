"""Replaying edits: each starts a new version of the ad, which is live until it is switched off."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Doubles, Floats, Ids
from adcast.core.compute.kernel import kernel
from adcast.data.cells.per_cell import BadCell
from adcast.exposure.history import matrix
from adcast.exposure.hours import periods_of
from adcast.exposure.sources.statuses import is_live
from adcast.exposure.targeting import clauses_of

_WHOLE_DAY = 0.95  # a day is clean if one version was live for this share of it


def versions_of(ads: pl.DataFrame, edits: pl.DataFrame, cleaning: Counter[str]) -> pl.DataFrame:
    """`ads` has ad_id, ad and start. The result has ad, time and settings, sorted, with at least a row for each ad."""
    edits = edits.join(ads.select("ad_id", "ad", "start"), on="ad_id", maintain_order="left")
    cleaning["edits out of order sorted"] += int(edits.select((pl.col("time").diff().over("ad") < 0).sum()).item())
    field, value = pl.col("field"), pl.col("value")
    amount = value.cast(pl.Float64, strict=False)
    settings = {
        "bid": pl.when(field == "bid", amount > 0, amount.is_finite()).then(amount),
        "budget": pl.when(field == "budget", amount >= 0).then(amount),
        "targeting": pl.when(field == "targeting", value.is_in(_readable(edits, "targeting", clauses_of))).then(value),
        "periods": pl.when(field == "periods", value.is_in(_readable(edits, "periods", periods_of))).then(value),
        "live": pl.when(field == "status").then(is_live(edits["value"])),
    }
    changes = edits.select("ad", time=pl.max_horizontal("time", "start"), written=pl.col("time"), **settings)
    usable = changes.filter(pl.any_horizontal(pl.col(*settings).is_not_null()))
    cleaning["edits with an unknown field or an unreadable value dropped"] += len(changes) - len(usable)
    births = ads.select("ad", time="start", live=pl.lit(True))
    return (
        pl.concat([births, usable], how="diagonal")
        .sort("ad", "time", "written", maintain_order=True)
        .with_columns(pl.col(*settings).forward_fill().over("ad"))
        .unique(["ad", "time"], keep="last", maintain_order=True)
        .filter((pl.struct("ad", *settings) != pl.struct("ad", *settings).shift()).fill_null(True))
        .with_columns(pl.col("bid", "budget").fill_null(np.nan))
    )


def days_of(versions: pl.DataFrame, ads: int, midnights: Doubles) -> dict[str, Array]:
    """A day takes the version that was live for longest in it. It is clean if that was nearly all day."""
    days = len(midnights) - 1
    version = matrix(ads, days, 0, np.int32)
    cover = matrix(ads, days, 0)
    longest = matrix(ads, days, 0)
    owners, times, live = (versions[name].to_numpy(writable=True) for name in ("ad", "time", "live"))
    _spread_over_days(owners, times, live, midnights, version, cover, longest)
    settings = {
        name: np.where(cover > 0, versions[name].to_numpy().astype(np.float32)[version], np.float32(np.nan))
        for name in ("bid", "budget")
    }
    return {"version": version, "cover": cover, "clean": longest >= _WHOLE_DAY} | settings


def _readable(edits: pl.DataFrame, field: str, parse: Callable[[str], object]) -> list[str]:
    def is_readable(text: str) -> bool:
        try:
            parse(text)
        except BadCell:
            return False
        return True

    return list(filter(is_readable, edits.filter(field=field)["value"].drop_nulls().unique()))


@kernel
def _spread_over_days(
    ads: Array, times: Doubles, live: Array, midnights: Doubles, version: Ids, cover: Floats, longest: Floats
) -> None:
    """Fill in each ad-day's live share, the version that was live for longest, and that version's share."""
    for row, ad in enumerate(ads):
        end = times[row + 1] if row + 1 < len(ads) and ads[row + 1] == ad else np.inf
        for day in range(max(np.searchsorted(midnights, times[row], side="right") - 1, 0), len(midnights) - 1):
            dawn, dusk = midnights[day], midnights[day + 1]
            share = (min(end, dusk) - max(times[row], dawn)) / (dusk - dawn)
            if share <= 0 or not live[row]:
                break
            cover[ad, day] += share
            if share > longest[ad, day]:
                version[ad, day] = row
                longest[ad, day] = share
