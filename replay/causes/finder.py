"""The causes of all waits at one moment."""

from collections.abc import Iterator
from functools import cached_property

from lahar.domain import job_rules
from lahar.domain import reasons as r
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.task import Task
from lahar.domain.built_in_queues import missing_built_in_queues
from lahar.domain.cluster import Cluster
from lahar.domain.controllers import DerivedGang, automatic_group_spec, pod_owner
from lahar.domain.events.node import NodeAdded
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.identity import UNNAMED, bare_name, is_derived, namespace_of
from lahar.domain.instants import Instant
from lahar.domain.specs import NodeSpec
from lahar.replay.causes.cause import Cause, SchedulerReport, Waiter
from lahar.replay.causes.faults import suspect_of, with_fault
from lahar.replay.causes.one_cycle import OneCycle, Outlook
from lahar.replay.causes.played import PlayedWaits
from lahar.replay.causes.reports import Reports
from lahar.replay.causes.weighing import weigh
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.play import AMPLE, PlayedJob, has_nodes, play
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.sandbox import Sandbox, described_nodes
from lahar.replay.core.subjects import job_name_of
from lahar.replay.core.submissions import submissions
from lahar.replay.faults.matching import FaultFinder
from lahar.replay.remedies.trials import Goal

_UNSEEN_SPEC = Assumption(code="object-unseen", names=("its spec",))


