"""`lahar usage`: who got what in a period."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Literal, TypeAlias, get_args

from lahar.domain.aggregates.queue import ROOT
from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.domain.identity import namespace_of
from lahar.domain.instants import SECOND, Duration, Instant, format_instant, parse_instant
from lahar.domain.resources import PODS, is_gpu
from lahar.domain.units import by_importance, counted, listed
from lahar.projections.idle import IdleCause
from lahar.projections.job_costs import percentile
from lahar.projections.ledger import LEDGER, STRETCH, UNDIVIDED, Account, JobWait, Ledger, LedgerFold, LedgerSums
from lahar.projections.totals import NO_QUEUE
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.gaps import EvidenceGap, Span, gaps_in, spans_between
from lahar.replay.core.moments import moment_of
from lahar.replay.core.recording import Recording
from lahar.replay.evictions.listing import EvictionIndex

Grouping: TypeAlias = Literal["queue", "namespace"]
UNQUEUED = "(no queue)"


class UsageRow(Answer):
    """In amount times seconds. None is unknown, or for a namespace's share, not defined."""

    name: str
    resource: str
    used: int | None
    deserved: int | None
    guaranteed: int | None
    waited: int | None
    """What Pending pods requested, and the minResources of PodGroups that had no pods yet."""
    lost: int | None
    """The work of evicted pods, and of the rest of each gang that an eviction broke."""
    evictions: int | None
    """Of pods that requested this resource."""
    parent: str | None = None
    """A parent queue's figures include those of its descendants."""


class UsageLoss(Answer):
    name: str
    caused_by: str | None
    """The queue or namespace that the evictions were for. None when the evidence does not tell."""
    evictions: int
    lost: dict[str, int] | None


class UsageWaits(Answer):
    """In seconds from submission. A job that has not started counts with its wait so far."""

    name: str
    started: int
    not_started: int
    p50: float
    p95: float
    max: float


class IdleWhileWaiting(Answer):
    """In GPU-seconds. The causes add up to the total."""

    resource: str
    total: int
    fragmentation: int
    caps: int
    constraints: int
    too_few: int
    other: int


class Usage(Answer):
    by: Grouping
    since: Time
    until: Time
    seconds_counted: float
    """The period without its gaps. A `partial` gap is counted, so its figures are lower bounds."""
    gaps: list[EvidenceGap]
    rows: list[UsageRow]
    losses: list[UsageLoss]
    waits: list[UsageWaits]
    idle_while_waiting: list[IdleWhileWaiting] | None
    """None unless the log shows every node and every pod."""
    notes: list[str]


def usage(recording: Recording, by: Grouping = "queue", since: str | None = None, until: str | None = None) -> Usage:
    """By default, from where the log first follows pods to its end. Raises LaharError."""
    if by not in get_args(Grouping):
        raise LaharError(f"Usage is by queue or by namespace, not by {by}.")
    return usages(recording, [by], since, until)[0]


def usages(
    recording: Recording, groupings: Iterable[Grouping], since: str | None = None, until: str | None = None
) -> list[Usage]:
    """One for each grouping, from one pass over the log."""
    start, end = moment_of(recording, since).at if since else recording.started_at, moment_of(recording, until).at
    if start > end:
        raise LaharError(f"The period starts at {format_instant(start)}, after its end at {format_instant(end)}.")
    gaps = gaps_in(recording, start, end)
    spans = spans_between((gap for gap in gaps if gap.cause != "partial"), start, end)
    if spans and not since:
        start, gaps = spans[0][0], [gap for gap in gaps if gap.until > spans[0][0]]
    sums, cluster = _sum_up(recording, spans, end)
    is_whole = bool(spans) and all(gap.cause != "partial" for gap in gaps)
    lacking = cluster.coverage.uncollected(["node", "queue"])
    has_shares = is_whole and not lacking and not sums.amounts[UNDIVIDED]

    def grouped(by: Grouping) -> Usage:
        statement = _Statement(by, cluster, sums)
        losses = statement.losses(recording, start, end)
        return Usage(
            by=by,
            since=start,
            until=end,
            seconds_counted=sum(last - first for first, last in spans) / SECOND,
            gaps=gaps,
            rows=list(statement.rows(is_counted=bool(spans), has_shares=has_shares)),
            losses=losses,
            waits=statement.waits(spans),
            idle_while_waiting=list(statement.idle()) if is_whole and "node" not in lacking else None,
            notes=list(_notes(cluster, sums, lacking, statement.unsized)) if spans else [],
        )

    return [grouped(by) for by in groupings]


