"""The runs of `simulate` and `whatif`, side by side on a page."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lahar.cli.page_writing import Side, require_page, write_sides
from lahar.cli.views import simulation, whatif
from lahar.simulation.reports import Report
from lahar.simulation.simulate import Simulated
from lahar.simulation.whatif import WhatIf
from lahar.store.log import Location
from lahar.web.page import ComparisonTable


@contextmanager
def log_to_draw(page: Path | None, location: str | None) -> Iterator[str | None]:
    """A page is drawn from logs, so runs that nobody asked to keep go to temporary ones."""
    if page:
        require_page(page)
    if location or not page:
        yield location
        return
    with TemporaryDirectory(prefix="lahar-") as folder:
        yield str(Path(folder, "run.db"))


def draw_simulated(page: Path, result: Simulated, location: str | None) -> Simulated:
    """Gives the result without the names of logs that are about to be deleted."""
    _draw(page, _sides(result.runs, location), simulation.side_by_side(result.runs), simulation.caveats_of(result))
    return result if location else result.model_copy(update={"runs": list(map(_without_log, result.runs))})


def draw_whatif(page: Path, result: WhatIf, original: Location, location: str | None) -> WhatIf:
    """Gives the result without the names of logs that are about to be deleted."""
    if result.unmodelled_change:
        write_sides(page, [Side(original, result.happened.name)], caveats=whatif.caveats_of(result))
        return result
    reruns = [run for run in (result.changed, result.unchanged) if run]
    sides = [Side(original, result.happened.name), *reversed(_sides(reruns, location))]
    _draw(page, sides, whatif.bands_table(result), whatif.caveats_of(result))
    return result if location else result.model_copy(update={run.name: _without_log(run) for run in reruns})


def _sides(runs: Sequence[Report], location: str | None) -> list[Side]:
    # A report names its log without the password, so the first is opened as it was given.
    return [
        Side(location if location and run is runs[0] else str(run.log), run.name, is_kept=location is not None)
        for run in runs
    ]


def _draw(
    page: Path, sides: Sequence[Side], table: tuple[list[str], list[list[object]]], caveats: Sequence[str]
) -> None:
    write_sides(page, sides, [ComparisonTable("The runs in figures", *table)], caveats=caveats)


def _without_log(run: Report) -> Report:
    return run.model_copy(update={"log": None})
