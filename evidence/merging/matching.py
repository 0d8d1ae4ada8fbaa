"""Matches each observation to one of the objects that used its name: by UID, or else by time."""

from bisect import bisect_right, insort
from itertools import count
from operator import attrgetter, itemgetter

from lahar.domain.identity import Kind, derived_uid, is_derived
from lahar.domain.instants import SECOND, Duration, Instant
from lahar.evidence.kubernetes.pod_states import JUST_CREATED, ObservedPodState
from lahar.evidence.merging.context import MergeContext, time_of
from lahar.evidence.merging.copies import is_logged
from lahar.evidence.merging.incarnations import ObservedIncarnation
from lahar.evidence.merging.version_clock import SKEW
from lahar.evidence.observations import Act, Observation

_ENDINGS: tuple[Act, ...] = ("delete", "gone", "evict", "plan", "spare")
_JITTER = SECOND // 10
_LARGEST_DRIFT = 30 * SECOND
_LATEST_BIRTH = SECOND + SKEW
"""How long after a creation time that is cut to the second a log may report it."""


def split_incarnations(observations: list[Observation], context: MergeContext) -> list[ObservedIncarnation]:
    """Oldest first. The observations are dated, and share a kind and a name."""
    kind, name = observations[0].kind, observations[0].name
    by_uid: dict[str, ObservedIncarnation] = {}
    nameless = []
    for observation in observations:
        if observation.uid is None:
            nameless.append(observation)
            continue
        if observation.uid not in by_uid:
            by_uid[observation.uid] = ObservedIncarnation(kind, name, observation.uid)
        by_uid[observation.uid].add(observation)
    incarnations = _in_order(list(by_uid.values()))
    if context.logged.head is not None:
        _adopt_real_uids(incarnations, [time_of(each) for each in nameless if each.act == "create"])
    if nameless:
        _Placer(kind, name, incarnations, context).place(nameless)
    return incarnations


def _in_order(incarnations: list[ObservedIncarnation]) -> list[ObservedIncarnation]:
    for incarnation in incarnations:
        incarnation.start, incarnation.is_start_exact, incarnation.is_start_birth = _start(incarnation)
    if len(incarnations) > 1:
        numbers = {incarnation.uid: _first_version(incarnation) for incarnation in incarnations}
        if all(numbers.values()):
            incarnations.sort(key=lambda incarnation: (numbers[incarnation.uid], incarnation.uid))
        else:
            incarnations.sort(
                key=lambda incarnation: (
                    incarnation.start,
                    not incarnation.did(*_ENDINGS),
                    numbers[incarnation.uid],
                    incarnation.uid,
                )
            )
    return incarnations


def _start(incarnation: ObservedIncarnation) -> tuple[Instant, bool, bool]:
    if creations := incarnation.acts.get("create"):
        return min(map(time_of, creations)), True, True
    if incarnation.logged:
        oldest = incarnation.logged[0]
        return oldest.occurred_at, oldest.precision != "second", oldest.effect == "create" and oldest.basis != "assumed"
    first = min(incarnation.everything(), key=time_of)
    if born := [step.version.created_at for step in incarnation.steps if step.version and step.version.created_at]:
        return min(*born, time_of(first)), False, True
    return time_of(first), first.precision != "second", False


def _first_version(incarnation: ObservedIncarnation) -> int:
    numbers = [step.version.resource_version for step in incarnation.steps if step.version]
    return min(filter(None, [*numbers, *(event.resource_version for event in incarnation.logged)]), default=0)


