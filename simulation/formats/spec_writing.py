"""The domain's specs in Kubernetes' own shapes, with nothing that is a default."""

from collections.abc import Iterable

from lahar.domain import devices, specs
from lahar.domain.constraints import Constraints, PodTerm, Spread
from lahar.domain.identity import bare_name
from lahar.domain.instants import SECOND
from lahar.domain.policy import Policy
from lahar.domain.quantities import format_quantities
from lahar.domain.resources import CPU, MEMORY, PODS
from lahar.domain.topology import HyperNodeMember, HyperNodeSpec, NetworkTopology, PartitionPolicy, SubGroupPolicy
from lahar.domain.vgpu import is_shared_gpu
from lahar.evidence.kubernetes.nodes import OVERSUBSCRIPTION
from lahar.evidence.kubernetes.volcano import HIERARCHY, HIERARCHY_WEIGHTS
from lahar.simulation.formats import device_writing
from lahar.simulation.formats.annotations import go_duration
from lahar.simulation.formats.selector_writing import Manifest, node_term, pruned, selector
from lahar.simulation.formats.storage_writing import job_volumes, pod_volumes, storage_body
from lahar.simulation.workload import Spec

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def config_of(policy: Policy) -> Manifest:
    tiers = [
        {"plugins": [pruned(name=each.name, **each.switches, arguments=dict(each.arguments)) for each in tier]}
        for tier in policy.tiers
    ]
    arguments = [{"name": name, "arguments": dict(values)} for name, values in policy.action_arguments.items()]
    return {"actions": ", ".join(policy.actions), "tiers": tiers, **pruned(configurations=arguments)}


def body_of(spec: Spec) -> Manifest:
    """Everything but the kind and the name."""
    match spec:
        case specs.PodSpec():
            return _pod(spec)
        case specs.JobSpec():
            return _job(spec)
        case specs.PodGroupSpec():
            return _group(spec)
        case specs.QueueSpec():
            return _queue(spec)
        case specs.NodeSpec():
            return _node(spec)
        case HyperNodeSpec():
            fields = pruned(tier=spec.tier, tierName=spec.tier_name, members=list(map(_member, spec.members)))
            return pruned(metadata=pruned(labels=dict(spec.labels)), spec=fields)
        case specs.PriorityClassSpec():
            never = None if spec.may_preempt else "Never"
            return pruned(value=spec.value, globalDefault=spec.global_default or None, preemptionPolicy=never)
        case specs.BudgetSpec():
            disrupted = dict.fromkeys(spec.disrupted_pods, "2000-01-01T00:00:00Z")
            status = pruned(disruptionsAllowed=spec.disruptions_allowed, disruptedPods=disrupted)
            return {"spec": selector("selector", spec.selector), "status": status}
        case devices.DeviceClassSpec():
            return device_writing.class_body(spec)
        case devices.ResourceSliceSpec():
            return device_writing.slice_body(spec)
        case devices.ResourceClaimSpec():
            return device_writing.claim_body(spec)
    return storage_body(spec)


def _node(spec: specs.NodeSpec) -> Manifest:
    taints = [pruned(key=taint.key, value=taint.value, effect=taint.effect) for taint in spec.taints]
    extra = spec.oversubscription.model_dump() if spec.oversubscription else {}
    annotations = {key: str(extra[field]).lower() for key, field in OVERSUBSCRIPTION.items() if extra}
    conditions = None if spec.ready else [{"type": "Ready", "status": "False"}]
    return pruned(
        metadata=pruned(labels=dict(spec.labels), annotations=annotations | device_writing.card_registration(spec)),
        spec=pruned(unschedulable=spec.cordoned or None, taints=taints),
        status=pruned(allocatable=format_quantities(spec.allocatable or {}), conditions=conditions),
    )


def _member(member: HyperNodeMember) -> Manifest:
    by_name = pruned(exactMatch=pruned(name=member.name), regexMatch=pruned(pattern=member.pattern))
    chosen = {**by_name, **selector("labelMatch", member.selector)}
    return {"type": "Node" if member.is_node else "HyperNode", "selector": chosen}


def _topology(topology: NetworkTopology | None) -> Manifest | None:
    if topology is None:
        return None
    return pruned(
        mode="hard" if topology.is_hard else "soft",
        highestTierAllowed=topology.highest_tier,
        highestTierName=topology.highest_tier_name,
    )


