"""For each fault, a cluster that meets its trigger when `hit` is true, and one that just misses it."""

from lahar.domain.events.job import JobStatusWritten, JobSubmitted
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.queue import QueueAllocationReported
from lahar.domain.events.storage import VolumeClaimBindingReported, VolumeClaimCreated
from lahar.domain.events.task import TaskBound, TaskConditionWritten, TaskDeletionRequested, TaskEvicted, TaskFinished
from lahar.domain.instants import MINUTE
from lahar.domain.requests import Container, PodResources
from lahar.domain.specs import JobSpec, LifecyclePolicy, Owner, PodSpec, RoleSpec
from lahar.domain.statuses import Condition, JobStatus
from lahar.domain.topology import NetworkTopology, PartitionPolicy, SubGroupPolicy
from lahar.domain.vgpu import VGPU_MEMORY, VGPU_MEMORY_PERCENTAGE, VGPU_NUMBER, VGpuAssignment, VGpuCard
from lahar.domain.volumes import VolumeClaimStatus
from lahar.testing.scenarios import PREEMPT, amounts, config, gang, group, node, pod, queue, running

USUAL = "enqueue, allocate, backfill"
TREE = config(USUAL, ["gang", "predicates", {"name": "capacity", "enableHierarchy": True}])
DRY_RUN = PREEMPT.model_copy(update={"action_arguments": {"preempt": {"enableTopologyAwarePreemption": True}}})
HARD = NetworkTopology(highest_tier=1)
VCJOB = Owner(kind="Job", name="j", api_group="batch.volcano.sh")
SET, REPLICAS = Owner(kind="StatefulSet", name="db"), Owner(kind="ReplicaSet", name="web-new")
NODE = node("a", gpu=8)


def under(policy):
    return lambda s: [PolicyChanged(occurred_at=s.now, policy=policy)]


def then(event_type, name, kind="pod", **fields):
    return lambda s: [event_type(**s.about(s.cluster.objects(kind)[name]), **fields)]


def later(minutes):
    return lambda s: node("late")(s.wait(60 * minutes))


def role(name="w", replicas=1, minimum=None, gpu=1, **spec):
    least = replicas if minimum is None else minimum
    return RoleSpec(
        name=name, replicas=replicas, min_available=least, template=PodSpec(request=amounts(gpu=gpu)), **spec
    )


def vcjob(*roles, phase="Running", retries=0, minimum=1, **spec):
    def events(s):
        yield JobSubmitted(**{**s.new("ml/j"), "uid": "u"}, spec=JobSpec(roles=roles, min_available=minimum, **spec))
        yield from then(JobStatusWritten, "ml/j", "vcjob", status=JobStatus(phase=phase, retries=retries))(s)

    return events


def said(name, message):
    condition = Condition(type="PodScheduled", status="False", reason="Unschedulable", message=message)
    return then(TaskConditionWritten, f"ml/{name}", condition=condition)


def family(parent, *children):
    below = [queue(f"c{n}", parent="p", **spec) for n, spec in enumerate(children)]
    return [under(TREE), NODE, queue("root"), queue("p", **parent), *below]


def cap(**each):
    return {"capability": amounts(**each)}


def cards(*sizes):
    registered = tuple(VGpuCard(id=str(n), slots=10, memory=size, type="A40") for n, size in enumerate(sizes))
    return node("a", vgpus=registered, allocatable={**amounts(64, "256Gi", pods=110), VGPU_NUMBER: 40})


def vgpu(count=1, percent=None, memory=None):
    limits = {VGPU_NUMBER: count, **({VGPU_MEMORY: memory} if memory else {VGPU_MEMORY_PERCENTAGE: percent})}
    resources = PodResources(containers=(Container(requests=limits, shared_gpu_limits=limits),))
    return {"resources": resources, "request": resources.request()}


def workload(owner, gpu=1, **spec):
    return [
        group("podgroup-1", owner=owner, **{"min_member": 1, **spec}),
        pod("p", group="podgroup-1", gpu=gpu, owner=owner),
    ]


def lost_group(owner, hit):
    return [NODE, queue("default"), pod("p", group="podgroup-1" if hit else "mine", gpu=1, owner=owner)]


def spare_group(owner, hit):
    own = pod("p", group="mine" if hit else "podgroup-1", owner=owner, on="a")
    return [NODE, group("podgroup-1", owner=owner, phase="Running"), group("mine", phase="Running"), own]


def idle_group(owner, hit):
    return [NODE, group("podgroup-1", owner=owner, phase="Inqueue" if hit else "Completed")]


def eviction(action="preempt", victim=None, winner=None, job=None, within=False):
    return [
        NODE,
        running("low", on="a", gpu=4, priority=5, **(victim or {})),
        group("high", **(job or {})),
        pod("high-0", group="low" if within else "high", gpu=4, **(winner or {})),
        then(TaskEvicted, "ml/low-0", action=action, beneficiary="ml/high-0"),
    ]


