"""`lahar why`: finds the objects that have had a name by a moment, and explains each."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager

from lahar.domain import job_rules
from lahar.domain.errors import LaharError
from lahar.domain.events.base import Entry
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupRespecified
from lahar.domain.identity import bare_name, namespace_of, subject
from lahar.domain.instants import format_instant
from lahar.domain.units import counted
from lahar.projections.history import EvictionRow, HistoryFold
from lahar.replay.causes import WaitingJob
from lahar.replay.causes.cause import Waiter
from lahar.replay.causes.history import sample_causes
from lahar.replay.core.moments import Moment, moment_of, part_for
from lahar.replay.core.recording import Recording
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.subjects import Incarnation, Reference, find, job_name_of
from lahar.replay.evictions.listing import Eviction
from lahar.replay.why.context import SNAPSHOT_HINT, Context, Explained, why
from lahar.replay.why.eviction import describe_briefly, explain_eviction
from lahar.replay.why.explanation import Account, Explanation, Fact, by, logged, stated, when
from lahar.replay.why.jobs import explain_group, explain_job_without_group, job_status
from lahar.replay.why.nodes import explain_node
from lahar.replay.why.object_events import spec_of
from lahar.replay.why.pods import explain_pod
from lahar.replay.why.queues import explain_queue

KINDS = ("pod", "podgroup", "vcjob", "queue", "node")

_RECOMPUTED = 5
"""Of a name's incarnations, the newest. For the rest nothing is recomputed, unless --uid picks one."""
_MOST_EVICTIONS = 20
_EVICTIONS_SHOWN = 5


def explain(
    recording: Recording,
    reference: Reference,
    at: str | int | None = None,
    uid: str | None = None,
    volcano_version: str | None = None,
) -> Explanation:
    with part_about(recording, reference, at, uid) as part:
        return Explainer(part, volcano_version).explain(reference, at, uid)


def part_about(
    recording: Recording, reference: Reference, at: str | int | None = None, uid: str | None = None
) -> AbstractContextManager[Recording]:
    """The part of a rolled log that knows the name by that moment."""

    def knows_it(part: Recording) -> bool:
        try:
            return bool(find(part, reference, uid))
        except LaharError:
            return False

    return part_for(recording, at, knows_it)


