"""What a scheduler's log lines add up to. Most are proposals, which count only once something confirms them."""

import re
from collections.abc import Callable, Iterable
from itertools import chain

from lahar.domain.events.base import Event, Precision
from lahar.domain.events.volcano import ErrorReported, SchedulerPanicked, SessionOpened
from lahar.domain.identity import Kind
from lahar.domain.instants import EPOCH, MINUTE, Instant
from lahar.evidence.formats.component_errors import QuotedError
from lahar.evidence.formats.failures import read_refusal
from lahar.evidence.formats.klog_crashes import crash_message
from lahar.evidence.formats.klog_lines import Line, is_cut
from lahar.evidence.formats.klog_refusals import LoggedRefusal, RefusalChanges
from lahar.evidence.formats.klog_ties import without_cut_copies
from lahar.evidence.formats.klog_time import Calendar
from lahar.evidence.observations import UNKNOWN_NAMESPACE, Act, Failure, Observation, Origin, Plan
from lahar.evidence.survey import Survey, TimeRange

_SUBJECT = re.compile(r'(podgroup|queue)s?\.scheduling\.[\w.]+ "([^"/\s]+)"', re.IGNORECASE)
_KEY = re.compile(r"Key: /\S*/podgroups/([^/\s]+)/")
_JOB_UID = re.compile(r"-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
_REASONS = ("preempt", "reclaim", "shuffle", "evict", "gangpreempt", "gangreclaim")


def read_cycles(
    lines: Iterable[Line], calendar: Calendar, survey: Survey, stage: Callable[[Observation], None]
) -> None:
    """`lines` are sorted by replica and local time, and can be read twice."""
    this_year = (line for line in lines if not line.local or line.local.month >= calendar.first_month)
    next_year = (line for line in lines if line.local and line.local.month < calendar.first_month)
    replicas: dict[str, ReplicaLog] = {}
    cycles = TimeRange()
    spans = {
        **dict.fromkeys(("bind", "evict"), survey.announced),
        **dict.fromkeys(("create", "gone", "reject"), survey.echoed),
    }

    def surveyed(observation: Observation) -> None:
        if observation.act in spans and observation.precision == "exact":
            spans[observation.act].extend(observation.at)
        stage(observation)

    for line in without_cut_copies(chain(this_year, next_year if calendar.first_month > 1 else ())):
        if line.replica not in replicas:
            replicas[line.replica] = ReplicaLog(surveyed)
        if (at := calendar.time_of(line)) is not None:
            at -= survey.skews.get(line.replica, 0)
        # The error may be another component's, whose log says nothing of what the scheduler did meanwhile.
        (survey.notices if line.form == "error" else survey.klog).extend(at)
        is_guessed = line.wrapper_time is None and calendar.year_from is None
        replicas[line.replica].read(line, at, "assumed" if at is None or is_guessed else "exact")
        if line.form == "open":
            cycles.extend(at)
    for replica in replicas.values():
        replica.finish(cycles.last)


def about_scheduler(event: Event, origin: Origin) -> Observation:
    """Filed by the minute, since a long log holds more cycles than fit in memory at once."""
    minute = "errors" if isinstance(event, ErrorReported) else str(event.occurred_at // MINUTE)
    return Observation("scheduler", minute, "event", origin, "", event.occurred_at, detail=event)


class ReplicaLog:
    """One scheduler process, as its lines go by."""

    def __init__(self, stage: Callable[[Observation], None]) -> None:
        self._stage = stage
        self._considered: tuple[str, str, str] = ("", "", "")
        """The last pod and node that an action considered, and the action's file."""
        self._plans: dict[str, Observation] = {}
        """The last plan for each victim. Once one is committed the victim is Releasing, and is not tried again."""
        self._open_plans: list[Observation] = []
        self._placements: list[Observation] = []
        self._tried: dict[str, None] = {}
        """The pods that preempt's pass within jobs has used up in this cycle. That pass alone commits a failure."""
        self._trying: dict[str, None] = {}
        self._has_pipelined = False
        self._recent: set[tuple[object, ...]] = set()
        self._at: Instant | None = None
        self._refusals = RefusalChanges()

    def read(self, line: Line, at: Instant | None, precision: Precision) -> None:
        if at != self._at:
            self._recent.clear()
        self._line, self._at, self._precision = line, at, precision
        if line.file:
            # Overlapping files repeat lines. Within a millisecond a scheduler may too, but not twice running.
            if (line.form, line.values) in self._recent:
                return
            if is_cut(line):
                self._recent.clear()
            self._recent.add((line.form, line.values))
        if step := _STEPS.get(line.form):
            step(self, *line.values)

    def finish(self, last_cycle: Instant | None) -> None:
        """What a replica refused ends with it, if another went on scheduling."""
        self._end_cycle(is_whole=False)
        if self._refusals.cycles and self._at and last_cycle and last_cycle > self._at:
            self._end_cycle(is_whole=True)

    def _end_cycle(self, *, is_whole: bool) -> None:
        for observation in self._refusals.end_cycle(self._saw("podgroup", "", "refuse"), is_whole=is_whole):
            self._stage(observation)

    def passed_over(self, kind: Kind, name: str, message: str) -> None:
        self._refusals.refused(self._saw(kind, name, "refuse", LoggedRefusal(message)))

    def _saw(self, kind: Kind, name: str, act: Act, detail: object = None, uid: str | None = None) -> Observation:
        line = self._line
        return Observation(
            kind, name, act, "klog", line.source, self._at, self._precision, uid, line.actor, None, detail
        )

    def _stage_event(self, event: type[Event], **fields: object) -> None:
        header = {"occurred_at": self._at or EPOCH, "precision": self._precision, "actor": self._line.actor}
        built = event.model_validate({**header, "sources": (self._line.source,), **fields})
        self._stage(about_scheduler(built, "klog"))

    def opened(self, _session: str) -> None:
        self.discarded()
        self._end_cycle(is_whole=self._refusals.cycles > 0)
        self._refusals.cycles += 1
        self._tried, self._considered = {}, ("", "", "")
        if self._at is not None:
            self._plans = {pod: plan for pod, plan in self._plans.items() if (plan.at or 0) > self._at - MINUTE}
            self._stage_event(SessionOpened)

    def began_turn(self, *jobs: str) -> None:
        """A gang that is only pipelined is neither committed nor discarded."""
        self._placements = []
        self._refusals.begin_turn(max(jobs))

    def considered(self, pod: str, node: str) -> None:
        self._considered = pod, node, self._line.file
        if self._line.file == "preempt.go":
            self._trying[pod] = None

    def tried(self, pod: str) -> None:
        self._trying[pod] = None

    def pipelined(self, pod: str, node: str) -> None:
        """Topology-aware preemption logs no node until here."""
        self._has_pipelined = bool(self._trying)
        self._refusals.placed(pod)
        for index, plan in enumerate(self._open_plans):
            if plan.detail.beneficiary == pod and plan.detail.node is None:
                placed = plan._replace(detail=plan.detail._replace(node=node))
                self._open_plans[index] = self._plans[plan.name] = placed

    def cached(self, observation: Observation) -> None:
        dated = observation._replace(origin="klog", at=self._at, precision=self._precision)
        self._stage(observation if self._at is None else dated)

    def planned(self, victim: str, beneficiary: str) -> None:
        pod, node, file = self._considered
        is_on_node = (pod, file) == (beneficiary, self._line.file)
        action = self._line.form.removesuffix("-now")
        plan = self._plans[victim] = self._saw(
            "pod", victim, "plan", Plan(action, beneficiary, node if is_on_node else None)
        )
        if self._line.form == "reclaim-now":
            self._stage(plan)
        else:
            self._open_plans.append(plan)

    def unplanned(self, victim: str) -> None:
        self._plans.pop(victim, None)

    def placed(self, pod: str, node: str) -> None:
        placement = self._saw("pod", pod, "bind", node)
        self._refusals.placed(pod)
        if self._line.file == "backfill.go":
            self._stage(placement)
        else:
            self._placements.append(placement)

    def allocated(self, pod: str, node: str) -> None:
        """In 1.15 a job with a network topology is tried and discarded, and its best trial is then redone."""
        if self._line.file == "statement.go" and not any(each.name == pod for each in self._placements[-1:]):
            self.placed(pod, node)

    def committed(self) -> None:
        for observation in (*self._open_plans, *self._placements):
            self._stage(observation)
        if not self._has_pipelined:
            self._tried.update(self._trying)
        self._refusals.end_turn(is_committed=True)
        self.discarded()

    def discarded(self) -> None:
        """The plans are kept for `evicting`: in 1.15 a discard may undo one node's victims and leave the others."""
        self._open_plans, self._placements, self._trying, self._has_pipelined = [], [], {}, False
        self._refusals.end_turn()

    def evicting(self, victim: str, reason: str) -> None:
        # Any other word was cut short with the log.
        action = reason if reason in _REASONS else None
        plan = self._plans.pop(victim, None)
        is_confirmed = plan is not None and plan.detail.action.startswith(reason)
        self._stage(self._saw("pod", victim, "evict", plan.detail if plan and is_confirmed else Plan(action)))
        if plan and is_confirmed:
            self._stage(plan)

    def exhausted(self, group: str) -> None:
        prefix = _JOB_UID.sub("", group) + "-"
        lost = next((pod for pod in self._tried if pod.startswith(prefix) and pod not in self._trying), None)
        if self._line.file == "preempt.go" and (lost or (self._tried and not self._trying)):
            self._stage(self._saw("podgroup", group, "lose", lost))

    def spared(self, *pods: str) -> None:
        self._stage(self._saw("pod", max(pods), "spare", Failure("other", form="klog")))

    def unbound(self, pod: str, node: str) -> None:
        self._stage(self._saw("pod", pod, "fail", Failure("other", form="klog", node=node or None)))

    def added(self, pod: str) -> None:
        self._stage(self._saw("pod", pod, "create"))

    def deleted(self, pod: str) -> None:
        self._stage(self._saw("pod", pod, "gone"))

    def refused(self, *values: str) -> None:
        *named, message = values
        kind: Kind = "queue" if self._line.form.startswith("queue") else "podgroup"
        if named:
            name = named[0]
        elif subject := _SUBJECT.search(message):
            kind, key = "queue" if subject[1].lower() == "queue" else "podgroup", _KEY.search(message)
            name = subject[2] if kind == "queue" else f"{key[1] if key else UNKNOWN_NAMESPACE}/{subject[2]}"
        else:
            return
        cause, code, message, uid = read_refusal(message)
        self._stage(self._saw(kind, name, "reject", Failure(cause, code, message, self._line.form), uid))

    def panicked(self, message: str, *frames: str) -> None:
        self._stage_event(SchedulerPanicked, message=crash_message(message), frames=frames)

    def erred(self, error: QuotedError) -> None:
        self._stage_event(ErrorReported, **error._asdict())


_STEPS: dict[str, Callable[..., None]] = {
    "open": ReplicaLog.opened,
    "turn": ReplicaLog.began_turn,
    "consider": ReplicaLog.considered,
    "tried": ReplicaLog.tried,
    "pipelined": ReplicaLog.pipelined,
    "cached": ReplicaLog.cached,
    **dict.fromkeys(("preempt", "reclaim", "reclaim-now"), ReplicaLog.planned),
    "unreclaim": ReplicaLog.unplanned,
    "place": ReplicaLog.placed,
    "allocated": ReplicaLog.allocated,
    "commit": ReplicaLog.committed,
    "discard": ReplicaLog.discarded,
    "evict": ReplicaLog.evicting,
    "exhausted": ReplicaLog.exhausted,
    "spare": ReplicaLog.spared,
    "unbound": ReplicaLog.unbound,
    "added": ReplicaLog.added,
    "deleted": ReplicaLog.deleted,
    **dict.fromkeys(("group-call", "group-update", "queue-call", "queue-update", "refusal"), ReplicaLog.refused),
    "passed-over": ReplicaLog.passed_over,
    "error": ReplicaLog.erred,
    "panic": ReplicaLog.panicked,
}
