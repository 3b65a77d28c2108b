"""Starting the server and its workers."""

import errno
import ipaddress
import json
import os
import socket
from pathlib import Path

from adcast.core.errors import AdcastError, import_extra, quoted
from adcast.core.findings import note
from adcast.core.io import storage
from adcast.core.io.scratch import temporary_folder

CONFIGURATION, TOKEN, NO_TOKEN = "ADCAST_SERVE_CONFIGURATION", "ADCAST_TOKEN", "ADCAST_NO_TOKEN"


def serve(
    paths: list[Path], host: str, port: int, workers: int, no_token: bool = False, bidders: Path | None = None
) -> None:
    _check_access(host, no_token)
    with temporary_folder("serve") as scratch:
        folder, absolute = str(scratch), [str(path.absolute()) for path in paths]
        # Workers are spawned, and read these as they import their libraries. A request is scored on one thread.
        configuration = json.dumps(
            {"paths": absolute, "folder": folder, "bidders": bidders and str(bidders.absolute())}
        )
        os.environ.update({CONFIGURATION: configuration, "PROMETHEUS_MULTIPROC_DIR": folder, "OMP_NUM_THREADS": "1"})
        uvicorn, *_ = (import_extra(module, "serve") for module in ("uvicorn", "fastapi", "prometheus_client"))
        names = [path.stem for path in paths]
        for path in paths:
            if names.count(path.stem) > 1:
                raise AdcastError(f"two models would be named {quoted(path.stem)}; rename one of the files")
            storage.read(path)
        listening(host, port).close()  # before saying that the server is up
        note(f"serving {', '.join(names)} at http://{host}:{port}/")
        settings = {
            "host": host,
            "port": port,
            "workers": workers,
            "log_level": "warning",
            "timeout_graceful_shutdown": 10,
        }
        uvicorn.run("adcast.serve.app:from_environment", factory=True, timeout_worker_healthcheck=60, **settings)


def given_token() -> str | None:
    """Without the line break that a file of secrets often ends in, which no header can carry."""
    return os.environ.get(TOKEN, "").strip() or None


def _check_access(host: str, no_token: bool) -> None:
    if no_token and given_token():
        raise AdcastError(f"{TOKEN} is set, but --no-token or {NO_TOKEN} says that none is wanted; drop one of them")
    if not (no_token or given_token() or _is_loopback(host)):
        raise AdcastError(
            f"anyone who can reach {host or 'this machine'} could use the models; set {TOKEN} to ask for a bearer "
            f"token, or say that none is wanted with --no-token or {NO_TOKEN}=1"
        )


def _is_loopback(host: str) -> bool:
    """No name but localhost counts, since another may lead anywhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listening(host: str, port: int) -> socket.socket:
    """Refuses an address that is taken or is not this machine's."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise AdcastError(f"port {port} of {host} is already in use; choose another with --port") from None
        raise AdcastError(f"cannot listen on port {port} of {host}: {error.strerror}") from None
