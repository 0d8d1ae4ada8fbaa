"""Every rule on a lone snapshot of hand-written manifests: where it fires, and its near twins where it must not."""

from functools import partial

import pytest

from tests.diagnosis.support import (
    CLASSES,
    GPU,
    PREEMPT,
    RECLAIM,
    a_class,
    a_config,
    a_group,
    a_job,
    a_node,
    a_pod,
    a_queue,
    a_vcjob,
    created,
    evict_events,
    judged,
    manifest,
    of,
    replayed,
    unchecked,
)

DEFAULT = a_queue("default")


@pytest.fixture
def replay(tmp_path):
    return partial(replayed, tmp_path)


@pytest.mark.parametrize("metadata", [{}, created(0)], ids=["undated", "dated"])
def test_a_sound_cluster_raises_nothing(replay, metadata):
    jobs = a_job("first", 2, on="a", metadata=metadata), a_job("second", 2, metadata=metadata)
    assert replay(a_config(), a_node("a"), a_queue("default", allocated=8), *jobs)["findings"] == []


class TestQueueAllocatedMismatch:
    rule = "queue-allocated-mismatch"

    @pytest.mark.parametrize("reported", [4, 12])
    def test_a_wrong_figure_may_be_passing(self, replay, reported):
        (finding,) = of(replay(a_node("a"), a_queue("default", reported), a_job("x", 2, on="a")), self.rule)
        assert finding["verdict"] == "suspected"
        assert finding["summary"] == f"Queue default holds 8 GPUs in 2 pods, but its status reports {reported}."

    def test_a_partial_pod_list_proves_a_total_too_low_and_never_too_high(self, replay):
        assert judged(replay(a_queue("default", 4), a_job("x", 2, on="a")), self.rule) == {"queue/default": "suspected"}
        result = replay(a_queue("default", 12), a_job("x", 2, on="a"))
        assert not of(result, self.rule)
        assert self.rule in unchecked(result)

    def test_pods_of_one_namespace_do_not_prove_a_total_too_high(self, replay):
        elsewhere = a_group("y", phase="Running", namespace="web")
        result = replay(a_node("a"), a_queue("default", 12), a_job("x", 2, on="a"), elsewhere)
        assert result["findings"] == []

    def test_a_parent_may_report_its_childrens_pods(self, replay):
        queues = a_queue("root", 8), a_queue("team", 8, parent="root")
        assert not of(replay(a_node("a"), *queues, a_job("x", 2, on="a", queue="team")), self.rule)

    def test_old_releases_leave_out_pods_that_have_not_started(self, replay):
        pods = a_pod("x-0", "x", on="a"), a_pod("x-1", "x", on="a", phase="Pending")
        assert not of(replay(a_node("a"), a_queue("default", 4), a_group("x"), *pods), self.rule)


class TestStatusDropped:
    def test_a_stored_group_with_running_pods_and_no_status(self, replay):
        stored = a_group("x", metadata={"resourceVersion": "7"}), a_pod("x-0", "x", on="a")
        assert judged(replay(a_node("a"), DEFAULT, *stored), "status-dropped") == {"podgroup/ml/x": "suspected"}

    def test_a_manifest_without_a_status_was_just_created(self, replay):
        assert replay(a_node("a"), DEFAULT, a_group("x"), a_pod("x-0", "x", on="a"))["findings"] == []


class TestPhaseMismatch:
    @pytest.mark.parametrize(
        ("phase", "on"), [("Pending", "a"), ("Inqueue", "a"), ("Completed", "a"), ("Running", None)]
    )
    def test_the_phase_contradicts_the_pods(self, replay, phase, on):
        result = replay(a_node("a"), DEFAULT, a_job("x", 2, on=on, phase=phase))
        assert judged(result, "phase-mismatch") == {"podgroup/ml/x": "suspected"}

    @pytest.mark.parametrize("finished", ["Succeeded", "Failed"])
    def test_finished_pods_count_toward_running(self, replay, finished):
        pods = a_pod("x-0", "x", on="a"), a_pod("x-1", "x", on="a", phase=finished)
        assert not of(replay(a_node("a"), DEFAULT, a_group("x", 2, phase="Running"), *pods), "phase-mismatch")

    def test_without_pods_it_is_unknown(self, replay):
        result = replay(a_node("a"), DEFAULT, a_group("x", 2, phase="Running"))
        assert result["findings"] == []
        assert "phase-mismatch" in unchecked(result)


