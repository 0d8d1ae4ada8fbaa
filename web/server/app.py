"""The routes."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from pydantic_core import to_json

from lahar.domain.errors import LaharError
from lahar.domain.instants import format_instant
from lahar.replay.core.subjects import parse_reference
from lahar.replay.following import Follower, Round
from lahar.replay.report.reporting import build_report
from lahar.replay.usage import Grouping, usage
from lahar.replay.why.explainer import explain
from lahar.web.packing import pack
from lahar.web.page import render_page


def new_app(follower: Follower) -> FastAPI:
    app = FastAPI(title="Lahar", version=version("lahar"), docs_url=None, redoc_url=None)
    title = Path(follower.name).name

    def latest() -> Round:
        if follower.latest is None:
            raise HTTPException(503, "The log is being read.", {"Retry-After": "1"})
        return follower.latest

    @app.exception_handler(LaharError)
    def refuse(_: object, error: LaharError) -> Response:
        return JSONResponse({"error": error.message, "command": error.command}, 400)

    @app.get("/")
    def page() -> Response:
        with follower.recording(latest()) as recording:
            return HTMLResponse(render_page(title, [build_report(recording, title, explaining_time=0)]))

    @app.get("/api/page")
    def page_data() -> Response:
        with follower.recording(latest()) as recording:
            return _json(pack([build_report(recording, title, explaining_time=0)]))

    @app.get("/api/head")
    def head() -> Response:
        seen = latest()
        return _json({"part": seen.part, "position": seen.head.position, "at": format_instant(seen.head.logged_at)})

    @app.get("/api/waits")
    def waits() -> Response:
        return _json(latest().diagnosis.waits)

    @app.get("/api/findings")
    def findings() -> Response:
        return _json(latest().diagnosis.findings)

    @app.get("/api/usage")
    def ledger(by: Grouping = "queue", since: str | None = None, until: str | None = None) -> Response:
        with follower.recording(latest()) as recording:
            return _json(usage(recording, by, since, until))

    @app.get("/api/why/{kind}/{name:path}")
    def why(kind: str, name: str, at: str | None = None, uid: str | None = None) -> Response:
        with follower.recording(latest()) as recording:
            return _json(explain(recording, parse_reference([kind, name]), at, uid, follower.volcano_version))

    @app.get("/healthz")
    def health() -> Response:
        return PlainTextResponse("ok\n")

    return app


def _json(value: object) -> Response:
    return Response(to_json(value), media_type="application/json")
