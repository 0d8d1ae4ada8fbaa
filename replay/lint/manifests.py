"""What each document is, and what is wrong with it alone."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lahar.domain.controllers import KUBE_SCHEDULER
from lahar.domain.identity import Kind
from lahar.domain.policy import UnknownActionError, read_policy
from lahar.domain.specs import VOLCANO, PodSpec
from lahar.domain.spelling import spelling_of
from lahar.domain.units import listed
from lahar.domain.workloads import WorkloadSpec
from lahar.evidence.intake.yaml_values import BrokenYaml
from lahar.evidence.kubernetes.objects import kind_of, read_object
from lahar.evidence.kubernetes.workloads import is_workload, read_workload
from lahar.extensions import plugins_for
from lahar.replay.core.releases import Release
from lahar.replay.diagnosis.traps import slips
from lahar.replay.lint.documents import PLACEHOLDER, FieldPath, LinedDocument, spell_path
from lahar.replay.lint.fields import FieldCheck, is_volcano
from lahar.replay.lint.problems import Problem
from lahar.replay.lint.schemas import SCHEMAS
from lahar.replay.lint.validation import refusals

JOBS: tuple[Kind, ...] = ("vcjob", "podgroup", "pod", "workload")

_OWN_KINDS = {kind: api for api, kind in SCHEMAS if "volcano" in api or kind == "PriorityClass"}
_CONTEXT: tuple[Kind, ...] = ("node", "hypernode", "resourcequota", "deviceclass")
_CONFIG = re.compile(r"\bactions\W[^\n]*\b(?:allocate|enqueue)\b|\btiers\W+plugins\b")
_MARK = re.compile(r"volcano\.sh/|scheduling\.k8s\.io/group-name|^(schedulingPolicy|batchSchedulerOptions|volcano)$")


class Manifest(NamedTuple):
    document: LinedDocument
    kind: Kind
    name: str
    spec: Any
    """None if it cannot be relied on, so that one mistake is not reported again through all that depends on it."""

    @property
    def key(self) -> tuple[str, str]:
        return self.spec.kind if isinstance(self.spec, WorkloadSpec) else self.kind, self.name


@dataclass
class ManifestReader:
    release: Release
    offered: Collection[str] | None
    manifests: list[Manifest] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    templates: list[str] = field(default_factory=list)
    """The files with a placeholder where a number or a quantity should be."""
    checked: int = 0

    def read(self, document: LinedDocument, *, is_patch: bool) -> None:
        """A patch of kustomize is not a whole object, so only its fields are checked."""
        value = document.value
        if not isinstance(value, dict):
            return
        for path, text in _config_texts(document):
            try:
                self._read_config(document.embedded(path, text))
            except BrokenYaml as error:
                self.problems.append(broken(document.file, error))
        if "kind" not in value and _is_bare_config(value):
            self._read_config(document)
        elif slip := _of_api_version(document):
            self.checked += 1
            self.problems.append(slip)
        elif kind_of(value) in _CONTEXT:
            self._keep(document, [])
        elif _is_for_volcano(document):
            self._read_object(document, is_patch=is_patch)

    def _read_object(self, document: LinedDocument, *, is_patch: bool) -> None:
        value, check = document.value, FieldCheck(document, self.release, self.offered)
        schema = SCHEMAS.get((str(value.get("apiVersion")), value["kind"]))
        texts = ((path, each) for path, each in document.fields() if isinstance(each, str))
        unfilled = {document.line(path) for path, text in texts if PLACEHOLDER.search(text)}
        found = [*_repeats(document), *(check.whole(schema) if schema else check.parts())]
        self.checked += 1
        of_values = [each for each in found if each.line in unfilled and each.rule in ("invalid", "quantity")]
        self.problems += [each for each in found if each not in of_values]
        if of_values:
            self.templates.append(document.file)
        elif not is_patch:
            self._keep(document, found)

    def _keep(self, document: LinedDocument, found: list[Problem]) -> None:
        value = document.value
        try:
            if version := read_object(value):
                manifest = Manifest(document, version.kind, version.name, version.spec)
            elif workload := read_workload(value):
                manifest = Manifest(document, "workload", *workload)
            else:
                return
        except ValueError as error:
            if not found:
                self.problems.append(
                    document.problem("invalid", _named_in(document, error), f"{error}.", "Correct it.")
                )
            name = value["metadata"].get("name") if isinstance(value.get("metadata"), dict) else None
            if (kind := kind_of(value)) in ("queue", "priorityclass") and isinstance(name, str):
                self.manifests.append(Manifest(document, kind, name, None))
            return
        if manifest.spec or not found:
            self.problems += refusals(document, manifest.name, manifest.spec, self.release)
        if not _is_another_schedulers(manifest.spec):
            self.manifests.append(manifest)

    def _read_config(self, document: LinedDocument) -> None:
        self.checked += 1
        self.problems += _repeats(document)
        try:
            policy = read_policy(document.value)
        except UnknownActionError as error:
            policy = error.rest
        except ValueError as error:
            summary, remedy = f"Volcano would not load this config: {error}.", "Correct it."
            self.problems.append(document.problem("config-trap", _named_in(document, error), summary, remedy))
            return
        traps = list(slips(policy, plugins_for(policy), self.release))
        for trap in traps:
            problem = document.problem("config-trap", _path_of(document, trap.words), trap.summary, trap.remedy)
            (self.warnings if trap.may_be_meant else self.problems).append(problem)
        names = {("actions",), *(("tiers", option.name) for tier in policy.tiers for option in tier)}
        is_misspelt = any(trap.verdict == "defect" and trap.words in names for trap in traps)
        self.manifests.append(Manifest(document, "policy", "scheduler", None if is_misspelt else policy))


def broken(file: str, error: BrokenYaml) -> Problem:
    summary, remedy = f"This is not valid YAML: {error.cause}.", "Check the indentation, colons and quotes here."
    return Problem(rule="syntax", file=file, line=error.line, summary=summary, remedy=remedy)


def _repeats(document: LinedDocument) -> Iterator[Problem]:
    for key, first, last in document.repeats:
        summary = f"{key} was already given on line {first}, and only one of the two counts."
        yield Problem(rule="duplicate", file=document.file, line=last, summary=summary, remedy="Keep one.")


def _config_texts(document: LinedDocument) -> Iterator[tuple[FieldPath, str]]:
    """In a ConfigMap, or in the values of Volcano's Helm chart."""
    kind = document.value.get("kind")
    for path, text in document.fields() if kind in ("ConfigMap", None) else ():
        is_placed = path[0] == "data" if kind == "ConfigMap" else path[-1] == "scheduler_config_override"
        if is_placed and isinstance(text, str) and _CONFIG.search(text) and not PLACEHOLDER.search(text):
            yield path, text


