"""A replay on one screen: the findings, then what they rest on."""

from lahar.cli.terminal import say, suggest
from lahar.cli.views.fidelity import show_fidelity
from lahar.cli.views.findings import show_findings
from lahar.cli.views.imports import show_assumptions, show_doubts, show_inputs, show_missing
from lahar.domain.instants import EPOCH, format_duration, to_datetime
from lahar.domain.units import counted
from lahar.replay.incident import Replay


def show_replay(result: Replay, *, is_kept: bool, everything: bool) -> None:
    show_findings(result, result.log if is_kept else None, everything)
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
    show_missing(result, {each.command for each in result.unchecked})
    if is_kept and not (result.findings or result.waits):
        suggest("lahar", "evictions" if extent.evictions else "state", "--log", result.log)
