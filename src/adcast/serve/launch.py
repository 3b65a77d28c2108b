"""Starting the server and its workers."""

import json
import os
import tempfile
from pathlib import Path

from adcast.core.errors import AdcastError, import_extra, note, quoted, warn
from adcast.core.io import storage

CONFIGURATION, TOKEN = "ADCAST_SERVE_CONFIGURATION", "ADCAST_TOKEN"


def serve(paths: list[Path], host: str, port: int, workers: int) -> None:
    with tempfile.TemporaryDirectory(prefix="adcast-serve-") as folder:
        # Workers are spawned, and read these as they import their libraries. A request is scored on one thread.
        configuration = json.dumps({"paths": [str(path.absolute()) for path in paths], "folder": folder})
        os.environ.update({CONFIGURATION: configuration, "PROMETHEUS_MULTIPROC_DIR": folder, "OMP_NUM_THREADS": "1"})
        uvicorn, *_ = (import_extra(module, "serve") for module in ("uvicorn", "fastapi", "prometheus_client"))
        names = [path.stem for path in paths]
        for path in paths:
            if names.count(path.stem) > 1:
                raise AdcastError(f"two models would be named {quoted(path.stem)}; rename one of the files")
            storage.read(path)
        if host not in ("127.0.0.1", "::1", "localhost") and not os.environ.get(TOKEN):
            warn(f"anyone who can reach {host} can use the models; set {TOKEN} to ask for a bearer token")
        note(f"serving {', '.join(names)} at http://{host}:{port}/")
        settings = {
            "host": host,
            "port": port,
            "workers": workers,
            "log_level": "warning",
            "timeout_graceful_shutdown": 10,
        }
        uvicorn.run("adcast.serve.app:from_environment", factory=True, timeout_worker_healthcheck=60, **settings)
