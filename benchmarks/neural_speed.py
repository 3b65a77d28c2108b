"""Training rows a second at the published Criteo sizes, against FuxiCTR, on simulated rows.

Both sides start from the same encoded ids, shuffle and cut their own batches, and use every core.
"""

import itertools
import os
import tomllib

import numpy as np
import torch
from harness import HERE, SCRATCH, peer, report, simulated, timed
from torch.utils.flop_counter import FlopCounterMode

import adcast
from adcast.models.base import Task
from adcast.models.neural.trainer import Trainer
from adcast.models.registry import model_class
from adcast.training.options.settings import read_settings

STEPS = 30
path = simulated(1_000_000, layout="criteo")["train"]
pipeline = adcast.train(path, format="criteo", model="lr", epochs=1, early_stopping=False, min_count=10)
view = pipeline.scorer.views[0]
task = Task(pipeline.trained.read(path).rows.map(view.encode).spool(), None, view.space)
columns = {
    name: np.unique(ids, return_inverse=True)[1] for name, ids in zip(view.space.fields, task.train.ids.T, strict=True)
}
np.savez(SCRATCH / "ids.npz", label=task.train.label, **columns)
sizes = {name: int(ids.max()) + 1 for name, ids in columns.items()}


def matmul_rate(dtype: torch.dtype) -> float:
    a, b = torch.randn(4096, 1024, dtype=dtype), torch.randn(1024, 1024, dtype=dtype)
    return 2 * 4096 * 1024**2 / min(timed(torch.mm, a, b)[0] for _ in range(10))


table = []
for name in ("deepfm", "finalmlp"):
    published = tomllib.loads((HERE.parent / "examples" / f"criteo-{name}.toml").read_text())
    job = {"options": published, "sizes": sizes, "data": SCRATCH / "ids.npz", "steps": STEPS, "threads": os.cpu_count()}
    theirs = peer("run_fuxictr", **job)["rows_per_second"]
    for precision in ["float32"] + ["bfloat16"] * bool(torch.cpu.get_capabilities().get("avx512_bf16")):
        kind = model_class(name)
        model = kind(read_settings(published).model_options[name].but(precision=precision), space=view.space)
        trainer = Trainer(model.started(task), model.options, task, 0.0)
        batches = trainer.batches(1)
        with FlopCounterMode(display=False) as counter:
            trainer.learn(itertools.islice(batches, 1))
        trainer.learn(itertools.islice(batches, 3))
        steps_per_second = STEPS / timed(trainer.learn, itertools.islice(batches, STEPS))[0]
        ours = round(steps_per_second * published["batch_size"])
        share = steps_per_second * counter.get_total_flops() / matmul_rate(getattr(torch, precision))
        speeds = {"adcast": ours, "FuxiCTR": round(theirs), "ratio": ours / theirs, "share of matmul rate": share}
        table.append({"model": name, "precision": precision} | speeds)
report(f"Training rows a second, with {view.space.size:,} ids", table)