def claim(phase):
    def events(s):
        yield VolumeClaimCreated(**(new := s.new("ml/data")))
        status = VolumeClaimStatus(phase=phase, selected_node="a")
        yield VolumeClaimBindingReported(uid=new["uid"], name="ml/data", occurred_at=s.now, status=status)

    return events


def policy(action, event="PodEvicted"):
    return (LifecyclePolicy(action=action, events=(event,)),)


CLUSTERS = {
    "root-capability-replaced": lambda hit: family(cap(cpu=65 if hit else 64)),
    "child-resource-not-inherited": lambda hit: family(cap(cpu=8, gpu=None if hit else 2), cap(gpu=2)),
    "queue-tree-strict": lambda hit: family(
        {"deserved": amounts(cpu=8)}, *[{"deserved": amounts(5 if hit else 4)}] * 2
    ),
    "tree-guarantees-panic": lambda hit: family(cap(cpu=24), *[{"guarantee": amounts(15 if hit else 12)}] * 2),
    "queue-cycle-crash": lambda hit: family({"parent": "c0" if hit else "root"}, {}),
    "child-queue-left-open": lambda hit: family({"state": "Closed"}, {"state": "Open" if hit else "Closed"}),
    "parent-ignored-at-enqueue": lambda hit: [
        *family(cap(cpu=4), {}),
        gang("g", queue="c0", cpu=6, phase="Inqueue" if hit else "Pending", min_resources=amounts(6)),
    ],
    "unlisted-resource-capped": lambda hit: [
        NODE,
        queue("default", capability={"example.com/rdma": 4, **amounts(gpu=None if hit else 4)}),
        gang("g", gpu=1),
    ],
    "unlisted-pods-capped": lambda hit: [
        NODE,
        queue("default", **cap(gpu=6, pods=None if hit else 9)),
        gang("g", gpu=2),
    ],
    "limits-compare-everything": lambda hit: [
        NODE,
        queue("default", **cap(gpu=2 if hit else 4)),
        running("old", gpu=4, min_resources=amounts(gpu=4)),
        gang("g", cpu=1, min_resources=amounts(1)),
    ],
    "inqueue-whole": lambda hit: [
        NODE,
        queue("default", **cap(gpu=6)),
        running("old", gpu=4, phase="Inqueue" if hit else "Running", min_resources=amounts(gpu=4)),
        gang("g", gpu=1, min_resources=amounts(gpu=1)),
    ],
    "turn-ends-early": lambda hit: [
        NODE,
        node("b", gpu=8),
        group("g", min_member=1, phase="Inqueue"),
        pod("g-0", group="g", gpu=9 if hit else 1, role="big"),
        pod("g-1", group="g", gpu=1, role="small"),
    ],
    "statefulset-group-stale": lambda hit: [
        NODE,
        queue("default", **cap(gpu=4)),
        *workload(SET, gpu=1 if hit else 6, min_resources=amounts(gpu=6), phase="Pending"),
    ],
    "job-minimum-miscounted": lambda hit: [
        NODE,
        queue("default", **cap(gpu=4)),
        vcjob(role("big", 2, 1, gpu=4), role("small"), minimum=2, phase="Pending"),
        group("j-u", owner=VCJOB, min_member=2, min_resources=amounts(gpu=8 if hit else 5), phase="Pending"),
    ],
    "replicaset-group-lost": lambda hit: lost_group(REPLICAS, hit),
    "statefulset-group-lost": lambda hit: lost_group(SET, hit),
    "recreated-group-forgotten": lambda hit: [
        under(PREEMPT),
        NODE,
        *workload(REPLICAS, phase=None if hit else "Inqueue"),
    ],
    "rolling-update-short-of-gang": lambda hit: [
        NODE,
        running("old", owner=Owner(kind="ReplicaSet", name="web-old" if hit else "api-old")),
        *workload(REPLICAS, min_member=2, phase="Inqueue"),
    ],
    "spare-replicaset-group": lambda hit: spare_group(REPLICAS, hit),
    "spare-statefulset-group": lambda hit: spare_group(SET, hit),
    "old-replicaset-keeps-group": lambda hit: idle_group(REPLICAS, hit),
    "idle-statefulset-keeps-group": lambda hit: idle_group(SET, hit),
    "finished-dependency-not-ready": lambda hit: [
        NODE,
        vcjob(role("prepare"), role("train", depends_on=("prepare",))),
        pod("j-prepare-0", on="a"),
        then(TaskFinished, "ml/j-prepare-0", phase="Succeeded" if hit else "Failed"),
    ],
    "restart-deletes-group": lambda hit: [
        NODE,
        vcjob(role(replicas=2), policies=policy("RestartPod" if hit else "RestartJob")),
        pod("j-w-0", group="j-u", on="a"),
        later(1),
        group("j-u", owner=VCJOB, phase="Pending"),
    ],
    "restart-feeds-itself": lambda hit: [vcjob(role(), policies=policy("RestartTask"), retries=3 if hit else 1)],
    "legacy-group-name": lambda hit: [
        vcjob(role()),
        group("j" if hit else "k", owner=VCJOB),
        group("j-u", owner=VCJOB),
    ],
    "job-running-without-pods": lambda hit: [NODE, vcjob(role()), pod("j-w-0", on=None if hit else "a")],
    "role-minimum-remembered": lambda hit: [
        NODE,
        group("g", min_member=1, min_task_member={"w": 1 if hit else 2}, phase="Inqueue"),
        pod("g-0", group="g", role="w", gpu=1),
        said("g-0", "Not enough valid pods of each task for gang-scheduling"),
    ],
    "subgroups-never-tried": lambda hit: [
        NODE,
        group("g", phase="Inqueue", subgroups=(SubGroupPolicy(name="s", network_topology=None if hit else HARD),)),
        pod("g-0", group="g", gpu=1),
    ],
    "partition-minimum-zero": lambda hit: [
        vcjob(role(replicas=4, minimum=0 if hit else 4, partitions=PartitionPolicy(partitions=2, size=2)))
    ],
    "tier-name-ignored": lambda hit: [
        group(
            "g",
            subgroups=(
                SubGroupPolicy(name="s", network_topology=NetworkTopology(highest_tier_name="rack") if hit else HARD),
            ),
        )
    ],
    "preempt-skips-topology": lambda hit: [
        under(PREEMPT),
        NODE,
        running("low", gpu=8, priority=1 if hit else 9),
        group("g", priority=9, min_member=1, phase="Inqueue", network_topology=NetworkTopology(is_hard=False)),
        pod("g-0", group="g", gpu=8),
    ],
    "preempt-ignores-topology": lambda hit: eviction(job={"network_topology": HARD if hit else None}),
    "percentage-sized-once": lambda hit: [
        cards(*sorted((46068, 49140), reverse=not hit)),
        gang("g", **vgpu(2, 100)),
    ],
    "percentage-summed": lambda hit: [cards(8000), gang("g", **vgpu(percent=50, memory=None if hit else 4000))],
    "vgpu-percentage-rounded-down": lambda hit: [pod("p", **vgpu(1, 50 if hit else 100))],
    "card-parts-uncounted": lambda hit: [
        queue("default", capability={VGPU_MEMORY: 3000}),
        gang("g", pods=2, **vgpu(memory=2000 if hit else 1500)),
    ],
    "vgpu-handshake-lost": lambda hit: [
        cards(8000) if hit else NODE,
        gang("g", phase="Inqueue", **vgpu(memory=2000)),
        said("g-0", "0/1 nodes are unavailable: 1 node not initialized with devicehamivgpu."),
    ],
    "vgpu-counted-twice": lambda hit: [
        cards(8000),
        running("old", on="a", **(vgpu(memory=3000) if hit else {})),
        gang("g", phase="Inqueue", **vgpu(memory=3000)),
    ],
    "gpu-number-reused": lambda hit: [
        running("g", pods=2, on=["a", "a" if hit else "b"], request={"volcano.sh/gpu-number": 1})
    ],
    "nodegroup-ends-filters": lambda hit: [under(config(USUAL, sorted(["nodegroup", "predicates"], reverse=not hit)))],
    "negative-scores-place-nothing": lambda hit: [
        under(config(USUAL, ["gang", {"name": "binpack", "arguments": {"binpack.weight": -5 if hit else 5}}])),
        NODE,
        gang("g", gpu=1),
    ],
    "prebind-blocks-cycle": lambda hit: [under(PREEMPT), NODE, claim("Pending" if hit else "Bound"), gang("g", gpu=1)],
    "pod-limit-ignored": lambda hit: [node("a", pods=1), running("old"), gang("g", cpu=None if hit else 1)],
    "gates-unknown": lambda hit: [NODE, gang("g", gpu=1, gates=("example.com/wait",) if hit else ())],
    "vgpu-assigned-elsewhere": lambda hit: [pod("p", on="a", vgpu_assignment=VGpuAssignment(node="b" if hit else "a"))],
    "never-policy-ignored": lambda hit: eviction(winner={"may_preempt": not hit}),
    "own-pods-unprotected": lambda hit: eviction(victim={"preemptable": not hit}, within=True),
    "cooldown-ignored-by-reclaim": lambda hit: [
        under(config("reclaim", ["cdp"])),
        *eviction("reclaim", victim={"cooldown": MINUTE if hit else None}),
    ],
    "closed-queue-reclaims": lambda hit: [
        queue("shut", state="Closing" if hit else "Open"),
        *eviction("reclaim", job={"queue": "shut"}),
    ],
    "dry-run-spares-the-lowest": lambda hit: [
        under(DRY_RUN),
        running("other", on="a", gpu=4, priority=1 if hit else 7),
        *eviction(),
    ],
    "allocated-omits-starting-pods": lambda hit: [
        NODE,
        gang("g", gpu=4, phase="Running"),
        then(TaskBound, "ml/g-0", node="a"),
        then(QueueAllocationReported, "default", "queue", allocated=amounts(gpu=0 if hit else 4)),
    ],
    "failed-pods-uncounted": lambda hit: [
        running("g", on="a", phase="Inqueue" if hit else "Completed"),
        then(TaskFinished, "ml/g-0", phase="Failed"),
    ],
    "terminating-group-requeued": lambda hit: [
        running("g", on="a", phase="Inqueue"),
        then(TaskDeletionRequested, "ml/g-0"),
        later(2 if hit else 0.1),
    ],
}

