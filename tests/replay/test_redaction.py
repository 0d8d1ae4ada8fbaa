import gzip
import json
import re
from collections import Counter
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lahar.domain.constraints import Constraints, NodeTerm, Requirement
from lahar.domain.events.base import Entry
from lahar.domain.events.node import NodeAdded
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.task import TaskConditionWritten, TaskCreated
from lahar.domain.identity import derived_uid
from lahar.domain.policy import read_policy
from lahar.domain.specs import NodeSpec, PodSpec
from lahar.domain.statuses import Condition
from lahar.replay.samples import SAMPLES as INCIDENTS
from lahar.store.redaction.pseudonyms import Pseudonyms
from lahar.store.redaction.redactor import redacted
from tests.support import SAMPLES, lahar, lahar_json


def share(log):
    """The log that someone gets who imports the redacted export."""
    export = lahar("export", "--redact", "--log", log)
    assert export.code == 0, export.err
    lahar_json("import", "-", "--log", shared := log.with_name("shared.db"), stdin=export.out.encode())
    return export.out, shared


def renaming(log, shared):
    pairs = zip(*(lahar("export", "--log", each).out.splitlines()[1:] for each in (log, shared)), strict=True)
    return {json.loads(ours)["event"].get("name"): json.loads(theirs)["event"].get("name") for ours, theirs in pairs}


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    @cache
    def logs(name, *files):
        log = tmp_path_factory.mktemp("redaction") / "log.db"
        lahar_json("import", *([SAMPLES / name / file for file in files] or [SAMPLES / name]), "--log", log)
        return log, *share(log)

    return logs


@pytest.mark.parametrize("name", INCIDENTS)
def test_a_shared_incident_gives_the_same_findings(incident, name):
    log, _, shared = incident(name)
    names = renaming(log, shared)

    def findings(of, rename):
        found = lahar_json("diagnose", "--log", of)["findings"]
        return Counter(
            (each["rule"], each["verdict"], rename(each["subject"].partition("/")[2]), each["since"], *each["evidence"])
            for each in found
        )

    assert findings(shared, lambda name: name) == findings(log, lambda name: names.get(name, name))


@pytest.mark.parametrize("files", [(), ("audit.log.gz", "scheduler.yaml")], ids=["observed", "inferred"])
@pytest.mark.parametrize("name", ["preempt-priority", "reclaim-queues"])
def test_a_shared_incident_gives_the_same_evictions(incident, name, files):
    log, _, shared = incident(name, *files)
    names, keys = renaming(log, shared), ("pod", "node", "for", "for_podgroup")
    ours, theirs = (lahar_json("evictions", "--log", each) for each in (log, shared))
    assert ours
    assert [
        [names[each[key]] if each[key] else None for key in keys] + [each["action"], each["basis"]] for each in ours
    ] == [[each[key] for key in (*keys, "action", "basis")] for each in theirs]


@pytest.mark.parametrize("name", INCIDENTS)
def test_no_name_survives(incident, name):
    _, export, _ = incident(name)
    audit = gzip.decompress((SAMPLES / name / "audit.log.gz").read_bytes()).decode()
    names = set(re.findall(r'"(?:name|namespace|username|queue|nodeName)":"([^"]+)"', audit))
    names |= {file.name for file in (SAMPLES / name).iterdir()}
    chosen_by_others = re.compile(r"default|root|system.*|kube-system|.*volcano.*|.*controller.*|kubelet")
    names = {name for name in names if not chosen_by_others.fullmatch(name)}
    texts = re.findall(r'"([^"]*)"', re.sub(r'"policy":\{.*|"(?:topic|action)":"[^"]*"|"\w+":', "", export))
    assert len(names) > 10
    assert names & {word for text in texts for word in (text, *re.split(r"[/ :,@]", text))} == set()


CLUSTER = """
{apiVersion: v1, kind: Node, metadata: {name: ip-10-20-30-41, labels: {acme.com/pool: amber}}, status: {allocatable: {cpu: 4, pods: 9, acme.com/gpu: 4}}}
---
{apiVersion: v1, kind: Node, metadata: {name: ip-10-20-30-40, labels: {acme.com/pool: amber}}, status: {allocatable: {cpu: 4, pods: 9, acme.com/gpu: 4}}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: falcon}, spec: {capability: {acme.com/gpu: 6}}}
"""  # noqa: E501
GANG = """---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: %(job)s, namespace: %(namespace)s}
spec: {queue: falcon, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: %(job)s-0
  namespace: %(namespace)s
  annotations: {scheduling.k8s.io/group-name: %(job)s, acme.com/key: hunter2-note}
spec:
  schedulerName: volcano
  nodeSelector: {acme.com/pool: amber}
  containers:
  - name: main
    args: [--token=hunter2-argument]
    env: [{name: API_TOKEN, value: hunter2-value}]
    resources: {requests: {cpu: 3, acme.com/gpu: 3}}
"""


