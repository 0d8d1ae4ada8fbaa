"""The routes."""

import logging
import re
import time
from importlib.metadata import version
from importlib.resources import files
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import Depends, FastAPI, HTTPException, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse
from jinja2 import Template
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException as AnyHttpError

from lahar.domain.errors import LaharError
from lahar.domain.identity import namespace_of
from lahar.replay.causes import WaitingJob
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.subjects import parse_reference
from lahar.replay.diagnosis import Finding
from lahar.replay.live.following import Follower
from lahar.replay.usage import Grouping, Usage
from lahar.replay.why.explanation import Explanation
from lahar.store.errors import DamagedEvent, LogUnavailable
from lahar.web.page import served_page
from lahar.web.server.access import COOKIE, LONGEST_TOKEN, Doorkeeper
from lahar.web.server.metrics import server_metrics
from lahar.web.server.questions import Namespaces, Questions, WhyRequest

logger = logging.getLogger(__name__)

_NAMESPACE = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")
_When = Annotated[
    str | None, Query(max_length=64, description="An RFC 3339 time, a time of day (UTC), or a log position.")
]


class LogHead(Answer):
    part: int
    position: int
    at: Time


def new_app(follower: Follower, questions: Questions, doorkeeper: Doorkeeper | None) -> FastAPI:
    # The pages of documentation would load their scripts from another host.
    app = FastAPI(title="Lahar", version=version("lahar"), docs_url=None, redoc_url=None)
    for kind in AnyHttpError, RequestValidationError, LaharError:
        app.add_exception_handler(kind, _refusal)
    _add_api(app, questions, doorkeeper)
    if doorkeeper:
        _add_signing_in(app, doorkeeper)
    shell = served_page(questions.title)

    @app.get("/", include_in_schema=False)
    def page(request: Request) -> Response:
        try:
            if doorkeeper:
                doorkeeper.identify(request)
        except HTTPException as refusal:
            return _sign_in_form(refusal)
        return HTMLResponse(shell)

    @app.get("/healthz", response_class=PlainTextResponse)
    async def health() -> Response:
        """200 once the log has been read, for as long as it can be followed. It needs no token."""
        is_well = follower.latest and follower.failing_since is None
        return PlainTextResponse("ok\n") if is_well else PlainTextResponse("the log has not been read\n", 503)

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics(request: Request) -> Response:
        """For Prometheus. While the log cannot be read, it says only that."""
        user = await run_in_threadpool(doorkeeper.identify, request) if doorkeeper else None
        since, content = follower.failing_since, b""
        if since is None:
            known = (await questions.latest()).namespaces
            may_see = await run_in_threadpool(doorkeeper.namespaces, user, known) if doorkeeper and user else None
            content = await questions.metrics(may_see)
        content += server_metrics(0 if since is None else time.monotonic() - since)
        return Response(content, media_type=CONTENT_TYPE_LATEST)

    return app


def _add_api(app: FastAPI, questions: Questions, doorkeeper: Doorkeeper | None) -> None:
    async def namespaces(request: Request) -> Namespaces:
        if doorkeeper is None:
            return None
        user = await run_in_threadpool(doorkeeper.identify, request)
        # The one that is asked about may be only in an earlier part of the log.
        named = namespace_of(request.path_params.get("name", ""))
        among = (await questions.latest()).namespaces | ({named} if _NAMESPACE.fullmatch(named) else set())
        return await run_in_threadpool(doorkeeper.namespaces, user, among)

    MaySee = Annotated[Namespaces, Depends(namespaces)]

    @app.get("/api/head")
    async def head(_: MaySee) -> LogHead:
        """How far the log has been read. Every other answer is of this moment, or a later one."""
        seen = await questions.latest()
        return LogHead(part=seen.part, position=seen.head.position, at=seen.head.logged_at)

    @app.get("/api/waits", response_model=list[WaitingJob])
    async def waits(may_see: MaySee) -> Response:
        """Every job that waits, with its cause, longest first."""
        return _json(await questions.waits(may_see))

    @app.get("/api/findings", response_model=list[Finding])
    async def findings(may_see: MaySee) -> Response:
        """What the rules have found, worst first."""
        return _json(await questions.findings(may_see))

    @app.get("/api/usage", response_model=Usage)
    async def usage(may_see: MaySee, by: Grouping = "queue", since: _When = None, until: _When = None) -> Response:
        """As `lahar usage`."""
        return _json(await questions.usage(may_see, by, since, until))

    @app.get("/api/why/{kind}/{name:path}", response_model=Explanation)
    async def why(
        may_see: MaySee,
        kind: Annotated[str, Path(max_length=64, description="pod, podgroup, vcjob, queue or node")],
        name: Annotated[str, Path(max_length=320, description="NAMESPACE/NAME, or the name of a queue or node")],
        at: _When = None,
        uid: Annotated[str | None, Query(max_length=64)] = None,
        remedies: Annotated[bool | None, Query(description="By default they are tried where that is quick.")] = None,
        start: Annotated[bool, Query(description="Adds when it should start, as `why --start` does.")] = False,
    ) -> Response:
        """As `lahar why`."""
        asked = WhyRequest(parse_reference([kind, name]), at or None, uid or None, remedies, start)
        return _json(await questions.why(may_see, asked))

    @app.get("/api/page", include_in_schema=False)
    async def page_data(may_see: MaySee) -> Response:
        return _json(await questions.page(may_see))


def _add_signing_in(app: FastAPI, doorkeeper: Doorkeeper) -> None:
    @app.post("/sign-in", include_in_schema=False)
    async def sign_in(request: Request) -> Response:
        if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            raise HTTPException(403, "Sign in on Lahar's own page.")
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > 3 * LONGEST_TOKEN:
                raise HTTPException(413, "That is too long to be a token.")
        token = parse_qs(body.decode(errors="replace")).get("token", [""])[0].strip()
        try:
            session = await run_in_threadpool(doorkeeper.open_session, token)
        except HTTPException as refusal:
            return _sign_in_form(refusal)
        response = RedirectResponse("./", 303)
        is_secure = "https" in (request.url.scheme, request.headers.get("X-Forwarded-Proto"))
        response.set_cookie(COOKIE, session, httponly=True, samesite="lax", secure=is_secure)
        return response


def _sign_in_form(refusal: HTTPException) -> Response:
    form = Template(files(__package__).joinpath("sign_in.html").read_text(encoding="utf-8"), autoescape=True)
    return HTMLResponse(form.render(message=refusal.detail), refusal.status_code, refusal.headers)


def _json(content: bytes) -> Response:
    return Response(content, media_type="application/json")


async def _refusal(_: Request, error: Exception) -> Response:
    cause: Any = error
    status, headers = 400, None
    if isinstance(error, AnyHttpError):
        cause, status, headers = error.detail, error.status_code, error.headers
    elif isinstance(error, RequestValidationError):
        cause = " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
    elif isinstance(error, LogUnavailable | DamagedEvent):
        logger.warning("A question was not answered: %s", error)
        cause, status = "The log cannot be read just now. The server's output says why.", 503
    message, command = (cause.message, cause.command) if isinstance(cause, LaharError) else (cause, None)
    return JSONResponse({"error": message, "command": command}, status, headers)
