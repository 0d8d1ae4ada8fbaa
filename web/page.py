"""Writing the page."""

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

from lahar.domain.instants import EPOCH, format_duration, to_datetime
from lahar.domain.units import counted
from lahar.replay.core.subjects import job_name_of
from lahar.replay.report.reporting import IncidentReport
from lahar.web.packing import pack

_SCRIPTS = ("model.js", "chart.js", "panels.js", "main.js")
_FINDINGS_IN_VIEW = 3
_MOST_FINDINGS = 300


class ComparisonTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def render_page(
    title: str, reports: Sequence[IncidentReport], tables: Sequence[ComparisonTable] = (), caveats: Sequence[str] = ()
) -> str:
    """Several reports are drawn side by side."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["short"] = job_name_of
    script = "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
    plotly = distribution("plotly")
    library = Path(str(plotly.locate_file("plotly/package_data/plotly.min.js"))).read_bytes()
    return environment.from_string(_asset("page.html")).render(
        title=title,
        subtitle=_subtitle(reports[0]),
        runs=reports,
        tables=tables,
        caveats=caveats,
        findings_in_view=_FINDINGS_IN_VIEW if len(reports) == 1 else 1,
        most_findings=_MOST_FINDINGS,
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        library=_squeezed(library),
        licence=plotly.read_text("licenses/LICENSE.txt") or plotly.read_text("LICENSE.txt"),
        data=_squeezed(to_json(pack(reports))),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _squeezed(content: bytes) -> str:
    return b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()


def _subtitle(report: IncidentReport) -> str:
    drawn = report.timeline
    counts = (
        counted(len(drawn.jobs), "job"),
        counted(len(drawn.nodes), "node"),
        counted(len(drawn.evictions), "eviction"),
    )
    span = f"{format_duration(drawn.end - drawn.start)} up to {to_datetime(drawn.end):%Y-%m-%d %H:%M:%S} UTC"
    return " · ".join((span if drawn.end > EPOCH else "undated", *counts))
