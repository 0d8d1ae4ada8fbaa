"""Each mistake is found on its own line, and its sound twin passes."""

import json
from pathlib import Path

import pytest
import yaml

import lahar
from lahar.replay.lint.linter import RULE_NAMES
from tests import support
from tests.support import ROOT

QUEUE = """\
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  weight: 2
  reclaimable: true
  capability:
    cpu: 64
    nvidia.com/gpu: 12
"""
CLASS = """\
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
"""
JOB = """\
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
  namespace: ml
  annotations:
    volcano.sh/preemptable: "false"
spec:
  schedulerName: volcano
  queue: research
  priorityClassName: urgent
  minAvailable: 2
  plugins: {svc: [], ssh: []}
  policies:
    - {event: PodEvicted, action: RestartJob}
  tasks:
    - name: worker
      replicas: 4
      template:
        spec:
          restartPolicy: Never
          nodeSelector: {pool: a100}
          tolerations: [{key: gpu, operator: Exists, effect: NoSchedule}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
          containers:
            - name: main
              image: trainer:1
              args: ["--rank=$(RANK)"]
              resources:
                requests:
                  cpu: 500m
                  memory: 1288490188800m
                limits:
                  nvidia.com/gpu: 4
"""
CONFIG = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill"
    tiers:
    - plugins:
      - name: priority
      - name: gang
        enablePreemptable: false
    - plugins:
      - name: predicates
      - name: proportion
      - name: binpack
        arguments:
          binpack.weight: 10
"""
DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: serve, namespace: ml}
spec:
  replicas: 2
  template:
    metadata:
      annotations: {scheduling.volcano.sh/queue-name: research}
    spec:
      schedulerName: volcano
      containers: [{name: main, image: server:1, resources: {requests: {cpu: 1}}}]
"""
PYTORCH = """\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: tune, namespace: ml}
spec:
  runPolicy:
    schedulingPolicy: {queue: research}
  pytorchReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers: [{name: pytorch, image: trainer:1, resources: {requests: {cpu: 8, memory: 8Gi}}}]
"""
FILES = {"queue": QUEUE, "class": CLASS, "job": JOB, "config": CONFIG, "deployment": DEPLOYMENT, "pytorch": PYTORCH}


