"""Fields that are each well formed, and that Kubernetes or Volcano's webhook refuses together."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from lahar.domain.admission import SYSTEM_CLASSES
from lahar.domain.invariants import capability_excess
from lahar.domain.quantities import format_quantity, parse_amount
from lahar.domain.specs import JobSpec, PriorityClassSpec, QueueSpec
from lahar.domain.units import describe_amount, figure, listed
from lahar.replay.core.releases import Release
from lahar.replay.lint.documents import FieldPath, LinedDocument
from lahar.replay.lint.problems import Problem

_HIGHEST_PRIORITY = 1_000_000_000

_Refusal = tuple[FieldPath, str, str]


def refusals(document: LinedDocument, name: str, spec: object, release: Release) -> Iterator[Problem]:
    found = [*_above_limits(document)]
    if isinstance(spec, JobSpec):
        found += _of_job(spec)
    elif isinstance(spec, QueueSpec):
        found += _of_queue(name, spec, release)
    elif isinstance(spec, PriorityClassSpec) and name not in SYSTEM_CLASSES:
        found += _of_class(name, spec)
    elif document.value["kind"] == "Job" and spec is None:
        found.append((("spec",), f"Job {name} has no tasks.", "Give it at least one, under spec.tasks."))
    return (document.problem("invalid", *each) for each in found)


def _above_limits(document: LinedDocument) -> Iterator[_Refusal]:
    for path, value in document.fields():
        if path[-1] == "resources" and isinstance(value, dict) and isinstance(value.get("requests"), dict):
            for name, asked in value["requests"].items():
                with suppress(ValueError, KeyError, TypeError):
                    limit = value["limits"][name]
                    gap = parse_amount(name, asked) - parse_amount(name, limit)
                    if gap > 0 or (gap and "/" in name and "kubernetes.io/" not in name):
                        remedy = "Make them equal." if "/" in name else "Lower the request, or raise the limit."
                        yield (
                            (*path, "requests", name),
                            f"{name} has a request of {asked} and a limit of {limit}.",
                            remedy,
                        )


def _of_job(spec: JobSpec) -> Iterator[_Refusal]:
    names = Counter(role.name for role in spec.roles)
    for index, role in enumerate(spec.roles):
        path, task = ("spec", "tasks", index), f"Task {role.name}"
        if role.name in (each.name for each in spec.roles[:index]):
            yield (*path, "name"), f"{names[role.name]} tasks are called {role.name}.", "Give each its own name."
        if role.min_available > role.replicas:
            summary = f"{task} needs {role.min_available} pods, and has only {role.replicas} replicas."
            yield (*path, "minAvailable"), summary, f"Lower minAvailable to {role.replicas}, or add replicas."
        for other in (each for each in role.depends_on if each not in names):
            yield (
                (*path, "dependsOn"),
                f"{task} depends on {other}, which is no task.",
                f"Name {listed([*names], 'or')}.",
            )
        if role.partitions and role.replicas % max(role.partitions.size, 1):
            summary = f"{task} has {role.replicas} replicas, in partitions of {role.partitions.size}."
            yield (*path, "replicas"), summary, "Set replicas to totalPartitions times partitionSize."
    try:
        TopologicalSorter({role.name: role.depends_on for role in spec.roles}).prepare()
    except CycleError as error:
        circle = listed(sorted(set(error.args[1])))
        yield ("spec", "tasks"), f"The dependsOn of {circle} goes round in a circle.", "Remove one of those."
    owners: dict[FieldPath, JobSpec | object] = {("spec",): spec}
    owners |= {("spec", "tasks", index): role for index, role in enumerate(spec.roles)}
    for place, owner in owners.items():
        for index, policy in enumerate(getattr(owner, "policies", ())):
            if bool(policy.events) == (policy.exit_code is not None) or policy.exit_code == 0:
                summary = "A policy needs either events or an exitCode other than 0."
                yield (*place, "policies", index), summary, "Give it just one of the two."


def _of_queue(name: str, spec: QueueSpec, release: Release) -> Iterator[_Refusal]:
    for resource in capability_excess(spec.deserved, spec):
        deserved, cap = describe_amount(resource, spec.deserved[resource]), figure(resource, spec.capability[resource])
        summary = f"Queue {name} deserves {deserved}, and its capability is {cap}."
        yield ("spec", "deserved", resource), summary, "Lower deserved, or raise the capability."
    needs_deserved = not release.may_be(None, "1.15")
    for resource, amount in spec.guarantee.items():
        if amount > spec.deserved.get(resource, 0 if needs_deserved else amount):
            deserved = figure(resource, spec.deserved[resource]) if resource in spec.deserved else "unset"
            yield (
                ("spec", "guarantee", "resource", resource),
                f"Queue {name} is guaranteed {describe_amount(resource, amount)}, and its deserved is {deserved}."
                " Volcano refuses a guarantee above deserved.",
                f"Set {resource} in spec.deserved to at least {format_quantity(resource, amount)}.",
            )


def _of_class(name: str, spec: PriorityClassSpec) -> Iterator[_Refusal]:
    if spec.value > _HIGHEST_PRIORITY:
        yield ("value",), f"Values above {_HIGHEST_PRIORITY:,} are kept for Kubernetes' own classes.", "Lower it."
    if name.startswith("system-"):
        yield ("metadata", "name"), "Names that begin with system- are kept for Kubernetes' own classes.", "Rename it."
