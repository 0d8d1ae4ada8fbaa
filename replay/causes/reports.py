"""What the scheduler that ran said of a waiting job: in conditions, Events, refused binds and logged decisions."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.decisions import RefusalChanged
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.domain.events.task import BindFailed, TaskConditionWritten
from lahar.domain.events.volcano import PreemptorsLost, RefusalLogged
from lahar.domain.events.writes import NoticePosted, StatusWriteRejected
from lahar.domain.identity import UNNAMED, Kind, bare_name, derived_uid, subject
from lahar.domain.instants import Instant, parse_instant
from lahar.domain.job_rules import owning_job
from lahar.domain.messages import Meaning, meaning_of, shows_no_pods
from lahar.domain.wording import summarise
from lahar.projections.history import HistoryFold
from lahar.replay.causes.cause import ReportSource, SchedulerReport, Waiter
from lahar.replay.causes.obstacles import gates
from lahar.replay.core.recording import Recording
from lahar.replay.core.subjects import job_name_of

_TOPICS = (BindFailed, NoticePosted, PodGroupStatusWritten, RefusalChanged, RefusalLogged, TaskConditionWritten)
_MENTIONS = (NoticePosted, RefusalLogged, PreemptorsLost, StatusWriteRejected)
_REFUSALS = ("FailedScheduling", "Unschedulable", "NotEnoughResources", "NotEnoughTasks")
_INDEX = re.compile(r"-\d+$")
_PASSING = ("victims-terminating", "gang-incomplete", "bind-refused")
"""These end by themselves, and the message stays until the scheduler has another to write."""


class Reports:
    """The scheduler rewrites a pod's condition when it changes. An Event or a refused bind may be out of date."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._entries = recording, recording.projector.entries_at
        self._mentioned_at: tuple[int, dict[Waiter, str]] = -1, {}

    def about(self, cluster: Cluster, group: PodGroup | None, pods: list[Task]) -> list[SchedulerReport]:
        """The one current report, or else all that may still hold, latest first. `pods` are those that wait."""
        found = [report for task in pods for report in self._on_pod(cluster, task)]
        if group:
            found += self._on_group(cluster, group, has_conditions=any(task.condition for task in pods))
        found = _holding(found, cluster, group) or _holding(self._logged(cluster, group, pods), cluster, group)
        found = found or _holding(self._unnamed(cluster, group, pods), cluster, group)
        if current := [report for report in found if report.is_current]:
            return [min(current, key=lambda report: Meaning(report.codes, "").rank)]
        latest = {report.codes: report for report in sorted(found, key=lambda report: report.position)}
        return sorted(latest.values(), key=lambda report: -report.position)

    def named_only(self, cluster: Cluster) -> dict[Waiter, str]:
        """The UIDs of the PodGroups and pods that only refusals show. Those without a name count as one job at most."""
        mentioned = self._mentioned(cluster)
        unnamed = [each for each in mentioned if bare_name(each.name) == UNNAMED]
        spare = unnamed if unnamed and _only_job(cluster, mentioned) else unnamed[1:]
        return {each: uid for each, uid in mentioned.items() if each not in spare}

    def first_times(self) -> dict[str, Instant]:
        """By name: before this, there is no report about it."""
        topics = [each.topic for each in (*_TOPICS, *_MENTIONS)]
        sql = f"SELECT name, min(position), at FROM history WHERE topic IN ({', '.join('?' * len(topics))}) GROUP BY 1"
        return {row["name"]: parse_instant(row["at"]) for row in self._recording.query(HistoryFold, sql, topics)}

    def _mentioned(self, cluster: Cluster) -> dict[Waiter, str]:
        if self._mentioned_at[0] != cluster.position:
            kinds: tuple[Literal["podgroup", "pod"], ...] = ("podgroup", "pod")
            self._mentioned_at = cluster.position, dict(pair for kind in kinds for pair in self._refused(cluster, kind))
        return self._mentioned_at[1]

    def _refused(self, cluster: Cluster, kind: Literal["podgroup", "pod"]) -> Iterator[tuple[Waiter, str]]:
        """Those that were never created, and of which the last word is a refusal."""
        is_followed = cluster.coverage.covers(kind, "changes")
        sql = f"""SELECT max(CASE WHEN topic IN (?, ?) THEN position END) AS last FROM history
                  WHERE kind = ? AND position <= ? {"AND name = ?" * is_followed}
                  GROUP BY uid HAVING min(topic IN (?, ?, ?, ?)) AND last ORDER BY last"""
        topics = [each.topic for each in _MENTIONS]
        values = [*topics[:2], kind, cluster.position, *[f"default/{UNNAMED}"] * is_followed, *topics]
        rows = self._recording.query(HistoryFold, sql, values)
        for *_, event in self._entries(row["last"] for row in rows):
            is_refusal = isinstance(event, NoticePosted) and event.reason in _REFUSALS
            is_logged = isinstance(event, RefusalLogged) and event.message
            if (is_refusal or is_logged) and event.name not in cluster.objects(kind):
                yield Waiter(kind, event.name), event.uid

    def _logged(self, cluster: Cluster, group: PodGroup | None, pods: list[Task]) -> Iterator[SchedulerReport]:
        """The log may end before the other evidence does, so its word is only current where there is no other."""
        subjects: list[tuple[Kind, Aggregate]] = [("podgroup", group)] if group else []
        subjects += [("pod", task) for task in pods]
        if group and not pods and not cluster.coverage.covers("pod", "changes"):
            prefix = f"{job_name_of(group.name)}-"
            mentioned = self._mentioned(cluster).items()
            subjects += [("pod", Task(uid, pod.name)) for pod, uid in mentioned if pod.name.startswith(prefix)]
        if group and group.phase != "Pending" and (queue := group.queue):
            subjects.append(("queue", cluster.queues.get(queue) or Aggregate(derived_uid("queue", queue), queue)))
        for kind, about in subjects:
            positions = self._positions(cluster, about, RefusalLogged.topic)[-1:]
            for position, _, _, event in self._entries(positions):
                if isinstance(event, RefusalLogged) and event.message:
                    meaning = meaning_of(event.message) or Meaning(("unknown",), event.message)
                    is_current = event.is_whole and kind != "queue" and about.name not in cluster.objects(kind)
                    yield _report(kind, about, "decision", position, meaning, is_current=is_current)

    def _unnamed(self, cluster: Cluster, group: PodGroup | None, pods: list[Task]) -> Iterator[SchedulerReport]:
        """An Event that was pasted without its object is taken to be about the only job that waits."""
        mentioned = self._mentioned(cluster)
        unnamed = {each: uid for each, uid in mentioned.items() if bare_name(each.name) == UNNAMED}
        asked = (group.name if group else pods[0].name if pods else "") + "-"
        only = _only_job(cluster, mentioned) if unnamed else None
        if UNNAMED in asked or (only and (asked == "-" or asked.startswith(f"{only}-"))):
            for each, uid in unnamed.items():
                yield from self._events(cluster, each.kind, Aggregate(uid, each.name), _REFUSALS)

    def _on_pod(self, cluster: Cluster, task: Task) -> Iterator[SchedulerReport]:
        written = self._positions(cluster, task, TaskConditionWritten.topic)[-1:] or [task.position]
        failed = self._positions(cluster, task, BindFailed.topic)[-1:]
        for entry in self._entries(failed):
            if isinstance(event := entry.event, BindFailed):
                words = f"{event.node or 'a node'}: {event.message or event.code or 'no answer'}"
                yield _report("pod", task, "bind", entry.position, Meaning(("bind-refused",), words))
        if task.condition is None:
            yield from self._events(cluster, "pod", task, _REFUSALS)
        elif (meaning := meaning_of(task.condition.message)) and written > failed:
            yield _report("pod", task, "condition", written[0], meaning, is_current=meaning.codes[0] not in _PASSING)

    def _on_group(self, cluster: Cluster, group: PodGroup, *, has_conditions: bool) -> Iterator[SchedulerReport]:
        if refusals := gates(group.refusals):
            position = max(self._positions(cluster, group, RefusalChanged.topic), default=group.position)
            reason = refusals[0].reason
            yield _report("podgroup", group, "decision", position, Meaning((reason.cause_code,), summarise(reason)))
            return
        # The Warnings repeat the pods' conditions. Enqueue's Events are history once the group is admitted.
        for report in self._events(cluster, "podgroup", group, _REFUSALS):
            is_of_admission = report.codes[0] in ("queue-capability", "admission", "resource-quota")
            if group.phase in ("Pending", None) if is_of_admission else group.phase != "Pending" and not has_conditions:
                yield report
        if group.reported and group.phase in ("Inqueue", "Unknown") and not has_conditions:
            position = max(self._positions(cluster, group, PodGroupStatusWritten.topic), default=group.position)
            for condition in group.reported.conditions:
                if condition.type == "Unschedulable" and (meaning := meaning_of(condition.message)):
                    yield _report("podgroup", group, "condition", position, meaning)
        if group.phase == "Inqueue" and not (cluster.coverage.covers("pod", "changes") or cluster.members(group.name)):
            latest = self._positions(cluster, group, NoticePosted.topic)[-1:]
            for position, _, _, event in self._entries(latest):
                if isinstance(event, NoticePosted) and shows_no_pods(event.message):
                    yield _report("podgroup", group, "event", position, Meaning(("gang-incomplete",), event.message))
        job = cluster.jobs.get(owning_job(group.name, group.spec) or "")
        if job and group.phase != "Pending" and _lacks_pods(cluster, group):
            for report in self._events(cluster, "vcjob", job, ("FailedCreate",)):
                yield report.model_copy(update={"source": "controller", "is_current": True})

    def _events(
        self, cluster: Cluster, kind: Kind, about: Aggregate, reasons: Iterable[str]
    ) -> Iterator[SchedulerReport]:
        positions = self._positions(cluster, about, NoticePosted.topic)
        for position, _, _, event in self._entries(positions):
            if isinstance(event, NoticePosted) and event.reason in reasons and (meaning := meaning_of(event.message)):
                yield _report(kind, about, "event", position, meaning)

    def _positions(self, cluster: Cluster, about: Aggregate, topic: str) -> list[int]:
        return [position for position in self._index.get((about.uid, topic), ()) if position <= cluster.position]

    @cached_property
    def _index(self) -> dict[tuple[str, str], list[int]]:
        """One scan, since thousands of pods may wait."""
        sql = f"SELECT uid, topic, position FROM history WHERE topic IN ({', '.join('?' * len(_TOPICS))}) ORDER BY 3"
        index: dict[tuple[str, str], list[int]] = {}
        for row in self._recording.query(HistoryFold, sql, [each.topic for each in _TOPICS]):
            index.setdefault((row["uid"], row["topic"]), []).append(row["position"])
        return index


