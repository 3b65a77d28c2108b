"""`check` on the real Google and Meta reports: faults that are planted in a week, and the same weeks left alone.

Every other week of a year is tried. A fault starts on one of its first four days, lasts to its end, and costs at least
a tenth of the account's week.
It is planted in one campaign that was running, drawn from those large enough, or else in the whole account.
It counts as found if the table has a fault of its kind in that campaign or account. No week is known to be quiet:
these accounts really stop campaigns and cut budgets, so alarms in untouched weeks are counted by their kind.
The rule alarms when a campaign with 5% of the spend moves its spend, CPC or conversions by half in a week.
Untouched weeks in which it does not are called calm, and their alarms are counted apart.

python benchmarks/exposure_faults.py [LAST_DAY] [WEEKS]
"""

import sys
import warnings
from datetime import date, timedelta

import numpy as np
import polars as pl
from harness import DATA, report

import adcast

# Each report's columns. They are for planting only; `fit` is told nothing.
REPORTS = {
    "google_ads.csv": {
        "date": "segments_date",
        "spend": "metrics_cost_micros",
        "budget": "campaign_budget_amount",
        "impressions": "metrics_impressions",
        "clicks": "metrics_clicks",
        "conversions": "metrics_conversions",
        "revenue": "metrics_conversions_value",
    },
    "meta_ads.csv": {"date": "date_start", "budget": "daily_budget"}
    | {name: name for name in ("spend", "impressions", "clicks")},
}
BUDGET_UNITS = {"google_ads.csv": 1e-6, "meta_ads.csv": 100}  # for one unit of spend
KINDS = ("delivery stopped", "tracking broke", "price jumped", "budget binds")
COST, DAYS_APART = 0.1, 14
WEEKS_FOR_A_FIT = 13  # the weeks in between are given as a newer report
MEASURES = ("spend", "impressions", "clicks", "conversions", "revenue")
warnings.simplefilter("ignore", adcast.AdcastWarning)


def read(name: str) -> pl.DataFrame:
    columns = REPORTS[name]
    rows = pl.read_csv(DATA / "exposure" / name, infer_schema_length=None).rename(
        {own: role for role, own in columns.items()}
    )
    rows = rows.with_columns(pl.col("date").str.to_date(), pl.col("campaign_id").cast(pl.String))
    return rows.with_columns(pl.col(role).cast(pl.Float64) for role in columns if role != "date")


