"""One cause for each wait: what the scheduler said, weighed against a rerun and against what is missing."""

from collections import Counter

import pytest

from lahar.domain.constraints import Taint
from lahar.domain.events.job import JobSubmitted
from lahar.domain.events.task import BindFailed, TaskConditionWritten, TaskDeletionRequested
from lahar.domain.events.writes import NoticePosted
from lahar.domain.messages import meaning_of
from lahar.domain.policy import INSTALLED_POLICY, PluginOption
from lahar.domain.resources import GPU
from lahar.domain.specs import JobSpec, Owner, PodSpec, RoleSpec
from lahar.domain.statuses import Condition
from lahar.replay.causes import waits
from lahar.replay.causes.impact import impact
from lahar.replay.core import release_reruns
from lahar.replay.core.subjects import Reference
from lahar.replay.report.reporting import build_report
from lahar.replay.why.explainer import explain
from lahar.scheduler import Scheduler
from lahar.testing import claim, config, mounting, quota, storage_class, volume
from lahar.testing.scenarios import PREEMPT, amounts, gang, given, group, node, pod, queue, running
from lahar.web.page import render_page
from tests.diagnosis.support import a_config, a_job, a_node, a_queue, happen, replayed
from tests.replay.volcano import binds, recorded
from tests.support import lahar

NO_NODE = "0/4 nodes are unavailable: "
TAINT = Taint(key="dedicated", value="yes", effect="NoSchedule")


def why(scenario, name="x"):
    with recorded(scenario) as recording:
        return explain(recording, Reference("podgroup", f"ml/{name}"))


def cause(scenario, name="x"):
    answer = why(scenario, name)
    return answer.cause, answer.confidence


def listed(scenario):
    with recorded(scenario) as recording:
        return waits(recording)


def cluster(*parts, plugin=None, policy=INSTALLED_POLICY):
    tiers = (*policy.tiers, *([(PluginOption(name=plugin),)] if plugin else []))
    return given(node("a", gpu=8), *parts).configure(policy.model_copy(update={"tiers": tiers}))


def admitted(name="x", gpu=4, **spec):
    return gang(name, gpu=gpu, phase="Inqueue", **spec)


def writes(scenario, message, on="x-0"):
    condition = Condition(type="PodScheduled", status="False", message=message)
    return happen(scenario, TaskConditionWritten, on, condition=condition)


def posts(scenario, message):
    return happen(scenario, NoticePosted, "x", about="podgroup", reason="Unschedulable", message=message)


@pytest.mark.parametrize(
    ("message", "codes"),
    [
        (NO_NODE + "4 Insufficient nvidia.com/gpu.", ("node-resources",)),
        ("all nodes are unavailable: 3 node(s) resource fit failed.", ("node-resources",)),
        (NO_NODE + "3 Insufficient cpu, 1 node(s) had untolerated taint {a: b, c}.", ("node-resources", "taint")),
        (NO_NODE + "1 Insufficient cpu, 3 node(s) didn't match PersistentVolume's node affinity.", ("volume",)),
        (NO_NODE + '4 plugin VolumeZone pre-predicates failed persistentvolumeclaim "taint" not found.', ("volume",)),
        (NO_NODE + "2 Insufficient cpu, 2 node not satisfy.", ("nodegroup",)),
        (NO_NODE + "4 node(s) didn't satisfy existing pods anti-affinity rules.", ("pod-affinity",)),
        (NO_NODE + "4 node(s) didn't match Pod's node affinity/selector.", ("node-selector",)),
        (NO_NODE + "4 node(s) didn't have free ports for the requested pod ports.", ("host-port",)),
        (NO_NODE + "4 hami-vgpuDeviceSharing not enough gpu fitted on this node.", ("device",)),
        (NO_NODE + "2 Insufficient cpu, 2 no free ring on this node.", ("unknown", "node-resources")),
        ("Pod ml/a can possibly be assigned to n, once resource is released", ("victims-terminating",)),
        ("Pod ml/a can possibly be assigned to n once resource is released", ("victims-terminating",)),
        ("failed to bind to node n: denied", ("bind-refused",)),
        ("3/2 tasks in gang unschedulable: pod group is not ready, 2 Pending, 3 minAvailable", ("gang-incomplete",)),
        ("pod group is not ready, 1 Pending, 2 Running, 3 minAvailable; Pending: 1 Unschedulable", None),
        ("Pod ml/resourceclaim-0 can possibly be assigned to n, once minAvailable is satisfied", None),
        ("Task pvc-0 with role spec taint has already predicated failed, skip", None),
        ("all nodes are unavailable", None),
        ("5/0 tasks in gang unschedulable: pod group is not ready, 5 minAvailable", None),
    ],
)
def test_what_a_message_means(message, codes):
    meaning = meaning_of(message)
    assert (meaning and meaning.codes) == codes


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        ([running("hog", gpu=8), admitted()], "node-resources"),
        ([queue("q", capability=amounts(gpu=2)), admitted(queue="q")], "queue-capability"),
        ([queue("q", state="Closed"), admitted(queue="q")], "queue-closed"),
        ([running("hog", gpu=6, queue="p"), admitted(gpu=6, queue="q")], "queue-share"),
        ([admitted(pods=2, min_member=3)], "gang-incomplete"),
        ([group("x", phase="Inqueue", min_member=1)], "gang-incomplete"),
        ([admitted(gates=("wait",))], "scheduling-gate"),
        ([running("hog", gpu=8), gang("x", gpu=8, min_resources=amounts(gpu=8))], "admission"),
        ([admitted()], "passed-over"),
    ],
)
def test_a_rerun_that_lacks_nothing_is_likely(parts, code):
    assert cause(cluster(*parts)) == (code, "likely")


