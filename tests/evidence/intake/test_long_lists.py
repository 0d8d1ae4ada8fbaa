"""A long YAML List is read as it comes, and gives what reading it whole gives."""

import gzip
import json

import pytest
import yaml

from lahar.domain.errors import InputError
from lahar.evidence.intake import yaml_blocks
from lahar.evidence.intake.cursor import Cursor
from lahar.evidence.intake.inputs import open_inputs
from lahar.evidence.intake.yaml_items import read_items
from lahar.evidence.kubernetes.objects import read_object

PODS = 450
TAIL = 'kind: List\nmetadata:\n  resourceVersion: ""\n'


def pod(number):
    container = {
        "args": ["train\n\n  env:\n  - again\n"],
        "env": [{"name": "RANK", "value": str(number)}],
        "name": "main",
        "resources": {"requests": {"cpu": str(1 + number % 3)}},
        "volumeMounts": [{"mountPath": "/data", "name": "data"}],
    }
    metadata = {
        "labels": {"rank": str(number), "volcano.sh/task-spec": f"role-{number % 2}"},
        "managedFields": [{"fieldsV1": {"f:spec": {"f:containers": {}}}, "time": "2026-03-14T06:00:05Z"}],
        "name": f"train-{number}",
        "namespace": "ml",
        "resourceVersion": str(number),
    }
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{number}"}}]
    spec = {"containers": [container], "nodeName": f"gpu-{number}", "volumes": volumes}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Running"}}


NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "gpu-0"}, "spec": {}}
ITEMS = yaml.dump([NODE, *map(pod, range(PODS))], Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))
LIST = f"apiVersion: v1\nitems:\n{ITEMS}{TAIL}"


@pytest.fixture(autouse=True)
def short_parts(monkeypatch):
    monkeypatch.setattr(yaml_blocks, "PART", 1000)


def shown(result):
    objects = {each.place.line: (read_object(each.value), each.partial) for each in result.objects}
    return objects, {each.value["kind"] for each in result.objects if each.listed}, result.tally.not_understood


def read_item(text):
    return next((item for _, item in read_items(Cursor([text, "- kind: Last\n"]))), None)


def changed(old, new):
    assert old in LIST
    return LIST.replace(old, new)


@pytest.mark.parametrize(
    ("text", "listed"),
    [
        (LIST, {"Node", "Pod"}),
        (LIST.replace("\n", "\r\n"), {"Node", "Pod"}),
        ("apiVersion: v1\nitems:\n  " + ITEMS.replace("\n", "\n  ").rstrip(" ") + TAIL, {"Node", "Pod"}),
        (changed("    name: train-7\n", "    name: &quot;train-7&quot;\n"), {"Node", "Pod"}),
        (changed("name: train-300\n", "name: &a train-300\n").replace("name: train-449", "name: *a"), {"Node", "Pod"}),
        (changed("  kind: Pod\n", "").replace("  kind: Node\n", "").replace("kind: List", "kind: PodList"), {"Pod"}),
        (LIST + "  continue: abc\n", set()),
        (LIST.removesuffix(TAIL), set()),
        (changed("    nodeName: gpu-7\n", "    ...\n"), set()),
        (changed("    nodeName: gpu-300\n", "    nodeName: gpu-300\n# why\n"), {"Node", "Pod"}),
        (LIST.removesuffix(TAIL) + "- and that is all\n", set()),
        ("$ kubectl get pods -A -o yaml\n" + changed("    nodeName: gpu-7\n", "    nodeName: [\n"), set()),
        ("$ kubectl get pods -l app=train -o yaml\n" + LIST, set()),
    ],
    ids=["kubectl", "CRLF", "indented", "HTML", "alias", "raw", "page", "cut off", "cut", "comment", "prose", "broken",
         "filtered"],
)  # fmt: skip
def test_parts_give_what_the_whole_gives(read, monkeypatch, text, listed):
    in_parts = shown(read(text))
    monkeypatch.setattr(yaml_blocks, "PART", len(text))
    assert in_parts == shown(read(text))
    assert len(in_parts[0]) >= PODS
    assert in_parts[1] == listed


