"""Prometheus metrics, added up over all workers."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

_BUCKETS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.05, 0.25, 1, 5)

SECONDS = Histogram("adcast_request_seconds", "Time to answer a request.", ["model"], buckets=_BUCKETS)
REFUSED = Counter("adcast_refused_requests", "Requests that got an error.", ["status"])
RELOADS = Counter("adcast_reloads", "Changed model files.", ["model", "outcome"])
CHECKED = Counter("adcast_checked_rows", "Rows sampled for unseen values.", ["model"])
UNSEEN = Counter("adcast_unseen_values", "Sampled rows with a rare or unseen value.", ["model", "column"])
UNSEEN_RATE = Gauge(
    "adcast_unseen_rate", "Their share, over recent rows.", ["model", "column"], multiprocess_mode="mostrecent"
)

_RECENT_ROWS = 1000
_recent: dict[tuple[str, str], tuple[float, float]] = {}


def record_unseen(model: str, counts: dict[str, int], rows: int) -> None:
    CHECKED.labels(model).inc(rows)
    kept = (1 - 1 / _RECENT_ROWS) ** rows
    for column, count in counts.items():
        before = _recent.get((model, column), (0.0, 0.0))
        unseen, total = _recent[model, column] = kept * before[0] + count, kept * before[1] + rows
        UNSEEN.labels(model, column).inc(count)
        UNSEEN_RATE.labels(model, column).set(unseen / total)


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    multiprocess.MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(registry)
