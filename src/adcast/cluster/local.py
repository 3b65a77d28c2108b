"""A cluster of several nodes on this machine, for tests and benchmarks."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from adcast.core.errors import AdcastError

# Ray reads these when it is imported, and its workers inherit them.
LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def local_cluster(nodes: int, store_bytes: int = 300 << 20) -> Iterator[Any]:
    """Ray's `Cluster`, whose nodes have one core each and talk over the loopback."""
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, LOOPBACK_ONLY, HOME=home):  # for its token
        from ray._private.ray_constants import ENABLE_RAY_CLUSTER
        from ray.cluster_utils import Cluster

        from adcast.cluster.connection import without_cloud_probes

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
