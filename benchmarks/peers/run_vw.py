"""Vowpal Wabbit's own driver, on its cache. It learns on one thread and parses on another."""

import json
import sys
import time

import vowpalwabbit

job = json.loads(sys.argv[1])


def run(arguments: str) -> float:
    started = time.perf_counter()
    vowpalwabbit.Workspace(f"--quiet --loss_function logistic {arguments}").finish()
    return time.perf_counter() - started


training = f"-d {job['train']} -c -b 22 --holdout_off -l {job['rate']} -f {job['output']}"
seconds = run(f"{training} --passes {job['epochs']}")
run(f"-d {job['test']} -t -i {job['output']} --link logistic -p {job['scores']}")
print(json.dumps({"seconds": seconds}))
