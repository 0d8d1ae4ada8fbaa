import sys
from typing import Annotated

import typer

from lahar.cli.options import LogLocation, reading


def command(
    redact: Annotated[
        bool, typer.Option("--redact", help="Replace names, labels, users and free text, for sharing.")
    ] = False,
    log: LogLocation = None,
) -> None:
    """Print the log as JSON lines, which `import` reads back.

    A redacted log gives the same findings under other names. It keeps times, amounts, UIDs and the scheduler's config.

    \b
    Example:
      lahar export --redact > incident.jsonl
    """
    from lahar.store.export import export_lines
    from lahar.store.redaction import redacted_lines

    with reading(log) as recording:
        sys.stdout.buffer.writelines((redacted_lines if redact else export_lines)(recording.log))
