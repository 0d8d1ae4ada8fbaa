"""Volumes, devices, topology and quotas, from each form of evidence. What was not collected is unknown."""

import copy
import json
import re

import pytest
import ryaml

from lahar.domain.events.registry import LIFECYCLES
from lahar.domain.instants import MINUTE
from lahar.domain.kinds import KIND_NAMED, KINDS
from lahar.domain.vgpu import VGpuShare
from lahar.evidence.kubernetes.objects import read_object
from lahar.replay.core import fetching
from tests.evidence.making import Importer, call, listing, node, pod, watch
from tests.support import EVERY_KIND, ROOT, lahar, lahar_json

GI = 2**30
OBJECTS = {KIND_NAMED[each["kind"]]: each for each in ryaml.loads_all(EVERY_KIND.read_text())}


def name_of(kind):
    about = OBJECTS[kind]["metadata"]
    return "/".join(filter(None, (about.get("namespace"), about["name"])))


def stored(kind, version=1):
    manifest = copy.deepcopy(OBJECTS[kind])
    manifest["metadata"] |= {"uid": f"uid-{kind}", "resourceVersion": str(version)}
    return manifest


def contents(cluster):
    return {
        (kind, name): (each.spec, getattr(each, "status", None))
        for kind in OBJECTS
        for name, each in cluster.objects(kind).items()
    }


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    return Importer(tmp_path_factory.mktemp("kinds"))(cluster=EVERY_KIND.read_text())


@pytest.fixture(scope="module")
def cluster(imported):
    return imported.state()


@pytest.fixture
def importing(tmp_path):
    return Importer(tmp_path)


def test_a_claim_leads_to_its_volume_and_the_nodes_that_reach_it(cluster):
    claim = cluster.volume_claims["ml/acme-data"]
    assert (claim.spec.size, claim.spec.access_modes, claim.status.is_bound) == (50 * GI, ("ReadWriteOncePod",), True)
    volume = cluster.volumes[claim.status.volume]
    assert (volume.spec.size, volume.status.claim) == (100 * GI, "ml/acme-data")
    assert volume.spec.nodes[0].labels[0].matches(cluster.nodes["acme-box"].spec.labels)
    assert cluster.csi_nodes["acme-box"].spec.drivers == {volume.spec.driver: 16, "files.acme.com": None}
    fast = cluster.storage_classes[claim.spec.storage_class].spec
    assert (fast.waits_for_consumer, fast.is_default, fast.allowed_topologies) == (True, True, volume.spec.nodes)
    assert cluster.csi_drivers[fast.provisioner].spec.reports_capacity
    assert cluster.storage_capacities["ml/acme-room"].spec.capacity == 1024 * GI


def test_devices_keep_the_types_of_their_attributes(cluster):
    (device,) = cluster.resource_slices["acme-box-gpus"].spec.devices
    assert [(value, type(value)) for value in device.attributes.values()] == [("acme-x1", str), (True, bool), (1, int)]
    assert (device.versions, device.capacity) == ({"firmware": "1.2.3"}, {"memory": 80 * GI})
    (request,) = cluster.claim_templates["ml/acme-pair"].spec.requests
    assert [each.count for each in request.first_available] == [2, None]
    allocation = cluster.resource_claims["ml/acme-one"].status.allocation
    assert ([each.device for each in allocation.devices], len(allocation.nodes)) == (["acme-gpu-0"], 1)


def test_the_beta_api_of_devices_reads_the_same():
    devices, claim = stored("resourceslice"), stored("resourceclaim")
    (device,), (request,) = devices["spec"]["devices"], claim["spec"]["devices"]["requests"]
    device["basic"] = {key: device.pop(key) for key in ("attributes", "capacity")}
    request |= request.pop("exactly")
    for kind, beta in ("resourceslice", devices), ("resourceclaim", claim):
        assert read_object({**beta, "apiVersion": "resource.k8s.io/v1beta1"}) == read_object(stored(kind))


def test_a_quota_and_a_group_count_cpu_in_the_same_unit(cluster):
    status, group = cluster.quotas["ml/acme-compute"].status, cluster.groups["ml/acme-train"].spec
    assert [each["requests.cpu"] for each in (status.hard, status.used, group.min_quota)] == [10_500, 250, 1500]
    assert group.min_resources == {"cpu": 2000}


