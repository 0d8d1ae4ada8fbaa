"""The cluster at a moment of a history, with the config, scope and release of the scheduler that ran on it."""

from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

from lahar.domain.behaviour import Behaviour
from lahar.domain.cards import assumed_policy
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Entry, Event
from lahar.domain.events.decisions import CycleDecided
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.domain.instants import Instant
from lahar.domain.policy import Policy
from lahar.domain.scope import EXPLAINING_SCOPE
from lahar.projections.history import HISTORY, HistoryFold
from lahar.projections.snapshots import MIN_INTERVAL
from lahar.replay.core.priorities import imply_classes, imply_classes_after
from lahar.replay.core.recording import Recording
from lahar.replay.core.releases import UNKNOWN_RELEASE, named_release, release_of
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.core.submissions import SUBMITTING, Places, places_of

if TYPE_CHECKING:
    from lahar.scheduler import Cycle

_MOST_MANIFESTS = 2000
_WORTH_STORING = 1000
"""On fewer pods and nodes, a cycle is run faster than it is read."""


class Replayer(Rerunnable):
    """It belongs to one request. Feed it events with `apply`, or give it a recording and `seek`."""

    own_cycle: CycleDecided | None
    """The last cycle of Lahar's own scheduler."""

    def __init__(self, recording: Recording | None = None, volcano_version: str | None = None) -> None:
        self._recording, self._volcano_version = recording, volcano_version
        self.release, self._release_read_to = UNKNOWN_RELEASE, recording.head.position if recording else 0
        self._shown: tuple[Recording, int] | None = None
        self._manifests: deque[Event] = deque(maxlen=_MOST_MANIFESTS)
        if recording:
            self.release = release_of(recording, volcano_version)
        elif volcano_version:
            self.release = named_release(volcano_version)
        self._start_from(Cluster(), None)

    @property
    def is_own(self) -> bool:
        """Whether it is Lahar's scheduler that was deciding by now."""
        return self.own_cycle is not None

    def places(self) -> Places:
        """Where each manifest so far was read."""
        if self._recording is None:
            return places_of(self._manifests)
        entries = self._recording.entries(topics=[each.topic for each in SUBMITTING])
        return places_of(entry.event for entry in entries if entry.position <= self.cluster.position)

    def other_behaviours(self) -> list[Behaviour]:
        return [] if self.is_own else super().other_behaviours()

    def apply(self, event: Event) -> list[Event]:
        """Returns the events that this one implies. They are applied too, and take no position."""
        self.cluster.apply(event)
        self.now = self.cluster.now
        if type(event) in SUBMITTING:
            self._manifests.append(event)
        elif type(event) is CycleDecided:
            self.own_cycle = event
            self._read_config()
        elif event.kind == "policy" or (event.kind == "node" and not self.knows_config and self._has_cards(event.name)):
            self._read_config()
        elif (
            type(event) is ReleaseIdentified
            and not self._volcano_version
            and self.cluster.position > self._release_read_to
        ):
            self.release, self._release_read_to = self.release.narrowed(event), self.cluster.position
            self._read_config()
        return imply_classes_after(self.cluster, event)

    def seek(self, position: int) -> Cluster:
        """A short step forward costs only the events between. Any other move replaces `cluster` from a snapshot."""
        recording = self._recording
        if recording is None:
            raise ValueError("a replayer needs a recording to seek in")
        if position == self.cluster.position:
            return self.cluster
        if not 0 <= position - self.cluster.position <= MIN_INTERVAL:
            self._start_from(recording.state(position), _last_own_cycle(recording, position))
        for entry in recording.entries(self.cluster.position, position):
            self.apply(entry.event)
        self.vouch_for(recording)
        return self.cluster

    def vouch_for(self, recording: Recording) -> None:
        """Say that the cluster is now just as this recording has it, so that their cycles are the same."""
        self._recording, self._shown = recording, (recording, self.cluster.position)

    def at(self, position: int) -> "Replayer":
        """Another replayer, at that position. This one stays where it is."""
        other = Replayer(self._recording, self._volcano_version)
        other.seek(position)
        return other

    def entries_of(self, *types: type[Event]) -> list[Entry]:
        """These events of the scheduler stream, so far. Without a recording, none is kept."""
        if self._recording is None:
            return []
        where = f"kind = 'scheduler' AND position <= ? AND topic IN ({', '.join('?' * len(types))})"
        rows = self._recording.rows(HistoryFold, HISTORY, where, [self.cluster.position, *(e.topic for e in types)])
        return list(self._recording.log.entries(row.position for row in rows))

    def fork(self, now: Instant | None = None) -> Sandbox:
        """A copy to try changes on."""
        release = UNKNOWN_RELEASE if self.is_own else self.release
        return Sandbox(
            self.cluster, self.policy, now or self.now, self.scope, release, self.knows_config, self.behaviour
        )

    def shared_fork(self, now: Instant | None = None) -> Sandbox:
        """One copy for all who only read it, or fork it further. They share the trials that are run from it."""
        return self.once(("fork", now or self.now), lambda: self.fork(now))

    def _preview(
        self, policy: Policy, now: Instant, behaviour: Behaviour, until: str | None, explains: bool
    ) -> "Cycle":
        """The cycles at the end of a log are stored, since most questions are about that moment."""
        from lahar.scheduler import Cycle

        (recording, position), run = self._shown or (None, 0), super()._preview
        is_at_head = recording and position == self.cluster.position == recording.head.position
        if not (recording and is_at_head and now == self.now and self.size >= _WORTH_STORING) or self.plugins:
            return run(policy, now, behaviour, until, explains)
        question = f"cycle {behaviour!r} {until} {explains} {policy.model_dump_json()}"

        def spelt_out() -> Cycle:
            cycle = run(policy, now, behaviour, until, explains)
            return replace(cycle, refusals=dict(cycle.refusals), pod_refusals=dict(cycle.pod_refusals))

        return recording.stored(question, Cycle, spelt_out)

    def _start_from(self, cluster: Cluster, own_cycle: CycleDecided | None) -> None:
        self.cluster, self.now, self.own_cycle = cluster, cluster.now, own_cycle
        imply_classes(cluster, cluster.tasks.values())
        self._read_config()

    def _has_cards(self, node: str) -> bool:
        return node in self.cluster.nodes and bool(self.cluster.nodes[node].spec.vgpus)

    def _read_config(self) -> None:
        own = self.own_cycle
        self.policy = (
            (own and own.policy)
            or self.cluster.config.policy
            or assumed_policy(node.spec for node in self.cluster.nodes.values())
        )
        self.scope = own.scope if own else EXPLAINING_SCOPE
        self.behaviour = own.behaviour if own else self.release.behaviour
        if not (own or self.release.is_known):
            # Whichever release this is, it will not evict for a device, so no remedy may count on that.
            self.behaviour = replace(self.behaviour, devices_not_freed=True)
        self.knows_config = own is not None or self.cluster.config.policy is not None


def _last_own_cycle(recording: Recording, position: int) -> CycleDecided | None:
    sql = "SELECT max(position) AS position FROM history WHERE kind = 'scheduler' AND topic = ? AND position <= ?"
    found = recording.query(HistoryFold, sql, [CycleDecided.topic, position])[0]["position"]
    event = recording.log.entry(found).event if found else None
    return event if isinstance(event, CycleDecided) else None
