"""Reading manifests as the steps of a workload."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from lahar.domain.cluster import Cluster
from lahar.domain.controllers import derive_workload
from lahar.domain.errors import InputError
from lahar.domain.events.workload import WorkloadShown
from lahar.domain.identity import Kind
from lahar.domain.instants import EPOCH, SECOND, Duration
from lahar.domain.job_rules import FINISHED, POLICY_ACTIONS, POLICY_EVENTS, all_policies
from lahar.domain.specs import VOLCANO, JobSpec, PodSpec
from lahar.domain.volumes import VolumeClaimStatus, VolumeStatus
from lahar.evidence.kubernetes.config import read_config
from lahar.evidence.kubernetes.fields import Json, boolean, entries, mapping, optional_integer, text
from lahar.evidence.kubernetes.objects import Version, kind_of, qualified, read_object
from lahar.evidence.kubernetes.workloads import read_workload
from lahar.evidence.records import ObjectRecord
from lahar.simulation import workload
from lahar.simulation.formats import annotations as marks
from lahar.simulation.workload import VERBS, Action, Apply, Delete, IssueCommand, Run, TimedAction

SCHEDULER_KIND = "Scheduler"
"""Not a Kubernetes kind: it gives `lahar/action: crash` something to be about."""

_AS_NEW = (VolumeClaimStatus(phase="Pending"), VolumeStatus(phase="Available"))
_MOST_REPLICAS = 1_000_000
_FIXTURES = ("priorityclass", "queue", "node")
_PLAIN_VERBS: Mapping[Kind, tuple[str, ...]] = {"pod": ("finish", "fail-bind"), "node": ("drain",)}


class Manifests(NamedTuple):
    steps: list[TimedAction]
    ignored_kinds: list[str]


def read_manifests(records: Sequence[ObjectRecord]) -> Manifests:
    """Raises InputError."""
    reader = _Reader(_lent_to_controllers(records))
    # Groups come first only to lend their annotations to their pods. The steps keep the order of the files.
    groups_first = sorted(enumerate(records), key=lambda item: kind_of(item[1].value) != "podgroup")
    steps: list[list[TimedAction]] = [[] for _ in records]
    for index, record in groups_first:
        try:
            steps[index] = list(reader.steps(record))
        except ValueError as error:
            raise InputError(record.place.file, record.place.line, str(error)) from None
    flat = workload.in_order(step for of_record in steps for step in of_record)
    return Manifests(_fixtures_first(_in_virtual_time(flat)), sorted(reader.ignored_kinds))


def _lent_to_controllers(records: Sequence[ObjectRecord]) -> Cluster:
    """The TrainingRuntimes, wherever they stand. One that is invalid is reported in its turn."""
    known = Cluster()
    for record in records:
        with suppress(ValueError):
            if str(record.value.get("kind")).endswith("TrainingRuntime") and (shown := read_workload(record.value)):
                known.apply(WorkloadShown(uid=shown.name, name=shown.name, occurred_at=EPOCH, spec=shown.spec))
    return known


class _Reader:
    def __init__(self, known: Cluster) -> None:
        self._known = known
        self.ignored_kinds: set[str] = set()
        self._group_marks: dict[str, list[tuple[Duration, Json]]] = {}
        """Of each copy of a PodGroup, with its time."""
        self._generated: Counter[str] = Counter()

    def steps(self, record: ObjectRecord) -> Iterator[TimedAction]:
        own = marks.own_annotations(record.value)
        is_race = boolean(own, marks.MID_CYCLE)
        for after, action in self._plain_steps(record, own):
            yield TimedAction(after, workload.MidCycle(action) if is_race else action)

    def _plain_steps(self, record: ObjectRecord, own: Json) -> Iterator[TimedAction]:
        manifest = record.value
        after = marks.duration_in(own, marks.SUBMIT_AFTER)
        if marks.ACTION in own:
            yield TimedAction(after or 0, _action(manifest, own))
        elif policy := read_config(manifest):
            yield TimedAction(after or 0, workload.Configure(policy))
        elif kind_of(manifest) in workload.SIMULATED and (
            version := read_object(self._named(manifest), partial=record.partial)
        ):
            if version.spec is None:
                raise ValueError(f"{version.kind} {version.name} is not shown whole; a workload needs full manifests")
            if after is None:
                after = min(_template_times(manifest), default=0) if version.kind == "vcjob" else 0
            yield from (TimedAction(after, action) for action in self._actions(version, record, own, after))
            if (deleted_after := marks.duration_in(own, marks.DELETE_AFTER)) is not None:
                if deleted_after < after:
                    raise ValueError(f"{marks.DELETE_AFTER} counts from the start, and is before {marks.SUBMIT_AFTER}")
                yield TimedAction(deleted_after, Delete(version.kind, version.name))
        elif derived := list(self._derived(record, own)):
            yield from (TimedAction(after or 0, order) for order in derived)
            if (deleted_after := marks.duration_in(own, marks.DELETE_AFTER)) is not None:
                yield from (TimedAction(deleted_after, Delete(order.kind, order.name)) for order in derived)
        elif not str(manifest.get("kind")).endswith("TrainingRuntime"):
            self.ignored_kinds.add(" ".join(str(manifest.get(key, "")) for key in ("apiVersion", "kind")).strip()[:80])

    def _derived(self, record: ObjectRecord, own: Json) -> Iterator[Apply]:
        """A workload that was read from a cluster is left out, since such a dump has its pods too."""
        shown = read_workload(record.value)
        if not shown or shown.spec.state != "manifest":
            return
        run, source = marks.read_run(own, recreated=True), str(record.place)
        for gang in derive_workload(self._known, *shown):
            if gang.size > _MOST_REPLICAS:
                raise ValueError(
                    f"{shown.name} has {gang.size:,} replicas; a simulation takes up to {_MOST_REPLICAS:,}"
                )
            if gang.spec:
                yield Apply(gang.group, gang.spec, source=source)
            if gang.group:
                for name, spec in gang.pods():
                    yield Apply(name, spec.model_copy(update={"priority": None}), run, source=source)

    def _named(self, manifest: Json) -> Json:
        """Each manifest with a `generateName` is an object of its own."""
        metadata = mapping(manifest, "metadata")
        if metadata.get("name") or not (prefix := text(metadata, "generateName")):
            return manifest
        self._generated[prefix] += 1
        return {**manifest, "metadata": {**metadata, "name": f"{prefix}{self._generated[prefix]:05}"}}

    def _actions(self, version: Version, record: ObjectRecord, own: Json, after: Duration) -> Iterator[Action]:
        order = Apply(
            version.name, version.spec, uid=version.uid, created_at=version.created_at, source=str(record.place)
        )
        if version.kind == "pod":
            yield from self._pod(order, version, record.value, {**self._lent_to(version.spec, after), **own})
        elif version.kind == "vcjob":
            if not (version.status and version.status.phase in FINISHED):
                yield _job(order, version.spec, record.value, own)
        elif version.kind in ("pvc", "pv", "resourcequota"):
            yield replace(order, status=None if version.status in _AS_NEW else version.status)
        elif version.kind == "node" and version.spec.allocatable is None:
            raise ValueError(f"node {version.name} has no status.allocatable; give the whole manifest, with its size")
        elif version.kind == "resourceclaim":
            yield replace(order, status=version.status)
        else:
            yield replace(order, is_template=version.kind == "resourceclaimtemplate")
        if version.kind == "podgroup":
            marks.read_run(own)
            self._group_marks.setdefault(version.name, []).append((after, own))
        elif version.kind == "queue" and version.status:
            yield IssueCommand("queue", version.name, "open" if version.status.state == "Open" else "close")

    def _lent_to(self, pod: PodSpec, after: Duration) -> Json:
        """The annotations of its PodGroup as it stands when the pod comes, or as it first comes after the pod."""
        copies = sorted(self._group_marks.get(pod.group or "", ()), key=lambda copy: copy[0])
        standing = [own for time, own in copies if time <= after]
        return standing[-1] if standing else copies[0][1] if copies else {}

    def _pod(self, order: Apply, version: Version, manifest: Json, own: Json) -> Iterator[Action]:
        spec: PodSpec = version.spec
        state = version.status
        has_ended = state.phase in ("Succeeded", "Failed")
        if has_ended and not (state.node and spec.group in self._group_marks):
            return
        if not state.node and not text(mapping(manifest, "spec"), "schedulerName"):
            spec = spec.model_copy(update={"scheduler_name": VOLCANO})
        run = marks.read_run(own, recreated=is_controlled(spec))
        yield replace(order, spec=spec, run=run, node=state.node)
        if has_ended:
            yield workload.Finish(order.name, state.exit_code or int(state.phase == "Failed"))
        elif state.is_deleting:
            yield Delete("pod", order.name)


def is_controlled(spec: PodSpec) -> bool:
    """Whether, unless told otherwise, an evicted pod is taken to be replaced."""
    return spec.owner is not None and spec.owner.kind not in ("Node", "DaemonSet")


def _job(order: Apply, spec: JobSpec, manifest: Json, own: Json) -> Apply:
    total = sum(role.replicas for role in spec.roles)
    if total > _MOST_REPLICAS:
        raise ValueError(f"vcjob {order.name} has {total:,} replicas; a simulation takes up to {_MOST_REPLICAS:,}")
    if spec.min_available > total:
        raise ValueError(f"vcjob {order.name} has minAvailable {spec.min_available} and only {total} replicas")
    if len({role.name for role in spec.roles}) < len(spec.roles):
        raise ValueError(f"vcjob {order.name} has two tasks of one name")
    _check_policies(order.name, spec)
    runs: dict[str, Run] = {}
    for role, template in zip(spec.roles, _templates(manifest), strict=True):
        if of_template := marks.own_annotations(template):
            runs[role.name] = marks.read_run({**own, **of_template})
    seconds = optional_integer(mapping(manifest, "spec"), "ttlSecondsAfterFinished")
    time_to_live = None if seconds is None else min(max(seconds, 0), 2**31) * SECOND
    return replace(order, run=marks.read_run(own), runs=runs, time_to_live=time_to_live)


def _check_policies(job: str, spec: JobSpec) -> None:
    """As Volcano's webhook does. A misspelt policy would silently never fire."""
    for policy in all_policies(spec):
        words = [("event", event, POLICY_EVENTS) for event in policy.events]
        for noun, word, known in (*words, ("action", policy.action, POLICY_ACTIONS)):
            if word not in known:
                raise ValueError(f"vcjob {job}: a policy's {noun} is one of {', '.join(known)}, not {word[:60]!r}")


