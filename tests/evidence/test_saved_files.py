"""Files as people save and paste them."""

import json

import pytest

from lahar.domain.errors import InputError
from tests.evidence.making import CONFIG, GONE, at, call, klog, pod, preemption
from tests.support import lahar

CREATED = call(0, "create", "pods", "ml/p", answer=pod("ml/p", "1", 10, 0))


@pytest.mark.parametrize("command", [["import"], ["replay", "-o", "json"], ["schedule"]], ids=" ".join)
def test_a_line_that_is_left_out_is_named_on_standard_error(imported, command):
    (file,) = imported.write(audit=[CREATED, CREATED.replace('"verb":', '"verb"\x07'), CREATED])
    result = lahar(*command, file, "--log", imported.log)
    assert result.code == 0
    assert f"warning: {file}:2: left out" in result.err


@pytest.mark.parametrize(
    ("date", "is_clear"),
    [("14/03/2026", True), ("3/14/2026", True), ("2026/03/14", True), ("14 Mar 2026", True), ("03/04/2026", False)],
)
def test_a_spreadsheets_dates_are_used_unless_they_read_two_ways(imported, date, is_clear):
    rows = [f'{date} {line[6:18]},"{line}"' for line in preemption(20)]
    evicted = imported(export=["@timestamp,@message", *rows]).one("task.evicted")
    assert (evicted.occurred_at == at(20.003), evicted.precision) == (is_clear, "exact" if is_clear else "assumed")


def test_a_warning_from_kubectl_does_not_part_a_table_from_its_namespace(imported):
    warning = klog(0, "couldn't get resource list for metrics.k8s.io/v1beta1", "memcache.go", "E")
    table = ["NAME   READY   STATUS    RESTARTS   AGE", "a-0    0/1     Pending   0          2m"]
    assert list(imported(paste=["$ kubectl get pods -n ml", warning, *table]).state().tasks) == ["ml/a-0"]


def test_words_after_a_refusal_are_not_taken_for_a_uid(imported):
    line = klog(1, f"Failed to update job <ml/g>: {GONE}Any idea why?", "job_updater.go", "E")
    assert imported(paste=[line]).one("status.write-rejected").cause == "deleted"


def test_a_config_map_may_hold_the_config_as_json(imported):
    config = json.dumps({"actions": "allocate, preempt", "tiers": [{"plugins": [{"name": "priority"}]}]})
    manifest = {"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"volcano-scheduler.conf": config}}
    assert imported(config=json.dumps(manifest)).state().policy.actions == ("allocate", "preempt")


@pytest.mark.parametrize(
    ("options", "log"),
    [({"volcano_version": "1.12.4"}, []), ({}, [klog(0, "Failed to find Action reserve, ignore it")])],
)
def test_volcano_1_12_and_1_13_run_a_config_with_an_unknown_action(imported, options, log):
    policy = imported(options, config=CONFIG.replace("preempt", "reserve"), log=log).state().policy
    assert (policy.actions, policy.ignored_keys) == (("enqueue", "allocate"), ("actions.reserve",))


@pytest.mark.parametrize("release", ["1.11.2", "1.14", None])
def test_other_releases_refuse_it(imported, release):
    with pytest.raises(InputError, match="config:1: 'reserve' is not an action"):
        imported({"volcano_version": release}, config=CONFIG.replace("preempt", "reserve"))


@pytest.mark.parametrize(("release", "last"), [("1.13.0", "allocate"), ("1.15.1", "preempt")])
def test_a_change_that_volcano_refused_leaves_the_earlier_config_in_force(imported, release, last):
    texts = enumerate([CONFIG, CONFIG.replace("preempt", "reserve")])
    lines = [call(n, "update", "configmaps", "v/c", answer={"data": {"volcano-scheduler.conf": t}}) for n, t in texts]
    assert imported({"volcano_version": release}, audit=lines).state().policy.actions[-1] == last


def test_a_broken_line_among_indented_ones_costs_only_itself(imported):
    lines = ["    " + json.dumps({"kind": "Node", "metadata": {"name": name}}) for name in "abcd"]
    lines[1] = lines[1].replace(":", "", 1)
    assert list(imported(paste=lines).state().nodes) == ["a", "c", "d"]
    assert imported.result.inputs[0].not_understood == 1