def _subgroup(policy: SubGroupPolicy) -> Manifest:
    fields = pruned(
        name=policy.name,
        subGroupSize=policy.size,
        minSubGroups=policy.min_subgroups,
        matchLabelKeys=list(policy.match_label_keys),
        networkTopology=_topology(policy.network_topology),
    )
    return {**fields, **selector("labelSelector", policy.selector)}


def _partitions(policy: PartitionPolicy | None) -> Manifest | None:
    if policy is None:
        return None
    return pruned(
        totalPartitions=policy.partitions,
        partitionSize=policy.size,
        minPartitions=policy.min_partitions,
        networkTopology=_topology(policy.network_topology),
    )


def _queue(spec: specs.QueueSpec) -> Manifest:
    fields = pruned(
        weight=spec.weight,
        priority=spec.priority or None,
        reclaimable=None if spec.reclaimable else False,
        parent=spec.parent,
        capability=format_quantities(spec.capability),
        guarantee=pruned(resource=format_quantities(spec.guarantee)),
        deserved=format_quantities(spec.deserved),
    )
    if groups := spec.node_groups:
        rules = {"nodeGroupAffinity": groups.affinity, "nodeGroupAntiAffinity": groups.anti_affinity}
        fields["affinity"] = {
            key: pruned(**{_REQUIRED: list(rule.required), _PREFERRED: list(rule.preferred)})
            for key, rule in rules.items()
            if rule
        }
    weights = "/".join(f"{weight:g}" for weight in spec.hierarchy_weights)
    tree = pruned(**{HIERARCHY: "/".join(spec.hierarchy), HIERARCHY_WEIGHTS: weights})
    return pruned(metadata=pruned(annotations=tree), spec=fields)


def _group(spec: specs.PodGroupSpec) -> Manifest:
    fields = pruned(
        queue=spec.queue,
        minMember=spec.min_member,
        minTaskMember=dict(spec.min_task_member),
        networkTopology=_topology(spec.network_topology),
        subGroupPolicy=list(map(_subgroup, spec.subgroups)),
        priorityClassName=spec.priority_class,
    )
    if spec.min_resources is not None:
        fields["minResources"] = format_quantities({**spec.min_resources, **spec.min_quota})
    metadata = pruned(annotations=_job_marks(spec), ownerReferences=_owners(spec.owner))
    return {"metadata": metadata, "spec": fields}


def _job(spec: specs.JobSpec) -> Manifest:
    tasks = [
        pruned(
            name=role.name,
            replicas=role.replicas,
            minAvailable=None if role.min_available == role.replicas else role.min_available,
            policies=_policies(role.policies),
            partitionPolicy=_partitions(role.partitions),
            dependsOn=pruned(name=list(role.depends_on)),
            template=_pod(role.template, spec.scheduler_name),
        )
        for role in spec.roles
    ]
    fields = pruned(
        schedulerName=spec.scheduler_name,
        queue=spec.queue,
        priorityClassName=spec.priority_class,
        minAvailable=spec.min_available,
        minSuccess=spec.min_success,
        maxRetry=None if spec.max_retry == 3 else spec.max_retry,
        policies=_policies(spec.policies),
        networkTopology=_topology(spec.network_topology),
        tasks=tasks,
        volumes=job_volumes(spec.volumes),
    )
    return {"metadata": pruned(annotations=_job_marks(spec)), "spec": fields}


