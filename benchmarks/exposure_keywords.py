"""Real search keywords, seven days ahead, at four weekly cut-offs. All count, and a day with no row is a zero."""

import warnings
from datetime import date

import polars as pl
from exposure_reports import coverage
from harness import DATA, report

import adcast
from adcast.exposure.metrics import smape, wape

warnings.simplefilter("ignore", adcast.AdcastWarning)
raw = pl.read_csv(DATA / "exposure" / "keywords_daily.csv.gz", schema_overrides={"date": pl.Date, "ad_id": pl.String})
parts = {}
for cutoff in (date(2013, 3, day) for day in (4, 11, 18, 25)):
    rows = adcast.exposure.fit(raw.filter(pl.col("date") < cutoff)).forecast(raw.select("ad_id").unique(), days=7)
    rows = rows.join(raw.select("ad_id", "date", actual="impressions"), on=["ad_id", "date"], how="left")
    parts[str(cutoff)] = rows.with_columns(pl.col("actual").fill_null(0))
table = []
for name, rows in (parts | {"together": pl.concat(parts.values())}).items():
    exposure, expected, actual = rows.select("exposure", "expected", "actual").to_numpy().T
    errors = {"SMAPE": smape(exposure, actual), "WAPE": wape(expected, actual)}
    table.append({"cut-off": name} | errors | {"coverage": coverage(rows), "bias": expected.sum() / actual.sum() - 1})
report("Keywords", table)
