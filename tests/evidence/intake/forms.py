"""The forms in which people hold a log, each made from the clean lines as its tool would make it."""

import base64
import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import yaml

from lahar.evidence.intake.containers import zstd

POD = "volcano-scheduler-7d9f8c6b5-x2k4q"


class Line(NamedTuple):
    time: datetime
    text: str

    @property
    def stamp(self):
        return f"{self.time:%Y-%m-%dT%H:%M:%S.%f}000Z"

    @property
    def millis(self):
        return int(self.time.timestamp() * 1000)

    @property
    def nanos(self):
        return f"{int(self.time.timestamp())}{self.time:%f}000"


def stamped(text, year=2026):
    """Each line with the time that a runtime would give it: that of its record, and never the same twice."""
    lines, time = [], datetime(year, 1, 1, tzinfo=UTC)
    for line in text.splitlines():
        if line.startswith("{"):
            time = datetime.fromisoformat(json.loads(line)["stageTimestamp"])
        elif line[1:5].isdigit() and line[0] in "IWEF":
            time = datetime.strptime(f"{year}{line[1:21]}Z", "%Y%m%d %H:%M:%S.%f%z")
        else:
            time += timedelta(microseconds=1)
        lines.append(Line(time, line))
    return lines


def each(form):
    return lambda lines: "".join(form(line) + "\n" for line in lines)


def each_json(form):
    return each(lambda line: json.dumps(form(line)))


def pretty(form):
    return lambda lines: json.dumps(form(lines), indent=4) + "\n"


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def cri(line):
    return f"{line.stamp} stderr F {line.text}"


def split_cri(line):
    first, second = halves(line.text)
    return f"{line.stamp} stderr P {first}\n{line.stamp} stderr F {second}"


def docker(line, end="\n"):
    return {"log": line.text + end, "stream": "stderr", "time": line.stamp}


def split_docker(line):
    first, second = halves(line.text)
    return json.dumps(docker(Line(line.time, first), "")) + "\n" + json.dumps(docker(Line(line.time, second)))


def table(header, row, delimiter=","):
    def form(lines):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows([header, *map(row, lines)])
        return text.getvalue()

    return form


def loki(lines, text=lambda line: line.text):
    stream = {"stream": {"pod": POD}, "values": [[line.nanos, text(line)] for line in reversed(lines)]}
    return {"status": "success", "data": {"resultType": "streams", "result": [stream], "stats": {"summary": {}}}}


def subscription(lines):
    events = [{"id": "1", "timestamp": line.millis, "message": line.text} for line in lines]
    return json.dumps({"messageType": "DATA_MESSAGE", "subscriptionFilters": ["all"], "logEvents": events})


def cloudwatch(lines):
    events = [{"timestamp": line.millis, "message": line.text, "ingestionTime": line.millis + 9} for line in lines]
    return {"events": events, "nextForwardToken": "f/3196", "nextBackwardToken": "b/3196"}


def insights(lines):
    rows = [{"@timestamp": f"{line.time:%Y-%m-%d %H:%M:%S.%f}", "@message": line.text, "@ptr": "Cm"} for line in lines]
    results = [[{"field": field, "value": value} for field, value in row.items()] for row in reversed(rows)]
    return {"results": results, "statistics": {"recordsMatched": 1.0}, "status": "Complete"}


def cloud_logging(line):
    resource = {"type": "k8s_container", "labels": {"pod_name": POD}}
    return {"insertId": "a1", "resource": resource, "textPayload": line.text, "timestamp": line.stamp}


def azure_query(lines):
    columns = [{"name": "TimeGenerated", "type": "datetime"}, {"name": "log_s", "type": "string"}]
    return {"tables": [{"name": "Primary", "columns": columns, "rows": [[line.stamp, line.text] for line in lines]}]}


def elasticsearch(source):
    return lambda lines: {"took": 3, "hits": {"hits": [{"_index": "logs", "_source": source(line)} for line in lines]}}


