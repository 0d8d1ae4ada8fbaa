import sys

from lahar.cli.options import LogLocation, reading


def command(log: LogLocation = None) -> None:
    """Print the log as JSON lines, which `import` reads back.

    \b
    Example:
      lahar export > incident.jsonl
    """
    from lahar.store.export import export_lines

    with reading(log) as recording:
        sys.stdout.buffer.writelines(export_lines(recording.log))
