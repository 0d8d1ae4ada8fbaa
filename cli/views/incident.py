"""A replay on one screen: the findings, then what they rest on."""

from lahar.cli.terminal import say, suggest
from lahar.cli.views.fidelity import show_fidelity
from lahar.cli.views.findings import show_findings
from lahar.cli.views.imports import show_assumptions, show_doubts, show_inputs, show_missing
from lahar.domain.instants import EPOCH, format_duration, to_datetime
from lahar.domain.units import counted, some_of
from lahar.replay.incident import Fragments, Replay


def show_replay(result: Replay, *, is_kept: bool, everything: bool) -> None:
    fragments = None if everything else result.fragments
    show_findings(result, result.log if is_kept else None, everything, with_unchecked=not fragments)
    if result.fragments:
        _show_play(result, result.fragments)
    say()
    extent = result.extent
    span = f" over {format_duration(extent.until - extent.since)}" if extent.until > extent.since > EPOCH else ""
    end = f" up to {to_datetime(extent.until):%Y-%m-%d %H:%M:%S} UTC" if extent.until > EPOCH else ""
    holds = f"{counted(extent.events, 'event')} and {counted(extent.evictions, 'eviction')}{span}{end}"
    say(f"Read {counted(len(result.inputs), 'file')}{f' into {result.log}' if is_kept else ''}: {holds}.")
    show_fidelity(result.fidelity, everything=everything)
    if everything:
        show_inputs(result)
    show_doubts(result)
    show_assumptions(result)
    if not fragments:
        show_missing(result, {each.command for each in result.unchecked})
    if is_kept and not (result.findings or result.waits):
        suggest("lahar", "evictions" if extent.evictions else "state", "--log", result.log)
    if result.fragments and result.fragments.to_settle:
        say()
        say("To settle it, replay again with the output of:", "strong")
        say(result.fragments.to_settle, indent=2)


def _show_play(result: Replay, fragments: Fragments) -> None:
    if fragments.started and not (result.findings or result.waits):
        say(f"Played in order, every pod of {some_of(fragments.started)} starts.")
    if fragments.assumptions and (result.waits or not result.findings):
        say(" ".join(each.text for each in fragments.assumptions), "faint")
