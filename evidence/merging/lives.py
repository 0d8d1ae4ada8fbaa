"""Telling apart the objects that bore one name. Some evidence has UIDs, and the rest is placed by its time."""

from bisect import bisect_right, insort
from dataclasses import dataclass, field
from itertools import count

from lahar.domain.events.base import Event
from lahar.domain.identity import Kind, derived_uid, is_derived
from lahar.domain.instants import SECOND, Instant
from lahar.evidence.merging.context import Context, time_of
from lahar.evidence.merging.timeline import SKEW
from lahar.evidence.observations import Act, Observation

_ENDINGS: tuple[Act, ...] = ("delete", "gone", "evict", "plan", "spare")
_JITTER = SECOND // 10


@dataclass(slots=True)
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

    def add(self, observation: Observation) -> None:
        if observation.act == "event":
            self.held.append(observation.detail)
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
            event.effect == "delete" and event.occurred_at <= at for event in self.held
        )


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
        _adopt_real_uid(lives)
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


def _adopt_real_uid(lives: list[Life]) -> None:
    """The log knows an object from its manifest, and new evidence shows it with a UID: they are one."""
    known = [life for life in lives if life.held]
    fresh = [life for life in lives if not life.held and life.steps]
    if known and fresh and is_derived((last := known[-1]).uid) and not last.was_gone_by(2**63):
        born = [step.version.created_at or 0 for step in fresh[0].steps if step.version]
        if last.held[0].precision == "assumed" or max(born, default=0) <= last.start + SKEW:
            lives.remove(fresh[0])
            for observation in fresh[0].everything():
                last.add(observation)


class _Placer:
    """Gives each observation without a UID to the life that bore the name at its time."""

    def __init__(self, kind: Kind, name: str, lives: list[Life], context: Context) -> None:
        self._kind, self._name, self._lives, self._context = kind, name, lives, context
        self._creations: list[Instant] = []

    def place(self, observations: list[Observation]) -> None:
        untimed = [each for each in observations if each.origin == "sheet" or _is_undated_remark(each)]
        timed = [each for each in observations if each.origin != "sheet" and not _is_undated_remark(each)]
        timed = [each for each in timed if not self._is_superfluous(each)]
        self._creations = sorted(time_of(each) for each in timed if each.act == "create")
        for observation in sorted(timed, key=lambda each: (each.began or time_of(each), each.act != "create")):
            self._place(observation)
        for observation in untimed:
            life = self._lives[-1] if self._lives else self._begin(time_of(observation))
            if not (observation.version and _is_shown_in_full(life)):
                life.add(observation)

    def _is_superfluous(self, observation: Observation) -> bool:
        """The scheduler's cache lags, so what it says of comings and goings counts only where nothing better does."""
        if observation.origin != "klog" or observation.act not in ("create", "gone", "bind"):
            return False
        survey, timeline, held = self._context
        if held.head is not None and time_of(observation) <= held.head:
            return True
        is_followed = "pod" in timeline.tracked or "pod" in survey.bodiless
        return observation.act != "bind" and is_followed and timeline.history.holds(time_of(observation), SKEW)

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
        following = self._lives[bisect_right(self._lives, at, key=lambda life: life.start) :][:1]
        for life in filter(None, (current, *following)):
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
        slack = _JITTER if life.is_start_exact else SKEW if life.is_start_birth else SECOND
        if life.is_start_birth or life.held:
            return life.start - _JITTER <= at <= life.start + slack
        # It is known from later mentions alone, and began with the last creation before them.
        first_end = min(map(time_of, life.did(*_ENDINGS)), default=life.start + slack)
        upto = bisect_right(self._creations, min(life.start + slack, first_end + _JITTER))
        return upto > 0 and self._creations[upto - 1] == at and not is_derived(life.uid)

    def _bearer(self, observation: Observation, at: Instant) -> Life | None:
        life = self._at(at)
        if life and observation.act in _ENDINGS and not life.is_start_exact and at < life.start + SECOND:
            # Its creation is known only to the second, and a pod is replaced within moments of its end.
            index = self._lives.index(life)
            if not _ends_about(life, at) and (index or not _shows_an_end(life)):
                life = self._lives[index - 1] if index else None
        elif life is None and self._lives and _may_be_older(self._lives[0], observation):
            life = self._lives[0]
            life.start = min(life.start, at)
        if life and observation.origin == "audit" and life.was_gone_by(at - SKEW) and life is self._lives[-1]:
            life = life if observation.act in ("reject", "spare", "fail", "gone") else None
        if life and observation.act == "bind" and life.was_gone_by(at - SKEW):
            life = None
        if life and observation.act == "evict" and _was_evicted_before(life, at):
            life = None
        if life is None and observation.origin == "klog" and observation.act == "gone":
            return None
        return life or self._begin(at)

    def _at(self, at: Instant) -> Life | None:
        index = bisect_right(self._lives, at, key=lambda life: life.start)
        return self._lives[index - 1] if index else None

    def _begin(self, at: Instant) -> Life:
        taken = {life.uid for life in self._lives}
        uids = (derived_uid(self._kind, self._name, number) for number in count(sum(map(is_derived, taken))))
        life = Life(self._kind, self._name, next(uid for uid in uids if uid not in taken), at, True)
        insort(self._lives, life, key=lambda each: each.start)
        return life


def _may_be_older(life: Life, observation: Observation) -> bool:
    """Whether a life that is first seen after this observation could already have been there."""
    if observation.act in ("delete", "gone", "evict"):
        return not life.is_start_birth and _shows_an_end(life)
    return not life.is_start_birth or life.start <= time_of(observation) + SKEW


def _ends_about(life: Life, at: Instant) -> bool:
    ends = [time_of(each) for each in life.did(*_ENDINGS) if each.uid]
    return any(abs(end - at) < SECOND for end in (*ends, *(event.occurred_at for event in _held_end(life))))


def _is_undated_remark(observation: Observation) -> bool:
    return observation.origin == "notice" and observation.precision == "assumed"


def _is_shown_in_full(life: Life) -> bool:
    """Then a manifest, which predates admission, or a table row, which has no time, adds nothing to it."""
    return any(step.uid and step.version and step.version.spec is not None for step in life.steps) or any(
        event.resource_version is not None and getattr(event, "spec", None) is not None for event in life.held
    )


def _shows_an_end(life: Life) -> bool:
    is_deleting = any(getattr(step.version and step.version.status, "is_deleting", False) for step in life.steps)
    return is_deleting or any(each.uid for each in life.did(*_ENDINGS)) or bool(life.held and _held_end(life))


def _held_end(life: Life) -> list[Event]:
    return [event for event in life.held if event.effect == "delete" or event.topic == "task.evicted.v1"]


def _was_evicted_before(life: Life, at: Instant) -> bool:
    """A pod is evicted once, so a later eviction under its name is another pod's."""
    if life.steps and not life.was_gone_by(at - SKEW):
        return False
    earlier = [time_of(each) for each in life.did("evict") if not life.did("spare")]
    earlier += [event.occurred_at for event in _held_end(life)]
    return life.was_gone_by(at - SKEW) or any(time < at - SKEW for time in earlier)
