"""The evictions, as a table."""

from lahar.cli.terminal import say, suggest, table
from lahar.domain.instants import format_instant
from lahar.replay.core.subjects import job_name_of
from lahar.replay.evictions.listing import Eviction


def show_evictions(evictions: list[Eviction], log_name: str) -> None:
    if not evictions:
        say("The log shows no eviction by a scheduler.")
        return
    table(
        ("AT", "POD", "NODE", "ACTION", "FOR", "BASIS"),
        ((format_instant(e.at), e.pod, e.node, e.action, _beneficiary(e), e.basis) for e in evictions),
    )
    suggest("lahar", "why", "pod", evictions[0].pod, "--at", str(evictions[0].position), "--log", log_name)


def _beneficiary(eviction: Eviction) -> str | None:
    return eviction.for_pod or (eviction.for_podgroup and f"podgroup/{job_name_of(eviction.for_podgroup)}")