def test_a_job_that_runs_has_no_cause():
    assert cause(cluster(running("x", gpu=1))) == ("none", None)


def test_room_that_is_being_freed():
    scenario = happen(cluster(running("old", gpu=8), admitted()), TaskDeletionRequested, "old-0")
    answer = why(scenario)
    assert (answer.cause, answer.details.obstacle.names) == ("victims-terminating", ("ml/old-0",))


def test_a_job_that_may_evict_waits_for_room_until_that_is_done():
    answer = why(cluster(running("low", gpu=8, priority=1), admitted(priority=100), policy=PREEMPT))
    assert (answer.cause, answer.details.forecast.pods) == ("node-resources", {"ml/low-0": "a"})


@pytest.mark.parametrize("plugin", ["tdm", "acme-npu"])
class TestAPluginThatIsSkipped:
    def test_leaves_a_job_that_seems_to_fit_unknown(self, plugin):
        answer = why(cluster(admitted(), plugin=plugin))
        assert (answer.cause, answer.confidence) == ("unknown", None)
        assert plugin in [each.plugin for each in answer.assumptions]

    def test_makes_a_recomputed_cause_possible_and_confirms_no_remedy(self, plugin):
        answer = why(cluster(running("hog", gpu=8), admitted(), plugin=plugin))
        assert (answer.cause, answer.confidence) == ("node-resources", "possible")
        assert {remedy.confirmed for remedy in answer.remedies} == {False}

    def test_does_not_weaken_what_the_scheduler_said(self, plugin):
        scenario = writes(cluster(admitted(), plugin=plugin), NO_NODE + "2 Insufficient cpu, 2 not satisfy.")
        assert cause(scenario) == ("nodegroup", "confirmed")


def test_a_vendors_reason_is_quoted_and_not_replaced_by_a_guess():
    scenario = cluster(running("hog", gpu=8), admitted(), plugin="acme-npu")
    answer = why(writes(scenario, NO_NODE + "2 Insufficient cpu, 2 no free ring."))
    assert (answer.cause, "no free ring" in answer.summary) == ("unknown", True)


def test_a_quota_refusal_outweighs_a_rerun_that_lacks_the_quota():
    scenario = cluster(group("x", min_member=1, min_resources=amounts(gpu=4)), plugin="resourcequota")
    del scenario.events[0].extents["resourcequota"]
    answer = why(posts(scenario, "resource quota insufficient, requested: 4, used: 0, limited: 2"))
    assert (answer.cause, answer.remedies) == ("resource-quota", ())
    assert ("resourcequota",) in [each.names for each in answer.assumptions]


def test_the_rerun_picks_among_the_causes_that_a_message_allows():
    scenario = given(node("a", gpu=8, taints=[TAINT]), admitted()).configure(INSTALLED_POLICY)
    answer = why(writes(scenario, NO_NODE + "3 Insufficient nvidia.com/gpu, 1 node(s) had untolerated taint(s)."))
    assert (answer.cause, answer.confidence) == ("taint", "confirmed")
    assert answer.details.obstacle.names == ("dedicated=yes:NoSchedule",)


