"""From logs to a page on disk."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lahar.cli.terminal import progress_bar, say, working
from lahar.domain.errors import LaharError
from lahar.domain.instants import Duration
from lahar.replay.core.recording import Recording
from lahar.replay.report.reporting import EXPLAINING_TIME, build_report
from lahar.simulation.starts.forecaster import forecast_starts
from lahar.store.files import write_whole
from lahar.store.log import Location
from lahar.web.page import ComparisonTable, render_page

_MOST_PODS_FORECAST = 500
"""Above it, start ranges would take longer than the rest of the report."""


class Side(NamedTuple):
    """One log of those that a page shows."""

    location: Location
    label: str | None = None
    is_kept: bool = True


def require_page(file: Path) -> None:
    """`lahar report incident.db` is an easy slip, and must not cost the log."""
    if not file.parent.is_dir():
        raise LaharError(f"{file} is in a folder that does not exist.")
    if file.is_file():
        with file.open("rb") as existing:
            start = existing.read(14)
        if start and not start.lower().startswith((b"<!doctype html", b"<html")):
            raise LaharError(f"{file} exists and is not an HTML page, so it was left alone. Name the page to write.")


def write_sides(
    file: Path,
    sides: Sequence[Side],
    tables: Sequence[ComparisonTable] = (),
    explaining_time: Duration | None = None,
    caveats: Sequence[str] = (),
) -> int:
    """Gives the number of evictions and waits that the page does not explain."""
    require_page(file)
    time_each = (EXPLAINING_TIME if explaining_time is None else explaining_time) // len(sides)
    reports = []
    for location, label, is_kept in sides:
        with (
            progress_bar("Explaining") as progress,
            working("Running the scheduler"),
            Recording.open(location, progress) as recording,
        ):
            name = label or Path(recording.log.name).name
            reports.append(build_report(recording, name, is_kept=is_kept, explaining_time=time_each, progress=progress))
            has_waits = time_each and len(sides) == 1 and reports[0].diagnosis.waits
            if has_waits and len(recording.state().tasks) <= _MOST_PODS_FORECAST:
                reports[0].starts = forecast_starts(recording)
    write_whole(file, render_page(" vs ".join(report.label for report in reports), reports, tables, caveats).encode())
    return sum(report.unexplained for report in reports)


def show_written(file: Path, unexplained: int) -> None:
    say(f"Wrote {file} ({file.stat().st_size / 1e6:.1f} MB). Open it in a browser; it needs no network.")
    if unexplained:
        say(
            f"For {unexplained:,} of the evictions and shorter waits, it gives the `why` command and not the answer.",
            "faint",
        )
