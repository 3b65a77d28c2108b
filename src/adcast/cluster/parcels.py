"""Ray itself, and how values, warnings and errors travel between its workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from adcast.core.compute import memory, threads
from adcast.core.errors import AdcastError, import_extra
from adcast.core.findings import Finding, collected, tell

ray = import_extra("ray", "ray")


def packed(value: Any) -> bytes:
    """Ray's own passing of arrays makes them read-only, which compiled kernels refuse."""
    return ray.cloudpickle.dumps(value)


unpacked = ray.cloudpickle.loads


@dataclass
class Outcome:
    """What a call on a worker gave, and what it had to tell the user."""

    value: Any = None
    mistake: AdcastError | None = None  # the user's, which needs no trace from a worker and no second try
    cause: BaseException | None = None  # of the mistake, since pickling drops it
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, call: Callable[[], Any], cores: int = 1, budget: int | None = None) -> "Outcome":
        outcome = cls()
        with collected(silently=True) as findings:
            try:
                with threads.limit(cores), memory.limit(budget):
                    outcome.value = call()
            except AdcastError as error:
                outcome.mistake = error
                outcome.cause = error.__cause__ if type(error.__cause__).__module__.startswith("adcast") else None
        outcome.findings = tuple(findings)
        return outcome

    def result(self) -> Any:
        """As if the call had been made here."""
        for finding in self.findings:
            tell(finding)
        if self.mistake:
            raise self.mistake from self.cause
        return self.value


def result_of(reference: Any) -> Any:
    """Wait for a task that returns a packed Outcome."""
    with explaining_losses():
        return unpacked(ray.get(reference)).result()


@contextmanager
def explaining_losses() -> Iterator[None]:
    """Ray repeats lost work a few times. This is for when it gives up."""
    errors = ray.exceptions
    deaths = errors.WorkerCrashedError, errors.NodeDiedError, errors.RayActorError, errors.OutOfMemoryError
    try:
        yield
    except (*deaths, errors.ObjectLostError) as error:
        raise lost(error) from error


def lost(error: BaseException) -> AdcastError:
    reason = str(error).strip().partition("\n")[0]
    return AdcastError(f"workers of the cluster died or failed, and their work is lost: {reason}")