class TestMissedPreemption:
    rule = "missed-preemption"

    def cluster(self, config, victim=(), **urgent):
        low = a_job("low", 2, on="a", priorityClassName="low", minResources={GPU: 8}, pod=victim)
        return config, a_node("a"), DEFAULT, CLASSES, low, a_job("urgent", **{"priorityClassName": "high", **urgent})

    def test_without_the_action_it_is_policy(self, replay):
        (finding,) = of(replay(*self.cluster(a_config())), self.rule)
        assert (finding["subject"], finding["verdict"]) == ("podgroup/ml/urgent", "policy")
        assert finding["related"] == ["pod/ml/low-1"]
        assert "add preempt" in finding["remedy"]

    @pytest.mark.parametrize("actions", ["allocate, preempt, reclaim", PREEMPT])
    def test_a_victim_that_goes_to_a_job_ahead_in_line_is_no_effect_of_a_setting(self, replay, actions):
        silent = {"enableReclaimable": False}
        config = a_config(actions, gang={**silent, "enablePreemptable": False}, conformance=silent)
        older = a_group("older", 2, phase="Inqueue", metadata=created(0), priorityClassName="high")
        pods = a_pod("older-0", "older", on="a"), a_pod("older-1", "older")
        others = (
            a_job("low", on="a", priorityClassName="low"),
            a_job("x", metadata=created(1), priorityClassName="high"),
        )
        result = replay(config, a_node("a"), DEFAULT, CLASSES, older, *pods, *others)
        assert judged(result, self.rule) == {"podgroup/ml/x": "suspected"}

    @pytest.mark.parametrize("change", [{"without": ["priority"]}, {"priority": {"enableJobOrder": False}}])
    def test_a_victim_that_goes_to_a_lower_job_for_want_of_an_order_is_policy(self, replay, change):
        silent = {"enableReclaimable": False}
        votes = {"gang": {**silent, "enablePreemptable": False}, "conformance": silent}
        jobs = [
            a_job(rank, metadata=created(minute), priorityClassName=rank) for minute, rank in enumerate(("mid", "high"))
        ]
        rest = a_node("a", gpu=4), DEFAULT, CLASSES, a_class("mid", 100), a_job("low", on="a", priorityClassName="low")
        result = replay(a_config("allocate, preempt, reclaim", **votes, **change), *rest, *jobs)
        assert judged(result, self.rule) == {"podgroup/ml/mid": "suspected", "podgroup/ml/high": "policy"}

    @pytest.mark.parametrize("change", [{"without": ["gang"]}, {"gang": {"enableJobPipelined": False}}])
    def test_a_victim_that_goes_to_a_gang_that_cannot_start_is_policy(self, replay, change):
        silent = {"enableReclaimable": False}
        gang = {**silent, "enablePreemptable": False, **change.get("gang", {})}
        config = a_config("allocate, preempt, reclaim", change.get("without", ()), gang=gang, conformance=silent)
        jobs = a_job("huge", 2, priorityClassName="high"), a_job("x", priorityClassName="mid")
        rest = a_node("a", gpu=4), DEFAULT, CLASSES, a_class("mid", 100), a_job("low", on="a", priorityClassName="low")
        assert judged(replay(config, *rest, *jobs), self.rule)["podgroup/ml/x"] == "policy"

    def test_untried_advice_never_silences_a_plugin_that_rightly_protects_other_pods(self, replay, monkeypatch):
        monkeypatch.setattr("lahar.replay.diagnosis.waiting._MOST_SEARCHES", 0)
        peer = a_node("b"), a_job("peer", 2, on="b", priorityClassName="high")
        (finding,) = of(replay(*self.cluster(a_config(PREEMPT, ["conformance"], gang={})), *peer), self.rule)
        assert finding["remedy"].startswith("Set enablePreemptable: false on gang. No run has confirmed")

    def test_admission_that_comes_after_preempt_is_policy(self, replay):
        config = a_config(
            "allocate, preempt, enqueue, reclaim", ["overcommit"], proportion={"enableJobEnqueued": False}
        )
        assert judged(replay(*self.cluster(config, phase="Pending")), self.rule) == {"podgroup/ml/urgent": "policy"}

    def test_the_veto_of_gang_is_policy(self, replay):
        (finding,) = of(replay(*self.cluster(a_config(PREEMPT, gang={}))), self.rule)
        assert finding["verdict"] == "policy"
        assert "enablePreemptable: false on the gang plugin" in finding["remedy"]

    def test_a_job_that_is_never_admitted_cannot_preempt(self, replay):
        *cluster, _ = self.cluster(a_config(PREEMPT))
        podless = a_group("urgent", priorityClassName="high", minResources={GPU: 4}, phase="Pending")
        (finding,) = of(replay(*cluster, podless), self.rule)
        assert finding["verdict"] == "policy"
        assert "At enqueue (overcommit)" in finding["summary"]
        assert "enableJobEnqueued" in finding["remedy"]

    def test_when_the_config_allows_it_the_scheduler_may_be_about_to_act(self, replay):
        assert judged(replay(*self.cluster(a_config(PREEMPT))), self.rule) == {"podgroup/ml/urgent": "suspected"}

    @pytest.mark.parametrize("actions", [PREEMPT, "enqueue, allocate"])
    @pytest.mark.parametrize(
        "twin",
        [
            {"priorityClassName": "low"},
            {"gpu": 16},
            {"pod": {"preemptionPolicy": "Never"}},
            {"pod": {"nodeSelector": {"zone": "b"}}},
            {"victim": {"annotations": {"volcano.sh/preemptable": "false"}}},
            {"victim": {"priorityClassName": "system-node-critical"}},
        ],
        ids=str,
    )
    def test_no_lawful_victim_would_help(self, replay, actions, twin):
        assert not of(replay(*self.cluster(a_config(actions), **twin)), self.rule)

    @pytest.mark.parametrize(("allowed", "verdicts"), [(0, []), (1, ["suspected"])])
    def test_a_disruption_budget_protects_its_pods(self, replay, allowed, verdicts):
        config = a_config(PREEMPT)
        config["tiers"][0]["plugins"].append({"name": "pdb"})
        spec, status = {"selector": {"matchLabels": {"app": "low"}}}, {"disruptionsAllowed": allowed}
        budget = {**manifest("PodDisruptionBudget", "low", "ml", spec=spec, status=status), "apiVersion": "policy/v1"}
        low = a_job("low", 2, on="a", metadata={"labels": {"app": "low"}})
        result = replay(config, a_node("a"), DEFAULT, CLASSES, budget, low, a_job("urgent", priorityClassName="high"))
        assert list(judged(result, self.rule).values()) == verdicts

    def test_a_queue_above_its_share_could_be_reclaimed_from(self, replay):
        jobs = a_job("hog", 2, on="a", minimum=1, queue="q1"), a_job("late", queue="q2")
        (finding,) = of(replay(a_config(), a_node("a"), a_queue("q1"), a_queue("q2"), *jobs), self.rule)
        assert (finding["verdict"], finding["related"]) == ("policy", ["pod/ml/hog-1"])
        assert "no reclaim action" in finding["summary"]

    @pytest.mark.parametrize("spec", [{"reclaimable": False}, {"weight": 100}], ids=str)
    def test_a_queue_that_is_protected_or_within_its_share_could_not(self, replay, spec):
        jobs = a_job("hog", 2, on="a", minimum=1, queue="q1"), a_job("late", queue="q2")
        assert not of(replay(a_config(), a_node("a"), a_queue("q1", **spec), a_queue("q2"), *jobs), self.rule)


