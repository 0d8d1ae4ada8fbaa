"""One turn of a job, or of one of its subgroups, in allocate."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from lahar.domain.constraints import UNCONSTRAINED
from lahar.domain.reasons import NoNode, Reason
from lahar.scheduler.nodes import Mask
from lahar.scheduler.placement import Choice
from lahar.scheduler.plugin import NodeFilter
from lahar.scheduler.session import Operation, Session, Statement
from lahar.scheduler.views import JobView, SubgroupView, TaskView


@dataclass(slots=True)
class Contender:
    job: JobView
    tasks: deque[TaskView]
    subgroup: SubgroupView | None = None
    within: NodeFilter | None = None
    failed_roles: dict[str, NoNode] = field(default_factory=dict)


def take_turn(
    session: Session, statement: Statement, contender: Contender, refuse: Callable[[Reason, TaskView], None]
) -> bool:
    """Place pods until the gang is ready, so that those beyond its minimum go one to a turn. True if it gave up."""
    job, tiers, failed_roles, behaviour = contender.job, session.tiers, contender.failed_roles, session.behaviour
    untried: dict[str, Mask] | None = {} if behaviour.role_error_cache and _may_differ(contender) else None
    while contender.tasks:
        task = contender.tasks.popleft()
        role = task.spec.role
        # Pods of one role may each have a volume of their own, in different places.
        is_like_its_role = role and (behaviour.role_error_cache or not task.spec.volumes)
        if reason := tiers.check_allocatable(task) or (failed_roles.get(role) if is_like_its_role else None):
            refuse(reason, task)
            continue
        session.filtered.add(task)
        if untried is None:
            choice = session.placer.choose(task, contender.within, explains=session.explains)
        else:
            choice = _choose_among(session, task, untried, contender.within)
        if isinstance(choice, NoNode):
            refuse(choice, task)
            failed_roles[role] = choice
            if not behaviour.turn_ends_early and _is_worth_going_on(contender):
                continue
            return True
        statement.take(
            Operation("allocate", task, choice.node, choice.score), "Allocated" if choice.fits_now else "Pipelined"
        )
        if tiers.is_subgroup_ready(contender.subgroup) if contender.subgroup else tiers.is_ready(job):
            break
    return False


def _may_differ(contender: Contender) -> bool:
    """Whether a node that refuses one pod could take a later one of the same role."""
    shapes = {(task.spec.role, task.shape) for task in islice(contender.tasks, contender.job.spec.min_member)}
    is_mixed = len(shapes) > len({role for role, _ in shapes})
    has_claims = bool(contender.tasks and contender.tasks[0].spec.volumes)
    return is_mixed or has_claims or any(shape.constraints is not UNCONSTRAINED for _, shape in shapes)


def _choose_among(
    session: Session, task: TaskView, nodes_by_role: dict[str, Mask], within: NodeFilter | None
) -> Choice | NoNode:
    """Only among the nodes that have refused no earlier pod of its role."""
    role, feasible = task.spec.role, session.placer.feasible(task)
    skipped = feasible & ~nodes_by_role.get(role, feasible)
    if role:
        nodes_by_role[role] = feasible & ~skipped
    if within:
        return session.placer.choose(task, within._replace(passes=within.passes & ~skipped))
    cause = "skipped after refusing an earlier pod of its role"
    return session.placer.choose(task, NodeFilter(cause, ~skipped, True, "passed-over") if skipped.any() else None)


def _is_worth_going_on(contender: Contender) -> bool:
    job, failed = contender.job, contender.failed_roles
    minimum, role_minimums = job.spec.min_member, job.spec.min_task_member
    if minimum >= len(job.tasks):
        return False
    if contender.subgroup and contender.subgroup.has_policies:
        return contender.subgroup.size < len(contender.subgroup.tasks)
    if minimum < sum(role_minimums.values()):
        return job.counts.ready + sum(each.pending for role, each in job.roles.items() if role not in failed) >= minimum
    return all(job.roles[role].placed() >= role_minimums.get(role, 0) for role in failed)
