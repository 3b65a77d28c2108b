"""What a report's settings mean: schedules, shared budgets, automated bids, and values as of the day of export."""

from collections import Counter

import numpy as np
import polars as pl

from adcast.core.arrays import Array, Indices
from adcast.core.errors import quoted
from adcast.core.findings import note
from adcast.exposure.averages import known_mean
from adcast.exposure.history import BINDING, DAYS_OF_SPEND, MOST_DAYS, OVERSPENT
from adcast.exposure.sources.names import any_of, bare
from adcast.exposure.sources.reports.ads import ByAd
from adcast.exposure.sources.reports.dates import SECONDS_A_DAY
from adcast.exposure.sources.reports.layout import depth
from adcast.exposure.sources.reports.report import Report
from adcast.exposure.sources.reports.rows import LIFETIME_BUDGETS

_BUDGET_WORDS = {"campaign": "campaign", "adset": "ad_group"}  # in the name of a budget's column
_DAYS_AROUND = 3  # beyond the days on which an edit may have been made, which show the levels before and after it
_NEARLY_ALL = 0.99
_SPENT_PAST_A_LIFETIME = 1.1  # times the budget; with more, it must be that of a later flight


def with_schedules(ads: pl.DataFrame, by_ad: ByAd, report: Report, cleaning: Counter[str]) -> pl.DataFrame:
    """With the `start_date` and `end_date` that lie ahead. An ad whose end has passed is off."""
    last_day = int(by_ad.last_days.max())
    for role in (role for role in ("starts", "ends") if role in by_ad.rows.columns):
        days = by_ad.latest(role, or_earlier=False)
        if role == "ends" and (days == pl.Series(by_ad.last_days)).fill_null(False).all():
            note(f"{report.title}: {quoted(report.names[role])} is where each ad's rows end, so it is no schedule")
            continue
        date = pl.lit(days).cast(pl.Date)
        is_ahead = pl.lit(days > last_day)
        if role == "ends":
            # An ad that ran on well past its end has been extended since.
            has_ended = ~is_ahead & (pl.col("last_shown") <= date + pl.duration(days=1)).fill_null(True)
            ads = ads.with_columns(off=pl.coalesce("off", pl.when(has_ended).then(pl.format("it ended on {}", date))))
        scheduled = ads.select(pl.when(is_ahead).then(date).alias(f"{role[:-1]}_date")).to_series()
        if scheduled.count():
            cleaning[f"ads that are scheduled to {role[:-1]} on a later day"] += scheduled.count()
            ads = ads.with_columns(scheduled)
    return ads


def with_lifetime_budgets(
    ads: pl.DataFrame, daily: dict[str, Array], by_ad: ByAd, report: Report, cleaning: Counter[str]
) -> pl.DataFrame:
    """Ads end on the day when their last week's pace has used up a lifetime budget, unless they end sooner."""
    last_day = int(by_ad.last_days.max())
    for role, column in LIFETIME_BUDGETS.items():
        if column not in by_ad.rows.columns or "spend" not in daily:
            continue
        pace = np.nan_to_num(known_mean(daily["spend"][:, -DAYS_OF_SPEND:], axis=1))
        table = ads.with_columns(
            budget=by_ad.latest(column, or_earlier=False),
            spent=_spent_since_start(by_ad),
            pace=pl.when(pl.col("off").is_null()).then(pace).otherwise(0),
        )
        owner = [*_owner_of_lifetime_budget(role, report), "budget"]
        budget, spent, group_pace = pl.col("budget"), pl.sum("spent").over(owner), pl.sum("pace").over(owner)
        holds = spent <= _SPENT_PAST_A_LIFETIME * budget
        is_contradicted, days = table.select(
            contradicted=~holds & (group_pace > 0),
            days=pl.when(holds, group_pace > 0).then((budget - spent) / group_pace).round(),
        )
        cleaning["ads that have spent far more than their lifetime budget, which is not applied"] += int(
            is_contradicted.sum()
        )
        end = pl.lit((last_day + days.clip(0, MOST_DAYS)).cast(pl.Int32)).cast(pl.Date)
        scheduled = pl.col("end_date") if "end_date" in ads.columns else pl.lit(None, pl.Date)
        runs_out = pl.lit(days < MOST_DAYS) & (end < scheduled).fill_null(True) & pl.col("off").is_null()
        if count := ads.select(runs_out.sum()).item():
            cleaning["ads that end when their lifetime budget is spent, at the last week's pace"] += count
            ads = ads.with_columns(
                end_date=pl.when(runs_out, days > 0).then(end).otherwise(scheduled),
                off=pl.when(runs_out, days <= 0).then(pl.lit("its lifetime budget is spent")).otherwise("off"),
            )
    return ads