def test_topology_is_hard_unless_it_says_otherwise(cluster):
    group, job = cluster.groups["ml/acme-train"].spec, cluster.jobs["ml/acme-train"].spec
    assert (group.network_topology.is_hard, job.network_topology.is_hard) == (True, False)
    assert group.subgroups[0].network_topology == job.roles[0].partitions.network_topology
    assert (group.subgroups[0].size, group.allocated_hypernode, group.preemptable) == (2, "acme-rack", False)
    members = cluster.hypernodes["acme-rack"].spec.members
    assert (members[0].name, members[1].pattern, len(members[2].selector.requirements)) == (
        "acme-box",
        "^acme-b[a-z]+$",
        1,
    )


def test_a_queue_and_a_node_keep_what_plugins_read(cluster):
    queue, box = cluster.queues["acme-team"].spec, cluster.nodes["acme-box"].spec
    assert (queue.hierarchy, queue.hierarchy_weights) == (("root", "acme-org", "acme-team"), (1, 2, 0.5))
    assert (queue.node_groups.affinity.required, queue.node_groups.anti_affinity.preferred) == (
        ("acme-green",),
        ("acme-red",),
    )
    assert [(card.slots, card.memory, card.healthy) for card in box.vgpus] == [(10, 16384, True), (4, 24576, False)]
    assert (box.oversubscription.cpu, box.oversubscription.memory) == (2500, 10**9)


def test_a_pod_keeps_its_inputs_beside_their_sum(cluster):
    spec = cluster.tasks["ml/acme-train-0"].spec
    assert (spec.request["cpu"], spec.containers[0].requests["cpu"]) == (1100, 1000)
    assert spec.resources.request() == spec.request
    assert spec.containers[0].shared_gpu_limits["volcano.sh/vgpu-memory"] == 3000
    assert [each.claim for each in spec.volumes] == ["ml/acme-data", "ml/acme-train-0-scratch"]
    assert [each.claim for each in spec.resource_claims] == ["ml/acme-train-0-own-x7k2p", "ml/acme-one"]
    assert spec.vgpu_assignment.containers[0][1] == VGpuShare(card="GPU-acme-1", memory=3000, cores=30)
    assert (spec.vgpu_options.only_types, spec.vgpu_options.spreads_group) == (("A10", "V100"), True)
    assert (spec.cooldown, spec.uses_queue_gate, spec.scoring_strategy.weights["cpu"]) == (10 * MINUTE, True, 3)


def test_a_plain_pod_stores_none_of_it():
    spec = read_object(pod()).spec
    assert spec.model_dump(exclude_defaults=True).keys() == {"request", "scoring_request", "group"}
    assert [each.requests for each in spec.containers] == [{"cpu": 1000}]


@pytest.mark.parametrize("broken", ["", "x", "a,b:;", ",,,,,:", "inf", "nan/1e999", "[1]", '{"cpu": 1.5}', "9" * 5000])
def test_an_annotation_that_means_nothing_is_no_error(broken):
    for kind in "node", "queue", "pod":
        manifest = stored(kind)
        manifest["metadata"]["annotations"] = dict.fromkeys(manifest["metadata"]["annotations"], broken)
        spec = read_object(manifest).spec
        assert type(spec).model_validate_json(spec.model_dump_json()) == spec


def test_no_secret_enters_the_log(imported):
    export = lahar("export", "--log", imported.log).out
    assert ("acme-0001" in export, "hunter2" in export) == (True, False)


def test_state_and_events_show_them(imported):
    others = lahar_json("state", "--log", imported.log)["others"]
    assert others.keys() == OBJECTS.keys() - {"node", "queue", "vcjob", "podgroup", "pod"}
    assert others["pvc"]["ml/acme-data"]["status"]["volume"] == "acme-disk"
    assert "size=50Gi" in lahar("state", "--all", "--log", imported.log).out
    events = lahar_json("events", "persistentvolumeclaim", "acme-data", "--log", imported.log)
    assert [each["type"] for each in events] == ["VolumeClaimCreated", "VolumeClaimBindingReported"]


def test_an_audit_log_and_a_watch_show_what_a_list_shows(cluster, importing, tmp_path_factory):
    created = [call(1, "create", KINDS[kind].resource, name_of(kind), answer=stored(kind)) for kind in OBJECTS]
    watched = Importer(tmp_path_factory.mktemp("watch"))(watch=watch(*(("ADDED", stored(kind)) for kind in OBJECTS)))
    assert contents(importing(audit=created).state()) == contents(watched.state()) == contents(cluster)
    importing(
        later=[
            call(9, "delete", KINDS[kind].resource, name_of(kind), answer=stored(kind, 2))
            for kind in OBJECTS
            if kind != "pod"
        ]
    )
    assert [kind for kind, _ in contents(importing.state())] == ["pod"]


