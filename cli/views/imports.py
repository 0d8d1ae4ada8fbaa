"""What an import read, assumed and lacked."""

from collections.abc import Collection

from lahar.cli.terminal import say, suggest, table
from lahar.domain.units import counted
from lahar.replay.importing.result import ImportResult


def show_import(result: ImportResult) -> None:
    added = f"Added {counted(result.events, 'event')} to" if result.events else "Nothing is new to"
    say(f"{added} {result.log}.", "strong")
    show_inputs(result)
    show_assumptions(result)
    show_missing(result)
    suggest("lahar", "diagnose", "--log", result.log)


def show_inputs(result: ImportResult) -> None:
    rows = ((each.path, each.format, each.used, each.ignored, each.not_understood) for each in result.inputs)
    table(("INPUT", "FORMAT", "USED", "IGNORED", "NOT UNDERSTOOD"), rows)


def show_doubts(result: ImportResult) -> None:
    """The details went to standard error as the files were read."""
    if dropped := sum(each.not_understood for each in result.inputs):
        say(f"Left out: {counted(dropped, 'record')} that Lahar did not understand.", "warning")


def show_assumptions(result: ImportResult) -> None:
    for each in result.assumptions:
        if each.about == "clock":
            say(each.statement, "warning")
    if routine := [each.statement for each in result.assumptions if each.about != "clock"]:
        say(" ".join(routine), "faint")


def show_missing(result: ImportResult, already_suggested: Collection[str] = ()) -> None:
    for each in result.missing:
        if each.command not in already_suggested:
            say(f"Missing: {each.what}. {each.consequence}")
            say(each.command, "faint", indent=2)
