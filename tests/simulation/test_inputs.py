"""Manifests and traces in, and workloads out again."""

import pytest

from lahar.domain import constraints as c
from lahar.domain.errors import LaharError
from lahar.domain.instants import HOUR, MINUTE, SECOND
from lahar.domain.specs import BudgetSpec, Owner, PodGroupSpec, PriorityClassSpec
from lahar.domain.topology import HyperNodeMember, HyperNodeSpec
from lahar.simulation.formats.writing import workload_yaml
from lahar.simulation.inputs import read_scenario
from lahar.simulation.workload import (
    Apply,
    Configure,
    CrashScheduler,
    Delete,
    Drain,
    FailBind,
    Finish,
    IssueCommand,
    MidCycle,
)
from lahar.testing import partitions, within
from lahar.testing.scenarios import RECLAIM, amounts, having
from tests.simulation.workloads import CLASSES, EVICTING, at, group, job, node, on, pod, queue, role, runs, steps_of
from tests.support import SAMPLES, lahar_json

NODE = "kind: Node\nmetadata: {name: a}\nstatus: {allocatable: {cpu: 8, pods: 110}}\n---\n"
NODES_CSV = "sn,cpu_milli,memory_mib,gpu,model\nn-t4,32000,65536,1,T4\nn-v100,32000,65536,1,V100\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="workload.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def vcjob(annotations="{}", first="{}", second="{}", more=""):
    template = "{metadata: {annotations: %s}, spec: {containers: [{name: c}]}}"
    return f"""apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {{name: j, annotations: {annotations}}}
spec:
  {more}
  tasks:
    - {{name: one, replicas: 1, template: {template % first}}}
    - {{name: two, replicas: 1, template: {template % second}}}
"""


@pytest.mark.parametrize(("scheduler", "finished"), [("volcano-b", 1), ("default-scheduler", 0)])
def test_a_template_keeps_the_scheduler_that_it_names(write, scheduler, finished):
    manifest = vcjob("{lahar/duration: 1m}").replace("spec: {", f"spec: {{schedulerName: {scheduler}, ", 1)
    result = lahar_json("simulate", write(NODE + manifest))
    assert result["jobs"]["finished"] == finished
    assert any("Another scheduler is not simulated" in note for note in result["notes"]) == (not finished)


def test_every_kind_of_step_is_read_back_as_it_was_written(write):
    term = c.PodTerm(topology_key="zone", selector=having(app="db"))
    fussy = c.Constraints(
        node_selector=(c.Requirement(key="on", values=("8",)),),
        required_nodes=(c.NodeTerm(labels=(c.Requirement(key="zone", operator="Exists"),)),),
        preferred_nodes=(c.NodeTerm(labels=(c.Requirement(key="a", values=("no",)),), weight=3),),
        tolerations=(c.Toleration(operator="Exists"),),
        host_ports=(c.HostPort(port=80),),
        required_affinity=(term,),
        preferred_anti_affinity=(term.model_copy(update={"weight": 5, "selector": c.Selector()}),),
        spread=(c.Spread(topology_key="zone", is_required=False, selector=having(app="x"), honours_taints=True),),
    )
    roles = role("ps", policies=on("*", "AbortJob", timeout=MINUTE)), role("w", 3, minimum=1, depends_on=("ps",))
    members = HyperNodeMember(name="a"), HyperNodeMember(pattern="^b"), HyperNodeMember(selector=having(rack="1"))
    halves = partitions(2, needed=1, topology=within(None))
    owner = Owner(kind="ReplicaSet", name="web", uid="u", api_group="apps")
    steps = steps_of(
        node("a", labels={"zone": "1"}, taints=(c.Taint(key="gpu", value="true"),), cordoned=True),
        *CLASSES,
        Apply("meek", PriorityClassSpec(value=0, global_default=True, may_preempt=False)),
        queue(
            "q", weight=2, reclaimable=False, parent="root", capability=amounts(gpu=4), guarantee=amounts(cpu="500m")
        ),
        Apply("ml/budget", BudgetSpec(selector=having(app="x"), disruptions_allowed=1)),
        Apply("rack", HyperNodeSpec(tier=1, tier_name="leaf", members=members)),
        Apply("ml/near", PodGroupSpec(network_topology=within(2), subgroups=(halves,), preemptable=False)),
        at("1s", group("g", 2, queue="q", min_resources=amounts(gpu=2), sla_waiting_time=HOUR)),
        at("1s", pod("p", run=runs("1h30m", exit_code=2, start_up="1500ms", failed_binds=1), group="ml/g")),
        at("1s", pod("fussy", constraints=fussy, labels={"app": "x"}, gates=("g",), preemptable=False, priority=0)),
        at("1s", pod("owned", owner=owner, node="a", may_preempt=False, task_priority=3, role="r")),
        at("2s", job("j", roles=roles, by_role={"ps": runs(shut_down="0s"), "w": runs("5s")}, max_retry=1)),
        at("3s", Finish("ml/p", 1)),
        at("3s", Delete("vcjob", "ml/j")),
        at("3s", job("j", "1s", queue="q", priority_class="low", min_success=1)),
        at("4s", node("a", gpu=4, ready=False)),
        *(
            at("5s", action)
            for action in (FailBind("ml/p"), Drain("a"), IssueCommand("queue", "q", "close"), CrashScheduler())
        ),
        at("5s", MidCycle(Delete("podgroup", "ml/g"))),
        at("5s", MidCycle(node("b"))),
        at("6s", Configure(RECLAIM)),
    )
    scenario = read_scenario([write(workload_yaml(steps, EVICTING))])
    assert (scenario.policy, scenario.steps) == (EVICTING, steps)


