"""Telling apart the objects that bore one name. Some evidence has UIDs, and the rest is placed by its time."""

from bisect import bisect_right, insort
from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter, itemgetter

from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskEvicted
from lahar.domain.identity import Kind, derived_uid, is_derived
from lahar.domain.instants import SECOND, Duration, Instant
from lahar.evidence.kubernetes.pod_states import JUST_CREATED, PodState
from lahar.evidence.merging.context import Context, time_of
from lahar.evidence.merging.copies import is_logged
from lahar.evidence.merging.timeline import SKEW
from lahar.evidence.observations import Act, Observation

_ENDINGS: tuple[Act, ...] = ("delete", "gone", "evict", "plan", "spare")
_JITTER = SECOND // 10
_LARGEST_DRIFT = 30 * SECOND
_LATEST_BIRTH = SECOND + SKEW
"""How long after a creation time that is cut to the second a log may tell of it."""


@dataclass(slots=True, eq=False)
class Life:
    """One incarnation of a name."""

    kind: Kind
    name: str
    uid: str
    start: Instant = 0
    is_start_exact: bool = False
    """Otherwise it is cut to the second."""
    is_start_birth: bool = False
    """Otherwise the start is only its first mention."""
    acts: dict[Act, list[Observation]] = field(default_factory=dict)
    steps: list[Observation] = field(default_factory=list)
    """The observations that show or patch its contents."""
    held: list[Event] = field(default_factory=list)
    """What the log already has of it."""
    held_ends: list[Event] = field(default_factory=list)
    """Of those, its eviction and its deletion."""

    def add(self, observation: Observation) -> None:
        if observation.act == "event":
            self.held.append(event := observation.detail)
            if event.effect == "delete" or isinstance(event, TaskEvicted):
                self.held_ends.append(event)
            return
        self.acts.setdefault(observation.act, []).append(observation)
        if observation.version or (observation.act == "write" and observation.detail):
            self.steps.append(observation)

    def did(self, *acts: Act) -> list[Observation]:
        return [observation for act in acts for observation in self.acts.get(act, ())]

    def everything(self) -> list[Observation]:
        return self.did(*self.acts)

    def was_gone_by(self, at: Instant) -> bool:
        return any(time_of(gone) <= at and gone.origin != "watch" for gone in self.did("gone")) or any(
            event.effect == "delete" and event.occurred_at <= at for event in self.held_ends
        )

    @property
    def is_deleted_in_log(self) -> bool:
        return any(event.effect == "delete" for event in self.held_ends)


def split_lives(observations: list[Observation], context: Context) -> list[Life]:
    """Oldest first. The observations are dated, and share a kind and a name."""
    kind, name = observations[0].kind, observations[0].name
    by_uid: dict[str, Life] = {}
    nameless = []
    for observation in observations:
        if observation.uid is None:
            nameless.append(observation)
            continue
        if observation.uid not in by_uid:
            by_uid[observation.uid] = Life(kind, name, observation.uid)
        by_uid[observation.uid].add(observation)
    lives = _in_order(list(by_uid.values()))
    if context.held.head is not None:
        _adopt_real_uids(lives, [time_of(each) for each in nameless if each.act == "create"])
    if nameless:
        _Placer(kind, name, lives, context).place(nameless)
    return lives


def _in_order(lives: list[Life]) -> list[Life]:
    for life in lives:
        life.start, life.is_start_exact, life.is_start_birth = _start(life)
    if len(lives) > 1:
        numbers = {life.uid: _first_version(life) for life in lives}
        if all(numbers.values()):
            lives.sort(key=lambda life: (numbers[life.uid], life.uid))
        else:
            lives.sort(key=lambda life: (life.start, not life.did(*_ENDINGS), numbers[life.uid], life.uid))
    return lives


def _start(life: Life) -> tuple[Instant, bool, bool]:
    if creations := life.acts.get("create"):
        return min(map(time_of, creations)), True, True
    if life.held:
        oldest = life.held[0]
        return oldest.occurred_at, oldest.precision != "second", oldest.effect == "create" and oldest.basis != "assumed"
    first = min(life.everything(), key=time_of)
    if born := [step.version.created_at for step in life.steps if step.version and step.version.created_at]:
        return min(*born, time_of(first)), False, True
    return time_of(first), first.precision != "second", False


def _first_version(life: Life) -> int:
    numbers = [step.version.resource_version for step in life.steps if step.version]
    return min(filter(None, [*numbers, *(event.resource_version for event in life.held)]), default=0)