def _sum_up(recording: Recording, spans: Sequence[Span], until: Instant) -> tuple[LedgerSums, Cluster]:
    """Stored stretches serve where they lie wholly in a span, or before the period. The rest is folded now."""
    log, sums = recording.log, LedgerSums()
    last = min(log.position_at(until), recording.head.position)
    if not (spans or recording.eviction_rows()):
        return sums, recording.state(last)
    whole = last // STRETCH * STRETCH
    stored = recording.projector.select(LedgerFold, whole, LEDGER) if whole else []
    clock, ledger, start = _clock(spans), None, recording.started_at
    for row in stored:
        end = log.head_at(row.position).logged_at
        if (counts := clock(end) - clock(start)) in (0, end - start):
            part, ledger = LedgerSums.loads(row.sums), None
            if not counts:
                part.amounts.clear()
        else:
            ledger = ledger or Ledger(recording.state(row.position - STRETCH), clock)
            part = _folded(ledger, recording, row.position - STRETCH, row.position, end)
        sums.add(part)
        start = end
    ledger = Ledger(cluster := recording.state(whole), clock)
    sums.add(_folded(ledger, recording, whole, last, until))
    end = max(spans[-1][1] if spans else 0, cluster.now)
    sums.waits += filter(None, (ledger.waiting(group, end) for group in cluster.groups.values()))
    return sums, cluster


def _folded(ledger: Ledger, recording: Recording, after: int, upto: int, end: Instant) -> LedgerSums:
    for entry in recording.entries(after, upto):
        ledger.take(entry.event)
    return ledger.close(end)


def _clock(spans: Sequence[Span]) -> Callable[[Instant], Duration]:
    starts, before = [start for start, _ in spans], [0, *accumulate(end - start for start, end in spans)]

    def counted_until(at: Instant) -> Duration:
        index = bisect_right(starts, at) - 1
        return 0 if index < 0 else before[index] + min(at, spans[index][1]) - starts[index]

    return counted_until


