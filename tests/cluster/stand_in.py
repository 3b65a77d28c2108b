"""A stand-in for Ray, in this process. Tasks run at once, and a team's members are threads.

adcast pickles all that it sends, so each task still works on copies, as it would in another process.
"""

import contextvars
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import pytest

from adcast.core.compute import threads, workers
from adcast.core.compute.team import Team
from adcast.data.dataset import Dataset
from adcast.data.declarations import Declarations
from adcast.data.source import Source

NODES = 3
FILES = 10  # more than are sampled for the schema


def in_files(log, folder, count=FILES):
    folder.mkdir(exist_ok=True)
    for number, part in enumerate(log.iter_slices(len(log) // count)):
        part.write_csv(folder / f"{number}.csv")
    return folder


def read_in_place(folder, **declared):
    return Dataset.infer(Source.of(folder), [], Declarations(label="click", **declared), in_place=True)


def with_all_rows(dataset):
    return replace(dataset, cache=dataset.all_rows.spool(), remote=None)


class Threads(Team):
    def __init__(self, rank, posted, barrier):
        self.rank, self.size, self.posted, self.barrier = rank, len(posted), posted, barrier

    def all_gather(self, value):
        self.posted[self.rank] = value
        self.barrier.wait()
        values = list(self.posted)
        self.barrier.wait()
        return values

    def all_reduce(self, array):
        return sum(self.all_gather(array))


def in_threads(member, size):
    """What `member(team)` gives in each of so many threads."""
    posted, barrier = [None] * size, threading.Barrier(size, timeout=120)

    def run(rank):
        threads.keep_to_one()
        return member(Threads(rank, posted, barrier))

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, range(size)))


@dataclass(eq=False)
class Reference:
    value: object

    def __reduce__(self):
        raise TypeError("Ray would never free an object whose reference is pickled by hand")


@dataclass
class Function:
    function: object
    returns: int

    def options(self, **_):
        return self

    def remote(self, *given):
        def run():
            result = self.function(*(one.value if isinstance(one, Reference) else one for one in given))
            if inspect.isgenerator(result):
                return iter([*map(Reference, result)])
            return [*map(Reference, result)] if self.returns > 1 else Reference(result)

        return contextvars.Context().run(run)


def remote(function=None, num_returns=1, **_):
    return Function(function, num_returns) if function else partial(remote, num_returns=num_returns)


@dataclass
class Fits:
    """In place of Ray Train's workers. It notes how many rows each fit had."""

    rows: list

    def fit(self, work, task, train, valid):
        from adcast.cluster.remote_calls import pickled, unpickled

        def member(team):
            own = replace(task, train=train.fetch(team.rank), valid=valid and valid.fetch(team.rank), team=team)
            return pickled(unpickled(sent)(own))

        sent = pickled(work)
        self.rows.append(len(train))
        return unpickled(in_threads(member, NODES)[0])


@contextmanager
def stand_in(sample_rows):
    """Within this block, work goes to a cluster whose driver keeps a sample of so many rows. Yields its `Fits`."""
    ray = pytest.importorskip("ray")
    from adcast.cluster.connection import Cluster

    nodes, fits = [{"NodeID": str(n), "Alive": True, "Resources": {"CPU": 1}} for n in range(NODES)], Fits([])
    with pytest.MonkeyPatch.context() as patch, workers.employing(Cluster()):
        for name, value in {"remote": remote, "put": Reference, "get": lambda one: one.value}.items():
            patch.setattr(ray, name, value)
        patch.setattr(ray, "nodes", lambda: nodes)
        patch.setattr(Cluster, "_team_of", lambda *_: fits)
        patch.setattr("adcast.models.neural.hardware._GLOBAL_STATE", nullcontext())  # Ray's members share no lock
        patch.setattr(workers, "FEWEST_ROWS", 500)
        patch.setattr("adcast.data.distributed.SAMPLE_ROWS", sample_rows)
        patch.setattr("adcast.data.distributed._EVENTS_WANTED", 1)
        yield fits
