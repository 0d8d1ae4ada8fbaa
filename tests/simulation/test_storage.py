"""Claims, volumes and quotas in `simulate` and `whatif`."""

import pytest

from lahar.domain.events.task import TaskBound
from lahar.domain.instants import EPOCH, SECOND
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.specs import JobSpec, NodeSpec, PodSpec, ResourceQuotaSpec, RoleSpec
from lahar.domain.storage import ZONE
from lahar.domain.volumes import PodVolume, StorageClassSpec, VolumeClaimSpec, VolumeSpec
from lahar.simulation.engine import EventList, Simulation
from lahar.simulation.workload import Apply, Delete, Run, TimedAction
from lahar.testing import amounts, config, mounting

NODES = [Apply(n, NodeSpec(allocatable=amounts(cpu=4, pods=9), labels={ZONE: n})) for n in "ab"]
SSD = Apply("ssd", StorageClassSpec(provisioner="disk.csi", waits_for_consumer=True))
LOCAL = Apply("local", StorageClassSpec(provisioner="kubernetes.io/no-provisioner", waits_for_consumer=True))


def job(name, volumes=()):
    template = PodSpec(request=amounts(cpu=4, pods=1), volumes=volumes)
    role = RoleSpec(name="w", replicas=1, min_available=1, template=template)
    return Apply(f"ml/{name}", JobSpec(min_available=1, roles=(role,)), Run(duration=60 * SECOND))


def starts(*actions, later=(), policy=INSTALLED_POLICY, **options):
    """For each job, its node and the minute in which it was bound."""
    steps = [
        *(TimedAction(0, each) for each in (*NODES, *actions)),
        *(TimedAction(90 * SECOND, each) for each in later),
    ]
    Simulation(policy, [events := EventList()], **options).run(steps)
    binds = (event for event in events if isinstance(event, TaskBound))
    return {event.name[3]: (event.node, (event.occurred_at - EPOCH) // (60 * SECOND)) for event in binds}


def test_a_new_volume_stays_in_its_zone_and_its_next_pod_waits_for_room_there():
    data = Apply("ml/data", VolumeClaimSpec(storage_class="ssd"))
    assert starts(SSD, data, job("x", mounting("data")), job("y", mounting("data"))) == {"x": ("a", 0), "y": ("a", 1)}


def test_a_local_volume_is_free_again_once_its_pod_is_gone():
    scratch = (PodVolume(name="scratch", template=VolumeClaimSpec(storage_class="local")),)
    parts = LOCAL, Apply("disk", VolumeSpec(storage_class="local")), job("x", scratch), job("y", scratch)
    assert starts(*parts) == {"x": ("a", 0)}
    assert starts(*parts, later=[Delete("vcjob", "ml/x")]) == {"x": ("a", 0), "y": ("a", 1)}


@pytest.mark.parametrize(("uncollected", "started"), [((), {}), (("pvc",), {"x": ("a", 0)})])
def test_a_claim_is_missing_only_if_claims_were_collected(uncollected, started):
    assert starts(job("x", mounting("data")), uncollected=uncollected) == started


def test_a_quota_admits_the_next_job_when_the_first_has_ended():
    limit = Apply("ml/compute", ResourceQuotaSpec(hard={"requests.cpu": 4000}))
    policy = config("enqueue, allocate", ["gang", "resourcequota"])
    assert starts(limit, job("x"), job("y"), policy=policy) == {"x": ("a", 0), "y": ("a", 1)}