def _adopt_real_uids(lives: list[Life], creations: list[Instant]) -> None:
    """The log knows an object without its UID, and new evidence shows it with one: they are the same."""
    known = [life for life in lives if life.held]
    adopters = set()
    for fresh in [life for life in lives if not life.held]:
        born_by = fresh.start + (0 if fresh.is_start_exact else SKEW)
        bearer = next((life for life in reversed(known) if life.start <= born_by), None)
        if bearer is None or bearer in adopters or not is_derived(bearer.uid) or bearer.was_gone_by(fresh.start):
            continue
        is_later = fresh.is_start_birth and fresh.start > bearer.start + SKEW and bearer.held[0].precision != "assumed"
        if not is_later and not any(bearer.start + _JITTER < at <= fresh.start for at in creations):
            adopters.add(bearer)
            lives.remove(fresh)
            for observation in fresh.everything():
                bearer.add(observation)


class _Placer:
    """Gives each observation without a UID to the life that bore the name at its time."""

    def __init__(self, kind: Kind, name: str, lives: list[Life], context: Context) -> None:
        self._kind, self._name, self._lives, self._context = kind, name, lives, context
        self._creations: list[Instant] = []
        taken = {life.uid for life in lives}
        self._spare_uids = (uid for number in count() if (uid := derived_uid(kind, name, number)) not in taken)

    def place(self, observations: list[Observation]) -> None:
        untimed = [each for each in observations if each.origin == "sheet" or _is_undated_remark(each)]
        timed = [each for each in observations if each.origin != "sheet" and not _is_undated_remark(each)]
        born = self._begin_shown(untimed)
        if self._context.held.head is not None:
            timed = self._without_repeats(timed)
        recorded = [each for each in timed if each.origin == "audit"]
        recorded += [each for life in self._lives for each in life.did("create", "gone")]
        timed = [each for each in timed if not self._is_superfluous(each, recorded)]
        self._creations = sorted(time_of(each) for each in timed if each.act == "create")
        for observation in sorted(timed, key=_placing_order):
            self._place(observation)
        acts = [each for each in untimed if each.act in ("bind", "evict")]
        for observation in (each for each in untimed if each.act not in ("bind", "evict") and id(each) not in born):
            life = self._last_bearer(observation)
            if not (observation.version and _is_shown_in_full(life)):
                life.add(observation)
        if acts:
            self._place_undated(acts)

    def _without_repeats(self, timed: list[Observation]) -> list[Observation]:
        """Leaves out the audited requests that the log has from another export, whose times may differ a little."""
        logged = sorted((event for life in self._lives for event in life.held), key=attrgetter("occurred_at"))
        return [each for each in timed if not (each.origin == "audit" and is_logged(each, logged))]

    def _begin_shown(self, untimed: list[Observation]) -> set[int]:
        """An object that shows its creation time is placed by it, UID or not. Gives the ids of those so placed."""
        begun: dict[Instant, Life] = {}
        placed = set()
        for at, shown in sorted(_births(untimed), key=itemgetter(0)):
            if at not in begun and all(_precedes(life, at, shown) or life in begun.values() for life in self._lives):
                life = begun[at] = self._begin(at)
                life.is_start_exact, life.is_start_birth = False, True
            if at in begun:
                begun[at].add(shown)
                placed.add(id(shown))
        return placed

    def _last_bearer(self, untimed: Observation) -> Life:
        """A description has no creation time, but a pod that starts after an eviction was not its victim."""
        state = untimed.version.status if untimed.version and not untimed.version.created_at else None
        if not self._lives:
            return self._begin(time_of(untimed))
        if isinstance(state, PodState) and state.started_at and not state.is_deleting:
            ends = [time_of(each) for each in self._lives[-1].did("evict", "delete", "gone")]
            ends += [event.occurred_at for event in self._lives[-1].held_ends]
            if ends and max(ends) < state.started_at and self._lives[-1].start < state.started_at:
                return self._begin(state.started_at)
        return self._lives[-1]

    def _place_undated(self, acts: list[Observation]) -> None:
        """A table of events has an order but no times, and holds those of earlier pods of the name too."""
        if not any(map(_has_a_state, self._lives)):
            self._tell_in_order(acts)
            return
        eviction = next((each for each in reversed(acts) if each.act == "evict"), None)
        victim = next((life for life in reversed(self._lives) if self._may_be_victim(life)), None)
        first = self._lives[0]
        if eviction and victim:
            victim.add(eviction)
        elif eviction and not first.held and not self._context.is_late(first.start):
            self._lives.insert(0, victim := Life(self._kind, self._name, next(self._spare_uids), first.start))
            bind = [each for each in acts[: acts.index(eviction)] if each.act == "bind"][-1:]
            for observation in (*bind, eviction):
                victim.add(observation._replace(at=first.start))

    def _tell_in_order(self, acts: list[Observation]) -> None:
        """A pod is bound once, so each further bind is another pod's. A table may have been pasted twice."""
        life = self._lives[-1] if self._lives else self._begin(time_of(acts[0]))
        distinct: dict[tuple[Act, object], Observation] = {}
        for observation in acts:
            distinct.setdefault((observation.act, observation.detail), observation)
        for observation in distinct.values():
            if observation.act == "bind" and life.did("bind", "evict"):
                life = self._begin(max(time_of(observation), life.start))
            life.add(observation)

    def _may_be_victim(self, life: Life) -> bool:
        if deleters := [each.actor for each in life.did("delete")]:
            return any(map(self._context.survey.is_scheduler, deleters)) or "evict" in life.acts
        return _shows_an_end(life) or bool(life.did("evict", "gone"))

    def _is_superfluous(self, observation: Observation, recorded: list[Observation]) -> bool:
        """The scheduler's cache lags, so what it says of comings and goings counts only where nothing better does."""
        if observation.origin != "klog" or observation.act not in ("create", "gone", "bind"):
            return False
        survey, timeline, held = self._context
        if held.head is not None and time_of(observation) <= held.head:
            return True
        is_followed = "pod" in timeline.tracked or "pod" in survey.bodiless
        at = time_of(observation)
        if observation.act == "bind" or not (is_followed and timeline.history.holds(at, SKEW)):
            return False
        if survey.audit.last is None or at <= survey.audit.last or "pod" in timeline.watched:
            return True
        return any(each.act == observation.act and at - time_of(each) <= SKEW for each in recorded)

    def _place(self, observation: Observation) -> None:
        at = observation.began or time_of(observation)
        life = self._born(observation) if observation.act == "create" else self._bearer(observation, at)
        if life is not None:
            life.add(observation)

    def _born(self, creation: Observation) -> Life | None:
        at = time_of(creation)
        current = self._at(at)
        if current and any(time_of(other) == at for other in current.did("create")):
            return current
        begun = self._begun_by(at)
        for life in self._lives[max(begun - 1, 0) : begun + 1]:
            if self._began_with(life, at):
                life.start = min(at, life.start) if life.is_start_exact else at
                life.is_start_exact = life.is_start_birth = True
                return life
        # A scheduler that starts adds every pod to its cache, however old.
        if creation.origin == "klog" and current and not current.was_gone_by(at):
            return None
        return self._begin(at)

    def _began_with(self, life: Life, at: Instant) -> bool:
        if life.did("create") or life.was_gone_by(at):
            return False
        if any(time_of(end) + (0 if end.precision == "exact" else SECOND) <= at for end in life.did(*_ENDINGS)):
            return False
        slack = _JITTER if life.is_start_exact else _LATEST_BIRTH if life.is_start_birth else SECOND
        if life.is_start_birth or life.held:
            return life.start - _JITTER <= at <= life.start + slack
        # It is known from later mentions alone, and began with the last creation before them.
        first_end = min(map(time_of, life.did(*_ENDINGS)), default=life.start + slack)
        upto = bisect_right(self._creations, min(life.start + slack, first_end + _JITTER))
        may_be_missed = not is_derived(life.uid) or at < (self._context.survey.audit.first or 0)
        return upto > 0 and self._creations[upto - 1] == at and may_be_missed

    def _bearer(self, observation: Observation, at: Instant) -> Life | None:
        """The life that this is about, begun here if none fits. None when it tells of nothing."""
        begun = self._begun_by(at)
        if begun and self._is_of_predecessor(observation, begun - 1):
            begun, at = begun - 1, min(at, self._lives[begun - 1].start - 1)
        elif not begun and self._lives and _may_be_older(self._lives[0], observation):
            begun, self._lives[0].start = 1, min(self._lives[0].start, at)
        life = self._lives[begun - 1] if begun else None
        if life and (self._is_echo(observation, life) or not _has_outlived(observation, life, self._lives[-1])):
            return life
        return None if observation.origin == "klog" and observation.act == "gone" else self._begin(at)

    def _is_of_predecessor(self, observation: Observation, index: int) -> bool:
        """A pod is replaced within moments of its end, so a little doubt about the time is doubt about the pod."""
        life, at = self._lives[index], observation.began or time_of(observation)
        if observation.act not in _ENDINGS or _distance_to_end(life, at) < SECOND:
            return False
        if not life.is_start_exact and (at < life.start + SECOND or self._is_yet_to_be_added(life, at)):
            return index > 0 or not _shows_an_end(life)
        if index == 0 or not self._is_echo(observation, predecessor := self._lives[index - 1]):
            return False
        return _distance_to_end(predecessor, at) < _distance_to_end(life, at)

    def _is_yet_to_be_added(self, life: Life, at: Instant) -> bool:
        """Whether its creation is logged after this time, by a clock or a cache that is a little off."""
        following = self._creations[(index := bisect_right(self._creations, at)) : index + 1]
        return (
            life.is_start_birth
            and not life.did("create")
            and any(each <= life.start + _LATEST_BIRTH for each in following)
        )

    def _is_echo(self, observation: Observation, life: Life) -> bool:
        """Whether the scheduler tells of an end that was recorded anyway, by a clock that may be off."""
        at = time_of(observation)
        is_followed = observation.origin == "klog" and self._context.timeline.history.holds(at)
        return is_followed and observation.act in _ENDINGS and _distance_to_end(life, at) < _LARGEST_DRIFT

    def _begun_by(self, at: Instant) -> int:
        return bisect_right(self._lives, at, key=lambda life: life.start)

    def _at(self, at: Instant) -> Life | None:
        return self._lives[begun - 1] if (begun := self._begun_by(at)) else None

    def _begin(self, at: Instant) -> Life:
        life = Life(self._kind, self._name, next(self._spare_uids), at, is_start_exact=True)
        insort(self._lives, life, key=lambda each: each.start)
        return life