class TestPendingButFits:
    rule = "pending-but-fits"

    def test_reclaim_before_allocate_is_policy_and_the_remedy_reorders_them(self, replay):
        cluster = a_node("a"), a_queue("q1"), a_queue("q2"), a_job("other", gpu=2, on="a", queue="q1")
        result = replay(a_config("enqueue, reclaim, allocate", without=("gang",)), *cluster, a_job("x", queue="q2"))
        (finding,) = of(result, self.rule)
        assert finding["verdict"] == "policy"
        assert "move reclaim after allocate" in finding["remedy"]

    def test_a_job_that_nothing_refuses_may_be_about_to_start(self, replay):
        assert judged(replay(a_config(), a_node("a"), DEFAULT, a_job("x", 2)), self.rule) == {
            "podgroup/ml/x": "suspected"
        }

    @pytest.mark.parametrize(
        "job", [a_job("x", 2), a_group("x", 2, minResources={GPU: 8})], ids=["pods", "no pods yet"]
    )
    def test_a_cap_is_policy_and_the_remedy_lifts_it(self, replay, job):
        (finding,) = of(replay(a_config(), a_node("a"), a_queue("default", capability={GPU: 4}), job), self.rule)
        assert finding["verdict"] == "policy"
        assert "raise queue default's capability from 4 GPUs to 8 GPUs" in finding["remedy"]

    def test_an_idle_guarantee_of_another_queue_is_policy(self, replay):
        reserved = a_queue("vip", guarantee={"resource": {GPU: 6}})
        (finding,) = of(replay(a_config(), a_node("a"), DEFAULT, reserved, a_job("x")), self.rule)
        assert finding["verdict"] == "policy"
        assert "vip's guarantee" in finding["remedy"]

    def test_a_plugin_that_is_not_modelled_keeps_a_long_wait_from_being_called_a_fault(self, replay):
        (finding,) = of(replay(a_config(drf={"name": "usage"}), a_node("a"), DEFAULT, a_job("x")), self.rule)
        assert "Lahar does not model the usage plugin, which may have refused" in finding["remedy"]

    def test_quota_that_a_dead_group_may_hold_is_pointed_out(self, replay):
        groups = a_group("dead", phase="Inqueue", minResources={GPU: 8}), a_group("x", minResources={GPU: 4})
        (finding,) = of(replay(a_config(), a_node("a"), DEFAULT, *groups), self.rule)
        assert "delete any that are dead" in finding["details"][0]

    def test_a_queue_that_does_not_exist_is_named(self, replay):
        (finding,) = of(replay(a_config(), a_node("a"), DEFAULT, a_job("x", queue="reserch")), self.rule)
        assert finding["verdict"] == "policy"
        assert "queue reserch does not exist" in finding["summary"]

    @pytest.mark.parametrize(
        "nodes",
        [
            [a_node("a", gpu=6), a_node("b", gpu=2)],
            [a_node("a", unschedulable=True)],
            [a_node("a", taints=[{"key": "team", "effect": "NoSchedule"}])],
            [a_node("a"), a_pod("other", "none", on="a", schedulerName="default-scheduler")],
        ],
        ids=["fragmented", "cordoned", "tainted", "taken by another scheduler"],
    )
    @pytest.mark.parametrize("cap", [{}, {GPU: 4}], ids=["uncapped", "capped"])
    def test_idle_room_that_it_cannot_use(self, replay, nodes, cap):
        assert not of(replay(a_config(), nodes, a_queue("default", capability=cap), a_job("x", 2)), self.rule)


