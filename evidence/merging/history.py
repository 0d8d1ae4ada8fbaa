"""All observations to one history, in the order in which it is logged."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Generic, TypeAlias, TypeVar

from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.events.base import Event
from lahar.domain.events.evidence import ObservationEnded
from lahar.domain.events.volcano import ErrorReported
from lahar.domain.instants import EPOCH, Instant
from lahar.domain.kinds import KINDS, NAMESPACED
from lahar.evidence.merging.context import MergeContext
from lahar.evidence.merging.copies import reconciled
from lahar.evidence.merging.coverage_events import coverage_events, policy_events, release_events, shown_once
from lahar.evidence.merging.gaps import Gaps
from lahar.evidence.merging.object_history import merge_object
from lahar.evidence.observations import UNKNOWN_NAMESPACE, Observation, subject_key
from lahar.evidence.staging import Spool, Stage

_Order: TypeAlias = tuple[Instant, int, int, str]
"""The time, the resource version, the kind and the name. One object's events keep their causal order."""

T = TypeVar("T")

_RANKS = {kind: rank for rank, kind in enumerate(KINDS)}
_FIRST, _LAST = -1, 2**63
_BATCH = 50
"""How many of a snapshot's objects take each step together, which suits the processor's caches."""


class MergedHistory(Generic[T]):
    """The new events. Building it does all the merging, so a refusal comes before anything is appended."""

    def __init__(
        self,
        observations: Iterable[Observation],
        context: MergeContext,
        stage: Stage | None,
        pack: Callable[[Event], T],
    ) -> None:
        """`observations` are sorted by `subject_key`. Each event is held, and given back, as `pack` leaves it."""
        self._events: Spool[tuple[_Order, T]] = Spool(stage, itemgetter(0))
        self._pack = pack
        self.coverage = Coverage(dict(context.logged.coverage.extents), context.logged.coverage.unfollowed)
        """Of the log, once these events are in it."""
        self._gaps = Gaps(context)
        self._first, self._last = context.clock.start, context.clock.end.at
        objects = self._objects(observations, context)
        while batch := list(islice(objects, _BATCH if context.clock.is_one_moment else 1)):
            for changes, notices in [merge_object(named, context) for named in batch]:
                self._add_object(changes, notices)
        self._add_coverage(context)

    def __iter__(self) -> Iterator[T]:
        return map(itemgetter(1), self._events)

    def _objects(self, observations: Iterable[Observation], context: MergeContext) -> Iterator[list[Observation]]:
        """Those of each name, dated. The scheduler's own need no merging, and are added as they pass."""
        aliases = context.survey.aliases
        for (kind, _), group in groupby(observations, subject_key):
            if kind == "scheduler":
                self._add_cycles(list(group), context)
                continue
            dated = list(map(context.clock.dated, group))
            if aliases:
                dated = [each._replace(actor=aliases[each.actor]) if each.actor in aliases else each for each in dated]
            yield from _by_name(reconciled(dated))

    def _add(self, order: _Order, event: Event) -> None:
        self._events.add((order, self._pack(event)))

    def _add_object(self, changes: list[Event], notices: list[Event]) -> None:
        number, add, pack = 0, self._events.add, self._pack
        for event in changes:
            if (version := event.resource_version) and version > number:
                number = version
            add(((event.occurred_at, number, _RANKS[event.kind], event.name), pack(event)))
        if changes:
            self._gaps.note(changes)
            self._first, self._last = min(self._first, changes[0].occurred_at), max(self._last, changes[-1].occurred_at)
        for event in notices:
            self._add((event.occurred_at, _LAST, _RANKS[event.kind], event.name), event)
            self._first = min(self._first, event.occurred_at)

    def _add_cycles(self, observations: list[Observation], context: MergeContext) -> None:
        seen_before: set[tuple[object, ...]] = set()
        for observation in sorted(observations, key=lambda each: each.origin != "log"):
            event = observation.detail
            what = (event.message, event.object_name) if isinstance(event, ErrorReported) else event.topic
            is_new = (what, event.occurred_at) not in seen_before and observation.origin != "log"
            seen_before.add((what, event.occurred_at))
            if isinstance(event, ErrorReported):
                # An undated quote adds nothing to a dated one, and otherwise goes where the evidence ends.
                seen_before.add((what, EPOCH))
                if event.occurred_at == EPOCH:
                    event = event.model_copy(update={"occurred_at": context.clock.end.at})
            if is_new:
                self._first = min(self._first, event.occurred_at if event.occurred_at > EPOCH else self._first)
                self._add((event.occurred_at, _FIRST, 1, event.actor or ""), event)

    def _add_coverage(self, context: MergeContext) -> None:
        head, end = context.logged.head, context.clock.end
        start = self._first if head is None else min(self._first, head)
        for event in (*release_events(context, start), *policy_events(context, start if head is None else head)):
            self._add((event.occurred_at, _FIRST, 0, ""), event)
        for event in shown_once(context, start if head is None else head):
            self._add((event.occurred_at, _FIRST, 0, f"{event.name}/{event.uid}"), event)
        for event in coverage_events(context, self._gaps):
            event.apply(self.coverage)
            self._add((event.occurred_at, _LAST, len(KINDS), ""), event)
        if (len(self._events) and head is None) or self._last > (head or self._last):
            ended = ObservationEnded(occurred_at=self._last, precision=end.precision)
            self._add((self._last, _LAST, len(KINDS) + 1, ""), ended)


def _by_name(observations: list[Observation]) -> Iterable[list[Observation]]:
    """A record without a namespace is about the only object of that name, or else one in `default`."""
    if len(observations) == 1 and not observations[0].name.startswith("/"):
        return [observations]
    names: dict[str, list[Observation]] = {}
    for observation in observations:
        names.setdefault(observation.name, []).append(observation)
    kind, bare = subject_key(observations[0])
    if kind in NAMESPACED and (homeless := names.pop(f"{UNKNOWN_NAMESPACE}/{bare}", None)):
        for observation in homeless:
            fitting = [name for name, others in names.items() if _may_be_same(observation, others)]
            name = fitting[0] if len(fitting) == 1 else f"default/{bare}"
            names.setdefault(name, []).append(observation._replace(name=name))
    return [names[name] for name in sorted(names)]


def _may_be_same(observation: Observation, others: list[Observation]) -> bool:
    if observation.uid and any(other.uid for other in others):
        return any(other.uid == observation.uid for other in others)
    is_manifest = observation.version is not None and not observation.version.partial
    return not is_manifest or any(map(_is_from_a_cluster, others))


def _is_from_a_cluster(observation: Observation) -> bool:
    """Two manifests that differ in namespace are two objects. One that was applied with `-n` is seen there later."""
    if observation.origin == "log":
        return bool(observation.detail.precision != "assumed")
    is_printed = observation.version is not None and observation.version.partial and observation.version.spec is None
    return is_printed or observation.origin != "object-file" or observation.precision != "assumed"
