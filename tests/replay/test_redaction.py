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
from lahar.domain.events.decisions import RefusalChanged
from lahar.domain.events.node import NodeAdded
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.task import TaskConditionWritten, TaskCreated
from lahar.domain.identity import derived_uid
from lahar.domain.messages import meaning_of
from lahar.domain.policy import read_policy
from lahar.domain.reasons import PluginReason, PluginRefused, Refusal, Shortfall, UnregisteredReason
from lahar.domain.resources import is_bytes, is_countable, is_gpu, is_part_of_a_card
from lahar.domain.specs import NodeSpec, PodSpec
from lahar.domain.spelling import spelling_of
from lahar.domain.statuses import Condition
from lahar.replay.samples import SAMPLES as INCIDENTS
from lahar.store.redaction.pseudonyms import Pseudonyms
from lahar.store.redaction.redactor import redacted
from tests.histories import histories
from tests.support import EVERY_KIND, SAMPLES, lahar, lahar_json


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
        diagnosis = lahar_json("diagnose", "--log", of)
        found = diagnosis["findings"]
        causes = Counter((wait["cause"], wait["confidence"]) for wait in diagnosis["waits"])
        return causes + Counter(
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


def test_no_name_survives_in_any_kind(tmp_path):
    lahar_json("import", EVERY_KIND, "--log", log := tmp_path / "log.db")
    assert "acme" in lahar("export", "--log", log).out
    export, shared = share(log)
    assert "acme" not in export
    assert lahar_json("verify", "--log", shared)["ok"]


@given(histories())
def test_every_event_can_be_redacted_and_read_back(events):
    for event in redact(*events):
        assert type(event).model_validate_json(event.model_dump_json()) == event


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


@pytest.mark.parametrize(
    "resource",
    [
        "gpu.acme.com.deviceclass/count",
        "deviceclass/acme",
        "attachable-volumes-csi-acme.com",
        "volcano.sh/vgpu-memory-percentage",
        "nvidia.com/gpumem",
        "huawei.com/Ascend910B3-memory",
        "acme.com/gpu",
        "acme.com/fpga",
    ],
)
def test_a_resource_is_still_counted_the_same_way(resource):
    (event,) = redact(pod("ml/a", spec=PodSpec(request={resource: 1})))
    (name,) = event.spec.request
    assert "acme" not in name
    for question in is_countable, is_part_of_a_card, is_gpu, is_bytes:
        assert question(name) == question(resource)


def test_a_number_that_an_affinity_compares_is_still_one():
    wish = Constraints(required_nodes=(NodeTerm(labels=(Requirement(key="mem", operator="Gt", values=("40000",)),)),))
    task, node = redact(
        pod("ml/a", spec=PodSpec(request={}, constraints=wish)),
        NodeAdded(uid="n", name="n", occurred_at=0, spec=NodeSpec(labels={"mem": "81920", "account": "123456789"})),
    )
    assert task.spec.constraints.required_nodes[0].labels[0].matches(node.spec.labels)
    assert "123456789" not in node.spec.labels.values()


def redacted_config(*plugins, **rest):
    config = {"actions": "allocate", "tiers": [{"plugins": list(plugins)}], **rest}
    return redact(PolicyChanged(occurred_at=0, policy=read_policy(config)))[0].policy


def test_a_config_keeps_its_settings_and_its_slips():
    arguments = {"binpack.resources": "nvidia.com/gpu, acme.com/fpga", "binpack.resources.acme.com/fpga": 2}
    policy = redacted_config(
        {"name": "binpack", "arguments": arguments | {"binpack.cpu": "5"}, "enabledJobOrder": False},
        {"name": "proportoin"},
        {"name": "wang"},
        {"name": "sla", "arguments": {"sla-waiting-time": "1h30m"}},
        configurations=[{"name": "preempt", "arguments": {"minCandidateNodesAbsolute": 3}}],
    )
    binpack, slip, short, sla = policy.tiers[0]
    public, private = binpack.arguments["binpack.resources"].split(", ")
    assert (public, binpack.arguments[f"binpack.resources.{private}"]) == ("nvidia.com/gpu", 2)
    assert (binpack.ignored_keys, slip.name, binpack.arguments["binpack.cpu"]) == (
        ("enabledJobOrder",),
        "proportoin",
        "5",
    )
    assert short.name != "wang"
    assert spelling_of(short.name, ["gang"]) == spelling_of("wang", ["gang"])
    assert sla.arguments == {"sla-waiting-time": "1h30m"}
    assert policy.action_arguments == {"preempt": {"minCandidateNodesAbsolute": 3}}
    assert "acme" not in policy.model_dump_json()


def test_a_config_loses_every_word_and_number_that_is_not_a_setting():
    private = {"team": "falcon", "account": 31337, "falcon.limit": "31337", "owner": "acme.com/falcon"}
    policy = redacted_config(
        {"name": "binpack", "arguments": private | {"binpack.resources": "falcon"}, "falcon": True},
        {"name": "sla", "arguments": {"sla-waiting-time": "falcon"}},
        {"name": "tdm", "arguments": {"tdm.revocable-zone.falcon": "acme"}},
        {"name": "acme-quota", "arguments": private},
        {"name": "proportionacme"},
        {"name": "resource-strategy-fit-acme"},
        configurations=[{"name": "falcon", "arguments": private, "acme": 1}, {"name": "preempt", "arguments": private}],
        team="falcon",
    )
    assert not re.search("team|falcon|account|31337|owner|acme", policy.model_dump_json())


class FalconQuota(PluginReason, kind="FalconQuota", cause="resource-quota"):
    walrus: str

    @property
    def summary(self):
        return "the heron budget is spent"


@pytest.mark.parametrize(
    "reason",
    [
        FalconQuota(
            gate="acme",
            walrus="otter",
            shortfalls=[Shortfall(resource="cpu", needed=2, available=1, terms={"heron": 1})],
        ),
        UnregisteredReason.model_validate({"kind": "FalconQuota", "gate": "acme", "walrus": {"otter": 1}}),
        PluginRefused(gate="acme", message="the heron budget is spent"),
    ],
)
def test_the_reason_of_a_private_plugin_keeps_only_its_cause_and_figures(reason):
    refusal = Refusal(action="allocate", reason=reason)
    (event,) = redact(RefusalChanged(uid="u", name="ml/g", occurred_at=0, refusals=(refusal,)))
    stored = event.model_dump_json()
    assert not re.search("falcon|walrus|heron|otter|acme", stored, re.IGNORECASE)
    again = RefusalChanged.model_validate_json(stored).refusals[0].reason
    assert (again.cause_code, len(again.shortfalls)) == (reason.cause_code, len(reason.shortfalls))


@pytest.mark.parametrize(
    "message",
    [
        "0/3 nodes are unavailable: 1 Insufficient acme.com/fpga, 2 node(s) had untolerated taint {acme: falcon}.",
        "0/3 nodes are unavailable: 3 node(s) had volume node affinity conflict.",
        "0/3 nodes are unavailable: 1 node(s) didn't match Pod's node affinity/selector, 2 falcon says no.",
        "0/3 nodes are unavailable: 3 node(s) didn't match pod anti-affinity rules.",
        'persistentvolumeclaim "falcon-data" not found',
        "plugin VolumeBinding predicates failed for falcon",
        "Pod ml/falcon can possibly be assigned to acme-1 once resource is released",
        "pod group is not ready, 1 Pending, 1 Running, 3 minAvailable",
        "failed to bind to node acme-1: denied by falcon.acme.com",
    ],
)
def test_a_message_keeps_its_meaning(message):
    condition = Condition(type="PodScheduled", message=message)
    (event,) = redact(TaskConditionWritten(uid="u", name="ml/a", occurred_at=0, condition=condition))
    assert meaning_of(event.condition.message).codes == meaning_of(message).codes
    assert not re.search("falcon|acme", event.condition.message)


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