ANY_LOG = {
    "kubectl --timestamps": each(lambda line: f"{line.stamp} {line.text}"),
    "kubectl --prefix": each(lambda line: f"[pod/{POD}/scheduler] {line.text}"),
    "kubectl --prefix --timestamps": each(lambda line: f"[pod/{POD}/scheduler] {line.stamp} {line.text}"),
    "CRI": each(cri),
    "CRI, split": each(split_cri),
    "docker": each_json(docker),
    "docker, split": each(split_docker),
    "home-made prefix": each(lambda line: f"[scheduler] [{line.time:%Y-%m-%d %H:%M:%S}] {line.text}"),
    "grep -n": each(lambda line: f"scheduler.log:{line.time.microsecond}:{line.text}"),
    "stern, coloured": each(lambda line: f"\x1b[96m{POD}\x1b[0m \x1b[36mscheduler\x1b[0m {line.text}"),
    "stern json": each_json(lambda line: {"message": line.text, "nodeName": "n1", "podName": POD}),
    "journalctl": each(lambda line: f"{line.time:%b %d %H:%M:%S} master-1 vc-scheduler[812]: {line.text}"),
    "journalctl json": each_json(lambda line: {"__REALTIME_TIMESTAMP": line.nanos[:-3], "MESSAGE": line.text}),
    "journalctl json, bytes": each_json(lambda line: {"_PID": "812", "MESSAGE": list(line.text.encode())}),
    "Fluent Bit": each_json(lambda line: {**docker(line, ""), "_p": "F", "kubernetes": {"pod_name": POD}}),
    "Fluent Bit, no metadata": each_json(lambda line: {"date": line.time.timestamp(), "log": cri(line)}),
    "Fluent Bit file": each(lambda line: f"kube.var.log: [{line.time.timestamp()}, {json.dumps(docker(line))}]"),
    "Fluent Bit stdout": each(lambda line: f'[0] kube: [[1.5, {{}}], {{"log"=>"{line.text}", "stream"=>"stderr"}}]'),
    "logcli": each(lambda line: f'{line.time:%Y-%m-%dT%H:%M:%SZ} {{pod="{POD}"}}    {line.text.lstrip()}'),
    "logcli of CRI": each(lambda line: f"{line.time:%Y-%m-%dT%H:%M:%SZ} {{}} {cri(line)}"),
    "logcli jsonl of docker": each_json(lambda line: {"line": json.dumps(docker(line)), "timestamp": line.stamp}),
    "Loki": lambda lines: json.dumps(loki(lines)),
    "Loki of CRI, pretty": pretty(lambda lines: loki(lines, cri)),
    "Grafana text": each(lambda line: f"{line.time:%Y-%m-%d %H:%M:%S.%f}\t{line.text}"),
    "Grafana json": pretty(lambda lines: [{"line": line.text, "timestamp": line.nanos} for line in reversed(lines)]),
    "Grafana csv": table(["labels", "Time", "Line", "tsNs"], lambda line: ["{}", line.millis, line.text, line.nanos]),
    "Elasticsearch": pretty(elasticsearch(lambda line: {"@timestamp": line.stamp, "message": line.text})),
    "CloudWatch": pretty(cloudwatch),
    "CloudWatch, compact": lambda lines: json.dumps(cloudwatch(lines)),
    "CloudWatch text": each(lambda line: f"EVENTS\t{line.millis}\t{line.text}\t{line.millis}"),
    "CloudWatch tail": each(lambda line: f"{line.time.isoformat()} kube-apiserver-audit-0a1b2c {line.text}"),
    "CloudWatch Insights": pretty(insights),
    "CloudWatch subscription": lambda lines: subscription(lines[:3]) + subscription(lines[3:]),
    "CloudWatch Lambda": lambda lines: json.dumps(
        {"awslogs": {"data": base64.b64encode(gzip.compress(subscription(lines).encode())).decode()}}
    ),
    "CloudWatch csv": table(["timestamp", "message"], lambda line: [line.millis, line.text]),
    "CloudWatch csv, semicolons": table(["@timestamp", "@message"], lambda line: [line.stamp, line.text], ";"),
    "csv from a spreadsheet": lambda lines: (
        "sep=,\n" + table(["time ", " message"], lambda line: [line.stamp, line.text])(lines) + "  \n,\n"
    ),
    "Cloud Logging": pretty(lambda lines: [cloud_logging(line) for line in reversed(lines)]),
    "Cloud Logging yaml": lambda lines: yaml.safe_dump_all(map(cloud_logging, lines), explicit_start=True),
    "Azure query": pretty(azure_query),
    "Azure diagnostic": each_json(lambda line: {"time": line.stamp, "properties": {"log": line.text}}),
    "Azure Event Hub": lambda lines: json.dumps({"records": [{"properties": {"log": line.text}} for line in lines]}),
    "unknown wrapper": each_json(lambda line: {"id": 7, "data": {"attributes": {"message": line.text}}}),
    "block quote": each(lambda line: f"> > {line.text}"),
    "indented": each(lambda line: f"    {line.text}"),
    "blank lines": each(lambda line: f"{line.text}\n"),
    "fenced": lambda lines: "```text\n$ cat a.log\n" + each(lambda line: line.text)(lines) + "```",
    "ticket as JSON": lambda lines: json.dumps({"body": "```\r\n" + "\r\n".join(line.text for line in lines)}),
}


