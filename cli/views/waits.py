"""Who suffered, and the jobs that still wait, grouped so that hundreds fit a screen."""

from collections import Counter
from collections.abc import Sequence

from lahar.cli.terminal import say, suggest
from lahar.domain.instants import SECOND, format_duration
from lahar.domain.units import capitalised, counted, some_of
from lahar.replay.causes import WaitingJob
from lahar.replay.causes.impact import QueueImpact
from lahar.replay.core.subjects import job_name_of

_QUEUES_SHOWN = 5
_GROUPS_IN_FULL = 8
_NAMES_SHOWN = 3


def show_impact(queues: Sequence[QueueImpact], everything: bool) -> None:
    shown = queues if everything or len(queues) <= _QUEUES_SHOWN + 1 else queues[:_QUEUES_SHOWN]
    for each in shown:
        say(f"Queue {each.queue}: {each.describe()}.", "strong")
    if rest := queues[len(shown) :]:
        say(f"Also affected: queues {some_of([each.queue for each in rest])}.")
    if queues:
        say()


def show_waits(waits: Sequence[WaitingJob], log_name: str | None, everything: bool) -> None:
    """The longest wait of each cause and queue speaks for the rest. With `everything`, each stands alone."""
    if not waits:
        return
    groups = [[wait] for wait in waits] if everything else _grouped(waits)
    say()
    say(f"{counted(len(waits), 'job still waits', 'jobs still wait')}{', longest first' * (len(waits) > 1)}.", "strong")
    for index, (first, *others) in enumerate(groups):
        sureness = f" ({first.confidence})" if first.confidence else ""
        more = f" and {counted(len(others), 'other')}" if others else ""
        say(f"{first.cause}{sureness}  {_name(first)}{_length(first.seconds, ', {}')}{more}", "warning")
        if everything or index < _GROUPS_IN_FULL:
            say(f"{capitalised(first.summary)}.", indent=2)
            if first.remedy:
                say(first.remedy, indent=2)
        if others:
            queues = Counter(wait.queue or "unknown" for wait in (first, *others))
            where = some_of([f"{queue} ({count:,})" for queue, count in queues.most_common()])
            say(f"Also {some_of([_name(wait) for wait in others], _NAMES_SHOWN)}. By queue: {where}.", "faint", 2)
    if log_name and not waits[0].subject.startswith("workload/"):
        suggest("lahar", "why", waits[0].subject.partition("/")[0], _name(waits[0]), "--log", log_name)
    if log_name and not everything and (len(groups) < len(waits) or len(groups) > _GROUPS_IN_FULL):
        suggest("lahar", "diagnose", "--all", "--log", log_name, lead="Every job: ")


def _grouped(waits: Sequence[WaitingJob]) -> list[list[WaitingJob]]:
    """By cause and queue, or by cause alone where that would not fit."""
    for by_queue in (True, False):
        groups: dict[tuple[str | None, ...], list[WaitingJob]] = {}
        for wait in waits:
            groups.setdefault((wait.cause, wait.confidence, wait.queue if by_queue else None), []).append(wait)
        if len(groups) <= _GROUPS_IN_FULL:
            break
    return list(groups.values())


def _name(wait: WaitingJob) -> str:
    kind, _, name = wait.subject.partition("/")
    return job_name_of(name) if kind == "podgroup" else name


def _length(seconds: int | None, template: str) -> str:
    return template.format(format_duration(seconds * SECOND)) if seconds else ""
