"""What a planner should know about a forecast: why it is zero, and what it assumes."""

import numpy as np
import polars as pl

from adcast.core.arrays import Indices
from adcast.core.errors import listing
from adcast.core.findings import warn
from adcast.exposure.forecasting.bid_response import FEWEST_EDITS, BidResponse
from adcast.exposure.forecasting.budget_response import BudgetResponse
from adcast.exposure.forecasting.evidence import Evidence
from adcast.exposure.forecasting.late_conversions import SILENT_DAYS
from adcast.exposure.forecasting.origins import bid_terms
from adcast.exposure.history import History

_FEWEST_RAISES = 5  # of a binding budget, for its effect to count as learned
_NOTICEABLY_HELD = 0.05  # the share of demand that a budget turns away
_FAR_RAISE = 4
_BID_RANGE = 1.5  # a bid this many times beyond all in the history is extrapolated
_THOSE_ADS = "{ads}"  # in a warning, stands for the names of the ads that it applies to
_UNSEEN = (
    "a peak that the history has not seen",
    "the history has not seen a Black Friday, or a sale like those of these days, so their ranges are wider upward",
    pl.col("unseen"),
)


def off_reason(plans: pl.DataFrame) -> pl.Expr:
    """Why the history has an ad as not live."""
    return pl.coalesce(*(["off"] if "off" in plans.columns else []), pl.lit("its status is off"))


def unscheduled(plans: pl.DataFrame, history: History) -> pl.Expr:
    """Why a plan's day is outside its ad's schedule; null if it is inside."""
    date = (pl.col("day") + history.first_day).cast(pl.Date)
    reason = pl.lit(None, pl.String)
    for name, words, is_outside in (("start_date", "starts", date.lt), ("end_date", "ends", date.gt)):
        if plans.schema.get(name) == pl.Date:
            reason = pl.when(is_outside(pl.col(name))).then(pl.format(f"it {words} on {{}}", name)).otherwise(reason)
    return reason


def warn_of_states(plans: pl.DataFrame) -> None:
    if len(off := plans.filter(live=False, was_live=False)):  # one that the plan itself stops is no surprise
        first = off.select(off_reason(plans)).item(0, 0)
        warn(
            f"{len(off):,} plans are for ads that are off, and get nothing: {listing(off['ad_id'], 3)} "
            f"(the first since {first}); a status, or a new bid or budget, turns one on"
        )
    if len(zeros := plans.filter(budget=0)):
        warn(
            f"a budget of zero does not stop {listing(zeros['ad_id'], 3)}, since platforms write it for an ad with no "
            "budget of its own; to stop an ad, give it the status off"
        )
    if len(woken := plans.filter("woken")):
        warn(
            f"these ads are off, and are forecast as if their new settings turned them on: {listing(woken['ad_id'], 3)}"
        )


def warn_of_tracking(evidence: Evidence, ads: Indices) -> None:
    """Of those among these ads whose conversions have stopped while they ran."""
    if len(silent := np.intersect1d(np.flatnonzero(evidence.settled.untracked), ads)):
        warn(
            f"tracking may be broken: there has been no conversion for {SILENT_DAYS} days or more from "
            f"{listing(evidence.history.titles[silent], 3)}; the forecast is at the rate of earlier days"
        )


def notes(rows: pl.DataFrame, evidence: Evidence) -> pl.Series:
    """A note for each row of plans and their answers. Each assumption also brings one warning."""
    history = evidence.history
    warn_of_tracking(evidence, rows.filter("live")["ad"].to_numpy())
    is_untracked = pl.lit(pl.Series(np.append(evidence.settled.untracked, False)[rows["ad"].to_numpy()]))
    is_running = pl.col("live") & (pl.col("ad") >= 0)
    assumptions = [
        (note, warning, is_running & applies)
        for note, warning, applies in (
            *_of_bids(history, evidence.bids),
            *_of_budgets(history, evidence.budgets),
            _UNSEEN,
        )
        if rows.select((is_running & applies).any()).item()
    ]
    for _, warning, applies in assumptions:
        ads = rows.filter(applies)["ad"].unique(maintain_order=True).to_numpy()
        warn(warning.replace(_THOSE_ADS, listing(history.titles[ads], 3)))
    parts = [
        pl.when(~pl.col("live")).then("off: " + _why_off(rows)),
        pl.when("live").then("off: " + unscheduled(rows, history)),
        pl.when(pl.col("live") & ~pl.col("was_live")).then("as if turned on: " + off_reason(rows)),
        pl.when(pl.col("live") & (pl.col("budget") == 0)).then(pl.lit("budget of zero not applied")),
        *_of_fixed_bids(rows),
        pl.when(is_running & is_untracked).then(pl.lit("tracking may be broken")),
        pl.when(pl.col("ad") < 0).then(pl.lit("new ad")),
        *(pl.when(applies).then(pl.lit(note)) for note, _, applies in assumptions),
    ]
    return rows.select(note=pl.concat_str(parts, separator="; ", ignore_nulls=True).replace("", None)).to_series()