class _Statement:
    def __init__(self, by: Grouping, cluster: Cluster, sums: LedgerSums) -> None:
        self._by, self._cluster, self._sums = by, cluster, sums
        self._figures: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self.unsized = 0
        for (measure, grouping, name, resource), amount in sums.amounts.items():
            if grouping == by:
                self._add(name, resource, measure, amount, to_parents=measure in ("used", "waited"))

    def _add(self, name: str, resource: str, measure: str, amount: int, *, to_parents: bool = True) -> None:
        if resource != PODS and (to_parents or name != ROOT):
            for each in self._lineage(name) if to_parents else [name]:
                self._figures[each, resource][measure] += amount

    def _lineage(self, name: str) -> list[str]:
        """Without the root, which would only repeat the total."""
        ancestors = self._cluster.ancestors(name) if self._by == "queue" else []
        return [name, *(each for each in ancestors if each != ROOT)]

    def _name(self, queue: str | None, subject: str) -> str:
        return queue or NO_QUEUE if self._by == "queue" else namespace_of(subject)

    def losses(self, recording: Recording, since: Instant, until: Instant) -> list[UsageLoss]:
        """Also adds them to the rows. An eviction at the very start belongs to the period before."""
        index, costs = EvictionIndex(recording), {loss.position: loss for loss in self._sums.losses}
        homes = {wait.podgroup: wait.queue for wait in self._sums.waits}
        homes |= {name: group.queue for name, group in self._cluster.groups.items() if group.queue}
        counts: Counter[tuple[str, str | None]] = Counter()
        lost: defaultdict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        since -= since <= recording.started_at
        for eviction in index.resolve_all(row for row in index.rows if since < parse_instant(row.at) <= until):
            name, winner = self._name(eviction.queue, eviction.pod), eviction.for_podgroup or eviction.for_pod
            key = name, self._name(homes.get(winner), winner) or None if winner else None
            counts[key] += 1
            if not (cost := costs.get(eviction.position)):
                self.unsized += 1
                continue
            for resource in cost.requested:
                self._add(name, resource, "evictions", 1)
            for resource, amount in cost.lost.items():
                self._add(name, resource, "lost", amount)
            lost[key].update({resource: amount for resource, amount in cost.lost.items() if resource != PODS})
        return [
            UsageLoss(
                name=name or "(unknown)",
                caused_by=winner,
                evictions=counts[name, winner],
                lost={each: _whole(amount) for each, amount in lost[name, winner].items()}
                if (name, winner) in lost
                else None,
            )
            for name, winner in sorted(counts, key=lambda key: (key[0], key[1] or "~"))
        ]

    def rows(self, *, is_counted: bool, has_shares: bool) -> Iterator[UsageRow]:
        is_queue = self._by == "queue"
        if not is_counted:
            for task in self._cluster.tasks.values():
                for resource in () if task.is_finished else task.request:
                    self._add(self._name(self._cluster.queue_of(task), task.name), resource, "used", 0)
        for name, resource in sorted(self._figures, key=lambda key: (by_importance(key[1]), key[0])):
            sums, queue = self._figures[name, resource], self._cluster.queues.get(name) if is_queue else None
            if is_counted and not sums["evictions"] and not any(map(_whole, sums.values())):
                continue
            has_spec = is_queue and name != NO_QUEUE and (queue is None or queue.spec is not None)
            has_spec &= queue is not None or self._cluster.coverage.covers("queue", "complete")
            yield UsageRow(
                name=name or UNQUEUED,
                resource=resource,
                used=_whole(sums["used"]) if is_counted else None,
                deserved=_whole(sums["deserved"]) if has_shares and has_spec else None,
                guaranteed=_whole(sums["guaranteed"]) if is_counted and has_spec else None,
                waited=_whole(sums["waited"]) if is_counted else None,
                lost=_whole(sums["lost"]) if is_counted else None,
                evictions=sums["evictions"] if is_counted else None,
                parent=next(iter(self._lineage(name)[1:]), None),
            )

    def waits(self, spans: Sequence[Span]) -> list[UsageWaits]:
        """Of the jobs whose first wait ended in the period, or had not ended by then."""
        first: dict[str, JobWait] = {}
        for wait in self._sums.waits:
            if wait.key not in first or not first[wait.key].has_started:
                first[wait.key] = wait
        by_name: defaultdict[str, list[JobWait]] = defaultdict(list)
        for wait in first.values():
            if spans and wait.until >= spans[0][0]:
                for name in self._lineage(self._name(wait.queue, wait.podgroup)):
                    by_name[name or UNQUEUED].append(wait)
        return [_waits(name, by_name[name]) for name in sorted(by_name)]

    def idle(self) -> Iterator[IdleWhileWaiting]:
        amounts: Counter[Account] = self._sums.amounts
        offered = (name for node in self._cluster.nodes.values() for name in node.allocatable or ())
        for resource in sorted(filter(is_gpu, {*offered, *(account[3] for account in amounts)})):
            causes = {cause: _whole(amounts["idle", "cause", cause, resource]) for cause in get_args(IdleCause)}
            yield IdleWhileWaiting(resource=resource, total=sum(causes.values()), **causes)


def _waits(name: str, waits: Sequence[JobWait]) -> UsageWaits:
    lengths = sorted(round((wait.until - wait.since) / SECOND, 3) for wait in waits)
    started = sum(wait.has_started for wait in waits)
    p50, p95 = percentile(lengths, 0.5), percentile(lengths, 0.95)
    return UsageWaits(name=name, started=started, not_started=len(waits) - started, p50=p50, p95=p95, max=lengths[-1])


def _notes(cluster: Cluster, sums: LedgerSums, lacking: Iterable[str], unsized_victims: int) -> Iterator[str]:
    if kinds := [f"{kind}s" for kind in lacking]:
        yield f"The log has no full list of {listed(kinds)}. Import it again with a snapshot of the cluster."
    elif sums.amounts[UNDIVIDED]:
        yield "For some of the period the config gave queues no shares, so what they deserved is unknown."
    elif cluster.config.policy is None:
        yield "The log has no scheduler config, so shares are those of Volcano's default. Import the real one."
    unsized = sum(task.spec is None for task in cluster.tasks.values())
    if unsized := max(unsized, unsized_victims):
        yield f"The figures leave out at least {counted(unsized, 'pod')} whose requests the log does not show."


def _whole(microseconds: int) -> int:
    return (microseconds + SECOND // 2) // SECOND