def test_a_condition_that_a_full_rerun_contradicts_is_only_possible():
    answer = why(writes(cluster(admitted()), NO_NODE + "4 Insufficient cpu."))
    assert (answer.cause, answer.confidence, answer.assumptions[0].code) == (
        "node-resources",
        "possible",
        "report-trusted",
    )


def test_an_old_event_gives_way_to_what_refuses_the_job_now():
    scenario = cluster(queue("q", capability=amounts(gpu=2)), gang("x", gpu=4, queue="q", min_resources=amounts(gpu=4)))
    assert cause(posts(scenario, "resource in cluster is overused")) == ("queue-capability", "likely")
    assert cause(posts(scenario, "queue resource quota insufficient")) == ("queue-capability", "confirmed")


def test_a_refused_bind_is_the_cause_even_while_it_is_tried_again():
    scenario = cluster(node("b", gpu=8), admitted())
    scenario.cycle(settle=False)
    happen(scenario, BindFailed, "x-0", node="a", code=422, message="denied by policy")
    assert cause(scenario) == ("bind-refused", "confirmed")
    scenario.cycle(settle=False)
    assert (cause(scenario), "denied by policy" in why(scenario).summary) == (("bind-refused", "confirmed"), True)


def test_pods_that_a_quota_forbids_are_not_just_missing():
    role = RoleSpec(name="w", replicas=1, min_available=1, template=PodSpec(request=amounts(gpu=2, pods=1)))
    owner = Owner(kind="Job", name="x", api_group="batch.volcano.sh")
    scenario = cluster(group("x", phase="Inqueue", min_member=1, owner=owner))
    scenario.apply(JobSubmitted(**scenario.new("ml/x"), spec=JobSpec(min_available=1, roles=(role,))))
    assert cause(scenario) == ("gang-incomplete", "possible")
    happen(scenario, NoticePosted, "x", about="vcjob", reason="FailedCreate", message="forbidden: exceeded quota: gpus")
    assert cause(scenario) == ("resource-quota", "confirmed")


def test_the_tolerations_of_pods_that_do_not_exist_are_not_blamed():
    podless = group("x", queue="q", min_member=1, min_resources=amounts(gpu=4))
    scenario = given(node("a", gpu=8, taints=[TAINT]), queue("q", capability=amounts(gpu=2)), podless)
    answer = why(scenario.configure(INSTALLED_POLICY))
    assert (answer.cause, [blocker.gate for blocker in answer.blockers]) == ("queue-capability", ["proportion"])


def test_a_job_that_only_the_rerun_places_holds_nothing():
    (blocker, *_) = why(cluster(running("old", gpu=2), admitted("first", priority=9), admitted())).blockers
    assert (blocker.held_by, [holder.name for holder in blocker.ahead]) == (["ml/old"], ["ml/first"])


def test_the_headline_gives_the_longest_cause_and_the_present_one():
    scenario = cluster(running("old", gpu=8)).submit(admitted()).wait(600).delete("old").wait(2).add(queue("other"))
    (wait,) = listed(scenario)
    assert wait.cause == "passed-over"
    assert wait.summary.startswith(
        f"for most of the wait, the cluster has too little {GPU} left for queue default; now"
    )
    assert why(scenario).summary.endswith(f": {wait.summary}.")


def test_every_kind_of_waiting_job_is_listed_longest_first():
    scenario = cluster(running("hog", gpu=8)).submit(admitted("z")).submit(pod("orphan", group="gone", gpu=1))
    scenario.submit(pod("bare", gpu=1), pod("theirs", gpu=1, scheduler_name="default-scheduler"))
    assert [(wait.subject, wait.cause) for wait in listed(scenario)] == [
        ("podgroup/ml/z", "node-resources"),
        ("podgroup/ml/gone", "podgroup-missing"),
        ("pod/ml/bare", "podgroup-missing"),
    ]


def test_each_release_is_rerun_once_for_all_waiting_jobs(monkeypatch):
    runs, preview = Counter(), Scheduler.preview
    monkeypatch.setattr(
        Scheduler,
        "preview",
        lambda self, *rest, **more: runs.update([(self._behaviour, more["until"])]) or preview(self, *rest, **more),
    )
    with recorded(cluster(running("hog", gpu=8), *(admitted(f"x{n}") for n in range(50)))) as recording:
        assert (len(waits(recording, search=False)), set(runs.values())) == (50, {1})


