"""Lookalike audiences on the Adult people: the share of the top 5,000 that is in the hidden list."""

import warnings

import numpy as np
import polars as pl
from harness import DATA, SCRATCH, peer, report

import adcast

FOLDER, SIZE, DRAWS = DATA / "lookalike" / "adult", 5000, 10
warnings.simplefilter("ignore", adcast.AdcastWarning)
users = pl.read_csv(FOLDER / "users.csv.gz")
seeds, hidden = (pl.read_csv(FOLDER / f"{name}.csv")["uid"] for name in ("seeds", "hidden"))
draws = [seeds.sample(count, seed=draw).to_list() for count in (20, 100) for draw in range(DRAWS)] + [seeds.to_list()]
SCRATCH.mkdir(exist_ok=True)
peers = peer("run_lookalike", users=FOLDER / "users.csv.gz", draws=draws, size=SIZE + len(seeds))

shares = []
for drawn, found in zip(draws, peers, strict=True):
    found["adcast"] = adcast.lookalike(users, drawn, id="uid", size=SIZE + len(seeds)).table["uid"]
    # Seeds that were not drawn are neither hits nor misses.
    tops = {
        name: pl.Series(ids).filter(~pl.Series(ids).is_in(seeds.implode())).head(SIZE) for name, ids in found.items()
    }
    shares.append(
        {"seeds": len(drawn)} | {name: np.mean(top.is_in(hidden.implode()).to_numpy()) for name, top in tops.items()}
    )
by_seeds = pl.DataFrame(shares).group_by("seeds", maintain_order=True)
report("Share of the top 5,000 in the hidden list", by_seeds.mean().to_dicts())
report("In the worst draw", by_seeds.min().to_dicts())
