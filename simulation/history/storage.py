"""What people and provisioners did to claims and volumes, apart from what followed from a scheduler's choice."""

from lahar.domain.aggregates.storage import PersistentVolume, PersistentVolumeClaim
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.storage import class_of
from lahar.simulation.workload import Action, Apply, Delete


class StorageArrivals:
    """A claim that was first seen waiting for its consumer gets its volume from the rerun. Any other, as it did."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._seen = {each.uid for each in cluster.volume_claims.values()}
        self._waited = {name for name, claim in cluster.volume_claims.items() if self._waits(claim)}

    def action(self, event: Event, subject: PersistentVolumeClaim | PersistentVolume) -> Action | None:
        if not (subject.spec and subject.status):
            return None
        is_going = event.effect == "delete" or subject.status.is_deleting
        order = Apply(subject.name, subject.spec, uid=subject.uid, status=subject.status)
        if isinstance(subject, PersistentVolume):
            if is_going:
                return None if subject.status.claim else Delete("pv", subject.name)
            return None if subject.status.claim in self._waited else order
        if subject.uid not in self._seen:
            self._seen.add(subject.uid)
            (self._waited.add if self._waits(subject) else self._waited.discard)(subject.name)
            return order
        # A claim is never deleted, since in a rerun its pods may come later than they did.
        return None if is_going or subject.name in self._waited else order

    def _waits(self, claim: PersistentVolumeClaim) -> bool:
        found = class_of(self._cluster, claim.name)
        return bool(found and found.waits_for_consumer and claim.status and not claim.status.volume)
