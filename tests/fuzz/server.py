"""Requests made from the server's own specification. Any 5xx is a finding.

pip install schemathesis; python tests/fuzz/server.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from helpers import click_log, daily_report, server, train

import adcast

with tempfile.TemporaryDirectory() as folder:
    train(click_log(500), "ffm").save(Path(folder, "click.model"))
    adcast.exposure.fit(daily_report(days=20)).save(Path(folder, "reach.model"))
    with server(*Path(folder).iterdir()) as client:
        for name in ("click", "reach"):
            Path(folder, "schemathesis.toml").write_text(f'[parameters]\nname = "{name}"\n')
            command = [Path(sys.executable).with_name("schemathesis"), "run", f"{client.base_url}/openapi.json"]
            subprocess.run(
                [*command, "--checks", "not_a_server_error", "--max-examples", "100"], cwd=folder, check=True
            )
