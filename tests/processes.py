"""The command in a process of its own, forked from one that has done the imports."""

import multiprocessing
import os
import resource
import tempfile

from adcast.cli.main import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["processes", "adcast.click.training", "adcast.exposure", "adcast.models.sparse.ffm", "duckdb"]
)


class Command:
    def __init__(self, line, folder, **limits):
        self.errors = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        self.process = _CONTEXT.Process(target=_run, args=(line, folder, self.errors.name, limits))
        self.process.start()

    def finish(self, seconds=120):
        """Its exit status, and its stderr."""
        self.process.join(seconds)
        self.process.kill()
        self.process.join()
        with self.errors:
            return self.process.exitcode, self.errors.read()


def _run(line, folder, errors, limits):
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(errors, os.O_WRONLY), 2)
    for name, limit in limits.items():
        resource.setrlimit(getattr(resource, name), (limit, limit))
    main(line.split())
