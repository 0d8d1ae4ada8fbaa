"""What `schedule` prints."""

from collections.abc import Sized

from lahar.cli.terminal import say, table
from lahar.cli.views.doubts import show_doubts
from lahar.domain.policy import is_reclaim
from lahar.domain.units import counted
from lahar.domain.wording import describe_lack, describe_ranking, describe_refusal
from lahar.simulation.scheduling import Schedule

_SHOWN = 20


def show(result: Schedule) -> None:
    show_doubts(result.doubts)
    say(
        f"{counted(result.cycles, 'cycle')} bound {counted(len(result.binds), 'pod')}"
        f" and evicted {len(result.evicted):,}; {result.pending:,} still pending.",
        "strong",
    )
    if result.binds:
        say()
        table(("POD", "NODE"), list(result.binds.items())[:_SHOWN])
        _say_rest(result.binds, "bind")
    for eviction in result.evictions[:_SHOWN]:
        say()
        verb = "reclaimed" if is_reclaim(eviction.action) else "preempted"
        say(f"{eviction.pod} is {verb} on {eviction.node} to make room for {eviction.beneficiary}.")
        if reason := eviction.reason:
            say(describe_ranking(eviction.action, reason), indent=2)
            for line in describe_lack(eviction.node, eviction.beneficiary, reason):
                say(line, indent=2)
    _say_rest(result.evictions, "eviction")
    for group, refusals in list(result.refusals.items())[:_SHOWN]:
        say()
        say(f"{group} waits.")
        for refusal in refusals:
            say(f"{describe_refusal(refusal)}.", indent=2)
    _say_rest(result.refusals, "waiting PodGroup")


def _say_rest(items: Sized, noun: str) -> None:
    if len(items) > _SHOWN:
        say(f"-o json lists {counted(len(items) - _SHOWN, f'more {noun}')}.", "faint")
