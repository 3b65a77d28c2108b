"""Ray nodes that adcast starts on this machine: for `--cluster local`, and for tests and benchmarks.

This is the only module that uses Ray's private names, which is why pyproject.toml bounds Ray's version. If a name is
gone, it fails before any node starts. tests/cluster checks both uses.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from adcast.core.errors import AdcastError

# Ray reads these when it is imported, and its workers inherit them.
LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def without_cloud_probes() -> Iterator[None]:
    """A head node that is started within this block has no API server.

    Even with the dashboard and usage statistics off, that process sends up to three requests to the clouds' metadata
    addresses, to learn who hosts it. Ray has no option that turns either off.
    """
    from ray._private.node import Node

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    usual, Node.start_api_server = Node.start_api_server, lambda *_, **__: None
    try:
        yield
    finally:
        Node.start_api_server = usual


@contextmanager
def local_cluster(nodes: int, store_bytes: int = 300 << 20) -> Iterator[Any]:
    """Ray's `Cluster`, whose nodes have one core each and talk over the loopback."""
    with tempfile.TemporaryDirectory() as home, _environment(LOOPBACK_ONLY | {"HOME": home}):  # Ray's token goes there
        from ray._private.ray_constants import ENABLE_RAY_CLUSTER
        from ray.cluster_utils import Cluster

        if ENABLE_RAY_CLUSTER:
            raise AdcastError("Ray was imported before LOOPBACK_ONLY was set, so it would not keep to the loopback")
        node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": store_bytes}
        head = node | {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
        with without_cloud_probes():
            cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            for _ in range(nodes - 1):
                cluster.add_node(**node)
            yield cluster
        finally:
            cluster.shutdown()


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        for added in os.environ.keys() - before.keys():
            del os.environ[added]
        os.environ.update(before)
