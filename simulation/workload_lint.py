"""What in a workload is probably not what its author meant."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from lahar.domain.controllers import KUBE_SCHEDULER
from lahar.domain.identity import Kind
from lahar.domain.instants import Duration
from lahar.domain.job_rules import all_policies, owning_job
from lahar.domain.references import BUILT_IN, references
from lahar.domain.scope import Scope
from lahar.domain.specs import VOLCANO, BudgetSpec, JobSpec, PodGroupSpec, PodSpec
from lahar.domain.units import counted, some_of
from lahar.simulation.workload import Apply, Delete, Drain, IssueCommand, MidCycle, TimedAction

_CONSEQUENCES: dict[Kind, str] = {
    "queue": "Jobs never start in a queue that no manifest defines: {}.",
    "priorityclass": "A priority class that no manifest defines counts as priority 0: {}.",
    "podgroup": "Pods never start in a PodGroup that no manifest defines: {}.",
}


def scope_of(steps: Sequence[TimedAction]) -> Scope:
    """Volcano may have been installed under any scheduler name that its jobs give."""
    names = {VOLCANO}
    for order in _orders(steps):
        if isinstance(order.spec, JobSpec):
            names.update((order.spec.scheduler_name, *(role.template.scheduler_name for role in order.spec.roles)))
        elif isinstance(order.spec, PodSpec) and order.spec.group:
            names.add(order.spec.scheduler_name)
    return Scope(scheduler_names=tuple(sorted(names - {KUBE_SCHEDULER})))


def undefined(steps: Sequence[TimedAction], defined: Container[tuple[Kind, str]]) -> list[str]:
    """Of the queues, classes and PodGroups that these steps name."""
    missing: defaultdict[Kind, set[str]] = defaultdict(set)
    for order in _orders(steps):
        for kind, name in references(order.name, order.spec):
            if (kind, name) not in defined and (kind, name) not in BUILT_IN:
                missing[kind].add(name)
    return [text.format(some_of(sorted(missing[kind]))) for kind, text in _CONSEQUENCES.items() if missing[kind]]


def lint_workload(steps: Sequence[TimedAction]) -> list[str]:
    orders = list(_orders(steps))
    defined = {(order.kind, order.name) for order in orders} | BUILT_IN
    notes = undefined(steps, defined)
    if targets := {f"{kind}/{name}" for kind, name in _targets(steps) if (kind, name) not in defined}:
        notes.append(f"An action does nothing to what no manifest defines: {some_of(sorted(targets))}.")
    if not any(order.kind in ("vcjob", "podgroup", "pod") for order in orders):
        notes.append("The inputs hold no job and no pod.")
    notes += [text.format(some_of(names)) for find, text in _SUSPECTS if (names := sorted(set(find(steps))))]
    ours = scope_of(steps).scheduler_names
    if foreign := sum(not _schedulers(order).issubset(ours) for order in orders):
        notes.append(f"Another scheduler is not simulated, so its pods never start ({counted(foreign, 'manifest')}).")
    return notes


def _orders(steps: Sequence[TimedAction]) -> Iterator[Apply]:
    actions = (action.action if isinstance(action, MidCycle) else action for _, action in steps)
    return (action for action in actions if isinstance(action, Apply))


def _targets(steps: Sequence[TimedAction]) -> Iterator[tuple[Kind, str]]:
    """Pods are left out, since a job makes its own."""
    for _, action in steps:
        if isinstance(action, Delete | IssueCommand) and action.kind not in ("pod", "podgroup"):
            yield action.kind, action.name
        elif isinstance(action, Drain):
            yield "node", action.name


def _repeats(steps: Sequence[TimedAction]) -> Iterator[str]:
    """Jobs and pods that are applied again as they were, with no deletion in between."""
    standing: dict[tuple[Kind, str], TimedAction] = {}
    for after, action in steps:
        if isinstance(action, MidCycle):
            standing.clear()
        elif isinstance(action, Delete):
            standing.pop((action.kind, action.name), None)
        elif isinstance(action, Apply) and action.kind in ("vcjob", "pod") and action.time_to_live is None:
            earlier = standing.get((action.kind, action.name))
            if earlier and earlier.after < after and earlier.action == action:
                yield action.name
            standing[action.kind, action.name] = TimedAction(after, action)


def _twins(steps: Sequence[TimedAction]) -> Iterator[str]:
    seen: dict[tuple[Kind, str], TimedAction] = {}
    for step in steps:
        after, action = step
        if isinstance(action, Delete):
            seen.pop((action.kind, action.name), None)
        elif isinstance(action, Apply) and action.kind in ("vcjob", "podgroup", "pod"):
            earlier = seen.get((action.kind, action.name))
            if earlier and earlier.after == after and earlier.action != action:
                yield action.name
            seen[action.kind, action.name] = step


def _early_groups(steps: Sequence[TimedAction]) -> Iterator[str]:
    """Those of the first instant, which is when a manifest without a time is applied."""
    first_pods: dict[str | None, Duration] = {}
    for after, action in steps:
        if isinstance(action, Apply) and isinstance(action.spec, PodSpec):
            first_pods.setdefault(action.spec.group, after)
    for after, action in steps:
        if not after and isinstance(action, Apply) and action.kind == "podgroup" and first_pods.get(action.name):
            yield action.name


def _podless_groups(steps: Sequence[TimedAction]) -> Iterator[str]:
    orders = list(_orders(steps))
    peopled = {order.spec.group for order in orders if isinstance(order.spec, PodSpec)}
    for order in orders:
        if (
            isinstance(order.spec, PodGroupSpec)
            and order.name not in peopled
            and not owning_job(order.name, order.spec)
        ):
            yield order.name


def _idle_policies(steps: Sequence[TimedAction]) -> Iterator[str]:
    for order in _orders(steps):
        for policy in all_policies(order.spec) if isinstance(order.spec, JobSpec) else ():
            if policy.events and {*policy.events} <= {"TaskFailed", "JobUpdated"}:
                yield order.name


def _spent_budgets(steps: Sequence[TimedAction]) -> Iterator[str]:
    for order in _orders(steps):
        if isinstance(order.spec, BudgetSpec) and not order.spec.disruptions_allowed:
            yield order.name


_SUSPECTS = (
    (
        _repeats,
        "A later copy of {} changes nothing, and is not a new submission. "
        "To run a name again, give the earlier one lahar/delete-after.",
    ),
    (_twins, "Two different manifests give {} at the same moment, and only the later counts."),
    (
        _early_groups,
        "A PodGroup that comes before all of its pods holds quota and waits from then on: {}. "
        "Give it their lahar/submit-after, if they arrive together.",
    ),
    (_podless_groups, "No manifest gives the pods of {}, so they never start. `whatif` makes them from minResources."),
    (_idle_policies, "The events TaskFailed and JobUpdated never occur here, so a policy does nothing in {}."),
    (_spent_budgets, "A budget keeps its given status.disruptionsAllowed, so the pdb plugin allows none under {}."),
)


def _schedulers(order: Apply) -> set[str]:
    if isinstance(order.spec, JobSpec):
        return {role.template.scheduler_name for role in order.spec.roles}
    return {order.spec.scheduler_name} if isinstance(order.spec, PodSpec) and not order.node else set()