def _templates(job: Json) -> list[Json]:
    return [mapping(task, "template") for task in entries(mapping(job, "spec"), "tasks")]


def _template_times(job: Json) -> Iterator[Duration]:
    for template in _templates(job):
        if (after := marks.duration_in(marks.own_annotations(template), marks.SUBMIT_AFTER)) is not None:
            yield after


def _action(manifest: Json, own: Json) -> Action:
    verb, metadata = text(own, marks.ACTION), mapping(manifest, "metadata")
    if manifest.get("kind") == SCHEDULER_KIND and verb == "crash":
        return workload.CrashScheduler()
    if (kind := kind_of(manifest)) is None or not text(metadata, "name"):
        raise ValueError(f"{marks.ACTION} needs the kind and the name of a pod, job, queue, node or the like")
    name = qualified(kind, text(metadata, "namespace"), text(metadata, "name"))
    verbs = ("delete", *VERBS.get(kind, ()), *_PLAIN_VERBS.get(kind, ()))
    if verb not in verbs:
        raise ValueError(f"{marks.ACTION} of a {kind} is one of {', '.join(verbs)}, not {verb[:60]!r}")
    match verb:
        case "delete":
            return Delete(kind, name)
        case "finish":
            return workload.Finish(name, marks.count_in(own, marks.EXIT_CODE))
        case "fail-bind":
            return workload.FailBind(name)
        case "drain":
            return workload.Drain(name)
    return IssueCommand(kind, name, verb)


def _in_virtual_time(steps: list[TimedAction]) -> list[TimedAction]:
    """Objects from a dump keep their ages, which decide their order: the newest was created at the start."""
    newest = max((action.created_at or 0 for _, action in steps if isinstance(action, Apply)), default=0)
    return [
        TimedAction(
            after, replace(action, created_at=None if after else EPOCH - min(newest - action.created_at, EPOCH - 1))
        )
        if isinstance(action, Apply) and action.created_at
        else TimedAction(after, action)
        for after, action in steps
    ]


def _fixtures_first(steps: list[TimedAction]) -> list[TimedAction]:
    """The classes, queues and nodes of the first instant are there before any job, whichever file holds them."""
    seen: set[str] = set()
    fixtures: list[TimedAction] = []
    rest: list[TimedAction] = []
    for step in steps:
        action = step.action
        is_fixture = isinstance(action, Apply) and action.kind in _FIXTURES and action.name not in seen
        (fixtures if is_fixture and not step.after else rest).append(step)
        if isinstance(action, Delete | IssueCommand | workload.Drain):
            seen.add(action.name)
    return fixtures + rest
