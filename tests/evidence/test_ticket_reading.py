"""What is read from a pasted ticket: its release, the errors that it quotes, and its fragments."""

import pytest

from lahar.replay.core.recording import Recording
from lahar.replay.diagnosis import diagnose
from lahar.store.log import Log
from tests.evidence.making import CONFIG, documents, group, klog, queue

ADMISSION = """Events:
  Type    Reason         Age  From     Message
  Normal  Unschedulable  3s   volcano  resource in cluster is overused"""
CALL = 'Internal error occurred: failed calling webhook "mutatejob.volcano.sh": Post "https://a.svc/jobs?timeout=10s": '
QUOTA = 'pods "eval-0" is forbidden: exceeded quota: cards, requested: gpu=2, used: gpu=4, limited: gpu=4'


def fenced(*blocks):
    return "\n".join(f"```\n{block}\n```" for block in blocks)


def diagnosis(imported):
    with Log.open(imported.log) as log, Recording(log) as recording:
        return diagnose(recording)


def causes(imported):
    return [(wait.subject, wait.cause, wait.confidence) for wait in diagnosis(imported).waits]


@pytest.mark.parametrize(
    ("prose", "release"),
    [
        ("We run Volcano v1.9.0. Jobs wait.", "1.9.0"),
        ("### What version of Volcano are you using?\n\nv1.12.2", "1.12.2"),
        ("**Environment**:\n- Volcano Version:\n- Kubernetes version: 1.20", None),
        ("Volcano 1.7.0 was the first that we ran.\n- Volcano Version: v1.8.2", "1.8.2"),
        ("镜像是vc-scheduler:v1.15.1。", "1.15.1"),
        ("$ helm install volcano volcano-sh/volcano --version 1.11.0", "1.11.0"),
        ("We upgraded Volcano from 1.8.2 to 1.10.0 today.", "1.10.0"),
        ("It worked fine with Volcano 1.7.0, and is fixed in volcano 1.13.", None),
        ("- volcano-vgpu-device-plugin version: 1.11", None),
        ("We run a master build from March 2024.", "1.8 to 1.9.0"),
    ],
)
def test_the_release_is_read_from_prose(imported, prose, release):
    assert imported(ticket=f"{prose}\n\n{fenced(documents(queue()))}").assumed("release") == release


@pytest.mark.parametrize(
    ("quote", "code"),
    [
        (f"Error from server: {CALL}dial tcp 10.0.0.1:443: connect: connection refused", "webhook-down"),
        (f"Error from server: {CALL}context deadline exceeded", "webhook-unreachable"),
        (f"Error from server: {CALL}x509: certificate signed by unknown authority", "webhook-certificate"),
        ('admission webhook "validatejob.volcano.sh" denied the request: unable to find job queue', "webhook-denied"),
        (klog(1, f"Failed to create pod eval-0 for Job eval, err {QUOTA}", "job_controller.go", "E"), "quota-exceeded"),
        (f"  Warning  FailedCreate  4s  replicaset-controller  Error creating: {QUOTA}", "quota-exceeded"),
        (klog(1, "Failed to get plugin binpak.", "framework.go", "E"), "plugin-unknown"),
        (
            klog(1, "failed to list *v1.Queue: the server could not find the requested resource", "reflector.go", "W"),
            "api-missing",
        ),
        (
            "status:\n  phase: Failed\n  message: 'Node didn''t have enough resource: cpu, requested: 2,"
            " used: 7, capacity: 8'",
            "kubelet-no-room",
        ),
        ("burst-0   0/1   UnexpectedAdmissionError   0   7s", "kubelet-device"),
        (
            "That is all:\n" + klog(1, "Can not preempt task <ml/a-0> because job a ready num(4) <= MinAvailable(4)"),
            "gang-veto",
        ),
    ],
)
def test_a_quoted_error_is_a_finding(imported, quote, code):
    assert imported(ticket=fenced(quote)).one("volcano.error").code == code
    assert [finding.evidence != () for finding in diagnosis(imported).findings] == [True]


def test_an_error_that_repeats_is_kept_twice_and_imported_once(imported):
    lines = [
        klog(second, f"Failed to create pod eval-0 for Job eval, err {QUOTA}", severity="E") for second in range(9)
    ]
    errors = imported(log=lines)(again=lines).events("volcano.error")
    assert [(each.about, each.object_name, each.sources) for each in errors] == [
        ("vcjob", "eval", ("log:1",)),
        ("vcjob", "eval", ("log:9",)),
    ]
    assert not imported.state().coverage.covers("scheduler", "changes")