def _adopt_real_uids(incarnations: list[ObservedIncarnation], creations: list[Instant]) -> None:
    """The log knows an object without its UID, and new evidence shows it with one: they are the same."""
    known = [incarnation for incarnation in incarnations if incarnation.logged]
    adopters = set()
    for fresh in [incarnation for incarnation in incarnations if not incarnation.logged]:
        born_by = fresh.start + (0 if fresh.is_start_exact else SKEW)
        match = next((incarnation for incarnation in reversed(known) if incarnation.start <= born_by), None)
        if match is None or match in adopters or not is_derived(match.uid) or match.was_gone_by(fresh.start):
            continue
        is_later = fresh.is_start_birth and fresh.start > match.start + SKEW and match.logged[0].precision != "assumed"
        if not is_later and not any(match.start + _JITTER < at <= fresh.start for at in creations):
            adopters.add(match)
            incarnations.remove(fresh)
            for observation in fresh.everything():
                match.add(observation)


class _Placer:
    """Gives each observation without a UID to the incarnation that had the name at its time."""

    def __init__(self, kind: Kind, name: str, incarnations: list[ObservedIncarnation], context: MergeContext) -> None:
        self._kind, self._name, self._incarnations, self._context = kind, name, incarnations, context
        self._creations: list[Instant] = []
        taken = {incarnation.uid for incarnation in incarnations}
        self._spare_uids = (uid for number in count() if (uid := derived_uid(kind, name, number)) not in taken)

    def place(self, observations: list[Observation]) -> None:
        untimed = [each for each in observations if each.origin == "object-file" or _is_undated_notice(each)]
        timed = [each for each in observations if each.origin != "object-file" and not _is_undated_notice(each)]
        born = self._begin_shown(untimed)
        if self._context.logged.head is not None:
            timed = self._without_repeats(timed)
        recorded = [each for each in timed if each.origin == "audit"]
        recorded += [each for incarnation in self._incarnations for each in incarnation.did("create", "gone")]
        timed = [each for each in timed if not self._is_superfluous(each, recorded)]
        self._creations = sorted(time_of(each) for each in timed if each.act == "create")
        for observation in sorted(timed, key=_placing_order):
            self._place(observation)
        acts = [each for each in untimed if each.act in ("bind", "evict")]
        for observation in (each for each in untimed if each.act not in ("bind", "evict") and id(each) not in born):
            incarnation = self._last_subject_of(observation)
            if not (observation.version and _is_shown_in_full(incarnation)):
                incarnation.add(observation)
        if acts:
            self._place_undated(acts)

    def _without_repeats(self, timed: list[Observation]) -> list[Observation]:
        """Leaves out the audited requests that the log has from another export, whose times may differ a little."""
        logged = sorted(
            (event for incarnation in self._incarnations for event in incarnation.logged), key=attrgetter("occurred_at")
        )
        return [each for each in timed if not (each.origin == "audit" and is_logged(each, logged))]

    def _begin_shown(self, untimed: list[Observation]) -> set[int]:
        """An object that shows its creation time is placed by it, UID or not. Gives the ids of those so placed."""
        begun: dict[Instant, ObservedIncarnation] = {}
        placed = set()
        for at, shown in sorted(_births(untimed), key=itemgetter(0)):
            if at not in begun and all(
                _precedes(incarnation, at, shown) or incarnation in begun.values() for incarnation in self._incarnations
            ):
                incarnation = begun[at] = self._begin(at)
                incarnation.is_start_exact, incarnation.is_start_birth = False, True
            if at in begun:
                begun[at].add(shown)
                placed.add(id(shown))
        return placed

    def _last_subject_of(self, untimed: Observation) -> ObservedIncarnation:
        """A description has no creation time, but a pod that starts after an eviction was not its victim."""
        state = untimed.version.status if untimed.version and not untimed.version.created_at else None
        if not self._incarnations:
            return self._begin(time_of(untimed))
        if isinstance(state, ObservedPodState) and state.started_at and not state.is_deleting:
            ends = [time_of(each) for each in self._incarnations[-1].did("evict", "delete", "gone")]
            ends += [event.occurred_at for event in self._incarnations[-1].logged_ends]
            if ends and max(ends) < state.started_at and self._incarnations[-1].start < state.started_at:
                return self._begin(state.started_at)
        return self._incarnations[-1]

    def _place_undated(self, acts: list[Observation]) -> None:
        """A table of events has an order but no times, and holds those of earlier pods of the name too."""
        if not any(map(_has_a_state, self._incarnations)):
            self._place_in_order(acts)
            return
        eviction = next((each for each in reversed(acts) if each.act == "evict"), None)
        victim = next(
            (incarnation for incarnation in reversed(self._incarnations) if self._may_be_victim(incarnation)), None
        )
        first = self._incarnations[0]
        if eviction and victim:
            victim.add(eviction)
        elif eviction and not first.logged and not self._context.is_late(first.start):
            self._incarnations.insert(
                0, victim := ObservedIncarnation(self._kind, self._name, next(self._spare_uids), first.start)
            )
            bind = [each for each in acts[: acts.index(eviction)] if each.act == "bind"][-1:]
            for observation in (*bind, eviction):
                victim.add(observation._replace(at=first.start))

    def _place_in_order(self, acts: list[Observation]) -> None:
        """A pod is bound once, so each further bind is another pod's. A table may have been pasted twice."""
        incarnation = self._incarnations[-1] if self._incarnations else self._begin(time_of(acts[0]))
        distinct: dict[tuple[Act, object], Observation] = {}
        for observation in acts:
            distinct.setdefault((observation.act, observation.detail), observation)
        for observation in distinct.values():
            if observation.act == "bind" and incarnation.did("bind", "evict"):
                incarnation = self._begin(max(time_of(observation), incarnation.start))
            incarnation.add(observation)

    def _may_be_victim(self, incarnation: ObservedIncarnation) -> bool:
        if deleters := [each.actor for each in incarnation.did("delete")]:
            return any(map(self._context.survey.is_scheduler, deleters)) or "evict" in incarnation.acts
        return _shows_an_end(incarnation) or bool(incarnation.did("evict", "gone"))

    def _is_superfluous(self, observation: Observation, recorded: list[Observation]) -> bool:
        """The scheduler's cache lags, so its adds and deletes are used only where no other source has them."""
        if observation.origin != "klog" or observation.act not in ("create", "gone", "bind"):
            return False
        survey, clock, logged = self._context
        if logged.head is not None and time_of(observation) <= logged.head:
            return True
        is_followed = "pod" in clock.tracked or "pod" in survey.bodiless
        at = time_of(observation)
        if observation.act == "bind" or not (is_followed and clock.history.holds(at, SKEW)):
            return False
        if survey.audit.last is None or at <= survey.audit.last or "pod" in clock.watched:
            return True
        return any(each.act == observation.act and at - time_of(each) <= SKEW for each in recorded)

    def _place(self, observation: Observation) -> None:
        at = observation.began or time_of(observation)
        incarnation = self._born(observation) if observation.act == "create" else self._subject_of(observation, at)
        if incarnation is not None:
            incarnation.add(observation)

    def _born(self, creation: Observation) -> ObservedIncarnation | None:
        at = time_of(creation)
        current = self._at(at)
        if current and any(time_of(other) == at for other in current.did("create")):
            return current
        begun = self._begun_by(at)
        for incarnation in self._incarnations[max(begun - 1, 0) : begun + 1]:
            if self._began_with(incarnation, at):
                incarnation.start = min(at, incarnation.start) if incarnation.is_start_exact else at
                incarnation.is_start_exact = incarnation.is_start_birth = True
                return incarnation
        # A scheduler that starts adds every pod to its cache, however old.
        if creation.origin == "klog" and current and not current.was_gone_by(at):
            return None
        return self._begin(at)

    def _began_with(self, incarnation: ObservedIncarnation, at: Instant) -> bool:
        if incarnation.did("create") or incarnation.was_gone_by(at):
            return False
        if any(time_of(end) + (0 if end.precision == "exact" else SECOND) <= at for end in incarnation.did(*_ENDINGS)):
            return False
        slack = _JITTER if incarnation.is_start_exact else _LATEST_BIRTH if incarnation.is_start_birth else SECOND
        if incarnation.is_start_birth or incarnation.logged:
            return incarnation.start - _JITTER <= at <= incarnation.start + slack
        # It is known from later mentions alone, and began with the last creation before them.
        first_end = min(map(time_of, incarnation.did(*_ENDINGS)), default=incarnation.start + slack)
        upto = bisect_right(self._creations, min(incarnation.start + slack, first_end + _JITTER))
        may_be_missed = not is_derived(incarnation.uid) or at < (self._context.survey.audit.first or 0)
        return upto > 0 and self._creations[upto - 1] == at and may_be_missed

    def _subject_of(self, observation: Observation, at: Instant) -> ObservedIncarnation | None:
        """The incarnation that this is about, or a new one if none fits. None if it should be dropped."""
        begun = self._begun_by(at)
        if begun and self._is_of_predecessor(observation, begun - 1):
            begun, at = begun - 1, min(at, self._incarnations[begun - 1].start - 1)
        elif not begun and self._incarnations and _may_be_older(self._incarnations[0], observation):
            begun, self._incarnations[0].start = 1, min(self._incarnations[0].start, at)
        incarnation = self._incarnations[begun - 1] if begun else None
        if incarnation and (
            self._is_echo(observation, incarnation)
            or not _is_about_successor(observation, incarnation, self._incarnations[-1])
        ):
            return incarnation
        return None if observation.origin == "klog" and observation.act == "gone" else self._begin(at)

    def _is_of_predecessor(self, observation: Observation, index: int) -> bool:
        """Whether it is about the previous pod, which may have been replaced only moments before."""
        incarnation, at = self._incarnations[index], observation.began or time_of(observation)
        if observation.act not in _ENDINGS or _distance_to_end(incarnation, at) < SECOND:
            return False
        if not incarnation.is_start_exact and (
            at < incarnation.start + SECOND or self._is_yet_to_be_added(incarnation, at)
        ):
            return index > 0 or not _shows_an_end(incarnation)
        if index == 0 or not self._is_echo(observation, predecessor := self._incarnations[index - 1]):
            return False
        return _distance_to_end(predecessor, at) < _distance_to_end(incarnation, at)

    def _is_yet_to_be_added(self, incarnation: ObservedIncarnation, at: Instant) -> bool:
        """Whether its creation is logged after this time, by a clock or a cache that is a little off."""
        following = self._creations[(index := bisect_right(self._creations, at)) : index + 1]
        return (
            incarnation.is_start_birth
            and not incarnation.did("create")
            and any(each <= incarnation.start + _LATEST_BIRTH for each in following)
        )

    def _is_echo(self, observation: Observation, incarnation: ObservedIncarnation) -> bool:
        """Whether the scheduler logs an eviction or deletion that other evidence has too, at about that time."""
        at = time_of(observation)
        is_followed = observation.origin == "klog" and self._context.clock.history.holds(at)
        return is_followed and observation.act in _ENDINGS and _distance_to_end(incarnation, at) < _LARGEST_DRIFT

    def _begun_by(self, at: Instant) -> int:
        return bisect_right(self._incarnations, at, key=lambda incarnation: incarnation.start)

    def _at(self, at: Instant) -> ObservedIncarnation | None:
        return self._incarnations[begun - 1] if (begun := self._begun_by(at)) else None

    def _begin(self, at: Instant) -> ObservedIncarnation:
        incarnation = ObservedIncarnation(self._kind, self._name, next(self._spare_uids), at, is_start_exact=True)
        insort(self._incarnations, incarnation, key=lambda each: each.start)
        return incarnation


