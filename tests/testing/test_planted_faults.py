import pytest
from hypothesis import settings

from lahar.scheduler import Plugin
from lahar.testing import Setup, config, fuzz
from lahar.testing.scenarios import PREEMPT
from tests.testing import faults


@pytest.mark.parametrize(
    ("plant", "rule"),
    [
        (faults.shared_preemptor_list, "lost-preemptor"),
        (faults.allocation_per_replica, "queue-allocated-mismatch"),
        (faults.status_lost_on_write, "status-dropped"),
        (faults.write_to_deleted_group, "write-to-deleted"),
        (faults.gang_bound_in_part, "partial-gang"),
        (faults.leaking_rollback, "queue-allocated-mismatch"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_the_machine_finds_the_fault_and_shrinks_it(monkeypatch, plant, rule):
    plant(monkeypatch)
    # The search ends at the first failure, so the wide margin costs nothing.
    result = fuzz(Setup(PREEMPT), seed=0, examples=max(300, settings.default.max_examples), fail_fast=True)
    failures = {failure.rule: failure for failure in result.failures}
    assert len(failures[rule].steps) <= 10


def test_a_plugin_that_remembers_earlier_cycles_breaks_replay():
    class Moody(Plugin):
        cycles = 0

        def open(self):
            self.cycles += 1

        def job_key(self, job):
            return job.created_at * (-1) ** self.cycles, [ord(letter) * (-1) ** self.cycles for letter in job.name]

    policy = config("enqueue, allocate, backfill", ["moody", "gang"], ["predicates", "proportion"])
    result = fuzz(Setup(policy, plugins={"moody": Moody}), examples=300, fail_fast=True)
    assert [failure.rule for failure in result.failures] == ["nondeterministic-replay"]


def test_a_plugin_that_raises_is_a_failure_with_a_small_case():
    class Careless(Plugin):
        def job_key(self, job):
            return 1 / (job.spec.min_member - 2)

    policy = config("enqueue, allocate, backfill", ["careless", "gang"], ["predicates", "proportion"])
    (failure,) = fuzz(Setup(policy, plugins={"careless": Careless}), examples=300, fail_fast=True).failures
    assert failure.rule == "exception"
    assert "ZeroDivisionError in job_key" in failure.message
    assert len(failure.steps) <= 5
