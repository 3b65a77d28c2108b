"""xLearn on libffm text, with its defaults, k = 4 and lock-free threads."""

import json
import sys
import time
from pathlib import Path

import xlearn

job = json.loads(sys.argv[1])
if job["cold"]:
    Path(job["train"] + ".bin").unlink(missing_ok=True)
model = {"ffm": xlearn.create_ffm, "fm": xlearn.create_fm}[job["model"]]()
model.setTrain(job["train"])
model.setQuiet()
model.disableEarlyStop()
started = time.perf_counter()
model.fit({"task": "binary", "k": 4, "epoch": job["epochs"], "nthread": job["threads"]}, job["output"])
seconds = time.perf_counter() - started
if job.get("test"):
    model.setTest(job["test"])
    model.setSigmoid()
    model.predict(job["output"], job["scores"])
print(f"\n{json.dumps({'seconds': seconds})}", flush=True)
