"""`lahar lint`: each file alone, and then all of them on the cluster."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from lahar.domain.cluster import Cluster
from lahar.domain.errors import InputError, LaharError
from lahar.domain.policy import Policy
from lahar.domain.units import listed
from lahar.evidence.intake.sources import Location, rereadable
from lahar.evidence.kubernetes.objects import kind_of
from lahar.replay.core.recording import Recording
from lahar.replay.core.releases import UNKNOWN_RELEASE, Release, named_release, release_of
from lahar.replay.diagnosis.examination import Examination
from lahar.replay.diagnosis.findings import Finding
from lahar.replay.diagnosis.rules.config_trap import ConfigTrap
from lahar.replay.diagnosis.rules.guarantee_taken import GuaranteeTaken
from lahar.replay.diagnosis.rules.known_fault import KnownFault
from lahar.replay.diagnosis.rules.other_scheduler import OtherScheduler
from lahar.replay.diagnosis.rules.unfundable_guarantee import UnfundableGuarantee
from lahar.replay.diagnosis.rules.workload_mismatch import WorkloadMismatch
from lahar.replay.diagnosis.rules.wrong_eviction import WrongEviction
from lahar.replay.diagnosis.traps import Trap, unmet
from lahar.replay.lint.documents import LinedDocument
from lahar.replay.lint.drafts import Draft, alternatives
from lahar.replay.lint.files import TEMPLATE, LintedFiles
from lahar.replay.lint.fitting import MINIMUM, Fitting
from lahar.replay.lint.manifests import JOBS, Manifest, ManifestReader
from lahar.replay.lint.problems import CHECKS, LintResult, Problem, SkippedFile
from lahar.replay.lint.references import check_references
from lahar.store.log import Log

_NODE_SIZES = (("status", "allocatable"), ("status", "capacity"))


class _UnmetRequirement(ConfigTrap):
    """The slips of a config are found when it is read, where their lines are known."""

    def traps(self, policy: Policy) -> Iterator[Trap]:
        found = unmet(policy, self.scene.replayer.plugins, self.requirements)
        return (trap for trap in found if not trap.may_be_meant)


_RULES = {
    _UnmetRequirement: ("actions",),
    UnfundableGuarantee: ("guarantee",),
    GuaranteeTaken: ("guarantee",),
    WorkloadMismatch: MINIMUM,
    OtherScheduler: ("schedulerName", "containers"),
    WrongEviction: ("tiers",),
    KnownFault: ("tiers",),
}
"""Those that need no history, each with the fields to point at."""

RULE_NAMES = (*CHECKS, *(rule.name for rule in _RULES))


def lint(
    paths: Sequence[Location],
    cluster: Recording | Sequence[Location] = (),
    volcano_version: str | None = None,
    ignore: Collection[str] = (),
    config: str | Path | None = None,
) -> LintResult:
    """Check manifests and scheduler configs before they are applied. Nothing is written.

    `cluster` is a log, or the files of a snapshot. The manifests replace its objects of the same names. `config`
    is checked too, and is in force whatever other config there is.
    """
    if unknown := sorted(set(ignore) - set(RULE_NAMES)):
        raise LaharError(f"There is no rule {unknown[0]} to ignore. The rules are {listed(sorted(RULE_NAMES))}.")
    release = named_release(volcano_version) if volcano_version else UNKNOWN_RELEASE
    paths = [*paths, config] if config else paths
    with rereadable(paths) as sources:
        files = LintedFiles(sources, paths)
        real, shown = _real_cluster(cluster if isinstance(cluster, Recording) else [*cluster, *files.snapshots])
    release = release if volcano_version else shown
    reader = ManifestReader(release, _offered(real, files.documents))
    patches = files.patches()
    for document in files.documents:
        reader.read(document, is_patch=Path(document.file).resolve() in patches)
    problems, warnings = [*files.problems, *reader.problems, *_twins(reader.manifests)], reader.warnings
    applied = reader.manifests
    if config:
        applied = [
            each
            for each in applied
            if each.kind != "policy" or Path(each.document.file).resolve() == Path(config).resolve()
        ]
        if not (problems or any(each.kind == "policy" for each in applied)):
            raise InputError(str(config), None, "this holds no scheduler config, which has `actions` and `tiers`")
    drafts = [Draft(manifests, real, release) for manifests in alternatives(applied)]
    for draft in drafts:
        problems += [*check_references(draft), *Fitting(draft).problems()]
        for finding, problem in _findings(draft):
            is_passing = finding.rule == GuaranteeTaken.name
            is_unsure = finding.rule == KnownFault.name and finding.verdict != "defect"
            (warnings if is_passing or is_unsure else problems).append(problem)
    return LintResult(
        problems=files.heeded(problems, ignore),
        warnings=files.heeded(warnings, ignore),
        objects=reader.checked,
        release=str(release) if release.is_known else None,
        skipped=(
            *files.skipped,
            *(SkippedFile(file=each, reason=TEMPLATE) for each in dict.fromkeys(reader.templates)),
        ),
        unchecked=tuple(_unchecked(drafts, release)),
    )


def _real_cluster(evidence: Recording | Sequence[Location]) -> tuple[Cluster, Release]:
    if isinstance(evidence, Recording):
        return evidence.state(), release_of(evidence)
    if not evidence:
        return Cluster(), UNKNOWN_RELEASE
    from lahar.replay.importing.importer import import_evidence

    with Log.temporary() as log:
        import_evidence(evidence, log)
        with Recording(log) as recording:
            return _real_cluster(recording)


def _offered(real: Cluster, documents: Sequence[LinedDocument]) -> set[str] | None:
    """The resources that some node or DeviceClass offers. None unless all the nodes are known."""
    nodes = [each for each in documents if isinstance(each.value, dict) and kind_of(each.value) == "node"]
    names = {str(path[-1]) for each in nodes for path, _ in each.fields() if path[:2] in _NODE_SIZES and path[2:]}
    if real.coverage.covers("node", "complete"):
        names.update(name for node in real.nodes.values() for name in (*(node.allocatable or {}), *node.spec.unhealthy))
    by_claims = (each.spec.extended_resource for each in real.device_classes.values() if each.spec)
    return {*names, *filter(None, by_claims)} if names else None


def _twins(manifests: Iterable[Manifest]) -> Iterator[Problem]:
    """Within one file. Different files may be meant for different clusters."""
    first: dict[tuple[object, ...], Manifest] = {}
    for each in manifests:
        document, earlier = each.document, first.setdefault((each.document.file, each.key), each)
        if each.kind != "policy" and each.spec != earlier.spec and "name" in document.value["metadata"]:
            summary = f"{document.value['kind']} {each.name} is also defined on line {earlier.document.line(())}."
            yield document.problem("duplicate", ("metadata", "name"), summary, "Rename one, or keep one.")


def _findings(draft: Draft) -> Iterator[tuple[Finding, Problem]]:
    """What the cluster has wrong already is no fault of these files."""
    rules = [rule for rule in _RULES if rule is not KnownFault or draft.replayer.release.is_known]
    examination = Examination(rules=rules)
    for event in draft.events:
        examination.hear(event)
    keys = {rule.name: fields for rule, fields in _RULES.items()}
    for finding in examination.findings():
        cited = [draft.by_position[each] for each in reversed(finding.evidence) if each in draft.by_position]
        if finding.rule == WrongEviction.name:
            cited += [each for each in draft.manifests if each.kind in JOBS and each.name in finding.summary]
        own = draft.by_subject.get(finding.subject)
        if manifest := own if own and own in cited else next(iter(cited), None):
            path = manifest.document.find(*keys[finding.rule])
            yield finding, manifest.document.problem(finding.rule, path, finding.summary, finding.change)


def _unchecked(drafts: Sequence[Draft], release: Release) -> Iterator[str]:
    if not drafts:
        return
    coverage = drafts[0].replayer.cluster.coverage
    needs = {
        "whether the queues that are named exist": coverage.covers("queue", "complete"),
        "whether the PriorityClasses that are named exist": coverage.covers("priorityclass", "complete"),
        "whether the nodes have the resources and the room": coverage.covers("node", "complete"),
        "the fields and known faults of your release": release.is_known,
    }
    yield from (what for what, is_met in needs.items() if not is_met)