def test_an_interrupted_download_does_not_show_what_is_absent(read):
    packed = gzip.compress(LIST.encode())
    objects, listed, _ = shown(read(packed[: len(packed) * 9 // 10]))
    assert len(objects) > PODS / 2
    assert listed == set()


def test_a_fault_deep_in_the_list_names_its_line(read):
    text = changed("    nodeName: gpu-300\n", "    nodeName: a: b\n")
    with pytest.raises(InputError) as raised:
        read(text)
    assert raised.value.line == text.splitlines().index("    nodeName: a: b") + 1


def test_items_come_before_the_file_has_been_read(tmp_path):
    (path := tmp_path / "pods.yaml").write_text(f"apiVersion: v1\nitems:\n{ITEMS * 4}{TAIL}")
    shares = []
    inputs = open_inputs([path], lambda done, total: shares.append(done / total))
    next(next(inputs).records())
    assert shares[-1] < 0.5


@pytest.mark.parametrize(
    "name",
    ["no", "1e-5", "1.0e-5", "0x1f", "2026-03-14", "1-2", "a-1", '"7"', '"no"', '"2026-03-14T06:00:05Z"',
     "12345678-1234-1234-1234-123456789012", "10.1.2.3/32", "1.2", "1e5", "0b1", "12ab", "Null", "a:b", "No-1"],
)  # fmt: skip
def test_a_name_has_the_type_that_yaml_gives_it(name):
    text = f"- kind: Node\n  metadata:\n    name: {name}\n"
    assert [read_item(text)] == yaml_blocks.parse_yaml(text)


@pytest.mark.parametrize(
    "fields",
    [
        "  spec:\n  status:\n    phase: Running\n",
        "  spec: {}\n    phase: Running\n",
        "  spec:\n    a: 1\n  spec:\n    b: 2\n",
        "  spec:\n   a: 1\n   b: 2\n",
        "  spec:\n   a:\n    b: 2\n",
        "  spec:\n      a: 1\n    b: 2\n",
        "  spec:\n    # why\n    a: 1\n",
        "  spec:\n    'a': 1\n    b: 2\n",
        "  spec:\n    a: 1\n  'b': 2\n",
        "  spec:\n    a: |\n      b: 2\n    c: 3\n",
        "  message: |\n    reason: none\n",
        "  message: 'no room:\n    reason: none'\n",
        "  message: no room\n    on any node\n",
        "  subjects:\n  - kind: User\n    name: ops-1\n",
        "  metadata:\n    labels:\n      a: b\n      'c': d\n      e: f\n",
    ],
)
def test_an_item_is_read_as_yaml_reads_it_or_is_left_to_the_parser(fields):
    text = f"- kind: Event\n{fields}"
    assert (item := read_item(text)) is None or [item] == yaml_blocks.parse_yaml(text)


@pytest.mark.parametrize(
    "fields",
    [
        "  message: no room\n    on any node\n  reason: Full\n",
        "  subjects:\n  - kind: User\n    name: ops-1\n  - plain\n",
        "  status:\n    conditions:\n    - message: |+\n        full\n\n      type: Ready\n    - type: Other\n",
        "  spec:\n    nodeSelector:\n      env:\n        prod\n      '8': gpus\n",
    ],
)
def test_nested_and_folded_fields_need_no_second_reading(fields):
    text = f"- kind: Event\n{fields}"
    assert [read_item(text)] == yaml_blocks.parse_yaml(text)


def test_what_is_left_unread_of_a_pod_changes_nothing():
    token = {"sources": [{"serviceAccountToken": {"path": "token"}}]}
    manifest = pod(7)
    manifest["spec"]["initContainers"] = [manifest["spec"]["containers"][0] | {"restartPolicy": "Always"}]
    manifest["spec"]["volumes"] = [
        {"configMap": {"name": "settings"}, "name": "settings"},
        *manifest["spec"]["volumes"],
        {"emptyDir": {}, "name": "shm"},
        {"ephemeral": {"volumeClaimTemplate": {"spec": {"accessModes": ["ReadWriteOnce"]}}}, "name": "scratch"},
        {"name": "kube-api-access-x7k2p", "projected": token},
    ]
    item = read_item(yaml.safe_dump([yaml.safe_load(json.dumps(manifest))]))
    assert item["spec"]["volumes"][-1]["projected"] is item["spec"]["containers"][0]["env"] is None
    assert read_object(item) == read_object(manifest)
