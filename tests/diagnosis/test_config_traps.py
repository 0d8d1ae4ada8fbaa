"""A config that does not do what its author meant, and near twins that do."""

from functools import partial

import pytest
import yaml

from tests.diagnosis.support import (
    CLASSES,
    GPU,
    PREEMPT,
    RECLAIM,
    a_config,
    a_group,
    a_job,
    a_node,
    a_queue,
    a_vcjob,
    of,
    replayed,
)
from tests.support import lahar_json


@pytest.fixture
def replay(tmp_path):
    return partial(replayed, tmp_path)


class TestConfigTrap:
    ranked = (*CLASSES, *a_job("lo", priorityClassName="low"), *a_job("hi", priorityClassName="high"))
    submitted = (*CLASSES, a_vcjob("lo", priorityClassName="low"), a_vcjob("hi", priorityClassName="high"))
    shared = (a_node("a"), a_queue("q1"), a_queue("q2"), *a_job("hog", 2, on="a", minimum=1, queue="q1"))

    @pytest.mark.parametrize(
        ("config", "meant"),
        [
            (a_config(gang={"enabledPreemptable": False}), "enablePreemptable"),
            (a_config(proportion={"enableOverused": False}), "enabledOverused"),
            (a_config(overcommit={"overcommit-factor": 2}), "under arguments"),
            (a_config(overcommit={"arguments": {"overcommit_factor": 2}}), "overcommit-factor"),
            (a_config(overcommit={"arguments": {"overcommit-factor": 0.5}}), "1 or more"),
            (a_config(overcommit={"arguments": {"overcommit-factor": "2"}}), "without quotes"),
            (a_config(gang={"arguments": {"enablePreemptable": False}}), "beside"),
            ({**a_config(), "configuration": []}, "configurations"),
            (a_config("enqueue, backfill"), "allocate"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_a_setting_that_volcano_does_not_read_as_meant_is_a_defect(self, replay, config, meant):
        (finding,) = of(replay(config), "config-trap")
        assert finding["verdict"] == "defect"
        assert meant in finding["remedy"]

    def test_a_switch_of_another_release_is_no_defect(self, replay):
        (finding,) = of(replay(a_config(drf={"enableNamespaceOrder": True})), "config-trap")
        assert finding["verdict"] == "policy"

    @pytest.mark.parametrize(("release", "verdicts"), [("1.8.2", ["defect"]), ("1.9.0", [])])
    def test_a_plugin_that_is_newer_than_the_release(self, replay, release, verdicts):
        log = replay(a_config(proportion={"name": "capacity"}))["log"]
        result = lahar_json("diagnose", "--log", log, "--volcano-version", release)
        assert [finding["verdict"] for finding in result["findings"]] == verdicts

    @pytest.mark.parametrize(("action", "verdict"), [("preemt", "defect"), ("reserve", "policy")])
    def test_an_action_that_the_release_skips(self, tmp_path, action, verdict):
        (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(a_config(f"enqueue, allocate, {action}")))
        result = lahar_json("replay", path, "--volcano-version", "1.12.4", "--log", tmp_path / "log.db")
        assert [finding["verdict"] for finding in result["findings"]] == [verdict]

    def test_a_lone_actions_line_is_not_blamed_for_the_plugins_that_it_omits(self, replay):
        assert not of(replay({"actions": PREEMPT}, *self.ranked), "config-trap")

    @pytest.mark.parametrize(
        ("documents", "said", "remedy"),
        [
            ([a_config(PREEMPT, without=("priority", "conformance"))], "No plugin votes", "Add priority"),
            ([a_config(), *ranked], "no preempt action", "Add preempt"),
            ([a_config(PREEMPT, gang={}), *ranked], "vetoes every victim", "enablePreemptable: false"),
            ([a_config(PREEMPT, gang={}, drf={}), *ranked], "leaves at most drf, in a later tier", "on plugin gang"),
            ([a_config(), *submitted], "no preempt action, yet ml/hi (priority 1000) outranks ml/lo", "Add preempt"),
            ([a_config(PREEMPT, gang={}), *submitted], "vetoes every victim of preempt, yet", "on plugin gang"),
            ([a_config(without=("gang",)), a_vcjob("x", 2)], "vcjob ml/x needs 2 pods at once", "Add the gang"),
            ([a_config("enqueue, allocate"), a_vcjob("x", gpu=0)], "task w of vcjob ml/x requests nothing", "backfill"),
            (
                [a_config(without=("predicates",)), a_vcjob("x", pod={"nodeSelector": {"zone": "a"}})],
                "task w of vcjob ml/x asks for certain nodes",
                "Add the predicates",
            ),
            ([a_config(), *shared, *a_job("late", queue="q2")], "no reclaim action", "Add reclaim"),
            ([a_config(without=("gang",)), a_group("x", 2)], "no gang plugin", "Add the gang"),
            ([a_config(without=("proportion",)), a_queue("q", capability={GPU: 1})], "enforces a capability", "Add"),
            ([a_config(proportion={"name": "capacity"}), a_queue("q", weight=3)], "ignores weights", "spec.deserved"),
            ([a_config(), a_queue("q", deserved={GPU: 1})], "spec.deserved", "capacity"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_each_trap(self, replay, documents, said, remedy):
        (finding,) = of(replay(*documents), "config-trap")
        assert (finding["subject"], finding["verdict"]) == ("policy/scheduler", "policy")
        assert said in finding["summary"]
        assert remedy in finding["remedy"]

    @pytest.mark.parametrize(
        "documents",
        [
            [a_config(overcommit={"arguments": {"overcommit-factor": 2}}, proportion={"enabledOverused": False})],
            [a_config(PREEMPT), *ranked],
            [a_config(PREEMPT, gang={}), *ranked, *a_job("elastic", 2, minimum=1)],
            [a_config(RECLAIM), *shared, *a_job("late", queue="q2")],
            [a_config(), *shared],
            [a_config(), a_queue("q1", reclaimable=False), a_queue("q2", reclaimable=False)],
            list(ranked),
            [a_config(PREEMPT), *submitted],
            [a_config(PREEMPT, gang={}), *submitted, a_vcjob("elastic", 2, minAvailable=1)],
            [a_config(without=("gang",)), a_vcjob("x", 2, phase="Completed")],
            [a_config(without=("gang",)), a_vcjob("x", 2, schedulerName="another")],
            [a_config(), CLASSES[1], *a_job("hi", priorityClassName="high"), *a_job("x", priorityClassName="top")],
        ],
        ids=[
            "spelt right",
            "preempt",
            "pods to spare",
            "reclaim",
            "nobody waits",
            "not reclaimable",
            "no config to blame",
            "vcjobs with preempt",
            "vcjob with pods to spare",
            "finished vcjob",
            "another scheduler's vcjob",
            "class of unknown value",
        ],
    )
    def test_near_twins(self, replay, documents):
        assert not of(replay(*documents), "config-trap")
