"""The cost of fitting a simulated daily report of 10,000 ads over two years, and logs of 2 and 20 million rows.

python benchmarks/exposure_scale.py [report] [logs]
"""

import sys

import numpy as np
import polars as pl
from harness import SCRATCH, measured, report

import adcast

wanted = sys.argv[1:] or ["report", "logs"]
sources = {}
if "report" in wanted:
    path = SCRATCH / "exposure-report" / "with-conversions.csv"
    if not path.exists():
        rows = pl.read_csv(adcast.simulate_exposure(path.parent, ads=10_000, days=730)["report"])
        conversions = pl.Series(np.random.default_rng(0).binomial(rows["Clicks"], 0.03))
        rows.with_columns(Conversions=conversions, Revenue=40 * conversions).write_csv(path)
        del rows
    sources["a report of 10,000 ads and 730 days"] = path
for requests in (2_000_000, 20_000_000) * ("logs" in wanted):
    files = adcast.simulate_exposure(SCRATCH / f"exposure{requests}", requests, ads=3000, layout="preliminary")
    sources[f"a log of {requests:,} requests"] = files["truth"].parent
output = "-o", SCRATCH / "exposure.model"
report("exposure fit", [{"of": name} | measured("exposure", "fit", path, *output) for name, path in sources.items()])
