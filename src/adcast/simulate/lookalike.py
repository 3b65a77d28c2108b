"""`adcast.simulate_lookalike`: users and seeds, in the layout of Tencent's 2018 contest or of a shop."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles, Indices
from adcast.core.errors import AdcastError, quoted
from adcast.core.io.files import replacing
from adcast.simulate.shop import Shop
from adcast.simulate.world import RANK, Field, zipf

_SINGLES = {"age": 6, "gender": 3, "education": 8, "consumptionAbility": 3, "LBS": 850, "carrier": 4}
# For each list, its number of values and its greatest length.
_LISTS = {
    "marriageStatus": (13, 2),
    "interest1": (120, 12),
    "interest2": (80, 6),
    "kw1": (50_000, 5),
    "topic1": (9000, 5),
}
_CHUNK_USERS = 100_000
_OTHERS_PER_SEED = 19  # so about one pair in twenty is positive
_ORDERS_OF_A_USER = 25
_CATEGORIES = 5  # of ads


def simulate_lookalike(
    output: str | os.PathLike[str],
    users: int = 50_000,
    *,
    campaigns: int | None = None,
    seed: int = 0,
    layout: str = "shop",
) -> dict[str, Path]:
    """Write a shop's users, orders and products, seeds with dates, and as `truth.csv` those who become customers later.

    The layout `contest` has the files of Tencent's contest of 2018, for 20 `campaigns` by default. Its `truth.csv` has
    the test pairs' labels, and its `seeds.csv` the training positives.
    """
    if layout == "shop" and campaigns is not None:
        raise AdcastError("a shop has one list of seeds; for several campaigns, ask for the layout contest")
    campaigns = 20 if campaigns is None else campaigns
    if users < 1000 or not 1 <= campaigns <= 1000 or seed < 0:
        raise AdcastError("users must be 1,000 or more, campaigns from 1 to 1,000, and seed positive")
    if layout not in ("contest", "shop"):
        raise AdcastError(f"layout is contest or shop, not {quoted(layout)}")
    folder = Path(output)
    if layout == "shop":
        return _write_shop(Shop.draw(users, seed), _ORDERS_OF_A_USER * users, folder)
    random = np.random.default_rng(seed)
    tastes = _write_users(random, users, folder / "userFeature.data")
    category = random.integers(_CATEGORIES, size=campaigns)
    appeal = _appeal(random, category, tastes.shape[1])
    pairs = []
    seed_counts = np.geomspace(max(users // 25, 40), 30, campaigns).astype(int)  # from a large campaign to a tiny one
    for ad, count in enumerate(seed_counts):
        chosen = np.argsort(-(tastes @ appeal[ad] + random.gumbel(size=users)))[:count]
        others = np.setdiff1d(random.permutation(users)[: _OTHERS_PER_SEED * count], chosen)
        labels = np.repeat([1, -1], [count, len(others)])
        pairs.append(pl.DataFrame({"aid": ad + 1, "uid": np.concatenate((chosen, others)) + 1, "label": labels}))
    shuffled = pl.concat(pairs).sample(fraction=1, shuffle=True, seed=seed)
    train_rows = len(shuffled) * 2 // 3
    train, test = shuffled.head(train_rows), shuffled.slice(train_rows)
    ads = {"aid": np.arange(campaigns) + 1, "advertiserId": random.integers(100, 110, campaigns)}
    ads |= {"campaignId": np.arange(campaigns) + 5000, "creativeId": np.arange(campaigns) + 9000}
    ads |= {"creativeSize": random.choice([22, 35, 59], campaigns), "adCategoryId": category + 1}
    ads |= {"productId": random.integers(4, size=campaigns), "productType": random.choice([4, 6, 9, 11], campaigns)}
    tables = {"train": train, "test1": test.drop("label"), "truth": test, "adFeature": pl.DataFrame(ads)}
    tables["seeds"] = train.filter(label=1).select("uid", campaign="aid")
    for name, table in tables.items():
        with replacing(folder / f"{name}.csv") as draft:
            table.write_csv(draft)
    return {"userFeature": folder / "userFeature.data"} | {name: folder / f"{name}.csv" for name in tables}


def _write_shop(shop: Shop, orders: int, folder: Path) -> dict[str, Path]:
    tables: dict[str, Iterable[pl.DataFrame]] = {"users": [shop.users()], "orders": shop.orders(orders)}
    tables |= {"products": [shop.products()], "seeds": [shop.seeds()], "truth": [shop.future_members()]}
    for name, parts in tables.items():
        with replacing(folder / f"{name}.csv") as draft, draft.open("wb") as file:
            for number, part in enumerate(parts):
                part.write_csv(file, include_header=not number, datetime_format="%Y-%m-%d %H:%M:%S")
    return {name: folder / f"{name}.csv" for name in tables}


def _appeal(random: np.random.Generator, category: Indices, width: int) -> Doubles:
    """What each ad offers to each taste.

    Ads share much of it, with all ads and within a category, which is what small campaigns can borrow.
    """
    drawn = random.normal(size=(_CATEGORIES + 2 + len(category), width)) / np.sqrt(width)
    common = drawn[_CATEGORIES]
    own = drawn[-len(category) :]
    return 0.9 * common + 0.9 * drawn[category] + 0.5 * own


def _write_users(random: np.random.Generator, users: int, path: Path) -> Doubles:
    """Return each user's hidden tastes, which follow from what the file says of them."""
    sizes = _SINGLES | {name: size for name, (size, _) in _LISTS.items()}
    fields = {name: Field.draw(random, size) for name, size in sizes.items()}
    tastes = np.zeros((users, 2 * RANK + 1))  # from the single values, from the lists, and one product of the two
    with replacing(path) as draft, draft.open("wb") as file:
        for start in range(0, users, _CHUNK_USERS):
            own = tastes[start : start + _CHUNK_USERS]
            groups = {"uid": pl.Series(np.arange(len(own)) + start + 1).cast(pl.String)}
            for name, size in _SINGLES.items():
                ids = zipf(random, size, len(own), 0.7)
                own[:, :RANK] += fields[name].trait(ids) / np.sqrt(len(_SINGLES))
                groups[name] = pl.Series(ids).cast(pl.String)
            for name, (size, longest) in _LISTS.items():
                ids = zipf(random, size, len(own) * longest, 0.9).reshape(-1, longest)
                lengths = random.integers(longest + 1, size=len(own))
                held = (np.arange(longest) < lengths[:, None])[..., None]
                own[:, RANK:-1] += (fields[name].trait(ids) * held).sum(axis=1) / np.sqrt(longest * len(_LISTS) / 2)
                lists = pl.Series(ids + 1).arr.to_list().list.head(pl.lit(lengths)).list.unique(maintain_order=True)
                groups[name] = lists.cast(pl.List(pl.String)).list.join(" ").replace("", None)
            own[:, -1] = own[:, 0] * own[:, RANK]
            line = pl.concat_str([f"{name} " + pl.col(name) for name in groups], separator="|", ignore_nulls=True)
            pl.DataFrame(groups).select(line).write_csv(file, include_header=False)
    return tastes
