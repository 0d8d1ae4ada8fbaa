"""The PodGroups and pods that controllers and operators make of a manifest. Nothing here is ever stored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lahar.domain import job_rules
from lahar.domain.admission import admitted, priority_class
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.task import Task
from lahar.domain.behaviour import OWN_BEHAVIOUR, Behaviour
from lahar.domain.cluster import Cluster
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.resources import PODS, Resources, scaled, total
from lahar.domain.specs import DEFAULT_QUEUE, JobSpec, Owner, PodGroupSpec, PodSpec, RoleSpec
from lahar.domain.workloads import ReplicaSpec, WorkloadSpec

KUBE_SCHEDULER = "default-scheduler"
TRAINER = "node"
"""The role of a TrainingRuntime that a TrainJob sizes."""

_GROUP_NAMES = {"RayCluster": "ray-{}-pg", "RayJob": "ray-{}-pg", "SparkApplication": "spark-{}-pg"}
_MOST_GROUPS = 100


class PodSet(NamedTuple):
    prefix: str
    """Of the pods' names, which end in their index."""
    replicas: int
    spec: PodSpec
    comes_later: bool = False
    """They are created only once the gang's other pods run."""
    role: RoleSpec | None = None
    """Of a Volcano Job, which may split it into partitions."""
    first_index: int = 0


class DerivedGang(NamedTuple):
    group: str
    spec: PodGroupSpec | None
    """None when no controller makes the group: the pods name their own, or are for another scheduler."""
    sets: tuple[PodSet, ...]
    awaits_admission: bool = False
    """No pod is created while the group is Pending."""

    @property
    def size(self) -> int:
        return sum(each.replicas for each in self.sets)

    @property
    def first_size(self) -> int:
        """How many pods exist before any runs."""
        return sum(each.replicas for each in self.sets if not each.comes_later)

    @property
    def request(self) -> Resources:
        return total(scaled(each.spec.request, each.replicas) for each in self.sets)

    def pods(self, *, later: bool | None = None) -> Iterator[tuple[str, PodSpec]]:
        """With `later`, only those that do or do not come later."""
        for each in self.sets:
            if later in (None, each.comes_later):
                for name in (f"{each.prefix}-{each.first_index + index}" for index in range(each.replicas)):
                    yield name, job_rules.in_partition(each.spec, each.role, name) if each.role else each.spec

    def in_group(self, name: str, spec: PodGroupSpec | None) -> "DerivedGang":
        sets = tuple(each._replace(spec=each.spec.model_copy(update={"group": name})) for each in self.sets)
        return self._replace(group=name, spec=spec, sets=sets)


def automatic_group(task: Task) -> str:
    """The name of the PodGroup that Volcano makes for a pod that names none."""
    owner = task.spec.owner if task.spec else None
    return f"{namespace_of(task.name)}/podgroup-{owner.uid or owner.name if owner else task.uid}"


def automatic_group_spec(pod: PodSpec, owner: Owner, min_member: int = 1) -> PodGroupSpec:
    return PodGroupSpec(
        queue=pod.queue or DEFAULT_QUEUE,
        min_member=min_member,
        min_resources=scaled(pod.request, min_member),
        priority_class=pod.priority_class,
        owner=owner,
    )


def pod_owner(task: Task) -> Owner:
    """Of the PodGroup that Volcano makes for it."""
    return (task.spec and task.spec.owner) or Owner(kind="Pod", name=bare_name(task.name), uid=task.uid)


def derive_job(cluster: Cluster, job: Job, spec: JobSpec) -> DerivedGang:
    """Of a Volcano Job."""
    group = f"{job.name}-{job.uid}"
    sets = tuple(
        PodSet(
            f"{job.name}-{role.name}",
            role.replicas,
            job_rules.pod_spec(cluster, job, spec, role, group),
            bool(role.depends_on),
            role,
        )
        for role in spec.roles
    )
    return DerivedGang(group, job_rules.group_spec(cluster, job, spec), sets, awaits_admission=True)


def derive_workload(
    cluster: Cluster, name: str, spec: WorkloadSpec, behaviour: Behaviour = OWN_BEHAVIOUR
) -> list[DerivedGang]:
    """`cluster` lends priority classes and TrainingRuntimes. An operator is taken to be set up for Volcano."""
    if spec.kind == "TrainJob":
        spec = _on_its_runtime(cluster, name, spec)
    if spec.kind == "TrainingRuntime" or not spec.roles:
        return []
    if spec.kind == "LeaderWorkerSet":
        return [_gang(cluster, name, spec, f"{name}-{index}") for index in range(min(spec.groups, _MOST_GROUPS))]
    if spec.min_member is not None and not spec.is_gang and behaviour.predates("1.12"):
        # Until then, the controller did not read the annotation that sets it.
        spec = spec.model_copy(update={"min_member": None})
    return [_gang(cluster, name, spec, name)]