def _why_off(plans: pl.DataFrame) -> pl.Expr:
    return pl.when("was_live").then(pl.lit("the plan says so")).otherwise(off_reason(plans))


def _of_fixed_bids(rows: pl.DataFrame) -> list[pl.Expr]:
    if "fixed_bid" not in rows.columns or (ignored := rows.filter("bid_ignored")).is_empty():
        return []
    ads = listing(ignored["ad_id"].unique(maintain_order=True), 3)
    warn(f"a bid changes nothing for {ads} (the first since {ignored['fixed_bid'][0]})")
    return [pl.when("bid_ignored").then("bid not applied: " + pl.col("fixed_bid"))]


def _of_bids(history: History, response: BidResponse) -> list[tuple[str, str, pl.Expr]]:
    if not history.has_bids or history.market or np.isnan(bids := history.daily["bid"]).all():
        return []
    is_changed = ~pl.col("bid").is_close(pl.col("base_bid"), rel_tol=1e-5)
    least, most = float(np.nanmin(bids)), float(np.nanmax(bids))
    doubling = np.exp(np.diff(bid_terms(np.array([1.0, 2.0]), 1) @ response.weights)[0])
    return [
        (
            "bid response assumed",
            f"the history has {response.edits} bid edits, too few to show what a bid does; it is assumed that doubling "
            f"a typical bid brings {doubling - 1:.0%} more impressions",
            is_changed & (response.edits < FEWEST_EDITS),
        ),
        (
            "bid outside the history's",
            f"the history's bids run from {least:.4g} to {most:.4g}, and forecasts far outside them are extrapolated",
            ~pl.col("bid").is_between(least / _BID_RANGE, most * _BID_RANGE),
        ),
    ]


def _of_budgets(history: History, budgets: BudgetResponse) -> list[tuple[str, str, pl.Expr]]:
    if "spend" not in history.daily:
        return []
    is_given = pl.col("budget").fill_nan(0) > 0
    is_raised = is_given & pl.col("base_budget").is_not_nan() & (pl.col("budget") > pl.col("base_budget"))
    is_held = pl.col("held") > _NOTICEABLY_HELD
    is_idle = (is_raised | (is_given & pl.col("base_budget").is_nan())) & ~pl.col("binds")
    is_idle &= ~pl.col("outspent") & ~is_held.any().over(
        "plan_number"
    )  # a budget that holds an ad back on weekdays only is still its limit
    is_idle &= not budgets.idle_powers
    doubling = 2 ** budgets.power("exposure", np.array([-1]), False)[0] - 1
    dearer = f"doubling a bid makes impressions {2**budgets.price_power - 1:.0%} dearer"
    evidence = "as the history's bid edits show" if budgets.price_edits >= FEWEST_EDITS else "which is assumed"
    return [
        (
            "budget response assumed",
            f"the history has {budgets.raises} raises of a fully spent budget, too few to show what one does; "
            f"it is assumed that doubling one brings {doubling:.0%} more impressions",
            is_raised & pl.col("binds") & (budgets.raises < _FEWEST_RAISES),
        ),
        (
            "budget far above its spend",
            f"a budget over {_FAR_RAISE} times the present is extrapolated; there may be no demand to spend it",
            pl.col("binds") & (pl.col("budget").fill_nan(0) > _FAR_RAISE * pl.col("base_budget")),
        ),
        (
            "budget not the limit",
            f"for {_THOSE_ADS}, more is assumed to buy nothing, since nothing shows that a budget is the limit",
            is_idle & (pl.col("bid") <= pl.col("base_bid")).fill_null(True),
        ),
        (
            "budget below its spend not applied",
            "some ads already spend far more than the budget that the report states, so a higher budget is no cut; "
            "they are forecast to spend what they do now",
            pl.col("outspent"),
        ),
        (
            "held back by budget",
            "a budget holds some forecasts back; it is assumed to buy impressions at their recent price"
            + (f", and {dearer}, {evidence}" if history.has_bids and budgets.price_power else ""),
            is_held,
        ),
    ]