def node(name, size, labels=None, **spec):
    metadata = {"name": name, "labels": labels or {}, "uid": name, "resourceVersion": "5"}
    status = {"allocatable": {"cpu": "32", "memory": "256Gi", "pods": "110", **size}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def live(text, **more):
    each = yaml.safe_load(text)
    return {**each, "metadata": {**each["metadata"], "uid": each["metadata"]["name"], "resourceVersion": "6"}, **more}


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    """Two tainted nodes of 6 GPUs, one of them cordoned, and a node without any. A job waits for 10 GPUs."""
    gpus, taints = ({"nvidia.com/gpu": "6"}, {"pool": "a100"}), [{"key": "gpu", "effect": "NoSchedule"}]
    group = "{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: big, namespace: ml}}"
    items = [
        node("a", *gpus, taints=taints),
        node("b", *gpus, taints=taints, unschedulable=True),
        node("c", {}),
        live(QUEUE, status={"state": "Open", "allocated": {"nvidia.com/gpu": "12"}}),
        live(QUEUE.replace("research", "retired"), status={"state": "Closed"}),
        live(CLASS.replace("urgent", "routine"), globalDefault=True),
        live(
            group,
            spec={"queue": "research", "minMember": 2, "minResources": {"nvidia.com/gpu": 10}},
            status={"phase": "Pending"},
        ),
    ]
    path = tmp_path_factory.mktemp("cluster") / "cluster.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return path


@pytest.fixture(scope="module")
def cluster(snapshot):
    lahar.import_evidence([snapshot], log := snapshot.with_name("cluster.db"))
    with lahar.Recording.open(log) as recording:
        yield recording


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(**files):
    for name, text in files.items():
        path = Path(f"{name.replace('__', '/')}.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def found(**options):
    """Each problem's rule, with the text of its line."""
    problems = lahar.lint(["."], **options).problems
    return [(each.rule, Path(each.file).read_text().splitlines()[each.line - 1].strip()) for each in problems]


def assert_one(file, old, new, rule, place, fix, **options):
    assert old in FILES[file]
    write(**{**FILES, file: FILES[file].replace(old, new)})
    (problem,) = lahar.lint(["."], **options).problems
    assert problem.rule == rule
    assert place in Path(problem.file).read_text().splitlines()[problem.line - 1]
    assert fix in problem.remedy


@pytest.mark.parametrize("release", [None, "1.9.1", "1.12.4", "1.15.1"])
def test_sound_manifests_pass_with_and_without_the_cluster(cluster, release):
    write(**FILES)
    for result in lahar.lint(["."], volcano_version=release), lahar.lint(["."], cluster, release):
        assert (result.problems, result.warnings, result.objects) == ((), (), 6)


# fmt: off
ALONE = [
    ("queue", "capability", "capabilty", "unknown-field", "capabilty", "capability"),
    ("queue", "  weight: 2", "  guarantee: {cpu: 2}", "unknown-field", "guarantee", "under resource"),
    ("queue", "weight: 2", 'weight: "2"', "invalid", "weight", "without quotes"),
    ("queue", "weight: 2", "weight: 0", "invalid", "weight", "at least 1"),
    ("queue", "reclaimable: true", "weight: 3", "duplicate", "weight: 3", "Keep one"),
    ("queue", "v1beta1", "v1", "invalid", "apiVersion", "v1beta1"),
    ("queue", "kind: Queue", "kind: queue", "invalid", "kind", "Queue"),
    ("queue", "kind: Queue", "kind: TeamQueue", "invalid", "kind", "Queue or PodGroup"),
    ("queue", "cpu: 64", "memory: 64GB", "quantity", "64GB", "64Gi"),
    ("queue", "cpu: 64", "gpu: 64", "unknown-resource", "gpu: 64", "nvidia.com/gpu"),
    ("queue", "cpu: 64", "requests.cpu: 64", "unknown-resource", "requests.cpu", "as cpu"),
    ("queue", "weight: 2", "guarantee: {resource: {cpu: 65}}", "unfundable-guarantee", "guarantee", "1 CPU"),
    ("queue", "weight: 2", "deserved: {cpu: 8}", "config-trap", "actions", "capacity"),
    ("queue", "  weight: 2", " weight: 2", "syntax", "reclaimable", "indentation"),
    ("queue", "gpu: 12", "gpu: 7", "never-fits", "minAvailable", "to 8"),
    ("class", "value: 1000", "value: 2000000000", "invalid", "value", "Lower"),
    ("job", "minAvailable: 2", "minAvailable: 2\n  minMember: 2", "unknown-field", "minMember", "minAvailable"),
    ("job", "replicas: 4", "replicas: 4\n      nodeSelector: {a: b}", "unknown-field", "a: b", "template.spec"),
    ("job", "restartPolicy: Never", "queue: research", "unknown-field", "queue", "to spec.queue"),
    ("job", "requests:", "request:", "unknown-field", "request:", "requests"),
    ("job", "sh/preemptable", "sh/preemptible", "unknown-field", "preemptible", "preemptable"),
    ("job", '"false"', "false", "invalid", "preemptable", "in quotes"),
    ("job", "PodEvicted", "PodEvict", "invalid", "PodEvict", "PodEvicted"),
    ("job", "Name: volcano", "Name: volcnao", "invalid", "volcnao", "volcano"),
    ("job", "batch.volcano.sh/v1alpha1", "batch/v1", "invalid", "apiVersion", "batch.volcano.sh"),
    ("job", "1288490188800m", "512m", "quantity", "512m", "512Mi"),
    ("job", "1288490188800m", "16", "quantity", "memory", "16Gi"),
    ("job", "500m", "500M", "quantity", "cpu", "500m"),
    ("job", "500m", "500", "quantity", "cpu", "500m"),
    ("job", "gpu: 4", "gpu: 0.5", "quantity", "0.5", "whole"),
    ("job", "gpu: 4", "gpus: 4", "unknown-resource", "gpus", "nvidia.com/gpu."),
    ("job", "cpu: 500m", "nvidia.com/gpu: 2", "invalid", "gpu: 2", "equal"),
    ("job", "queue: research", "queue: reserch", "missing-reference", "reserch", "research"),
    ("job", "replicas: 4", "replicas: 1", "workload-mismatch", "minAvailable", "Lower the minimum to 1"),
    ("job", "replicas: 4", "replicas: 4\n      minAvailable: 5", "invalid", "minAvailable: 5", "to 4"),
    ("config", "name: gang", "name: gnag", "config-trap", "gnag", "gang"),
    ("config", "enablePreemptable", "enabledPreemptable", "config-trap", "enabledPre", "enablePreemptable"),
    ("config", "binpack.weight", "binpack.wieght", "config-trap", "wieght", "binpack.weight"),
    ("config", "backfill", "backfil", "config-trap", "actions", "backfill"),
    ("config", "Preemptable: false", "Preemptable: maybe", "config-trap", "maybe", "Correct"),
    ("deployment", "      schedulerName: volcano\n", "", "other-scheduler", "containers", "schedulerName"),
    ("pytorch", "8Gi", "8gi", "quantity", "8gi", "8Gi"),
    ("pytorch", "{queue:", "{queueName:", "unknown-field", "queueName", "queue"),
    ("pytorch", "replicas: 2", "replicas: 9", "never-fits", "replicas", "to 72"),
]
ON_THE_CLUSTER = [
    ("job", "queue: research", "queue: vision", "missing-reference", "vision", "research"),
    ("job", "queue: research", "queue: retired", "invalid", "retired", "Open it"),
    ("job", "Name: urgent", "Name: gold", "missing-reference", "gold", "routine"),
    ("job", "nvidia.com/gpu", "habana.ai/gaudi", "unknown-resource", "gaudi", "nvidia.com/gpu"),
    ("job", "1288490188800m", "300Gi", "never-fits", "300Gi", "larger nodes"),
    ("job", "1288490188800m", "1Ti", "never-fits", "minAvailable", "add nodes"),
    ("job", "minAvailable: 2", "minAvailable: 3", "never-fits", "minAvailable", "add nodes"),
    ("job", "pool: a100", "pool: h100", "never-fits", "h100", "selector"),
    ("job", "key: gpu", "key: other", "never-fits", "tolerations", "Tolerate"),
    ("queue", "gpu: 12", "gpu: 9", "never-fits", "gpu: 9", "to 10"),
    ("queue", "weight: 2", "parent: science", "missing-reference", "parent", "Create it"),
    ("class", "value: 1000", "value: 1000\nglobalDefault: true", "invalid", "globalDefault", "one of the two"),
]
# fmt: on


@pytest.mark.parametrize("case", ALONE, ids=lambda case: f"{case[0]}-{case[2].strip()}")
def test_a_mistake_that_the_files_alone_show(case):
    assert_one(*case)


@pytest.mark.parametrize("case", ON_THE_CLUSTER, ids=lambda case: f"{case[0]}-{case[2]}")
def test_a_mistake_that_takes_the_cluster_to_see(cluster, case):
    ignored = ["config-trap"] * ("parent" in case[2])
    assert_one(*case, cluster=cluster, ignore=ignored)
    assert found(ignore=ignored) == []


def test_a_field_that_the_release_does_not_have_yet():
    write(queue=QUEUE.replace("weight: 2", "dequeueStrategy: fifo"))
    assert found(volcano_version="1.13.0") == [("unknown-field", "dequeueStrategy: fifo")]
    assert found(volcano_version="1.14.0") == found() == []


def test_a_guarantee_needs_a_deserved_only_where_the_webhook_demands_one():
    write(queue=QUEUE.replace("weight: 2", "guarantee: {resource: {cpu: 8}}"), config=CONFIG)
    assert found(volcano_version="1.12.4") == []
    assert [rule for rule, _ in found(volcano_version="1.15.1")] == ["invalid"]
    write(queue=QUEUE.replace("weight: 2", "guarantee: {resource: {cpu: 8}}\n  deserved: {cpu: 8}"))
    assert found(volcano_version="1.15.1") == []


def test_a_known_fault_counts_only_on_a_release_that_has_it():
    config = CONFIG.replace("name: proportion", "name: capacity\n        enableHierarchy: true")
    parent = QUEUE.replace("weight: 2", "weight: 1").replace("    nvidia.com/gpu: 12\n", "")
    write(
        config=config, parent=parent, child=QUEUE.replace("research", "vision").replace("weight: 2", "parent: research")
    )
    assert [rule for rule, _ in found(volcano_version="1.12.0")] == ["known-fault"]
    assert found(volcano_version="1.15.1") == found() == []


def test_the_config_that_is_named_is_the_one_in_force():
    write(queue=QUEUE, config=CONFIG, bare="actions: allocate\ntiers: [{plugins: [{name: gang}]}]")
    assert found(config="config.yaml") == []
    assert found(config="bare.yaml") == [("config-trap", "actions: allocate")]


def test_a_queue_tree():
    child = QUEUE.replace("research", "vision").replace("weight: 2", "parent: research").replace("64", "65")
    write(queue=QUEUE, child=child, job=JOB)
    assert found() == [("invalid", "cpu: 65"), ("invalid", "queue: research")]


def test_what_is_not_for_volcano_is_left_alone():
    web = "{kind: Pod, apiVersion: v1, metadata: {name: web}, spec: {containers: [{oops: 1}]}}"
    write(
        job=f"---\n# Source: chart/templates/empty.yaml\n---\n{JOB}---\n{web}\n",
        values="tiers: [gold, silver]\nactions: notify\n",
        playbook="- hosts: all\n",
        broken="a: [\n",
        rabbit="apiVersion: rabbitmq.com/v1beta1\nkind: Queue\nmetadata: {name: mail}\nspec: {durable: true}\n",
        team=QUEUE.replace("research", "team-a") + "---\n" + JOB.replace("research", "team-b").replace("train", "b"),
    )
    Path("README.md").write_text(QUEUE.replace("capability", "capabilty"))
    assert found() == []


def test_templates_are_skipped_and_patches_are_not_taken_for_whole_objects():
    write(
        helm=QUEUE.replace("weight: 2", "weight: {{ .Values.weight }}"),
        envsubst=JOB.replace("replicas: 4", "replicas: ${WORKERS}"),
        kustomization="patches: [{path: patch.yaml}]\n",
        patch=JOB.partition("  plugins")[0],
    )
    result = lahar.lint(["."])
    assert (result.problems, sorted(each.file for each in result.skipped)) == ((), ["envsubst.yaml", "helm.yaml"])


def test_each_job_meets_the_queue_of_its_own_environment():
    write(prod__queue=QUEUE, prod__job=JOB, dev__queue=QUEUE.replace("gpu: 12", "gpu: 2"), dev__job=JOB)
    assert [(each.rule, each.file) for each in lahar.lint(["."]).problems] == [("never-fits", "dev/job.yaml")]


def test_a_podgroup_is_judged_by_its_pods():
    group = "{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: g, namespace: ml},\n"
    pods = DEPLOYMENT.replace("scheduling.volcano.sh/queue-name: research", "scheduling.k8s.io/group-name: g")
    write(queue=QUEUE, pods=pods.replace("cpu: 1", "cpu: 40"), group=group + "spec: {queue: research, minMember: 2}}")
    assert [rule for rule, _ in found()] == ["never-fits"]


def test_a_config_under_which_the_jobs_evict_the_wrong_way_round():
    assert [each.rule for each in lahar.lint([ROOT / "examples" / "pathologies"]).problems] == ["wrong-eviction"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_has_the_same_lines(encoding):
    text = "# Équipe\n" + CLASS + "---\n" + QUEUE.replace("capability", "capabilty")
    Path("queue.yaml").write_text(text, encoding, newline="\r\n")
    assert [(each.rule, each.line) for each in lahar.lint(["."]).problems] == [("unknown-field", 14)]


def test_a_list_in_json_and_an_anchor_keep_their_lines():
    item = yaml.safe_load(QUEUE.replace("capability", "capabilty"))
    Path("list.json").write_text(json.dumps({"kind": "List", "items": [item]}, indent="\t"))
    write(job=JOB.replace("template:", "template: &pod").replace("500m", "5Gi") + "    - {name: b, template: *pod}\n")
    assert found() == [("quantity", "cpu: 5Gi"), ("unknown-field", '"capabilty": {')]


@pytest.mark.parametrize("text", ["[" * 100_000, "kind: Queue\nmetadata: 5\napiVersion: [1]", "a: \x07"])
def test_nonsense_is_a_problem_or_nothing_and_never_a_crash(text):
    write(odd=f"# volcano\n{text}")
    assert {rule for rule, _ in found()} <= {"syntax", "invalid"}


def test_the_command_gates_and_writes_nothing(snapshot, tmp_path):
    job = JOB.replace("queue: research", "queue: vision").encode()
    result = support.lahar("lint", "-", "--cluster", snapshot, "--ignore", "quantity", "-o", "json", stdin=job)
    problems = json.loads(result.out)["problems"]
    assert (result.code, [(each["file"], each["line"]) for each in problems]) == (1, [("stdin", 10), ("stdin", 11)])
    assert problems[0].keys() == {"rule", "file", "line", "summary", "remedy"}
    assert support.lahar("lint", "-", snapshot, stdin=job).code == 1
    assert support.lahar("lint", "-", stdin=job).code == 0
    assert support.lahar("lint", "-", stdin=b"").code == support.lahar("lint", "absent").code == 2
    assert list(tmp_path.iterdir()) == []


def test_a_line_can_be_passed_over():
    write(queue=QUEUE.replace("weight: 2", "vendorField: 2  # lahar: ignore"))
    assert found() == []


def test_the_guide_names_every_rule_and_shows_what_its_example_prints():
    guide = (ROOT / "docs" / "lint.md").read_text()
    assert [name for name in RULE_NAMES if f"`{name}`" not in guide] == []
    Path("examples").symlink_to(ROOT / "examples")
    assert support.lahar("lint", "examples/lint").out.partition("Not checked")[0] in guide
