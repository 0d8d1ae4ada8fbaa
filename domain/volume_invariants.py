"""No volume is given twice."""

from collections.abc import Iterator

from lahar.domain.cluster import Cluster
from lahar.domain.events.decisions import BindDecided
from lahar.domain.storage import is_bound


def volumes_given_twice(cluster: Cluster, bind: BindDecided) -> Iterator[str]:
    """What is wrong with the bind, a sentence each. Call it before the event is applied."""
    task = cluster.tasks.get(bind.name)
    if not (task and task.spec and task.spec.volumes):
        return
    others = [each for each in cluster.tasks.values() if each is not task and each.occupied_node and each.spec]
    given = [binding for each in others if each.reservation for binding in each.reservation.volumes]
    holders = {each.volume: each.claim for each in given if not is_bound(cluster, each.claim)}
    for binding in bind.reservation.volumes if bind.reservation else ():
        volume = cluster.volumes.get(binding.volume or "")
        holder = volume and ((volume.status and volume.status.claim) or holders.setdefault(volume.name, binding.claim))
        if holder not in (None, binding.claim):
            yield f"volume {binding.volume} was given to {binding.claim}, though {holder} has it"
    for name in task.spec.claims:
        claim = cluster.volume_claims.get(name)
        if claim and claim.spec and "ReadWriteOncePod" in claim.spec.access_modes:
            users = (each.name for each in others if each.spec and name in each.spec.claims)
            yield from (f"{task.name} was bound, though {user} uses ReadWriteOncePod claim {name}" for user in users)