class TestNodeOvercommitted:
    def test_the_cause_is_unknown(self, replay):
        (finding,) = of(replay(a_node("a", gpu=7), DEFAULT, a_job("x", 2, on="a")), "node-overcommitted")
        assert (finding["subject"], finding["verdict"]) == ("node/a", "suspected")
        assert "request 8 GPUs, and it has 7" in finding["summary"]

    def test_finished_pods_take_no_room(self, replay):
        done = a_job("done", 2, on="a", phase="Completed", pod={"phase": "Succeeded"})
        assert not of(replay(a_node("a"), DEFAULT, done, a_job("x", 2, on="a")), "node-overcommitted")


class TestQueueOverCapability:
    rule = "queue-over-capability"

    @pytest.mark.parametrize(("without", "verdict"), [((), "suspected"), (("proportion",), "policy")])
    def test_it_is_policy_when_nothing_enforces_the_cap(self, replay, without, verdict):
        result = replay(
            a_config(without=without), a_node("a"), a_queue("default", capability={GPU: 4}), a_job("x", 2, on="a")
        )
        assert judged(result, self.rule) == {"queue/default": verdict}

    @pytest.mark.parametrize("capability", [{GPU: 8}, {"cpu": 1}], ids=["at the cap", "another resource"])
    def test_within_the_cap(self, replay, capability):
        assert not of(replay(a_node("a"), a_queue("default", capability=capability), a_job("x", 2, on="a")), self.rule)


class TestUnfundableGuarantee:
    rule = "unfundable-guarantee"

    def guaranteed(self, name, gpu, **spec):
        return a_queue(name, guarantee={"resource": {GPU: gpu}}, **spec)

    def test_more_than_the_cluster(self, replay):
        result = replay(a_node("a"), DEFAULT, self.guaranteed("q1", 6), self.guaranteed("q2", 4))
        assert judged(result, self.rule) == {"queue/q1": "policy", "queue/q2": "policy"}
        assert "which with q2 makes 10, but the cluster has 8" in of(result, self.rule)[0]["summary"]

    def test_more_than_the_parent(self, replay):
        result = replay(a_node("a"), self.guaranteed("org", 4), self.guaranteed("team", 6, parent="org"))
        assert judged(result, self.rule) == {"queue/team": "policy"}

    def test_a_childs_guarantee_is_part_of_its_parents(self, replay):
        assert not of(
            replay(a_node("a"), self.guaranteed("org", 8), self.guaranteed("team", 8, parent="org")), self.rule
        )

    def test_without_nodes_it_is_unknown(self, replay):
        result = replay(self.guaranteed("q1", 600))
        assert result["findings"] == []
        assert self.rule in unchecked(result)


