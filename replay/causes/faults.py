"""The known fault of Volcano that lies behind a wait."""

from lahar.domain import job_rules
from lahar.domain.controllers import DerivedGang
from lahar.replay.causes.cause import Cause, Waiter
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.subjects import job_name_of
from lahar.replay.faults.matching import FaultFinder
from lahar.replay.faults.wait_triggers import Suspect


def with_fault(cause: Cause, job: Suspect, faults: FaultFinder) -> Cause:
    """A fault that leads to another cause than the one found replaces it, and is then only possible."""
    if cause.code == "none":
        return cause
    is_settled = cause.confidence in ("confirmed", "likely")
    match = faults.behind(job, is_settled=is_settled) or faults.in_rerun(cause.release_flag)
    if match is None:
        return cause
    update: dict[str, object] = {"fault": match, "evidence": tuple(dict.fromkeys((*cause.evidence, *match.evidence)))}
    if match.fault.causes and cause.code not in match.fault.causes:
        update |= {"code": match.fault.causes[0], "confidence": "possible", "report": None}
    return cause.model_copy(update=update)


def suspect_of(replayer: Replayer, job: Waiter, cause: Cause, derived: DerivedGang | None) -> Suspect:
    cluster = replayer.cluster
    task = cluster.tasks.get(job.name) if job.kind == "pod" else None
    name = (task and task.group) or job.name
    group = cluster.groups.get(name)
    # A table's row does not show its owner, but the controller names a PodGroup after its job and the job's UID.
    vcjob = cluster.jobs.get(job_rules.owning_job(name, group.spec if group else None) or job_name_of(name))
    waiting = [task] if task else [each for each in cluster.members(name).values() if each.status == "Pending"]
    templates = [role.template for role in vcjob.spec.roles] if vcjob and vcjob.spec else []
    templates = [each.spec for each in derived.sets] if derived else templates
    pods = [each.spec for each in waiting if each.spec] or templates
    # A fault can make the scheduler say what the objects contradict, which no report is kept for.
    said = {each.condition.message for each in waiting if each.condition}
    words = " ".join([cause.report.words if cause.report else "", *sorted(said)])
    return Suspect(cluster, replayer.policy, name, vcjob, pods, cause.code, cause.obstacle is not None, words)
