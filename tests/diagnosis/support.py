"""Two ways to put a case before the rules: a scenario with a history, and hand-written manifests."""

import yaml

from lahar.domain.instants import SECOND
from lahar.replay.diagnosis import Examination, available_rules
from tests.support import lahar_json

GPU = "nvidia.com/gpu"


def found(scenario, rule, after=0, grace=5):
    """The rule's findings, once the scenario has stood still for `after` more seconds."""
    examination = Examination(grace * SECOND, [rule])
    for event in scenario.events:
        examination.hear(event)
    findings = examination.findings(scenario.now + after * SECOND)
    assert {finding.verdict for finding in findings} <= set(available_rules()[rule].verdicts)
    return findings


def verdicts(scenario, rule, after=0, grace=5):
    return {finding.subject: finding.verdict for finding in found(scenario, rule, after, grace)}


def happen(scenario, event_type, name, **fields):
    """An event about a live object, now."""
    kind = event_type.model_construct(about=fields.get("about")).kind
    objects = scenario.cluster.objects(kind)
    return scenario.apply(event_type(**scenario.about(objects.get(name) or objects[f"ml/{name}"]), **fields))


def manifest(kind, name, namespace=None, metadata=(), **parts):
    versions = {"PriorityClass": "scheduling.k8s.io/v1", "Job": "batch.volcano.sh/v1alpha1", "Node": "v1", "Pod": "v1"}
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **dict(metadata)}
    return {
        "apiVersion": versions.get(kind, "scheduling.volcano.sh/v1beta1"),
        "kind": kind,
        "metadata": metadata,
        **parts,
    }


def a_node(name, gpu=8, **spec):
    return manifest(
        "Node", name, spec=spec, status={"allocatable": {"cpu": 64, "memory": "256Gi", "pods": 110, GPU: gpu}}
    )


def a_queue(name, allocated=None, **spec):
    status = {} if allocated is None else {"status": {"state": "Open", "allocated": {GPU: allocated}}}
    return manifest("Queue", name, spec={"weight": 1, **spec}, **status)


def a_class(name, value):
    return manifest("PriorityClass", name, value=value)


def a_group(name, minimum=1, queue="default", phase=None, metadata=(), namespace="ml", **spec):
    status = {"status": {"phase": phase}} if phase else {}
    return manifest(
        "PodGroup", name, namespace, metadata, spec={"minMember": minimum, "queue": queue, **spec}, **status
    )


def a_pod(name, group, gpu=4, on=None, phase=None, metadata=(), annotations=(), **spec):
    metadata = {"annotations": {"scheduling.k8s.io/group-name": group, **dict(annotations)}, **dict(metadata)}
    containers = [{"name": "main", "resources": {"requests": {GPU: gpu}}}]
    spec = {"schedulerName": "volcano", "containers": containers, **({"nodeName": on} if on else {}), **spec}
    return manifest("Pod", name, "ml", metadata, spec=spec, status={"phase": phase or ("Running" if on else "Pending")})


def a_job(name, pods=1, gpu=4, on=None, minimum=None, metadata=(), pod=(), **group):
    """A PodGroup and its pods, which all run on one node or all wait."""
    group = {"phase": "Running" if on else "Inqueue", **group}
    return [
        a_group(name, pods if minimum is None else minimum, metadata=metadata, **group),
        *(a_pod(f"{name}-{index}", name, gpu, on, metadata=metadata, **dict(pod)) for index in range(pods)),
    ]


def a_vcjob(name, pods=1, gpu=4, phase=None, pod=(), **spec):
    """As submitted: its controller has made no PodGroup and no pods of it."""
    template = {"spec": {"containers": [{"name": "main", "resources": {"limits": {GPU: gpu}}}], **dict(pod)}}
    status = {"status": {"state": {"phase": phase}}} if phase else {}
    tasks = [{"name": "w", "replicas": pods, "template": template}]
    return manifest("Job", name, "ml", spec={"tasks": tasks, **spec}, **status)


def evict_events(pod, count):
    """What `kubectl get events` keeps of that many pods of one name, evicted a minute apart."""
    return [
        {
            **manifest("Event", f"{pod}.{n}", "ml"),
            "apiVersion": "v1",
            "involvedObject": {"kind": "Pod", "namespace": "ml", "name": pod, "uid": f"uid-{n}"},
            "reason": "Evict",
            "message": "Pod is evicted, because of preempt",
            "source": {"component": "volcano"},
            "lastTimestamp": f"2026-03-14T09:{10 + n}:00Z",
        }
        for n in range(count)
    ]


def a_config(actions="enqueue, allocate, backfill", without=(), **changes):
    """The installed default. Keywords add keys to a plugin's entry."""
    silent = {"enablePreemptable": False}
    keys = {"gang": silent, "drf": silent, **changes}
    tiers = (["priority", "gang", "conformance"], ["overcommit", "drf", "predicates", "proportion", "nodeorder"])
    entries = [[{"name": name, **keys.get(name, {})} for name in tier if name not in without] for tier in tiers]
    return {"actions": actions, "tiers": [{"plugins": tier} for tier in entries]}


def replayed(folder, *documents):
    """What `lahar replay` says of these documents in one file, with no List around them."""
    flat = [each for document in documents for each in (document if isinstance(document, list) else [document])]
    path = folder / f"{len(list(folder.iterdir()))}.yaml"
    path.write_text(yaml.safe_dump_all(flat))
    return lahar_json("replay", path, "--log", path.with_suffix(".db"))


def of(result, rule):
    return [finding for finding in result["findings"] if finding["rule"] == rule]


def judged(result, rule):
    return {finding["subject"]: finding["verdict"] for finding in of(result, rule)}


def unchecked(result):
    return {entry["rule"] for entry in result["unchecked"]}


CLASSES = [a_class("low", 10), a_class("high", 1000)]
PREEMPT = "enqueue, allocate, preempt, backfill"
RECLAIM = "enqueue, allocate, reclaim, backfill"


def created(minute):
    return {"creationTimestamp": f"2026-03-14T09:{minute:02}:00Z"}