def _placing_order(observation: Observation) -> tuple[bool, Instant, bool]:
    """The audit log goes first, so that other sources are fitted to the lives that it shows.

    So does a creation among equal times, but a scheduler may log a pod's end and its replacement in one millisecond.
    """
    may_lead = observation.act == "create" or (observation.origin, observation.act) == ("klog", "gone")
    return observation.origin != "audit", observation.began or time_of(observation), not may_lead


def _births(observations: list[Observation]) -> list[tuple[Instant, Observation]]:
    return [(each.version.created_at, each) for each in observations if each.version and each.version.created_at]


def _precedes(life: Life, born_at: Instant, shown: Observation) -> bool:
    """Whether this life cannot be that of an object which was created then, to the second."""
    if life.held and life.held[0].precision == "assumed":
        return False
    if life.start < born_at - SKEW:
        return True
    is_ending = getattr(shown.version and shown.version.status, "is_deleting", False)
    return not is_ending and any(time_of(end) < born_at + SECOND for end in life.did(*_ENDINGS))


def _has_outlived(observation: Observation, life: Life, last: Life) -> bool:
    """Whether this can only be about a later bearer of the name, whose creation the evidence lacks."""
    at = time_of(observation)
    if observation.act == "evict":
        return _was_evicted_before(life, at)
    needs_object = observation.act == "bind" or (life is last and observation.act in ("write", "delete"))
    return needs_object and life.was_gone_by(at - SKEW)


