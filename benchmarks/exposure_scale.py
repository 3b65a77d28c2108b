"""The cost of fitting simulated impression logs of 2 and 20 million rows."""

from harness import SCRATCH, measured, report

import adcast

table = []
for rows in (2_000_000, 20_000_000):
    folder = adcast.simulate_exposure(SCRATCH / f"exposure{rows}", rows, ads=3000)["truth"].parent
    table.append({"requests": rows} | measured("exposure", "fit", folder, "-o", SCRATCH / "exposure.model"))
report("exposure fit", table)