def aks_row(line, body=lambda value: value):
    event = json.loads(line.text)
    row = {"TimeGenerated": line.stamp, "AuditId": event["auditID"], "RequestUri": event["requestURI"]}
    row |= {"RequestReceivedTime": event["requestReceivedTimestamp"], "StageReceivedTime": event["stageTimestamp"]}
    row |= {key[0].upper() + key[1:]: event[key] for key in ("level", "stage", "verb", "userAgent")}
    bodies = ("user", "objectRef", "responseStatus", "requestObject", "responseObject")
    return row | {key[0].upper() + key[1:]: body(event.get(key)) for key in bodies} | {"PodName": "kube-apiserver-1"}


def gke_entry(line):
    event = json.loads(line.text)
    target, code = event["objectRef"], event["responseStatus"]["code"]
    group = target.get("apiGroup") or "core"
    path = [group, target["apiVersion"], *(["namespaces", target["namespace"]] if "namespace" in target else [])]
    path += [target.get(key) for key in ("resource", "name", "subresource")]
    method = ["io.k8s", group, target["apiVersion"], target["resource"], target.get("subresource"), event["verb"]]
    payload = {
        "authenticationInfo": {"principalEmail": event["user"]["username"]},
        "methodName": ".".join(filter(None, method)),
        "requestMetadata": {"callerSuppliedUserAgent": event["userAgent"]},
        "resourceName": "/".join(filter(None, path)),
        "serviceName": "k8s.io",
        "status": {} if code < 300 else {"code": {404: 5, 409: 10}.get(code, 3)},
    }
    for side in ("request", "response"):
        if isinstance(body := event.get(f"{side}Object"), dict):
            kind = f"{group}.k8s.io/v1.{body['kind']}" if "kind" in body else "k8s.io/Patch"
            payload[side] = {"@type": kind, **body}
    operation = {"id": event["auditID"], "first": True, "last": True}
    return {"protoPayload": payload, "operation": operation, "timestamp": event["stageTimestamp"]}


def flat(value, prefix=""):
    if not isinstance(value, dict) or not value:
        return {prefix[:-1]: value if isinstance(value, str) else json.dumps(value)}
    return {key: cell for name, member in value.items() for key, cell in flat(member, f"{prefix}{name}.").items()}


def csv_of(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, sorted({key for row in rows for key in row}))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def events(lines):
    return [json.loads(line.text) for line in lines]


def event_list(lines):
    items = [{key: event[key] for key in event if key not in ("kind", "apiVersion")} for event in events(lines)]
    return {"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "metadata": {}, "items": items}


AUDIT_ONLY = {
    "array": pretty(events),
    "jq .": lambda lines: "".join(json.dumps(event, indent=2, sort_keys=True) + "\n" for event in events(lines)),
    "jq without -r": each_json(lambda line: line.text),
    "no line ends": lambda lines: "".join(line.text for line in lines),
    "EventList": lambda lines: json.dumps(event_list(lines[:2])) + "\n" + json.dumps(event_list(lines[2:])),
    "EventList, pretty": pretty(event_list),
    "Elasticsearch, parsed": pretty(elasticsearch(lambda line: {"kubernetes": {"audit": json.loads(line.text)}})),
    "AKS table": pretty(lambda lines: [aks_row(line) for line in lines]),
    "AKS table, bodies as strings": each_json(lambda line: aks_row(line, json.dumps)),
    "AKS csv": lambda lines: csv_of([aks_row(line, json.dumps) for line in lines]),
    "GKE": pretty(lambda lines: [gke_entry(line) for line in reversed(lines)]),
    "GKE yaml": lambda lines: yaml.dump_all(map(gke_entry, lines), Dumper=yaml.CSafeDumper),
    "GKE csv": lambda lines: csv_of([flat(gke_entry(line)) for line in lines]),
}


def tar(members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


COMPRESSIONS = {"gzip": gzip.compress, "zstd": zstd.compress, "bzip2": bz2.compress, "xz": lzma.compress}

BYTES = {
    **COMPRESSIONS,
    "gzip in two members": lambda data: b"".join(map(gzip.compress, halves(data))),
    "zstd in two frames": lambda data: b"".join(map(zstd.compress, halves(data))),
    "tar.gz": lambda data: gzip.compress(tar({"logs/input": data})),
    "gzip in zip in tar": lambda data: tar({"a.zip": zipped({"logs/input": gzip.compress(data)})}),
    "BOM and CRLF": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "PowerShell": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no BOM": lambda data: data.decode().encode("utf-16-be"),
    "truncated under its writer": lambda data: bytes(20_000) + data,
    "no last line end": bytes.rstrip,
}