def _placing_order(observation: Observation) -> tuple[bool, Instant, bool]:
    """The audit log goes first, so that other sources are fitted to the incarnations that it shows.

    So does a creation among equal times, but a scheduler may log a pod's end and its replacement in one millisecond.
    """
    may_lead = observation.act == "create" or (observation.origin, observation.act) == ("klog", "gone")
    return observation.origin != "audit", observation.began or time_of(observation), not may_lead


def _births(observations: list[Observation]) -> list[tuple[Instant, Observation]]:
    return [(each.version.created_at, each) for each in observations if each.version and each.version.created_at]


def _precedes(incarnation: ObservedIncarnation, born_at: Instant, shown: Observation) -> bool:
    """Whether this incarnation is older than an object that was created in that second."""
    if incarnation.logged and incarnation.logged[0].precision == "assumed":
        return False
    if incarnation.start < born_at - SKEW:
        return True
    is_ending = getattr(shown.version and shown.version.status, "is_deleting", False)
    return not is_ending and any(time_of(end) < born_at + SECOND for end in incarnation.did(*_ENDINGS))


def _is_about_successor(observation: Observation, incarnation: ObservedIncarnation, last: ObservedIncarnation) -> bool:
    """Whether this can only be about a later incarnation, whose creation the evidence lacks."""
    at = time_of(observation)
    if observation.act == "evict":
        return _was_evicted_before(incarnation, at)
    needs_object = observation.act == "bind" or (incarnation is last and observation.act in ("write", "delete"))
    return needs_object and incarnation.was_gone_by(at - SKEW)


