"""PodGroups whose pods come only after admission. In a rerun those pods follow the rerun's admission."""

from collections import defaultdict

from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.cluster import Cluster
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.instants import Instant
from lahar.domain.scope import Scope
from lahar.replay.core.sandbox import Sandbox
from lahar.simulation.workload import Apply, TimedAction


class Admissions:
    def __init__(self) -> None:
        self.pods: defaultdict[str, list[TimedAction]] = defaultdict(list)
        """By the PodGroup's UID, and timed from its admission."""
        self._podless: dict[str, PodGroup] = {}
        self._admitted_at: dict[str, Instant] = {}

    def note_new(self, group: PodGroup, cluster: Cluster) -> None:
        if group.phase in (None, "Pending") and not cluster.members(group.name):
            self._podless[group.uid] = group

    def note_status(self, group: PodGroup, now: Instant) -> None:
        if group.phase not in (None, "Pending", "Inqueue"):
            self._admitted_at.pop(group.uid, None)
        if group.phase not in (None, "Pending") and group.uid in self._podless:
            del self._podless[group.uid]
            self._admitted_at[group.uid] = now

    def claims(self, group: PodGroup | None, pod: Apply, now: Instant) -> bool:
        """Whether the group's owner made this pod in reply to admission."""
        if group is None:
            return False
        self._podless.pop(group.uid, None)
        if group.uid not in self._admitted_at or not (group.spec and group.spec.owner):
            return False
        self.pods[group.uid].append(TimedAction(now - self._admitted_at[group.uid], pod))
        return True

    def assumed_pods(self, cluster: Cluster, scope: Scope) -> dict[str, tuple[str, list[TimedAction]]]:
        """For each group that was never admitted, by UID: its name, and pods made from its minResources."""
        if not self._podless:
            return {}
        sandbox, assumed = Sandbox(cluster, cluster.policy, cluster.now, scope), {}
        for uid, group in self._podless.items():
            if group.spec and not cluster.members(group.name):
                sandbox.create(PodGroupCreated, group.name, spec=group.spec)
                sandbox.supply_pods(group.name)
                if pods := [
                    TimedAction(0, Apply(pod.name, pod.spec)) for pod in sandbox.waiting_pods(group.name) if pod.spec
                ]:
                    assumed[uid] = group.name, pods
        return assumed