class Explainer:
    """Keeps one cluster and one scheduler warm between answers, which pays most when they are asked in log order."""

    def __init__(
        self,
        recording: Recording,
        volcano_version: str | None = None,
        *,
        is_brief: bool = False,
        replayer: Replayer | None = None,
    ) -> None:
        """`is_brief` is for a server: on a large cluster, it reruns no earlier moment and tries no remedy unasked."""
        self._recording = recording
        self._context = Context(recording, replayer or Replayer(recording, volcano_version), is_brief)

    def explain(
        self, reference: Reference, at: str | int | None = None, uid: str | None = None, *, remedies: bool | None = None
    ) -> Explanation:
        """`at` is as for --at. Raises LaharError for a name that the log does not have by then.

        `remedies` says whether to try changes that would start a waiting job. None tries them where that is quick.
        """
        self._context.tries_remedies = remedies
        if reference.kind not in KINDS:
            raise LaharError(f"why explains a {', '.join(KINDS[:-1])} or {KINDS[-1]}, not a {reference.kind}.")
        moment = moment_of(self._recording, at)
        found = self._find(reference, uid, moment)
        begun = [each for each in found if each.first_position <= moment.position]
        if not begun:
            return self._not_yet(found[-1], moment)
        explained = [
            one for index, each in enumerate(begun) for one in self._explain(each, moment, index < _RECOMPUTED)
        ]
        return self._assemble(begun, explained, moment)

    def prepare_for(self, waits: Iterable[WaitingJob]) -> None:
        """Sample these waits together, so that each earlier moment is rerun once, and not once for each job."""
        recording, context, end = self._recording, self._context, moment_of(self._recording, None)
        since = {Waiter._make(wait.subject.split("/", 1)): wait.since for wait in waits if wait.since}
        samples = sample_causes(recording, context.replayer.at(0), context.reports, since, end)
        context.samples = {(job, since[job], end): found for job, found in samples.items()}

    def evictions(self, evictions: Iterable[Eviction]) -> list[Account]:
        """One account for each, in the order of the log."""
        accounts = []
        for eviction in sorted(evictions, key=lambda eviction: eviction.position):
            if row := self._context.evictions.row_of(eviction.uid):
                events = self._recording.history("pod", eviction.pod, eviction.uid)
                accounts.append(explain_eviction(self._context, row, events).account)
        return accounts

    def _find(self, reference: Reference, uid: str | None, moment: Moment) -> list[Incarnation]:
        """A job stands in for a PodGroup or a pod that it has yet to create, a PodGroup for its job, and a pod for its
        missing PodGroup.
        """
        try:
            return find(self._recording, reference, uid)
        except LaharError:
            if uid is None and reference.name:
                for other in self._stand_ins(reference.kind, reference.name, moment):
                    try:
                        return find(self._recording, other)
                    except LaharError:
                        continue
            raise

    def _stand_ins(self, kind: str, name: str, moment: Moment) -> Iterator[Reference]:
        if kind in ("podgroup", "vcjob"):
            yield Reference("vcjob" if kind == "podgroup" else "podgroup", name)
        if kind == "podgroup":
            members = self._context.replayer.seek(moment.position).members(name)
            yield from (Reference("pod", pod) for pod in sorted(members)[:1] if members[pod].status == "Pending")
        if kind == "pod":
            cluster = self._context.replayer.seek(moment.position)
            owners = [
                job.name
                for job in cluster.jobs.values()
                if job.spec and bare_name(name).startswith(bare_name(job.name))
                if any(
                    name in (pod, bare_name(pod)) and pod not in cluster.tasks
                    for pod, _ in job_rules.replicas(job.name, job.spec)
                )
            ]
            yield from (Reference("vcjob", owner) for owner in owners if len(owners) == 1)

    def _not_yet(self, oldest: Incarnation, moment: Moment) -> Explanation:
        """Until its PodGroup is admitted, a job has no pods, and that is what such a question is about."""
        events = self._recording.history(oldest.kind, oldest.name, oldest.uid)
        spec = spec_of(events)
        group = spec.group if spec else None
        if group and any(first <= moment.position for _, first, _ in self._recording.spans("podgroup", group)):
            answer = self.explain(
                Reference("podgroup", group), format_instant(moment.at), remedies=self._context.tries_remedies
            )
            note = logged(
                f"{oldest.name} was only created{when(events[0]) or ' later'}, so this is its job.", events[0]
            )
            return answer.model_copy(update={"accounts": (answer.accounts[0].extended(note), *answer.accounts[1:])})
        raise LaharError(
            f"The log has no {oldest.kind} {oldest.name} yet at {format_instant(moment.at)}: it first appears at "
            f"{format_instant(events[0].logged_at)}, position {events[0].position}."
        )

    def _explain(self, each: Incarnation, moment: Moment, in_depth: bool) -> list[Explained]:
        context = self._context
        if each.kind == "queue" and _is_live(context, each, moment):
            return [explain_queue(context, each.name, moment)]
        events = self._recording.history(each.kind, each.name, each.uid)
        history = [entry for entry in events if entry.position <= moment.position]
        match each.kind:
            case "pod":
                return [explain_pod(context, events, moment, in_depth=in_depth)]
            case "podgroup":
                return [explain_group(context, events, moment, in_depth=in_depth)]
            case "vcjob":
                return self._explain_job(each, events, moment, in_depth)
            case "node" if _is_live(context, each, moment):
                return [explain_node(context, history, moment)]
        end = history[-1]
        title = f"{each.kind.capitalize()} {each.name}"
        if end.event.effect == "delete":
            return [Explained(Account(uid=each.uid, headline=logged(f"{title} was deleted{when(end)}{by(end)}.", end)))]
        headline = stated("unknown", f"{title} is named in the evidence, but its spec is not shown.", end)
        return [Explained(Account(uid=each.uid, headline=headline, statements=(stated("unknown", SNAPSHOT_HINT),)))]

    def _explain_job(self, job: Incarnation, events: list[Entry], moment: Moment, in_depth: bool) -> list[Explained]:
        """A restart deletes a job's PodGroup and makes another, so each of them is explained."""
        explained = [
            explain_group(self._context, group, moment, in_depth=in_depth and index < _RECOMPUTED)
            for index, group in enumerate(self._groups_of(job, moment))
        ] or [explain_job_without_group(self._context, events, moment)]
        return [
            explained[0]._replace(account=explained[0].account.extended(*job_status(events, moment))),
            *explained[1:],
        ]

    def _groups_of(self, job: Incarnation, moment: Moment) -> list[list[Entry]]:
        """The events of each, newest first. A group is named after its job, with or without a UID."""
        sql = """SELECT name, uid, min(position) AS first FROM history
                 WHERE kind = 'podgroup' AND name >= ? AND name < ?
                 GROUP BY name, uid HAVING first <= ? ORDER BY first DESC"""
        rows = self._recording.query(HistoryFold, sql, [job.name, f"{job.name}.", moment.position])
        named = [row for row in rows if job.name == job_name_of(row["name"]) or row["name"] == f"{job.name}-{job.uid}"]
        groups = [self._recording.history("podgroup", row["name"], row["uid"]) for row in named]
        return [events for events in groups if _belongs(events, job)]

    def _assemble(self, found: list[Incarnation], explained: list[Explained], moment: Moment) -> Explanation:
        kind, name = found[0].kind, found[0].name
        rows = [row for row in self._rows_about(found, moment) if row.position <= moment.position]
        latest = rows if kind == "pod" else rows[-_MOST_EVICTIONS:]
        evictions = self._context.evictions.resolve_all(latest)[::-1]
        accounts, further, cause = [one.account for one in explained], explained[0].next, explained[0].cause
        if kind != "pod" and evictions:
            text = f"{counted(len(rows), 'of its pods was', 'of its pods were')} evicted"
            accounts[0] = accounts[0].extended(self._list_evictions(text, evictions, len(rows), name))
            further = further or (why("pod", evictions[0].pod, evictions[0].position),)
        if kind in ("podgroup", "vcjob") and (gains := self._rows_for(found, moment)):
            victims = self._context.evictions.resolve_all(gains[-_EVICTIONS_SHOWN:])[::-1]
            text = f"{counted(len(gains), 'pod was', 'pods were')} evicted for it"
            accounts[0] = accounts[0].extended(self._list_evictions(text, victims, len(gains), name))
            further = further or (why("pod", victims[0].pod, victims[0].position),)
        if moment.position < self._recording.head.position:
            further = tuple(c if c[1] != "why" or "--at" in c else (*c, "--at", str(moment.position)) for c in further)
        cited = {p for account in accounts for said in (account.headline, *account.statements) for p in said.positions}
        return Explanation(
            subject=subject(kind, name),
            summary=_summary(accounts, evictions, kind),
            cause=cause.code,
            confidence=cause.confidence,
            assumptions=cause.assumptions,
            details=cause,
            at=moment.at,
            position=moment.position,
            accounts=tuple(accounts),
            evictions=tuple(evictions),
            earlier_evictions=len(rows) - len(latest),
            blockers=explained[0].blockers,
            remedies=explained[0].remedies,
            remedies_untried=explained[0].is_untried,
            evidence=tuple(sorted(cited or {found[0].first_position})),
            next=further,
        )

    def _rows_about(self, found: list[Incarnation], moment: Moment) -> list[EvictionRow]:
        kind, rows = found[0].kind, self._context.evictions.rows
        if kind == "pod":
            uids = {each.uid for each in found}
            return [row for row in rows if row.uid in uids]
        names, column = self._names(found, moment), "podgroup" if kind == "vcjob" else kind
        return [row for row in rows if getattr(row, column) in names and row.position > found[-1].first_position]

    def _rows_for(self, found: list[Incarnation], moment: Moment) -> list[EvictionRow]:
        """The evictions that the log says were for this job."""
        names, since = self._names(found, moment), found[-1].first_position
        rows = self._context.evictions.rows
        return [row for row in rows if row.beneficiary_podgroup in names and since < row.position <= moment.position]

    def _names(self, found: list[Incarnation], moment: Moment) -> set[str]:
        """A vcjob goes by those of its PodGroups."""
        if found[0].kind == "vcjob":
            return {events[0].event.name for job in found for events in self._groups_of(job, moment)}
        return {each.name for each in found}

    def _list_evictions(self, text: str, evictions: list[Eviction], count: int, name: str) -> Fact:
        shown = evictions[:_EVICTIONS_SHOWN]
        entries = list(self._recording.log.entries(eviction.position for eviction in shown))
        lines = [describe_briefly(eviction, name if namespace_of(name) else "") for eviction in shown]
        return stated(
            entries[0].event.basis, f"{text}{'; the latest' * (count > len(shown))}:", *entries, details=lines
        )


def _is_live(context: Context, each: Incarnation, moment: Moment) -> bool:
    known = context.replayer.seek(moment.position).objects(each.kind).get(each.name)
    return known is not None and known.uid == each.uid


def _belongs(group: list[Entry], job: Incarnation) -> bool:
    specs = [
        event.spec for *_, event in group if isinstance(event, PodGroupCreated | PodGroupRespecified) and event.spec
    ]
    owner = specs[-1].owner if specs else None
    if owner and owner.uid:
        return owner.uid == job.uid
    return group[0].event.name in (job.name, f"{job.name}-{job.uid}") or group[0].position >= job.first_position


def _summary(accounts: list[Account], evictions: list[Eviction], kind: str) -> str:
    """Whoever asks about a replacement pod most likely wants to hear of the one that it replaced."""
    earlier = [account for account in accounts[1:] if kind == "pod" and evictions and account.uid == evictions[0].uid]
    text = accounts[0].headline.text
    return text + "".join(f" An earlier pod had this name: {each.headline.text}" for each in earlier)