def _report(
    kind: Kind, about: Aggregate, source: ReportSource, position: int, meaning: Meaning, *, is_current: bool = False
) -> SchedulerReport:
    return SchedulerReport(
        codes=meaning.codes,
        words=meaning.words,
        subject=subject(kind, about.name),
        source=source,
        position=position,
        is_current=is_current,
    )


def _holding(reports: Iterable[SchedulerReport], cluster: Cluster, group: PodGroup | None) -> list[SchedulerReport]:
    return [report for report in reports if _may_hold(report, cluster, group)]


def _only_job(cluster: Cluster, mentioned: Iterable[Waiter]) -> str | None:
    """The start that the names of all that may be waiting share, if they are of one job."""
    groups = [name for name, group in cluster.groups.items() if group.phase in ("Pending", "Inqueue", "Unknown", None)]
    pods = [task for task in cluster.tasks.values() if task.status == "Pending"]
    names = {job_name_of(name) for name in (*groups, *(task.group for task in pods if task.group))}
    names |= {name for name, job in cluster.jobs.items() if job.phase == "Pending"}
    names |= {_INDEX.sub("", task.name) for task in pods if not task.group}
    names |= {_INDEX.sub("", job_name_of(each.name)) for each in mentioned if bare_name(each.name) != UNNAMED}
    first = min(names, default="")
    return first if first and all(f"{name}-".startswith(f"{first}-") for name in names) else None


def _may_hold(report: SchedulerReport, cluster: Cluster, group: PodGroup | None) -> bool:
    if report.codes == ("gang-incomplete",) and group and report.source != "decision":
        return _lacks_pods(cluster, group) and group.phase != "Pending"
    if report.codes == ("victims-terminating",) and cluster.coverage.covers("pod", "changes"):
        return any(task.expected_status == "Releasing" for task in cluster.tasks.values())
    return True


def _lacks_pods(cluster: Cluster, group: PodGroup) -> bool:
    live = sum(task.status not in ("Failed", "Releasing") for task in cluster.members(group.name).values())
    return group.spec is None or live < group.spec.min_member