def _spent_since_start(by_ad: ByAd) -> Array:
    """As far as the report shows it."""
    spend = by_ad.rows["spend"].fill_null(0).to_numpy()
    if "starts" in by_ad.rows.columns:
        spend = spend * (by_ad.days >= by_ad.latest("starts").fill_null(0).to_numpy()[by_ad.ads])
    return np.bincount(by_ad.ads, spend, by_ad.count)


def _owner_of_lifetime_budget(role: str, report: Report) -> list[str]:
    """The columns in which ads that share one agree. No platform has one below the ad group."""
    levels = [*_named_levels(report.names[role], report), "ad_group", "campaign"]
    for level in levels:
        if depth(level) == depth(report.layouts[0].ad_role):
            break
        if parent := next((name for name in report.parents if depth(name) == depth(level)), None):
            return _down_to(parent, report)
    return ["ad_id"]


def _named_levels(header: str, report: Report) -> list[str]:
    """The level that owns a budget, if its header or its platform says."""
    named = [level for word, level in _BUDGET_WORDS.items() if word in bare(header)]
    return named or list(filter(None, [report.layouts[0].platform.budget_of]))


def with_automated_bids(
    ads: pl.DataFrame, daily: dict[str, Array], by_ad: ByAd, cleaning: Counter[str]
) -> pl.DataFrame:
    """`fixed_bid` says why a plan's bid cannot move an ad. Edits of such an ad's bid teach nothing, so they go."""
    reason = pl.lit(None, pl.String)
    if "bid_strategy" in by_ad.rows.columns:
        strategy = by_ad.latest("bid_strategy", or_earlier=False)
        is_automated = strategy.str.contains(any_of("automated_bidding")) & ~strategy.str.contains(
            any_of("manual_bidding")
        )
        reason = pl.when(is_automated).then(pl.lit("its bids are set by ") + strategy)
        cleaning["ads whose bids the platform sets, so that a plan's bid changes nothing"] += int(is_automated.sum())
    if "has_no_ad" in by_ad.rows.columns:
        reason = pl.coalesce(reason, pl.when(by_ad.latest("has_no_ad")).then(pl.lit("it has no bid of its own")))
    if "bid" not in daily:
        reason = pl.coalesce(reason, pl.lit("its report has no bids"))
    ads = ads.with_columns(fixed_bid=reason)
    if "bid" in daily:
        is_fixed = ads["fixed_bid"].is_not_null().to_numpy()
        daily["bid"][is_fixed] = daily["bid"][is_fixed, -1:]
    return ads


def with_shared_budgets(ads: pl.DataFrame, daily: dict[str, Array], by_ad: ByAd, report: Report) -> pl.DataFrame:
    """Ads with the same `budget_group` draw on one budget: one that has a name, or their campaign's or ad set's."""
    if not {"budget", "spend"} <= daily.keys():
        return ads
    spend = np.nan_to_num(known_mean(daily["spend"][:, -DAYS_OF_SPEND:], axis=1))
    table = ads.with_columns(budget=daily["budget"][:, -1], spend=spend).fill_nan(None)
    level = None if "campaign_budget" in report.names else _level_of_budgets(table, report)
    keys = [pl.concat_str(_down_to(level, report), separator=" / ")] if level else []
    if "budget_name" in by_ad.rows.columns:
        account = [name for name in report.parents if name.startswith("account")]
        table = table.with_columns(by_ad.latest("budget_name", or_earlier=False))
        name = pl.concat_str(
            *(pl.col(own).fill_null("") for own in account),
            "budget_name",
            pl.col("budget").cast(pl.String),
            separator=" / ",
        )
        # A name such as "Default" may be on many budgets, which their ads' spend then shows.
        is_many = (pl.sum("spend") > 2 * pl.max("budget")) & (pl.max("spend") < OVERSPENT * pl.max("budget"))
        keys.insert(0, pl.when(~is_many.over(name)).then(name))
    if not keys:
        return ads
    group = table.select(group=pl.when(pl.col("budget").is_not_null()).then(pl.coalesce(keys))).to_series()
    group = group.set(~group.is_duplicated(), None)
    if group.count():
        budgets = group.drop_nulls().n_unique()
        owner = next(
            report.names[role] for role in ("budget_name", "campaign_budget", str(level)) if role in report.names
        )
        note(f"{report.title}: {group.count():,} ads share {budgets:,} budget{'s' * (budgets > 1)}, by {quoted(owner)}")
    return ads.with_columns(budget_group=group)


def _down_to(level: str, report: Report) -> list[str]:
    """The level with those above it, since a name may recur under them."""
    return report.parents[: report.parents.index(level) + 1]


