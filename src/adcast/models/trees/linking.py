"""LightGBM's own distributed training, in which each machine counts its own rows and all sum their histograms."""

import socket
from typing import Any

from adcast.core.compute.team import Team


def network_of(team: Team) -> dict[str, Any]:
    """The parameters with which the boosters of a team find each other, and grow the same trees."""
    if team.size == 1:
        return {}
    with socket.socket() as probe:  # held until all have one, so that two members on one host get different ports
        probe.bind((team.address(), 0))
        host, port = probe.getsockname()
        machines = team.all_gather(f"{host}:{port}")
    team.all_gather(None)  # nobody calls a port before its probe has let it go
    return {
        "tree_learner": "data",
        "pre_partition": True,
        "machines": ",".join(machines),
        "num_machines": team.size,
        "local_listen_port": port,
    }