@pytest.mark.parametrize(
    "error",
    [
        'Failed to create pod a-0 for Job a, err Pod "a-0" is invalid: env[0].value: Invalid value: "hunter2"',
        'Failed to create pod a-0 for Job a, err admission webhook "gate.example.com" denied the request: hunter2',
        "Failed to sync pod &Pod{Env:hunter2}",
        f"{CALL}connection refused. My password is hunter2",
    ],
)
def test_an_error_is_stored_without_the_values_that_it_quotes(imported, error):
    assert "hunter2" not in imported(log=[klog(1, error, "job_controller.go", "E")]).one("volcano.error").message


def test_a_config_that_the_log_rejects_is_not_in_force(imported):
    wrong = CONFIG.replace("preempt", "Preempt")
    logged = klog(
        1, f"Scheduler config {wrong.strip()} is invalid: failed to find Action  Preempt", "scheduler.go", "E"
    )
    assert imported(ticket=fenced(wrong, logged)).events("policy") == []
    (finding,) = diagnosis(imported).findings
    assert (finding.verdict, "preempt for Preempt" in finding.remedy) == ("defect", True)


def test_a_lone_actions_line_edits_the_config_above_it(imported):
    policy = imported(ticket=fenced(CONFIG, 'actions: "allocate, reclaim"')).state().policy
    assert (policy.actions, policy.plugin("gang").name) == (("allocate", "reclaim"), "gang")


def test_a_panic_keeps_its_place(imported):
    stack = [
        "panic: runtime error: index out of range",
        "",
        "goroutine 7 [running]:",
        "volcano.sh/volcano/pkg/scheduler/api.(*Resource).Add(0x0)",
        "volcano.sh/volcano/pkg/scheduler/plugins/tdm.(*tdmPlugin).OnSessionOpen.func2(0xc0, {0x1, 0x2})",
    ]
    assert imported(ticket=stack).one("volcano.panicked").frames == ("api.Add", "tdm.OnSessionOpen")
    assert ["tdm.OnSessionOpen" in finding.summary for finding in diagnosis(imported).findings] == [True]


def test_a_nameless_event_is_about_the_only_job_that_waits(imported):
    imported(ticket=fenced(documents(group(phase="Pending")), ADMISSION))
    assert causes(imported) == [("podgroup/ml/g", "admission", "possible")]


def test_a_nameless_event_is_not_given_to_one_of_several_jobs(imported):
    imported(ticket=fenced(documents(group(phase="Pending"), group("ml/h", phase="Pending")), ADMISSION))
    assert [subject for subject, cause, _ in causes(imported) if cause == "admission"] == ["podgroup/default/(unnamed)"]


def test_the_command_names_a_description_that_lacks_its_start(imported):
    imported(ticket=fenced(f"$ kubectl describe pg tune -n ml\n...\nStatus:\n  Phase:  Pending\n{ADMISSION}"))
    assert causes(imported) == [("podgroup/ml/tune", "admission", "possible")]


def test_a_broken_fragment_loses_nothing_else(imported):
    slip = "kind: Queue\nmetadata:\n  name: slip\nspec:\n  capability:x\n    cpu: 3"
    invalid = "kind: Queue\nmetadata:\n  name: invalid\nspec:\n  capability:\n    cpu: plenty"
    queues = imported(ticket=fenced(slip, invalid, "kind: Pod\n spec: [", documents(queue()))).state().queues
    assert {name: each.spec.capability or None for name, each in queues.items()} == {"slip": {"cpu": 3000}, "q": None}
    assert imported.result.inputs[0].not_understood == 3


def test_a_described_quota_gives_its_use_and_its_limit(imported):
    rows = "Name:  cards\nNamespace:  ml\nResource  Used  Hard\n--------  ----  ----\nrequests.cpu  1500m  2"
    status = imported(ticket=rows).state().quotas["ml/cards"].status
    assert (status.used, status.hard) == ({"requests.cpu": 1500}, {"requests.cpu": 2000})


def test_a_described_nodes_totals_take_up_its_room(imported):
    manifest = (
        "kind: Pod\nmetadata:\n  name: infer\nspec:\n  schedulerName: volcano\n  containers:\n"
        "  - resources:\n      limits: {nvidia.com/gpu: 3}"
    )
    row = "$ kubectl get pod -n ml\nNAME    READY   STATUS    RESTARTS   AGE\ninfer   0/1     Pending   0          3m"
    node = (
        "Allocatable:\n  cpu:  64\n  nvidia.com/gpu:  8\n  pods:  110\n"
        "Allocated resources:\n  Resource  Requests  Limits\n  cpu  1 (1%)  1 (1%)\n  nvidia.com/gpu  6  6"
    )
    assert causes(imported(ticket=fenced(manifest, row, node))) == [("pod/ml/infer", "node-resources", "possible")]