def as_exported(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    return rows.with_columns(pl.col("impressions", "clicks").round().cast(pl.Int64)).rename(REPORTS[name])


def planted(rows: pl.DataFrame, name: str, kind: str, last: date, random: np.random.Generator) -> tuple | None:
    """The rows with a fault, and its campaign, which is None for the whole account."""
    day, spend = pl.col("date"), pl.col("spend")
    week = rows.filter(day > last - timedelta(7))["spend"].sum()
    is_late = day > last - timedelta(int(random.integers(4, 8)))
    before = rows.filter(day.is_between(last - timedelta(20), last - timedelta(7)), spend > 0)
    running = before.group_by("campaign_id").len().filter(pl.col("len") >= 12)["campaign_id"].sort()
    factor = float(random.uniform(1.5, 3))  # by which a price rises, or a budget holds spend back
    lost = {"price jumped": factor - 1, "budget binds": 1 - 1 / factor}.get(kind, 1)
    sizes = rows.filter(is_late).group_by("campaign_id").agg(spend.sum()).sort("campaign_id")
    large = sizes.filter(lost * spend >= COST * week, pl.col("campaign_id").is_in(running.implode()))["campaign_id"]
    if not len(running) or (kind == "tracking broke" and "conversions" not in rows.columns):
        return None
    if not len(large) and kind == "budget binds":
        return None
    campaign = str(random.choice(large)) if len(large) else None
    is_hit = is_late & (pl.col("campaign_id") == campaign if campaign else True)
    measures = [role for role in MEASURES if role in rows.columns]
    if kind == "delivery stopped":
        changes = {role: pl.lit(0.0) for role in measures}
    elif kind == "tracking broke":
        changes = {role: pl.lit(0.0) for role in ("conversions", "revenue")}
    elif kind == "price jumped":
        changes = {"spend": spend * factor}
    else:
        cap = rows.filter(is_hit)["spend"].mean() / factor
        kept = (cap * pl.Series(random.uniform(0.92, 1.08, len(rows))) / spend).clip(0, 1)
        changes = {role: pl.col(role) * kept for role in measures} | {"budget": pl.lit(round(cap * BUDGET_UNITS[name]))}
    return rows.with_columns(
        pl.when(is_hit).then(new).otherwise(role).alias(role) for role, new in changes.items()
    ), campaign


def by_rule(rows: pl.DataFrame, last: date) -> set[str]:
    """The campaigns that it alarms of."""
    known = [role for role in ("spend", "clicks", "conversions") if role in rows.columns]
    before, after = (
        rows.filter(pl.col("date").is_between(end - timedelta(6), end)).group_by("campaign_id").agg(pl.sum(*known))
        for end in (last - timedelta(7), last)
    )
    both = before.join(after, on="campaign_id", how="left").fill_null(0)
    ratio = {role: pl.col(f"{role}_right") / pl.col(role) for role in known}
    moved = (
        (ratio["spend"] < 0.5) | (ratio["spend"] / ratio["clicks"] > 1.5) | (ratio.get("conversions", pl.lit(1)) < 0.5)
    )
    return set(both.filter(moved, pl.col("spend") >= 0.05 * pl.sum("spend"))["campaign_id"])


def fitted(rows: pl.DataFrame, name: str) -> adcast.exposure.Forecaster:
    return adcast.exposure.fit(as_exported(rows, name))


def weeks_of(name: str, last_day: date, weeks: int):
    """For each week and kind of fault: the table, and whether the rule alarmed. The kind None is the week as it was."""
    rows, model = read(name), None
    for number in range(weeks):
        last = last_day - timedelta(DAYS_APART * (weeks - 1 - number))
        if number % WEEKS_FOR_A_FIT == 0:
            known = last - timedelta(7)
            model = fitted(rows.filter(pl.col("date") <= known), name)
        newer = rows.filter(pl.col("date").is_between(known - timedelta(13), last))
        yield None, last, None, model.check(as_exported(newer, name), days=7), bool(by_rule(newer, last))
        for place, kind in enumerate(KINDS):
            if fault := planted(newer, name, kind, last, np.random.default_rng([last.toordinal(), place])):
                alarms = by_rule(fault[0], last)
                found = model.check(as_exported(fault[0], name), days=7)
                yield kind, last, fault[1], found, fault[1] in alarms if fault[1] else bool(alarms)


def is_found(faults: pl.DataFrame, kind: str, campaign: str | None) -> bool:
    is_there = (pl.col("ad_id") == campaign) | (pl.col("level") == "account") if campaign else pl.lit(True)
    return len(faults.filter(is_there, fault=kind)) > 0


def main(last_day: str = "2026-05-31", weeks: int | str = 26) -> None:
    found, alarms, worst = [], [], []
    for name in REPORTS:
        tried = list(weeks_of(name, date.fromisoformat(last_day), int(weeks)))
        for kind in (*KINDS, "all"):
            if own := [week for week in tried if week[0] and kind in (week[0], "all")]:
                hits = np.mean([is_found(faults, planted, campaign) for planted, _, campaign, faults, _ in own])
                found.append(
                    {
                        "report": name,
                        "fault": kind,
                        "planted": len(own),
                        "found": hits,
                        "by the rule": np.mean([week[4] for week in own]),
                    }
                )
        untouched = [week for week in tried if not week[0]]
        kinds = [set(week[3]["fault"]) for week in untouched]
        calm = [not week[3].is_empty() for week in untouched if not week[4]]
        alarms.append(
            {"report": name, "weeks": len(kinds), "any alarm": np.mean([bool(own) for own in kinds])}
            | {"other than a stop": np.mean([bool(own - {KINDS[0]}) for own in kinds])}
            | {kind: sum(kind in own for own in kinds) for kind in (*KINDS, "delivery fell")}
            | {"the rule alarms": np.mean([week[4] for week in untouched])}
            | {"calm weeks": len(calm), "with an alarm": sum(calm)}
        )
        for _, last, _, faults, _ in untouched:
            first = faults.select("fault", "share", ratio=pl.col("actual") / pl.col("expected")).head(1)
            worst += [{"report": name, "week to": str(last)} | fault for fault in first.to_dicts()]
    report("Planted faults: the share that was found", found)
    report("Untouched weeks: the share with an alarm, and the weeks with each kind", alarms)
    if worst:
        report("The worst fault of each such week: its share of the spend, and actual over expected", worst)


if __name__ == "__main__":
    main(*sys.argv[1:])
