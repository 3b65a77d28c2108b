"""Adds what is new to the record of promises: names to interface.txt, and a saved model of each kind.

It never changes what is already recorded.
"""

import json
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
sys.path += [str(HERE.parent), str(HERE.parents[1] / "docs")]

import make_reference  # noqa: E402
import polars as pl  # noqa: E402
from helpers import click_log, daily_report, train  # noqa: E402

import adcast  # noqa: E402
from adcast.core.migrations import FORMAT_VERSION  # noqa: E402
from adcast.models.registry import MODEL_NAMES, model_class  # noqa: E402
from adcast.serve.app import create  # noqa: E402

UNDOCUMENTED = {"/docs/oauth2-redirect"}  # FastAPI's own
SMALL = {"hidden": 4, "hidden2": 4, "tree_hidden": 4, "gate_width": 4, "maps": 2, "leaf_dim": 2, "heads": 1}
SMALL |= {"dim": 2, "epochs": 2, "trees": 5, "bins": 4, "groups": 2}
FEATURES = {"crosses": "ad*price", "counts": "ad", "rates": "ad,ad*site_id", "recency": "ad", "svd": "tags"}
FEATURES |= {"tfidf": "tags", "distinct": "ad per site_id", "lengths": "tags", "components": 2}


def interface():
    """A line for each thing that a program may rely on."""
    for name, found in make_reference.public_objects():
        yield name
        yield from (f"{name} has {attribute}" for attribute in make_reference.attributes(found))
        for place, part in enumerate(make_reference.parameters(found) or ()):
            yield f"{name} takes {part}" + f" at {place}" * (part.kind == part.POSITIONAL_OR_KEYWORD)
    for name, command in make_reference.commands():
        yield from (f"{name} {spelling}" for part in command.params for spelling in part.opts)
    for title, kind in make_reference.option_classes().items():
        yield from (f"option {name} of {title.split(',')[0]}" for name in kind.model_fields)
    with tempfile.TemporaryDirectory() as folder:
        for route in create([], Path(folder)).routes:
            if getattr(route, "path", "") not in UNDOCUMENTED:
                yield from (f"{method} {route.path}" for method in getattr(route, "methods", ()) if method != "HEAD")


def models(scratch):
    """Each kind's name, a function that trains it, and rows to score."""
    log = click_log(300).drop("truth").with_row_index("id").with_columns(time=1_767_225_600 + 4000 * pl.col("id"))
    rows = [*log.tail(4).to_dicts(), dict.fromkeys(log.columns) | {"ad": "new", "id": 999}]
    for name in MODEL_NAMES:
        usual = model_class(name).options_type()
        options = {key: value for key, value in SMALL.items() if key in dict(usual).keys() - usual.unused().keys()}
        yield name, lambda name=name, options=options: train(log, name, **options), rows
    sites = pl.DataFrame({"site_id": range(570, 575), "kind": list("aabbc")})
    yield "auto", lambda: train(log, "auto", trees=5, bins=4), rows
    yield (
        "features",
        lambda: train(log, "blend", members="fm,lightgbm", trees=5, join=[(sites, "site_id")], **FEATURES),
        rows,
    )
    yield "hashed", lambda: train(log, "lr", hash_bits=6, optimizer="ftrl", position="noise", numbers="scaled"), rows
    yield (
        "regression",
        lambda: train(log, "mlp", label="price", objective="regression", hidden=4, numbers="memory"),
        rows,
    )
    users, seeds = log.drop("click", "time"), log.filter(click=1)["id"].to_list()
    yield "lookalike", lambda: adcast.lookalike(users, seeds, id="id", size=9, folds=2).model, rows
    orders = log.select("time", "ad", "price", user=pl.col("id") % 60)
    yield (
        "lookalike-events",
        lambda: adcast.lookalike(orders, list(range(12)), id="user", size=9, folds=2).model,
        orders.tail(9).to_dicts(),
    )
    by_site = log.filter(click=1).select("id", campaign=pl.col("site_id") % 2)
    yield (
        "lookalike-campaigns",
        lambda: adcast.lookalike(users, by_site, id="id", campaign="campaign", size=9, folds=2).model,
        [row | {"campaign": 1} for row in rows],
    )
    bought = log.with_columns(buy=pl.col("click") * (pl.col("id") % 2))
    several = {"label": ["click", "buy", "price"], "members": "mmoe,lr", "rates": "ad", "hidden": 4, "tower": 4}
    yield "outcomes", lambda: train(bought, "blend", **several), rows
    with_users = log.with_columns(
        user=pl.format("u{}", pl.col("id") % 20), seen=pl.concat_list("ad", pl.col("ad").reverse())
    )
    snapshots = pl.concat([sites.with_columns(since=log["time"][row], size=row) for row in (0, 150)])
    histories = {"user": "user", "item": "ad", "histories": "seen:ad", "join": [(snapshots, "site_id as of since")]}
    yield (
        "histories",
        lambda: train(with_users, "blend", members="din,lightgbm", trees=5, hidden=4, **histories),
        with_users.tail(5).to_dicts(),
    )

    def market():
        auctions = adcast.simulate_bidding(Path(scratch, "auctions"), 600)["train"]
        return adcast.bidding.fit(auctions, bid="bid", floor="floor", value="pctr", model="lightgbm", trees=5)

    requests = pl.read_csv(adcast.simulate_bidding(Path(scratch, "requests"), 100)["test"]).head(5)
    yield "market", market, requests.drop("price", "bid").to_dicts()
    arms = log.drop("id", "time", "tags").with_columns(group=pl.Series(["control", "ad"] * 150))
    yield "uplift", lambda: adcast.lift(arms, "click", group="group", control="control").model, rows
    plans = [{"ad_id": "ad5"}, {"ad_id": "ad7", "bid": 2}, {"ad_id": "new", "bid": 1}]
    yield "exposure-report", lambda: adcast.exposure.fit(daily_report(8, 20)), plans
    budgeted = daily_report(40, 60).with_columns(budget=20)
    yield "exposure-outlook", lambda: adcast.exposure.fit(budgeted, country="US"), plans

    def auction():
        adcast.simulate_exposure(scratch, 30_000, ads=150, days=12, layout="preliminary")
        return adcast.exposure.fit(scratch, blend="winner", maps=2, vector_dim=2, hidden=4)

    yield "exposure-log", auction, [{"ad_id": 5, "bid": 90}, {"ad_id": "new", "bid": 150, "targeting": "age:1,2"}]


def scores(path, rows):
    if path.stem.startswith("exposure"):
        return adcast.exposure.load(path).forecast(rows, days=1)["expected"].to_list()
    model = adcast.load(path)
    if path.stem == "lookalike-events":
        return model.predict(pl.DataFrame(rows)).tolist()
    if path.stem == "market":
        return model.win_rate(rows, bid=60).tolist()
    if path.stem == "outcomes":
        return model.scores(rows).to_numpy().ravel().tolist()
    return model.predict(rows).tolist()


if __name__ == "__main__":
    pinned, folder = HERE / "interface.txt", HERE / f"format-{FORMAT_VERSION}"
    pinned.touch()
    pinned.write_text("\n".join(sorted({*pinned.read_text().splitlines(), *interface()})) + "\n")
    with tempfile.TemporaryDirectory() as scratch:
        for name, fit, rows in models(scratch):
            if not (path := folder / f"{name}.model").exists():
                fit().save(path)
                path.with_suffix(".json").write_text(json.dumps({"rows": rows, "scores": scores(path, rows)}) + "\n")
