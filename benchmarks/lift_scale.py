"""The time of `adcast lift` over that of `adcast train`, on the same made-up test of two treatments.

python benchmarks/lift_scale.py [USERS]
"""

import resource
import sys

from harness import SCRATCH, measured, report

import adcast

users = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
folder = SCRATCH / f"lift-{users}"
test = adcast.simulate_lift(folder, users)["test"]
commands = {
    "train": ["train", test, "--label", "purchase", "--ignore", "revenue", "-o", folder / "click.model"],
    "lift": ["lift", test, "--outcome", "purchase", "--save", folder / "uplift.model"],
}
rows = []
for name, command in commands.items():
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    row = {"command": name} | measured(*command)
    rows.append(row | {"core-seconds": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before})
for row in rows:
    row |= {f"{name} over train's": row[name] / rows[0][name] for name in ("seconds", "core-seconds")}
report(f"{users:,} users", rows)
