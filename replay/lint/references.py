"""Queues, PriorityClasses and PodGroups that a manifest names, and that are absent or cannot serve it."""

import re
from collections.abc import Collection, Iterator

from lahar.domain.aggregates.queue import ROOT
from lahar.domain.identity import Kind, bare_name
from lahar.domain.invariants import capability_excess
from lahar.domain.kinds import KINDS
from lahar.domain.references import BUILT_IN, references
from lahar.domain.specs import QueueSpec
from lahar.domain.spelling import spelling_of
from lahar.domain.units import describe_amount, figure, some_of
from lahar.replay.faults.state_triggers import own_ancestor
from lahar.replay.lint.documents import PLACEHOLDER, FieldPath, LinedDocument
from lahar.replay.lint.drafts import Draft
from lahar.replay.lint.manifests import Manifest
from lahar.replay.lint.problems import Problem

_NAMING = {"queue": "queue|parent", "priorityclass": "priority.?class", "podgroup": "group-name"}


def check_references(draft: Draft) -> Iterator[Problem]:
    known: dict[Kind, set[str]] = {
        kind: {*draft.real.objects(kind), *(each.name for each in draft.manifests if each.kind == kind)}
        | {name for sort, name in BUILT_IN if sort == kind}
        for kind in ("queue", "priorityclass", "podgroup")
    }
    for manifest in draft.manifests:
        for kind, name in dict.fromkeys(references(manifest.name, manifest.spec)):
            if name not in known[kind] and not PLACEHOLDER.search(name):
                yield from _missing(draft, manifest.document, kind, name, known[kind])
            elif kind == "queue" and manifest.kind != "queue":
                yield from _unusable(draft, manifest, name)
        if isinstance(manifest.spec, QueueSpec):
            yield from _above_ancestors(draft, manifest)
    for sign in own_ancestor(draft.replayer.cluster):
        if circular := draft.by_subject.get(sign.subject):
            summary = f"Queue {circular.name} is its own ancestor."
            yield circular.document.problem("invalid", ("spec", "parent"), summary, "Name another parent.")
    yield from _second_default(draft)


def _missing(draft: Draft, document: LinedDocument, kind: Kind, name: str, known: Collection[str]) -> Iterator[Problem]:
    noun, spelling = KINDS[kind].name, spelling_of(name, sorted(known))
    is_listed = any(each.coverage.covers(kind, "complete") for each in (draft.real, draft.replayer.cluster))
    if is_listed:
        summary = f"Neither the cluster nor these files have a {noun} {name}."
        others = "" if kind == "podgroup" else f", or name one that exists: {some_of(sorted(known), 6)}"
        remedy = f"Spell it {bare_name(spelling.meant)}, or create it." if spelling else f"Create it{others}."
    elif spelling and spelling.is_certain and not _are_siblings(name, spelling.meant):
        summary = f"These files have no {noun} {name}, but they have {spelling.meant}."
        remedy = f"Spell it {bare_name(spelling.meant)}. If both exist, give the cluster with --cluster."
    else:
        return
    for path in _paths_naming(document, kind, name):
        yield document.problem("missing-reference", path, summary, remedy)


def _are_siblings(one: str, other: str) -> bool:
    """Such as team-a and team-b, or a100 and h100: one slip apart, and both meant."""
    parts = set(re.findall(r"[a-zA-Z]+|\d+", one)) ^ set(re.findall(r"[a-zA-Z]+|\d+", other))
    is_one_letter_swapped = (
        len(one) == len(other) and sorted(one) != sorted(other) and (one[0], one[-1]) != (other[0], other[-1])
    )
    return bool(parts) and (is_one_letter_swapped or any(len(part) < 3 or part.isdigit() for part in parts))


def _paths_naming(document: LinedDocument, kind: Kind, name: str) -> list[FieldPath]:
    fields = (path for path, value in document.fields() if value == bare_name(name))
    return [path for path in fields if re.search(_NAMING[kind], str(path[-1]), re.IGNORECASE)] or [("spec",)]


def _unusable(draft: Draft, manifest: Manifest, name: str) -> Iterator[Problem]:
    queues, document = draft.replayer.cluster.queues, manifest.document
    children = [each for each, queue in queues.items() if queue.spec and queue.spec.parent == name]
    if name in queues and queues[name].reported.state in ("Closed", "Closing"):
        summary = f"Queue {name} is {queues[name].reported.state}, so it takes no job."
        remedy = "Open it, or name another queue."
    elif (children or name == ROOT) and draft.replayer.release.may_be("1.11", None):
        summary = f"Queue {name} is a parent, and only a queue without children takes jobs."
        remedy = f"Name one of its children: {some_of(children)}." if children else "Name another queue."
    else:
        return
    yield document.problem("invalid", _paths_naming(document, "queue", name)[0], summary, remedy)


def _above_ancestors(draft: Draft, manifest: Manifest) -> Iterator[Problem]:
    """Either end of the pair may be the one that these files change."""
    cluster, name = draft.replayer.cluster, manifest.name
    pairs = [(name, parent) for parent in cluster.ancestors(name)]
    pairs += [
        (each, name)
        for each in cluster.queues
        if f"queue/{each}" not in draft.by_subject and name in cluster.ancestors(each)
    ]
    for child, parent in pairs:
        own, theirs = cluster.queues[child].spec, cluster.queues[parent].spec if parent in cluster.queues else None
        if own is None or theirs is None or parent == ROOT:
            continue
        for resource in capability_excess(own.capability, theirs):
            summary = (
                f"Queue {child} is capped at {describe_amount(resource, own.capability[resource])},"
                f" above the {figure(resource, theirs.capability[resource])} of its ancestor {parent}."
            )
            remedy = f"Lower the capability of {child}, or raise that of {parent}."
            yield manifest.document.problem("invalid", ("spec", "capability", resource), summary, remedy)


def _second_default(draft: Draft) -> Iterator[Problem]:
    classes = sorted(draft.replayer.cluster.priority_classes.values(), key=lambda each: each.position)
    defaults = [each.name for each in classes if each.spec and each.spec.global_default]
    for name in defaults[1:]:
        if manifest := draft.by_subject.get(f"priorityclass/{name}"):
            summary = f"PriorityClass {defaults[0]} is the global default already."
            yield manifest.document.problem("invalid", ("globalDefault",), summary, "Keep it on one of the two.")