def _level_of_budgets(ads: pl.DataFrame, report: Report) -> str | None:
    """The level whose ads all state one budget, if the column's name, the platform or the spend says that it is one."""
    ads = ads.filter(pl.col("budget").is_not_null(), pl.col("spend") > 0)
    named = _named_levels(report.names["budget"], report)
    for level in (level for level in report.parents if not level.startswith("account")):
        groups = ads.group_by(_down_to(level, report)).agg(
            pl.first("budget"), pl.sum("spend"), budgets=pl.n_unique("budget")
        )
        if len(groups) == len(ads) or (groups["budgets"] > 1).any():
            continue
        used = groups["spend"] / groups["budget"]
        spend_shows = (used <= OVERSPENT).all() and (groups["budget"].n_unique() > 1 or (used >= BINDING).all())
        if level.removesuffix("_id") in named or (not named and spend_shows):
            return level
    return None


def date_edits(daily: dict[str, Array], rows: pl.DataFrame, report: Report, first_day: int) -> None:
    """Date the edits of settings that each export gives as of the day on which it was made.

    Such a setting is the same on all of an ad's rows in one export, so a change shows only that an edit was made
    between two. It is put on the day at which the ad's level most plainly steps, whichever way.
    """
    if "exported" in rows.columns:
        made = pl.col("exported") // SECONDS_A_DAY
    elif len(report.files) > 1:
        made = pl.col("file").replace_strict(report.last_days) + 1
    else:
        return
    for role, measure in (("bid", "exposure"), ("budget", "spend")):
        if role not in daily:
            continue
        exports = rows.drop_nulls(role).group_by("ad", made=made - first_day)
        states = exports.agg(value=pl.max(role), is_steady=pl.n_unique(role) == 1, days=pl.n_unique("day")).drop_nulls()
        is_steady, days = states.select(pl.mean("is_steady"), pl.median("days")).row(0)
        if states.is_empty() or is_steady < _NEARLY_ALL or days < 2:
            continue
        states = states.sort("ad", "made").with_columns(
            pl.col("value", "made").shift().over("ad").name.suffix("_before")
        )
        edits = states.filter(pl.col("value") != pl.col("value_before"))
        if edits.is_empty():
            continue
        _write_edits(daily[role], edits, _without_weekdays(daily.get(measure, daily["exposure"])))
        note(
            f"{report.title}: {quoted(report.names[role])} is as of each export, so {len(edits):,} edits are dated "
            "between two exports, on the day when delivery changed"
        )


def _without_weekdays(values: Array) -> Array:
    """The logs, less what each weekday usually adds."""
    logs = np.log1p(values)
    days = known_mean(logs - known_mean(logs, axis=1, keepdims=True), axis=0)
    weeks = np.pad(days, (0, -len(days) % 7), constant_values=np.nan).reshape(-1, 7)
    weekdays = np.nan_to_num(known_mean(weeks - known_mean(weeks, axis=1, keepdims=True), axis=0))
    return logs - weekdays[np.arange(len(days)) % 7]


def _write_edits(setting: Array, edits: pl.DataFrame, logs: Array) -> None:
    days = np.arange(setting.shape[1])
    firsts = edits.unique("ad", keep="first", maintain_order=True)
    ads = firsts["ad"].to_numpy()
    has_begun = np.logical_or.accumulate(~np.isnan(setting[ads]), axis=1)
    setting[ads] = firsts["value_before"].to_numpy()[:, None]
    for (earliest, latest), own in edits.sort("made").group_by("made_before", "made", maintain_order=True):
        edited = own["ad"].to_numpy()
        starts = _steps(logs[edited], *np.clip([earliest, latest], 0, days[-1]))
        setting[edited] = np.where(days >= starts[:, None], own["value"].to_numpy()[:, None], setting[edited])
    setting[ads] = np.where(has_begun, setting[ads], np.nan)


@np.errstate(invalid="ignore", divide="ignore")
def _steps(logs: Array, earliest: int, latest: int) -> Indices:
    """For each row, the day of that range from which a second mean fits best: a single change point."""
    start = max(earliest - _DAYS_AROUND, 0)
    around = logs[:, start : latest + _DAYS_AROUND]
    sums, counts = (
        np.pad(np.cumsum(own, axis=1), ((0, 0), (1, 0))) for own in (np.nan_to_num(around), ~np.isnan(around))
    )
    later_sums, later_counts = sums[:, -1:] - sums, counts[:, -1:] - counts
    gains = (sums / counts - later_sums / later_counts) ** 2 * counts * later_counts
    return earliest + np.nan_to_num(gains[:, earliest - start : latest - start + 1]).argmax(axis=1)
