"""The routes, with their token, limits and load shedding."""

import asyncio
import hmac
import json
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.staticfiles import StaticFiles

import adcast
from adcast.core.compute import threads
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.saved import import_users_modules
from adcast.serve import answers, bidding, metrics, planning
from adcast.serve.answers import Question
from adcast.serve.descriptions import described
from adcast.serve.launch import CONFIGURATION, given_token
from adcast.serve.served import Served, ServedModels

_ROUTE_MODULES = (answers, bidding, planning)  # each public Question that one of them defines is a route

# The limits of docs/limits.md.
MOST_BYTES = 16 << 20
MOST_WAITING = 128
MOST_WAITING_BYTES = 32 << 20
SECONDS_TO_SEND = 20
# A request this small, to a model this quick, is answered in the event loop: a thread would cost more than it does.
_SMALL_BYTES, _QUICK_SECONDS = 4096, 1e-3
_LATEST_SHARE = 0.2  # of a model's running mean of seconds
_SECONDS_BETWEEN_LOOKS = 0.5  # at the models' files
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_PAGE = Path(__file__).parent / "page"
_NAME = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}

ByKind = dict[str, type[Question]]  # what one route takes, for each kind of model that has it


class Dispatcher:
    """Quick requests are answered at once. The rest queue for one thread, so that health checks always get through."""

    def __init__(self, loaded: ServedModels, token: str | None) -> None:
        self.loaded = loaded
        self.token = token and f"bearer {token}".encode()
        self.scorer = ThreadPoolExecutor(1, initializer=threads.keep_to_one)
        self.waiting = self.waiting_bytes = 0

    def admit(self, request: Request) -> None:
        if self.token:
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            if not hmac.compare_digest(f"{scheme.lower()} {token}".encode("latin-1"), self.token):
                raise HTTPException(
                    401, "send the token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"}
                )

    def find(self, request: Request) -> Served:
        self.admit(request)
        name = request.path_params["name"]
        if name not in self.loaded.models:
            raise HTTPException(404, f"there is no model {quoted(name)}; {suggestion(name[:100], self.loaded.models)}")
        return self.loaded.models[name]

    async def ask(self, by_kind: ByKind, request: Request) -> Response:
        started = time.perf_counter()
        served = self.find(request)
        if (question := by_kind.get(served.kind)) is None:
            raise HTTPException(
                400, f"{quoted(served.name)} is a model of {served.kind}, and this route is for {' or '.join(by_kind)}"
            )
        self.waiting += 1
        body = bytearray()
        try:
            await self._receive(request, body)
            answer = await self._answer(question, served, body)
        finally:
            self.waiting -= 1
            self.waiting_bytes -= len(body)
        metrics.SECONDS.labels(served.name).observe(time.perf_counter() - started)
        return Response(answer, media_type="application/json")

    async def _answer(self, question: type[Question], served: Served, body: bytearray) -> bytes:
        if len(body) > _SMALL_BYTES:
            return await asyncio.wrap_future(self.scorer.submit(lambda: _answer(_read(question, body), served)))
        asked = _read(question, body)
        if asked.is_light and served.seconds < _QUICK_SECONDS:
            return _timed_answer(asked, served)
        return await asyncio.wrap_future(
            self.scorer.submit(_timed_answer if asked.is_light else _answer, asked, served)
        )

    async def _receive(self, request: Request, body: bytearray) -> None:
        """Bytes count as they arrive, since a chunked body declares no length."""
        self._make_room(declared := int(request.headers.get("content-length", 0)), declared)
        try:
            async with asyncio.timeout(SECONDS_TO_SEND):
                async for part in request.stream():
                    self._make_room(len(part), len(body) + len(part))
                    body += part
                    self.waiting_bytes += len(part)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, f"the body must arrive whole within {SECONDS_TO_SEND} seconds") from None

    def _make_room(self, more: int, whole: int) -> None:
        if whole > MOST_BYTES:
            raise HTTPException(413, f"the limit on a body is {MOST_BYTES:,} bytes")
        if self.waiting > MOST_WAITING or self.waiting_bytes + more > MOST_WAITING_BYTES:
            raise HTTPException(503, "too many requests are waiting; try again", {"Retry-After": "1"})


