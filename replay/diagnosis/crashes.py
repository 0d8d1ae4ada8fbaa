"""Crashes of Volcano's scheduler. Its log states them, so no rule has to judge them."""

import re
from collections.abc import Iterable

from lahar.domain.events.volcano import SchedulerPanicked
from lahar.replay.diagnosis.findings import Crash, cited

_CAUSE = re.compile(r'"?Observed a panic"? panic="([^"]+)"|(?:Observed a )?panic: (.+?)(?: \[recovered[^\]]*\])?$')


def crashes(panics: Iterable[tuple[int, SchedulerPanicked]]) -> tuple[Crash, ...]:
    """One for each cause. Go logs one crash in several forms, so they are not counted."""
    by_cause: dict[str, list[tuple[int, SchedulerPanicked]]] = {}
    for position, panic in panics:
        found = _CAUSE.match(panic.message)
        by_cause.setdefault(found[1] or found[2] if found else panic.message, []).append((position, panic))
    return tuple(
        Crash(
            cause=cause,
            since=seen[0][1].occurred_at,
            until=seen[-1][1].occurred_at,
            evidence=cited(position for position, _ in seen),
            sources=seen[0][1].sources,
        )
        for cause, seen in by_cause.items()
    )
