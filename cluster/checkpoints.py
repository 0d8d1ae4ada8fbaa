"""Where the watches that fed a log had got to.

Each watched event names its resource and version as its source, so a checkpoint is needed only now and then.
"""

from typing import NamedTuple

from lahar.cluster.resources import Resource
from lahar.domain.events.gaps import WatchesAdvanced
from lahar.store.log import Log

EVERY = 5000
"""Events between checkpoints, which bounds the search for the last one."""

_WATCH = "watch-"


class Checkpoint(NamedTuple):
    cluster: str | None
    versions: dict[str, int]


def source_of(resource: Resource, version: int) -> str:
    return f"{_WATCH}{resource.plural}:{version}"


def last_checkpoint(log: Log, head: int) -> Checkpoint | None:
    """None for a log that no watch has fed."""
    for end in range(head, 0, -EVERY):
        if marks := list(log.read(max(end - EVERY, 0), end, [WatchesAdvanced.topic])):
            position, mark = marks[-1].position, marks[-1].event
            assert isinstance(mark, WatchesAdvanced)
            return Checkpoint(mark.cluster, {**mark.versions, **_versions_between(log, position, head)})
    return None


def _versions_between(log: Log, after: int, upto: int) -> dict[str, int]:
    versions = {}
    for entry in log.read(after, upto):
        for source in entry.event.sources:
            name, _, version = source.partition(":")
            if name.startswith(_WATCH) and version.isdecimal():
                versions[name.removeprefix(_WATCH)] = int(version)
    return versions
