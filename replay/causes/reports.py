"""What the scheduler that ran said of a waiting job: in conditions, Events, refused binds and logged decisions."""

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
from lahar.domain.events.writes import NoticePosted
from lahar.domain.identity import Kind, subject
from lahar.domain.job_rules import owning_job
from lahar.domain.messages import Meaning, meaning_of
from lahar.domain.wording import summarise
from lahar.projections.history import HistoryFold
from lahar.replay.causes.cause import ReportSource, SchedulerReport, Waiter
from lahar.replay.causes.obstacles import gates
from lahar.replay.core.recording import Recording

_TOPICS = (BindFailed, NoticePosted, PodGroupStatusWritten, RefusalChanged, TaskConditionWritten)
_REFUSALS = ("FailedScheduling", "Unschedulable", "NotEnoughResources", "NotEnoughTasks")
_PASSING = ("victims-terminating", "gang-incomplete", "bind-refused")
"""These end by themselves, and the message stays until the scheduler has another to write."""


class Reports:
    """The scheduler rewrites a pod's condition when it changes. An Event or a refused bind may be out of date."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def about(self, cluster: Cluster, group: PodGroup | None, pods: list[Task]) -> list[SchedulerReport]:
        """The one current report, or else all that may still hold, latest first. `pods` are those that wait."""
        found = [report for task in pods for report in self._on_pod(cluster, task)]
        if group:
            found += self._on_group(cluster, group, has_conditions=any(task.condition for task in pods))
        found = [report for report in found if _may_hold(report, cluster, group)]
        if current := [report for report in found if report.is_current]:
            return [min(current, key=lambda report: Meaning(report.codes, "").rank)]
        latest = {report.codes: report for report in sorted(found, key=lambda report: report.position)}
        return sorted(latest.values(), key=lambda report: -report.position)

    def named_only(self, cluster: Cluster) -> dict[Waiter, str]:
        """The UIDs of the PodGroups and pods that only Events show, where the last of those is a refusal."""
        sql = """SELECT max(position) AS last FROM history WHERE kind = ? AND position <= ?
                 GROUP BY uid HAVING min(topic = ?) ORDER BY last"""
        found = {}
        kinds: tuple[Literal["podgroup", "pod"], ...] = ("podgroup", "pod")
        for kind in kinds:
            if not cluster.coverage.covers(kind, "changes"):
                rows = self._recording.query(HistoryFold, sql, [kind, cluster.position, NoticePosted.topic])
                for *_, event in self._recording.log.entries(row["last"] for row in rows):
                    is_refusal = isinstance(event, NoticePosted) and event.reason in _REFUSALS
                    if is_refusal and event.name not in cluster.objects(kind):
                        found[Waiter(kind, event.name)] = event.uid
        return found

    def _on_pod(self, cluster: Cluster, task: Task) -> Iterator[SchedulerReport]:
        written = self._positions(cluster, task, TaskConditionWritten.topic)[-1:] or [task.position]
        failed = self._positions(cluster, task, BindFailed.topic)[-1:]
        for entry in self._recording.log.entries(failed) if failed else ():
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
        job = cluster.jobs.get(owning_job(group.name, group.spec) or "")
        if job and group.phase != "Pending" and _lacks_pods(cluster, group):
            for report in self._events(cluster, "vcjob", job, ("FailedCreate",)):
                yield report.model_copy(update={"source": "controller", "is_current": True})

    def _events(
        self, cluster: Cluster, kind: Kind, about: Aggregate, reasons: Iterable[str]
    ) -> Iterator[SchedulerReport]:
        positions = self._positions(cluster, about, NoticePosted.topic)
        for position, _, _, event in self._recording.log.entries(positions) if positions else ():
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


def _may_hold(report: SchedulerReport, cluster: Cluster, group: PodGroup | None) -> bool:
    if report.codes == ("gang-incomplete",) and group and report.source != "decision":
        return _lacks_pods(cluster, group) and group.phase != "Pending"
    if report.codes == ("victims-terminating",) and cluster.coverage.covers("pod", "changes"):
        return any(task.expected_status == "Releasing" for task in cluster.tasks.values())
    return True


def _lacks_pods(cluster: Cluster, group: PodGroup) -> bool:
    live = sum(task.status not in ("Failed", "Releasing") for task in cluster.members(group.name).values())
    return group.spec is None or live < group.spec.min_member
