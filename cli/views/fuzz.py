"""What a search found, and how far its examples got."""

from pathlib import Path

from lahar.cli.terminal import say, suggest
from lahar.cli.views.doubts import show_doubts
from lahar.domain.units import counted, listed
from lahar.testing.failures import PropertyFailure
from lahar.testing.fuzzing import Fuzzed


def show_fuzzed(result: Fuzzed) -> None:
    scope = f"{counted(result.examples, 'example')} (seed {result.seed})"
    show_doubts([*result.doubts, *result.untested])
    if result.failures:
        say(f"{listed([failure.rule for failure in result.failures])} failed within {scope}.", "strong")
    elif result.exit_code:
        say(f"Could not decide. No property failed in {scope}, but that is not a pass.", "strong")
    else:
        say(f"No property failed in {scope}.", "good")
    for failure in result.failures:
        say()
        _show_failure(failure, result.volcano_version)
    if result.failures:
        say()
    reached = [f"{count:,} reached a {milestone}" for milestone, count in result.reached]
    say(f"Of the examples, {listed(reached)}.")
    say(f"Checked: {', '.join(result.checked)}.", "faint")
    for note in result.notes:
        say(note, "warning")


def _show_failure(failure: PropertyFailure, volcano_version: str | None) -> None:
    say(f"FAILED  {failure.rule}  {failure.subject}  in {counted(failure.examples, 'example')}", "bad")
    say(failure.message, indent=2)
    for number, step in enumerate(failure.steps, 1):
        say(f"{number}. {step}", indent=4)
    if failure.remedy:
        say(f"Remedy: {failure.remedy}", indent=2)
    if failure.scenario:
        log = str(Path(failure.scenario).with_suffix(".db"))
        release = ("--volcano-version", volcano_version) if volcano_version else ()
        suggest("lahar", "simulate", failure.scenario, *release, "--log", log, lead="Reproduce: ", indent=2)
        suggest("lahar", "diagnose" if failure.remedy else "events", "--log", log, lead="Then: ", indent=2)