def annotated(**annotations):
    return {
        "metadata": {"annotations": {f"volcano.sh/{key.replace('_', '-')}": each for key, each in annotations.items()}}
    }


def merged(manifest, patch):
    both = {key: merged(manifest.get(key, {}), each) if isinstance(each, dict) else each for key, each in patch.items()}
    return {key: each for key, each in (manifest | both).items() if each is not None}


@pytest.mark.parametrize(
    ("kind", "patch"),
    [
        ("node", annotated(node_vgpu_register="GPU-9,1,1,NVIDIA,true,hami-core:")),
        ("node", annotated(oversubscription_cpu="9")),
        ("node", annotated(oversubscription_cpu=None)),
        ("pod", annotated(bind_phase="success")),
        ("pod", annotated(vgpu_ids_new=None, vgpu_node=None)),
        ("pod", {"metadata": {"labels": {"volcano.sh/partition-id": "1"}}}),
        ("pod", {"status": {"resourceClaimStatuses": [{"name": "own", "resourceClaimName": "other"}]}}),
        ("queue", {"spec": {"affinity": None}}),
        ("queue", {"spec": {"affinity": {"nodeGroupAntiAffinity": None}}, **annotated(hierarchy_weights="1/1/1")}),
        ("podgroup", {"spec": {"networkTopology": {"mode": "soft"}}}),
        ("podgroup", {"spec": {"minResources": {"requests.cpu": "3"}}}),
        ("hypernode", {"spec": {"members": [{"type": "HyperNode", "selector": {"exactMatch": {"name": "b"}}}]}}),
        ("pvc", {"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "acme-box"}}}),
        ("pvc", {"spec": {"resources": {"requests": {"storage": "60Gi"}}}}),
        ("pv", {"spec": {"claimRef": None}, "status": {"phase": "Available"}}),
        ("storageclass", {"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "false"}}}),
        ("csistoragecapacity", {"capacity": "1Gi"}),
        ("resourceclaim", {"status": {"allocation": None, "reservedFor": None}}),
        ("resourcequota", {"spec": {"hard": {"count/pods": None}}, "status": {"used": {"requests.cpu": "1"}}}),
    ],
)
def test_a_patch_without_its_result_has_the_same_effect(importing, kind, patch):
    resource, name = KINDS[kind].resource, name_of(kind)
    importing(
        audit=[call(1, "create", resource, name, answer=stored(kind)), call(2, "patch", resource, name, sent=patch)]
    )
    before, after = read_object(stored(kind)), read_object(merged(stored(kind), patch))
    assert (before.spec, before.status) != (after.spec, after.status)
    patched = importing.state().objects(kind)[name]
    assert patched.spec.model_dump(exclude={"unmodelled"}) == after.spec.model_dump(exclude={"unmodelled"})
    assert not LIFECYCLES[kind].status_changed or patched.status == after.status


@pytest.mark.parametrize(
    ("patch", "left"),
    [
        ({"schedulingGates": None}, ()),
        ({"schedulingGates": [{"name": "b"}]}, ("b",)),
        (
            {
                "$setElementOrder/schedulingGates": [{"name": "b"}],
                "schedulingGates": [{"$patch": "delete", "name": "a"}],
            },
            ("b",),
        ),
    ],
)
def test_a_patch_removes_gates(importing, patch, left):
    gated = pod("ml/p", "u", 1)
    gated["spec"]["schedulingGates"] = [{"name": "a"}, {"name": "b"}]
    importing(
        audit=[call(1, "create", "pods", "ml/p", answer=gated), call(2, "patch", "pods", "ml/p", sent={"spec": patch})]
    )
    assert importing.state().tasks["ml/p"].spec.gates == left


def test_a_quotas_routine_conflicts_are_no_finding(importing):
    refused = [call(n * 3, "update", "resourcequotas/status", "ml/acme-compute", code=409) for n in range(1, 9)]
    importing(audit=[call(0, "create", "resourcequotas", "ml/acme-compute", answer=stored("resourcequota")), *refused])
    assert importing.story("ml/acme-compute") == ["created", "usage-reported"]


PASTE = """
$ kubectl get pvc -n ml
NAME      STATUS    VOLUME   CAPACITY   ACCESS MODES   STORAGECLASS   VOLUMEATTRIBUTESCLASS   AGE
cache     Bound     disk-1   100Gi      RWO            fast           <unset>                 3d
huge      Pending                                      fast           <unset>                 5m
$ kubectl get quota -n ml
NAME      AGE   REQUEST                             LIMIT
compute   9d    pods: 3/10, requests.cpu: 1500m/2   limits.memory: 1Gi/4Gi
$ kubectl describe pvc -n ml late
Name:          late
Namespace:     ml
StorageClass:  fast
Status:        Pending
Volume:
$ kubectl describe pod -n ml p
Name:             p
Namespace:        ml
Status:           Pending
Containers:
  main:
    Image:      train
Volumes:
  data:
    Type:       PersistentVolumeClaim (a reference to a PersistentVolumeClaim in the same namespace)
    ClaimName:  huge
"""


def test_a_paste_shows_bindings_and_usage_and_leaves_the_rest_unknown(importing):
    cluster = importing(paste=PASTE).state()
    claims = {name: (each.spec, each.status.is_bound) for name, each in cluster.volume_claims.items()}
    assert claims == {"ml/cache": (None, True), "ml/huge": (None, False), "ml/late": (None, False)}
    assert cluster.quotas["ml/compute"].status.used == {"limits.memory": GI, "pods": 3, "requests.cpu": 1500}
    assert [each.claim for each in cluster.tasks["ml/p"].spec.volumes] == ["ml/huge"]
    assert cluster.coverage.uncollected(["pvc", "resourcequota"]) == ("pvc", "resourcequota")


def empty(kind, **metadata):
    row = KINDS[kind]
    return json.dumps({"kind": f"{row.name}List", "apiVersion": row.api_version, "metadata": metadata, "items": []})


@pytest.mark.parametrize(
    ("budgets", "is_collected"),
    [
        (listing(), False),
        ("No resources found", False),
        (empty("pdb", **{"continue": "more"}), False),
        (empty("pdb").replace("policy/v1", "other.io/v1"), False),
        (empty("pdb"), True),
        (empty("pvc") + "\n" + empty("pdb"), True),
        (ryaml.dumps(json.loads(empty("pdb"))), True),
    ],
)
def test_only_a_list_that_names_its_kind_shows_that_there_are_none(importing, budgets, is_collected):
    cluster = importing(cluster=listing(node("a", "u", 5, 0)) + "\n" + budgets).state()
    assert cluster.coverage.uncollected(["node", "pdb", "hypernode"]) == ("pdb", "hypernode")[is_collected:]


def test_a_later_empty_list_removes_what_an_earlier_one_held(importing):
    importing(first=listing(stored("pvc"), node("a", "u", 5, 0)))
    importing(second=listing(node("a", "u", 5, 0), node("b", "v", 9, 60)), claims=empty("pvc", resourceVersion="12"))
    assert importing.story("ml/acme-data")[-1] == "deleted"


@pytest.mark.parametrize("kind", KINDS)
def test_the_audit_policy_and_the_roles_name_every_kind(kind):
    group, resource = KINDS[kind].groups[0], KINDS[kind].resource
    manual = (ROOT / "docs" / "evidence.md").read_text()
    audited = ryaml.loads(re.search(r"```yaml\n(apiVersion: audit.*?)```", manual, re.DOTALL)[1])["rules"][0]
    assert any(
        each["group"] == group and resource in each.get("resources", [resource]) for each in audited["resources"]
    )
    for part in "recorder", "scheduler":
        role = ryaml.loads_all((ROOT / "deploy" / part / "rbac.yaml").read_text())[1]
        allowed = (
            rule["verbs"] for rule in role["rules"] if group in rule["apiGroups"] and resource in rule["resources"]
        )
        assert {"list", "watch"} <= {verb for verbs in allowed for verb in verbs}


def test_the_advice_fetches_a_snapshot_once_and_other_kinds_as_lists_that_name_themselves():
    assert fetching.command_for(["pod", "pdb", "node"]).split("; ") == [
        fetching.SNAPSHOT,
        "kubectl get --raw /apis/policy/v1/poddisruptionbudgets > poddisruptionbudgets.json",
    ]
