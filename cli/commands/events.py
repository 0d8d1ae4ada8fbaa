from typing import Annotated

import typer

from lahar.cli.options import Format, LogLocation, Namespace, Output, Uid, reading
from lahar.cli.terminal import print_json_list


def command(
    about: Annotated[list[str] | None, typer.Argument(metavar="[KIND [NAME]]", help="As in kubectl.")] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", help="An event's name (TaskBound) or the start of its topic (task).")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help="A time or a log position.")] = None,
    until: Annotated[
        str | None, typer.Option("--until", "--at", metavar="WHEN", help="A time or a log position.")
    ] = None,
    namespace: Namespace = None,
    uid: Uid = None,
    log: LogLocation = None,
    output: Output = Format.TEXT,
) -> None:
    """Show the log, filtered by object, type or time.

    A time marked ~ is approximate: it was not read from a log's clock.

    \b
    Example:
      lahar events pod ml/sweep-worker-3
      lahar events --type TaskEvicted --since 08:49:40
    """
    from lahar.cli.views.events import show_events
    from lahar.replay.core.subjects import parse_reference
    from lahar.replay.events import as_json, select_events

    reference = parse_reference(about, namespace) if about else None
    with reading(log) as recording:
        entries = select_events(
            recording, reference, uid=uid, namespace=namespace, types=types or (), since=since, until=until
        )
        if output is Format.JSON:
            print_json_list(map(as_json, entries))
        else:
            show_events(entries)
