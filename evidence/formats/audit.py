"""The API server's audit log, at any level."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from http import HTTPStatus
from typing import Any, NamedTuple

from lahar.domain.identity import Kind
from lahar.domain.instants import Instant, parse_instant
from lahar.domain.kinds import KINDS
from lahar.evidence import releases
from lahar.evidence.formats.configs import config_in
from lahar.evidence.formats.failures import read_refusal
from lahar.evidence.formats.notices import read_notice
from lahar.evidence.formats.objects import note_image
from lahar.evidence.intake.json_values import load_json
from lahar.evidence.intake.limits import LimitError
from lahar.evidence.kubernetes.fields import NOTHING, Json, entries, integer, lenient_integer, mapping, text, words
from lahar.evidence.kubernetes.objects import Version, qualified, read_object
from lahar.evidence.kubernetes.patches import read_patch
from lahar.evidence.kubernetes.volcano import read_group_status
from lahar.evidence.observations import Act, Failure, Observation
from lahar.evidence.records import TRUNCATED, AuditRecord, Tally
from lahar.evidence.survey import CollectionDelete, Survey, is_named_as_scheduler

_RESOURCES = {(group, row.resource): kind for kind, row in KINDS.items() for group in row.groups}
# A query may have left the group out, and the core group has no resources of these names.
_RESOURCES |= {("", resource): _RESOURCES["scheduling.volcano.sh", resource] for resource in ("podgroups", "queues")}
_WRITES = ("create", "update", "patch", "delete", "deletecollection")
_SUBRESOURCES = ("", "status", "binding", "eviction", "resize")
_POD_NAME = "authentication.kubernetes.io/pod-name"
_NAMESPACE_CONTROLLER = "system:serviceaccount:kube-system:namespace-controller"
_UNKNOWN_REACH = "a deletecollection does not show which objects it deleted, so they are taken to be still there"
_REMEMBERED_NOTICES = 20_000


class _Request(NamedTuple):
    """One completed request about a kind that we model."""

    kind: Kind
    namespace: str
    name: str
    verb: str
    subresource: str
    reference: Json
    sent: Any
    answer: Json
    source: str
    at: Instant
    actor: str | None
    entry: Json

    def saw(self, act: Act, version: Version | None = None, detail: object = None, uid: str = "") -> Observation:
        name = version.name if version else qualified(self.kind, self.namespace, self.name)
        uid = (version and version.uid) or uid or text(self.reference, "uid")
        entry = self.entry
        began = _time(entry, "requestReceivedTimestamp") if act in ("delete", "gone") else None
        identity, received = entry.get("auditID"), entry.get("requestReceivedTimestamp")
        return Observation(
            self.kind,
            name,
            act,
            "audit",
            self.source,
            self.at,
            "exact",
            uid or None,
            self.actor,
            version,
            detail,
            began,
            None,
            (str(identity), entry["verb"], self.subresource, str(received)) if identity else None,
        )


class AuditReader:
    def __init__(self, survey: Survey, stage: Callable[[Observation], None]) -> None:
        self._survey, self._stage = survey, stage
        self._agents: set[str] = set()
        self._notices: set[tuple[str, str]] = set()

    def read(self, record: AuditRecord, tally: Tally) -> None:
        try:
            entry = load_json(record.json, cache_strings="keys")
            if not isinstance(entry, dict) or "verb" not in entry:
                raise ValueError("it has no verb")
            observations = list(self._observe(entry, record, tally))
        except (ValueError, LimitError) as error:
            tally.leave_out(
                record.place, f"not a whole audit event: {error}", record.json[:120].decode(errors="replace")
            )
            return
        for observation in observations:
            if observation is not None:
                self._stage(observation)
        if observations:
            tally.used += 1
            if "responseStatus" not in entry and "responseObject" not in entry:
                tally.note("some audit events have no response status, and their requests are taken to have succeeded")
        else:
            tally.ignored += 1

    def _observe(self, entry: Json, record: AuditRecord, tally: Tally) -> Iterator[Observation | None]:
        """None stands for a use that went into the survey."""
        if entry.get("stage", "ResponseComplete") != "ResponseComplete":
            return
        at = _time(entry, "stageTimestamp") or _time(entry, "requestReceivedTimestamp") or _time(entry, "timestamp")
        if at is None:
            raise ValueError("it has no time")
        self._survey.audit.extend(at)
        verb, reference, answer = text(entry, "verb"), mapping(entry, "objectRef"), _body(entry, "responseObject")
        if (verb not in _WRITES and not answer) or _is_dry_run(entry):
            return
        resource, source = text(reference, "resource"), str(record.place)
        code = integer(mapping(entry, "responseStatus"), "code", 200)
        if resource in ("events", "configmaps"):
            if (
                code < 300
                and verb in ("create", "update", "patch")
                and (body := answer or _body(entry, "requestObject"))
            ):
                yield from self._event_or_config(resource, verb, body, source, at, entry)
            return
        kind, subresource = _RESOURCES.get((text(reference, "apiGroup"), resource)), text(reference, "subresource")
        if resource == "bindings":
            kind, subresource = "pod", "binding"
        if kind is None or subresource not in _SUBRESOURCES:
            return
        if verb == "patch" and code == HTTPStatus.CREATED:
            verb = "create"  # by server-side apply
        sent = entry.get("requestObject")
        name = text(reference, "name") or (text(mapping(sent, "metadata"), "name") if isinstance(sent, dict) else "")
        namespace, actor = text(reference, "namespace"), self._actor(entry, source)
        request = _Request(kind, namespace, name, verb, subresource, reference, sent, answer, source, at, actor, entry)
        if kind == "pod" and subresource == "status" and verb in _WRITES:
            self._survey.audits_pod_status = True
        yield from self._refused(request, code) if code >= 300 else self._granted(request, tally)

    def _granted(self, request: _Request, tally: Tally) -> Iterator[Observation | None]:
        if request.verb not in _WRITES:
            return self._shown(request)
        if request.subresource == "binding":
            return self._bound(request)
        if request.verb == "deletecollection":
            return self._deleted_collection(request, tally)
        if request.verb == "delete" or request.subresource == "eviction":
            return self._deleted(request)
        return self._written(request)

    def _event_or_config(
        self, resource: str, verb: str, body: Json, source: str, at: Instant, entry: Json
    ) -> Iterator[Observation | None]:
        if resource == "configmaps":
            if config := config_in({**body, "kind": "ConfigMap"}, source):
                self._survey.configs.append(config._replace(at=at, actor=self._actor(entry, source)))
                yield None
            return
        # Nearly every patch of an Event only raises its count.
        identity = text(mapping(body, "metadata"), "name"), text(body, "message")
        if verb == "create" or identity not in self._notices:
            if len(self._notices) >= _REMEMBERED_NOTICES:
                self._notices.clear()
            self._notices.add(identity)
            if notice := read_notice(body, source, at):
                yield notice

    def _actor(self, entry: Json, source: str) -> str | None:
        """Replicas share a user. A bound token names the pod; failing that, the address tells them apart."""
        user = mapping(entry, "impersonatedUser") or mapping(entry, "user")
        username, agent = text(user, "username"), text(entry, "userAgent")
        pods = words(mapping(user, "extra"), _POD_NAME)
        actor = pods[0] if pods else username
        if _is_scheduler(username, agent):
            if addresses := words(entry, "sourceIPs"):
                by_address = f"{username}@{addresses[0]}"
                if pods:
                    self._survey.pods_at.setdefault(by_address, set()).add(actor)
                else:
                    actor = by_address
            self._survey.schedulers.add(actor)
            if agent not in self._agents:
                self._agents.add(agent)
                if clue := releases.from_agent(agent):
                    self._survey.clues.setdefault(clue, source)
        return actor or None

    def _written(self, request: _Request) -> Iterator[Observation]:
        act: Act = "create" if request.verb == "create" else "write"
        if not _is_object(request.answer):
            yield from self._requested(request, act)
            return
        version = self._version(request, request.answer)
        self._survey.audited.add(request.kind)
        observation = request.saw(act, version)
        if act == "write" and version.resource_version == lenient_integer(request.reference, "resourceVersion"):
            observation = observation._replace(origin="read")
        else:
            self._survey.written.add(version.resource_version, request.at)
        yield observation
        if request.kind == "podgroup" and request.verb == "update" and isinstance(request.sent, dict):
            yield from _dropped(request, version)
        elif request.kind == "pod" and _marks_a_victim(request, version):
            self._survey.schedulers.add(request.actor or "")
        if _is_finalized(request.answer):
            yield request.saw("gone", uid=version.uid or "")._replace(name=version.name)

    def _requested(self, request: _Request, act: Act) -> Iterator[Observation]:
        """A write whose result is not shown. The request predates defaulting and admission, so it comes second."""
        if not request.name:
            return
        if request.verb != "patch" and isinstance(request.sent, dict) and _is_object(request.sent):
            self._survey.audited.add(request.kind)
            version = self._version(request, _as_stored(request))._replace(resource_version=None)
            yield request.saw(act, version)._replace(may_remove=_may_clear_finalizers(request))
            return
        # An entry that was cut for its size says nothing of the audit policy.
        if request.sent is None and TRUNCATED not in mapping(request.entry, "annotations"):
            self._survey.bodiless.add(request.kind)
        yield request.saw(act, detail=read_patch(request.kind, request.sent))._replace(
            may_remove=_may_clear_finalizers(request)
        )

    def _version(self, request: _Request, manifest: Json) -> Version:
        metadata = mapping(manifest, "metadata")
        if not metadata.get("name") or (request.namespace and not metadata.get("namespace")):
            manifest = {**manifest, "metadata": {**metadata, "name": request.name, "namespace": request.namespace}}
        version = read_object(manifest, request.kind)
        assert version is not None
        self._survey.note_start(version)
        if request.kind == "pod" and "scheduler" in version.name:
            note_image(manifest, request.source, self._survey)
        return version

    def _bound(self, request: _Request) -> Iterator[Observation]:
        binding = request.sent if isinstance(request.sent, dict) else NOTHING
        if request.name:
            if request.actor and not text(request.entry, "userAgent").startswith("kubectl"):
                self._survey.schedulers.add(request.actor)
            node = text(mapping(binding, "target"), "name") or None
            yield request.saw("bind", detail=node, uid=text(mapping(binding, "metadata"), "uid"))

    def _deleted(self, request: _Request) -> Iterator[Observation]:
        if not request.name:
            return
        options = request.sent if isinstance(request.sent, dict) else NOTHING
        options = mapping(options, "deleteOptions") or options
        version = self._version(request, request.answer) if _is_object(request.answer) else None
        uid = text(mapping(request.answer, "details"), "uid") or text(mapping(options, "preconditions"), "uid")
        is_kubelet = (request.actor or "").startswith("system:node:")
        if version:
            metadata = mapping(request.answer, "metadata")
            is_gone = not metadata.get("deletionTimestamp") or _is_finalized(request.answer)
            uid = version.uid or uid
            if metadata.get("deletionTimestamp"):
                self._survey.shown.add(version.resource_version, version.shown_at)
        else:
            is_forced = lenient_integer(options, "gracePeriodSeconds") == 0 or "gracePeriodSeconds=0" in _uri(
                request.entry
            )
            is_gone = request.kind != "pod" or is_kubelet or is_forced
        if request.kind == "pod" and not is_kubelet:
            yield request.saw("delete", version, "eviction-api" if request.subresource else "delete", uid)
        elif version:
            yield request.saw("write", version)
        if is_gone:
            yield request.saw("gone", uid=uid)._replace(may_remove=not request.answer)

    def _deleted_collection(self, request: _Request, tally: Tally) -> Iterator[Observation | None]:
        """The response lists the objects as they were before."""
        if "items" not in request.answer:
            if _deletes_all(request):
                collection_deletes = self._survey.collection_deletes.setdefault((request.kind, request.namespace), [])
                collection_deletes.append(CollectionDelete(request.at, request.actor, request.source))
            else:
                tally.note(_UNKNOWN_REACH)
            yield None
        for seen in self._shown(request):
            yield seen
            act: Act = "delete" if request.kind == "pod" else "gone"
            yield request.saw(act, detail="delete", uid=seen.uid or "")._replace(name=seen.name)

    def _shown(self, request: _Request) -> Iterator[Observation]:
        for manifest in entries(request.answer, "items") if "items" in request.answer else [request.answer]:
            if _is_object(manifest):
                yield request.saw("show", self._version(request, manifest))._replace(origin="read")

    def _refused(self, request: _Request, code: int) -> Iterator[Observation]:
        is_status = request.subresource == "status" or (request.kind == "podgroup" and request.verb == "update")
        if not request.name or request.verb not in _WRITES:
            return
        message = text(request.answer, "message") or text(mapping(request.entry, "responseStatus"), "message")
        cause, _, message, uid = read_refusal(message, code)
        by_scheduler = self._survey.is_scheduler(request.actor)
        if request.subresource == "binding":
            node = text(mapping(request.sent, "target"), "name") if isinstance(request.sent, dict) else ""
            yield request.saw("fail", detail=Failure(cause, code, message, node=node or None))
        elif request.kind == "pod" and request.verb == "delete" and by_scheduler:
            yield request.saw("spare", detail=Failure(cause, code, message))
        elif is_status and (request.kind in ("podgroup", "queue", "vcjob") or (request.kind == "pod" and by_scheduler)):
            yield request.saw("reject", detail=Failure(cause, code, message), uid=uid or "")


@lru_cache(maxsize=1024)
def _is_scheduler(username: str, agent: str) -> bool:
    return not agent.startswith("kubectl") and is_named_as_scheduler(f"{agent.partition('/')[0]} {username}")


def _deletes_all(request: _Request) -> bool:
    """Only the request's URI shows a selector, and some exports lack it."""
    if uri := _uri(request.entry):
        return "Selector=" not in uri
    return text(mapping(request.entry, "user"), "username") == _NAMESPACE_CONTROLLER


