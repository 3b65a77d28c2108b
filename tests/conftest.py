import os
from pathlib import Path

# Workers share the cores, and spinning OpenMP threads would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# Ray reads these when it is imported. They keep it to the loopback.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", GLOO_SOCKET_IFNAME="lo")
# Ray's workers would otherwise yield to every other test, and take several times as long.
os.environ.setdefault("RAY_worker_niceness", "0")

import pytest
from hypothesis import HealthCheck, settings

from adcast.cli.main import main

settings.register_profile(
    "quick", max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--rewrite-outputs", action="store_true", help="write what the manual's examples print into it")


@pytest.fixture
def shared_data():
    folder = Path(os.environ.get("ADCAST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; point ADCAST_DATA at them")
    return folder


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in a scratch folder, and return its stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stopped:
            main([word for argument in arguments for word in str(argument).split(" ")])
        out, err = capsys.readouterr()
        assert (stopped.value.code or 0) == status, err
        return out, err

    return run