def _gang(cluster: Cluster, name: str, spec: WorkloadSpec, stem: str) -> DerivedGang:
    namespace, owner = namespace_of(name), Owner(kind=spec.kind, name=bare_name(name))
    stamped = {"owner": owner, "queue": spec.queue}
    sets = tuple(
        PodSet(
            "-".join(filter(None, (stem, role.name))),
            role.replicas,
            admitted(cluster, role.template.model_copy(update=stamped)),
            role.comes_later,
        )
        for role in spec.roles
    )
    if spec.is_ordered and (rest := sets[0].replicas - 1) > 0:
        sets = sets[0]._replace(replicas=1), sets[0]._replace(replicas=rest, comes_later=True, first_index=1)
    first = sets[0].spec
    if all(each.spec.scheduler_name == KUBE_SCHEDULER for each in sets) or (first.group and not spec.is_gang):
        return DerivedGang(first.group or "", None, sets)
    if not spec.is_gang:
        made = automatic_group_spec(first, owner, 1 if spec.min_member is None else spec.min_member)
        return DerivedGang("", None, sets).in_group(f"{namespace}/podgroup-{bare_name(stem)}", made)
    minimum = _min_member(spec)
    made = PodGroupSpec(
        queue=spec.queue or DEFAULT_QUEUE,
        min_member=minimum,
        min_resources=spec.min_resources or _min_resources(cluster, spec, minimum),
        priority_class=spec.priority_class,
        owner=owner,
    )
    group = f"{namespace}/{_GROUP_NAMES.get(spec.kind, '{}').format(bare_name(stem))}"
    return DerivedGang("", None, sets, spec.awaits_admission).in_group(group, made)


def _least(role: ReplicaSpec) -> int:
    return role.replicas if role.min_replicas is None else role.min_replicas


def _min_member(spec: WorkloadSpec) -> int:
    if spec.min_member is not None:
        return spec.min_member
    if spec.kind == "SparkApplication":
        return 1
    leaves_out_later = spec.kind in ("RayJob", "LeaderWorkerSet")
    return sum(_least(role) for role in spec.roles if not (leaves_out_later and role.comes_later))


def _min_resources(cluster: Cluster, spec: WorkloadSpec, minimum: int) -> Resources:
    """Kubeflow's operators count `minimum` pods, those of the highest priority first. The others count them all."""
    roles: Sequence[ReplicaSpec] = spec.roles
    left = sum(map(_least, roles))
    if spec.kind in ("PyTorchJob", "TFJob", "MPIJob"):
        left = minimum
        roles = sorted(roles, key=lambda role: -priority_class(cluster, role.template.priority_class).value)
    parts = []
    for role in roles:
        taken = min(left, _least(role))
        parts.append(scaled(role.template.request if role.counted is None else role.counted, taken))
        left -= taken
    return {name: amount for name, amount in total(parts).items() if amount and name != PODS}


def _on_its_runtime(cluster: Cluster, name: str, job: WorkloadSpec) -> WorkloadSpec:
    """A TrainJob has one role, in which no replicas and no requests each mean that the runtime's hold."""
    keys = (f"TrainingRuntime/{scope}{job.runtime}" for scope in (f"{namespace_of(name)}/", ""))
    runtime = next((found.spec for key in keys if (found := cluster.workloads.shown.get(key))), None)
    if not job.roles:
        return job
    own = job.roles[0]
    if runtime is None:
        return job.model_copy(update={"roles": (own.model_copy(update={"replicas": own.replicas or 1}),)})

    def sized(role: ReplicaSpec) -> ReplicaSpec:
        sizes = {key: getattr(own.template, key) for key in ("request", "scoring_request", "resources")}
        template = role.template.model_copy(update=sizes) if own.template.request.keys() - {PODS} else role.template
        return role.model_copy(update={"replicas": own.replicas or role.replicas, "template": template})

    roles = tuple(sized(role) if role.name == TRAINER else role for role in runtime.roles)
    taken = {"priority_class": runtime.priority_class, "is_gang": runtime.is_gang}
    return job.model_copy(update={"roles": roles, "queue": job.queue or runtime.queue, **taken})