class CauseFinder:
    """Good until the replayer moves. A job is a PodGroup, or a vcjob or a pod that has none."""

    def __init__(self, replayer: Replayer, reports: Reports, now: Instant) -> None:
        self._replayer, self._cluster, self._reports, self.now = replayer, replayer.cluster, reports, now
        self.has_nodes = has_nodes(self._cluster)
        self._causes: dict[Waiter, Cause] = {}

    @classmethod
    def shared(cls, replayer: Replayer, reports: Reports, now: Instant) -> "CauseFinder":
        return replayer.once(("finder", now), lambda: cls(replayer, reports, now))

    def waiting(self) -> list[Waiter]:
        cluster = self._cluster
        groups = {*cluster.groups, *(task.group for task in cluster.tasks.values() if task.group)}
        jobs = [Waiter("podgroup", name) for name in sorted(groups) if self._group_waits(name)]
        jobs += [job for job in self._named_only if job.kind == "podgroup" and job.name not in groups]
        # An Event does not say whose a pod is, but controllers name pods after their job.
        prefixes = tuple(f"{job_name_of(job.name)}-" for job in jobs)
        pods = [job for job in self._named_only if job.kind == "pod" and not job.name.startswith(prefixes)]
        found = [*jobs, *self._groupless, *pods]
        if played := self._played:
            spoken = {
                job: Waiter(each.submission.kind, each.submission.name)
                for job in self._named_only
                for each in played.play.jobs
                if self._speaks_of(job, each) and not each.submission.group
            }
            others = (spoken.get(job, job) for job in found if job in spoken or not played.job(job))
            found = list(dict.fromkeys((*played.waiting(), *others, *self._blocked_by_a_fault(played))))
        return [*found, *self._only_in_a_table(found)] or (played.told_of() if played else [])

    def _blocked_by_a_fault(self, played: PlayedWaits) -> list[Waiter]:
        """The manifests that start in the play, and never would on the release that is known to run."""
        unseen = [job.submission for job in played.play.jobs if not (job.submission.seen or job.submission.group)]
        jobs = [Waiter(each.kind, each.name) for each in unseen] if self._replayer.release.is_known else []
        return [job for job in jobs if (match := self.cause(job).fault) and match.fault.always_blocks]

    def _only_in_a_table(self, found: list[Waiter]) -> list[Waiter]:
        """The first Pending row of each job that nothing else speaks for."""
        cluster, played = self._cluster, self._played
        if cluster.coverage.covers("pod", "names") or any(bare_name(job.name) == UNNAMED for job in found):
            return []
        rows = [name for name, task in sorted(cluster.tasks.items()) if not task.spec and task.status == "Pending"]
        stems, first = [job_name_of(job.name) for job in found], []
        for name in rows:
            job = played.job(Waiter("pod", name)) if played else None
            if not (name.startswith(tuple(stems)) or (job and job.submission.seen != "running")):
                stems.append(name.rpartition("-")[0] or name)
                first.append(Waiter("pod", name))
        return first

    def cause(self, job: Waiter) -> Cause:
        """Of a job, or of one of its pods."""
        if job not in self._causes:
            cause = self.cause_without_flag(job)
            flag = self.rerun(job).flag_behind(self.goal(job)) if cause.obstacle and self.has_nodes else None
            cause = cause.model_copy(update={"release_flag": flag}) if flag else cause
            suspect = suspect_of(self._replayer, job, cause, self.derived(job))
            self._causes[job] = with_fault(cause, suspect, self._faults)
        return self._causes[job]

    def cause_without_flag(self, job: Waiter) -> Cause:
        """Finding the flag takes further cycles, which each moment of a long wait cannot afford."""
        if played := self._in_play(job):
            return weigh(self._said_of(played), *self._plays.outlook(played))
        if job in self._named_only and not self._cluster.members(job.name):
            return self._by_events_alone(job)
        cluster, goal = self._cluster, self.goal(job)
        pods = [cluster.tasks[job.name]] if job.kind == "pod" else _pending(cluster, goal.group)
        group = cluster.groups.get(goal.group)
        if not self.waits(job):
            return Cause(code="none")
        reports = self._reports.about(cluster, group, pods)
        if job.kind == "pod" and not any(report.subject == f"pod/{job.name}" for report in reports):
            reports = self._reports.about(cluster, group, _pending(cluster, goal.group) or pods)
        chosen = [task.binding.position for task in pods if task.binding]
        if chosen and len(chosen) == len(pods) and not any(report.source == "bind" for report in reports):
            return Cause(code="none", evidence=(chosen[0],))
        cause = weigh(reports, *self._outlook(job, goal, group))
        own = cluster.objects(job.kind).get(job.name)
        return cause if cause.evidence or not own else cause.model_copy(update={"evidence": (own.position,)})

    def goal(self, job: Waiter) -> Goal:
        """A job without a PodGroup goes by the name that its controller would give it."""
        if played := self._in_play(job):
            return Goal(played.gang.group)
        if job.kind == "pod":
            task = self._cluster.tasks[job.name]
            return Goal(task.group or f"{namespace_of(task.name)}/podgroup-{task.uid}", task.name)
        return Goal(f"{job.name}-{self._cluster.jobs[job.name].uid}" if job.kind == "vcjob" else job.name)

    def rerun(self, job: Waiter) -> OneCycle:
        """The one that gets furthest with this job."""
        if self._in_play(job):
            return self._plays.cycle
        return self._completed if self.lacks_objects(job) else self._as_it_is

    def lacks_objects(self, job: Waiter) -> bool:
        """Whether it is a controller's turn, to create the job's PodGroup or its pods."""
        return job in self._groupless or self.goal(job).group in self._podless

    def sandbox(self, job: Waiter) -> Sandbox:
        """The cluster in which this job has its PodGroup and its pods. Jobs share it, so change only a fork of it."""
        view, group = self.rerun(job).view, self.goal(job).group
        sandbox = view if isinstance(view, Sandbox) else self._copy
        if not self.shares_sandbox(job):
            sandbox = sandbox.fork()
            sandbox.supply_pods(group)
            if fault := self.rerun(job).fault_of_newest(self.goal(job)):
                sandbox.behaviour = fault[0].other
        return sandbox

    def shares_sandbox(self, job: Waiter) -> bool:
        rerun, goal = self.rerun(job), self.goal(job)
        return bool(rerun.view.cluster.members(goal.group)) and not rerun.fault_of_newest(goal)

    def derived(self, job: Waiter) -> DerivedGang | None:
        """What was played for it."""
        played = self._in_play(job)
        return played.gang if played else None

    def waits(self, job: Waiter) -> bool:
        if job.kind in ("vcjob", "workload") and (played := self._in_play(job)):
            return played.submission.seen != "running" and (job.kind == "workload" or not played.submission.group)
        if job in self._named_only and not self._cluster.members(job.name):
            return True
        if job.kind == "pod":
            return job.name in self._cluster.tasks and self._cluster.tasks[job.name].status == "Pending"
        return self._group_waits(job.name) if job.kind == "podgroup" else job in self._groupless

    def _in_play(self, job: Waiter) -> PlayedJob | None:
        """A PodGroup that is shown as it stands is played only if that finds the first obstacle."""
        if not (self._played and (played := self._played.job(job))):
            return None
        group = played.submission.group
        if not (group and group.spec and group.reported):
            return played
        as_it_is = self._as_it_is
        is_explained = bool(
            as_it_is.outlook(Goal(group.name)).obstacles or as_it_is.obstacles.reported_capability(group)
        )
        is_explained &= not played.quota
        return played if not is_explained and self._played.outlook(played).obstacles else None

    def _said_of(self, played: PlayedJob) -> list[SchedulerReport]:
        own = played.submission
        pods = [task for task in own.pods if task.status == "Pending"]
        named = {job: uid for job, uid in self._named_only.items() if self._speaks_of(job, played)}
        pods += [Task(uid, job.name) for job, uid in named.items() if job.kind == "pod"]
        groups = (PodGroup(uid, job.name) for job, uid in named.items() if job.kind == "podgroup")
        return self._reports.about(self._cluster, own.group or next(groups, None), pods)

    def _speaks_of(self, named: Waiter, played: PlayedJob) -> bool:
        """Whether an object that only Events or log lines name is one of this job's."""
        return named.name == played.gang.group or named.name.startswith(f"{played.submission.name}-")

    def _by_events_alone(self, job: Waiter) -> Cause:
        uid = self._named_only[job]
        about = (None, [Task(uid, job.name)]) if job.kind == "pod" else (PodGroup(uid, job.name), [])
        return weigh(self._reports.about(self._cluster, *about), [], None, [_UNSEEN_SPEC])

    def _group_waits(self, name: str) -> bool:
        cluster, group = self._cluster, self._cluster.groups.get(name)
        if cluster.members(name) or group is None:
            return bool(_pending(cluster, name))
        if group.phase is None:
            return not cluster.coverage.covers("pod", "changes") and bool(self._reports.about(cluster, group, []))
        owner = cluster.jobs.get(job_rules.owning_job(name, group.spec) or "")
        return group.phase in ("Pending", "Inqueue") and (owner is None or owner.phase in job_rules.ACTIVE)

    def _outlook(self, job: Waiter, goal: Goal, group: PodGroup | None) -> Outlook:
        task, found = self._cluster.tasks.get(goal.pod or ""), self._as_it_is.obstacles
        if job in self._groupless:
            return self._before_its_group(goal)
        if task and task.spec and not task.group:
            held = r.Held(gate="pod", by="other-scheduler", names=(task.spec.scheduler_name,))
            return Outlook([found.of(r.Refusal(action="allocate", reason=held))], None, [])
        if (task and not task.spec) or (group and not group.spec):
            return Outlook([], None, [_UNSEEN_SPEC])
        outlook = self._as_it_is.outlook(goal)
        if group and goal.group in self._podless:
            outlook = self._before_its_pods(goal, group, outlook)
        return self._with_objects(group, outlook) if group else outlook

    def _with_objects(self, group: PodGroup, outlook: Outlook) -> Outlook:
        """What the job's queue and its owner show, which a rerun does not."""
        (obstacles, forecast, assumptions), found = outlook, self._as_it_is.obstacles
        if closed := found.closed_queue(group):
            others = [each for each in obstacles if each.code != closed.code]
            certain = closed.model_copy(update={"is_certain": self._replayer.knows_config})
            return Outlook([certain, *others], None, assumptions)
        if obstacles and obstacles[0].action == "enqueue" and group.name in self._oversized:
            obstacles = [obstacles[0].model_copy(update={"is_oversized": True}), *obstacles[1:]]
            return Outlook(obstacles, forecast, assumptions)
        awaits_pods = not obstacles or obstacles[0].needs or obstacles[0].code == "gang-incomplete"
        shows_pods = group.phase == "Pending" or self._cluster.coverage.covers("pod", "complete")
        if awaits_pods and shows_pods and (refused := found.over_quota(group)):
            return Outlook([refused, *obstacles], None, assumptions)
        lacks_pods = any(each.code in ("pods-unseen", "pods-unsized", "object-unseen") for each in assumptions)
        if lacks_pods and not obstacles and (capped := found.reported_capability(group)):
            return Outlook([capped], forecast, assumptions)
        has_vcjob = job_rules.owning_job(group.name, group.spec) in self._cluster.jobs
        if has_vcjob and obstacles and obstacles[0].code == "gang-incomplete":
            # Its controller tries to create the pods, so whatever stops that is the real cause.
            doubted = obstacles[0].model_copy(update={"is_certain": False})
            return Outlook([doubted, *obstacles[1:]], forecast, [Assumption(code="creation-unseen"), *assumptions])
        return outlook

    def _before_its_group(self, goal: Goal) -> Outlook:
        obstacles, forecast, assumptions = self._completed.outlook(goal)
        later = [each.model_copy(update={"needs": "podgroup", "is_certain": False}) for each in obstacles]
        if not self._cluster.coverage.covers("podgroup", "complete"):
            return Outlook(later, forecast, [Assumption(code="podgroup-assumed"), *assumptions])
        missing = r.Refusal(action="enqueue", reason=r.Missing(gate="podgroup", name=goal.group))
        return Outlook([self._as_it_is.obstacles.of(missing), *later], None, assumptions)

    def _before_its_pods(self, goal: Goal, group: PodGroup, now: Outlook) -> Outlook:
        """It is admitted, or would be. What it waits for first is its pods, and then what they would meet."""
        found = self._as_it_is.obstacles
        has_pods = bool(self._completed.view.cluster.members(goal.group))
        then = self._completed.outlook(goal) if has_pods else Outlook([], None, now.assumptions)
        later = [each.model_copy(update={"needs": "pods", "is_certain": False}) for each in then.obstacles]
        if group.expected_phase == "Pending":
            return Outlook(later, now.forecast, then.assumptions) if later else now
        if not self._cluster.coverage.covers("pod", "changes"):
            return Outlook(later, None, [Assumption(code="object-unseen", names=("its pods",)), *then.assumptions])
        none = r.TooFewPods(gate="gang", has=0, needs=max(group.spec.min_member if group.spec else 1, 1))
        first = found.of(r.Refusal(action="allocate", reason=none))
        return Outlook([first, *later], None, now.assumptions)

    @cached_property
    def _oversized(self) -> set[str]:
        """In a history, a controller may simply not have caught up."""
        jobs = () if self._cluster.coverage.follows("pod") else submissions(self._replayer)
        return {job.group.name for job in jobs if job.group and job.excess_minimum()}

    @cached_property
    def _played(self) -> PlayedWaits | None:
        found = play(self._replayer)
        return PlayedWaits(found) if found else None

    @property
    def _plays(self) -> PlayedWaits:
        assert self._played
        return self._played

    @cached_property
    def _faults(self) -> FaultFinder:
        return FaultFinder(self._replayer)

    @cached_property
    def _named_only(self) -> dict[Waiter, str]:
        return self._reports.named_only(self._cluster)

    @cached_property
    def _groupless(self) -> dict[Waiter, None]:
        """The vcjobs and pods that wait for Volcano's controller to make their PodGroup."""
        cluster, names = self._cluster, self._replayer.scope.scheduler_names
        groups = {*cluster.groups, *(task.group for task in cluster.tasks.values() if task.group)}
        served = {job_name_of(name) for name in groups}
        served |= {job_rules.owning_job(name, group.spec) or name for name, group in cluster.groups.items()}
        # A manifest has no UID to name a group by, so one that bears its name and has no owner is taken for it.
        ownerless = {
            name.rpartition("-")[0] for name, group in cluster.groups.items() if group.spec and not group.spec.owner
        }
        served |= {name for name, job in cluster.jobs.items() if name in ownerless and is_derived(job.uid)}
        jobs = {name for name, job in cluster.jobs.items() if job.spec and job.phase == "Pending"} - served
        pods = {
            name
            for name, task in cluster.tasks.items()
            if task.spec and not task.group and task.status == "Pending" and task.spec.scheduler_name in names
        }
        found = [*(Waiter("vcjob", name) for name in jobs), *(Waiter("pod", name) for name in pods)]
        return dict.fromkeys(sorted(found))

    @cached_property
    def _podless(self) -> dict[str, None]:
        """The waiting groups that are admitted, or would be, and have no pods."""
        cluster, queues = self._cluster, self._as_it_is.view.cluster.queues
        admitted = set(self._as_it_is.cycle.admitted)
        return dict.fromkeys(
            name
            for name, group in sorted(cluster.groups.items())
            if name in admitted or (group.expected_phase == "Inqueue" and group.queue in queues)
            if not cluster.members(name) and self._group_waits(name)
        )

    @cached_property
    def _as_it_is(self) -> OneCycle:
        """The replayer's own scheduler is warm, so the cluster is copied only if something must be added."""
        cluster = self._cluster
        named = {group.queue for group in cluster.groups.values() if group.queue}
        is_whole = self.has_nodes and not missing_built_in_queues(cluster, self._replayer.policy, named)
        is_whole = is_whole and not described_nodes(cluster)
        return OneCycle(self._replayer if is_whole else self._fork(), self.now, has_nodes=self.has_nodes)

    @cached_property
    def _completed(self) -> OneCycle:
        """With the PodGroups and pods that the controllers have yet to create."""
        sandbox = self._fork()
        for job in self._groupless:
            self._supply_group(sandbox, job)
        for name in (*self._podless, *(self.goal(job).group for job in self._groupless)):
            sandbox.supply_pods(name)
        sandbox.supply_built_in_queues()
        return OneCycle(sandbox, self.now, has_nodes=self.has_nodes)

    @cached_property
    def _copy(self) -> Sandbox:
        return self._fork()

    def _fork(self) -> Sandbox:
        sandbox = self._replayer.fork(self.now)
        sandbox.supply_built_in_queues()
        if not self.has_nodes:
            # One boundless node leaves the refusals that hold on any cluster.
            size = dict.fromkeys(_resources_named(self._cluster), AMPLE)
            sandbox.create(NodeAdded, "", spec=NodeSpec(allocatable=size))
        return sandbox

    def _supply_group(self, sandbox: Sandbox, job: Waiter) -> None:
        name = self.goal(job).group
        if job.kind == "vcjob" and (spec := (vcjob := self._cluster.jobs[job.name]).spec):
            sandbox.create(PodGroupCreated, name, spec=job_rules.group_spec(sandbox.cluster, vcjob, spec))
        elif pod := (task := sandbox.cluster.tasks[job.name]).spec:
            sandbox.create(PodGroupCreated, name, spec=automatic_group_spec(pod, pod_owner(task)))
            sandbox.edit_pod(task, group=name)


def _pending(cluster: Cluster, group: str) -> list[Task]:
    return [task for _, task in sorted(cluster.members(group).items()) if task.status == "Pending"]


def _resources_named(cluster: Cluster) -> Iterator[str]:
    for task in cluster.tasks.values():
        yield from task.request
    for group in cluster.groups.values():
        yield from (group.spec and group.spec.min_resources) or ()
    for job in cluster.jobs.values():
        for role in job.spec.roles if job.spec else ():
            yield from role.template.request