class TestPartialGang:
    def fragment(self, name):
        return [a_group(name, 2, phase="Inqueue"), a_pod(f"{name}-0", name, on="a"), a_pod(f"{name}-1", name)]

    @pytest.mark.parametrize(("without", "verdict"), [((), "suspected"), (("gang",), "policy")])
    def test_half_a_gang(self, replay, without, verdict):
        result = replay(a_config(without=without), a_node("a", gpu=4), DEFAULT, self.fragment("x"))
        assert judged(result, "partial-gang") == {"podgroup/ml/x": verdict}

    def test_two_halves_that_need_each_others_room_are_deadlocked(self, replay):
        findings = of(replay(a_node("a"), DEFAULT, self.fragment("x"), self.fragment("y")), "partial-gang")
        assert [finding["related"] for finding in findings] == [["podgroup/ml/y"], ["podgroup/ml/x"]]
        assert "deadlocked with ml/y" in findings[0]["summary"]

    def test_with_room_to_spare_they_are_not(self, replay):
        findings = of(replay(a_node("a", gpu=12), DEFAULT, self.fragment("x"), self.fragment("y")), "partial-gang")
        assert [finding["related"] for finding in findings] == [[], []]

    def test_a_member_that_failed_is_named(self, replay):
        pods = a_pod("x-0", "x", on="a"), a_pod("x-1", "x", on="a", phase="Failed")
        (finding,) = of(replay(a_node("a"), DEFAULT, a_group("x", 2, phase="Running"), *pods), "partial-gang")
        assert finding["summary"].endswith("since ml/x-1 failed.")

    def test_members_that_have_succeeded_count(self, replay):
        pods = a_pod("x-0", "x", on="a"), a_pod("x-1", "x", on="a", phase="Succeeded")
        assert not of(replay(a_node("a"), DEFAULT, a_group("x", 2, phase="Running"), *pods), "partial-gang")


