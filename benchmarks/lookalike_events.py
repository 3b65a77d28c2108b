"""Audiences from raw tables of events, beside sorting by activity and models on features made by hand.

The figure is the AUC of the hidden customers among all users who are not seeds.
"""

import warnings
from datetime import datetime

import numpy as np
import polars as pl
from harness import DATA, report
from scipy.sparse import csr_array
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import scale

import adcast

GROCERY, KUAIRAND = DATA / "lookalike" / "grocery", DATA / "click" / "kuairand"
warnings.simplefilter("ignore")


def by_hand(events: pl.DataFrame, user: str, item: str, amount: str | None, seeds: pl.Series) -> pl.DataFrame:
    """Sorting by the total, and cross-fitted logistic regression on totals and 32 components of the items' TF-IDF."""
    totals = events.group_by(user).agg(total=pl.sum(amount) if amount else pl.len(), kinds=pl.n_unique(item)).sort(user)
    cells = tuple(events[name].rank("dense").to_numpy() - 1 for name in (user, item))
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(csr_array((np.ones(len(events)), cells)))
    tastes = TruncatedSVD(32, random_state=0).fit_transform(weighted)
    matrix = np.hstack((scale(np.log1p(totals["total", "kinds"].to_numpy())), tastes / tastes.std(axis=0).max()))
    is_seed, scores = totals[user].is_in(seeds.implode()).to_numpy(), np.empty(len(totals))
    for fit, held in StratifiedKFold(10, shuffle=True, random_state=0).split(matrix, is_seed):
        model = LogisticRegressionCV(Cs=np.geomspace(0.003, 10, 8), cv=3, scoring="neg_log_loss")
        scores[held] = model.fit(matrix[fit], is_seed[fit]).decision_function(matrix[held])
    return totals.select(user, pl.col("total").alias("sorted by total"), pl.Series("by hand", scores))


def compared(task: str, events, user: str, item: str, amount: str | None, seeds, customers, **options) -> dict:
    found = adcast.lookalike(events, seeds, id=user, size="100%", **options).table.select(user, adcast="score")
    scores = found.join(by_hand(events, user, item, amount, seeds), user)
    hidden = scores[user].is_in(customers.implode())
    return {"task": task, "seeds": len(seeds)} | {c.name: roc_auc_score(hidden, c) for c in scores.drop(user)}


purchases, products = (pl.read_parquet(GROCERY / f"{name}.parquet") for name in ("purchases", "products"))
grocery = {"user": "household_id", "item": "product_id", "amount": "sales_value", "join": [(products, "product_id")]}
seeds, hidden = (pl.read_csv(GROCERY / f"{name}.csv")["household_id"] for name in ("seeds", "hidden"))
table = [compared("grocery: redeems a coupon later", purchases, seeds=seeds, customers=hidden, **grocery)]

# Tasks that played no part in choosing the defaults.
early = pl.col("time") < datetime(2017, 3, 1)
march = purchases.filter(~early).join(products, "product_id")
for category in ("DOG FOODS", "COFFEE", "CIGARETTES"):
    buyers = march.filter(product_category=category)["household_id"].unique().sort()
    drawn = buyers.sample(fraction=1 / 3, seed=0)
    task = f"grocery: buys {category.lower()} in March"
    table.append(compared(task, purchases.filter(early), seeds=drawn, customers=buyers, **grocery))

histories = pl.read_parquet(KUAIRAND / "histories.parquet").tail(10_000)
views = histories.select("user_id", video_id="watched").explode("video_id").drop_nulls()
users = pl.read_parquet(KUAIRAND / "users.parquet").join(views, "user_id", "semi")
for trait, rule in {
    "streams live": pl.col("is_live_streamer") == 1,
    "follows over 500": pl.col("follow_user_num") > 500,
}.items():
    holders = users.filter(rule)["user_id"]
    table.append(
        compared(f"KuaiRand: {trait}", views, "user_id", "video_id", None, holders.sample(200, seed=0), holders)
    )
report("AUC of the hidden customers", table)