def _pod(spec: specs.PodSpec, inherited_scheduler: str | None = None) -> Manifest:
    annotations = {
        "scheduling.k8s.io/group-name": spec.group and bare_name(spec.group),
        "scheduling.volcano.sh/queue-name": spec.queue,
        "volcano.sh/task-spec": spec.role,
        "volcano.sh/cooldown-time": None if spec.cooldown is None else go_duration(spec.cooldown),
        specs.QUEUE_GATE: "true" if spec.uses_queue_gate else None,
        "volcano.sh/task-priority": None if spec.task_priority is None else str(spec.task_priority),
        "volcano.sh/preemptable": None if spec.preemptable else "false",
    }
    # Node scores count an unset cpu or memory request as a small one, and a zero as nothing.
    zeros = {} if spec.scoring_request else {CPU: 0, MEMORY: 0}
    requests = format_quantities({**zeros, **{name: amount for name, amount in spec.request.items() if name != PODS}})
    limits = {name: quantity for name, quantity in requests.items() if is_shared_gpu(name)}
    ports = [
        {"containerPort": port.port, "hostPort": port.port, "protocol": port.protocol, "hostIP": port.ip}
        for port in spec.constraints.host_ports
    ]
    fields = pruned(
        schedulerName=None if spec.scheduler_name == inherited_scheduler else spec.scheduler_name,
        priorityClassName=spec.priority_class,
        priority=spec.priority,
        preemptionPolicy=None if spec.may_preempt else "Never",
        terminationGracePeriodSeconds=None if spec.grace_period == 30 * SECOND else spec.grace_period // SECOND,
        activeDeadlineSeconds=spec.deadline and spec.deadline // SECOND,
        volumes=pod_volumes(spec.volumes),
        schedulingGates=[{"name": gate} for gate in spec.gates],
        **_constraints(spec.constraints),
        containers=[pruned(name="main", resources=pruned(requests=requests, limits=limits), ports=ports)],
        resourceClaims=device_writing.pod_claims(spec),
    )
    metadata = pruned(annotations=pruned(**annotations), labels=dict(spec.labels), ownerReferences=_owners(spec.owner))
    return pruned(metadata=metadata, spec=fields)


def _constraints(constraints: Constraints) -> Manifest:
    preferred = [{"weight": term.weight, "preference": node_term(term)} for term in constraints.preferred_nodes]
    nodes = pruned(**{_PREFERRED: preferred})
    if constraints.required_nodes is not None:
        nodes[_REQUIRED] = {"nodeSelectorTerms": [node_term(term) for term in constraints.required_nodes]}
    return {
        "nodeSelector": {requirement.key: requirement.values[0] for requirement in constraints.node_selector},
        "affinity": pruned(
            nodeAffinity=nodes,
            podAffinity=_pod_terms(constraints.required_affinity, constraints.preferred_affinity),
            podAntiAffinity=_pod_terms(constraints.required_anti_affinity, constraints.preferred_anti_affinity),
        ),
        "tolerations": [pruned(**toleration.model_dump()) for toleration in constraints.tolerations],
        "topologySpreadConstraints": [_spread(spread) for spread in constraints.spread],
    }


def _pod_terms(required: Iterable[PodTerm], preferred: Iterable[PodTerm]) -> Manifest:
    weighted = [{"weight": term.weight, "podAffinityTerm": _pod_term(term)} for term in preferred]
    return pruned(**{_REQUIRED: [_pod_term(term) for term in required], _PREFERRED: weighted})


def _pod_term(term: PodTerm) -> Manifest:
    return {
        **pruned(topologyKey=term.topology_key, namespaces=list(term.namespaces)),
        **selector("labelSelector", term.selector),
        **selector("namespaceSelector", term.namespace_selector),
    }


def _spread(spread: Spread) -> Manifest:
    fields = pruned(
        topologyKey=spread.topology_key,
        maxSkew=spread.max_skew,
        whenUnsatisfiable="DoNotSchedule" if spread.is_required else "ScheduleAnyway",
        minDomains=None if spread.min_domains == 1 else spread.min_domains,
        matchLabelKeys=list(spread.match_label_keys),
        nodeAffinityPolicy=None if spread.honours_node_affinity else "Ignore",
        nodeTaintsPolicy="Honor" if spread.honours_taints else None,
    )
    return {**fields, **selector("labelSelector", spread.selector)}


def _policies(policies: Iterable[specs.LifecyclePolicy]) -> list[Manifest]:
    return [
        pruned(
            events=list(policy.events),
            exitCode=policy.exit_code,
            action=policy.action,
            timeout=None if policy.timeout is None else go_duration(policy.timeout),
        )
        for policy in policies
    ]


def _owners(owner: specs.Owner | None) -> list[Manifest]:
    if owner is None:
        return []
    api_version = f"{owner.api_group}/v1".lstrip("/")
    return [pruned(apiVersion=api_version, kind=owner.kind, name=owner.name, uid=owner.uid, controller=True)]


def _job_marks(spec: specs.JobSpec | specs.PodGroupSpec) -> Manifest:
    marks = {
        "volcano.sh/sla-waiting-time": go_duration(spec.sla_waiting_time) if spec.sla_waiting_time else None,
        "volcano.sh/preemptable": None if spec.preemptable else "false",
    }
    return pruned(**marks)