def create(
    paths: list[Path], folder: Path, token: str | None = None, bidders: Path | None = None, page: str = "index.html"
) -> FastAPI:
    dispatcher = Dispatcher(ServedModels(paths, folder, bidders), token)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watching = asyncio.create_task(_watch(dispatcher.loaded))
        yield
        watching.cancel()

    app = FastAPI(title="adcast", version=adcast.__version__, lifespan=lifespan, redoc_url=None)
    app.add_exception_handler(HTTPException, _refuse)
    app.add_exception_handler(AdcastError, _refuse)
    app.state.served = dispatcher.loaded

    def asking(by_kind: ByKind) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def route(request: Request) -> Response:
            return await dispatcher.ask(by_kind, request)

        return route

    @app.get("/healthz")
    async def health() -> Response:
        return _json({"status": "ready"})

    for route, by_kind in _routes().items():
        schemas = [question.model_json_schema() for question in by_kind.values()]
        content = {"application/json": {"schema": schemas[0] if len(schemas) == 1 else {"anyOf": schemas}}}
        extra = {"requestBody": {"required": True, "content": content}, "parameters": [_NAME]}
        app.post(f"/v1/models/{{name}}/{route.lower()}", name=route, openapi_extra=extra)(asking(by_kind))

    @app.get("/v1/models")
    async def models(request: Request) -> Response:
        dispatcher.admit(request)
        return _json({"models": [described(served) for served in dispatcher.loaded.models.values()]})

    @app.get("/v1/models/{name}")
    @app.get("/v1/models/{name}/schema")
    async def schema(name: str, request: Request) -> Response:
        return _json(described(dispatcher.find(request)))

    @app.get("/metrics")
    async def prometheus(request: Request) -> Response:
        dispatcher.admit(request)
        return Response(metrics.exposition(), media_type="text/plain; version=0.0.4")

    @app.get("/", include_in_schema=False)
    async def front_page() -> Response:
        return Response((_PAGE / page).read_bytes(), 200, {"Content-Security-Policy": _POLICY}, "text/html")

    app.mount("/page", StaticFiles(directory=_PAGE))
    return app


def _routes() -> dict[str, ByKind]:
    """A question's route is its `route`, or else its class's name."""
    routes: dict[str, ByKind] = {}
    for module in _ROUTE_MODULES:
        for name, member in vars(module).items():
            is_own = isinstance(member, type) and member.__module__ == module.__name__ and not name.startswith("_")
            if is_own and Question in member.__mro__[1:]:
                routes.setdefault(getattr(member, "route", name), {})[member.kind] = member
    return routes


def from_environment() -> FastAPI:
    configuration = json.loads(os.environ[CONFIGURATION])
    import_users_modules()
    paths, bidders = [Path(path) for path in configuration["paths"]], configuration["bidders"]
    return create(paths, Path(configuration["folder"]), given_token(), bidders and Path(bidders))


async def _watch(loaded: ServedModels) -> None:
    with ThreadPoolExecutor(1, initializer=threads.keep_to_one) as loader:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            await asyncio.wrap_future(loader.submit(loaded.refresh))


def _read(question: type[Question], body: bytearray) -> Question:
    try:
        return question.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = ", ".join(f"row {part + 1}" if isinstance(part, int) else quoted(part) for part in problem["loc"])
        raise HTTPException(
            413 if problem["type"] == "too_long" else 422, f"{where or 'the body'}: {problem['msg']}"
        ) from None


def _answer(asked: Question, served: Served) -> bytes:
    answer = asked.answer(served)
    return to_json(answer | {"model": served.name, "checksum": served.checksum}, inf_nan_mode="null")


def _timed_answer(asked: Question, served: Served) -> bytes:
    started = time.thread_time()
    answer = _answer(asked, served)
    served.seconds += _LATEST_SHARE * (time.thread_time() - started - served.seconds)
    return answer


async def _refuse(_: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        error = HTTPException(422, str(error))
    metrics.REFUSED.labels(error.status_code).inc()
    return Response(to_json({"error": error.detail}), error.status_code, error.headers, "application/json")


def _json(content: Any) -> Response:
    return Response(to_json(content), media_type="application/json")
