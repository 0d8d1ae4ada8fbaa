"""Manifests as people paste them into a ticket."""

import json

from lahar.replay.incident import replay_incident
from lahar.store.log import Log

GPU = "nvidia.com/gpu"
QUEUE = "scheduling.volcano.sh/queue-name"


def manifest(api_version, kind, name, spec=None, *, metadata=None, **fields):
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, **(metadata or {})},
        "spec": spec,
        **fields,
    }


def template(cpu=1, *, gpu=0, queue=None, **spec):
    requests = {"cpu": str(cpu), **({GPU: gpu} if gpu else {})}
    annotations = {QUEUE: queue} if queue else {}
    return {
        "metadata": {"annotations": annotations},
        "spec": {"containers": [{"resources": {"requests": requests}}], **spec},
    }


def vcjob(name, cpu, *, pods=1, gpu=0, queue="team", minimum=None, priority=None):
    task = {"name": "run", "replicas": pods, "template": template(cpu, gpu=gpu)}
    spec = {"queue": queue, "minAvailable": minimum or pods, "priorityClassName": priority, "tasks": [task]}
    return manifest("batch.volcano.sh/v1alpha1", "Job", name, spec)


def deployment(name, pod, replicas=1, kind="Deployment", **annotations):
    return manifest(
        "apps/v1", kind, name, {"replicas": replicas, "template": pod}, metadata={"annotations": annotations}
    )


def queue(name="team", *, holds=None, **spec):
    status = {"status": {"state": "Open", "allocated": {"cpu": str(holds)}}} if holds is not None else {}
    return manifest("scheduling.volcano.sh/v1beta1", "Queue", name, {"weight": 1, **spec}, **status)


def priority_class(name, value):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)


def config(actions, *tiers):
    """A plugin is a name, or a name with its switches."""
    plugins = [[{"name": each} if isinstance(each, str) else each for each in tier] for tier in tiers]
    text = json.dumps({"actions": actions, "tiers": [{"plugins": tier} for tier in plugins]})
    return manifest("v1", "ConfigMap", "volcano-scheduler-configmap", data={"volcano-scheduler.conf": text})


def ticket(*parts):
    blocks = (each if isinstance(each, str) else f"```\n{json.dumps(each)}\n```" for each in parts)
    return "\n\n".join(blocks) + "\n"


def answer(folder, *parts):
    (path := folder / "ticket.md").write_text(ticket(*parts))
    with Log.temporary() as log:
        return replay_incident([path], log)
