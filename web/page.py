"""The one page: with its data inside for `report`, or without for `ui`."""

import gzip
import hashlib
from base64 import b64encode
from collections.abc import Sequence
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from pydantic_core import to_json

from lahar.replay.report.reporting import IncidentReport
from lahar.web.packing import pack, without_findings

_SCRIPTS = ("elements", "model", "source", "overview", "chart", "story", "nodes", "usage", "main")
_MOST_WITHOUT_SCRIPT = 300


class ComparisonTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def render_page(
    title: str, reports: Sequence[IncidentReport], tables: Sequence[ComparisonTable] = (), caveats: Sequence[str] = ()
) -> str:
    """Several reports are drawn side by side."""
    packed = pack(reports)
    return _filled(
        title, packed["subtitle"], runs=reports, tables=tables, caveats=caveats, data=_squeezed(to_json(packed))
    )


def served_page(title: str) -> str:
    """It holds nothing of the log, and asks the routes under api/ beside it."""
    return _filled(title, "", runs=(), tables=(), caveats=())


def _filled(title: str, subtitle: str, **parts: object) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    plotly = distribution("plotly")
    library = Path(str(plotly.locate_file("plotly/package_data/plotly.min.js"))).read_bytes()
    return environment.from_string(_asset("page.html")).render(
        title=title,
        subtitle=subtitle,
        without_findings=without_findings,
        most_items=_MOST_WITHOUT_SCRIPT,
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        library=_squeezed(library),
        licence=plotly.read_text("licenses/LICENSE.txt") or plotly.read_text("LICENSE.txt"),
        **parts,
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _squeezed(content: bytes) -> str:
    return b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()
