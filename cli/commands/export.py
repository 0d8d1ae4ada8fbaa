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

    A redacted log gives the same findings under other names. It keeps times, amounts, UIDs and Volcano's own settings.

    \b
    Example:
      lahar export --redact > incident.jsonl
    """
    from lahar.store.export import export_lines
    from lahar.store.files import write_to_output
    from lahar.store.redaction import redacted_lines

    with reading(log) as recording:
        write_to_output(sys.stdout.buffer, (redacted_lines if redact else export_lines)(recording.log))
