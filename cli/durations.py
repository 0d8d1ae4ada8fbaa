"""Options that take a duration."""

from typing import Any

import typer


def duration_option(flag: str, help_text: str) -> Any:
    """Its value is in microseconds."""
    return typer.Option(flag, metavar="DURATION", parser=_parse, help=help_text)


def _parse(text: str) -> int:
    from lahar.domain.instants import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