def _is_bare_config(value: dict[str, Any]) -> bool:
    tiers = value["tiers"] if isinstance(value.get("tiers"), list) else ()
    has_plugins = any(isinstance(tier, dict) and "plugins" in tier for tier in tiers)
    return has_plugins or bool(_CONFIG.search(f"actions: {value.get('actions')}"))


def _of_api_version(document: LinedDocument) -> Problem | None:
    """A slip here would have the object pass for an unrelated one."""
    kind, api, spec = (document.value.get(key) for key in ("kind", "apiVersion", "spec"))
    found = spelling_of(kind, _OWN_KINDS) if isinstance(kind, str) else None
    if not (found and found.is_certain):
        served = [name for name, its_api in _OWN_KINDS.items() if its_api == api and VOLCANO in its_api]
        if not served or str(kind).endswith("List"):
            return None
        return document.problem("invalid", ("kind",), f"{api} has no kind {kind}.", f"Use {listed(served, 'or')}.")
    right, group = _OWN_KINDS[found.meant], str(api).partition("/")[0]
    alike = spelling_of(group, [right.partition("/")[0]])
    has_tasks = found.meant == "Job" and group == "batch" and isinstance(spec, dict) and "tasks" in spec
    is_meant = has_tasks or group.endswith("volcano.sh") or (alike and alike.is_certain)
    if not (is_meant or (api is None and "metadata" in document.value and "Job" not in found.meant)):
        return None
    if kind != found.meant:
        return document.problem("invalid", ("kind",), f"There is no kind {kind}.", f"Spell it {found.meant}.")
    summary = f"This {kind} is not served as {api}." if api else f"This {kind} has no apiVersion."
    return None if api == right else document.problem("invalid", ("apiVersion",), summary, f"Use apiVersion: {right}.")


def _is_for_volcano(document: LinedDocument) -> bool:
    value = document.value
    has_run = isinstance(status := value.get("status"), dict) and kind_of(value) == "pod" and status.get("phase")
    if has_run or not isinstance(value.get("kind"), str):
        return False
    if value.get("apiVersion") == _OWN_KINDS.get(value["kind"], ""):
        return True
    return (kind_of(value) == "pod" or is_workload(value)) and any(
        _MARK.search(key) or (isinstance(each, str) and re.search("(?i)sc?h", key) and _names_volcano(each))
        for (*_, key), each in document.fields()
        if isinstance(key, str)
    )


def _names_volcano(scheduler: str) -> bool:
    return VOLCANO in scheduler or is_volcano(scheduler)


def _is_another_schedulers(spec: object) -> bool:
    """It says nothing of queues or gangs either."""
    if isinstance(spec, WorkloadSpec):
        is_silent = not (spec.queue or spec.unread_queue or spec.kind == "TrainingRuntime")
        return is_silent and all(_is_another_schedulers(role.template) for role in spec.roles)
    return isinstance(spec, PodSpec) and spec.scheduler_name == KUBE_SCHEDULER and not spec.group


def _path_of(document: LinedDocument, words: tuple[str, ...]) -> FieldPath:
    """Each word is a key or an entry's name, within what the one before it found."""
    found: FieldPath = ()
    for word in words:
        for path, value in document.fields():
            is_entry = isinstance(value, dict) and value.get("name") == word
            if path[: len(found)] == found and (is_entry or word in (path[-1], spell_path(path))):
                found = path
                break
    return found or ("actions",)


def _named_in(document: LinedDocument, error: ValueError) -> FieldPath:
    """A reader's message names the field at fault."""
    words = re.findall(
        r"[\w./\[\]-]*[\w\]]", str(error).rpartition(": ")[2] if document.value.get("kind") else str(error)
    )
    named = (path for path, _ in document.fields() if spell_path(path) in words or path[-1] in words[:1])
    return next(named, ())
