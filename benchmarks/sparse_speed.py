"""lr, fm and ffm against xLearn and Vowpal Wabbit, on simulated rows in Criteo's layout.

The peers get the very ids that adcast makes, so all sides learn from the same terms. A peer's epoch
is the difference between a long run and a short one, which leaves out its loading and saving.
"""

import sys
import timeit
from pathlib import Path

import numpy as np
import polars as pl
from harness import SCRATCH, command_seconds, peer, report, simulated, timed

import adcast
from adcast.core.compute import threads
from adcast.metrics.scores import log_loss
from adcast.models.base import Task
from adcast.models.registry import model_class

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
EPOCHS = 3
files = simulated(ROWS, layout="criteo")
pipeline = adcast.train(files["train"], format="criteo", model="ffm", epochs=1, early_stopping=False)
view = pipeline.scorer.views[0]
batches = {part: pipeline.trained.read(files[part]).rows.map(view.encode).spool() for part in ("train", "test")}
outputs = {"output": SCRATCH / "peer.model", "scores": SCRATCH / "peer.scores"}


def as_text(part: str, style: str) -> Path:
    batch, path = batches[part], SCRATCH / f"{ROWS}.{part}.{style}"
    ids = pl.DataFrame(batch.ids)
    if style == "vw":
        cells = [pl.lit(2 * batch.label.astype(int) - 1), pl.lit("|"), pl.all()]
    else:
        terms = (pl.format(f"{field}:{{}}:1", name) for field, name in enumerate(ids.columns))
        cells = [pl.lit(batch.label.astype(int)), *terms]
    ids.select(pl.concat_str(cells, separator=" ")).write_csv(path, include_header=False)
    for suffix in (".bin", ".cache"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    return path


def peer_loss() -> float:
    return log_loss(np.loadtxt(outputs["scores"]), batches["test"].label)


def ours(name: str, count: int) -> tuple[float, float]:
    options = {"epochs": EPOCHS} | ({} if name == "lr" else {"dim": 4})
    task, model = (
        Task(batches["train"], None, view.space),
        model_class(name)(model_class(name).options_type(**options)),
    )
    with threads.limit(count):
        model.fit(task)
        loss = task.loss(model.predict(batches["test"]), batches["test"])
        return min(timed(model.train_epoch, task, epoch)[0] for epoch in range(3)), loss


def xlearn(name: str, count: int) -> tuple[float, float]:
    job = {"model": name, "train": texts["train"], "threads": count, "cold": False, **outputs}
    short = peer("run_xlearn", epochs=1, **job)["seconds"]
    long = peer("run_xlearn", epochs=EPOCHS, test=texts["test"], **job)["seconds"]
    return (long - short) / (EPOCHS - 1), peer_loss()


def vowpal_wabbit() -> tuple[float, float]:
    job = {"train": as_text("train", "vw"), "test": as_text("test", "vw"), "rate": 0.1, **outputs}
    peer("run_vw", epochs=2, **job)  # writes the cache
    short, long = (peer("run_vw", epochs=epochs, **job)["seconds"] for epochs in (1, EPOCHS))
    return (long - short) / (EPOCHS - 1), peer_loss()


texts = {part: as_text(part, "ffm") for part in batches}
cold = {"model": "ffm", "train": texts["train"], "epochs": EPOCHS, "cold": True, **outputs}
theirs = min(peer("run_xlearn", threads=count, **cold)["seconds"] for count in (1, 2))
flags = f"--format criteo --model ffm --set epochs={EPOCHS} --set early_stopping=false".split()
own = min(command_seconds("train", files["train"], *flags, "-o", SCRATCH / "ffm.model") for _ in range(2))
report("Raw file to a saved ffm, three epochs", [{"adcast s": own, "xLearn s": theirs, "ratio": theirs / own}])

table = []
for name in ("ffm", "fm", "lr"):
    (alone, _), (seconds, loss) = ours(name, 1), ours(name, 2)
    theirs, their_loss = vowpal_wabbit() if name == "lr" else min(xlearn(name, count) for count in (1, 2))
    times = {
        "1 thread s": alone,
        "2 threads s": seconds,
        "peer's best s": theirs,
        "ratio": theirs / min(alone, seconds),
    }
    table.append({"model": name, **times, "log loss": loss, "peer's": their_loss})
report(f"An epoch of {ROWS:,} simulated rows; test log loss after {EPOCHS}", table)

model = adcast.load(SCRATCH / "ffm.model")
records = next(iter(model.trained.source(files["test"]))).frame.head(5000).to_dicts()
row = min(timeit.repeat(lambda: [model.predict(record) for record in records], number=1)) / len(records)
help_seconds = min(command_seconds("--help") for _ in range(5))
report("Latency", [{"one dict by ffm, microseconds": row * 1e6, "adcast --help, s": help_seconds}])