def test_a_templates_annotations_come_before_its_jobs(write):
    text = vcjob("{lahar/duration: 1h, lahar/exit-code: 2}", "{lahar/duration: 1m, lahar/submit-after: 5s}")
    after, order = read_scenario([write(NODE + text)]).steps[-1]
    assert (after, order.run, order.runs) == (5 * SECOND, runs("1h", exit_code=2), {"one": runs("1m", exit_code=2)})


def test_a_pod_takes_its_duration_from_its_group_and_its_priority_from_a_class_in_any_file(write):
    pods = write(
        """kind: Pod
metadata: {name: p, annotations: {scheduling.k8s.io/group-name: g}}
spec: {priorityClassName: high, containers: [{name: c, resources: {requests: {cpu: 1}}}]}
---
kind: PodGroup
metadata: {name: g, annotations: {lahar/duration: 1m}}
spec: {minMember: 1, priorityClassName: high}
""",
        "a.yaml",
    )
    rest = write(NODE + "kind: PriorityClass\nmetadata: {name: high}\nvalue: 7\n", "z.yaml")
    assert [action.kind for _, action in read_scenario([pods, rest]).steps][:2] == ["node", "priorityclass"]
    result = lahar_json("simulate", pods, rest)
    assert (result["jobs"]["completed"], list(result["wait"]["by_priority"])) == (1, ["high"])


def test_a_dump_of_a_cluster_is_simulated_from_where_it_stands():
    folder = SAMPLES / "preempt-priority"
    result = lahar_json("simulate", folder / "dump.yaml.gz", folder / "scheduler.yaml")
    assert {row["name"]: row["outcome"] for row in result["unfinished"]} == {
        "ml/sweep": "running",
        "ml/release": "running",
    }
    assert result["evictions"] == 0


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (vcjob("{lahar/duration: 5}"), r"workload.yaml:5: lahar/duration: '5' is not a duration"),
        (vcjob(first="{lahar/durration: 5s}"), "Did you mean lahar/duration"),
        (vcjob("{lahar/submit-after: -5s}"), "not a duration"),
        (vcjob("{lahar/submit-after: 1m, lahar/delete-after: 5s}"), "counts from the start"),
        (vcjob("{lahar/action: drain}"), "one of delete, abort"),
        (vcjob("{lahar/failed-binds: lots}"), "whole number"),
        (vcjob("{lahar.io/duration: 5s}"), "Did you mean lahar/duration"),
        (vcjob("{}, labels: {lahar/duration: 5s}"), "belongs under metadata.annotations"),
        (vcjob("{}, lahar/duration: 5s"), "belongs under metadata.annotations"),
        (vcjob(more="policies: [{event: PodFail, action: AbortJob}]"), "event is one of .* not 'PodFail'"),
        (vcjob(more="policies: [{exitCode: 3, action: Abort}]"), "action is one of .* not 'Abort'"),
        (vcjob(more="minAvailable: 3"), "minAvailable 3 and only 2 replicas"),
        ("kind: Node\nmetadata: {name: b}\n", "no status.allocatable"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: [p\nspec: {}\n", "workload.yaml:"),
    ],
)
def test_a_faulty_manifest_is_refused_with_its_place(write, text, complaint):
    with pytest.raises(LaharError, match=complaint):
        read_scenario([write(NODE + text)])


