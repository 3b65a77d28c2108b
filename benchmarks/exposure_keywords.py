"""Real search keywords, seven days ahead, at the last four weekly cut-offs."""

from harness import DATA, report

import adcast

result = adcast.exposure.backtest(DATA / "exposure" / "keywords_daily.csv.gz", days=7, cutoffs=4)
parts = result["cutoffs"] | {"all": result["ads"]["all"]}
report("Keywords", [{"cut-off": name} | part.pop("naive_smape") | part for name, part in parts.items()])
