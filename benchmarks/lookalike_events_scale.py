"""One audience from 50 million simulated orders, within a budget of 2 GB. An argument gives another number."""

import sys

import numpy as np
import polars as pl
from harness import SCRATCH, measured, report

from adcast.data.writer import write_table
from adcast.simulate.shop import Shop

ORDERS = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000_000
ORDERS_OF_A_USER, SEEDS, BUDGET_GB = 50, 2000, 2

shop = Shop.draw(ORDERS // ORDERS_OF_A_USER)
folder = SCRATCH / f"shop-{ORDERS}"
if not (folder / "orders.parquet").exists():
    write_table(shop.orders(ORDERS), folder / "orders.parquet")
write_table([shop.products()], folder / "products.parquet")
seeds = shop.seeds().with_columns(user_id=shop.members).drop("email")
write_table([seeds := seeds.head(SEEDS)], folder / "seeds.csv")

flags = ["--join", f"{folder / 'products.parquet'}:product_id", "--seeds", folder / "seeds.csv", "--id", "user_id"]
flags += ["--size", "2%", "--memory", f"{BUDGET_GB}GB", "-o", folder / "audience.csv"]
cost = measured("lookalike", folder / "orders.parquet", *flags)
found = pl.read_csv(folder / "audience.csv")["user_id"]
among_the_rest = np.delete(shop.joins, seeds["user_id"]).mean()
figures = {"orders": ORDERS, "users": len(shop.joins), "seeds": len(seeds)} | cost
report(
    "One audience from orders, cut off at the seeds' dates",
    [figures | {"lift": shop.joins[found].mean() / among_the_rest}],
)
assert cost["private GB"] < BUDGET_GB