def test_a_job_that_is_applied_twice_is_noted_unless_it_was_deleted_or_edited(write):
    def notes(*later):
        return read_scenario([write(workload_yaml(steps_of(node("a"), job("nightly", "1m"), *later)))]).notes

    again = at("1h", job("nightly", "1m"))
    assert "ml/nightly changes nothing" in notes(again)[0]
    assert notes(at("30m", Delete("vcjob", "ml/nightly")), again) == []
    assert notes(at("30s", job("nightly", "1m", replicas=2))) == []


@pytest.mark.parametrize(
    ("workload", "note"),
    [
        ((job("j", "1m"), job("j", "2m")), "give ml/j at the same moment"),
        ((group("g"), at("1h", pod("p", group="ml/g"))), "before all of its pods holds quota and waits from then on"),
        ((group("g"),), "No manifest gives the pods of ml/g"),
        ((job("j", policies=on("TaskFailed", "RestartJob")),), "a policy does nothing in ml/j"),
        ((Apply("ml/b", BudgetSpec(selector=having(app="x"))),), "allows none under ml/b"),
    ],
)
def test_what_would_silently_change_the_answer_is_noted(write, workload, note):
    (noted,) = read_scenario([write(workload_yaml(steps_of(node("a"), pod("other"), *workload)))]).notes
    assert note in noted


@pytest.mark.parametrize(
    ("marks", "preemptable"),
    [
        ('{volcano.sh/preemptable: "false"}', [False, False]),
        ('{}, labels: {volcano.sh/preemptable: "false"}', [True, False]),
    ],
)
def test_a_jobs_preemptable_mark_goes_to_its_pods(write, marks, preemptable):
    _, order = read_scenario([write(NODE + vcjob(marks, '{volcano.sh/preemptable: "true"}'))]).steps[-1]
    assert [role.template.preemptable for role in order.spec.roles] == preemptable


def test_each_manifest_with_a_generated_name_is_a_job_of_its_own(write):
    text = vcjob("{lahar/duration: 1m}").replace("name: j,", "generateName: j-,")
    assert lahar_json("simulate", write(f"{NODE}{text}---\n{text}"))["jobs"]["completed"] == 2


def test_a_pod_takes_its_duration_from_the_copy_of_its_group_that_stands_when_it_comes(write):
    def copy(kind, name, annotations):
        return f"kind: {kind}\nmetadata: {{name: {name}, annotations: {{{annotations}}}}}\nspec: {{%s}}\n---\n"

    groups = ("lahar/submit-after: 1s, lahar/duration: 1m", "lahar/submit-after: 1h, lahar/duration: 2m")
    text = "".join(copy("PodGroup", "g", marks) % "minMember: 1" for marks in groups)
    for after in ("0s", "5s", "2h"):
        marks = f"scheduling.k8s.io/group-name: g, lahar/submit-after: {after}"
        text += copy("Pod", f"p-{after}", marks) % "containers: [{name: c}]"
    orders = (order for _, order in read_scenario([write(NODE + text)]).steps)
    assert [order.run.duration for order in orders if order.kind == "pod"] == [MINUTE, MINUTE, 2 * MINUTE]


def test_a_job_that_waits_for_ever_is_told_why_in_the_last_figures(write):
    workload = write(workload_yaml(steps_of(node("a"), job("endless", gpu=8), job("next", "1m", gpu=8))))
    endless, waiting = lahar_json("simulate", workload)["unfinished"]
    assert endless["waits_because"] is None
    assert waiting["waits_because"].startswith("enqueue (overcommit)")
    assert "used 8" in waiting["waits_because"]


def test_an_empty_pod_file_is_noted(write):
    assert "The inputs hold no job and no pod." in read_scenario([write(NODES_CSV, "x"), write("", "y")]).notes


def test_what_is_probably_a_slip_is_noted(write):
    deployment = "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\n"
    scenario = read_scenario([write(NODE + vcjob(more="queue: reserch") + deployment)])
    assert "a queue that no manifest defines: reserch" in scenario.notes[0]
    assert [each.names for each in scenario.assumptions] == [("apps/v1 Deployment",)]


def test_evidence_and_inputs_without_nodes_are_refused(write):
    with pytest.raises(LaharError, match="lahar import"):
        read_scenario([SAMPLES / "healthy"])
    with pytest.raises(LaharError, match="no node"):
        read_scenario([write(vcjob())])
