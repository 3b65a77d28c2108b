"""Real search keywords, seven days ahead, at the last four weekly cut-offs. Every keyword counts."""

from harness import DATA, report

import adcast

result = adcast.exposure.backtest(DATA / "exposure" / "keywords_daily.csv.gz", days=7, cutoffs=4)
parts = {"all keywords": result["ads"]["all"], "running": result["ads"]["running"]} | result["cutoffs"]
figures = ("smape", "wape", "coverage", "coverage_from_10", "bias")
report(
    "Keywords; the cut-offs are of running ones, and the rules' figures are SMAPE",
    [{"rows": name} | {key: part[key] for key in figures} | part["naive_smape"] for name, part in parts.items()],
)
report("Totals", [{"by": name} | part for name, part in result["totals"].items()])
