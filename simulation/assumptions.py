"""What a run takes on trust, and whether a change lies in what Lahar does not model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import computed_field

from lahar.domain.cluster import Cluster
from lahar.domain.identity import Kind
from lahar.domain.policy import INSTALLED_POLICY, Policy
from lahar.domain.scope import Scope
from lahar.domain.specs import JobSpec, PodSpec, QueueSpec
from lahar.replay.core.answer import Answer
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.core.sufficiency import Sufficiency
from lahar.simulation.workload import Apply, Configure, MidCycle

if TYPE_CHECKING:
    from lahar.simulation.scenario import SimulationScenario

_NEVER_EVICT = {"enqueue", "allocate", "backfill"}


class Qualified(Answer):
    """A result that holds only as far as its assumptions do."""

    assumptions: tuple[Assumption, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def doubts(self) -> list[str]:
        """The assumptions that could change the result, in words."""
        return [each.text for each in self.assumptions if each.affects != "nothing"]


class _Setting(Rerunnable):
    """A config to hold against the evidence. Unlike a Sandbox, it does not copy the cluster."""

    def __init__(self, cluster: Cluster, policy: Policy | None, scope: Scope) -> None:
        self.cluster, self.now, self.scope = cluster, cluster.now, scope
        self.policy, self.knows_config = policy or INSTALLED_POLICY, policy is not None


def of_snapshot(cluster: Cluster, scope: Scope) -> tuple[Assumption, ...]:
    pending = [task for task in cluster.tasks.values() if task.status == "Pending"]
    groups = (cluster.groups.get(name or "") for name in {task.group for task in pending})
    specs = (known.spec for known in (*pending, *groups, *cluster.queues.values()) if known)
    found = Sufficiency(_Setting(cluster, cluster.config.policy, scope)).of()
    return merged(_relevant([*found, *of_features(specs, scope)], [cluster.policy]))


def of_scenario(scenario: "SimulationScenario") -> tuple[Assumption, ...]:
    """A scenario brings its own account of priorities, since the jobs that need them come and go."""
    policies = _policies(scenario)
    found = (each for policy in policies for each in _sufficiency(scenario, policy).of())
    general = (each for each in found if not each.code.startswith("priority-"))
    everything = [
        *general,
        *scenario.assumptions,
        *_of_claims(scenario, "volumes", ("pvc", "storageclass")),
        *_of_claims(scenario, "resource_claims", ("deviceclass", "resourceslice")),
        *of_features(_specs(scenario), scenario.scope),
    ]
    return merged(_relevant(everything, [policy or INSTALLED_POLICY for policy in policies]))


def of_features(specs: Iterable[Any], scope: Scope) -> Iterator[Assumption]:
    """What these objects ask for that is not modelled. Other schedulers' pods do not count."""
    ignored: set[str] = set()
    needed: set[str] = set()
    for spec in specs:
        if not isinstance(spec, PodSpec) or spec.scheduler_name in scope.scheduler_names:
            (ignored if isinstance(spec, QueueSpec) else needed).update(features_of(spec))
    held = set(scope.unwaived(needed))
    if waived := (ignored | needed) - held:
        yield Assumption(code="feature-not-modelled", names=tuple(sorted(waived)))
    if held:
        yield Assumption(code="need-not-modelled", names=tuple(sorted(held)))


def _of_claims(scenario: "SimulationScenario", field: str, kinds: tuple[Kind, ...]) -> Iterator[Assumption]:
    def claims(spec: Any) -> bool:
        templates = (role.template for role in spec.roles) if isinstance(spec, JobSpec) else ()
        return any(getattr(part, field, ()) for part in (spec, *templates))

    lacking = scenario.evidence.coverage.uncollected(kinds)
    if lacking and any(map(claims, _specs(scenario))):
        yield Assumption(code="kind-not-collected", names=lacking, plugin="predicates")


def features_of(spec: Any) -> set[str]:
    """The unmodelled ones, with those of a job's pods."""
    templates = (role.template for role in spec.roles) if isinstance(spec, JobSpec) else ()
    return {feature for part in (spec, *templates) for feature in getattr(part, "unmodelled", ())}


def unmodelled_difference(one: "SimulationScenario", other: "SimulationScenario") -> tuple[Assumption, ...]:
    """The parts in which their configs differ, and whose effect a run cannot show."""
    ours, theirs = list(_unmodelled_settings(one)), list(_unmodelled_settings(other))
    differing = [*(each for each in ours if each not in theirs), *(each for each in theirs if each not in ours)]
    return merged(assumption for assumption, _ in differing)


def merged(assumptions: Iterable[Assumption]) -> tuple[Assumption, ...]:
    """One for each code and plugin, in order of first mention. Each action keeps its own."""
    by_subject: dict[object, Assumption] = {}
    for each in assumptions:
        key = each.code, each.plugin, each.names if each.code == "action-not-modelled" else ()
        first = by_subject.setdefault(key, each)
        by_subject[key] = first.model_copy(update={"names": tuple(dict.fromkeys((*first.names, *each.names)))})
    return tuple(by_subject.values())


def _relevant(assumptions: Iterable[Assumption], policies: Sequence[Policy]) -> Iterator[Assumption]:
    """Priorities also order the jobs, so they matter under a config that never evicts."""
    evicts = any(not _NEVER_EVICT.issuperset(policy.actions) for policy in policies)
    return (each for each in assumptions if evicts or each.affects != "evictions" or each.code == "priority-unknown")


def _sufficiency(scenario: "SimulationScenario", policy: Policy | None) -> Sufficiency:
    return Sufficiency(_Setting(scenario.evidence, policy, scenario.scope))


def _actions(scenario: "SimulationScenario") -> Iterator[object]:
    later = (step for steps in scenario.operator_pods.values() for step in steps)
    return (action.action if isinstance(action, MidCycle) else action for _, action in (*scenario.steps, *later))


def _policies(scenario: "SimulationScenario") -> list[Policy | None]:
    return [scenario.policy, *(action.policy for action in _actions(scenario) if isinstance(action, Configure))]


def _specs(scenario: "SimulationScenario") -> Iterator[object]:
    yield from (action.spec for action in _actions(scenario) if isinstance(action, Apply))
    if past := scenario.past:
        yield from (order.spec for order in past.orders)
        yield from (group.spec for group in past.cluster.groups.values())
        yield from (queue.spec for queue in past.cluster.queues.values())


def _unmodelled_settings(scenario: "SimulationScenario") -> Iterator[tuple[Assumption, object]]:
    """Each with how the config sets it, so that a changed argument is a difference too."""
    for policy in (each or INSTALLED_POLICY for each in _policies(scenario)):
        for assumption in _relevant(_sufficiency(scenario, policy).of_config, [policy]):
            option, names = policy.plugin(assumption.plugin or ""), assumption.names
            if option is None:
                yield assumption, [policy.action_arguments.get(name, {}) for name in names]
            elif names:
                yield assumption, [option.arguments.get(name) for name in names]
            else:
                yield assumption, (option, [option in tier for tier in policy.tiers].index(True))
