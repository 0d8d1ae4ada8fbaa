import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from lahar.domain.events.base import Event
from lahar.domain.events.decisions import BindDecided
from lahar.domain.instants import SECOND
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.specs import NodeSpec, PodSpec, PriorityClassSpec
from lahar.simulation.formats.writing import workload_yaml
from lahar.simulation.simulate import simulate
from lahar.simulation.workload import Apply, CrashScheduler
from lahar.store.log import Log
from lahar.testing import ClusterMachine, Setup, Submit, Trial, Violation, Wait, amounts, config, fuzz
from tests.support import ROOT

BUILT_IN_TIERS = (["priority", "gang", "conformance"], ["overcommit", "drf", "predicates", "proportion", "nodeorder"])
EVICTING = Setup.read(config=ROOT / "examples/configs/evicting.yaml").policy
ALL_ACTIONS = "enqueue, allocate, preempt, reclaim, backfill"
TREE = {"name": "capacity", "enableHierarchy": True}


def share_of_the_profile(divisor):
    return int(settings.default.max_examples / divisor)


@pytest.mark.parametrize(
    "policy",
    [
        pytest.param(INSTALLED_POLICY, id="installed"),
        pytest.param(config("enqueue, allocate, backfill", *BUILT_IN_TIERS), id="built-in"),
        pytest.param(config(ALL_ACTIONS, ["priority", "gang", "pdb", "sla"], ["predicates", TREE]), id="queue-tree"),
        pytest.param(
            config(ALL_ACTIONS, *BUILT_IN_TIERS, preempt={"enableTopologyAwarePreemption": True}), id="dry-run"
        ),
    ],
)
def test_every_invariant_holds(policy):
    fuzz(Setup(policy, ignored=["eviction-loop"]), examples=share_of_the_profile(6)).assert_passed()


def test_a_good_share_of_examples_preempt_reclaim_and_roll_back():
    result = fuzz(Setup(EVICTING), examples=share_of_the_profile(1.5))
    result.assert_passed()
    assert min(count for _, count in result.reached) >= result.examples // 15


def test_simulate_gives_the_same_events_from_an_examples_manifests(tmp_path):
    def gist(event: Event):
        # A file does not say that it lists every volume and device, as an example does.
        return event.model_dump(exclude={"sources", "extents"})

    compared = []

    class Saved(ClusterMachine):
        setup = Setup(EVICTING)

        def conclude(self):
            super().conclude()
            path = tmp_path / f"{len(compared)}.yaml"
            path.write_text(workload_yaml(self.trial.steps, EVICTING))
            simulate([path], log=str(path.with_suffix(".db")))
            with Log.open(path.with_suffix(".db")) as log:
                simulated = [gist(entry.event) for entry in log.read()]
            # Only the end differs: a workload has no way to say that it waits after its last step.
            common = min(len(simulated), len(self.trial.events)) - 1
            assert simulated[:common] == [gist(event) for event in self.trial.events[:common]]
            compared.append(common)

    fuzz(Saved, examples=share_of_the_profile(6))
    assert len(compared) == share_of_the_profile(6)
    assert min(compared) > 20


def test_hypothesis_itself_can_run_the_machine_and_is_told_the_steps():
    def nothing_is_bound(cluster, event):
        return Violation("no-binds", event.name, "a pod was bound") if isinstance(event, BindDecided) else None

    class Strict(ClusterMachine):
        setup = Setup(invariants=[nothing_is_bound])

    unshrunk = settings(Strict.TestCase.settings, phases=[Phase.generate])
    with pytest.raises(AssertionError, match=r"no-binds: a pod was bound\n  apply node node-1"):
        run_state_machine_as_test(Strict, settings=unshrunk)


def test_an_action_that_never_evicted_is_named_as_untested():
    nobody_votes = [{"name": "gang", "enablePreemptable": False}, "predicates", "proportion"]
    result = fuzz(Setup(config("enqueue, allocate, preempt", nobody_votes)), examples=3)
    assert any("the preempt action, but it evicted nothing" in note for note in result.notes)


def test_a_crash_in_the_middle_of_an_eviction_loop_replays_the_same():
    small, large = (PodSpec(request=amounts(gpu=gpu, pods=1), grace_period=SECOND) for gpu in (1, 2))
    with Trial(Setup(config("enqueue, allocate, preempt", *BUILT_IN_TIERS))) as trial:
        trial.play(
            Apply("a", NodeSpec(allocatable=amounts(gpu=8, pods=110))),
            Apply("urgent", PriorityClassSpec(value=1000)),
            Submit("ml/big", "default", large, pods=4, priority_class="urgent", is_vcjob=True),
            Wait(2),
            Submit("ml/small", "default", small),
            Wait(6),
            CrashScheduler(),
        )
        trial.finish()
    assert list(trial.violations) == ["eviction-loop"]