class TestStaleReservation:
    rule = "stale-reservation"
    owned = (
        (
            "ownerReferences",
            [{"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "x", "controller": True}],
        ),
    )

    def admitted(self, **fields):
        return a_group("x", **{"phase": "Inqueue", "minResources": {GPU: 8}, **fields})

    def vcjob(self, phase, name="x"):
        return a_vcjob(name, phase=phase)

    def test_no_pods_and_no_owner(self, replay):
        blocked = a_group("next", minResources={GPU: 8}, phase="Pending")
        (finding,) = of(replay(a_config(), a_node("a"), DEFAULT, self.admitted(), blocked), self.rule)
        assert (finding["subject"], finding["verdict"]) == ("podgroup/ml/x", "suspected")
        assert finding["related"] == ["podgroup/ml/next"]

    @pytest.mark.parametrize("job", [("Completed",), ("Running", "other")], ids=["finished", "gone"])
    def test_an_owner_that_will_make_no_pods(self, replay, job):
        assert of(replay(a_node("a"), DEFAULT, self.admitted(metadata=self.owned), self.vcjob(*job)), self.rule)

    def test_a_live_owner_a_live_pod_or_no_quota(self, replay):
        cluster = a_node("a"), DEFAULT
        assert not of(replay(*cluster, self.admitted(metadata=self.owned), self.vcjob("Pending")), self.rule)
        assert not of(replay(*cluster, self.admitted(), a_pod("x-0", "x")), self.rule)
        assert not of(replay(*cluster, self.admitted(phase="Pending")), self.rule)

    def test_a_lone_podgroup_says_nothing_of_its_pods(self, replay):
        assert replay(self.admitted())["findings"] == []


@pytest.mark.parametrize(("count", "verdicts"), [(5, {"podgroup/ml/x": "suspected"}), (4, {})])
def test_events_alone_show_an_eviction_loop_once_it_is_long(replay, count, verdicts):
    job = a_group("x", phase="Running"), a_pod("x-0", "x", on="a", metadata={**created(30), "uid": "newest"})
    result = replay(a_node("a"), DEFAULT, *job, evict_events("x-0", count))
    assert judged(result, "eviction-loop") == verdicts


class TestStarvation:
    def cluster(self, submitted=0, gpu=8, rank="low"):
        small = [a_job(f"s{n}", gpu=1, on="a", priorityClassName=rank, metadata=created(10 + n)) for n in range(3)]
        big = a_job("big", gpu=gpu, priorityClassName="high", metadata=created(submitted))
        return a_config(), a_node("a"), DEFAULT, CLASSES, big, *small

    def test_creation_times_show_the_overtaking(self, replay):
        assert judged(replay(*self.cluster()), "starvation") == {"podgroup/ml/big": "policy"}

    @pytest.mark.parametrize("twin", [{"submitted": 30}, {"gpu": 16}, {"rank": "high"}], ids=str)
    def test_a_job_that_came_later_can_never_fit_or_ranks_no_higher(self, replay, twin):
        assert not of(replay(*self.cluster(**twin)), "starvation")


def test_a_summary_names_the_job_and_the_subject_names_its_podgroup(replay):
    group = "train-0b5c3f6e-1d2a-4e7b-9c8d-5f4e3d2c1b0a"
    (finding,) = replay(a_config(), a_node("a"), DEFAULT, a_group(group), a_pod("train-0", group))["findings"]
    assert finding["subject"] == f"podgroup/ml/{group}"
    assert finding["summary"].startswith("PodGroup ml/train waited")


def test_a_podless_group_whose_owner_is_not_listed_is_left_unchecked(replay):
    owner = {"ownerReferences": [{"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "j"}]}
    rest = a_config(), a_node("a"), DEFAULT, a_job("x", on="a")
    assert "stale-reservation" not in unchecked(replay(*rest))
    result = replay(*rest, a_group("j", phase="Inqueue", metadata=owner, minResources={GPU: 4}))
    assert "stale-reservation" in unchecked(result)
    assert not of(result, "stale-reservation")


def test_rules_that_need_a_history_say_so(replay):
    result = replay(a_config(), a_node("a"), DEFAULT, a_job("x", on="a"))
    assert {"useless-eviction", "eviction-loop", "write-to-deleted", "write-conflicts"} <= unchecked(result)
    assert all(entry["needs"] and entry["command"] for entry in result["unchecked"])


class TestPartialEvidence:
    def ranked(self, name, rank, value, **fields):
        return a_job(name, priorityClassName=rank, pod={"priorityClassName": rank, "priority": value}, **fields)

    def jobs(self):
        return *self.ranked("low", "low", 10, pods=2, on="a"), *self.ranked("urgent", "high", 1000)

    def test_pods_show_the_priority_of_a_class_that_was_not_listed(self, replay):
        (finding,) = of(replay(a_config(), a_node("a"), DEFAULT, *self.jobs()), "missed-preemption")
        assert finding["details"] == ["urgent (priority high, 1000) outranks low (low, 10) in queue default."]

    def test_a_class_that_a_full_list_lacks_is_gone_whatever_its_pods_say(self, replay):
        listing = {"apiVersion": "v1", "kind": "List", "items": [a_node("a"), DEFAULT, CLASSES[0], *self.jobs()]}
        assert not of(replay(a_config(), listing), "missed-preemption")

    def test_a_job_whose_priority_is_unknown_is_no_victim(self, replay):
        jobs = a_job("x", 2, on="a", priorityClassName="unlisted"), self.ranked("w", "low", 10)
        assert not of(replay(a_config(), a_node("a"), DEFAULT, *jobs), "missed-preemption")

    def test_no_share_is_judged_while_pods_are_on_nodes_that_are_not_listed(self, replay):
        promised = a_queue("vip", guarantee={"resource": {GPU: 12}})
        result = replay(a_config(), a_node("a"), DEFAULT, promised, a_job("x", 2, on="unlisted"), a_job("w"))
        assert result["findings"] == []
        assert {"pending-but-fits", "unfundable-guarantee"} <= unchecked(result)


def test_a_limit_on_reclaim_is_not_what_keeps_a_job_from_room_that_another_takes(replay):
    config = a_config(RECLAIM, proportion={"name": "capacity"})
    queues = a_queue("q1"), a_queue("q2", priority=10)
    result = replay(config, a_node("a", gpu=4), *queues, a_job("first", queue="q1"), a_job("second", queue="q2"))
    assert judged(result, "pending-but-fits") == {"podgroup/ml/second": "suspected"}
