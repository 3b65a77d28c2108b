"""Opening the workspace: the server on the loopback, behind a secret address, and a browser that is sent there."""

import hmac
import secrets
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING

from adcast.app.tasks import model_in
from adcast.app.workspace import Workspace
from adcast.core.errors import import_extra
from adcast.core.findings import note
from adcast.core.io.files import replacing
from adcast.core.io.scratch import temporary_folder
from adcast.serve.launch import listening

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HOST = "127.0.0.1"
# The address holds the token, so it is never passed on. Nothing is kept by the browser, or given to another site.
_HEADERS = [
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


def open_workspace(folder: Path, port: int, opens_browser: bool) -> None:
    """With a port of zero, any that is free."""
    uvicorn, *_ = (import_extra(module, "serve") for module in ("uvicorn", "fastapi", "prometheus_client"))
    from adcast.app.routes import routes_for
    from adcast.serve.app import create

    with Workspace.opened(folder) as workspace, temporary_folder("app") as scratch, listening(_HOST, port) as socket:
        app = create([model_in(workspace)], scratch, page="workspace.html")
        app.include_router(routes_for(workspace))
        private = Private(app, secrets.token_urlsafe(24), socket.getsockname()[1])
        print(f"The workspace is at {private.address}", flush=True)
        note(f"its files are kept in {workspace.folder}; Ctrl-C closes it")
        if opens_browser:
            _open_in_browser(private.address, workspace.folder / "open.html")
        uvicorn.Server(uvicorn.Config(private, log_level="warning", timeout_graceful_shutdown=2)).run([socket])


def _open_in_browser(address: str, page: Path) -> None:
    """By way of a private file, since other users of the machine can read a browser's command line."""
    with replacing(page) as draft:
        draft.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">')
    webbrowser.open(page.as_uri())


class Private:
    """Lets in only requests that know the token, name this machine, and do not come from another site's page."""

    def __init__(self, app: "ASGIApp", token: str, port: int) -> None:
        self.app, self.root = app, f"/{token}"
        self.hosts = {f"{_HOST}:{port}", f"localhost:{port}"}
        self.address = f"http://{_HOST}:{port}{self.root}/"

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        from starlette.responses import PlainTextResponse

        async def with_headers(message: "Message") -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif self._admits(scope):
            await self.app({**scope, "root_path": self.root}, receive, with_headers)
        else:
            refusal = PlainTextResponse("Open the address that `adcast app` printed when it last started.", 403)
            await refusal(scope, receive, with_headers)

    def _admits(self, scope: "Scope") -> bool:
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        host, path = headers.get("host"), scope["path"]
        has_token = hmac.compare_digest(f"{path}/"[: len(self.root) + 1].encode(), f"{self.root}/".encode())
        is_own = headers.get("origin", f"http://{host}") == f"http://{host}"
        is_own &= headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        is_opening = scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
        return has_token and host in self.hosts and (is_own or is_opening)