SHORT = "resource is not sufficient to do operation: <cpu 24000.00> sub <cpu 30000.00>"
NIL = "runtime error: invalid memory address or nil pointer dereference"
RANGE = "runtime error: slice bounds out of range [:-1]"

CRASHES = {
    "tree-guarantees-panic": (SHORT, "api.Sub capacity.checkHierarchicalQueue capacity.OnSessionOpen"),
    "elastic-resources-panic": (SHORT, "api.Sub api.GetElasticResources proportion.OnSessionOpen"),
    "future-idle-panic": (SHORT, "api.Sub api.FutureIdle allocate.Execute"),
    "overcommit-panic": (SHORT, "api.Sub overcommit.OnSessionOpen"),
    "proportion-guarantees-panic": (SHORT, "api.Sub proportion.OnSessionOpen"),
    "capacity-guarantees-panic": (SHORT, "api.Sub capacity.OnSessionOpen"),
    "proportional-filter-panic": (SHORT, "api.Sub predicates.checkNodeResourceIsProportional"),
    "queue-cycle-crash": ("fatal error: stack overflow", "capacity.updateAncestors"),
    "tree-queue-missing-panic": (NIL, "capacity.buildHierarchicalQueueAttrs capacity.OnSessionOpen"),
    "orphan-victim-panic": (NIL, "priority.OnSessionOpen framework.JobOrderFn framework.BuildVictimsPriorityQueue"),
    "orphan-eviction-panic": (NIL, "cache.Evict framework.Commit"),
    "orphan-share-panic": (NIL, "proportion.OnSessionOpen framework.Reclaimable"),
    "orphan-drf-panic": (NIL, "drf.OnSessionOpen framework.Allocate"),
    "role-minimums-race": ("fatal error: concurrent map iteration and map write", "api.CheckTaskValid"),
    "vgpu-containers-panic": (NIL, "vgpu.SubPodMetrics vgpu.SubResource"),
    "old-gpu-pod-panic": (NIL, "gpushare.AddResource api.addResource"),
    "mpi-without-workers-panic": (RANGE, "mpi.generateTaskHosts mpi.OnPodCreate"),
    "mpi-worker-missing-panic": (RANGE, "mpi.OnPodCreate job.pluginOnPodCreate"),
    "restart-of-gone-pod-panic": (NIL, "job.killPods job.killTarget"),
}
"""The message and the stack. The same message from another place is the near miss."""

ERRORS = {
    "root-capability-replaced": ("queue <{}> capability is less than its child queue <b>", "root", "a"),
    "queue-tree-strict": (
        "queue <a> deserved resources <cpu 8> are {} the sum of its child queues'",
        "less than",
        "just",
    ),
    "second-child-refused": (
        "queue a cannot be the parent queue of queue b because {}",
        "it has allocated Pods: 2",
        "x",
    ),
    "job-conditions-grow": ("Failed to update status of Job ml/j: etcdserver: {}", "request is too large", "no leader"),
    "hypernodes-not-retried": (
        'failed calling webhook "validate{}.volcano.sh": connection refused',
        "hypernodes",
        "job",
    ),
    "pod-seen-before-claim": ('looking up PVC ml/data: persistentvolumeclaim "data" {}', "not found", "is forbidden"),
    "queue-status-patch-forbidden": ('User "volcano-scheduler" cannot {} resource "queues/status"', "patch", "get"),
    "queue-creation-race": ('failed init root queue, with err: queue "root" {}', "already exists", "is forbidden"),
    "queue-status-refused": ('Queue "a" is invalid: status.{}: Required value', "allocated", "state"),
}
"""A message, with the words that meet the trigger and those that miss it."""
