"""Writing a workload as manifests that `simulate` reads back."""

from collections.abc import Iterable, Mapping
from typing import Any, assert_never

import ryaml

from lahar.domain.identity import Kind, bare_name, namespace_of
from lahar.domain.instants import SECOND
from lahar.domain.kinds import KINDS, NAMESPACED
from lahar.domain.policy import Policy
from lahar.domain.specs import JobSpec, PodSpec
from lahar.simulation import workload
from lahar.simulation.formats import annotations as marks
from lahar.simulation.formats.manifests import SCHEDULER_KIND, is_controlled
from lahar.simulation.formats.selector_writing import Manifest, pruned
from lahar.simulation.formats.spec_writing import body_of, config_of
from lahar.simulation.workload import Action, Apply, TimedAction


def workload_yaml(steps: Iterable[TimedAction], policy: Policy | None = None) -> str:
    """One document for the config and one for each step. A job's `runs` are written by role, not by pod."""
    documents = [config_of(policy)] if policy else []
    for after, action in steps:
        manifest = _manifest(action)
        if after:
            metadata = manifest["metadata"]
            metadata["annotations"] = {marks.SUBMIT_AFTER: marks.go_duration(after), **metadata.get("annotations", {})}
        documents.append(manifest)
    return "---\n".join(_yaml(document) for document in documents)


def _yaml(document: Manifest) -> str:
    return str(ryaml.dumps(document)).removeprefix("---\n").rstrip("\n") + "\n"


def _manifest(action: Action) -> Manifest:
    match action:
        case Apply():
            return _object(action)
        case workload.Delete(kind, name):
            return _head(kind, name, {marks.ACTION: "delete"})
        case workload.Finish(name, exit_code):
            return _head("pod", name, {marks.ACTION: "finish", **marks.write_run(workload.Run(exit_code=exit_code))})
        case workload.FailBind(name):
            return _head("pod", name, {marks.ACTION: "fail-bind"})
        case workload.Drain(name):
            return _head("node", name, {marks.ACTION: "drain"})
        case workload.IssueCommand(kind, name, verb):
            return _head(kind, name, {marks.ACTION: verb})
        case workload.Configure(policy):
            metadata = {"name": "volcano-scheduler-configmap", "namespace": "volcano-system"}
            data = {"volcano-scheduler.conf": _yaml(config_of(policy))}
            return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        case workload.MidCycle(inner):
            manifest = _manifest(inner)
            manifest["metadata"].setdefault("annotations", {})[marks.MID_CYCLE] = "true"
            return manifest
        case workload.CrashScheduler():
            crash = {"name": "volcano", "annotations": {marks.ACTION: "crash"}}
            return {"apiVersion": "lahar/v1", "kind": SCHEDULER_KIND, "metadata": crash}
    assert_never(action)


def _object(order: Apply) -> Manifest:
    spec, body = order.spec, body_of(order.spec)
    metadata = body.pop("metadata", {})
    run = marks.write_run(order.run, recreated=isinstance(spec, PodSpec) and is_controlled(spec))
    if order.is_template:
        body = {"spec": body}
    if order.node:
        body["spec"]["nodeName"] = order.node
    if isinstance(spec, JobSpec):
        if order.time_to_live is not None:
            body["spec"]["ttlSecondsAfterFinished"] = order.time_to_live // SECOND
        if order.runs:
            run = {}
            for role, task in zip(spec.roles, body["spec"]["tasks"], strict=True):
                template = task["template"].setdefault("metadata", {})
                template.setdefault("annotations", {}).update(marks.write_run(order.runs.get(role.name, order.run)))
    head = _head(order.kind, order.name, {**run, **metadata.pop("annotations", {})}, uid=order.uid, **metadata)
    return {**head, **body}


def _head(kind: Kind, name: str, annotations: Mapping[str, str], **more: Any) -> Manifest:
    names = {"name": bare_name(name), "namespace": namespace_of(name)} if kind in NAMESPACED else {"name": name}
    return {
        "apiVersion": KINDS[kind].api_version,
        "kind": KINDS[kind].name,
        "metadata": pruned(**names, annotations=dict(annotations), **more),
    }