def _may_be_older(incarnation: ObservedIncarnation, observation: Observation) -> bool:
    """Whether an incarnation that is first seen after this observation could already have been there."""
    if observation.act in _ENDINGS:
        is_ending = _shows_an_end(incarnation) or _distance_to_end(incarnation, time_of(observation)) < _LARGEST_DRIFT
        return not incarnation.is_start_birth and is_ending
    return not incarnation.is_start_birth or incarnation.start <= time_of(observation) + SKEW


def _distance_to_end(incarnation: ObservedIncarnation, at: Instant) -> Duration:
    """From the nearest eviction or deletion that is certainly this incarnation's."""
    ends = [time_of(each) for each in incarnation.did(*_ENDINGS) if each.uid or each.origin == "audit"]
    ends += [event.occurred_at for event in incarnation.logged_ends]
    return min((abs(end - at) for end in ends), default=_LARGEST_DRIFT)


def _has_a_state(incarnation: ObservedIncarnation) -> bool:
    """Whether anything but a manifest or an Event shows how far the pod got."""
    states = (step.version.status for step in incarnation.steps if step.version)
    is_shown = any(state and state is not JUST_CREATED for state in states)
    return is_shown or bool(incarnation.logged or incarnation.did("create", "write", "bind", "delete", "evict", "gone"))


