"""The options that several commands share."""

import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lahar.cli.durations import duration_option
from lahar.cli.terminal import progress_bar, warn

if TYPE_CHECKING:
    from lahar.replay.core.recording import Recording
    from lahar.store.log import Log


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="text for people, or one JSON value.")]
LogLocation = Annotated[
    str | None, typer.Option("--log", envvar="LAHAR_LOG", metavar="LOG", help="A SQLite path or a postgresql:// URL.")
]
At = Annotated[
    str | None, typer.Option("--at", metavar="WHEN", help="An RFC 3339 time, a time of day (UTC), or a log position.")
]
Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders, or - for standard input.")]
Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Volcano's scheduler config.")]
Year = Annotated[int | None, typer.Option("--year", help="Of the scheduler log's first line, which klog omits.")]
Zone = Annotated[str | None, typer.Option("--tz", metavar="ZONE", help="Of the scheduler log: +08:00, Asia/Shanghai.")]
DecideAs = Annotated[
    str | None,
    typer.Option(
        "--volcano-version", metavar="RELEASE", help="Decide as this release of Volcano does, with its faults."
    ),
]
VolcanoVersion = Annotated[
    str | None,
    typer.Option("--volcano-version", metavar="RELEASE", help="Such as 1.12.3. Overrides what the evidence says."),
]
Check = Annotated[
    bool, typer.Option("--check", help="Exit with 1 on a defect or a crash, and with 3 if the evidence cannot decide.")
]
Grace = Annotated[
    int | None, duration_option("--grace", "How long a state must last to count. Default: 5s.", bare_unit="s")
]
Everything = Annotated[bool, typer.Option("--all", help="Show everything in full, however long.")]
Page = Annotated[Path | None, typer.Option("--report", metavar="FILE", help="Also draw the runs on an HTML page.")]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="The object's namespace.")]
Uid = Annotated[str | None, typer.Option("--uid", help="Picks one incarnation of a name that was reused.")]


def located(location: str | None) -> str | Path:
    """The log that --log names, or else the only one that `replay` left in this folder."""
    from lahar.replay.importing.locating import only_log

    return location or only_log(Path())


@contextmanager
def reading(location: str | None, *, finds_part: bool = False) -> Iterator["Recording"]:
    from lahar.replay.core.recording import Recording

    with progress_bar("Indexing") as progress, Recording.open(located(location), progress) as recording:
        if not finds_part:
            note_earlier_parts(recording.log)
        yield recording


def note_earlier_parts(log: "Log") -> None:
    if not log.is_pinned and (earlier := log.earlier_parts):
        address = shlex.quote(log.parts.address(earlier[-1]))
        warn(f"The log has rolled over, and this reads only its newest part. For the one before, give --log {address}")


def writing(location: str | None) -> AbstractContextManager["str | Log"]:
    """What --log names, not yet created in case the input is refused, or else a temporary log."""
    from lahar.store.log import Log

    return nullcontext(location) if location else Log.temporary()
