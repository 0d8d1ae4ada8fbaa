"""Problems as compilers print them, so that editors and CI link to the lines."""

from lahar.cli.terminal import say
from lahar.domain.units import counted
from lahar.replay.lint.problems import LintResult


def show_problems(result: LintResult) -> None:
    for label, problems in ("", result.problems), ("warning: ", result.warnings):
        for each in problems:
            say(f"{each.file}:{each.line}: {label}{each.summary} [{each.rule}]", "warning" if label else "strong")
            say(each.remedy, indent=2)
    for skipped in result.skipped:
        say(f"{skipped.file}: skipped: {skipped.reason}.", "faint")
    found = counted(len(result.problems), "problem") if result.problems else "No problems"
    say(f"{found} in {counted(result.objects, 'object')}{f', for {result.release}' if result.release else ''}.")
    if result.unchecked:
        say(f"Not checked: {'; '.join(result.unchecked)}.", "faint")