def _is_undated_notice(observation: Observation) -> bool:
    return observation.origin == "notice" and observation.precision == "assumed"


def _is_shown_in_full(incarnation: ObservedIncarnation) -> bool:
    """Whether the API server's own copy was seen. A manifest or a table row then adds nothing."""
    return any(step.uid and step.version and step.version.spec is not None for step in incarnation.steps) or any(
        event.resource_version is not None and getattr(event, "spec", None) is not None for event in incarnation.logged
    )


def _shows_an_end(incarnation: ObservedIncarnation) -> bool:
    is_deleting = any(getattr(step.version and step.version.status, "is_deleting", False) for step in incarnation.steps)
    return is_deleting or any(each.uid for each in incarnation.did(*_ENDINGS)) or bool(incarnation.logged_ends)


def _was_evicted_before(incarnation: ObservedIncarnation, at: Instant) -> bool:
    """A pod is evicted once, so a later eviction under its name is another pod's."""
    if incarnation.steps and not incarnation.was_gone_by(at - SKEW):
        return False
    earlier = [time_of(each) for each in incarnation.did("evict") if not incarnation.did("spare")]
    earlier += [event.occurred_at for event in incarnation.logged_ends]
    return incarnation.was_gone_by(at - SKEW) or any(time < at - SKEW for time in earlier)