def _may_clear_finalizers(request: _Request) -> bool:
    if request.subresource or request.verb == "create":
        return False
    if request.verb == "update" and isinstance(request.sent, dict):
        return not mapping(request.sent, "metadata").get("finalizers")
    return not isinstance(request.sent, dict | list) or "finalizers" in str(request.sent)


def _marks_a_victim(request: _Request, stored: Version) -> bool:
    is_marked = stored.status.eviction is not None and not stored.status.is_deleting
    is_status_update = request.verb == "update" and request.subresource == "status"
    return is_marked and is_status_update and not (request.actor or "").startswith("system:node:")


def _dropped(request: _Request, stored: Version) -> Iterator[Observation]:
    status = mapping(request.sent, "status")
    if status != request.answer.get("status") and (sent := read_group_status(status)) and sent.phase:
        kept = stored.status
        if kept is None or (sent.phase, sent.conditions) != (kept.phase, kept.conditions):
            yield request.saw("drop", detail=(sent, kept), uid=stored.uid or "")


def _as_stored(request: _Request) -> Json:
    """The part of a request that the API server keeps."""
    sent: Json = request.sent
    if request.verb == "create":
        return sent if request.kind == "node" else {**sent, "status": None}
    if request.kind == "pod" and request.subresource == "status" and mapping(sent, "status").get("phase") == "Pending":
        # Volcano sends its own copy of the pod, in which the node may be one that it has only considered.
        return {**sent, "spec": {**mapping(sent, "spec"), "nodeName": None}}
    return sent


def _is_object(body: Json) -> bool:
    return bool(body.get("metadata")) and body.get("kind") not in ("Status", "Table", "PartialObjectMetadata")


def _is_finalized(manifest: Json) -> bool:
    """Nothing holds it any longer, so the API server removes it in the same request."""
    metadata = manifest["metadata"]
    return bool(metadata.get("deletionTimestamp")) and not (
        metadata.get("finalizers") or integer(metadata, "deletionGracePeriodSeconds")
    )


def _body(entry: Json, key: str) -> Json:
    """A provider may put a word in place of a body that is too large."""
    body = entry.get(key)
    return body if isinstance(body, dict) else NOTHING


def _uri(entry: Json) -> str:
    return text(entry, "requestURI")


def _is_dry_run(entry: Json) -> bool:
    sent = _body(entry, "requestObject")
    return "dryRun=" in _uri(entry) or bool(sent.get("dryRun") or _body(sent, "deleteOptions").get("dryRun"))


def _time(entry: Json, key: str) -> Instant | None:
    return parse_instant(stamp) if (stamp := text(entry, key)) else None
