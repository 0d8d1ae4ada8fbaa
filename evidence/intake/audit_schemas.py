"""Audit events in the schemas of Kubernetes, GKE, AKS and Elasticsearch, all given in the first."""

import re
from typing import Any

from lahar.domain.instants import Instant, format_instant
from lahar.evidence.intake.flattened import is_flattened, unflattened
from lahar.evidence.intake.found import AuditEvent, Found, Irrelevant, Unclear
from lahar.evidence.intake.json_values import load_json
from lahar.evidence.intake.origins import instant_of
from lahar.evidence.records import GKE_AUDIT, TRUNCATED

AUDIT_OPENING = re.compile(r'\{"kind": ?"Event", ?"apiVersion": ?"audit\.k8s\.io/')

_AUDIT_START = '{"kind":"Event","apiVersion":"audit.k8s.io/'
_AKS_COLUMNS = {
    "Level": "level",
    "AuditId": "auditID",
    "Stage": "stage",
    "RequestUri": "requestURI",
    "Verb": "verb",
    "UserAgent": "userAgent",
    "RequestReceivedTime": "requestReceivedTimestamp",
    "StageReceivedTime": "stageTimestamp",
}
_AKS_TIMES = ("TimeGenerated", "StageReceivedTime", "RequestReceivedTime")
_AKS_DYNAMIC_COLUMNS = {
    "User": "user",
    "SourceIps": "sourceIPs",
    "ObjectRef": "objectRef",
    "ResponseStatus": "responseStatus",
    "RequestObject": "requestObject",
    "ResponseObject": "responseObject",
    "Annotations": "annotations",
}
_AKS_SKIPPED = "skipped-too-big-size-object"
_HTTP_OF_GRPC = {0: 200, 1: 499, 3: 400, 4: 504, 5: 404, 6: 409, 7: 403, 8: 429, 9: 400, 10: 409, 14: 503, 16: 401}
_REASON_OF_GRPC = {5: "NotFound", 6: "AlreadyExists", 10: "Conflict"}
_GKE_TYPE = re.compile(r"[\w.-]+/v\w+\.(\w+)")
_BIGQUERY_PAYLOAD = "protopayload_auditlog"
_NO_OUTCOME = Unclear("an audit event without its response status, so it may have been refused: export that column too")
_NO_TIME = Unclear("an AKS row whose time is local or day first: export it with `az monitor log-analytics query`")
_DEDOTTED_KEY = re.compile(r"[a-z0-9_-]+_(?:io|sh|com)/")


def is_audit_line(line: str) -> bool:
    """As the API server writes it, and alone on its line."""
    return line.endswith("}") and AUDIT_OPENING.match(line) is not None and line.find(_AUDIT_START, 1) < 0


def is_audit_event(value: dict[str, Any]) -> bool:
    is_native = "auditID" in value or ("verb" in value and ("stage" in value or "objectRef" in value))
    return is_native or "protoPayload" in value or _BIGQUERY_PAYLOAD in value or _is_aks_row(value)


def _is_aks_row(value: dict[str, Any]) -> bool:
    """A query may have kept only some of the columns."""
    return "AuditId" in value or ("Verb" in value and "ObjectRef" in value)


def audit_event(value: dict[str, Any], shipped_at: Instant | None = None) -> Found:
    """`shipped_at` is the time of its row or wrapper, for a query that left out the event's own."""
    is_spread = is_flattened(value)
    value = unflattened(value) if is_spread else value
    if _BIGQUERY_PAYLOAD in value:
        return _from_bigquery(value)
    if "protoPayload" in value:
        return _from_gke(value)
    if _is_aks_row(value):
        return _from_aks(value)
    if is_spread and _lacks_outcome(value):
        return _NO_OUTCOME
    if shipped_at and not value.keys() & {"stageTimestamp", "requestReceivedTimestamp"}:
        value = {**value, "stageTimestamp": format_instant(shipped_at)}
    annotations = _mapping(value.get("annotations"))
    return AuditEvent(_with_dots(value) if any(map(_DEDOTTED_KEY.match, annotations)) else value)


def _lacks_outcome(event: dict[str, Any]) -> bool:
    is_answered = event.get("stage", "ResponseComplete") == "ResponseComplete"
    return is_answered and not (event.get("responseStatus") or event.get("responseObject"))


def _with_dots(value: Any) -> Any:
    """Log shippers turn the dots in keys into underscores for Elasticsearch. No DNS name has an underscore."""
    if isinstance(value, list):
        return [_with_dots(element) for element in value]
    if not isinstance(value, dict):
        return value
    return {_DEDOTTED_KEY.sub(lambda m: m[0].replace("_", "."), key): _with_dots(v) for key, v in value.items()}


def _from_aks(row: dict[str, Any]) -> Found:
    event = {field: row[column] for column, field in _AKS_COLUMNS.items() if row.get(column)}
    for column, field in _AKS_DYNAMIC_COLUMNS.items():
        if body := _dynamic(row.get(column)):
            event[field] = body
    if any(row.get(column) == _AKS_SKIPPED for column in ("RequestObject", "ResponseObject")):
        event["annotations"] = {**_mapping(event.get("annotations")), TRUNCATED: "true"}
    if time := event.get("stageTimestamp") or row.get("TimeGenerated") or event.get("requestReceivedTimestamp"):
        event["stageTimestamp"] = time
        event.setdefault("requestReceivedTimestamp", time)
    if instant_of(time) is None and any(column.startswith(_AKS_TIMES) for column in row):
        return _NO_TIME
    if _lacks_outcome(event):
        return _NO_OUTCOME
    return AuditEvent({"kind": "Event", "apiVersion": "audit.k8s.io/v1", **event}, "AKS audit")


