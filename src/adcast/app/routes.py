"""The workspace's routes, which are added to the server's own."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse
from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from adcast.app.columns import reading_of
from adcast.app.runs import Runs
from adcast.app.tasks import SHELVES, TASKS, Answers
from adcast.app.workspace import MOST_DRAFT_BYTES, MOST_FILE_BYTES, MOST_FILES, Workspace, read_json, write_json
from adcast.core.errors import quoted
from adcast.core.io.files import replacing

T = TypeVar("T")

_DRAFTS = dict.fromkeys([*TASKS, "plan"])
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"


def routes_for(workspace: Workspace) -> APIRouter:
    runs = Runs(workspace)
    one_change_at_a_time = asyncio.Lock()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await runs.resume()
        yield
        await runs.suspend()

    router = APIRouter(prefix="/workspace", lifespan=lifespan, include_in_schema=False)

    @router.get("")
    async def everything() -> dict[str, Any]:
        return {
            "tasks": [task.model_dump() | {"needs_model": task.needs_model} for task in TASKS.values()],
            "drafts": {name: read_json(workspace.draft(name)) for name in _DRAFTS},
            "most_bytes": MOST_FILE_BYTES,
            "folder": str(workspace.folder),
        }

    @router.get("/state")
    async def state(request: Request) -> dict[str, Any]:
        served = request.app.state.served
        return {
            "is_opening": served.is_behind,
            "checksum": next((one.checksum for one in served.models.values()), None),
            "files": {shelf: list(map(_listed, workspace.files(shelf))) for shelf in SHELVES},
            "runs": {name: runs.state(task) for name, task in TASKS.items()},
        }

    @router.put("/files/{shelf}/{name}", status_code=204)
    async def upload(shelf: str, name: str, request: Request) -> None:
        holds_several, target = _among(SHELVES, shelf).several, workspace.file(shelf, name)
        if len(workspace.files(shelf)) >= MOST_FILES and not target.exists():
            raise HTTPException(413, f"the limit is {MOST_FILES} files of one kind")
        with replacing(target) as draft, draft.open("wb") as file:
            async for part in _body(request, MOST_FILE_BYTES):
                file.write(part)
        for other in workspace.files(shelf):
            if not (holds_several or other.samefile(target)):
                other.unlink()

    @router.delete("/files/{shelf}/{name}", status_code=204)
    async def remove(shelf: str, name: str) -> None:
        _uploaded(workspace, shelf, name).unlink()

    @router.post("/files/{shelf}/{name}/columns")
    async def columns(shelf: str, name: str, request: Request) -> dict[str, Any]:
        answers = await _json_body(request, TypeAdapter(Answers))
        return await asyncio.to_thread(reading_of, _uploaded(workspace, shelf, name), shelf, answers)

    @router.put("/drafts/{name}", status_code=204)
    async def keep(name: str, request: Request) -> None:
        _among(_DRAFTS, name)
        write_json(workspace.draft(name), await _json_body(request, TypeAdapter(dict[str, Any])))

    @router.post("/runs/{task}", status_code=204)
    async def start(task: str, request: Request) -> None:
        answers = await _json_body(request, TypeAdapter(Answers))
        async with one_change_at_a_time:
            await runs.start(_among(TASKS, task), answers)

    @router.delete("/runs/{task}", status_code=204)
    async def cancel(task: str) -> None:
        async with one_change_at_a_time:
            await runs.cancel(_among(TASKS, task))

    @router.get("/results/{task}/{name}")
    async def result(task: str, name: str) -> Response:
        written = {path.name: path for path in workspace.results(_among(TASKS, task).name).glob("[!.]*")}
        path = _among(written, name)
        shown = "inline" if path.suffix == ".html" else "attachment"
        headers = {"Content-Security-Policy": _REPORT_POLICY}
        return FileResponse(path, headers=headers, filename=name, content_disposition_type=shown)

    return router


def _among(things: Mapping[str, T], name: str) -> T:
    if name not in things:
        raise HTTPException(404, f"the workspace has no {quoted(name)}")
    return things[name]


def _uploaded(workspace: Workspace, shelf: str, name: str) -> Path:
    _among(SHELVES, shelf)
    return _among({path.name: path for path in workspace.files(shelf)}, name)


def _listed(file: Path) -> dict[str, Any]:
    status = file.stat()
    return {"name": file.name, "bytes": status.st_size, "stamp": str(status.st_mtime_ns)}


async def _body(request: Request, most: int) -> AsyncIterator[bytes]:
    """Bytes count as they arrive, since a chunked body declares no length."""
    too_large = HTTPException(413, f"the limit is {most >> 20:,} MB")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    size = 0
    try:
        async for part in request.stream():
            if (size := size + len(part)) > most:
                raise too_large
            yield part
    except ClientDisconnect:
        raise HTTPException(400, "the body did not arrive whole") from None


async def _json_body(request: Request, kind: TypeAdapter[T]) -> T:
    try:
        return kind.validate_json(b"".join([part async for part in _body(request, MOST_DRAFT_BYTES)]))
    except ValidationError as error:
        raise HTTPException(422, error.errors(include_input=False)[0]["msg"]) from None
