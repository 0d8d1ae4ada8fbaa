"""Options that take a duration."""

from typing import Any

import typer


def duration_option(flag: str, help_text: str, bare_unit: str = "") -> Any:
    """Its value is in microseconds. A number without a unit is refused, unless `bare_unit` gives it one."""
    return typer.Option(flag, metavar="DURATION", parser=lambda text: _parse(text, bare_unit), help=help_text)


def _parse(text: str, bare_unit: str) -> int:
    from lahar.domain.instants import parse_duration

    try:
        return parse_duration(text + bare_unit if text[-1:].isdigit() else text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