@pytest.fixture
def decided(tmp_path):
    jobs = [("walrus", "zoo"), ("heron", "default"), ("badger", "zoo"), ("otter", "aviary")]
    gangs = "".join(GANG % {"job": job, "namespace": namespace} for job, namespace in jobs)
    (tmp_path / "cluster.yaml").write_text(CLUSTER + gangs)
    outcome = lahar_json("schedule", tmp_path / "cluster.yaml", "--cycles", 3, "--log", tmp_path / "log.db")
    assert len(outcome["binds"]) == 2
    return tmp_path / "log.db"


def test_a_shared_log_is_decided_the_same_way_again(decided):
    export, shared = share(decided)
    assert not re.search(r"walrus|heron|badger|otter|zoo|aviary|falcon|amber|acme|10-20-30|cluster\.yaml", export)
    verified = lahar_json("verify", "--log", shared)
    assert (verified["problems"], verified["cycles"] > 0) == ([], True)


def test_no_environment_value_or_token_enters_any_log(decided):
    assert not any(b"hunter2" in file.read_bytes() for file in decided.parent.glob("log.db*"))


def redact(*events):
    return [entry.event for entry in redacted(lambda: [Entry(1, 1, 0, event) for event in events])]


def pod(name, **fields):
    return TaskCreated(uid=derived_uid("pod", name), name=name, occurred_at=0, **fields)


def test_a_field_that_is_added_later_is_redacted():
    class Extended(TaskCreated):
        team: str
        notes: dict[str, tuple[str, ...]]

    (event,) = redact(Extended(uid="u", name="a/b", occurred_at=0, team="walrus", notes={"heron": ("otter",)}))
    assert not re.search("walrus|heron|otter", event.model_dump_json())


def test_pseudonyms_give_a_guess_nothing_to_be_tested_on():
    assert redact(pod("ml/secret-0")) == redact(pod("ops/train-0"))


def test_a_message_keeps_known_phrases_and_the_pseudonyms_of_known_names():
    message = "Pod ml/a-0 can possibly be assigned to gpu-1 once resource is released, says Bob of acme.com"
    condition = Condition(type="PodScheduled", message=message)
    written, node = redact(
        TaskConditionWritten(uid="u", name="ml/a-0", occurred_at=0, condition=condition),
        NodeAdded(uid="n", name="gpu-1", occurred_at=0, spec=NodeSpec()),
    )
    assert written.condition.message == (
        f"Pod {written.name} can possibly be assigned to {node.name} once resource is released, …"
    )


def test_a_number_that_an_affinity_compares_is_still_one():
    wish = Constraints(required_nodes=(NodeTerm(labels=(Requirement(key="mem", operator="Gt", values=("40000",)),)),))
    task, node = redact(
        pod("ml/a", spec=PodSpec(request={}, constraints=wish)),
        NodeAdded(uid="n", name="n", occurred_at=0, spec=NodeSpec(labels={"mem": "81920", "account": "123456789"})),
    )
    assert task.spec.constraints.required_nodes[0].labels[0].matches(node.spec.labels)
    assert "123456789" not in node.spec.labels.values()


def test_a_config_keeps_its_slips_and_loses_what_is_private():
    arguments = {"binpack.resources": "nvidia.com/gpu, acme.com/fpga", "binpack.resources.acme.com/fpga": 2}
    plugins = [
        {"name": "binpack", "arguments": arguments, "enabledJobOrder": False},
        {"name": "proportoin"},
        {"name": "acme-quota", "arguments": {"acme.limit": 1}},
    ]
    (event,) = redact(
        PolicyChanged(occurred_at=0, policy=read_policy({"actions": "allocate", "tiers": [{"plugins": plugins}]}))
    )
    binpack, slip, _ = event.policy.tiers[0]
    public, private = binpack.arguments["binpack.resources"].split(", ")
    assert (public, binpack.arguments[f"binpack.resources.{private}"]) == ("nvidia.com/gpu", 2)
    assert (binpack.ignored_keys, slip.name) == (("enabledJobOrder",), "proportoin")
    assert "acme" not in event.model_dump_json()


WORDS = st.sampled_from(["0", "1", "2", "10", "11", "7d9f", "1a", "123456"]) | st.text(
    "abdkmrvz", min_size=1, max_size=3
)
NAMES = st.lists(WORDS, min_size=1, max_size=3).map("-".join) | st.sampled_from(["default", "root", "kube-system"])


@given(st.uuids().map(str), st.uuids().map(str), WORDS)
def test_groups_of_jobs_with_like_names_stay_in_order(first, second, word):
    pseudonyms, names = Pseudonyms(), sorted([f"ml/train-{first}", f"ml/train-{word}-{second}"])
    for name in names:
        pseudonyms(name)
        pseudonyms.keep(name[-36:])
    pseudonyms.assign()
    assert pseudonyms(names[0]) < pseudonyms(names[1])


@given(st.sets(NAMES, min_size=2, max_size=30))
def test_pseudonyms_are_distinct_and_sort_as_their_names_do(names):
    pseudonyms = Pseudonyms()
    for name in names:
        pseudonyms(name)
    pseudonyms.assign()
    translated = [pseudonyms(name) for name in sorted(names)]
    assert translated == sorted(set(translated))