def _may_be_older(life: Life, observation: Observation) -> bool:
    """Whether a life that is first seen after this observation could already have been there."""
    if observation.act in _ENDINGS:
        is_ending = _shows_an_end(life) or _distance_to_end(life, time_of(observation)) < _LARGEST_DRIFT
        return not life.is_start_birth and is_ending
    return not life.is_start_birth or life.start <= time_of(observation) + SKEW


def _distance_to_end(life: Life, at: Instant) -> Duration:
    """From the nearest eviction or deletion that is certainly this life's."""
    ends = [time_of(each) for each in life.did(*_ENDINGS) if each.uid or each.origin == "audit"]
    ends += [event.occurred_at for event in life.held_ends]
    return min((abs(end - at) for end in ends), default=_LARGEST_DRIFT)


def _has_a_state(life: Life) -> bool:
    """Whether anything but a manifest or a remark tells how far the pod got."""
    states = (step.version.status for step in life.steps if step.version)
    is_shown = any(state and state is not JUST_CREATED for state in states)
    return is_shown or bool(life.held or life.did("create", "write", "bind", "delete", "evict", "gone"))


def _is_undated_remark(observation: Observation) -> bool:
    return observation.origin == "notice" and observation.precision == "assumed"


def _is_shown_in_full(life: Life) -> bool:
    """Then a manifest, which predates admission, or a table row, which has no time, adds nothing to it."""
    return any(step.uid and step.version and step.version.spec is not None for step in life.steps) or any(
        event.resource_version is not None and getattr(event, "spec", None) is not None for event in life.held
    )


def _shows_an_end(life: Life) -> bool:
    is_deleting = any(getattr(step.version and step.version.status, "is_deleting", False) for step in life.steps)
    return is_deleting or any(each.uid for each in life.did(*_ENDINGS)) or bool(life.held_ends)


def _was_evicted_before(life: Life, at: Instant) -> bool:
    """A pod is evicted once, so a later eviction under its name is another pod's."""
    if life.steps and not life.was_gone_by(at - SKEW):
        return False
    earlier = [time_of(each) for each in life.did("evict") if not life.did("spare")]
    earlier += [event.occurred_at for event in life.held_ends]
    return life.was_gone_by(at - SKEW) or any(time < at - SKEW for time in earlier)
