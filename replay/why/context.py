"""What every explanation draws on, and what it must admit to not knowing."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Entry, Event
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.units import some_of
from lahar.replay.core import fetching
from lahar.replay.core.priorities import implied_classes
from lahar.replay.core.recording import Recording
from lahar.replay.core.releases import Difference, Release, release_of
from lahar.replay.core.replayer import Cursor
from lahar.replay.core.subjects import job_name_of
from lahar.replay.core.waivers import describe_waived, unlisted_nodes, waived_for
from lahar.replay.evictions.listing import Casebook
from lahar.replay.remedies import Remedy
from lahar.replay.why.statements import Account, Blocker, Statement, stated

SNAPSHOT_HINT = f"`{fetching.SNAPSHOT}` gets what is needed."

_E = TypeVar("_E", bound=Event)


class Told(NamedTuple):
    """An account, with what it adds to the explanation as a whole."""

    account: Account
    blockers: tuple[Blocker, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    next: tuple[tuple[str, ...], ...] = ()


class Context:
    def __init__(self, recording: Recording, volcano_version: str | None = None) -> None:
        self.recording = recording
        self.cursor = Cursor(recording)
        self.casebook = Casebook(self.cursor)
        self._named_release = release_of(recording, volcano_version) if volcano_version else None

    @cached_property
    def release(self) -> Release:
        return self._named_release or release_of(self.recording)

    @property
    def is_config_refuted(self) -> bool:
        """The default that stands in for a missing config never evicts, so any eviction proves it wrong."""
        return not self.cursor.knows_config and bool(self.casebook.rows)

    def entry(self, position: int | None) -> Entry | None:
        return self.recording.log.entry(position) if position else None

    def config_entry(self) -> Entry | None:
        return self.entry(self.cursor.cluster.config.position)

    def put_down_to(self, difference: Difference) -> Statement:
        opening = "A difference between releases would explain that"
        text = f"{opening}: in Volcano {difference.releases}, {difference.text}. The log is from {self.release}."
        return stated("inferred", text)

    def caveats(self, cluster: Cluster | None = None) -> Iterator[Statement]:
        """What anything that is recomputed at the cursor, or on a copy of its cluster, has to take on trust."""
        cluster = cluster or self.cursor.cluster
        waiting = (task for task in cluster.tasks.values() if task.status == "Pending")
        if waived := waived_for(waiting, cluster, self.cursor.scope):
            yield stated("assumed", describe_waived(waived))
        if not self.cursor.knows_config:
            doubt = ", though the evictions show that the real one differs" * self.is_config_refuted
            text = f"The evidence has no scheduler config, so Volcano's default is taken{doubt}."
            yield stated("assumed", f"{text} `{fetching.CONFIG}` gets it.")
        if not all(cluster.coverage.covers(kind, "complete") for kind in ("pod", "node")):
            yield stated(
                "assumed", "No full listing covers this moment: what the evidence lacks is taken not to exist."
            )
        named = {group.spec.priority_class for group in cluster.groups.values() if group.spec}
        if implied := [name for name in implied_classes(cluster) if name in named]:
            yield stated("assumed", f"The evidence lacks {_classes(implied)}, so the priority on the pods is taken.")
        if unknown := sorted(name for name in filter(None, named) if name not in cluster.priority_classes):
            is_listed = cluster.coverage.covers("priorityclass", "complete")
            lacking = "The full list has no" if is_listed else "The evidence lacks"
            yield stated("assumed", f"{lacking} {_classes(unknown)}, so the default priority is taken.")
        if unlisted := unlisted_nodes(cluster):
            text = f"Pods are on {some_of(unlisted)}, which the evidence lacks. Shares are of the nodes that it shows."
            yield stated("assumed", text)


def _classes(names: list[str]) -> str:
    return f"priority class{'es' * (len(names) > 1)} {some_of(names)}"


def has_nodes(cluster: Cluster) -> bool:
    return any(node.allocatable is not None for node in cluster.nodes.values())


def first(history: list[Entry], *event_types: type[Event]) -> Entry | None:
    return next((entry for entry in history if isinstance(entry.event, event_types)), None)


def last(history: list[Entry], *event_types: type[Event]) -> Entry | None:
    return first(history[::-1], *event_types)


def each(history: list[Entry], event_type: type[_E]) -> list[tuple[Entry, _E]]:
    return [(entry, entry.event) for entry in history if isinstance(entry.event, event_type)]


def short(name: str, beside: str) -> str:
    """A pod or job as it reads next to another: without a UID, and without the namespace that they share."""
    name = job_name_of(name)
    return bare_name(name) if namespace_of(name) == namespace_of(beside) else name


def why(kind: str, name: str, position: int | None = None) -> tuple[str, ...]:
    return ("lahar", "why", kind, name, *(("--at", str(position)) if position else ()))
