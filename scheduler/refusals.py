"""Why a job still waits when the cycle ends."""

from collections.abc import Iterator, Mapping

from lahar.domain.reasons import ActionMissing, AwaitingRoom, Held, Missing, Reason, Refusal
from lahar.scheduler.session import Objection, Session, Step
from lahar.scheduler.views import JobView, TaskView


def obstacle_to(job: JobView) -> Reason | None:
    """What keeps the job out of the cycle altogether."""
    if not job.exists:
        return Missing(gate="podgroup", name=job.name, is_named_only=job.source is not None)
    if not job.queue.exists:
        return Missing(gate="queue", name=job.queue.name, is_named_only=job.queue.source is not None)
    return Held(gate="podgroup", by="unmodelled", names=job.spec.unmodelled) if job.spec.unmodelled else None


def refusals_of(
    session: Session, job: JobView, awaiting: Mapping[TaskView, Step], by_pod: dict[str, Refusal]
) -> tuple[Refusal, ...]:
    """An objection lapses when a later action has found the pod a place. Each pod's first is noted in `by_pod`."""
    if not job.pending and not (job.exists and job.phase == "Pending"):
        return ()
    waits = [awaiting[task] for task in job.pending.values() if task in awaiting] if awaiting else []
    objections = [*_standing_objections(session, job), *session.objections.get(job, {}).values()]
    if waits:
        reason = AwaitingRoom(gate="nodes", nodes=tuple(sorted({step.node.name for step in waits})))
        refusals = [_refusal(Objection("allocate", reason, sorted((s.task for s in waits), key=_name)), by_pod)]
    else:
        refusals = []
    for action, cause, tasks in objections:
        left = [task for task in tasks if task.status == "Pending" and task not in awaiting]
        if left or not (tasks or waits):
            refusals.append(_refusal(Objection(action, cause, left), by_pod))
    return tuple(refusals)


def _standing_objections(session: Session, job: JobView) -> Iterator[Objection]:
    """Those that no action raises, because it never gets to the job or the pod."""
    if reason := obstacle_to(job):
        action = "enqueue" if not job.exists or job.phase == "Pending" else "allocate"
        yield Objection(action, reason, sorted((task for task in job.pending.values() if task.is_ours), key=_name))
        return
    actions = session.policy.actions
    if job.is_ours and job.phase != "Pending" and (reason := session.tiers.check_valid(job)):
        yield Objection("allocate", reason, [])
    untried: dict[Reason, list[TaskView]] = {}
    for task in job.pending.values():
        action = "backfill" if task.shape.is_best_effort else "allocate"
        if reason := task.hold or (None if action in actions else ActionMissing(gate="config", action=action)):
            untried.setdefault(reason, []).append(task)
    objections = (Objection("allocate", reason, sorted(tasks, key=_name)) for reason, tasks in untried.items())
    yield from sorted(objections, key=lambda objection: objection.tasks[0].name)


def _refusal(objection: Objection, by_pod: dict[str, Refusal]) -> Refusal:
    action, reason, tasks = objection
    refusal = Refusal(action=action, reason=reason, pod=tasks[0].name if tasks else None, pods=len(tasks))
    for task in tasks:
        by_pod.setdefault(task.name, refusal)
    return refusal


def _name(task: TaskView) -> str:
    return task.name