def test_a_queue_below_its_share_suffered_most():
    scenario = cluster(running("hog", gpu=8, queue="batch")).submit(admitted(queue="prod"))
    binds(scenario.wait(60).delete("hog"), {"x-0": "a"}).submit(admitted("late", gpu=8, queue="batch"))
    with recorded(scenario) as recording:
        prod, batch = impact(recording, waits(recording))
    assert (prod.queue, prod.deficit.resource, prod.deficit.most, prod.deficit.seconds) == ("prod", GPU, 4, 60)
    assert (batch.waiting_jobs, batch.requested[GPU]) == (1, 8)


def test_hundreds_of_waits_fit_a_screen_and_are_not_called_fine(tmp_path):
    jobs = [a_job(f"w{n}", gpu=16) for n in range(120)]
    result = replayed(tmp_path, a_config(), a_node("a"), a_queue("default"), *jobs)
    screen = lahar("diagnose", "--log", result["log"]).out
    assert (len(result["waits"]), len(screen.splitlines()) < 25, "nothing wrong" in screen) == (120, True, False)


def test_a_missing_podgroup_is_explained_under_its_name():
    assert cause(cluster(pod("x-0", group="x", gpu=1))) == ("podgroup-missing", "likely")


def test_the_report_gives_the_cause_that_why_does():
    scenario = cluster(running("hog", gpu=8)).submit(admitted()).wait(5).add(queue("other"))
    with recorded(scenario) as recording:
        report = build_report(recording, "log")
    ((wait,), (explained,)) = report.diagnosis.waits, report.waits.values()
    assert explained.account.headline.text == why(scenario).summary
    assert wait.summary in render_page("log", [report])


def test_the_volcano_fault_behind_a_cause_is_named():
    scenario = cluster(node("b", gpu=8, ready=False), gang("x", gpu=4, min_resources=amounts(gpu=12)))
    with recorded(scenario) as recording:
        ((old,), (new,)) = waits(recording, "1.9.1"), waits(recording, "1.15.1")
    assert (old.cause, old.details.release_flag, new.cause) == ("admission", "not-ready-dropped", "passed-over")
    assert "Volcano before 1.11" in old.summary


@pytest.mark.parametrize(("gpus", "expected"), [(2, "resource-quota"), (4, "gang-incomplete")])
def test_pods_that_a_quota_would_refuse_are_missing_for_that_reason(gpus, expected):
    waiting = group("x", min_member=1, min_resources=amounts(gpu=4), phase="Inqueue")
    assert cause(cluster(waiting, quota("gpus", hard={"requests.nvidia.com/gpu": gpus})))[0] == expected


def test_a_quota_is_raised_by_as_much_as_the_job_lacks():
    waiting = group("x", min_member=1, min_resources=amounts(cpu=4))
    policy = config("enqueue, allocate", ["gang", "resourcequota"])
    answer = why(cluster(waiting, quota("compute", hard={"cpu": 8}, used={"cpu": 6}), policy=policy))
    assert answer.remedies[0].changes[0].command[-1] == '{"spec": {"hard": {"cpu": "10"}}}'


@pytest.mark.parametrize("most_pods", [5000, 0], ids=["small cluster", "large cluster"])
def test_a_local_claim_waits_for_a_fault_of_every_recent_release_when_the_release_is_unknown(monkeypatch, most_pods):
    monkeypatch.setattr(release_reruns, "_MOST_PODS", most_pods)
    local = storage_class("local", provisioner="kubernetes.io/no-provisioner")
    parts = local, volume("v", storage_class="local"), claim("data", storage_class="local")
    answer = why(cluster(*parts, admitted(volumes=mounting("data"))))
    assert (answer.cause, answer.confidence) == ("volume", "possible")
    assert "--ignored-provisioners" in answer.remedies[0].changes[0].text


def test_a_claim_that_no_volume_holds_needs_a_new_one():
    local = storage_class("local", provisioner="kubernetes.io/no-provisioner")
    answer = why(cluster(local, claim("data", storage_class="local"), admitted(volumes=mounting("data"))))
    assert (answer.cause, [change.kind for change in answer.remedies[0].changes]) == ("volume", ["create"])