def _dynamic(cell: Any) -> Any:
    """JSON, or JSON in a string. Any other string stands for a body that was too big to keep."""
    if isinstance(cell, str):
        try:
            cell = load_json(cell)
        except ValueError:
            return None
    return cell if isinstance(cell, dict | list) else None


def _from_bigquery(row: dict[str, Any]) -> Found:
    """A sink keeps the bodies as text, and `bq` prints numbers as text and times without their zone."""
    payload = {key: value for key, value in _mapping(row[_BIGQUERY_PAYLOAD]).items() if value is not None}
    payload |= {side: _dynamic(payload.get(f"{side}Json")) for side in ("request", "response")}
    at = instant_of(row.get("timestamp"), utc=True)
    operation = {key: value for key, value in _mapping(row.get("operation")).items() if value != "false"}
    return _from_gke({**row, "protoPayload": payload, "operation": operation, "timestamp": at and format_instant(at)})


def _from_gke(entry: dict[str, Any]) -> Found:
    payload, operation = _mapping(entry["protoPayload"]), _mapping(entry.get("operation"))
    method, resource = str(payload.get("methodName")), str(payload.get("resourceName"))
    if payload.get("serviceName", "k8s.io") != "k8s.io" or resource.count("/") < 2:
        return Irrelevant()
    verb = method.rpartition(".")[2]
    request, response = _gke_body(payload.get("request")), _gke_body(payload.get("response"))
    reference, uri = _gke_reference(resource, method)
    caller = _mapping(payload.get("requestMetadata"))
    is_answered = operation.get("last") or not operation.get("first") or "status" in payload or response
    labels = _mapping(entry.get("labels"))
    dry_run = "command.gke.io/dryRun" in labels or labels.get("command_gke_io_dryrun")
    event = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "RequestResponse" if response else "Request" if request else "Metadata",
        "auditID": operation.get("id") or entry.get("insertId"),
        "stage": "ResponseComplete" if is_answered else "RequestReceived",
        # An entry has no query string. Without one, a deletecollection would seem to have had no selector.
        "requestURI": f"{uri}?dryRun=All" if dry_run else None if verb == "deletecollection" else uri,
        "verb": verb,
        "user": {"username": _mapping(payload.get("authenticationInfo")).get("principalEmail", "")},
        "userAgent": caller.get("callerSuppliedUserAgent"),
        "sourceIPs": [caller["callerIp"]] if "callerIp" in caller else None,
        "objectRef": reference,
        "responseStatus": _gke_status(_mapping(payload.get("status")), _mapping(response), verb),
        "requestObject": request,
        "responseObject": response,
        "requestReceivedTimestamp": entry.get("timestamp"),
        "stageTimestamp": entry.get("timestamp"),
        "annotations": entry.get("labels"),
    }
    return AuditEvent({field: value for field, value in event.items() if value is not None}, GKE_AUDIT)


def _gke_reference(resource: str, method: str) -> tuple[dict[str, str], str]:
    """From group/version[/namespaces/NAMESPACE]/plural[/name[/subresource]]."""
    group, version, *path = resource.split("/")
    uri = "/".join(["/api" if group == "core" else f"/apis/{group}", version, *path])
    reference = {"apiVersion": version} if group == "core" else {"apiGroup": group, "apiVersion": version}
    if path[0] == "namespaces" and len(path) > 2 and ".namespaces." not in method:
        reference["namespace"], path = path[1], path[2:]
    reference.update((field, part) for field, part in zip(("resource", "name", "subresource"), path, strict=False))
    if subresource := re.search(rf"\.{re.escape(reference['resource'])}\.(\w+)\.\w+$", method):
        reference["subresource"] = subresource[1]
    return reference, uri


def _gke_body(body: Any) -> Any:
    """It was a protobuf Struct, which has a type such as core.k8s.io/v1.Pod, and floats for all numbers."""
    if not isinstance(body, dict):
        return body
    members = {key: _with_integers(value) for key, value in body.items() if key != "@type"}
    if members and (typed := _GKE_TYPE.fullmatch(str(body.get("@type")))):
        members.setdefault("kind", typed[1])
    return members or None


def _with_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_integers(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_with_integers(element) for element in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _gke_status(status: dict[str, Any], response: dict[str, Any], verb: str) -> dict[str, Any]:
    if response.get("kind") == "Status" and isinstance(response.get("code"), int):
        return response
    stated = str(status.get("code") or 0)
    grpc = int(stated) if re.fullmatch(r"[0-9]{1,2}", stated) else -1
    code = _HTTP_OF_GRPC.get(grpc, 500)
    if code == 200:
        return {"code": 201 if verb == "create" else 200}
    reason = {"reason": _REASON_OF_GRPC[grpc]} if code in (404, 409) else {}
    return {"status": "Failure", "code": code, "message": status.get("message", ""), **reason}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
